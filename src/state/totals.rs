//! The tables of totals with their first samples, and of the label values that the limiter has admitted.

use rusqlite::{Connection, OptionalExtension};

use super::rows::{all_rows, execute, from_json, name, series_value, to_json};
use crate::metrics::{Consumer, Consumers, FirstSample, LabelUse, Series, SeriesChanges, Total, Value};
use crate::model::{DAY, Millis, Name};

/// How long the total of a series that is no longer shown is kept, in case it returns.
const KEEP_RETIRED_FOR: Millis = 90 * DAY;

/// The totals that are shown, each with the time at which it was last added to.
pub fn read(database: &Connection) -> rusqlite::Result<Vec<(Total, Millis)>> {
    let query = "SELECT metric, labels, amount, touched, first_amount, awaited_by, baseline
                 FROM totals WHERE NOT retired";
    let rows = all_rows(database, query, [], |row| {
        let Some((series, value)) = series_value(row)? else { return Ok(None) };
        let awaited_by = Consumers(row.get(5)?);
        let first_sample =
            if awaited_by.is_empty() { None } else { Some(FirstSample { value: from_json(row, 4)?, awaited_by }) };
        Ok(Some((Total { series, value, baseline: from_json(row, 6)?, first_sample }, row.get(3)?)))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

pub fn label_uses(database: &Connection) -> rusqlite::Result<Vec<(Name, Name, LabelUse)>> {
    all_rows(database, "SELECT label, value, first_used, last_used, is_minor FROM label_values", [], |row| {
        Ok((name(row, 0)?, name(row, 1)?, LabelUse { first: row.get(2)?, last: row.get(3)?, is_minor: row.get(4)? }))
    })
}

/// Adds to a total. A series that was not shown before starts at its former value, which these consumers are to get.
pub fn add(
    database: &Connection,
    series: &Series,
    addition: &Value,
    consumers: &[Consumer],
    now: Millis,
) -> rusqlite::Result<Total> {
    let (metric, labels) = (series.metric.name, to_json(&series.labels));
    let mut read =
        database.prepare_cached("SELECT amount, baseline, retired FROM totals WHERE metric = ? AND labels = ?")?;
    let found = read
        .query_row((metric, &labels), |row| Ok((from_json(row, 0)?, from_json(row, 1)?, row.get(2)?)))
        .optional()?;
    let (before, baseline, is_new) = found.unwrap_or((Value::default(), Value::default(), true));
    let mut value = before.clone();
    value.add(addition);
    let write = "INSERT INTO totals (metric, labels, amount, touched, retired) VALUES (?1, ?2, ?3, ?4, 0)
                 ON CONFLICT DO UPDATE SET amount = ?3, touched = ?4, retired = 0";
    execute(database, write, (metric, &labels, to_json(&value), now))?;
    let first_sample = is_new.then(|| start_at(database, series, before, consumers)).transpose()?;
    Ok(Total { series: series.clone(), value, baseline, first_sample })
}

/// Makes every series start anew, at its total.
pub fn start_at_totals(database: &Connection, consumers: &[Consumer]) -> rusqlite::Result<()> {
    for (Total { series, value, .. }, _) in read(database)? {
        start_at(database, &series, value, consumers)?;
    }
    Ok(())
}

/// Makes each total the baseline of its series. That includes retired series, since they may return.
pub fn set_baselines(database: &Connection) -> rusqlite::Result<()> {
    execute(database, "UPDATE totals SET baseline = amount", [])
}

fn start_at(
    database: &Connection,
    series: &Series,
    value: Value,
    consumers: &[Consumer],
) -> rusqlite::Result<FirstSample> {
    let awaited_by = Consumers::of(series, consumers);
    let row = (to_json(&value), awaited_by.0, series.metric.name, to_json(&series.labels));
    execute(database, "UPDATE totals SET first_amount = ?, awaited_by = ? WHERE metric = ? AND labels = ?", row)?;
    Ok(FirstSample { value, awaited_by })
}

/// Notes that a consumer has got the first sample of a series.
pub fn end_first_sample(database: &Connection, series: &Series, consumer: Consumer) -> rusqlite::Result<()> {
    let row = (consumer.bit(), series.metric.name, to_json(&series.labels));
    execute(database, "UPDATE totals SET awaited_by = awaited_by & ~? WHERE metric = ? AND labels = ?", row)
}

/// Writes which series were retired, and which label values were admitted or evicted.
pub fn write_limits(database: &Connection, changes: &SeriesChanges, now: Millis) -> rusqlite::Result<()> {
    for series in &changes.retired {
        let (metric, labels) = (series.metric.name, to_json(&series.labels));
        let retire = "UPDATE totals SET retired = 1, touched = ? WHERE metric = ? AND labels = ?";
        execute(database, retire, (now, metric, &labels))?;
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
