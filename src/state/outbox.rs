//! The table of batches that are still to be pushed. A batch enters with the totals of its facts, and leaves with the
//! count of what became of it.

use rusqlite::{Connection, OptionalExtension};
use strum::VariantArray;

use super::rows::{all_rows, execute, from_json, to_json};
use crate::encode::Batch;
use crate::metrics::{Consumer, Series, pushing};
use crate::model::{Destination, DropCause, Millis, Queue, Signal};

/// The queues in use, and the most bytes that may wait for each destination.
#[derive(Debug, Clone, Default)]
pub struct OutboxConfig {
    pub queues: Vec<Queue>,
    pub max_bytes: u64,
}

impl OutboxConfig {
    /// Scrapers, and each destination that is sent metrics.
    pub fn consumers(&self) -> Vec<Consumer> {
        let metrics = self.queues.iter().filter(|queue| queue.signal == Signal::Metrics);
        metrics.map(|queue| Consumer::Push(queue.destination)).chain([Consumer::Scrapers]).collect()
    }
}

/// A batch whose body is compressed, as the outbox keeps it.
#[derive(Debug)]
pub struct StoredBatch(pub Batch);

impl StoredBatch {
    pub fn compress(batch: Batch) -> Self {
        let mut body = snap::raw::Encoder::new().compress_vec(&batch.body).expect("a batch is far smaller than 4 GiB");
        body.shrink_to_fit();
        Self(Batch { body, ..batch })
    }

    /// `None` if it is damaged.
    pub fn decompress(self) -> Option<Batch> {
        Some(Batch { body: snap::raw::Decoder::new().decompress_vec(&self.0.body).ok()?, ..self.0 })
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.0.body.capacity()
    }
}

/// A row of the outbox.
#[derive(Debug)]
pub struct QueuedBatch {
    pub id: i64,
    pub queued_at: Millis,
    pub batch: StoredBatch,
}

/// What became of a batch in the end.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delivery {
    /// The server took it, except for so many of its items.
    Accepted {
        rejected: u32,
    },
    Dropped(DropCause),
}

impl Delivery {
    /// What a batch of so many items adds to the counters of its queue.
    pub fn counts(self, queue: Queue, items: u32) -> Vec<(Series, u32)> {
        match self {
            Self::Accepted { rejected } => {
                vec![(pushing::sent(queue), items - rejected), (pushing::dropped(queue, DropCause::Rejected), rejected)]
            }
            Self::Dropped(cause) => vec![(pushing::dropped(queue, cause), items)],
        }
    }
}

fn names(queue: Queue) -> [&'static str; 2] {
    [queue.destination.into_str(), queue.signal.into_str()]
}

pub fn insert(
    database: &Connection,
    queue: Queue,
    StoredBatch(batch): &StoredBatch,
    now: Millis,
) -> rusqlite::Result<()> {
    let [destination, signal] = names(queue);
    let row = (destination, signal, now, batch.items, batch.time, batch.subagent.as_ref().map(to_json), &batch.body);
    execute(database, "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
}

/// Removes a batch. Returns its number of items, if it was still there.
pub fn remove(database: &Connection, id: i64) -> rusqlite::Result<Option<u32>> {
    let mut remove = database.prepare_cached("DELETE FROM outbox WHERE id = ? RETURNING items")?;
    remove.query_row([id], |row| row.get(0)).optional()
}

/// The bytes that wait for a destination.
pub fn backlog(database: &Connection, destination: Destination) -> rusqlite::Result<u64> {
    let mut query = database.prepare_cached("SELECT bytes FROM backlogs WHERE destination = ?")?;
    Ok(query.query_row([destination.into_str()], |row| row.get::<_, i64>(0)).optional()?.unwrap_or(0) as u64)
}

/// The batch that has waited longest for a destination.
pub fn oldest(database: &Connection, destination: Destination) -> rusqlite::Result<Option<(i64, Queue)>> {
    let mut query = database.prepare_cached("SELECT min(id) FROM outbox WHERE destination = ? AND signal = ?")?;
    let mut firsts = Vec::new();
    for queue in Signal::VARIANTS.iter().map(|&signal| Queue { destination, signal }) {
        firsts.extend(query.query_row(names(queue), |row| row.get::<_, Option<i64>>(0))?.map(|id| (id, queue)));
    }
    Ok(firsts.into_iter().min_by_key(|(id, _)| *id))
}

/// The id of each batch in a queue, and when it was queued.
pub fn ages(database: &Connection, queue: Queue) -> rusqlite::Result<Vec<(i64, Millis)>> {
    let query = "SELECT id, queued FROM outbox WHERE destination = ? AND signal = ?";
    all_rows(database, query, names(queue), |row| row.try_into())
}

/// The batches of a queue after this id, oldest first, until they have about so many bytes.
pub fn page(database: &Connection, queue: Queue, after: i64, max_bytes: usize) -> rusqlite::Result<Vec<QueuedBatch>> {
    let mut query = database.prepare_cached(
        "SELECT id, queued, items, time, subagent, body FROM outbox
         WHERE destination = ? AND signal = ? AND id > ? ORDER BY id",
    )?;
    let [destination, signal] = names(queue);
    let mut rows = query.query((destination, signal, after))?;
    let mut page = Vec::new();
    let mut bytes = 0;
    while bytes < max_bytes
        && let Some(row) = rows.next()?
    {
        let subagent = row.get::<_, Option<String>>(4)?.map(|_| from_json(row, 4)).transpose()?;
        let batch = Batch { items: row.get(2)?, time: row.get(3)?, subagent, body: row.get(5)? };
        bytes += batch.body.len();
        page.push(QueuedBatch { id: row.get(0)?, queued_at: row.get(1)?, batch: StoredBatch(batch) });
    }
    Ok(page)
}
