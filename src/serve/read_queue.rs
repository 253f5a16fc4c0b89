//! The logs that wait to be read, most recently written first.

use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::model::Millis;
use crate::tail::{Change, PathKey};

/// A few small logs are handed out early, so that no reader is idle. Large ones are not, or live sessions would wait.
const MAX_BYTES_AHEAD: u64 = 2 << 20;

/// Small logs go to a reader together, up to about ten milliseconds of work.
const MAX_GROUP_LOGS: usize = 64;
const MAX_GROUP_BYTES: u64 = 512 << 10;

struct Waiting {
    change: Change,
    bytes: u64,
    /// Whether the log was there at the start.
    is_initial: bool,
}

#[derive(Default)]
pub struct ReadQueue {
    waiting: HashMap<PathKey, Waiting>,
    order: BinaryHeap<(Millis, PathKey)>,
    /// The bytes of each log that is being read, and whether it was there at the start.
    in_progress: HashMap<PathKey, (u64, bool)>,
    groups_in_progress: usize,
    bytes_in_progress: u64,
    bytes: u64,
    initial_logs_left: usize,
}

impl ReadQueue {
    /// Queues a log of which `bytes` are unread. A later change to the same log takes the earlier one's place.
    pub fn push(&mut self, change: Change, bytes: u64, mut is_initial: bool) {
        let key = change.key();
        self.initial_logs_left += usize::from(is_initial);
        if let Some(earlier) = self.waiting.remove(&key) {
            self.bytes -= earlier.bytes;
            self.initial_logs_left -= usize::from(is_initial && earlier.is_initial);
            is_initial |= earlier.is_initial;
        }
        self.bytes += bytes;
        self.order.push((change.log.modified_ms(), key));
        self.waiting.insert(key, Waiting { change, bytes, is_initial });
    }

    /// The next logs to read, if one of so many readers should take any now.
    pub fn next_group(&mut self, readers: usize) -> Option<Vec<Change>> {
        let max_groups = if self.bytes_in_progress < MAX_BYTES_AHEAD { 2 * readers } else { readers };
        if self.groups_in_progress >= max_groups {
            return None;
        }
        let limit = self.bytes_in_progress + MAX_GROUP_BYTES;
        let mut group = Vec::new();
        while group.len() < MAX_GROUP_LOGS
            && let Some((modified, key)) = self.order.pop()
        {
            let Entry::Occupied(next) = self.waiting.entry(key) else { continue };
            if self.in_progress.contains_key(&key) {
                continue;
            }
            if !group.is_empty() && self.bytes_in_progress + next.get().bytes > limit {
                self.order.push((modified, key));
                break;
            }
            let Waiting { change, bytes, is_initial } = next.remove();
            self.in_progress.insert(key, (bytes, is_initial));
            self.bytes_in_progress += bytes;
            group.push(change);
        }
        if group.is_empty() {
            // After a cold start, these have room for every log in the store.
            self.waiting.shrink_to(MAX_GROUP_LOGS);
            self.order.shrink_to(MAX_GROUP_LOGS);
            return None;
        }
        self.groups_in_progress += 1;
        Some(group)
    }

    /// Notes that a group has been read.
    pub fn finish_group(&mut self, group: impl Iterator<Item = PathKey>) {
        self.groups_in_progress -= 1;
        group.for_each(|key| self.note_read(key));
    }

    fn note_read(&mut self, key: PathKey) {
        let Some((bytes, is_initial)) = self.in_progress.remove(&key) else { return };
        self.bytes_in_progress -= bytes;
        self.bytes -= bytes;
        self.initial_logs_left -= usize::from(is_initial);
        self.order.extend(self.waiting.get(&key).map(|again| (again.change.log.modified_ms(), key)));
    }

    pub fn holds(&self, key: PathKey) -> bool {
        self.waiting.contains_key(&key) || self.in_progress.contains_key(&key)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_progress.is_empty()
    }

    /// Whether every log that was there at the start has been read.
    pub fn has_read_initial_logs(&self) -> bool {
        self.initial_logs_left == 0
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}
