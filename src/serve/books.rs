//! Counts facts once, commits them, and only then shows the new totals.

use std::path::Path;
use std::sync::{Arc, Mutex};

use super::curtain::Curtain;
use crate::agent::dsh::{Header, Millis, Name};
use crate::config::Config;
use crate::fold::{Fact, Session};
use crate::metrics::{
    Amount, Bar, Board, Entries, Ledger, Metric, Scope, Series, Tally, catalog, genai, lineage, session_label,
};
use crate::push::delivery::{Desk, report_evictions};
use crate::push::packing::{self, Packer};
use crate::storage::{self, Destination, Launch, Loss, Meta, Outbox, Problem, Progress, Record, State};
use crate::tail::{PlaceKey, Stamp};
use crate::{lock, now};

/// What is to be pushed is committed early once it takes this much memory. On a full disk, no more than this is kept.
const MAX_UNWRITTEN_BYTES: usize = 16 << 20;

/// Some facts of one session, which may have been counted before.
pub struct Batch {
    pub header: Header,
    pub scope: Scope,
    /// The latest time of any event in the fold that they come from.
    pub latest: Millis,
    pub facts: Vec<Fact>,
}

impl Batch {
    pub fn new(session: &Session, scope: Scope, facts: Vec<Fact>) -> Self {
        Self { header: session.header().clone(), scope, latest: session.latest_time(), facts }
    }
}

/// The state, what is waiting to be written to it, and the board that shows it.
pub struct Books {
    config: Arc<Config>,
    /// Whoever commits holds it until the board shows the result, so that no total steps back.
    state: Arc<Mutex<State>>,
    packer: Packer,
    unwritten_bytes: usize,
    meta: Meta,
    /// `None` once this process has caught up.
    curtain: Option<Curtain>,
    /// What has been counted and has yet to pass the caps.
    tally: Tally,
    ledger: Ledger,
    progress: Progress,
    board: Arc<Mutex<Board>>,
    is_unwritable: bool,
}

impl Books {
    /// Opens the state in `folder`. Only a new state takes `count_from`; `None` is now.
    pub fn open(folder: &Path, count_from: Option<Millis>, config: Arc<Config>) -> Result<Self, Problem> {
        let now = now();
        let mut state = State::open(folder, count_from.unwrap_or(now), now)?;
        let (meta, totals) = (state.meta()?, state.totals()?);
        let live = totals.iter().map(|(series, _, touched)| (series.clone(), *touched));
        let ledger = Ledger::new(config.limits, live, state.tenures()?);

        let mut board = Board::new(&config.limits);
        board.id = storage::id(folder)?;
        board.health.count_from = meta.count_from;
        for (identity, bar) in state.unseen_bars()? {
            board.offer(&session_label(&identity.0, identity.1), &identity, bar, false, now);
        }
        // On a full disk they cannot be removed, and so must not be used.
        let curtain = Some(Curtain::new(meta, totals, state.take_unseen_starts().unwrap_or_default()));
        let board = Arc::new(Mutex::new(board));
        let (state, packer) = (Arc::new(Mutex::new(state)), Packer::default());
        Ok(Self {
            config,
            state,
            packer,
            unwritten_bytes: 0,
            meta,
            curtain,
            tally: Tally::default(),
            ledger,
            progress: Progress::default(),
            board,
            is_unwritable: false,
        })
    }

    /// From now on, what is new is also owed to the packer's lanes. Returns what their senders work from.
    pub fn attach_outbox(&mut self, packer: Packer, backlog_limit: u64) -> Desk {
        lock(&self.state).outbox = Outbox { lanes: packer.lanes.clone(), limit: backlog_limit };
        self.packer = packer;
        Desk { state: self.state.clone(), board: self.board.clone(), started: self.meta.created }
    }

    pub fn board(&self) -> &Arc<Mutex<Board>> {
        &self.board
    }

    pub fn meta(&self) -> Meta {
        self.meta
    }

    pub fn finished_logs(&self) -> Result<Vec<(PlaceKey, Stamp)>, Problem> {
        lock(&self.state).finished_logs()
    }

