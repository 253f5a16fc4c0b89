//! One message, what became of it, and what it stands in for.

use std::io::Write;

use anstyle::Style;
use anyhow::Context;
use jiff::tz::TimeZone;

use super::Show;
use crate::report::format::{self, plural};
use crate::report::history::{Message, Removal};

/// Nesting is drawn up to this depth, since every compaction of a long session adds a level.
const MAX_DRAWN_DEPTH: usize = 4;

impl Show<'_> {
    pub fn recall(&self, out: &mut impl Write, seq: u64) -> anyhow::Result<()> {
        let transcript = &self.history.transcript;
        let message = transcript.find(seq).with_context(|| format!("this session has no message with seq {seq}"))?;
        let behind = transcript.behind(message);
        // A checkpoint may stand for a whole window of text.
        let full = self.full || behind.len() == 1 || message.replaces != Some(Removal::Compaction);

        self.say(out, Style::new(), &format!("Message {seq}: {}.", self.fate(message)))?;
        let shown = transcript.show(message, self.request);
        self.list(out, [(String::new(), &shown)].into_iter(), &self.texts([message], true)?, true)?;
        if behind.is_empty() {
            return Ok(());
        }

        let originals: Vec<_> = behind.iter().filter(|(_, message)| message.replaces.is_none()).collect();
        let tokens = format::tokens(originals.iter().map(|(_, message)| message.tokens).sum());
        let title = if message.replaces == Some(Removal::Compaction) { "Behind it" } else { "What it was" };
        self.heading(out, &format!("{title}: {}, {tokens} tokens", plural(originals.len(), "original message")))?;
        let texts = self.texts(behind.iter().map(|&(_, message)| message), full)?;
        let rows: Vec<_> = behind.iter().map(|&(depth, message)| (depth, transcript.show(message, None))).collect();
        self.list(
            out,
            rows.iter().map(|(depth, shown)| ("↳ ".repeat(MAX_DRAWN_DEPTH.min(*depth)), shown)),
            &texts,
            full,
        )?;
        if behind.len() > originals.len() {
            self.note(out, "↳: what the nearest message above with fewer arrows had replaced.")?;
        }
        if !full {
            self.note(out, "--full prints their whole text.")?;
        }
        Ok(())
    }

    /// Whether the model can see a message, or which cut removed it.
    pub(super) fn fate(&self, message: &Message) -> String {
        let transcript = &self.history.transcript;
        let removal = transcript.show(message, self.request).removed_by.zip(transcript.successor(message));
        match (removal, self.request) {
            (Some((by, successor)), _) => {
                let time = format::time(successor.time, &TimeZone::system(), "%m-%d %H:%M:%S");
                let request = transcript.first_request(successor);
                let when = match request {
                    None => "before the fork".into(),
                    Some(next) if self.history.request(next).is_none() => "after the last request".into(),
                    Some(next) => format!("before request {next}"),
                };
                format!("removed by the {} at seq {}, {when} ({time})", by.name(), successor.seq)
            }
            (None, None) => "still visible to the model".into(),
            (None, Some(request)) if transcript.precedes(message, self.request) => {
                format!("visible at request {request}")
            }
            (None, Some(request)) => format!("not yet written at request {request}"),
        }
    }
}
