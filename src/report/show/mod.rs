//! One session in the terminal, conversation text included.

mod chart;
mod messages;
mod overview;
mod recall;
mod search;
mod text;

use std::io::{self, Write};

use anstyle::Style;

use super::Screen;
use super::history::History;
use super::table::{self, Cell};
use crate::summary::Summary;
use crate::tail::LogFile;

/// A session, and how to show it.
pub struct Show<'a> {
    pub log: &'a LogFile,
    pub history: &'a History,
    pub summary: &'a Summary,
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
    fn say(&self, out: &mut impl Write, style: Style, text: &str) -> io::Result<()> {
        let text = Cell::from(text).text;
        let lines = table::wrap(&text, self.screen.width);
        lines.iter().try_for_each(|line| writeln!(out, "{}", self.screen.paint(style, line)))
    }

    fn heading(&self, out: &mut impl Write, text: &str) -> io::Result<()> {
        writeln!(out)?;
        self.say(out, Style::new().bold().underline(), text)
    }

    fn note(&self, out: &mut impl Write, text: &str) -> io::Result<()> {
        self.say(out, Style::new().dimmed(), text)
    }

    /// The end of a list, where the whole would push everything else off a terminal.
    fn tail<'r, T>(&self, rows: &'r [T], most: usize) -> &'r [T] {
        if self.all || self.full || self.screen.width.is_none() {
            rows
        } else {
            &rows[rows.len().saturating_sub(most)..]
        }
    }

    fn note_earlier(&self, out: &mut impl Write, count: usize) -> io::Result<()> {
        if count == 0 { Ok(()) } else { self.note(out, &format!("… and {count} earlier; --all lists them")) }
    }
}