    /// Counts those facts that are new and not from before the state's start.
    pub fn count(&mut self, Batch { header, scope, latest, facts }: &Batch) -> Result<(), Problem> {
        let (identity, now) = (header.identity(), now());
        let mut record = self.record(&identity)?;
        let (label, before) = (session_label(&header.id, header.created_at), record.clone());
        let (mut bars, mut new) = (Vec::new(), Vec::new());
        for fact in facts.iter().filter(|fact| fact.time >= self.meta.count_from) {
            let is_new = record.marks.is_new(fact);
            if is_new {
                new.push(fact);
            }
            // A bar that was counted may still have missed its scrape, as when the exporter was restarted.
            bars.extend(Bar::of(fact).filter(|bar| bar.time > record.delivered).map(|bar| (bar, is_new)));
        }
        self.tally.add(&new, header, scope, &self.config.prices);

        if self.packer.has_metrics_for(Destination::Otlp) {
            genai::tally(&new, scope).for_each(|(series, amount)| self.ledger.add(series, &amount, now));
        }
        if self.packer.has_traces() {
            self.progress.launches.extend(Launch::all_of(header, facts));
        }
        for (lane, parcel) in self.packer.pack(header, scope, &new, &self.config.prices) {
            let parcel = packing::compressed(parcel);
            self.unwritten_bytes += parcel.footprint();
            self.progress.parcels.push_back((lane, parcel));
        }

        let mut board = lock(&self.board);
        bars.into_iter()
            .for_each(|(bar, is_new)| board.offer(&label, &identity, bar, is_new && self.meta.caught_up, now));
        drop(board);
        record.marks.advance(facts, *latest);
        record.delegated_by = header.parent.clone().filter(|_| header.is_subagent);
        if record != before {
            self.progress.records.insert(identity, record);
        }
        self.bound_memory()
    }

    fn bound_memory(&mut self) -> Result<(), Problem> {
        if self.unwritten_bytes > MAX_UNWRITTEN_BYTES && !self.is_unwritable {
            self.commit()?;
        }
        while self.unwritten_bytes > MAX_UNWRITTEN_BYTES
            && let Some((lane, parcel)) = self.progress.parcels.pop_front()
        {
            self.unwritten_bytes -= parcel.footprint();
            self.ledger.add(lane.dropped(Loss::BacklogFull), &Amount::of(parcel.items.into()), now());
        }
        Ok(())
    }

    fn record(&self, identity: &(Name, Millis)) -> Result<Record, Problem> {
        match self.progress.records.get(identity) {
            Some(record) => Ok(record.clone()),
            None => Ok(lock(&self.state).record(identity)?.unwrap_or_default()),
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
        self.progress.caught_up = !self.shows_totals();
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
        !(self.tally.is_empty() && self.ledger.entries.is_empty() && self.progress.is_empty())
    }

    pub fn shows_totals(&self) -> bool {
        self.curtain.is_none()
    }

    pub fn is_unwritable(&self) -> bool {
        self.is_unwritable
    }

    /// Commits and shows what has been counted. If the disk refuses, it all stays for the next try.
    pub fn commit(&mut self) -> Result<(), Problem> {
        if !self.has_changes() {
            return Ok(());
        }
        let (shared, now) = (self.state.clone(), now());
        let sums = std::mem::take(&mut self.tally).into_series();
        sums.for_each(|(series, amount)| self.ledger.add(series, &amount, now));
        let mut state = lock(&shared);
        let movements = match state.commit(&self.ledger.entries, &self.progress, now) {
            Ok(movements) => movements,
            Err(Problem::Database(error)) => {
                if !std::mem::replace(&mut self.is_unwritable, true) {
                    tracing::error!(
                        "cannot write the state: {error}. Counters stand still, and will catch up once it can be written"
                    );
                }
                return if self.progress.caught_up && self.meta.caught_up { self.show_totals(&state) } else { Ok(()) };
            }
            Err(problem) => return Err(problem),
        };
        if std::mem::take(&mut self.is_unwritable) {
            tracing::info!("the state can be written again");
        }

        self.unwritten_bytes = 0;
        report_evictions(&movements);
        let Entries { retired, .. } = std::mem::take(&mut self.ledger.entries);
        let (backlogs, mut board) = (state.backlogs()?, lock(&self.board));
        board.backlogs = backlogs;
        for (series, before, after) in movements {
            match &mut self.curtain {
                Some(curtain) => curtain.note(series, before),
                None => board.publish(series, before, after, now),
            }
        }
        retired.iter().for_each(|series| board.retire(series));
        drop(board);
        if std::mem::take(&mut self.progress).caught_up { self.show_totals(&state) } else { Ok(()) }
    }

    fn show_totals(&mut self, state: &State) -> Result<(), Problem> {
        let Some(curtain) = self.curtain.take() else { return Ok(()) };
        self.meta.caught_up = true;
        let (totals, mut board) = (state.totals()?, lock(&self.board));
        curtain.lift(totals).for_each(|(series, start, total)| board.publish(series, start, total, now()));
        Ok(())
    }

    /// Ends the books once nobody scrapes any more.
    pub fn close(self) {
        let board = lock(&self.board);
        let (starts, bars) = (board.unseen_starts(now()), board.unseen_bars());
        drop(board);
        if let Err(problem) = lock(&self.state).keep_unseen(&starts, &bars) {
            tracing::debug!("what scrapers have yet to see is not kept for the next start: {problem}");
        }
    }

    /// The labels of a session's parent and, if it is a subagent, of its root, as far as they are committed.
    pub fn lineage(&self, header: &Header) -> Result<(Option<Name>, Option<Name>), Problem> {
        lineage(header, |id, time| {
            let created_at = lock(&self.state).created_before(id, time)?;
            created_at.map(|time| Ok((time, self.record(&(id.clone(), time))?.delegated_by))).transpose()
        })
    }
}
