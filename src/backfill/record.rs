//! The record of all runs, and of which server has which. It is an SQLite database beside the state.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};
use rusqlite::{Connection, OptionalExtension, Row};

use super::part::{Part, RunId};
use super::released::{SenderName, ServerKey};
use crate::metrics::{Series, Value, by_name};
use crate::model::{Millis, Name, SessionKey};
use crate::state::{create_folder, private_file};

pub const FILE_NAME: &str = "backfill.db";

const FORMAT_VERSION: i32 = 1;

const SCHEMA: &str = "
    -- The generation counts how often the user has started over.
    CREATE TABLE meta (generation INTEGER NOT NULL);
    INSERT INTO meta VALUES (0);
    CREATE TABLE runs (id INTEGER PRIMARY KEY, label TEXT, earliest INTEGER, until INTEGER, held_by TEXT);
    CREATE TABLE sessions (key TEXT PRIMARY KEY, parts TEXT) WITHOUT ROWID;
    CREATE TABLE series (id INTEGER PRIMARY KEY, run INTEGER, metric TEXT, labels TEXT, UNIQUE (run, metric, labels));
    -- A series may have several rows for a day. Each is a compressed list of times and amounts.
    CREATE TABLE gains (series INTEGER, day INTEGER, list BLOB);
    CREATE INDEX gains_in_order ON gains (series, day);
    -- The servers that may hold counters.
    CREATE TABLE servers (key INTEGER PRIMARY KEY, job TEXT, instance TEXT, generation INTEGER);
    -- The times of a run that a server has taken in full.
    CREATE TABLE deliveries (server INTEGER, run INTEGER, since INTEGER, until INTEGER, UNIQUE (server, run, since, until));
";

/// What a series gained, with the time of the sample that first shows it.
pub type Gain = (Millis, Value);

/// The facts that one backfill was the first to count. A run never changes.
#[derive(Debug, Clone)]
pub struct Run {
    pub id: RunId,
    /// The value of the label that sets its series apart. It is a hash of what the run holds.
    pub label: Name,
    /// From the first fact to where the counters end.
    pub times: Range<Millis>,
    /// The servers to which an earlier version has sent the same facts.
    pub held_by: Vec<ServerKey>,
}

pub struct Record {
    database: Connection,
    _lock: File,
}

