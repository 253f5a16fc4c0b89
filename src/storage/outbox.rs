//! What is still to be pushed. It is written with the totals, and leaves with the count of what became of it.

use std::collections::VecDeque;

use foldhash::HashMap;
use rusqlite::{OptionalExtension, Transaction};

use super::{Movement, Problem, State, Subagent, from_json, series, to_json, write_entries};
use crate::fold::vocabulary;
use crate::metrics::catalog::{PUSH_DROPPED, PUSH_FAILURES, PUSH_SENT};
use crate::metrics::{Amount, Entries, Metric, Series, genai};
use crate::model::Millis;

vocabulary! {
    /// Where data can be pushed.
    Destination { RemoteWrite = "remote_write", Otlp = "otlp" }
}

impl Destination {
    pub fn takes(self, metric: &Metric) -> bool {
        self == Self::Otlp || !genai::has(metric)
    }
}

vocabulary! {
    /// The kinds of data.
    Signal { Metrics = "metrics", Traces = "traces", Logs = "logs" }
}

vocabulary! {
    /// Why data was given up.
    Loss { Rejected = "rejected", TooOld = "too_old", BacklogFull = "backlog_full" }
}

/// One signal on its way to one destination. Lanes never wait for each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lane {
    pub destination: Destination,
    pub signal: Signal,
}

impl Lane {
    pub fn all() -> impl Iterator<Item = Self> {
        Destination::ALL.into_iter().flat_map(|destination| Signal::ALL.map(|signal| Self { destination, signal }))
    }

    fn names(self) -> [&'static str; 2] {
        [self.destination.name(), self.signal.name()]
    }

    pub fn sent(self) -> Series {
        Series::own(&PUSH_SENT, &self.names())
    }

    pub fn failures(self) -> Series {
        Series::own(&PUSH_FAILURES, &self.names())
    }

    pub fn dropped(self, loss: Loss) -> Series {
        Series::own(&PUSH_DROPPED, &[self.destination.name(), self.signal.name(), loss.name()])
    }
}

impl std::fmt::Display for Lane {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let protocol = if self.destination == Destination::Otlp { "OTLP" } else { "remote write" };
        write!(formatter, "{} by {protocol}", self.signal.name())
    }
}

/// Encoded samples, spans or log records. The bodies of a lane's parcels can be joined into one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Parcel {
    pub items: u32,
    /// The time of the first.
    pub time: Millis,
    /// Set while they have yet to be moved into the trace of this subagent's parent.
    pub subagent: Option<Subagent>,
    pub body: Vec<u8>,
}

impl Parcel {
    /// The memory that it takes.
    pub fn footprint(&self) -> usize {
        size_of::<Self>() + self.body.capacity()
    }
}

/// A parcel in the outbox.
#[derive(Debug)]
pub struct Queued {
    pub id: i64,
    pub since: Millis,
    pub parcel: Parcel,
}

/// What became of a parcel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    /// Accepted, but for so many of its items.
    Sent {
        rejected: u32,
    },
    Dropped(Loss),
}

impl Fate {
    /// What so many items with this fate add to the counters of their lane.
    pub fn counts(self, lane: Lane, items: u32) -> Vec<(Series, u32)> {
        match self {
            Self::Sent { rejected } => vec![(lane.sent(), items - rejected), (lane.dropped(Loss::Rejected), rejected)],
            Self::Dropped(loss) => vec![(lane.dropped(loss), items)],
        }
    }
}

/// What the sender of a lane has to report.
#[derive(Debug, Default)]
pub struct Receipts {
    pub fates: HashMap<i64, Fate>,
    /// Series that have arrived at their starting amount.
    pub introduced: Vec<Series>,
    pub counts: HashMap<Series, Amount>,
}

impl Receipts {
    pub fn count(&mut self, series: Series, count: u32) {
        self.counts.entry(series).or_default().value += f64::from(count);
    }

    pub fn is_empty(&self) -> bool {
        self.fates.is_empty() && self.introduced.is_empty() && self.counts.is_empty()
    }
}

/// The lanes in use, and the most bytes that may wait for each destination.
#[derive(Debug, Default)]
pub struct Outbox {
    pub lanes: Vec<Lane>,
    pub limit: u64,
}

impl Outbox {
    pub(super) fn metric_destinations(&self) -> Vec<Destination> {
        self.lanes.iter().filter(|lane| lane.signal == Signal::Metrics).map(|lane| lane.destination).collect()
    }

