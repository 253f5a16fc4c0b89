//! The tables of totals, of the label values that have a place, and of the first samples that are yet to be pushed.

use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension};

use super::rows::{all_rows, execute, from_json, name, series_value, to_json};
use crate::metrics::{LabelUse, Series, SeriesChanges, Update, Value};
use crate::model::{DAY, Destination, Millis, Name, Queue};

/// How long the total of a series that is no longer shown is kept, in case it returns.
const KEEP_RETIRED_FOR: Millis = 90 * DAY;

#[derive(Debug)]
pub struct StoredTotal {
    pub series: Series,
    pub value: Value,
    pub last_added: Millis,
}

/// The totals that are shown.
pub fn read(database: &Connection) -> rusqlite::Result<Vec<StoredTotal>> {
    let rows = all_rows(database, "SELECT metric, labels, amount, touched FROM totals WHERE NOT retired", [], |row| {
        let last_added = row.get(3)?;
        Ok(series_value(row)?.map(|(series, value)| StoredTotal { series, value, last_added }))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

pub fn label_uses(database: &Connection) -> rusqlite::Result<Vec<(Name, Name, LabelUse)>> {
    all_rows(database, "SELECT label, value, first_used, last_used, is_minor FROM label_values", [], |row| {
        Ok((name(row, 0)?, name(row, 1)?, LabelUse { first: row.get(2)?, last: row.get(3)?, is_minor: row.get(4)? }))
    })
}

/// Adds to a total. If the series was not shown before, these queues are to send its former value first.
pub fn add(
    database: &Connection,
    series: &Series,
    addition: &Value,
    queues: &[Queue],
    now: Millis,
) -> rusqlite::Result<Update> {
    let metric = series.metric.name;
    let labels = to_json(&series.labels);
    let mut read = database.prepare_cached("SELECT amount, retired FROM totals WHERE metric = ? AND labels = ?")?;
    let found = read.query_row((metric, &labels), |row| Ok((from_json(row, 0)?, row.get(1)?))).optional()?;
    let (before, is_new) = found.unwrap_or((Value::default(), true));
    for queue in queues.iter().filter(|queue| is_new && queue.takes(series.metric)) {
        let row = (metric, &labels, queue.destination.into_str(), to_json(&before));
        execute(database, "INSERT OR IGNORE INTO unsent_starts VALUES (?, ?, ?, ?)", row)?;
    }
    let mut after = before.clone();
    after.add(addition);
    execute(database, "REPLACE INTO totals VALUES (?, ?, ?, ?, 0)", (metric, &labels, to_json(&after), now))?;
    Ok(Update { series: series.clone(), before, after })
}

/// Writes which series were retired, and which label values gained or lost a place.
pub fn write_limits(database: &Connection, changes: &SeriesChanges, now: Millis) -> rusqlite::Result<()> {
    for series in &changes.retired {
        let (metric, labels) = (series.metric.name, to_json(&series.labels));
        let retire = "UPDATE totals SET retired = 1, touched = ? WHERE metric = ? AND labels = ?";
        execute(database, retire, (now, metric, &labels))?;
        execute(database, "DELETE FROM unsent_starts WHERE metric = ? AND labels = ?", (metric, &labels))?;
    }
    if !changes.retired.is_empty() {
        execute(database, "DELETE FROM totals WHERE retired AND touched < ?", [now - KEEP_RETIRED_FOR])?;
    }
    for ((label, value), used) in &changes.label_uses {
        let (label, value) = (label.as_str(), value.as_str());
        match used {
            Some(LabelUse { first, last, is_minor }) => execute(
                database,
                "REPLACE INTO label_values VALUES (?, ?, ?, ?, ?)",
                (label, value, first, last, is_minor),
            ),
            None => execute(database, "DELETE FROM label_values WHERE label = ? AND value = ?", (label, value)),
        }?;
    }
    Ok(())
}

/// The series that this destination has yet to see, each with the value that it starts at.
pub fn unsent_starts(database: &Connection, destination: Destination) -> rusqlite::Result<HashMap<Series, Value>> {
    let query = "SELECT metric, labels, amount FROM unsent_starts WHERE destination = ?";
    Ok(all_rows(database, query, [destination.into_str()], series_value)?.into_iter().flatten().collect())
}

pub fn mark_start_sent(database: &Connection, destination: Destination, series: &Series) -> rusqlite::Result<()> {
    let row = (series.metric.name, to_json(&series.labels), destination.into_str());
    execute(database, "DELETE FROM unsent_starts WHERE metric = ? AND labels = ? AND destination = ?", row)
}
