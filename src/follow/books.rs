//! Counts facts once, commits them, and only then shows the new totals.

use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::config::Config;
use crate::event::{Header, Millis, Name};
use crate::fold::Fact;
use crate::metrics::{Amount, Bar, Board, Entries, Ledger, Metric, Scope, Series, Tally, catalog, session_label};
use crate::source::{PlaceKey, Stamp};
use crate::state::{Meta, Problem, Progress, Record, State};
use crate::{lock, now};

/// Longer chains of delegation than this can only be loops.
const MAX_DELEGATION_DEPTH: usize = 64;

/// Some facts of one session, which may have been counted before.
pub struct Batch {
    pub header: Header,
    pub scope: Scope,
    /// The latest time of any event in the fold that they come from.
    pub latest: Millis,
    pub facts: Vec<Fact>,
}

/// The state, what is waiting to be written to it, and the board that shows it.
pub struct Books {
    config: Arc<Config>,
    state: State,
    meta: Meta,
    ledger: Ledger,
    progress: Progress,
    board: Arc<Mutex<Board>>,
    is_unwritable: bool,
}

impl Books {
    /// Opens the state in `folder`. Only a new state takes `count_from`; `None` is now.
    pub fn open(folder: &Path, count_from: Option<Millis>, config: Arc<Config>) -> Result<Self, Problem> {
        let now = now();
        let state = State::open(folder, count_from.unwrap_or(now), now)?;
        let (meta, totals) = (state.meta()?, state.totals()?);
        let live = totals.iter().map(|(series, _, touched)| (series.clone(), *touched));
        let ledger = Ledger::new(config.limits, live, state.tenures()?);

        let mut board = Board::new(&config.limits);
        board.health.count_from = meta.count_from;
        if meta.caught_up {
            totals.into_iter().for_each(|(series, amount, _)| board.publish(series, amount.clone(), amount, now));
        }
        let board = Arc::new(Mutex::new(board));
        Ok(Self { config, state, meta, ledger, progress: Progress::default(), board, is_unwritable: false })
    }

    pub fn board(&self) -> &Arc<Mutex<Board>> {
        &self.board
    }

    pub fn meta(&self) -> Meta {
        self.meta
    }

    pub fn finished_logs(&self) -> Result<Vec<(PlaceKey, Stamp)>, Problem> {
        self.state.finished_logs()
    }

    /// Counts those facts that are new and not from before the state's start.
    pub fn count(&mut self, Batch { header, scope, latest, facts }: &Batch) -> Result<(), Problem> {
        let (identity, now) = (header.identity(), now());
        let mut record = self.record(&identity)?;
        let (label, before) = (session_label(&header.id, header.created_at), record.clone());
        let (mut tally, mut bars) = (Tally::new(header, &self.config.prices), Vec::new());
        for fact in facts.iter().filter(|fact| fact.time >= self.meta.count_from) {
            let is_new = record.marks.is_new(fact);
            if is_new {
                tally.add(fact);
            }
            // A bar that was counted may still have missed its scrape, as when the exporter was restarted.
            bars.extend(Bar::of(fact).filter(|bar| bar.time > record.delivered).map(|bar| (bar, is_new)));
        }
        tally.into_series(scope).for_each(|(series, amount)| self.ledger.add(series, &amount, now));

        let mut board = lock(&self.board);
        bars.into_iter()
            .for_each(|(bar, is_new)| board.offer(&label, &identity, bar, is_new && self.meta.caught_up, now));
        record.marks.advance(facts, *latest);
        record.delegated_by = header.parent.clone().filter(|_| header.is_subagent);
        if record != before {
            self.progress.records.insert(identity, record);
        }
        Ok(())
    }

    fn record(&self, identity: &(Name, Millis)) -> Result<Record, Problem> {
        match self.progress.records.get(identity) {
            Some(record) => Ok(record.clone()),
            None => Ok(self.state.record(identity)?.unwrap_or_default()),
        }
    }

    /// Adds to one of the exporter's own counters.
    pub fn count_own(&mut self, metric: &'static Metric, labels: &[&str], count: u64) {
        self.ledger.add(Series::own(metric, labels), &Amount::of(count as f64), now());
    }

    /// Notes that a log needs no reading while it has this stamp, or with `None` that it is gone.
    pub fn finish_log(&mut self, place: PlaceKey, stamp: Option<Stamp>) {
        self.progress.finished_logs.insert(place, stamp);
    }

    /// Notes that the stores have been read to their end.
    pub fn note_caught_up(&mut self) {
        self.progress.caught_up = !self.meta.caught_up;
    }

    /// Takes from the board what scrapers have seen and missed.
    pub fn tidy(&mut self) -> Result<(), Problem> {
        let (delivered, dropped) = {
            let mut board = lock(&self.board);
            (board.tidy(now()), board.take_dropped_bars())
        };
        self.count_own(&catalog::DROPPED_BARS, &[], dropped);
        for (identity, time) in delivered {
            let record = self.record(&identity)?;
            self.progress.records.insert(identity, Record { delivered: time.max(record.delivered), ..record });
        }
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        !(self.ledger.entries.is_empty() && self.progress.is_empty())
    }

    pub fn is_unwritable(&self) -> bool {
        self.is_unwritable
    }

    /// Commits and shows what has been counted. If the disk refuses, it all stays for the next try.
    pub fn commit(&mut self) -> Result<(), Problem> {
        if !self.has_changes() {
            return Ok(());
        }
        let now = now();
        let mut movements = match self.state.commit(&self.ledger.entries, &self.progress, now) {
            Ok(movements) => movements,
            Err(Problem::Database(error)) => {
                if !std::mem::replace(&mut self.is_unwritable, true) {
                    tracing::error!(
                        "cannot write the state: {error}. Counters stand still, and will catch up once it can be written"
                    );
                }
                return Ok(());
            }
            Err(problem) => return Err(problem),
        };
        if std::mem::take(&mut self.is_unwritable) {
            tracing::info!("the state can be written again");
        }

        let Entries { retired, .. } = std::mem::take(&mut self.ledger.entries);
        if std::mem::take(&mut self.progress).caught_up {
            // A past that was read in one go must not look like a burst, so it is shown whole, and not from 0.
            let has_past = self.meta.count_from < self.meta.created;
            let start = |amount: &Amount| if has_past { amount.clone() } else { Amount::default() };
            movements =
                self.state.totals()?.into_iter().map(|(series, amount, _)| (series, start(&amount), amount)).collect();
            self.meta.caught_up = true;
        }
        if self.meta.caught_up {
            let mut board = lock(&self.board);
            movements.into_iter().for_each(|(series, before, after)| board.publish(series, before, after, now));
            retired.iter().for_each(|series| board.retire(series));
        }
        Ok(())
    }

    /// The labels of a session's parent and, if it is a subagent, of its root, as far as they are committed.
    pub fn lineage(&self, header: &Header) -> Result<(Option<Name>, Option<Name>), Problem> {
        let (mut parent, mut root) = (None, None);
        let (mut next, mut time) = (header.parent.clone(), header.created_at);
        for _ in 0..MAX_DELEGATION_DEPTH {
            let Some(id) = next.take() else { break };
            let created_at = self.state.created_before(&id, time)?;
            let label = created_at.map_or(id.clone(), |created_at| session_label(&id, created_at));
            parent.get_or_insert(label.clone());
            root = Some(label);
            if let Some(created_at) = created_at {
                (next, time) = (self.record(&(id, created_at))?.delegated_by, created_at);
            }
        }
        Ok((parent, root.filter(|_| header.is_subagent)))
    }
}
