//! What has been counted, in an SQLite database. It holds no fold state: the log is the checkpoint.

mod id;
mod launch;
mod marks;
mod open;
mod outbox;
mod unseen;

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Row, Transaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use id::id;
pub use launch::{Launch, Subagent};
pub use marks::Marks;
pub use open::{Error, Problem};
pub use outbox::{Destination, Fate, Lane, Loss, Outbox, Parcel, Queued, Receipts, Signal};

use crate::metrics::{Amount, Entries, Series, Tenure, by_name};
use crate::model::{Millis, Name};
use crate::tail::{PlaceKey, Stamp};

/// How long the total of a series that is no longer shown is kept, in case it returns.
const KEEP_RETIRED_FOR: Millis = 90 * 24 * 3_600_000;

/// The state of one exporter.
pub struct State {
    database: Connection,
    pub outbox: Outbox,
    born: i64,
    _claim: File,
}

/// What a state says about itself.
#[derive(Debug, Clone, Copy)]
pub struct Meta {
    pub count_from: Millis,
    pub created: Millis,
    pub caught_up: bool,
    /// It is a copy that has yet to catch up. A series that is new to it may be known to servers, and must not be at 0.
    pub is_restored: bool,
}

/// What is kept of a session.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    pub marks: Marks,
    /// The parent of a subagent.
    pub delegated_by: Option<Name>,
    /// Scrapers have seen the requests up to this time.
    pub delivered: Millis,
}

/// Changes that are committed together with the totals.
#[derive(Debug, Default)]
pub struct Progress {
    /// In order of key, like the logs, so that a large commit writes each page once.
    pub records: BTreeMap<(Name, Millis), Record>,
    /// `None` for a log that is gone.
    pub finished_logs: BTreeMap<PlaceKey, Option<Stamp>>,
    pub caught_up: bool,
    pub parcels: VecDeque<(Lane, Parcel)>,
    pub launches: Vec<Launch>,
}

impl Progress {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
            && self.finished_logs.is_empty()
            && !self.caught_up
            && self.parcels.is_empty()
            && self.launches.is_empty()
    }
}

/// A total, and the time of its last change.
pub type Total = (Series, Amount, Millis);

/// A total before and after a commit.
pub type Movement = (Series, Amount, Amount);

impl State {
    /// Opens or creates the state in this folder. Only a new one takes `count_from`.
    pub fn open(folder: &Path, count_from: Millis, now: Millis) -> Result<Self, Problem> {
        let claim = open::claim(folder)?;
        let database = open::database(folder, count_from, now)?;
        Ok(Self { database, outbox: Outbox::default(), born: open::birth(folder), _claim: claim })
    }

    /// The [`Meta`] of the state in this folder, if there is one. An exporter may be using it.
    pub fn peek(folder: &Path) -> Result<Option<Meta>, Problem> {
        open::read_only(folder)?.map(|database| meta(&database, open::birth(folder))).transpose()
    }

    /// Creates the state, or moves its start up to `now` if nothing has been counted yet. Returns its start.
    pub fn postpone_start(folder: &Path, now: Millis) -> Result<Millis, Problem> {
        let state = Self::open(folder, now, now)?;
        // A start before the creation makes a past of what the first `serve` finds, so it is not shown as a burst.
        state.database.execute(
            "UPDATE meta SET count_from = ?1, created = ?1 + 1
             WHERE count_from <= ?1 AND NOT caught_up AND NOT EXISTS (SELECT * FROM sessions)",
            [now],
        )?;
        Ok(state.meta()?.count_from)
    }

    pub fn meta(&self) -> Result<Meta, Problem> {
        meta(&self.database, self.born)
    }

