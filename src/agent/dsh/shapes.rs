//! The `data` of each built-in event type: the fields that matter, and what they mean.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use xxhash_rust::xxh3::xxh3_64;

use super::content::{Content, FingerprintedContent, OVERHEAD, Tools, tokens};
use super::raw::Raw;
use super::scalar::{Count, Length, Lossy, Prompt, name, name_or_unknown, string};
use super::stream::{Chunk, Failure, LoggedUsage, Members, Stream};
use super::{
    Body, Call, Fingerprints, Message, Name, Provenance, Reply, RequestHeader, Role, Route, StepId, extension,
};

/// The `data` of a line. Some of it means something only with the envelope or with earlier lines.
pub enum Data<'a> {
    Event(Body),
    Message(Message),
    /// An event that ends whatever its step was still streaming.
    Closing(StepId, Body),
    Chunk(StepId, Chunk),
    Packed(Packed<'a>),
}

/// Reads the `data` of an event of this type.
pub fn read<'de, D: Deserializer<'de>>(kind: &str, data: D) -> Result<Data<'de>, D::Error> {
    let message = |tokens, role| Ok(Data::Message(Message { tokens, role }));
    let body = match kind {
        "user/message" => {
            let LoggedMessage { content, source, .. } = Deserialize::deserialize(data)?;
            let role = if source.kind.0 == "user" { Role::User } else { Role::Injected(source.provenance()) };
            return message(content.as_message(), role);
        }
        "developer/message" => {
            let LoggedMessage { content, source, .. } = Wrapped::deserialize(data)?.message;
            return message(content.as_optional_message(), Role::Injected(source.provenance()));
        }
        "system/message" => {
            let SystemMessage { content: FingerprintedContent(content) } = Wrapped::deserialize(data)?.message;
            return message(content.as_system_prompt(), Role::System { fingerprint: content.fingerprint });
        }
        "assistant/message" => return Ok(Data::Message(AssistantMessage::deserialize(data)?.into())),
        "tool/result" => return Ok(Data::Message(ToolResult::deserialize(data)?.into())),
        "assistant/chunk" => {
            let ChunkEvent { turn, step, chunk } = Deserialize::deserialize(data)?;
            return Ok(Data::Chunk(StepId { turn, step }, chunk));
        }
        "text-chunks" | "reasoning-chunks" | "tool-call-chunks" => return Packed::deserialize(data).map(Data::Packed),
        "assistant/attempt" => {
            let Attempt { turn, step, stream } = Deserialize::deserialize(data)?;
            Body::Attempt(StepId { turn, step }, stream.0)
        }
        "turn/start" => Body::TurnStart { turn: Position::deserialize(data)?.turn },
        "turn/end" => {
            let TurnEndReason { kind, error } = TurnEnd::deserialize(data)?.reason;
            Body::TurnEnd { reason: name_or_unknown(kind), code: error.and_then(|failure| failure.code) }
        }
        "step/start" => {
            Position::deserialize(data).map(|Position { turn, step }| Body::StepStart(StepId { turn, step }))?
        }
        "step/end" => {
            let Closing { turn, step, .. } = Deserialize::deserialize(data)?;
            return Ok(Data::Closing(StepId { turn, step }, Body::StepEnd));
        }
        "request/header" => Body::RequestHeader(HeaderEvent::deserialize(data)?.header.priced()?),
        "request/context" => {
            Body::Window(RequestContext::deserialize(data)?.context_window.map(|size| size.0).filter(|&size| size > 0))
        }
        "llm/retry" => {
            let Closing { turn, step, failure } = Deserialize::deserialize(data)?;
            let code = Failure::code_or_unknown(failure);
            return Ok(Data::Closing(StepId { turn, step }, Body::Retry { code }));
        }
        "tool/call" => {
            let call = ToolCall::deserialize(data)?;
            Body::ToolCall { call_id: call.call_id.0, tool: name_or_unknown(call.name) }
        }
        "tool/code-dispatch" | "tool/ptc-dispatch" => {
            let call = ToolCall::deserialize(data)?;
            let failed = call.is_error == Some(true);
            Body::NestedToolCall { call_id: call.sub_call_id.0, tool: name_or_unknown(call.name), failed }
        }
        "compaction/start" => Body::CompactionStart { manual: Bracket::deserialize(data)?.turn.is_none() },
        "compaction/end" => Body::CompactionEnd { failed: Bracket::deserialize(data)?.error.is_some() },
        "compaction/summary" => {
            let mut call = SummaryCall::deserialize(data)?;
            let preparation = name(call.preparation_id.take());
            let (route, usage) = call.spent();
            Body::Summary { route, usage, preparation }
        }
        "compaction/prune" => IgnoredAny::deserialize(data).map(|_| Body::Prune)?,
        "image/offload" => IgnoredAny::deserialize(data).map(|_| Body::ImageOffload)?,
        "session/end-seed" => match EndSeed::deserialize(data)?.inherited {
            Some(true) => Body::ForkCut,
            _ => Body::Other,
        },
        _ => match extension::reader(kind) {
            Some(read) => read(Raw::deserialize(data)?.0).unwrap_or(Body::Other),
            None => IgnoredAny::deserialize(data).map(|_| Body::Other)?,
        },
    };
    Ok(Data::Event(body))
}

/// Reads the text of a `request/header`'s data, if it is sound.
pub fn request_header(data: &str) -> Option<RequestHeader> {
    serde_json::from_str::<HeaderEvent>(data).ok()?.header.priced::<serde_json::Error>().ok()
}

#[derive(Deserialize)]
struct Position {
    turn: u32,
    #[serde(default)]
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
}

#[derive(Deserialize)]
struct EndSeed {
    inherited: Option<bool>,
}