impl Record {
    /// Waits for any other backfill with this folder. Nothing is changed before [`Self::commit`].
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(FILE_NAME);
        let open = || {
            create_folder(folder)?;
            let lock = private_file(&folder.join("backfill.lock"))?;
            if lock.try_lock().is_err() {
                tracing::info!("waiting for another backfill with the state in {}", folder.display());
                lock.lock()?;
            }
            private_file(&path)?;
            let database = Connection::open(&path)?;
            // A container may have no temporary folder. No query here needs to sort.
            database.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA fullfsync = ON; BEGIN IMMEDIATE")?;
            let version: i32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(version <= FORMAT_VERSION, "it has format {version}, from a newer dsh-exporter. Run that version");
            if version == 0 {
                database.execute_batch(SCHEMA)?;
                database.pragma_update(None, "user_version", FORMAT_VERSION)?;
            }
            Ok(Self { database, _lock: lock })
        };
        open().with_context(|| format!("cannot use {}", path.display()))
    }

    /// Makes all changes so far durable. Later changes take effect at once.
    pub fn commit(&self) -> anyhow::Result<()> {
        self.database.execute_batch("COMMIT").with_context(|| format!("cannot write {FILE_NAME}"))
    }

    pub fn generation(&self) -> rusqlite::Result<i64> {
        self.database.query_row("SELECT generation FROM meta", [], |row| row.get(0))
    }

    /// Forgets every run. The servers that hold any are then of an earlier generation.
    pub fn start_over(&self) -> rusqlite::Result<()> {
        self.database.execute_batch(
            "DELETE FROM runs; DELETE FROM sessions; DELETE FROM series; DELETE FROM gains; DELETE FROM deliveries;
             UPDATE meta SET generation = generation + 1",
        )
    }

    /// In order of id.
    pub fn runs(&self) -> anyhow::Result<Vec<Run>> {
        let read = |row: &Row| {
            let label: String = row.get(1)?;
            let held_by = serde_json::from_str(row.get_ref(4)?.as_str()?)?;
            Ok(Run { id: row.get(0)?, label: label.into(), times: row.get(2)?..row.get(3)?, held_by })
        };
        self.database.prepare("SELECT * FROM runs ORDER BY id")?.query_and_then([], read)?.collect()
    }

    pub fn add_run(&self, run: &Run) -> anyhow::Result<()> {
        let row = (run.id, run.label.as_str(), run.times.start, run.times.end, serde_json::to_string(&run.held_by)?);
        self.database.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", row)?;
        Ok(())
    }

    pub fn parts(&self, session: &SessionKey) -> anyhow::Result<Vec<Part>> {
        let mut query = self.database.prepare_cached("SELECT parts FROM sessions WHERE key = ?")?;
        let parts: Option<String> = query.query_row([serde_json::to_string(session)?], |row| row.get(0)).optional()?;
        Ok(parts.map(|parts| serde_json::from_str(&parts)).transpose()?.unwrap_or_default())
    }

    pub fn set_parts(&self, session: &SessionKey, parts: &[Part]) -> anyhow::Result<()> {
        let row = (serde_json::to_string(session)?, serde_json::to_string(parts)?);
        self.database.prepare_cached("REPLACE INTO sessions VALUES (?, ?)")?.execute(row)?;
        Ok(())
    }

    /// The id of a run's series. The series is added if it is new.
    pub fn series_id(&self, run: RunId, series: &Series) -> anyhow::Result<i64> {
        let query = "INSERT INTO series VALUES (NULL, ?, ?, ?) ON CONFLICT DO UPDATE SET run = run RETURNING id";
        let key = (run, series.metric.name, serde_json::to_string(&series.labels)?);
        Ok(self.database.prepare_cached(query)?.query_row(key, |row| row.get(0))?)
    }

    /// The series of a run, with their ids. Those of a metric that this version lacks are left out.
    pub fn series(&self, run: RunId) -> anyhow::Result<Vec<(i64, Series)>> {
        let read = |row: &Row| {
            let Some(metric) = by_name(row.get_ref(1)?.as_str()?) else { return Ok(None) };
            Ok(Some((row.get(0)?, Series { metric, labels: serde_json::from_str(row.get_ref(2)?.as_str()?)? })))
        };
        let mut query = self.database.prepare("SELECT id, metric, labels FROM series WHERE run = ? ORDER BY id")?;
        query.query_and_then([run], read)?.filter_map(Result::transpose).collect()
    }

    pub fn add_gains(&self, series: i64, day: i64, gains: &[Gain]) -> anyhow::Result<()> {
        let list = snap::raw::Encoder::new().compress_vec(&serde_json::to_vec(gains)?)?;
        self.database.prepare_cached("INSERT INTO gains VALUES (?, ?, ?)")?.execute((series, day, list))?;
        Ok(())
    }

    /// Gives `take` the gains of a series, a day at a time, in no order within the day.
    pub fn for_each_day(
        &self,
        series: i64,
        mut take: impl FnMut(Vec<Gain>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut query =
            self.database.prepare_cached("SELECT day, list FROM gains WHERE series = ? ORDER BY day, rowid")?;
        let mut rows = query.query([series])?;
        let mut gains = Vec::new();
        let mut current_day = None;
        while let Some(row) = rows.next()? {
            let day: i64 = row.get(0)?;
            if current_day.replace(day).is_some_and(|previous| previous != day) {
                take(std::mem::take(&mut gains))?;
            }
            let list = snap::raw::Decoder::new().decompress_vec(row.get_ref(1)?.as_blob()?)?;
            gains.extend(serde_json::from_slice::<Vec<Gain>>(&list)?);
        }
        take(gains)
    }

    /// As whom, and in which generation, counters went to a server.
    pub fn server(&self, key: ServerKey) -> rusqlite::Result<Option<(SenderName, i64)>> {
        let read = |row: &Row| Ok(((row.get(0)?, row.get(1)?), row.get(2)?));
        self.database.query_row("SELECT job, instance, generation FROM servers WHERE key = ?", [key], read).optional()
    }

    pub fn add_server(&self, key: ServerKey, (job, instance): &SenderName) -> rusqlite::Result<()> {
        self.database.execute("REPLACE INTO servers SELECT ?, ?, ?, generation FROM meta", (key, job, instance))?;
        Ok(())
    }

    /// Notes that a server holds nothing.
    pub fn forget_server(&self, key: ServerKey) -> rusqlite::Result<()> {
        self.database.execute("DELETE FROM servers WHERE key = ?", [key])?;
        self.database.execute("DELETE FROM deliveries WHERE server = ?", [key])?;
        Ok(())
    }

    pub fn is_delivered(&self, server: ServerKey, run: RunId, times: &Range<Millis>) -> rusqlite::Result<bool> {
        let query = "SELECT * FROM deliveries WHERE server = ? AND run = ? AND since <= ? AND until >= ?";
        self.database.prepare_cached(query)?.exists((server, run, times.start, times.end))
    }

    pub fn add_delivery(&self, server: ServerKey, run: RunId, times: &Range<Millis>) -> rusqlite::Result<()> {
        self.database.execute("REPLACE INTO deliveries VALUES (?, ?, ?, ?)", (server, run, times.start, times.end))?;
        Ok(())
    }
}
