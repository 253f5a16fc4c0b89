//! The cap on connections: a newcomer always gets in, and the least deserving connection makes room.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

/// What a connection is doing, ordered from the first to evict to the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// Waiting since it was opened or last took bytes from us. Bytes that it sends do not count: they can be dripped.
    WaitingSince(Instant),
    /// The router is working on its request.
    Handling,
}

/// Where a connection reports its [`Activity`].
pub type ActivityReport = watch::Sender<Activity>;

struct Member {
    client: IpAddr,
    activity: watch::Receiver<Activity>,
    task: AbortHandle,
}

/// The open connections.
pub struct Pool {
    capacity: usize,
    members: Vec<Member>,
    tasks: JoinSet<()>,
}

impl Pool {
    /// A pool of at most `capacity` connections.
    pub fn new(capacity: usize) -> Pool {
        Pool { capacity, members: Vec::new(), tasks: JoinSet::new() }
    }

    /// Spawns a connection, evicting another if the pool is full.
    pub fn admit<F>(&mut self, client: IpAddr, serve: impl FnOnce(ActivityReport) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.forget_finished();
        if self.members.len() >= self.capacity {
            self.evict();
        }
        let (report, activity) = watch::channel(Activity::WaitingSince(Instant::now()));
        self.members.push(Member { client, activity, task: self.tasks.spawn(serve(report)) });
    }

    /// Closes the longest-waiting connection of the address that holds the most.
    pub fn evict(&mut self) {
        self.forget_finished();
        let mut held = HashMap::<IpAddr, usize>::new();
        for member in &self.members {
            *held.entry(member.client).or_default() += 1;
        }
        let claim = |member: &Member| (Reverse(held[&member.client]), *member.activity.borrow());
        if let Some(index) = (0..self.members.len()).min_by_key(|&index| claim(&self.members[index])) {
            let evicted = self.members.swap_remove(index);
            evicted.task.abort();
            tracing::debug!(client = %evicted.client, "closed a connection to make room");
        }
    }

    /// Waits up to `grace` for the connections to end, then closes the rest.
    pub async fn close(mut self, grace: Duration) {
        let _ = tokio::time::timeout(grace, async { while self.tasks.join_next().await.is_some() {} }).await;
        self.tasks.shutdown().await;
    }

    fn forget_finished(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        self.members.retain(|member| !member.task.is_finished());
    }
}
