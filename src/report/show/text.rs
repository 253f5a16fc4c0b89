//! Goes back to the log for the text of messages.

use std::collections::BTreeMap;
use std::fs::File;

use crate::agent::dsh::text::{self, Block};
use crate::report::history::Message;
use crate::tail::{Cursor, LogError, LogFile, ReadError, read_lines};

/// A message for reading: each block on a new line, behind its label.
pub fn labelled(blocks: Vec<Block>) -> String {
    let line = |Block { label, text }| label.map_or(String::new(), |label| format!("[{label}] ")) + &text;
    blocks.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Gives `take` the blocks of each message, in the order of the log.
pub fn read<'m>(
    log: &LogFile,
    messages: impl IntoIterator<Item = &'m Message>,
    mut take: impl FnMut(&'m Message, Vec<Block>),
) -> Result<(), LogError> {
    let mut wanted: BTreeMap<_, _> = messages.into_iter().map(|message| (message.entry.line, message)).collect();
    let mut line = 0;
    let mut read = || {
        read_lines(&mut File::open(&log.path)?, log.compressed, &mut Cursor::default(), log.size, |bytes| {
            line += 1;
            if let Some(next) = wanted.first_entry().filter(|next| *next.key() == line) {
                take(next.remove(), bytes.map(text::blocks).unwrap_or_default());
            }
            // Stopping here also keeps clear of an error further on, which the fold has reported.
            if wanted.is_empty() { Err(ReadError::Stopped) } else { Ok(()) }
        })
    };
    match read() {
        Ok(()) | Err(ReadError::Stopped) => Ok(()),
        Err(error) => Err(error.at(&log.path)),
    }
}

/// The first `limit` characters on one line, with each run of white space as one space.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}
