//! Turns the lines of one session into facts.

use std::path::PathBuf;
use std::sync::Arc;

use super::skips::Skips;
use super::summary::Summary;
use super::totals::Totals;
use super::waste::{TooMuchWaste, Waste};
use crate::agent::dsh::{DecodeError, Decoder, Retracted};
use crate::config::{Config, StoreLabels};
use crate::fold::{Detail, Fold};
use crate::model::{Event, Fact, FactKind, Header, MINUTE, Millis, Name, printable};
use crate::tail::{PathKey, ReadError, UnreadableCause};

/// How long a session counts as active after its latest event.
pub const ACTIVE_FOR: Millis = 15 * MINUTE;

/// The label that names who sent a session to the gateway, if its token has a name.
pub const SENDER_LABEL: &str = "sender";

/// Facts are handed over in batches of about this many, so that a long log needs no more memory than a short one.
const FACTS_PER_BATCH: usize = 4096;

/// How many of a session's skipped events are logged. A faulty plugin can spoil every event.
const MAX_WARNINGS: u64 = 10;

/// Where a session's lines come from.
#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    Log(PathBuf),
    /// The plugin sent them to the gateway. `sender` is the name of its token, if the token has one.
    Plugin {
        sender: Option<Name>,
    },
}

/// The labels that a session gives to every series that it adds to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct SessionLabels {
    pub project: Name,
    pub store: StoreLabels,
}

/// Some facts of one session, in order. A session that is read again gives the same facts again.
#[derive(Debug)]
pub struct FactBatch {
    pub header: Arc<Header>,
    pub origin: Origin,
    pub labels: SessionLabels,
    /// The latest time of any event that was read.
    pub last_activity: Millis,
    /// Whether the session is being read from the top, and this is the first batch.
    pub is_first: bool,
    pub facts: Vec<Fact>,
}

impl Origin {
    /// Logs what was skipped, if the fact is about that.
    pub fn warn_of_skip(&self, header: &Header, fact: &Fact) {
        let (FactKind::Skipped { cause, line }, ..=MAX_WARNINGS) = (&fact.kind, fact.ordinal) else { return };
        let place = match self {
            Self::Log(path) => format!("{}, line {line}", path.display()),
            Self::Plugin { .. } => {
                format!("the session {} from the plugin, near event {}", header.key.label(), fact.seq)
            }
        };
        let ending = if fact.ordinal == MAX_WARNINGS { ". Any more in this session are only counted" } else { "" };
        tracing::warn!("skipped a part of {}: {cause} ({}){ending}", printable(&place), cause.into_str());
    }
}

/// A session's figures as they stand, for its gauges.
#[derive(Debug, Clone)]
pub struct SessionSnapshot {
    pub header: Arc<Header>,
    /// The folder of this copy of the session. `None` for one that the plugin sends.
    pub copy: Option<PathKey>,
    pub store: StoreLabels,
    pub summary: Summary,
    pub active_until: Millis,
}

