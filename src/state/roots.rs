//! The table that says from which time `serve` counts the sessions under each root of a store.

use std::ops::RangeInclusive;
use std::path::Path;

use rusqlite::{Connection, OptionalExtension};

use super::rows::{all_rows, execute};
use crate::model::Millis;
use crate::tail::PathKey;

/// The first format that has this table.
pub const SINCE_FORMAT: i32 = 3;

/// The earliest time that `of_root` gives for this path or a folder above it.
pub fn earliest_above<E>(
    path: &Path,
    of_root: impl Fn(PathKey) -> Result<Option<Millis>, E>,
) -> Result<Option<Millis>, E> {
    let times = path.ancestors().map(|folder| of_root(PathKey::of(folder))).collect::<Result<Vec<_>, E>>()?;
    Ok(times.into_iter().flatten().min())
}

pub fn read(database: &Connection, PathKey(key): PathKey) -> rusqlite::Result<Option<Millis>> {
    let mut query = database.prepare_cached("SELECT count_from FROM roots WHERE place = ?")?;
    query.query_row([key as i64], |row| row.get(0)).optional()
}

pub fn read_all(database: &Connection) -> rusqlite::Result<Vec<(PathKey, Millis)>> {
    all_rows(database, "SELECT place, count_from FROM roots", [], |row| {
        Ok((PathKey(row.get::<_, i64>(0)? as u64), row.get(1)?))
    })
}

pub fn write(database: &Connection, PathKey(key): PathKey, count_from: Millis) -> rusqlite::Result<()> {
    execute(database, "REPLACE INTO roots VALUES (?, ?)", (key as i64, count_from))
}

pub fn last_look(database: &Connection) -> rusqlite::Result<Option<Millis>> {
    database.prepare_cached("SELECT last_look FROM meta")?.query_row([], |row| row.get(0))
}

/// Moves the times in this range, from which roots and sessions are counted, to its start.
pub fn move_back(database: &Connection, times: &RangeInclusive<Millis>) -> rusqlite::Result<()> {
    for table in ["roots", "sessions"] {
        let statement = format!("UPDATE {table} SET count_from = ?1 WHERE count_from BETWEEN ?1 AND ?2");
        database.execute(&statement, [times.start(), times.end()])?;
    }
    Ok(())
}
