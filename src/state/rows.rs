//! How values are stored in columns.

use rusqlite::types::Type;
use rusqlite::{Connection, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::metrics::{Series, Value, by_name};
use crate::model::{Name, SessionKey};

pub fn all_rows<T>(
    database: &Connection,
    query: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    database.prepare_cached(query)?.query_map(parameters, read)?.collect()
}

pub fn execute(database: &Connection, statement: &str, parameters: impl Params) -> rusqlite::Result<()> {
    database.prepare_cached(statement)?.execute(parameters).map(drop)
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("numbers, strings and lists have a JSON form")
}

pub fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| invalid(column, error))
}

fn invalid(column: usize, error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
}

pub fn name(row: &Row, column: usize) -> rusqlite::Result<Name> {
    Ok(row.get_ref(column)?.as_str()?.into())
}

/// Reads a row that starts with the columns `agent, id, created_at`.
pub fn session_key(row: &Row) -> rusqlite::Result<SessionKey> {
    let agent = name(row, 0)?.parse().map_err(|error| invalid(0, error))?;
    Ok(SessionKey { agent, id: name(row, 1)?, created_at: row.get(2)? })
}

/// Reads a row that starts with the columns `metric, labels, amount`. `None` for a metric that this build lacks.
pub fn series_value(row: &Row) -> rusqlite::Result<Option<(Series, Value)>> {
    let Some(metric) = by_name(row.get_ref(0)?.as_str()?) else { return Ok(None) };
    Ok(Some((Series { metric, labels: from_json(row, 1)? }, from_json(row, 2)?)))
}
