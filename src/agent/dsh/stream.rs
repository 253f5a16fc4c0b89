//! The chunks of a model's streamed response, reduced to a [`ModelCall`].

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, SeqAccess, Visitor};

use super::error::NO_COUNT;
use super::members::Object;
use super::names;
use super::raw::Raw;
use super::scalar::{Length, Lossy, Time, name, string};
use crate::model::{Millis, ModelCall, ModelFailure, Name, Route, UNKNOWN, Usage};

/// No model call has this many tokens. A provider that says so has overflowed a number.
const MAX_TOKENS: f64 = 2e9;

/// Usage as it is logged. Adapters log zeros when the provider gave no usage, which is no measurement.
#[derive(Debug)]
pub struct LoggedUsage(Option<Usage>);

impl LoggedUsage {
    pub fn into_usage(self) -> Option<Usage> {
        self.0
    }
}

/// Adapters pass on whatever a provider says, so a count may have any type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LoggedCounts<'a> {
    #[serde(borrow)]
    input_tokens: Option<Raw<'a>>,
    output_tokens: Option<Raw<'a>>,
    cache_read_tokens: Option<Raw<'a>>,
    cache_write_tokens: Option<Raw<'a>>,
    reasoning_tokens: Option<Raw<'a>>,
}

impl<'de> Deserialize<'de> for LoggedUsage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let logged = LoggedCounts::deserialize(deserializer)?;
        let count = |logged| token_count(logged).ok_or_else(|| de::Error::custom(NO_COUNT));
        let usage = Usage {
            input: count(logged.input_tokens)?,
            cache_read: count(logged.cache_read_tokens)?,
            cache_write: count(logged.cache_write_tokens)?,
            output: count(logged.output_tokens)?,
            // It is part of the output, so the rest is right without it.
            reasoning: token_count(logged.reasoning_tokens).unwrap_or(0),
        };
        Ok(Self((usage.total() > 0).then_some(usage)))
    }
}

/// Reads a number, also one in quotes. It is below 0 where an adapter subtracted cached tokens twice, and then counts as 0.
fn token_count(logged: Option<Raw>) -> Option<u64> {
    let count: f64 = logged.map_or(Some(0.0), |json| json.0.trim_matches('"').parse().ok())?;
    (count <= MAX_TOKENS).then_some(count as u64)
}

/// A model call that wrote a summary.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SummaryCall {
    provider: Option<Lossy>,
    model: Option<Lossy>,
    usage: Option<LoggedUsage>,
    pub preparation_id: Option<Lossy>,
}

impl SummaryCall {
    pub fn into_route_and_usage(self) -> (Option<Route>, Option<Usage>) {
        let route = name(self.provider)
            .zip(name(self.model))
            .map(|(provider, model)| Route { provider, model: names::model(model) });
        (route, self.usage.and_then(LoggedUsage::into_usage))
    }
}

/// A failure, without its message: that may quote the conversation.
pub struct Failure {
    pub code: Option<Name>,
}

/// Plugins log what they like as a failure, so any value is one.
impl<'de> Deserialize<'de> for Failure {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Raw::deserialize(deserializer)?.parse::<Object>().unwrap_or_default();
        Ok(Self { code: string(fields.get("code")) })
    }
}

impl Failure {
    pub fn code_or_unknown(failure: Option<Self>) -> Name {
        failure.and_then(|failure| failure.code).unwrap_or(UNKNOWN)
    }
}

#[derive(Deserialize, Default)]
struct FinishReason {
    kind: Option<Lossy>,
    failure: Option<Failure>,
}

/// One chunk. A plugin's chunk may give these fields any type.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chunk<'a> {
    #[serde(borrow, rename = "type")]
    kind: Raw<'a>,
    text: Option<Raw<'a>>,
    arguments_delta: Option<Raw<'a>>,
    name: Option<IgnoredAny>,
    usage: Option<LoggedUsage>,
    reason: Option<Raw<'a>>,
}