#[derive(Deserialize)]
pub struct Wrapped<M> {
    pub message: M,
}

#[derive(Deserialize)]
struct SystemMessage {
    content: FingerprintedContent,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LoggedMessage<'a> {
    content: Content,
    #[serde(default, borrow)]
    source: Source<'a>,
    is_error: Option<bool>,
}

/// Plugins put what they like in a source, so the fields that only some of them write may have any type.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Source<'a> {
    kind: Lossy,
    #[serde(borrow)]
    plugin: Option<Raw<'a>>,
    form: Option<Raw<'a>>,
    name: Option<Raw<'a>>,
    call_id: Option<Raw<'a>>,
    replay_state: Option<Raw<'a>>,
}

impl Source<'_> {
    fn provenance(self) -> Provenance {
        let plugin = string(self.plugin).filter(|_| self.kind.0 == "plugin");
        let logged = plugin.as_deref().unwrap_or(&self.kind.0);
        let producer = match logged.strip_prefix("plugin:").unwrap_or(logged) {
            "compact" => "compact-checkpoint",
            "@deepseek-ai/dsh-system-prompt" => "runtime-context",
            "tools-code-mode" | "tools-ptc" => "ptc-mode",
            "dsh-compaction-basic" => "compact-basic",
            "" => "unknown",
            producer => producer,
        };
        let skill = string(self.name).filter(|_| producer == "skill-invocation");
        Provenance { producer: producer.into(), form: string(self.form), skill }
    }

    fn served_by(&self) -> Option<Name> {
        #[derive(Deserialize)]
        struct ReplayState {
            response: Response,
        }
        #[derive(Deserialize)]
        struct Response {
            #[serde(rename = "responseModel")]
            model: Option<Lossy>,
        }
        name(self.replay_state?.parse::<ReplayState>().ok()?.response.model)
    }
}

#[derive(Deserialize)]
struct AssistantMessage<'a> {
    turn: u32,
    step: u32,
    #[serde(borrow)]
    message: LoggedMessage<'a>,
    usage: Option<LoggedUsage>,
    interrupted: Option<bool>,
    #[serde(default)]
    stream: Stream,
}

impl From<AssistantMessage<'_>> for Message {
    fn from(logged: AssistantMessage) -> Self {
        let Stream(streamed) = logged.stream;
        let reply = Reply {
            step: StepId { turn: logged.turn, step: logged.step },
            call: Call { usage: logged.usage.map_or(streamed.usage, LoggedUsage::measured), ..streamed },
            interrupted: logged.interrupted == Some(true),
            served_by: logged.message.source.served_by(),
        };
        Self { tokens: logged.message.content.as_optional_message(), role: Role::Assistant(reply) }
    }
}

#[derive(Deserialize)]
struct Attempt {
    turn: u32,
    step: u32,
    #[serde(default)]
    stream: Stream,
}

#[derive(Deserialize)]
struct ChunkEvent {
    turn: u32,
    step: u32,
    chunk: Chunk,
}

/// A row that stands for several chunk events.
#[derive(Deserialize)]
pub struct Packed<'a> {
    pub turn: u32,
    pub step: u32,
    #[serde(borrow)]
    pub dt: Option<Raw<'a>>,
    #[serde(alias = "args")]
    pub texts: Members,
    pub name: Option<Length>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Closing {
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
struct ToolResult<'a> {
    #[serde(borrow)]
    message: LoggedMessage<'a>,
    error: Option<Failure>,
}

impl From<ToolResult<'_>> for Message {
    fn from(ToolResult { message, error }: ToolResult) -> Self {
        let role = Role::Tool {
            call_id: string(message.source.call_id).unwrap_or_default(),
            failed: message.content.failed || message.is_error == Some(true),
            code: error.and_then(|failure| failure.code),
        };
        Self { tokens: message.content.as_message(), role }
    }
}

#[derive(Deserialize)]
struct Bracket {
    turn: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

/// A model call that wrote a summary.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SummaryCall {
    provider: Option<Lossy>,
    model: Option<Lossy>,
    usage: Option<LoggedUsage>,
    preparation_id: Option<Lossy>,
}

impl SummaryCall {
    pub fn spent(self) -> (Option<Route>, Option<super::Usage>) {
        let route = name(self.provider).zip(name(self.model)).map(|(provider, model)| Route { provider, model });
        (route, self.usage.and_then(LoggedUsage::measured))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequestContext {
    context_window: Option<Count>,
}

#[derive(Deserialize)]
struct HeaderEvent<'a> {
    #[serde(borrow)]
    header: LoggedHeader<'a>,
}

#[derive(Deserialize)]
struct LoggedHeader<'a> {
    #[serde(borrow)]
    config: Raw<'a>,
    system: Option<Prompt>,
    tools: Option<Tools>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    provider: Option<Lossy>,
    model: Option<Lossy>,
    max_tokens: Option<Count>,
}

impl LoggedHeader<'_> {
    fn priced<E: serde::de::Error>(self) -> Result<RequestHeader, E> {
        let config: Config = self.config.parse().map_err(E::custom)?;
        let (system, tools) = (self.system.unwrap_or_default(), self.tools.unwrap_or_default());
        Ok(RequestHeader {
            route: Arc::new(Route { provider: name_or_unknown(config.provider), model: name_or_unknown(config.model) }),
            max_tokens: config.max_tokens.map(|count| count.0),
            system_tokens: if system.length == 0 { 0 } else { tokens(system.length) + OVERHEAD },
            tools_tokens: tools.tokens,
            tools: tools.schemas.into(),
            fingerprints: Fingerprints {
                config: xxh3_64(self.config.0.as_bytes()),
                system: system.fingerprint,
                tools: tools.fingerprint,
            },
        })
    }
}
