//! The tables of what scrapers had yet to see at a clean stop. The next start shows it.

use rusqlite::Connection;

use super::rows::{all_rows, execute, from_json, series_value, session_key, to_json};
use crate::metrics::{RequestSamples, Series, Value};
use crate::model::SessionKey;

pub fn write(
    database: &Connection,
    first_samples: &[(Series, Value)],
    requests: &[(SessionKey, RequestSamples)],
) -> rusqlite::Result<()> {
    for (series, value) in first_samples {
        let row = (series.metric.name, to_json(&series.labels), to_json(value));
        execute(database, "INSERT INTO unseen_starts VALUES (?, ?, ?)", row)?;
    }
    execute(database, "DELETE FROM unseen_requests", [])?;
    for (key, request) in requests {
        let row = (key.id.as_str(), key.created_at, request.time, to_json(request), key.agent.into_str());
        execute(database, "INSERT INTO unseen_requests VALUES (?, ?, ?, ?, ?)", row)?;
    }
    Ok(())
}

/// Gives the first samples once. Showing one again after its total would be a step back, so they are removed first.
pub fn take_first_samples(database: &Connection) -> rusqlite::Result<Vec<(Series, Value)>> {
    let rows = all_rows(database, "SELECT metric, labels, amount FROM unseen_starts", [], series_value)?;
    if !rows.is_empty() {
        execute(database, "DELETE FROM unseen_starts", [])?;
    }
    Ok(rows.into_iter().flatten().collect())
}

/// The requests that have not been delivered since, in order of time.
pub fn requests(database: &Connection) -> rusqlite::Result<Vec<(SessionKey, RequestSamples)>> {
    let query = "SELECT agent, id, created_at, samples FROM unseen_requests JOIN sessions USING (agent, id, created_at)
                 WHERE time > delivered ORDER BY time";
    all_rows(database, query, [], |row| Ok((session_key(row)?, from_json(row, 3)?)))
}
