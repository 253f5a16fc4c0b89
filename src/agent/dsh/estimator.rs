//! The sizes of content blocks and tool schemas, taken as they are read: the harness's estimate, and a first guess.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::error::{MAX_NESTING, TOO_DEEP};
use super::members::Items;
use super::raw::Raw;
use super::scalar::{Length, Lossy, Prompt, name_or_unknown, text_length};
use crate::model::{Estimate, Size, TextLength, Tokens, ToolSchema};

/// What the harness adds for each block and each message.
const OVERHEAD: u64 = 4;

/// A first guess for an image. Providers count from a few hundred to a few thousand tokens for one.
const IMAGE_GUESS: Tokens = 1000;

/// The harness counts four UTF-16 units as a token.
fn tokens(units: u64) -> u64 {
    units.div_ceil(4)
}

/// The harness estimates a system prompt as one text, and all tool schemas as one too.
pub fn size_as_one_text(length: TextLength) -> Size {
    Size { estimate: Estimate(tokens(length.units()) + OVERHEAD), guess: length.guess() + OVERHEAD, ..Size::default() }
}

/// The size of a message's blocks.
#[derive(Default)]
pub struct Content {
    blocks: usize,
    block_tokens: u64,
    /// The length of all blocks by the harness's rules.
    units: u64,
    text: TextLength,
    reasoning: TextLength,
    /// A first guess for what is no text: images, and what frames each block.
    other_tokens: Tokens,
    has_images: bool,
    /// Whether a tool result's wrapper block says that it failed.
    pub failed: bool,
    pub fingerprint: u64,
}

impl Content {
    pub fn as_message(&self) -> Size {
        Size {
            estimate: Estimate(self.block_tokens + OVERHEAD),
            guess: self.text.guess() + self.other_tokens + OVERHEAD,
            reasoning_guess: self.reasoning.guess(),
            has_images: self.has_images,
        }
    }

    /// Assistant and developer messages without blocks are never sent.
    pub fn as_optional_message(&self) -> Size {
        if self.blocks == 0 { Size::default() } else { self.as_message() }
    }

    pub fn as_system_prompt(&self) -> Size {
        if self.blocks == 0 {
            return Size::default();
        }
        Size { estimate: Estimate(tokens(self.units) + OVERHEAD), ..size_as_one_text(self.text) }
    }
}

/// [`Content`] that is also hashed, to tell when it changes.
pub struct FingerprintedContent(pub Content);

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Blocks { depth: 0, fingerprint: false }.deserialize(deserializer)
    }
}

impl<'de> Deserialize<'de> for FingerprintedContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Blocks { depth: 0, fingerprint: true }.deserialize(deserializer).map(Self)
    }
}

#[derive(Clone, Copy, Default)]
struct Blocks {
    depth: usize,
    fingerprint: bool,
}

impl<'de> DeserializeSeed<'de> for Blocks {
    type Value = Content;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Content, D::Error> {
        if self.depth > MAX_NESTING {
            return Err(de::Error::custom(TOO_DEEP));
        }
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Blocks {
    type Value = Content;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("content blocks")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut blocks: A) -> Result<Content, A::Error> {
        let mut content = Content::default();
        while blocks.next_element_seed(Block { of: &mut content, within: self })?.is_some() {
            content.blocks += 1;
        }
        Ok(content)
    }
}

/// Adds one block to its message.
struct Block<'c> {
    of: &'c mut Content,
    within: Blocks,
}

impl<'de> DeserializeSeed<'de> for Block<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Block<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a content block")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        // Until the type is known, fields are kept raw. The harness writes it first.
        let mut early = Vec::new();
        let mut json = ObjectLength::default();
        let kind = loop {
            match fields.next_key::<Lossy>()? {
                Some(key) if key.0 == "type" => break fields.next_value::<Lossy>()?.0,
                Some(key) => early.push((key, fields.next_value::<Raw>()?)),
                None => return Err(de::Error::missing_field("type")),
            }
        };

        let mut parts = Parts { within: self.within, ..Parts::default() };
        let has_own_rule = matches!(&*kind, "text" | "reasoning" | "tool-call" | "tool-result");
        if has_own_rule {
            for (key, value) in early {
                let part = Part::deserialize(de::value::StrDeserializer::<A::Error>::new(&key.0))?;
                Field(part, &mut parts).deserialize(&mut value.deserializer()).map_err(de::Error::custom)?;
            }
            while let Some(part) = fields.next_key()? {
                fields.next_value_seed(Field(part, &mut parts))?;
            }
        } else {
            while let Some(field) = fields.next_entry()? {
                early.push(field);
            }
            json.add("type", &format!("\"{kind}\""));
            let counted = early.iter().filter(|(key, _)| !(kind == "image" && key.0 == "offloaded"));
            counted.for_each(|(key, value)| json.add(&key.0, value.0));
        }

        let content = &mut *self.of;
        let units = match &*kind {
            "text" => {
                content.text += parts.text.length;
                parts.text.length.units()
            }
            "reasoning" => {
                content.reasoning += parts.text.length;
                parts.text.length.units()
            }
            "tool-call" => {
                content.text += parts.name;
                content.text += parts.arguments;
                tokens(parts.name.units()) * 4 + parts.arguments.units()
            }
            "tool-result" => {
                content.text += parts.inner.text;
                content.other_tokens += parts.inner.other_tokens;
                content.has_images |= parts.inner.has_images;
                parts.inner.block_tokens * 4
            }
            "image" => {
                content.other_tokens += IMAGE_GUESS;
                content.has_images = true;
                json.length().units()
            }
            _ => {
                content.text += json.length();
                json.length().units()
            }
        };
        // The newest format has no block around a tool result, and an upgrade must not change a guess.
        content.other_tokens += if kind == "tool-result" { 0 } else { OVERHEAD };
        self.of.units += units;
        self.of.block_tokens += tokens(units) + OVERHEAD;
        self.of.failed |= parts.failed;
        self.of.fingerprint = self.of.fingerprint.rotate_left(1) ^ parts.text.fingerprint;
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Part {
    Text,
    Name,
    Arguments,
    Content,
    IsError,
    #[serde(other)]
    Other,
}

