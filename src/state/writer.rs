//! The one writer of a state.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use rusqlite::Connection;
use strum::VariantArray;

use super::error::Error;
use super::location::{self, Location};
use super::meta::Meta;
use super::outbox::{self, Delivery, OutboxConfig, StoredBatch};
use super::reader::StateReader;
use super::sessions::{self, SessionRecord};
use super::{id, logs, open, requests, roots, spawns, totals};
use crate::metrics::{Consumer, LabelUse, PendingRequest, RequestChanges, Series, SeriesChanges, Total, Value};
use crate::model::{Destination, DropCause, Header, Millis, Name, Queue, SessionKey};
use crate::session::{Lineage, SubagentSpawn};
use crate::tail::{Fingerprint, PathKey};

/// The state of one exporter. While it is open, no other process can write it.
pub struct State {
    database: Connection,
    outbox: OutboxConfig,
    folder: PathBuf,
    location: Location,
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
    /// Whether this commit ends the catch-up, in which a process reads the logs that were there at its start.
    pub ends_catch_up: bool,
    pub batches: VecDeque<(Queue, StoredBatch)>,
    pub spawns: Vec<SubagentSpawn>,
    /// The batches that leave the outbox, by id.
    pub deliveries: HashMap<i64, (Queue, Delivery)>,
    /// The first samples that a consumer has now got.
    pub delivered_first_samples: HashSet<(Series, Consumer)>,
    pub requests: RequestChanges,
    /// The times that a clock went back over. What was counted from one of them now counts from the first.
    pub revoked_times: Option<RangeInclusive<Millis>>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
            && self.finished_logs.is_empty()
            && self.roots.is_empty()
            && self.last_look.is_none()
            && !self.ends_catch_up
            && self.batches.is_empty()
            && self.spawns.is_empty()
            && self.deliveries.is_empty()
            && self.delivered_first_samples.is_empty()
            && self.requests.is_empty()
            && self.revoked_times.is_none()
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

/// Treats a state that only backfills have used as a new one, except that it never starts before they ended.
///
/// The events since then go to the next backfill. `serve` could show them only as a first sample, which is no growth.
fn start_after_backfill(database: &mut Connection, count_from: Millis, now: Millis) -> rusqlite::Result<()> {
    let transaction = database.transaction()?;
    let changed = transaction.execute(
        "UPDATE meta SET count_from = max(count_from, ?1), created = ?2
         WHERE created = count_from + 1 AND count_from <= ?2 AND NOT caught_up AND NOT EXISTS (SELECT * FROM sessions)",
        [count_from, now],
    )?;
    if changed > 0 {
        transaction.execute("UPDATE roots SET count_from = max(count_from, ?)", [count_from])?;
    }
    transaction.commit()
}

impl State {
    /// Opens or creates the state in this folder. Only a new one takes `count_from`, or one that only backfills have
    /// used, if they ended before that time.
    pub fn open(folder: &Path, count_from: Millis, outbox: OutboxConfig, now: Millis) -> Result<Self, Error> {
        let lock = open::lock(folder)?;
        let mut database = open::database(folder, count_from, now)?;
        start_after_backfill(&mut database, count_from, now)?;
        Ok(Self { database, outbox, folder: folder.to_owned(), location: Location::of(folder), _lock: lock })
    }

    /// Creates the state, or moves its start up to `start` if nothing has been counted yet. Returns its start.
    pub fn postpone_start(folder: &Path, start: Millis) -> Result<Millis, Error> {
        let state = Self::open(folder, start, OutboxConfig::default(), start)?;
        // A start one millisecond before the creation marks the state for `start_after_backfill`.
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
        Ok(Meta::read(&self.database, self.location)?)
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

    /// See [`totals::read`].
    pub fn totals(&self) -> Result<Vec<(Total, Millis)>, Error> {
        Ok(totals::read(&self.database)?)
    }

    pub fn label_uses(&self) -> Result<Vec<(Name, Name, LabelUse)>, Error> {
        Ok(totals::label_uses(&self.database)?)
    }

    pub fn session(&self, key: &SessionKey) -> Result<Option<SessionRecord>, Error> {
        Ok(sessions::read(&self.database, key)?)
    }

    /// Whether any of these keys is a committed session's.
    pub fn has_session_among(&self, keys: RangeInclusive<SessionKey>) -> Result<bool, Error> {
        Ok(sessions::last_among(&self.database, keys)?.is_some())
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

    pub fn pending_requests(&self) -> Result<Vec<(SessionKey, PendingRequest)>, Error> {
        Ok(requests::read(&self.database)?)
    }

    /// Writes all of it or none of it. Returns the totals that changed, in the order in which they did.
    pub fn commit(
        &mut self,
        meta: &Meta,
        series: &SeriesChanges,
        changes: &Changes,
        now: Millis,
    ) -> Result<Vec<Total>, Error> {
        let transaction = self.database.transaction()?;
        if let Some(times) = &changes.revoked_times {
            roots::move_back(&transaction, times)?;
        }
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
        for (series, consumer) in &changes.delivered_first_samples {
            totals::end_first_sample(&transaction, series, *consumer)?;
        }
        requests::write(&transaction, &changes.requests)?;
        let push_counts = update_outbox(&transaction, changes, self.outbox.max_bytes, now)?;

        let consumers = self.outbox.consumers();
        let additions = series.additions.iter().chain(&push_counts);
        let changed = additions.map(|(series, addition)| totals::add(&transaction, series, addition, &consumers, now));
        let changed = changed.collect::<Result<_, _>>()?;
        totals::write_limits(&transaction, series, now)?;
        let mut meta = meta.clone();
        if changes.ends_catch_up {
            meta.has_ever_caught_up = true;
            if std::mem::take(&mut meta.reads_past) {
                totals::start_at_totals(&transaction, &consumers)?;
                if meta.generation.is_some() {
                    totals::set_baselines(&transaction)?;
                }
            }
        }
        let number = meta.write(&transaction, self.location)?;
        transaction.commit()?;
        if let Err(error) = location::note_commit(&self.folder, number) {
            tracing::debug!("cannot write the number of the commit beside the state: {error}");
        }
        Ok(changed)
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