impl Chunk<'_> {
    fn kind(&self) -> &str {
        self.kind.0.trim_matches('"')
    }

    pub fn is_usage(&self) -> bool {
        self.kind() == "usage"
    }
}

/// Consecutive deltas of one block, packed together.
pub struct Run<'a> {
    pub start: Millis,
    pub gaps: Option<Raw<'a>>,
    pub members: Members,
    pub names_a_tool: bool,
}

pub fn add_chunk(call: &mut ModelCall, time: Millis, chunk: Chunk) {
    match chunk.kind() {
        "text-delta" | "reasoning-delta" | "tool-call-delta" => {
            let has_text = chunk.text.or(chunk.arguments_delta).is_some_and(|text| text.0 != r#""""#);
            if has_text || chunk.name.is_some() {
                call.first_token.get_or_insert(time);
            }
        }
        "usage" => {
            call.usage = chunk.usage.and_then(LoggedUsage::into_usage);
            call.usage_reported_at = Some(time);
        }
        "finish" => {
            let FinishReason { kind, failure } = chunk.reason.and_then(|json| json.parse().ok()).unwrap_or_default();
            call.finish_reason = name(kind);
            call.failure = (call.finish_reason.as_deref() == Some("error")).then(|| {
                let code = Failure::code_or_unknown(failure);
                ModelFailure { is_overflow: names::is_overflow(&code), code }
            });
        }
        _ => {}
    }
}

pub fn add_run(call: &mut ModelCall, run: &Run) {
    if call.first_token.is_some() {
        return;
    }
    let first_with_output = if run.names_a_tool { Some(0) } else { run.members.first_non_empty };
    call.first_token = match first_with_output {
        None => None,
        Some(0) => Some(run.start),
        Some(member) => {
            let gaps: Vec<i64> = run.gaps.and_then(|gaps| gaps.parse().ok()).unwrap_or_default();
            Some(gaps.into_iter().take(member).fold(run.start, i64::saturating_add).clamp(0, Time::MAX))
        }
    };
}

/// The texts of a [`Run`].
#[derive(Debug, Default)]
pub struct Members {
    pub count: usize,
    first_non_empty: Option<usize>,
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array of strings")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut texts: A) -> Result<Self, A::Error> {
        while self.first_non_empty.is_none()
            && let Some(Length(length)) = texts.next_element()?
        {
            self.first_non_empty = (length.units() > 0).then_some(self.count);
            self.count += 1;
        }
        while self.first_non_empty.is_some() && texts.next_element::<IgnoredAny>()?.is_some() {
            self.count += 1;
        }
        Ok(self)
    }
}

/// The `stream` of a message or an attempt.
#[derive(Default)]
pub struct Stream(pub ModelCall);

#[derive(Deserialize)]
struct StreamItem<'a> {
    #[serde(alias = "time0")]
    time: Option<Time>,
    #[serde(borrow)]
    chunk: Option<Chunk<'a>>,
    dt: Option<Raw<'a>>,
    #[serde(default, alias = "args")]
    texts: Members,
    name: Option<Length>,
}

/// Once the first token has come, runs of deltas say nothing more.
#[derive(Deserialize)]
struct LaterItem<'a> {
    time: Option<Time>,
    #[serde(borrow)]
    chunk: Option<Chunk<'a>>,
}

impl<'de> Deserialize<'de> for Stream {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Stream {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array of chunks")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while self.0.first_token.is_none() {
            let Some(StreamItem { time, chunk, dt, texts, name }) = items.next_element()? else { return Ok(self) };
            let Some(Time(start)) = time else { continue };
            match chunk {
                Some(chunk) => add_chunk(&mut self.0, start, chunk),
                None => add_run(&mut self.0, &Run { start, gaps: dt, members: texts, names_a_tool: name.is_some() }),
            }
        }
        while let Some(LaterItem { time, chunk }) = items.next_element()? {
            if let Some((Time(time), chunk)) = time.zip(chunk) {
                add_chunk(&mut self.0, time, chunk);
            }
        }
        Ok(self)
    }
}
