//! The text of a message. Only `show` reads it.

use serde::Deserialize;

use super::message::Wrapped;
use super::normalize::Normalizer;
use super::raw::Raw;
use super::scalar::string;

/// A piece of a message.
pub struct Block {
    /// What it is, unless it is plain text. These words are not the log's.
    pub label: Option<String>,
    pub text: String,
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    data: Raw<'a>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Vec<Fields<'a>>,
}

#[derive(Deserialize)]
struct HeaderEvent<'a> {
    #[serde(borrow)]
    header: Header<'a>,
}

#[derive(Deserialize)]
struct Header<'a> {
    #[serde(borrow)]
    system: Option<Raw<'a>>,
}

/// A plugin's block may give these fields any type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Raw<'a>>,
    content: Option<Raw<'a>>,
    text: Option<Raw<'a>>,
    name: Option<Raw<'a>>,
    arguments: Option<Raw<'a>>,
    tool_name: Option<Raw<'a>>,
}

/// The blocks of a line that the decoder took as a message or a request's header. What cannot be read is left out.
pub fn blocks(line: &[u8]) -> Vec<Block> {
    let Ok(Line { kind, data }) = serde_json::from_slice(line) else { return Vec::new() };
    let Some(data) = Normalizer::default().data(&kind, data) else {
        let system = data.parse::<HeaderEvent>().ok().and_then(|event| event.header.system);
        return vec![Block { label: None, text: text(system) }];
    };
    let message = match kind.as_str() {
        "user/message" | "steering/message" => Raw(&data).parse::<Message>(),
        _ => Raw(&data).parse::<Wrapped<_>>().map(|wrapped| wrapped.message),
    };
    message.into_iter().flat_map(|message| message.content).flat_map(Fields::blocks).collect()
}

impl Fields<'_> {
    fn blocks(self) -> Vec<Block> {
        let kind = text(self.kind);
        let (label, text) = match kind.as_str() {
            "tool-result" => {
                let inner: Option<Vec<Fields>> = self.content.and_then(|raw| raw.parse().ok());
                return inner.into_iter().flatten().flat_map(Fields::blocks).collect();
            }
            "text" => (None, text(self.text)),
            "tool-call" => (Some("call".into()), format!("{} {}", text(self.name), text(self.arguments))),
            _ => (Some(kind), text(self.text.or(self.tool_name))),
        };
        vec![Block { label, text }]
    }
}

fn text(raw: Option<Raw>) -> String {
    // A lone surrogate takes three bytes, and each has become a replacement character.
    string(raw).unwrap_or_default().replace("\u{fffd}\u{fffd}\u{fffd}", "\u{fffd}")
}
