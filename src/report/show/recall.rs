//! One message, what became of it, and what it stands in for.

use std::io::Write;

use anstyle::Style;
use anyhow::Context;
use jiff::tz::TimeZone;

use super::messages::{list, read_texts};
use super::view::Show;
use crate::model::Removal;
use crate::report::format::{self, plural};
use crate::report::history::Message;

/// Nesting is drawn up to this depth, since every compaction of a long session adds a level.
const MAX_DRAWN_DEPTH: usize = 4;

pub fn recall(show: &Show, out: &mut impl Write, seq: u64) -> anyhow::Result<()> {
    let transcript = &show.history.transcript;
    let message = transcript.find(seq).with_context(|| format!("this session has no message with seq {seq}"))?;
    let behind = transcript.originals(message);
    // A checkpoint may stand for a whole window of text.
    let full = show.full || behind.len() == 1 || message.entry.replaces != Some(Removal::Compaction);

    show.say(out, Style::new(), &format!("Message {seq}: {}.", visibility(show, message)))?;
    let shown = transcript.view(message, show.request);
    list(show, out, [(String::new(), &shown)].into_iter(), &read_texts(show, [message], true)?, true)?;
    if behind.is_empty() {
        return Ok(());
    }

    let originals: Vec<_> = behind.iter().filter(|(_, message)| message.entry.replaces.is_none()).collect();
    let tokens = format::tokens(originals.iter().map(|(_, message)| transcript.view(message, None).tokens).sum());
    let title = if message.entry.replaces == Some(Removal::Compaction) { "Behind it" } else { "What it was" };
    show.heading(out, &format!("{title}: {}, {tokens} tokens", plural(originals.len(), "original message")))?;
    let texts = read_texts(show, behind.iter().map(|&(_, message)| message), full)?;
    let rows: Vec<_> = behind.iter().map(|&(depth, message)| (depth, transcript.view(message, None))).collect();
    list(show, out, rows.iter().map(|(depth, shown)| ("↳ ".repeat(MAX_DRAWN_DEPTH.min(*depth)), shown)), &texts, full)?;
    if behind.len() > originals.len() {
        show.note(out, "↳: what the nearest message above with fewer arrows had replaced.")?;
    }
    if !full {
        show.note(out, "--full prints their whole text.")?;
    }
    Ok(())
}

/// Whether the model can see a message, or which cut removed it.
pub fn visibility(show: &Show, message: &Message) -> String {
    let transcript = &show.history.transcript;
    let removal = transcript.view(message, show.request).removed_by.zip(transcript.successor(message));
    match (removal, show.request) {
        (Some((by, successor)), _) => {
            let time = format::time(successor.time, &TimeZone::system(), "%m-%d %H:%M:%S");
            let request = transcript.first_request(successor);
            let when = match request {
                None => "before the fork".into(),
                Some(next) if show.history.request(next).is_none() => "after the last request".into(),
                Some(next) => format!("before request {next}"),
            };
            format!("removed by the {} at seq {}, {when} ({time})", by.into_str(), successor.seq)
        }
        (None, None) => "still visible to the model".into(),
        (None, Some(request)) if transcript.precedes(message, show.request) => {
            format!("visible at request {request}")
        }
        (None, Some(request)) => format!("not yet written at request {request}"),
    }
}
