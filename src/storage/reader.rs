//! Reads a state beside its writer.

use std::path::Path;

use foldhash::HashMap;
use rusqlite::Connection;

use super::error::Error;
use super::meta::Meta;
use super::outbox::{self, QueuedBatch};
use super::{open, spawns, totals};
use crate::metrics::{Series, Value};
use crate::model::{Destination, Queue};
use crate::session::{Subagent, SubagentSpawn};

/// A connection that cannot write. It sees what has been committed.
pub struct StateReader {
    database: Connection,
    born: i64,
}

impl StateReader {
    /// `None` if the folder has no state. A state in an older format gives only its [`Meta`].
    pub fn open(folder: &Path) -> Result<Option<Self>, Error> {
        Ok(open::read_only(folder)?.map(|database| Self { database, born: open::birth(folder) }))
    }

    pub fn meta(&self) -> Result<Meta, Error> {
        Ok(Meta::read(&self.database, self.born)?)
    }

    /// See [`outbox::page`].
    pub fn queued(&self, queue: Queue, after: i64, max_bytes: usize) -> Result<Vec<QueuedBatch>, Error> {
        Ok(outbox::page(&self.database, queue, after, max_bytes)?)
    }

    /// See [`totals::unsent_starts`].
    pub fn unsent_starts(&self, destination: Destination) -> Result<HashMap<Series, Value>, Error> {
        Ok(totals::unsent_starts(&self.database, destination)?)
    }

    /// See [`Subagent::spawn_chain`].
    pub fn spawn_chain(&self, subagent: &Subagent) -> Result<Vec<SubagentSpawn>, Error> {
        Ok(subagent.spawn_chain(|parent| spawns::read(&self.database, parent))?)
    }
}
