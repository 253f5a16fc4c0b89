//! One session in depth: the view that the page and `show` share. It holds no conversation text.

mod events;
mod transcript;

use std::fs::File;
use std::sync::Arc;

use serde::Serialize;

pub use events::{Change, EventRow};
pub use transcript::{Message, Removal, Shown, Transcript};

use super::RequestRow;
use crate::agent::dsh::{Name, ToolSchema};
use crate::config::Config;
use crate::fold::{Totals, What};
use crate::summary::Summary;
use crate::tail::{Cursor, LineFold, LogError, LogFile, Problem, read_lines};

/// A request, and what only a view in depth shows of it.
#[derive(Debug, Serialize)]
pub struct Request {
    #[serde(flatten)]
    pub row: RequestRow,
    pub threshold: Option<u64>,
    pub first_token_ms: Option<u64>,
    #[serde(skip)]
    pub tools: Arc<[ToolSchema]>,
}

/// Drives the fold over one log, and keeps what the fold forgets: past requests, events and removed messages.
#[derive(Debug, Default)]
pub struct History {
    pub requests: Vec<Request>,
    pub events: Vec<EventRow>,
    pub transcript: Transcript,
    /// The ids of the subagents that it launched.
    pub subagents: Vec<Name>,
    fold: LineFold,
    totals: Totals,
    cursor: Cursor,
    /// By reply, inherited ones included: a fork's facts can come later than its events.
    thresholds: Vec<Option<u64>>,
    damaged: bool,
    settled: bool,
}

impl History {
    /// Folds what is new in the log. After an error, what came before the fault stands.
    pub fn read(&mut self, log: &LogFile, config: &Config) -> Result<(), LogError> {
        let mut cursor = self.cursor;
        let mut read = || {
            let mut file = File::open(&log.path)?;
            read_lines(&mut file, log.compressed, &mut cursor, log.size, |line| self.push(line, config))?;
            Ok(cursor.remember(&mut file)?)
        };
        let outcome: Result<(), Problem> = read();
        (self.cursor, self.damaged) = (cursor, outcome.is_err());
        outcome.map_err(|problem| problem.at(&log.path))
    }

    /// Whether [`Self::read`] can go on in this log. If not, it takes a new history.
    pub fn can_resume(&self, log: &LogFile) -> bool {
        let holds = || File::open(&log.path).and_then(|mut file| self.cursor.holds(&mut file));
        !self.damaged && !self.settled && holds().unwrap_or(false)
    }

    /// Concludes what is still open, for a log that is not expected to go on.
    pub fn settle(&mut self, config: &Config) {
        self.fold.settle();
        self.settled = true;
        self.take_facts(config);
    }

    /// How many lines were read. Nothing changes unless this does.
    pub fn lines(&self) -> u64 {
        self.fold.lines()
    }

    /// `None` until the header has been read.
    pub fn summary(&self, log: &LogFile, config: &Config) -> Option<Summary> {
        let session = self.fold.session()?;
        let project = config.project_of(session.header(), Some(&log.path));
        Some(Summary { incomplete: self.damaged, ..Summary::new(session, &self.totals, project, config) })
    }

    /// A request by its number, from 1.
    pub fn request(&self, number: u64) -> Option<&Request> {
        self.requests.get(usize::try_from(number).ok()?.checked_sub(1)?)
    }

    fn push(&mut self, line: &[u8], config: &Config) -> Result<(), Problem> {
        let number = self.fold.lines() + 1;
        self.fold.push_with(line, |session, event| {
            session.apply(event.clone())?;
            self.transcript.note(event, number);
            let threshold = || config.threshold_of(session).map(|threshold| threshold.tokens);
            self.thresholds.resize_with(self.transcript.replies() as usize, threshold);
            Ok(())
        })?;
        self.take_facts(config);
        Ok(())
    }

    fn take_facts(&mut self, config: &Config) {
        let Some((_, facts)) = self.fold.take_facts(&mut self.totals, &config.prices) else { return };
        for fact in facts {
            events::note(&mut self.events, &fact, self.requests.len() as u64 + 1);
            match (&fact.what, RequestRow::of(&fact, &config.prices)) {
                (What::Request(request), Some(row)) => self.requests.push(Request {
                    threshold: self.thresholds[(self.transcript.inherited() + row.request - 1) as usize],
                    first_token_ms: request.time_to_first_token(),
                    tools: request.tools.clone(),
                    row,
                }),
                (What::SubagentLaunched { child }, _) => self.subagents.push(child.clone()),
                _ => {}
            }
        }
    }
}
