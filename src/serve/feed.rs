//! How other threads talk to the loop.

use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::Batch;
use super::readers::Reading;
use crate::agent::dsh::{Header, Millis};
use crate::config::StoreLabels;
use crate::lock;
use crate::metrics::Metric;
use crate::summary::Summary;
use crate::tail::PlaceKey;

/// Called once everything that was fed before it is committed. If that fails, it is dropped instead.
pub type Receipt = Box<dyn FnOnce() + Send>;

pub enum Message {
    Facts(Box<Batch>),
    Read(Vec<Reading>),
    Show(Box<Glimpse>, Receipt),
    Notified,
    Stop,
}

/// A session's figures as they stand, for its gauges.
pub struct Glimpse {
    pub header: Header,
    pub place: PlaceKey,
    pub store: StoreLabels,
    pub summary: Summary,
    pub active_until: Millis,
}

/// A way into a running [`Follower`](super::Follower). Once that has ended, what is fed is dropped.
#[derive(Clone)]
pub struct Feed {
    pub(super) messages: SyncSender<Message>,
    pub(super) own_counts: Arc<Mutex<HashMap<(&'static Metric, &'static str), u64>>>,
}

impl Feed {
    /// Has these facts counted. Returns whether the follower still runs.
    pub fn count(&self, batch: Batch) -> bool {
        self.messages.send(Message::Facts(Box::new(batch))).is_ok()
    }

    /// Has a session's gauges shown, and `receipt` called after the next commit.
    pub fn show(&self, glimpse: Glimpse, receipt: impl FnOnce() + Send + 'static) {
        let _ = self.messages.send(Message::Show(Box::new(glimpse), Box::new(receipt)));
    }

    /// Adds 1 to one of the exporter's own counters, by the next poll. It never blocks.
    pub fn count_own(&self, metric: &'static Metric, label: &'static str) {
        *lock(&self.own_counts).entry((metric, label)).or_default() += 1;
    }

    /// Makes the follower read what is left, commit and end.
    pub fn stop(&self) {
        let _ = self.messages.send(Message::Stop);
    }
}
