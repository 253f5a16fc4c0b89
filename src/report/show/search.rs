//! Finds literal text in everything that was ever in the context.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::messages::describe;
use super::recall::visibility;
use super::text;
use super::view::Show;
use crate::agent::dsh::text::Block;
use crate::report::bar;
use crate::report::format::plural;
use crate::report::table::Cell;

const EXCERPTS_PER_MESSAGE: usize = 3;

/// How wide an excerpt is where no terminal sets a width.
const EXCERPT_WIDTH: usize = 160;

/// Returns whether the text was found.
pub fn search(show: &Show, out: &mut impl Write, needle: &str) -> anyhow::Result<bool> {
    let transcript = &show.history.transcript;
    let mut found = Vec::new();
    text::read(show.log, transcript.messages(), |message, blocks| {
        let mut places =
            blocks.iter().flat_map(|Block { text, .. }| text.match_indices(needle).map(move |(at, _)| (text, at)));
        let excerpts: Vec<_> =
            places.by_ref().take(EXCERPTS_PER_MESSAGE).map(|(text, at)| excerpt(show, text, at, needle)).collect();
        if !excerpts.is_empty() {
            found.push((message, excerpts, places.count()));
        }
    })?;

    let mut visible = 0;
    for (message, excerpts, more) in &found {
        let shown = transcript.view(message, show.request);
        let is_visible = shown.removed_by.is_none() && transcript.precedes(message, show.request);
        visible += usize::from(is_visible);
        show.say(out, bar::style(shown.category).bold(), &describe(&shown))?;
        let colour = if is_visible { AnsiColor::Green } else { AnsiColor::Yellow };
        show.say(out, colour.on_default(), &visibility(show, message))?;
        excerpts.iter().try_for_each(|excerpt| writeln!(out, "{excerpt}"))?;
        if *more > 0 {
            show.note(out, &format!("… and {more} more in this message"))?;
        }
        writeln!(out)?;
    }
    let when = show.request.map_or("now".into(), |request| format!("at request {request}"));
    let verdict = match found.len() {
        0 => "No message of this session has that text. Letter case counts.".into(),
        count => format!("Found in {}; the model can see {visible} of them {when}.", plural(count, "message")),
    };
    show.say(out, Style::new(), &verdict)?;
    Ok(!found.is_empty())
}

/// The match at byte `at`, between as much of its surroundings as fits a line.
fn excerpt(show: &Show, text: &str, at: usize, needle: &str) -> String {
    let flat = |text: String| Cell::from(text.replace(['\n', '\r', '\t'], " "));
    let width = show.screen.width.unwrap_or(EXCERPT_WIDTH).saturating_sub(2);
    let hit = flat(needle.into()).clipped(width);
    let room = width.saturating_sub(hit.width);
    let backwards = flat(text[..at].chars().rev().take(room).collect()).clipped(room / 2).text;
    let before: String = backwards.chars().rev().collect();
    let after = flat(text[at + needle.len()..].chars().take(room + 1).collect());
    let after = after.clipped(room.saturating_sub(before.width())).text;
    let margin = show.screen.paint(Style::new().dimmed(), "│");
    format!("{margin} {before}{}{after}", show.screen.paint(Style::new().bold().invert(), &hit.text))
}
