//! Reads a queue's batches from the outbox.

use foldhash::HashSet;

use super::client::REQUEST_BYTES;
use crate::encode::Batch;
use crate::encode::otlp::ParentContext;
use crate::model::{HOUR, MINUTE, Millis, Queue};
use crate::state::{Error, QueuedBatch, StateReader};

/// How long a subagent's spans wait for the result of the call that started it. That call lasts as long as it does.
const WAIT_FOR_PARENT: Millis = 2 * HOUR;

/// Half of the time that Prometheus takes behind its newest sample.
const AGING: Millis = 30 * MINUTE;

/// About what fills a request once it is decompressed.
const PAGE_BYTES: usize = REQUEST_BYTES / 4;

/// Some batches from the outbox.
pub struct Page {
    /// Those that are to be sent now, with their ids, in order of time.
    pub ready: Vec<(i64, Batch)>,
    /// The ids of those that cannot be decoded.
    pub damaged: Vec<i64>,
    /// The next page starts after this id.
    pub last_id: i64,
}

/// The page after this id, without the batches that are `done`. `None` if there are no more.
pub fn read_page(
    state: &StateReader,
    queue: Queue,
    after: i64,
    done: &HashSet<i64>,
    now: Millis,
) -> Result<Option<Page>, Error> {
    let rows = state.queued(queue, after, PAGE_BYTES)?;
    let Some(last) = rows.last() else { return Ok(None) };
    let mut page = Page { ready: Vec::new(), damaged: Vec::new(), last_id: last.id };
    for QueuedBatch { id, queued_at, batch } in rows.into_iter().filter(|row| !done.contains(&row.id)) {
        let mut parent = None;
        if let Some(subagent) = &batch.0.subagent {
            parent = ParentContext::of(&state.spawn_chain(subagent)?);
            let is_complete = parent.as_ref().is_some_and(|parent| parent.is_complete);
            if !is_complete && (0..WAIT_FOR_PARENT).contains(&(now - queued_at)) {
                continue;
            }
        }
        let with_parent = |batch: Batch| match &parent {
            Some(parent) => Some(Batch { body: parent.apply(queue.signal, &batch.body).ok()?, ..batch }),
            None => Some(batch),
        };
        match batch.decompress().and_then(with_parent) {
            Some(batch) => page.ready.push((id, batch)),
            None => page.damaged.push(id),
        }
    }
    // A session's own batches are in order of time already.
    page.ready.sort_by_key(|(_, batch)| batch.time);
    Ok(Some(page))
}

/// Whether Prometheus would refuse the next batch after a fresh sample, or soon would.
pub fn is_aging(state: &StateReader, queue: Queue, now: Millis) -> bool {
    state.queued(queue, 0, 1).is_ok_and(|next| next.iter().any(|row| now - row.batch.0.time > AGING))
}
