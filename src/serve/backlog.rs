//! The logs that wait to be read, most recently written first.

use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::model::Millis;
use crate::tail::{Change, PlaceKey};

/// A few small logs are handed out ahead, so that no reader waits. Large ones are not, so that no live session does.
const MAX_BYTES_AHEAD: u64 = 2 << 20;

/// Small logs go to a reader together, up to about ten milliseconds of work.
const MAX_BUNDLE_LOGS: usize = 64;
const MAX_BUNDLE_BYTES: u64 = 512 << 10;

struct Waiting {
    change: Change,
    bytes: u64,
    from_start: bool,
}

#[derive(Default)]
pub struct Backlog {
    waiting: HashMap<PlaceKey, Waiting>,
    order: BinaryHeap<(Millis, PlaceKey)>,
    /// The bytes of each log that is being read, and whether it was there at the start.
    in_hand: HashMap<PlaceKey, (u64, bool)>,
    bundles_in_hand: usize,
    bytes_in_hand: u64,
    bytes: u64,
    left_from_start: usize,
}

impl Backlog {
    /// Queues a log of which `bytes` are unread. A later change to the same log takes the earlier one's place.
    pub fn push(&mut self, change: Change, bytes: u64, mut from_start: bool) {
        let key = PlaceKey::of(&change.place);
        self.left_from_start += usize::from(from_start);
        if let Some(earlier) = self.waiting.remove(&key) {
            self.bytes -= earlier.bytes;
            self.left_from_start -= usize::from(from_start && earlier.from_start);
            from_start |= earlier.from_start;
        }
        self.bytes += bytes;
        self.order.push((change.log.modified_ms(), key));
        self.waiting.insert(key, Waiting { change, bytes, from_start });
    }

    /// The next logs to read, if one of so many readers should take any now.
    pub fn next_bundle(&mut self, readers: usize) -> Option<Vec<Change>> {
        if self.bundles_in_hand >= if self.bytes_in_hand < MAX_BYTES_AHEAD { 2 * readers } else { readers } {
            return None;
        }
        let (mut bundle, limit) = (Vec::new(), self.bytes_in_hand + MAX_BUNDLE_BYTES);
        while bundle.len() < MAX_BUNDLE_LOGS
            && let Some((modified, key)) = self.order.pop()
        {
            let Entry::Occupied(next) = self.waiting.entry(key) else { continue };
            if self.in_hand.contains_key(&key) {
                continue;
            }
            if !bundle.is_empty() && self.bytes_in_hand + next.get().bytes > limit {
                self.order.push((modified, key));
                break;
            }
            let Waiting { change, bytes, from_start } = next.remove();
            self.in_hand.insert(key, (bytes, from_start));
            self.bytes_in_hand += bytes;
            bundle.push(change);
        }
        if bundle.is_empty() {
            // A cold start leaves room for every log in the store.
            self.waiting.shrink_to(MAX_BUNDLE_LOGS);
            self.order.shrink_to(MAX_BUNDLE_LOGS);
            return None;
        }
        self.bundles_in_hand += 1;
        Some(bundle)
    }

    /// Takes back a bundle that has been read.
    pub fn done(&mut self, bundle: impl Iterator<Item = PlaceKey>) {
        self.bundles_in_hand -= 1;
        bundle.for_each(|key| self.take_back(key));
    }

    fn take_back(&mut self, key: PlaceKey) {
        let Some((bytes, from_start)) = self.in_hand.remove(&key) else { return };
        self.bytes_in_hand -= bytes;
        self.bytes -= bytes;
        self.left_from_start -= usize::from(from_start);
        self.order.extend(self.waiting.get(&key).map(|again| (again.change.log.modified_ms(), key)));
    }

    pub fn holds(&self, key: PlaceKey) -> bool {
        self.waiting.contains_key(&key) || self.in_hand.contains_key(&key)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_hand.is_empty()
    }

    /// Whether every log that was there at the start has been read.
    pub fn has_caught_up(&self) -> bool {
        self.left_from_start == 0
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}
