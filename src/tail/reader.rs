//! Folds a log as it grows.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;

use super::{Cursor, LogError, LogFile, Problem, read_lines};
use crate::agent::dsh::{DecodeError, Decoder, Event, Header, NEWEST_FORMAT};
use crate::fold::{BrokenSurface, Fact, Session, Totals};
use crate::price::Prices;

/// Facts are handed over in batches of about this many, so that a long log needs no more memory than a short one.
const FACTS_PER_BATCH: usize = 4096;

/// Takes the lines of one session, from its header on, and folds them.
#[derive(Debug, Default)]
pub struct LineFold {
    lines: u64,
    folding: Option<(Decoder, Session)>,
    events: Vec<Event>,
}

impl LineFold {
    /// As after the line that this header was parsed from.
    pub fn after(header: Header) -> Self {
        Self { lines: 1, folding: Some((Decoder::new(&header), Session::new(header))), ..Self::default() }
    }

    pub fn push(&mut self, line: &[u8]) -> Result<(), Problem> {
        self.push_with(line, Session::apply)
    }

    /// As [`Self::push`], for a caller that looks at each event as it applies it.
    pub fn push_with(
        &mut self,
        line: &[u8],
        mut apply: impl FnMut(&mut Session, Event) -> Result<(), BrokenSurface>,
    ) -> Result<(), Problem> {
        self.lines += 1;
        if line.trim_ascii_start().is_empty() {
            return Ok(());
        }
        let Some((decoder, session)) = &mut self.folding else {
            let header = Header::parse(line).map_err(Problem::Format)?;
            *self = Self { lines: self.lines, ..Self::after(header) };
            return Ok(());
        };
        decoder.decode(line, &mut self.events).map_err(|error| Problem::Line { line: self.lines, error })?;
        let applied = self.events.drain(..).try_for_each(|event| apply(session, event));
        applied.map_err(|error| Problem::Surface { line: self.lines, error })
    }

    /// The session and the facts that it has ready, which are also added to `totals`.
    pub fn take_facts(&mut self, totals: &mut Totals, prices: &Prices) -> Option<(&Session, Vec<Fact>)> {
        let session = self.session_mut()?;
        let facts = session.take_facts();
        facts.iter().for_each(|fact| totals.add(fact, prices));
        Some((session, facts))
    }

    /// Whether enough facts are ready to be taken before the next line.
    pub fn has_full_batch(&self) -> bool {
        self.session().is_some_and(|session| session.facts_ready() >= FACTS_PER_BATCH)
    }

    /// How many lines it has taken.
    pub fn lines(&self) -> u64 {
        self.lines
    }

    /// The seq that the next event must have.
    pub fn next_seq(&self) -> u64 {
        self.folding.as_ref().map_or(0, |(decoder, _)| decoder.next_seq())
    }

    /// See [`Session::settle`].
    pub fn settle(&mut self) {
        if let Some((decoder, session)) = &mut self.folding {
            decoder.flush(&mut self.events);
            // These events replace no message, so they cannot fail.
            self.events.drain(..).for_each(|event| drop(session.apply(event)));
            session.settle();
        }
    }

    /// Whether [`Self::settle`] would conclude anything.
    pub fn has_loose_ends(&self) -> bool {
        self.folding.as_ref().is_some_and(|(decoder, session)| decoder.is_streaming() || session.has_loose_ends())
    }

    /// `None` until the header has been read.
    pub fn session(&self) -> Option<&Session> {
        self.folding.as_ref().map(|(_, session)| session)
    }

    pub fn session_mut(&mut self) -> Option<&mut Session> {
        self.folding.as_mut().map(|(_, session)| session)
    }
}

/// Receives a session's facts, and returns whether to go on.
pub trait FactSink: FnMut(&Session, Vec<Fact>) -> bool {}
impl<F: FnMut(&Session, Vec<Fact>) -> bool> FactSink for F {}

/// One log's fold, and how far it has come.
///
/// If the log is rewritten or upgraded, the reader starts again from the top and repeats its facts, with the same
/// ordinals. Telling those from new ones is the caller's job.
#[derive(Debug, Default)]
pub struct Reader {
    path: PathBuf,
    cursor: Cursor,
    fold: LineFold,
    totals: Totals,
    bytes_read: u64,
}

impl Reader {
    /// Folds what is new in the log. After an error, what came before the fault stands, and the reader is spent.
    pub fn read(&mut self, log: &LogFile, prices: &Prices, sink: impl FactSink) -> Result<(), LogError> {
        if self.path != log.path {
            self.restart();
            self.path.clone_from(&log.path);
        }
        let read = || {
            if log.version > NEWEST_FORMAT {
                return Err(Problem::Format(DecodeError::Unsupported(log.version)));
            }
            self.read_from(&mut File::open(&log.path)?, log.compressed, log.size, prices, sink)
        };
        read().map_err(|problem| problem.at(&log.path))
    }

    /// As [`Self::read`], for the first `size` bytes of any source.
    pub fn read_from(
        &mut self,
        log: &mut (impl Read + Seek),
        compressed: bool,
        size: u64,
        prices: &Prices,
        mut sink: impl FactSink,
    ) -> Result<(), Problem> {
        let resumed = self.cursor.offset() > 0;
        if !(resumed && self.cursor.holds(log)?) {
            self.restart();
        }
        let mut outcome = self.advance(log, compressed, size, prices, &mut sink);
        // What looks like damage past the cursor may be a log that was rewritten. Only the whole can tell.
        if resumed && !matches!(outcome, Ok(()) | Err(Problem::Stopped)) {
            self.restart();
            outcome = self.advance(log, compressed, size, prices, &mut sink);
        }
        outcome?;
        Ok(self.cursor.remember(log)?)
    }

    fn restart(&mut self) {
        (self.cursor, self.fold, self.totals) = Default::default();
    }

    fn advance(
        &mut self,
        log: &mut (impl Read + Seek),
        compressed: bool,
        size: u64,
        prices: &Prices,
        sink: &mut impl FactSink,
    ) -> Result<(), Problem> {
        let (fold, totals, start) = (&mut self.fold, &mut self.totals, self.cursor.offset());
        let outcome = read_lines(log, compressed, &mut self.cursor, size, |line| {
            fold.push(line)?;
            if fold.has_full_batch() && !hand_over(fold, totals, prices, sink) { Err(Problem::Stopped) } else { Ok(()) }
        });
        self.bytes_read += self.cursor.offset() - start;
        hand_over(fold, totals, prices, sink);
        outcome
    }

    /// Concludes what is still open. The reader is spent afterwards, but can be looked at.
    pub fn settle(&mut self, prices: &Prices, mut sink: impl FactSink) {
        self.fold.settle();
        hand_over(&mut self.fold, &mut self.totals, prices, &mut sink);
    }

    pub fn has_loose_ends(&self) -> bool {
        self.fold.has_loose_ends()
    }

    /// `None` until the header has been read.
    pub fn session(&self) -> Option<&Session> {
        self.fold.session()
    }

    /// The sums over the session's own facts.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// How many bytes it has read in all, those that it read twice included.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }
}

fn hand_over(fold: &mut LineFold, totals: &mut Totals, prices: &Prices, sink: &mut impl FactSink) -> bool {
    fold.take_facts(totals, prices).is_none_or(|(session, facts)| sink(session, facts))
}