    fn rows<T>(&self, query: &str, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>, Problem> {
        Ok(self.database.prepare(query)?.query_map([], read)?.collect::<Result<_, _>>()?)
    }

    pub fn finished_logs(&self) -> Result<Vec<(PlaceKey, Stamp)>, Problem> {
        self.rows("SELECT place, stamp FROM finished_logs", |row| {
            Ok((PlaceKey(row.get::<_, i64>(0)? as u64), Stamp(row.get::<_, i64>(1)? as u64)))
        })
    }

    /// The totals that are on show.
    pub fn totals(&self) -> Result<Vec<Total>, Problem> {
        let rows = self.rows("SELECT metric, labels, amount, touched FROM totals WHERE NOT retired", |row| {
            series(row)?.map(|series| Ok((series, from_json(row, 2)?, row.get(3)?))).transpose()
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    pub fn tenures(&self) -> Result<Vec<(Name, Name, Tenure)>, Problem> {
        self.rows("SELECT label, value, first_used, last_used FROM label_values", |row| {
            let name = |index| row.get::<_, String>(index).map(Name::from);
            Ok((name(0)?, name(1)?, Tenure { first: row.get(2)?, last: row.get(3)? }))
        })
    }

    pub fn record(&self, (id, created_at): &(Name, Millis)) -> Result<Option<Record>, Problem> {
        let query = "SELECT counts, latest, delegated_by, delivered FROM sessions WHERE id = ? AND created_at = ?";
        let read = |row: &Row| {
            let mut marks = Marks { latest: row.get(1)?, ..Marks::default() };
            marks.counts.iter_mut().zip(from_json::<Vec<u64>>(row, 0)?).for_each(|(count, stored)| *count = stored);
            Ok(Record { marks, delegated_by: row.get::<_, Option<String>>(2)?.map(Name::from), delivered: row.get(3)? })
        };
        Ok(self.database.prepare_cached(query)?.query_row((id.as_str(), created_at), read).optional()?)
    }

    /// When the last session with this id before `time` was created. A header names its parent by id alone.
    pub fn created_before(&self, id: &str, time: Millis) -> Result<Option<Millis>, Problem> {
        let query = "SELECT max(created_at) FROM sessions WHERE id = ? AND created_at <= ?";
        Ok(self.database.prepare_cached(query)?.query_row((id, time), |row| row.get(0))?)
    }

    /// Writes all of it or none of it.
    pub fn commit(&mut self, entries: &Entries, progress: &Progress, now: Millis) -> Result<Vec<Movement>, Problem> {
        let transaction = self.database.transaction()?;
        let is_restored = meta(&transaction, self.born)?.is_restored;
        write_progress(&transaction, progress)?;
        if is_restored && progress.caught_up {
            transaction.execute("UPDATE meta SET born = ?", [self.born])?;
            transaction.execute("DELETE FROM introductions", [])?;
        }
        progress.launches.iter().try_for_each(|launch| launch.write(&transaction, now))?;
        let evicted = self.outbox.queue(&transaction, &progress.parcels, now)?;

        // A past that is read in one go is shown whole, and not from 0.
        let Meta { count_from, created, caught_up, .. } = meta(&transaction, self.born)?;
        let starts_at_zero = !is_restored && (caught_up || count_from >= created);
        let audience = if starts_at_zero { self.outbox.metric_destinations() } else { Vec::new() };
        let mut movements = write_entries(&transaction, entries, &audience, now)?;
        movements.extend(write_entries(&transaction, &evicted, &audience, now)?);
        transaction.commit()?;
        Ok(movements)
    }
}

impl Drop for State {
    /// After a clean stop, the database is whole, and no journal is left to be laid over a restored backup.
    fn drop(&mut self) {
        let _ = self.database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    }
}

fn meta(database: &Connection, born: i64) -> Result<Meta, Problem> {
    let read = |row: &Row| {
        Ok(Meta { count_from: row.get(0)?, created: row.get(1)?, caught_up: row.get(2)?, is_restored: row.get(3)? })
    };
    Ok(database.query_row("SELECT count_from, created, caught_up, born != ? FROM meta", [born], read)?)
}

/// The series that a row starts with, unless its metric is unknown.
fn series(row: &Row) -> rusqlite::Result<Option<Series>> {
    by_name(row.get_ref(0)?.as_str()?).map(|metric| Ok(Series { metric, labels: from_json(row, 1)? })).transpose()
}

fn write_progress(transaction: &Transaction, progress: &Progress) -> rusqlite::Result<()> {
    let mut write = transaction.prepare_cached("REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)")?;
    for ((id, created_at), Record { marks, delegated_by, delivered }) in &progress.records {
        write.execute((
            id.as_str(),
            created_at,
            delegated_by.as_deref(),
            to_json(&marks.counts),
            marks.latest,
            delivered,
        ))?;
    }
    for (&PlaceKey(place), stamp) in &progress.finished_logs {
        match *stamp {
            Some(Stamp(stamp)) => transaction
                .prepare_cached("REPLACE INTO finished_logs VALUES (?, ?)")?
                .execute([place as i64, stamp as i64]),
            None => transaction.prepare_cached("DELETE FROM finished_logs WHERE place = ?")?.execute([place as i64]),
        }?;
    }
    if progress.caught_up {
        transaction.execute("UPDATE meta SET caught_up = 1", [])?;
    }
    Ok(())
}

/// A series that comes on show is to be introduced to the `audience`.
fn write_entries(
    transaction: &Transaction,
    entries: &Entries,
    audience: &[Destination],
    now: Millis,
) -> rusqlite::Result<Vec<Movement>> {
    let mut read = transaction.prepare_cached("SELECT amount, retired FROM totals WHERE metric = ? AND labels = ?")?;
    let mut write = transaction.prepare_cached("REPLACE INTO totals VALUES (?, ?, ?, ?, 0)")?;
    let mut movements = Vec::with_capacity(entries.additions.len());
    for (series, addition) in &entries.additions {
        let (metric, labels) = (series.metric.name, to_json(&series.labels));
        let found = read.query_row((metric, &labels), |row| Ok((from_json(row, 0)?, row.get(1)?))).optional()?;
        let (before, is_new) = found.unwrap_or((Amount::default(), true));
        for destination in audience.iter().filter(|destination| is_new && destination.takes(series.metric)) {
            let mut introduce =
                transaction.prepare_cached("INSERT OR IGNORE INTO introductions VALUES (?, ?, ?, ?)")?;
            introduce.execute((metric, &labels, destination.name(), to_json(&before)))?;
        }
        let mut after = before.clone();
        after.add(addition);
        write.execute((metric, &labels, to_json(&after), now))?;
        movements.push((series.clone(), before, after));
    }

    let mut retire =
        transaction.prepare_cached("UPDATE totals SET retired = 1, touched = ? WHERE metric = ? AND labels = ?")?;
    for series in &entries.retired {
        let (metric, labels) = (series.metric.name, to_json(&series.labels));
        retire.execute((now, metric, &labels))?;
        transaction
            .prepare_cached("DELETE FROM introductions WHERE metric = ? AND labels = ?")?
            .execute((metric, &labels))?;
    }
    for ((label, value), tenure) in &entries.tenures {
        let (label, value) = (*label, value.as_str());
        match tenure {
            Some(Tenure { first, last }) => transaction
                .prepare_cached("REPLACE INTO label_values VALUES (?, ?, ?, ?)")?
                .execute((label, value, first, last)),
            None => transaction.execute("DELETE FROM label_values WHERE label = ? AND value = ?", (label, value)),
        }?;
    }
    if !entries.retired.is_empty() {
        transaction.execute("DELETE FROM totals WHERE retired AND touched < ?", [now - KEEP_RETIRED_FOR])?;
    }
    Ok(movements)
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("numbers, strings and lists have a JSON form")
}

fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into()))
}
