//! Reads a state beside its writer.

use std::path::Path;

use rusqlite::Connection;

use super::error::Error;
use super::location::Location;
use super::meta::Meta;
use super::outbox::{self, QueuedBatch};
use super::{open, roots, sessions, spawns};
use crate::model::{Millis, Name, Queue, SessionKey};
use crate::session::{Subagent, SubagentSpawn};

/// A connection that cannot write. It sees what has been committed.
pub struct StateReader {
    database: Connection,
    location: Location,
}

impl StateReader {
    /// `None` if the folder has no state. A state in an older format gives only its [`Meta`].
    pub fn open(folder: &Path) -> Result<Option<Self>, Error> {
        Ok(open::read_only(folder)?.map(|database| Self { database, location: Location::of(folder) }))
    }

    /// See [`open::verify`].
    pub fn verify(&self) -> Result<(), Error> {
        open::verify(&self.database)
    }

    pub fn meta(&self) -> Result<Meta, Error> {
        Ok(Meta::read(&self.database, self.location)?)
    }

    /// From which time `serve` counts the session in this log. Earlier facts belong to `backfill`. `None` if `serve`
    /// has not met the log's store yet.
    ///
    /// Until `serve` has named its stores, the answer is the state's start, which all of those stores will get.
    pub fn counted_from(&self, key: &SessionKey, log: &Path) -> Result<Option<Millis>, Error> {
        let database = &self.database;
        if open::format_version(database)? < roots::SINCE_FORMAT || roots::last_look(database)?.is_none() {
            return Ok(Some(self.meta()?.count_from));
        }
        match sessions::read(database, key)? {
            Some(session) => Ok(Some(session.count_from)),
            None => Ok(roots::earliest_above(log, |root| roots::read(database, root))?),
        }
    }

    /// The `session` label that `serve` gives this session. `None` if it has met no session with that id.
    pub fn session_label(&self, key: &SessionKey) -> Result<Option<Name>, Error> {
        if open::format_version(&self.database)? < roots::SINCE_FORMAT {
            return Ok(None);
        }
        match sessions::read(&self.database, key)? {
            Some(session) => Ok(Some(session.label(key))),
            None => Ok(sessions::last_among(&self.database, key.with_same_id())?.map(|_| key.dated_label())),
        }
    }

    /// When `serve` last looked for stores. A store that it has not met will count from then, or from a later look.
    pub fn last_look(&self) -> Result<Option<Millis>, Error> {
        let has_roots = open::format_version(&self.database)? >= roots::SINCE_FORMAT;
        Ok(if has_roots { roots::last_look(&self.database)? } else { None })
    }

    /// See [`outbox::page`].
    pub fn queued(&self, queue: Queue, after: i64, max_bytes: usize) -> Result<Vec<QueuedBatch>, Error> {
        Ok(outbox::page(&self.database, queue, after, max_bytes)?)
    }

    /// See [`Subagent::spawn_chain`].
    pub fn spawn_chain(&self, subagent: &Subagent) -> Result<Vec<SubagentSpawn>, Error> {
        Ok(subagent.spawn_chain(|parent| spawns::read(&self.database, parent))?)
    }
}
