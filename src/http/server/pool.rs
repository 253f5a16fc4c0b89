//! Limits the open connections. A new connection is always accepted, and another one is closed to make room.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

/// What a connection is doing, ordered from the first to evict to the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// The connection has been idle since it opened or since the last write to it. Reads do not count, because a
    /// client could keep its place by sending one byte at a time.
    WaitingSince(Instant),
    /// The router is handling the connection's request.
    Handling,
}

/// Where a connection reports its [`Activity`].
pub type ActivitySender = watch::Sender<Activity>;

struct Entry {
    client: IpAddr,
    activity: watch::Receiver<Activity>,
    task: AbortHandle,
}

/// The open connections.
pub struct Pool {
    capacity: usize,
    entries: Vec<Entry>,
    tasks: JoinSet<()>,
}

impl Pool {
    /// A pool of at most `capacity` connections.
    pub fn new(capacity: usize) -> Pool {
        Pool { capacity, entries: Vec::new(), tasks: JoinSet::new() }
    }

    /// Spawns a connection, evicting another if the pool is full.
    pub fn spawn<F>(&mut self, client: IpAddr, serve: impl FnOnce(ActivitySender) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.remove_finished();
        if self.entries.len() >= self.capacity {
            self.evict();
        }
        let (report, activity) = watch::channel(Activity::WaitingSince(Instant::now()));
        self.entries.push(Entry { client, activity, task: self.tasks.spawn(serve(report)) });
    }

    /// Closes the longest-waiting connection of the address that holds the most.
    pub fn evict(&mut self) {
        self.remove_finished();
        let mut per_client = HashMap::<IpAddr, usize>::new();
        for entry in &self.entries {
            *per_client.entry(entry.client).or_default() += 1;
        }
        let eviction_order = |entry: &Entry| (Reverse(per_client[&entry.client]), *entry.activity.borrow());
        if let Some(index) = (0..self.entries.len()).min_by_key(|&index| eviction_order(&self.entries[index])) {
            let evicted = self.entries.swap_remove(index);
            evicted.task.abort();
            tracing::debug!(client = %evicted.client, "closed a connection to make room");
        }
    }

    /// Waits up to `grace` for the connections to end, then closes the rest.
    pub async fn close(mut self, grace: Duration) {
        let _ = tokio::time::timeout(grace, async { while self.tasks.join_next().await.is_some() {} }).await;
        self.tasks.shutdown().await;
    }

    fn remove_finished(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        self.entries.retain(|entry| !entry.task.is_finished());
    }
}
