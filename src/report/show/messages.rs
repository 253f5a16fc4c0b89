//! Lists of messages, with previews or in full.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::Style;
use foldhash::HashMap;

use super::text;
use super::view::Show;
use crate::model::{Category, Removal};
use crate::report::bar;
use crate::report::format::{self, plural};
use crate::report::history::{Message, MessageView};
use crate::report::table::{self, Cell, Column};
use crate::tail::LogError;

const MESSAGES_ON_A_TERMINAL: usize = 20;
const LARGEST_MESSAGES: usize = 5;

/// How long a preview is where no terminal sets a width.
const PREVIEW_CHARS: usize = 120;

/// Previews or whole texts, by seq.
pub type Texts = HashMap<u64, String>;

fn role(view: &MessageView) -> &'static str {
    if view.category == Category::ToolResults { "tool" } else { view.category.into_str() }
}

fn kind<'a>(view: &MessageView<'a>) -> Option<&'a str> {
    match view.replaces {
        Some(Removal::Compaction) => Some("checkpoint"),
        Some(Removal::Prune) => Some("pruned"),
        Some(Removal::Rewrite) => Some("edited"),
        _ if view.failed => Some("error"),
        _ => view.form,
    }
}

/// A message in a few words: "seq 12 · tool · bash · pruned · 1.20k tokens".
pub fn describe(view: &MessageView) -> String {
    let seq = format!("seq {}", view.seq);
    let size = format!("{} tokens", format::tokens(view.tokens));
    let words = [&seq, role(view), &view.source, kind(view).unwrap_or_default(), &size];
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" · ")
}

pub fn read_texts<'m>(
    show: &Show,
    messages: impl IntoIterator<Item = &'m Message>,
    full: bool,
) -> Result<Texts, LogError> {
    let mut texts = Texts::default();
    let limit = show.screen.width.unwrap_or(PREVIEW_CHARS);
    text::read(show.log, messages, |message, blocks| {
        let text = text::labelled(blocks);
        texts.insert(message.seq, if full { text } else { text::one_line(&text, limit) });
    })?;
    Ok(texts)
}

/// What the model saw, and what changed since the request before.
pub fn context_messages(show: &Show, out: &mut impl Write) -> anyhow::Result<()> {
    let transcript = &show.history.transcript;
    let visible = transcript.visible(show.request);
    let removed = transcript.removed(show.request);
    if visible.is_empty() {
        return Ok(());
    }
    let latest = show.tail(&visible, MESSAGES_ON_A_TERMINAL);
    let last_removed = show.tail(&removed, LARGEST_MESSAGES);
    let mut largest = if latest.len() < visible.len() { visible.clone() } else { Vec::new() };
    largest.sort_by_key(|view| Reverse(view.tokens));
    largest.truncate(LARGEST_MESSAGES);
    let listed = latest.iter().chain(last_removed).chain(&largest);
    let texts = read_texts(show, listed.map(|view| view.message), show.full)?;
    let size = |messages: &[&MessageView]| {
        let tokens = format::tokens(messages.iter().map(|view| view.tokens).sum());
        format!("{}, {tokens} tokens", plural(messages.len(), "message"))
    };

    if !removed.is_empty() {
        show.heading(out, &format!("Removed since the request before: {}", size(&Vec::from_iter(&removed))))?;
        list(show, out, last_removed.iter().map(|view| ("- ".into(), view)), &texts, show.full)?;
        show.note_earlier(out, removed.len() - last_removed.len())?;
    }
    if !largest.is_empty() {
        show.heading(out, "Largest messages")?;
        list(show, out, largest.iter().map(|view| (String::new(), view)), &texts, show.full)?;
    }
    show.heading(out, &format!("Visible: {}", size(&Vec::from_iter(&visible))))?;
    let marked = latest.iter().map(|view| (if view.new { "+ " } else { "" }.into(), view));
    list(show, out, marked, &texts, show.full)?;
    show.note_earlier(out, visible.len() - latest.len())?;
    let new: Vec<_> = visible.iter().filter(|view| view.new).collect();
    show.note(out, &format!("+: new since the request before ({}).", size(&new)))?;
    show.note(out, "RENT: its tokens, summed over the requests. --recall SEQ prints one in full.")?;
    Ok(())
}

/// Writes messages, each behind its mark.
pub fn list<'m>(
    show: &Show,
    out: &mut impl Write,
    messages: impl Iterator<Item = (String, &'m MessageView<'m>)>,
    texts: &Texts,
    full: bool,
) -> io::Result<()> {
    let text = |view: &MessageView| texts.get(&view.seq).map_or("", String::as_str);
    if full {
        for (mark, view) in messages {
            writeln!(out)?;
            let title = format!("{mark}{} · rent {}", describe(view), format::tokens(view.rent));
            show.say(out, bar::style(view.category).bold(), &title)?;
            // The margin keeps a message from passing for this program's own output.
            let margin = show.screen.paint(Style::new().dimmed(), "│");
            for line in text(view).lines() {
                let line = Cell::from(line.replace('\t', "    ")).text;
                for piece in table::wrap(&line, show.screen.width.map(|width| width.saturating_sub(2))) {
                    writeln!(out, "{margin} {piece}")?;
                }
            }
        }
        return Ok(());
    }
    let row = |(mark, view): (String, &MessageView)| {
        [
            format!("{mark}{}", view.seq).into(),
            Cell::from(role(view)).painted(bar::style(view.category), show.screen),
            Cell::name(&view.source, show.screen),
            Cell::name(kind(view).unwrap_or_default(), show.screen),
            format::tokens(view.tokens).into(),
            format::tokens(view.rent).into(),
            text(view).into(),
        ]
    };
    let columns = [
        Column::number("SEQ", 0),
        Column::text("ROLE", 0),
        Column::text("FROM", 1),
        Column::text("KIND", 3),
        Column::number("TOKENS", 0),
        Column::number("RENT", 2),
        Column::rest("TEXT"),
    ];
    table::write(out, show.screen, columns, &messages.map(row).collect::<Vec<_>>())
}
