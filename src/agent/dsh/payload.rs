//! The `data` of each built-in event type: the fields that matter, and what they mean.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::raw::Raw;
use super::scalar::{Count, Lossy, if_string, name, name_or_unknown};
use super::stream::{Chunk, Failure, Members, Stream, SummaryCall};
use super::{extension, message, names, request_header};
use crate::model::{EventKind, Message, Name, StepId};

/// The `data` of a line. Some of it means something only with the envelope or with earlier lines.
#[derive(Debug)]
pub enum Payload<'a> {
    Event(EventKind),
    Message(Message),
    /// An event that ends whatever its step was still streaming.
    EndOfCall(StepId, EventKind),
    SeedEnd {
        inherited: bool,
    },
    Chunk(StepId, Chunk<'a>),
    Packed(Packed<'a>),
}

impl Payload<'_> {
    /// How many seqs the line takes.
    pub fn event_count(&self) -> u64 {
        if let Self::Packed(row) = self { row.texts.count.max(1) as u64 } else { 1 }
    }

    /// `None` for chunks, which borrow from their line.
    pub fn into_owned(self) -> Option<Payload<'static>> {
        match self {
            Self::Event(kind) => Some(Payload::Event(kind)),
            Self::Message(message) => Some(Payload::Message(message)),
            Self::EndOfCall(step, kind) => Some(Payload::EndOfCall(step, kind)),
            Self::SeedEnd { inherited } => Some(Payload::SeedEnd { inherited }),
            Self::Chunk(..) | Self::Packed(_) => None,
        }
    }
}

/// Reads the `data` of an event of this type.
pub fn read<'de, D: Deserializer<'de>>(event_type: &str, data: D) -> Result<Payload<'de>, D::Error> {
    let kind = match event_type {
        "user/message" | "steering/message" => return message::user(data).map(Payload::Message),
        "developer/message" => return message::developer(data).map(Payload::Message),
        "system/message" => return message::system(data).map(Payload::Message),
        "assistant/message" => return message::assistant(data).map(Payload::Message),
        "tool/result" => return message::tool_result(data).map(Payload::Message),
        "assistant/chunk" => {
            let ChunkEvent { turn, step, chunk } = Deserialize::deserialize(data)?;
            return Ok(Payload::Chunk(StepId { turn, step }, chunk));
        }
        "text-chunks" | "reasoning-chunks" | "tool-call-chunks" => {
            return Packed::deserialize(data).map(Payload::Packed);
        }
        "assistant/attempt" => {
            let Attempt { turn, step, stream } = Deserialize::deserialize(data)?;
            EventKind::Attempt(StepId { turn, step }, stream.0)
        }
        "turn/start" => EventKind::TurnStarted { turn: Position::deserialize(data)?.turn },
        "turn/end" => {
            let TurnEndReason { kind, error, failure, code } = TurnEnd::deserialize(data)?.reason;
            let reason = names::turn_reason(name_or_unknown(kind));
            // Early releases logged the code in other places.
            let code = error.or(failure).map_or(code, |failure| failure.code);
            EventKind::TurnEnded { outcome: names::turn_outcome(&reason), reason, code }
        }
        "step/start" => {
            let Position { turn, step } = Deserialize::deserialize(data)?;
            EventKind::StepStarted(StepId { turn, step })
        }
        "step/end" => {
            let EndOfCall { turn, step, .. } = Deserialize::deserialize(data)?;
            return Ok(Payload::EndOfCall(StepId { turn, step }, EventKind::StepEnded));
        }
        "request/header" => EventKind::RequestHeader(request_header::read(data)?),
        "request/context" => {
            let window = RequestContext::deserialize(data)?.context_window;
            EventKind::WindowSize(window.map(|size| size.0).filter(|&size| size > 0))
        }
        "llm/retry" => {
            let EndOfCall { turn, step, failure } = Deserialize::deserialize(data)?;
            let code = Failure::code_or_unknown(failure);
            return Ok(Payload::EndOfCall(StepId { turn, step }, EventKind::Retry { code }));
        }
        "tool/call" => {
            let call = ToolCall::deserialize(data)?;
            let tool = name_or_unknown(call.name);
            EventKind::ToolCall { call_id: call.call_id.0, delegates: names::delegates(&tool), tool }
        }
        "tool/code-dispatch" | "tool/ptc-dispatch" => {
            let call = ToolCall::deserialize(data)?;
            let outcome = names::tool_outcome(call.is_error == Some(true), None);
            EventKind::NestedToolCall { call_id: call.sub_call_id.0, tool: name_or_unknown(call.name), outcome }
        }
        "compaction/start" | "compact/start" => {
            EventKind::CompactionStarted { is_manual: Compaction::deserialize(data)?.turn.is_none() }
        }
        "compaction/end" | "compact/end" => {
            EventKind::CompactionEnded { failed: Compaction::deserialize(data)?.error.is_some() }
        }
        "compaction/summary" | "compact/summary" => {
            let mut call = SummaryCall::deserialize(data)?;
            let preparation = name(call.preparation_id.take());
            let (route, usage) = call.into_route_and_usage();
            EventKind::Summary { route, usage, preparation }
        }
        "compaction/prune" | "compact/prune" => IgnoredAny::deserialize(data).map(|_| EventKind::Prune)?,
        "image/offload" => IgnoredAny::deserialize(data).map(|_| EventKind::ImageOffload)?,
        "session/end-seed" => {
            let inherited = Option::<SeedEnd>::deserialize(data)?.and_then(|end| end.inherited);
            return Ok(Payload::SeedEnd { inherited: inherited == Some(true) });
        }
        _ => match extension::reader(event_type) {
            Some(read) => read(Raw::deserialize(data)?.0).unwrap_or(EventKind::Other),
            None => IgnoredAny::deserialize(data).map(|_| EventKind::Other)?,
        },
    };
    Ok(Payload::Event(kind))
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Position {
    turn: u32,
    step: u32,
}

#[derive(Deserialize)]
struct TurnEnd {
    #[serde(default)]
    reason: TurnEndReason,
}

#[derive(Deserialize, Default)]
struct TurnEndReason {
    kind: Option<Lossy>,
    error: Option<Failure>,
    failure: Option<Failure>,
    #[serde(default, deserialize_with = "if_string")]
    code: Option<Name>,
}

#[derive(Deserialize)]
struct SeedEnd {
    inherited: Option<bool>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Attempt {
    turn: u32,
    step: u32,
    stream: Stream,
}

#[derive(Deserialize)]
struct ChunkEvent<'a> {
    turn: u32,
    step: u32,
    #[serde(borrow)]
    chunk: Chunk<'a>,
}

/// A row that stands for several chunk events.
#[derive(Debug, Deserialize)]
pub struct Packed<'a> {
    pub turn: u32,
    pub step: u32,
    #[serde(borrow)]
    pub dt: Option<Raw<'a>>,
    #[serde(alias = "args")]
    pub texts: Members,
    pub name: Option<IgnoredAny>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct EndOfCall {
    turn: u32,
    step: u32,
    failure: Option<Failure>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ToolCall {
    call_id: Lossy,
    sub_call_id: Lossy,
    name: Option<Lossy>,
    is_error: Option<bool>,
}

#[derive(Deserialize)]
struct Compaction {
    turn: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequestContext {
    context_window: Option<Count>,
}
