//! The one writer of a state.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::path::Path;

use foldhash::HashMap;
use rusqlite::Connection;
use strum::VariantArray;

use super::error::Error;
use super::meta::Meta;
use super::outbox::{self, Delivery, OutboxConfig, StoredBatch};
use super::reader::StateReader;
use super::sessions::{self, SessionRecord};
use super::totals::{self, StoredTotal};
use super::{id, logs, open, roots, spawns, unseen};
use crate::metrics::{LabelUse, RequestSamples, Series, SeriesChanges, Update, Value};
use crate::model::{Destination, DropCause, Header, Millis, Name, Queue, SessionKey};
use crate::session::{Lineage, SubagentSpawn};
use crate::tail::{Fingerprint, PathKey};

/// The state of one exporter. While it is open, no other process can write it.
pub struct State {
    database: Connection,
    outbox: OutboxConfig,
    /// When the database's file was made.
    born: i64,
    _lock: File,
}

/// What is committed together with the totals.
#[derive(Debug, Default)]
pub struct Changes {
    /// In order of key, like the logs, so that a large commit writes each page once.
    pub sessions: BTreeMap<SessionKey, SessionRecord>,
    /// `None` is for a log that is gone.
    pub finished_logs: BTreeMap<PathKey, Option<Fingerprint>>,
    /// The roots that were met for the first time, and from when they count.
    pub roots: Vec<(PathKey, Millis)>,
    /// When the stores were last looked at, if that is to be written.
    pub last_look: Option<Millis>,
    /// Whether the stores have now been read to their end.
    pub caught_up: bool,
    pub batches: VecDeque<(Queue, StoredBatch)>,
    pub spawns: Vec<SubagentSpawn>,
    /// The batches that leave the outbox, by id.
    pub deliveries: HashMap<i64, (Queue, Delivery)>,
    /// The series whose first sample a destination has now seen.
    pub sent_starts: HashMap<Destination, foldhash::HashSet<Series>>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
            && self.finished_logs.is_empty()
            && self.roots.is_empty()
            && self.last_look.is_none()
            && !self.caught_up
            && self.batches.is_empty()
            && self.spawns.is_empty()
            && self.deliveries.is_empty()
            && self.sent_starts.is_empty()
    }
}

/// The id of the state in this folder, or else the id that a state made there will have.
pub fn state_id(folder: &Path) -> Result<Name, Error> {
    // Whoever opens a state that cannot be read here will recover it or refuse it.
    match StateReader::open(folder) {
        Ok(Some(state)) => Ok(state.meta()?.id),
        _ => id::reserved(folder),
    }
}

impl State {
    /// Opens or creates the state in this folder. Only a new one takes `count_from`.
    pub fn open(folder: &Path, count_from: Millis, outbox: OutboxConfig, now: Millis) -> Result<Self, Error> {
        let lock = open::lock(folder)?;
        let database = open::database(folder, count_from, now)?;
        Ok(Self { database, outbox, born: open::birth(folder), _lock: lock })
    }

    /// Creates the state, or moves its start up to `start` if nothing has been counted yet. Returns its start.
    pub fn postpone_start(folder: &Path, start: Millis) -> Result<Millis, Error> {
        let state = Self::open(folder, start, OutboxConfig::default(), start)?;
        // With its start before its creation, the first `serve` takes what it finds for the past, and shows no burst.
        state.database.execute(
            "UPDATE meta SET count_from = ?1, created = ?1 + 1
             WHERE count_from <= ?1 AND NOT caught_up AND NOT EXISTS (SELECT * FROM sessions)",
            [start],
        )?;
        let start = state.meta()?.count_from;
        state.database.execute("UPDATE roots SET count_from = max(count_from, ?)", [start])?;
        Ok(start)
    }

    /// Whether [`Self::postpone_start`] could move the start of the state in this folder now.
    pub fn is_unused(folder: &Path) -> Result<bool, Error> {
        let Some(database) = open::read_only(folder)? else { return Ok(true) };
        let query = "SELECT NOT caught_up AND NOT EXISTS (SELECT * FROM sessions) FROM meta";
        Ok(database.query_row(query, [], |row| row.get(0))? && !matches!(open::lock(folder), Err(Error::InUse)))
    }

    pub fn meta(&self) -> Result<Meta, Error> {
        Ok(Meta::read(&self.database, self.born)?)
    }

    pub fn finished_logs(&self) -> Result<Vec<(PathKey, Fingerprint)>, Error> {
        Ok(logs::read(&self.database)?)
    }

    pub fn roots(&self) -> Result<Vec<(PathKey, Millis)>, Error> {
        Ok(roots::read_all(&self.database)?)
    }

    pub fn last_look(&self) -> Result<Option<Millis>, Error> {
        Ok(roots::last_look(&self.database)?)
    }

    pub fn totals(&self) -> Result<Vec<StoredTotal>, Error> {
        Ok(totals::read(&self.database)?)
    }

    pub fn label_uses(&self) -> Result<Vec<(Name, Name, LabelUse)>, Error> {
        Ok(totals::label_uses(&self.database)?)
    }