/// What the blocks with a rule of their own are estimated from.
#[derive(Default)]
struct Parts {
    within: Blocks,
    text: Prompt,
    name: TextLength,
    arguments: TextLength,
    inner: Content,
    failed: bool,
}

/// Reads one field into the parts.
struct Field<'p>(Part, &'p mut Parts);

impl<'de> DeserializeSeed<'de> for Field<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        let Self(part, parts) = self;
        match part {
            Part::Text if parts.within.fingerprint => parts.text = Prompt::deserialize(value)?,
            Part::Text => parts.text.length = Length::deserialize(value)?.0,
            Part::Name => parts.name = Length::deserialize(value)?.0,
            Part::Arguments => parts.arguments = Length::deserialize(value)?.0,
            Part::Content => {
                parts.inner = Blocks { depth: parts.within.depth + 1, ..parts.within }.deserialize(value)?
            }
            Part::IsError => parts.failed = Option::deserialize(value)? == Some(true),
            Part::Other => IgnoredAny::deserialize(value).map(drop)?,
        }
        Ok(())
    }
}

/// The length of an object as `JSON.stringify` writes it, summed from its fields.
#[derive(Default)]
struct ObjectLength(TextLength);

impl ObjectLength {
    /// A field takes its key in quotes, a colon, its value, and a comma or the closing brace.
    fn add(&mut self, key: &str, json: &str) {
        self.0 += text_length(key);
        self.0 += text_length(json);
        self.0.ascii += 4;
    }

    fn length(&self) -> TextLength {
        TextLength { ascii: self.0.ascii.max(1) + 1, ..self.0 }
    }
}

/// The sizes of a header's tool schemas.
#[derive(Default)]
pub struct Tools {
    pub schemas: Vec<ToolSchema>,
    pub size: Size,
    pub fingerprint: u64,
}

impl<'de> Deserialize<'de> for Tools {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Items::<LoggedTool>(tools) = Items::deserialize(deserializer)?;
        // Each tool is followed by a comma or the closing bracket.
        let mut length = TextLength { ascii: 1 + tools.len() as u64, other: 0 };
        tools.iter().for_each(|tool| length += tool.length);
        Ok(Self {
            size: if tools.is_empty() { Size::default() } else { size_as_one_text(length) },
            fingerprint: tools.iter().fold(0, |all, tool| xxh3_64_with_seed(&tool.fingerprint.to_le_bytes(), all)),
            schemas: tools.into_iter().map(|tool| tool.schema).collect(),
        })
    }
}

struct LoggedTool {
    schema: ToolSchema,
    length: TextLength,
    fingerprint: u64,
}

impl<'de> Deserialize<'de> for LoggedTool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = LoggedTool;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a tool schema")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<LoggedTool, A::Error> {
                let (mut json, mut name, mut fingerprint) = (ObjectLength::default(), None, 0);
                while let Some((key, value)) = fields.next_entry::<Lossy, Raw>()? {
                    json.add(&key.0, value.0);
                    fingerprint = xxh3_64_with_seed(value.0.as_bytes(), fingerprint);
                    if key.0 == "name" {
                        name = value.parse().ok();
                    }
                }
                let length = json.length();
                let size =
                    Size { estimate: Estimate(tokens(length.units())), guess: length.guess(), ..Size::default() };
                let schema = ToolSchema { name: name_or_unknown(name), size };
                Ok(LoggedTool { schema, length, fingerprint })
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(blocks: &str) -> u64 {
        serde_json::from_str::<Content>(blocks).unwrap().as_message().estimate.0
    }

    #[test]
    fn estimates_do_not_depend_on_key_order() {
        assert_eq!(estimate(r#"[{"type":"text","text":"hello"}]"#), 10);
        assert_eq!(estimate(r#"[{"text":"hello","type":"text"}]"#), 10);
        assert_eq!(estimate(r#"[{"type":"tool-result","content":[{"type":"text","text":"hello"}]}]"#), 14);
        assert_eq!(estimate(r#"[{"content":[{"type":"text","text":"hello"}],"type":"tool-result"}]"#), 14);
    }

    #[test]
    fn a_tool_call_rounds_its_name_and_arguments_apart() {
        assert_eq!(estimate(r#"[{"type":"tool-call","id":"c","name":"a","arguments":"b"}]"#), 1 + 1 + 4 + 4);
    }

    #[test]
    fn other_blocks_count_their_json_and_offloading_an_image_is_free() {
        let image = r#"{"type":"image","attachment":{"id":"é😀","w":1e21}}"#;
        let expected = (image.encode_utf16().count() as u64).div_ceil(4) + 8;
        assert_eq!(estimate(&format!("[{image}]")), expected);
        assert_eq!(estimate(&format!(r#"[{{"offloaded":true,{}]"#, &image[1..])), expected);
    }

    #[test]
    fn tool_schemas_count_the_json_of_the_whole_array() {
        for tools in [r#"[{}]"#, r#"[{"name":"a","parameters":{"x":[1,2]}},{"name":"b\n中"}]"#] {
            let expected = (tools.encode_utf16().count() as u64).div_ceil(4) + 4;
            assert_eq!(serde_json::from_str::<Tools>(tools).unwrap().size.estimate.0, expected);
        }
        assert_eq!(serde_json::from_str::<Tools>("[]").unwrap().size.estimate.0, 0);
    }
}
