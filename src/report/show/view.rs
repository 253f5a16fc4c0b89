//! What the parts of `show` share: the session, the options, and ways to write text.

use std::io::{self, Write};

use anstyle::Style;

use crate::price::Currency;
use crate::report::history::{Family, History};
use crate::report::table::{self, Cell, Screen};
use crate::session::Summary;
use crate::tail::LogFile;

/// A session, and how to show it.
pub struct Show<'a> {
    pub log: &'a LogFile,
    pub history: &'a History,
    pub summary: &'a Summary,
    pub family: &'a Family,
    pub currency: &'a Currency,
    pub screen: Screen,
    /// The request to show the context at, or `None` for now. It must be one that the session has.
    pub request: Option<u64>,
    /// List every message and event, also on a terminal.
    pub all: bool,
    /// Print whole texts, not previews.
    pub full: bool,
}

impl Show<'_> {
    /// Writes a paragraph, which may hold text from the log.
    pub(super) fn say(&self, out: &mut impl Write, style: Style, text: &str) -> io::Result<()> {
        let text = Cell::from(text).text;
        let lines = table::wrap(&text, self.screen.width);
        lines.iter().try_for_each(|line| writeln!(out, "{}", self.screen.paint(style, line)))
    }

    pub(super) fn heading(&self, out: &mut impl Write, text: &str) -> io::Result<()> {
        writeln!(out)?;
        self.say(out, Style::new().bold().underline(), text)
    }

    pub(super) fn note(&self, out: &mut impl Write, text: &str) -> io::Result<()> {
        self.say(out, Style::new().dimmed(), text)
    }

    /// The end of a list, where the whole would push everything else off a terminal.
    pub(super) fn tail<'r, T>(&self, rows: &'r [T], most: usize) -> &'r [T] {
        if self.all || self.full || self.screen.width.is_none() {
            rows
        } else {
            &rows[rows.len().saturating_sub(most)..]
        }
    }

    pub(super) fn note_earlier(&self, out: &mut impl Write, count: usize) -> io::Result<()> {
        if count == 0 { Ok(()) } else { self.note(out, &format!("… and {count} earlier; --all lists them")) }
    }
}