    /// Adds these parcels, and removes the oldest beyond the limit. Returns the count of those.
    pub(super) fn queue(
        &self,
        transaction: &Transaction,
        parcels: &VecDeque<(Lane, Parcel)>,
        now: Millis,
    ) -> rusqlite::Result<Entries> {
        let mut evicted = Entries::default();
        for (lane, Parcel { items, time, subagent, body }) in parcels {
            let [destination, signal] = lane.names();
            let mut insert = transaction.prepare_cached("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?;
            insert.execute((destination, signal, now, items, time, subagent.as_ref().map(to_json), body))?;
            while backlog(transaction, lane.destination)? > self.limit
                && let Some((id, lane)) = oldest(transaction, lane.destination)?
            {
                let items = remove(transaction, id)?.unwrap_or(0);
                evicted.additions.entry(lane.dropped(Loss::BacklogFull)).or_default().value += f64::from(items);
            }
        }
        Ok(evicted)
    }
}

fn backlog(database: &rusqlite::Connection, destination: Destination) -> rusqlite::Result<u64> {
    let mut query = database.prepare_cached("SELECT bytes FROM backlogs WHERE destination = ?")?;
    Ok(query.query_row([destination.name()], |row| row.get::<_, i64>(0)).optional()?.unwrap_or(0) as u64)
}

fn oldest(transaction: &Transaction, destination: Destination) -> rusqlite::Result<Option<(i64, Lane)>> {
    let mut query = transaction.prepare_cached("SELECT min(id) FROM outbox WHERE destination = ? AND signal = ?")?;
    let mut firsts = Vec::new();
    for lane in Signal::ALL.map(|signal| Lane { destination, signal }) {
        firsts.extend(query.query_row(lane.names(), |row| row.get::<_, Option<i64>>(0))?.map(|id| (id, lane)));
    }
    Ok(firsts.into_iter().min_by_key(|(id, _)| *id))
}

/// Removes a parcel and returns its number of items, if it was still there.
fn remove(transaction: &Transaction, id: i64) -> rusqlite::Result<Option<u32>> {
    let mut remove = transaction.prepare_cached("DELETE FROM outbox WHERE id = ? RETURNING items")?;
    remove.query_row([id], |row| row.get(0)).optional()
}

impl State {
    /// The bytes that wait for each destination that is in use or still has some.
    pub fn backlogs(&self) -> Result<HashMap<&'static str, u64>, Problem> {
        let mut backlogs = HashMap::default();
        for destination in Destination::ALL {
            let bytes = backlog(&self.database, destination)?;
            if bytes > 0 || self.outbox.lanes.iter().any(|lane| lane.destination == destination) {
                backlogs.insert(destination.name(), bytes);
            }
        }
        Ok(backlogs)
    }

    /// The id of each of the lane's parcels, and when it was queued.
    pub fn waiting(&self, lane: Lane) -> Result<Vec<(i64, Millis)>, Problem> {
        let mut query = self.database.prepare("SELECT id, queued FROM outbox WHERE destination = ? AND signal = ?")?;
        Ok(query.query_map(lane.names(), |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// The lane's parcels after this id, oldest first, until they have about so many bytes.
    pub fn queued(&self, lane: Lane, after: i64, bytes: usize) -> Result<Vec<Queued>, Problem> {
        let mut query = self.database.prepare_cached(
            "SELECT id, queued, items, time, subagent, body FROM outbox
             WHERE destination = ? AND signal = ? AND id > ? ORDER BY id",
        )?;
        let mut rows = query.query((lane.destination.name(), lane.signal.name(), after))?;
        let (mut found, mut taken) = (Vec::new(), 0);
        while taken < bytes
            && let Some(row) = rows.next()?
        {
            let subagent = row.get::<_, Option<String>>(4)?.map(|_| from_json(row, 4)).transpose()?;
            let parcel = Parcel { items: row.get(2)?, time: row.get(3)?, subagent, body: row.get(5)? };
            taken += parcel.body.len();
            found.push(Queued { id: row.get(0)?, since: row.get(1)?, parcel });
        }
        Ok(found)
    }

    /// The series that this destination has yet to see, each with its starting amount.
    pub fn introductions(&self, destination: Destination) -> Result<HashMap<Series, Amount>, Problem> {
        let mut query =
            self.database.prepare_cached("SELECT metric, labels, amount FROM introductions WHERE destination = ?")?;
        let rows = query.query_map([destination.name()], |row| {
            series(row)?.map(|series| Ok((series, from_json(row, 2)?))).transpose()
        })?;
        Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }

    /// Writes all of it or none of it. A parcel that made room meanwhile has been counted already.
    pub fn settle(&mut self, lane: Lane, receipts: &Receipts, now: Millis) -> Result<Vec<Movement>, Problem> {
        let transaction = self.database.transaction()?;
        let mut entries = Entries { additions: receipts.counts.clone(), ..Entries::default() };
        for (&id, fate) in &receipts.fates {
            for (series, count) in remove(&transaction, id)?.into_iter().flat_map(|items| fate.counts(lane, items)) {
                entries.additions.entry(series).or_default().value += f64::from(count);
            }
        }
        for series in &receipts.introduced {
            let mut forget = transaction
                .prepare_cached("DELETE FROM introductions WHERE metric = ? AND labels = ? AND destination = ?")?;
            forget.execute((series.metric.name, to_json(&series.labels), lane.destination.name()))?;
        }
        let movements = write_entries(&transaction, &entries, &self.outbox.metric_destinations(), now)?;
        transaction.commit()?;
        Ok(movements)
    }
}
