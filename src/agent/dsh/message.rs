//! The events that put a message into the context.

use serde::{Deserialize, Deserializer};

use super::estimator::{Content, FingerprintedContent};
use super::names;
use super::raw::Raw;
use super::scalar::{Lossy, name, string};
use super::stream::{Failure, LoggedUsage, Stream};
use crate::model::{Message, ModelCall, Name, Provenance, Reply, Role, StepId};

pub fn user<'de, D: Deserializer<'de>>(data: D) -> Result<Message, D::Error> {
    let LoggedMessage { content, source, .. } = Deserialize::deserialize(data)?;
    let role = if source.kind.0 == "user" { Role::User } else { Role::Injected(source.provenance()) };
    Ok(Message { size: content.as_message(), role })
}

pub fn developer<'de, D: Deserializer<'de>>(data: D) -> Result<Message, D::Error> {
    let LoggedMessage { content, source, .. } = Wrapped::deserialize(data)?.message;
    Ok(Message { size: content.as_optional_message(), role: Role::Injected(source.provenance()) })
}

pub fn system<'de, D: Deserializer<'de>>(data: D) -> Result<Message, D::Error> {
    let SystemMessage { content: FingerprintedContent(content) } = Wrapped::deserialize(data)?.message;
    Ok(Message { size: content.as_system_prompt(), role: Role::System { fingerprint: content.fingerprint } })
}

pub fn assistant<'de, D: Deserializer<'de>>(data: D) -> Result<Message, D::Error> {
    let logged = AssistantMessage::deserialize(data)?;
    let Stream(streamed) = logged.stream;
    let reply = Reply {
        step: StepId { turn: logged.turn, step: logged.step },
        call: ModelCall { usage: logged.usage.map_or(streamed.usage, LoggedUsage::into_usage), ..streamed },
        interrupted: logged.interrupted == Some(true),
        served_by: logged.message.source.served_by(),
    };
    Ok(Message { size: logged.message.content.as_optional_message(), role: Role::Assistant(reply) })
}

pub fn tool_result<'de, D: Deserializer<'de>>(data: D) -> Result<Message, D::Error> {
    let ToolResult { message, error } = Deserialize::deserialize(data)?;
    let failed = message.content.failed || message.is_error == Some(true);
    let code = error.and_then(|failure| failure.code);
    let role = Role::Tool {
        call_id: string(message.source.call_id).unwrap_or_default(),
        outcome: names::tool_outcome(failed, code.as_deref()),
    };
    Ok(Message { size: message.content.as_message(), role })
}

/// The `data` of every message event but the user's.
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

#[derive(Deserialize)]
struct AssistantMessage<'a> {
    #[serde(default)]
    turn: u32,
    #[serde(default)]
    step: u32,
    #[serde(borrow)]
    message: LoggedMessage<'a>,
    usage: Option<LoggedUsage>,
    interrupted: Option<bool>,
    #[serde(default)]
    stream: Stream,
}

#[derive(Deserialize)]
struct ToolResult<'a> {
    #[serde(borrow)]
    message: LoggedMessage<'a>,
    error: Option<Failure>,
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
        let producer = names::producer(plugin.as_deref().unwrap_or(&self.kind.0));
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
        name(self.replay_state?.parse::<ReplayState>().ok()?.response.model).map(names::model)
    }
}