    pub fn session(&self, key: &SessionKey) -> Result<Option<SessionRecord>, Error> {
        Ok(sessions::read(&self.database, key)?)
    }

    /// The sessions above this one, as far as they are committed.
    pub fn lineage(&self, header: &Header) -> Result<Lineage, Error> {
        Ok(Lineage::of(header, |keys| sessions::last_among(&self.database, keys))?)
    }

    /// The bytes that wait for each destination that is in use or still has some.
    pub fn backlogs(&self) -> Result<Vec<(Destination, u64)>, Error> {
        let mut backlogs = Vec::new();
        for &destination in Destination::VARIANTS {
            let bytes = outbox::backlog(&self.database, destination)?;
            if bytes > 0 || self.outbox.queues.iter().any(|queue| queue.destination == destination) {
                backlogs.push((destination, bytes));
            }
        }
        Ok(backlogs)
    }

    /// See [`outbox::ages`].
    pub fn batch_ages(&self, queue: Queue) -> Result<Vec<(i64, Millis)>, Error> {
        Ok(outbox::ages(&self.database, queue)?)
    }

    /// See [`unseen::take_first_samples`].
    pub fn take_unseen_first_samples(&mut self) -> Result<Vec<(Series, Value)>, Error> {
        Ok(unseen::take_first_samples(&self.database)?)
    }

    pub fn unseen_requests(&self) -> Result<Vec<(SessionKey, RequestSamples)>, Error> {
        Ok(unseen::requests(&self.database)?)
    }

    /// Keeps what scrapers have yet to see for the next start. Nothing may be shown after this.
    pub fn keep_unseen(
        &mut self,
        first_samples: &[(Series, Value)],
        requests: &[(SessionKey, RequestSamples)],
    ) -> Result<(), Error> {
        let transaction = self.database.transaction()?;
        unseen::write(&transaction, first_samples, requests)?;
        Ok(transaction.commit()?)
    }

    /// Writes all of it or none of it. Returns the totals that changed, in the order in which they did.
    pub fn commit(&mut self, series: &SeriesChanges, changes: &Changes, now: Millis) -> Result<Vec<Update>, Error> {
        let transaction = self.database.transaction()?;
        let meta = Meta::read(&transaction, self.born)?;
        for (key, record) in &changes.sessions {
            sessions::write(&transaction, key, record)?;
        }
        for (&key, &fingerprint) in &changes.finished_logs {
            logs::write(&transaction, key, fingerprint)?;
        }
        for &(root, count_from) in &changes.roots {
            roots::write(&transaction, root, count_from)?;
        }
        if let Some(time) = changes.last_look {
            transaction.execute("UPDATE meta SET last_look = ?", [time])?;
        }
        for spawn in &changes.spawns {
            spawns::write(&transaction, spawn, now)?;
        }
        for (&destination, sent) in &changes.sent_starts {
            sent.iter().try_for_each(|series| totals::mark_start_sent(&transaction, destination, series))?;
        }
        if changes.caught_up {
            transaction.execute("UPDATE meta SET caught_up = 1, born = ?", [self.born])?;
            if meta.is_restored {
                transaction.execute("DELETE FROM unsent_starts", [])?;
            }
        }
        let push_counts = update_outbox(&transaction, changes, self.outbox.max_bytes, now)?;

        let meta = Meta { caught_up: meta.caught_up || changes.caught_up, ..meta };
        let queues = if meta.pushes_series_from_zero() { &self.outbox.queues[..] } else { &[] };
        let additions = series.additions.iter().chain(&push_counts);
        let updates = additions.map(|(series, addition)| totals::add(&transaction, series, addition, queues, now));
        let updates = updates.collect::<Result<_, _>>()?;
        totals::write_limits(&transaction, series, now)?;
        transaction.commit()?;
        Ok(updates)
    }
}

/// Removes the delivered batches, adds the new ones, and drops the oldest beyond the limit. Returns what that adds to
/// the counters of pushing.
fn update_outbox(
    database: &Connection,
    changes: &Changes,
    max_bytes: u64,
    now: Millis,
) -> rusqlite::Result<HashMap<Series, Value>> {
    let mut counts: HashMap<Series, Value> = HashMap::default();
    // A batch that was dropped to make room while it was being sent has been counted already.
    let mut remove = |id, queue, delivery: Delivery| -> rusqlite::Result<()> {
        for (series, count) in outbox::remove(database, id)?.into_iter().flat_map(|items| delivery.counts(queue, items))
        {
            counts.entry(series).or_default().number += f64::from(count);
        }
        Ok(())
    };
    for (&id, &(queue, delivery)) in &changes.deliveries {
        remove(id, queue, delivery)?;
    }
    for (queue, batch) in &changes.batches {
        outbox::insert(database, *queue, batch, now)?;
        while outbox::backlog(database, queue.destination)? > max_bytes
            && let Some((id, queue)) = outbox::oldest(database, queue.destination)?
        {
            remove(id, queue, Delivery::Dropped(DropCause::BacklogFull))?;
        }
    }
    Ok(counts)
}

impl Drop for State {
    /// After a clean stop the database is whole, and no journal is left to be laid over a restored backup.
    fn drop(&mut self) {
        let _ = self.database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    }
}
