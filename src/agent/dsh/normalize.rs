//! Rewrites a message in the usual shape. The harness also accepts older shapes, and any JSON as a content block.

use super::error::{MAX_NESTING, skip_cause};
use super::members::{Items, Object};
use super::raw::Raw;
use super::scalar::string;
use crate::model::SkipCause;

/// Rewrites messages, and notes whether it had to guess.
#[derive(Default)]
pub struct Normalizer {
    pub fault: Option<SkipCause>,
}

impl Normalizer {
    /// The `data` of an event in the usual shape. `None` if events of this type hold no message.
    pub fn data(&mut self, event_type: &str, data: Raw) -> Option<String> {
        Some(match event_type {
            "user/message" => self.message(data),
            "steering/message" => {
                let wrapped = self.object(data).get("message");
                self.message(wrapped.unwrap_or(data))
            }
            "assistant/message" | "tool/result" | "system/message" | "developer/message" => {
                let data = self.object(data);
                let message = match data.get("message") {
                    Some(message) => self.message(message),
                    None => self.message(Raw(&message_of_flat_event(event_type, &data))),
                };
                data.with("message", &message)
            }
            _ => return None,
        })
    }

    fn note(&mut self, cause: SkipCause) {
        self.fault.get_or_insert(cause);
    }

    fn object<'a>(&mut self, json: Raw<'a>) -> Object<'a> {
        json.parse().inspect_err(|error| self.note(skip_cause(error))).unwrap_or_default()
    }

    fn message(&mut self, message: Raw) -> String {
        let message = self.object(message);
        message.with("content", &self.content(message.get("content"), 0))
    }

    fn content(&mut self, content: Option<Raw>, depth: usize) -> String {
        let content = content.unwrap_or(Raw::NULL);
        let blocks = match content.parse::<Items<Raw>>() {
            Ok(_) if depth > MAX_NESTING => {
                self.note(SkipCause::Limit);
                return "[]".into();
            }
            Ok(Items(blocks)) => blocks.into_iter().map(|block| self.block(block, depth)).collect(),
            Err(error) => {
                self.note(skip_cause(&error));
                Vec::from_iter(content.is_string().then(|| text_block("text", content.0)))
            }
        };
        format!("[{}]", blocks.join(","))
    }

    /// Keeps only the fields of the block's own type.
    fn block(&mut self, json: Raw, depth: usize) -> String {
        let block: Object = json.parse().unwrap_or_default();
        let mut text_of = |key| match block.get(key) {
            Some(text) if text.is_string() => text.0.to_owned(),
            Some(arguments) if key == "arguments" => quoted(arguments),
            _ => {
                self.note(SkipCause::InvalidField);
                r#""""#.to_owned()
            }
        };
        match string(block.get("type")).as_deref() {
            Some(kind @ ("text" | "reasoning")) => text_block(kind, &text_of("text")),
            Some("tool-call") => {
                format!(r#"{{"type":"tool-call","name":{},"arguments":{}}}"#, text_of("name"), text_of("arguments"))
            }
            Some("tool-result") => result_block(&block, &self.content(block.get("content"), depth + 1)),
            Some(_) => json.0.to_owned(),
            // The harness estimates an unknown block as it would the text of its JSON.
            None => text_block("text", &quoted(json)),
        }
    }
}

/// Early releases logged the fields of a reply or a result in the event itself.
fn message_of_flat_event(event_type: &str, data: &Object) -> String {
    let field = |key| data.get(key).unwrap_or(Raw::NULL).0;
    if event_type == "tool/result" {
        let block = result_block(data, field("content"));
        format!(r#"{{"content":[{block}],"source":{{"callId":{}}}}}"#, field("callId"))
    } else {
        let source = data.get("provenance").unwrap_or(Raw::EMPTY_OBJECT).0;
        format!(r#"{{"content":{},"source":{source}}}"#, field("content"))
    }
}

fn text_block(kind: &str, quoted_text: &str) -> String {
    format!(r#"{{"type":"{kind}","text":{quoted_text}}}"#)
}

fn result_block(result: &Object, content: &str) -> String {
    let failed = result.get("isError").is_some_and(|flag| flag.0 == "true");
    format!(r#"{{"type":"tool-result","isError":{failed},"content":{content}}}"#)
}

/// A JSON string that holds this JSON.
fn quoted(json: Raw) -> String {
    serde_json::Value::from(json.0).to_string()
}