/// Why reading cannot go on. A line that merely cannot be used is skipped.
#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("{0}")]
    Header(DecodeError),
    #[error(transparent)]
    Waste(#[from] TooMuchWaste),
    /// Only a reader that was flushed meets this. It takes the line if it gets it again.
    #[error(transparent)]
    Retracted(#[from] Retracted),
}

impl From<LineError> for ReadError {
    fn from(error: LineError) -> Self {
        let cause = match error {
            LineError::Header(DecodeError::Unsupported(_)) => UnreadableCause::Unsupported,
            LineError::Waste(_) => UnreadableCause::Limit,
            _ => UnreadableCause::Damaged,
        };
        Self::Content { cause, message: error.to_string() }
    }
}

/// Decodes and folds the lines of one session, from its header on, and keeps its totals.
#[derive(Debug)]
pub struct SessionReader {
    config: Arc<Config>,
    origin: Origin,
    detail: Detail,
    lines: u64,
    waste: Waste,
    /// `None` until the header has been read.
    session: Option<OpenSession>,
    events: Vec<Event>,
}

#[derive(Debug)]
struct OpenSession {
    decoder: Decoder,
    fold: Fold,
    labels: SessionLabels,
    totals: Totals,
    skips: Skips,
    has_given_facts: bool,
}

impl SessionReader {
    pub fn new(config: Arc<Config>, origin: Origin, detail: Detail) -> Self {
        Self { config, origin, detail, lines: 0, waste: Waste::default(), session: None, events: Vec::new() }
    }

    /// Forgets everything, to read a session from this origin from the top.
    pub fn restart(&mut self, origin: Origin) {
        *self = Self::new(self.config.clone(), origin, self.detail);
    }

    pub fn uses(&self, config: &Arc<Config>) -> bool {
        Arc::ptr_eq(&self.config, config)
    }

    /// Goes on with another config. The facts that were handed over keep their costs in the session's totals.
    pub fn set_config(&mut self, config: Arc<Config>) {
        self.config = config;
        let labels = self.header().map(|header| self.labels(header));
        if let Some((session, labels)) = self.session.as_mut().zip(labels) {
            session.labels = labels;
        }
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Takes the next line. `sink` gets the facts whenever there are enough for a batch.
    pub fn push_line(&mut self, line: &[u8], sink: &mut impl FnMut(FactBatch)) -> Result<(), LineError> {
        self.lines += 1;
        if line.trim_ascii_start().is_empty() {
            return Ok(self.waste.add(line)?);
        }
        let Some(session) = &mut self.session else { return self.open(line) };
        let is_event = session.decoder.decode(self.lines, line, &mut self.events)?;
        self.fold_events(sink);
        if is_event {
            self.waste.note_event();
            return Ok(());
        }
        Ok(self.waste.add(line)?)
    }

    /// Notes that lines are lost here, for this reason. If the header is among them, nothing can be read.
    pub fn skip_lines(&mut self, error: ReadError, sink: &mut impl FnMut(FactBatch)) -> Result<(), ReadError> {
        let Some(session) = &mut self.session else { return Err(error) };
        self.lines += 1;
        session.decoder.skip_line(self.lines, error.skip_cause(), &mut self.events);
        self.fold_events(sink);
        Ok(self.waste.add(&[]).map_err(LineError::from)?)
    }

    fn fold_events(&mut self, sink: &mut impl FnMut(FactBatch)) {
        let Some(session) = &mut self.session else { return };
        self.events.drain(..).for_each(|event| session.fold.apply(event));
        if session.fold.facts_ready() >= FACTS_PER_BATCH {
            self.hand_over(sink);
        }
    }

    fn open(&mut self, line: &[u8]) -> Result<(), LineError> {
        let (decoder, header) = Decoder::start(line).map_err(LineError::Header)?;
        let labels = self.labels(&header);
        let fold = Fold::new(header, self.detail);
        self.session = Some(OpenSession {
            decoder,
            fold,
            labels,
            totals: Totals::default(),
            skips: Skips::default(),
            has_given_facts: false,
        });
        Ok(())
    }

    fn labels(&self, header: &Header) -> SessionLabels {
        match &self.origin {
            Origin::Log(path) => SessionLabels {
                project: self.config.project_of(header, Some(path)),
                store: self.config.labels_of(path),
            },
            Origin::Plugin { sender } => SessionLabels {
                project: self.config.project_of(header, None),
                store: StoreLabels(sender.iter().map(|name| (SENDER_LABEL.into(), name.clone())).collect()),
            },
        }
    }

    /// Says that no more lines have come for now, and gives `sink` the facts that are ready, if there are any.
    pub fn flush(&mut self, sink: &mut impl FnMut(FactBatch)) {
        if let Some(session) = &mut self.session {
            session.decoder.pause(&mut self.events);
        }
        self.fold_events(sink);
        self.hand_over(sink);
    }

    fn hand_over(&mut self, sink: &mut impl FnMut(FactBatch)) {
        let Some(session) = self.session.as_mut().filter(|session| session.fold.facts_ready() > 0) else { return };
        let facts = session.fold.take_facts();
        for fact in &facts {
            session.totals.add(fact, &self.config.prices);
            session.skips.add(fact);
        }
        sink(FactBatch {
            header: session.fold.header().clone(),
            origin: self.origin.clone(),
            labels: session.labels.clone(),
            last_activity: session.fold.last_activity(),
            is_first: !std::mem::replace(&mut session.has_given_facts, true),
            facts,
        });
    }

    /// Gives `sink` the facts that waited for more lines. If more lines do come, read the session from the top.
    pub fn finish(&mut self, sink: &mut impl FnMut(FactBatch)) {
        if let Some(session) = &mut self.session {
            session.decoder.finish(&mut self.events);
            self.events.drain(..).for_each(|event| session.fold.apply(event));
            session.fold.finish();
        }
        self.hand_over(sink);
    }

    /// Whether [`Self::finish`] would give facts that [`Self::flush`] does not.
    pub fn has_pending_facts(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.decoder.is_streaming() || session.fold.is_withholding())
    }

    /// When the session stops counting as active, if its last line arrived at `written_at`. A wrong clock cannot make
    /// an event newer than its line.
    pub fn active_until(&self, written_at: Millis) -> Millis {
        self.session.as_ref().map_or(written_at, |session| session.fold.last_activity().min(written_at)) + ACTIVE_FOR
    }

    /// When the session has ended, and whoever follows it is to [finish](Self::finish) it. No event says so.
    ///
    /// Pending facts wait until no line has arrived for a while, since old events may still be on their way.
    pub fn ends_at(&self, written_at: Millis) -> Millis {
        if self.has_pending_facts() { written_at + ACTIVE_FOR } else { self.active_until(written_at) }
    }

    /// How many lines it has taken.
    pub fn lines(&self) -> u64 {
        self.lines
    }

    /// The seq that the next event has in a sound log.
    pub fn next_seq(&self) -> u64 {
        self.session.as_ref().map_or(0, |session| session.decoder.next_seq())
    }

    pub fn header(&self) -> Option<&Arc<Header>> {
        self.session.as_ref().map(|session| session.fold.header())
    }

    /// The session's figures. The totals cover the facts that were handed over.
    pub fn summary(&self) -> Option<Summary> {
        let OpenSession { fold, labels, totals, skips, .. } = self.session.as_ref()?;
        let summary = Summary::new(fold.header(), fold.status(), totals.clone(), labels.project.clone(), &self.config);
        Some(Summary { incomplete: !skips.is_empty(), skipped: skips.counts(), ..summary })
    }

    /// What was skipped, if anything was.
    pub(super) fn skips(&self) -> Option<&Skips> {
        self.session.as_ref().map(|session| &session.skips).filter(|skips| !skips.is_empty())
    }

    pub fn snapshot(&self, written_at: Millis) -> Option<SessionSnapshot> {
        let session = self.session.as_ref()?;
        let copy = match &self.origin {
            Origin::Log(path) => Some(PathKey::of(path.parent().unwrap_or(path))),
            Origin::Plugin { .. } => None,
        };
        Some(SessionSnapshot {
            header: session.fold.header().clone(),
            copy,
            store: session.labels.store.clone(),
            summary: self.summary()?,
            active_until: self.active_until(written_at),
        })
    }
}
