//! The table of sessions. Its rows outlive their logs, so that a log that is restored is not counted again.

use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, Row};

use super::rows::{execute, from_json, session_key, to_json};
use crate::fold;
use crate::model::{Millis, Name, SessionKey};
use crate::session::{Marks, Relative};

/// What is kept of a session.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SessionRecord {
    pub marks: Marks,
    /// `serve` counts the facts from this time on. Earlier facts belong to `backfill`.
    pub count_from: Millis,
    /// The id of a subagent's parent.
    pub delegated_by: Option<Name>,
    /// Whether another session had its id first.
    pub is_namesake: bool,
}

impl SessionRecord {
    /// The value of the `session` label.
    pub fn label(&self, key: &SessionKey) -> Name {
        if self.is_namesake { key.dated_label() } else { key.label() }
    }
}

pub fn read(database: &Connection, key: &SessionKey) -> rusqlite::Result<Option<SessionRecord>> {
    let query =
        "SELECT fold_version, ordinals, latest, counted_before, delegated_by, is_namesake, count_from, stretches
                 FROM sessions WHERE agent = ? AND id = ? AND created_at = ?";
    let read = |row: &Row| {
        let mut marks = Marks {
            latest: row.get(2)?,
            counted_before: row.get(3)?,
            stretches: from_json(row, 7)?,
            ..Marks::default()
        };
        for (ordinal, stored) in marks.ordinals.iter_mut().zip(from_json::<Vec<u64>>(row, 1)?) {
            *ordinal = stored;
        }
        if row.get::<_, u32>(0)? != fold::VERSION {
            marks.adopt();
        }
        let delegated_by = row.get::<_, Option<String>>(4)?.map(Name::from);
        Ok(SessionRecord { marks, delegated_by, is_namesake: row.get(5)?, count_from: row.get(6)? })
    };
    database.prepare_cached(query)?.query_row((key.agent.into_str(), key.id.as_str(), key.created_at), read).optional()
}

pub fn write(database: &Connection, key: &SessionKey, record: &SessionRecord) -> rusqlite::Result<()> {
    let SessionRecord { marks, delegated_by, is_namesake, count_from } = record;
    let row = (
        key.agent.into_str(),
        key.id.as_str(),
        key.created_at,
        delegated_by.as_deref(),
        fold::VERSION,
        to_json(&marks.ordinals),
        marks.latest,
        marks.counted_before,
        count_from,
        is_namesake,
        to_json(&marks.stretches),
    );
    execute(database, "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
}

/// The session with the greatest of these keys.
pub fn last_among(database: &Connection, keys: RangeInclusive<SessionKey>) -> rusqlite::Result<Option<Relative>> {
    let query = "SELECT agent, id, created_at, delegated_by FROM sessions
                 WHERE (agent, id, created_at) BETWEEN (?, ?, ?) AND (?, ?, ?)
                 ORDER BY agent DESC, id DESC, created_at DESC LIMIT 1";
    let (first, last) = keys.into_inner();
    let bounds = (
        first.agent.into_str(),
        first.id.as_str(),
        first.created_at,
        last.agent.into_str(),
        last.id.as_str(),
        last.created_at,
    );
    let read = |row: &Row| {
        Ok(Relative { key: session_key(row)?, delegated_by: row.get::<_, Option<String>>(3)?.map(Name::from) })
    };
    database.prepare_cached(query)?.query_row(bounds, read).optional()
}
