//! The words of messages. Nothing else in the program reads them.

use std::borrow::Cow;
use std::fs::File;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::source::{Cursor, LogError, LogFile, Problem, read_lines};

#[derive(Deserialize)]
struct Line<'a> {
    seq: u64,
    #[serde(borrow)]
    data: &'a RawValue,
}

/// The fields that lead to text, in an event's data, a message, a request's header or a block.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Fields<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    header: Option<&'a RawValue>,
    system: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    text: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
    #[serde(rename = "toolName")]
    tool_name: Option<&'a RawValue>,
}

impl<'a> Fields<'a> {
    fn of(raw: &'a RawValue) -> Self {
        serde_json::from_str(raw.get()).unwrap_or_default()
    }
}

/// Read as bytes, since a JSON string may hold lone surrogates.
#[derive(Deserialize)]
struct Bytes<'a>(#[serde(borrow)] Cow<'a, [u8]>);

fn string(raw: Option<&RawValue>) -> String {
    let bytes = raw.and_then(|raw| serde_json::from_str::<Bytes>(raw.get()).ok());
    // A lone surrogate takes three bytes, and each becomes a replacement character.
    bytes
        .map(|bytes| String::from_utf8_lossy(&bytes.0).replace("\u{fffd}\u{fffd}\u{fffd}", "\u{fffd}"))
        .unwrap_or_default()
}

/// A piece of a message.
pub struct Block {
    /// What it is, unless it is plain text. These words are not the log's.
    label: Option<String>,
    pub text: String,
}

/// The fold has refused content that is nested too deeply.
fn blocks(content: Option<&RawValue>) -> Vec<Block> {
    let list: Vec<&RawValue> = content.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
    let read = |block: Fields| {
        let kind = string(block.kind);
        let (label, text) = match kind.as_str() {
            "tool-result" => return blocks(block.content),
            "text" => (None, string(block.text)),
            "tool-call" => (Some("call".into()), format!("{} {}", string(block.name), string(block.arguments))),
            _ => (Some(kind), string(block.text.or(block.tool_name))),
        };
        vec![Block { label, text }]
    };
    list.into_iter().map(Fields::of).flat_map(read).collect()
}

fn blocks_of(data: &RawValue) -> Vec<Block> {
    let data = Fields::of(data);
    match (data.content, data.message, data.header) {
        (None, Some(message), _) => blocks(Fields::of(message).content),
        (None, _, Some(header)) => vec![Block { label: None, text: string(Fields::of(header).system) }],
        (content, ..) => blocks(content),
    }
}

/// A message for reading: each block on a new line, behind its label.
pub fn labelled(blocks: Vec<Block>) -> String {
    let line = |Block { label, text }| label.map_or(String::new(), |label| format!("[{label}] ")) + &text;
    blocks.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Gives `take` the blocks of each message in `seqs`, in the order of the log.
pub fn read(
    log: &LogFile,
    seqs: impl IntoIterator<Item = u64>,
    mut take: impl FnMut(u64, Vec<Block>),
) -> Result<(), LogError> {
    let mut wanted: foldhash::HashSet<u64> = seqs.into_iter().collect();
    let mut read = || {
        read_lines(&mut File::open(&log.path)?, log.compressed, &mut Cursor::default(), log.size, |line| {
            if let Ok(Line { seq, data }) = serde_json::from_slice(line)
                && wanted.remove(&seq)
            {
                take(seq, blocks_of(data));
            }
            // Stopping here also keeps clear of damage further on, which the fold has reported.
            if wanted.is_empty() { Err(Problem::Stopped) } else { Ok(()) }
        })
    };
    match read() {
        Ok(()) | Err(Problem::Stopped) => Ok(()),
        Err(problem) => Err(problem.at(&log.path)),
    }
}

/// The first `limit` characters on one line, with each run of white space as one space.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}
