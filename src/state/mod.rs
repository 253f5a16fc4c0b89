//! What has been counted, in an SQLite database. It holds no fold state: the log is the checkpoint.

mod marks;
mod open;

use std::fs::File;
use std::path::Path;

use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, Row, Transaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use marks::Marks;
pub use open::{Error, Problem};

use crate::event::{Millis, Name};
use crate::metrics::{Amount, Entries, Series, Tenure, catalog};
use crate::source::{PlaceKey, Stamp};

/// How long the total of a series that is no longer shown is kept, in case it returns.
const KEEP_RETIRED_FOR: Millis = 90 * 24 * 3_600_000;

/// The state of one exporter.
pub struct State {
    database: Connection,
    _claim: File,
}

/// What a state says about itself.
#[derive(Debug, Clone, Copy)]
pub struct Meta {
    pub count_from: Millis,
    pub created: Millis,
    pub caught_up: bool,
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
    pub records: HashMap<(Name, Millis), Record>,
    /// `None` for a log that is gone.
    pub finished_logs: HashMap<PlaceKey, Option<Stamp>>,
    pub caught_up: bool,
}

impl Progress {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.finished_logs.is_empty() && !self.caught_up
    }
}

/// A total before and after a commit.
pub type Movement = (Series, Amount, Amount);

impl State {
    /// Opens or creates the state in this folder. Only a new one takes `count_from`.
    pub fn open(folder: &Path, count_from: Millis, now: Millis) -> Result<Self, Problem> {
        let claim = open::claim(folder)?;
        Ok(Self { database: open::database(folder, count_from, now)?, _claim: claim })
    }

    /// The [`Meta`] of the state in this folder, if there is one. An exporter may be using it.
    pub fn peek(folder: &Path) -> Result<Option<Meta>, Problem> {
        open::read_only(folder)?.as_ref().map(meta).transpose()
    }

    pub fn meta(&self) -> Result<Meta, Problem> {
        meta(&self.database)
    }

    fn rows<T>(&self, query: &str, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>, Problem> {
        Ok(self.database.prepare(query)?.query_map([], read)?.collect::<Result<_, _>>()?)
    }

    pub fn finished_logs(&self) -> Result<Vec<(PlaceKey, Stamp)>, Problem> {
        self.rows("SELECT place, stamp FROM finished_logs", |row| {
            Ok((PlaceKey(row.get::<_, i64>(0)? as u64), Stamp(row.get::<_, i64>(1)? as u64)))
        })
    }

    /// The totals that are on show, each with the time of its last change.
    pub fn totals(&self) -> Result<Vec<(Series, Amount, Millis)>, Problem> {
        let rows = self.rows("SELECT metric, labels, amount, touched FROM totals WHERE NOT retired", |row| {
            let name = row.get_ref(0)?.as_str()?;
            let Some(metric) = catalog::ALL.iter().find(|metric| metric.name == name) else { return Ok(None) };
            Ok(Some((Series { metric, labels: from_json(row, 1)? }, from_json(row, 2)?, row.get(3)?)))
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
        write_progress(&transaction, progress)?;
        let movements = write_entries(&transaction, entries, now)?;
        transaction.commit()?;
        Ok(movements)
    }
}

fn meta(database: &Connection) -> Result<Meta, Problem> {
    let read = |row: &Row| Ok(Meta { count_from: row.get(0)?, created: row.get(1)?, caught_up: row.get(2)? });
    Ok(database.query_row("SELECT count_from, created, caught_up FROM meta", [], read)?)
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

fn write_entries(transaction: &Transaction, entries: &Entries, now: Millis) -> rusqlite::Result<Vec<Movement>> {
    let mut read = transaction.prepare_cached("SELECT amount FROM totals WHERE metric = ? AND labels = ?")?;
    let mut write = transaction.prepare_cached("REPLACE INTO totals VALUES (?, ?, ?, ?, 0)")?;
    let mut movements = Vec::with_capacity(entries.additions.len());
    for (series, addition) in &entries.additions {
        let (metric, labels) = (series.metric.name, to_json(&series.labels));
        let before: Amount = read.query_row((metric, &labels), |row| from_json(row, 0)).optional()?.unwrap_or_default();
        let mut after = before.clone();
        after.add(addition);
        write.execute((metric, &labels, to_json(&after), now))?;
        movements.push((series.clone(), before, after));
    }

    let mut retire =
        transaction.prepare_cached("UPDATE totals SET retired = 1, touched = ? WHERE metric = ? AND labels = ?")?;
    for series in &entries.retired {
        retire.execute((now, series.metric.name, to_json(&series.labels)))?;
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
