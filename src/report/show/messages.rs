//! Lists of messages, with previews or in full.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::Style;
use foldhash::HashMap;

use super::{Show, text};
use crate::fold::Category;
use crate::report::bar;
use crate::report::format::{self, plural};
use crate::report::history::{Message, Removal, Shown};
use crate::report::table::{self, Cell, Column};
use crate::tail::LogError;

const MESSAGES_ON_A_TERMINAL: usize = 20;
const LARGEST_MESSAGES: usize = 5;

/// How long a preview is where no terminal sets a width.
const PREVIEW_CHARS: usize = 120;

/// Previews or whole texts, by seq.
pub type Texts = HashMap<u64, String>;

fn role(shown: &Shown) -> &'static str {
    if shown.category == Category::ToolResults { "tool" } else { shown.category.name() }
}

fn kind<'a>(shown: &Shown<'a>) -> Option<&'a str> {
    match shown.message.replaces {
        Some(Removal::Compaction) => Some("checkpoint"),
        Some(Removal::Prune) => Some("pruned"),
        Some(Removal::Rewrite) => Some("edited"),
        _ if shown.message.failed => Some("error"),
        _ => shown.message.form.as_deref(),
    }
}

/// A message in a few words: "seq 12 · tool · bash · pruned · 1.20k tokens".
pub fn describe(shown: &Shown) -> String {
    let (seq, size) =
        (format!("seq {}", shown.message.seq), format!("{} tokens", format::tokens(shown.message.tokens)));
    let words = [&seq, role(shown), shown.source, kind(shown).unwrap_or_default(), &size];
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" · ")
}

impl Show<'_> {
    pub(super) fn texts<'m>(
        &self,
        messages: impl IntoIterator<Item = &'m Message>,
        full: bool,
    ) -> Result<Texts, LogError> {
        let (mut texts, limit) = (Texts::default(), self.screen.width.unwrap_or(PREVIEW_CHARS));
        text::read(self.log, messages, |message, blocks| {
            let text = text::labelled(blocks);
            texts.insert(message.seq, if full { text } else { text::one_line(&text, limit) });
        })?;
        Ok(texts)
    }

    /// What the model saw, and what changed since the request before.
    pub(super) fn context_messages(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let transcript = &self.history.transcript;
        let (visible, removed) = (transcript.visible(self.request), transcript.removed(self.request));
        if visible.is_empty() {
            return Ok(());
        }
        let (latest, last_removed) =
            (self.tail(&visible, MESSAGES_ON_A_TERMINAL), self.tail(&removed, LARGEST_MESSAGES));
        let mut largest = if latest.len() < visible.len() { visible.clone() } else { Vec::new() };
        largest.sort_by_key(|shown| Reverse(shown.message.tokens));
        largest.truncate(LARGEST_MESSAGES);
        let listed = latest.iter().chain(last_removed).chain(&largest);
        let texts = self.texts(listed.map(|shown| shown.message), self.full)?;
        let size = |messages: &[&Shown]| {
            let tokens = format::tokens(messages.iter().map(|shown| shown.message.tokens).sum());
            format!("{}, {tokens} tokens", plural(messages.len(), "message"))
        };

        if !removed.is_empty() {
            self.heading(out, &format!("Removed since the request before: {}", size(&Vec::from_iter(&removed))))?;
            self.list(out, last_removed.iter().map(|shown| ("- ".into(), shown)), &texts, self.full)?;
            self.note_earlier(out, removed.len() - last_removed.len())?;
        }
        if !largest.is_empty() {
            self.heading(out, "Largest messages")?;
            self.list(out, largest.iter().map(|shown| (String::new(), shown)), &texts, self.full)?;
        }
        self.heading(out, &format!("Visible: {}", size(&Vec::from_iter(&visible))))?;
        let marked = latest.iter().map(|shown| (if shown.new { "+ " } else { "" }.into(), shown));
        self.list(out, marked, &texts, self.full)?;
        self.note_earlier(out, visible.len() - latest.len())?;
        let new: Vec<_> = visible.iter().filter(|shown| shown.new).collect();
        self.note(out, &format!("+: new since the request before ({}).", size(&new)))?;
        self.note(out, "RENT: tokens × requests that carried them. --recall SEQ prints one in full.")?;
        Ok(())
    }

    /// Writes messages, each behind its mark.
    pub(super) fn list<'m>(
        &self,
        out: &mut impl Write,
        messages: impl Iterator<Item = (String, &'m Shown<'m>)>,
        texts: &Texts,
        full: bool,
    ) -> io::Result<()> {
        let text = |shown: &Shown| texts.get(&shown.message.seq).map_or("", String::as_str);
        if full {
            for (mark, shown) in messages {
                writeln!(out)?;
                let title = format!("{mark}{} · rent {}", describe(shown), format::tokens(shown.rent));
                self.say(out, bar::style(shown.category).bold(), &title)?;
                // The margin keeps a message from passing for this program's own output.
                let margin = self.screen.paint(Style::new().dimmed(), "│");
                for line in text(shown).lines() {
                    let line = Cell::from(line.replace('\t', "    ")).text;
                    for piece in table::wrap(&line, self.screen.width.map(|width| width.saturating_sub(2))) {
                        writeln!(out, "{margin} {piece}")?;
                    }
                }
            }
            return Ok(());
        }
        let row = |(mark, shown): (String, &Shown)| {
            [
                format!("{mark}{}", shown.message.seq).into(),
                Cell::from(role(shown)).painted(bar::style(shown.category), self.screen),
                Cell::name(shown.source, self.screen),
                Cell::name(kind(shown).unwrap_or_default(), self.screen),
                format::tokens(shown.message.tokens).into(),
                format::tokens(shown.rent).into(),
                text(shown).into(),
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
        table::write(out, self.screen, columns, &messages.map(row).collect::<Vec<_>>())
    }
}
