//! What the parts of `show` share: the session, the options, and ways to write text.

use std::io::{self, Write};

use anstyle::Style;

use crate::model::{Composition, Tokens};
use crate::price::Currency;
use crate::report::history::{Family, History};
use crate::report::requests::RequestRow;
use crate::report::table::{self, Screen};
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

/// A context as it is shown.
pub(super) struct Parts {
    pub tokens: Composition,
    /// The provider's count minus the categories.
    pub gap: Option<i64>,
}

impl Parts {
    pub fn size(&self) -> Tokens {
        self.tokens.total().saturating_add_signed(self.gap.unwrap_or(0).max(0))
    }
}

impl Show<'_> {
    /// Whether sizes are the agent's estimates, and not the measured ones.
    pub(super) fn by_estimate(&self) -> bool {
        self.history.transcript.by_estimate
    }

    pub(super) fn parts_now(&self) -> Parts {
        let session = self.summary;
        if self.by_estimate() {
            Parts { tokens: session.estimate.map(|estimate| estimate.0), gap: session.estimate_gap }
        } else {
            Parts { tokens: session.tokens, gap: session.gap.map(|gap| gap as i64) }
        }
    }

    pub(super) fn parts_at(&self, request: &RequestRow) -> Parts {
        if self.by_estimate() {
            Parts { tokens: request.estimate.map(|estimate| estimate.0), gap: request.estimate_gap }
        } else {
            Parts { tokens: request.tokens, gap: request.gap.map(|gap| gap as i64) }
        }
    }

    /// Writes a paragraph, which may hold text from the log.
    pub(super) fn say(&self, out: &mut impl Write, style: Style, text: &str) -> io::Result<()> {
        table::write_paragraph(out, self.screen, style, text)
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
