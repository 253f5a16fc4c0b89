//! What a state says about itself.

use rusqlite::{Connection, Row};

use super::rows::name;
use crate::model::{Millis, Name};

#[derive(Debug, Clone)]
pub struct Meta {
    pub id: Name,
    pub count_from: Millis,
    pub created: Millis,
    /// Whether the stores have been read to their end once.
    pub caught_up: bool,
    /// It is a copy that has yet to catch up. Servers may know a series that is new to it, so none may start at 0.
    pub is_restored: bool,
}

impl Meta {
    /// `born` is when the database's file was made.
    pub(super) fn read(database: &Connection, born: i64) -> rusqlite::Result<Self> {
        let read = |row: &Row| {
            Ok(Self {
                id: name(row, 0)?,
                count_from: row.get(1)?,
                created: row.get(2)?,
                caught_up: row.get(3)?,
                is_restored: row.get(4)?,
            })
        };
        database
            .prepare_cached("SELECT id, count_from, created, caught_up, born != ? FROM meta")?
            .query_row([born], read)
    }

    /// Whether a new series is pushed at 0 first. A past that is read in one go is not, or it would look like a burst.
    pub(super) fn pushes_series_from_zero(&self) -> bool {
        !self.is_restored && (self.caught_up || self.count_from >= self.created)
    }
}
