//! How other threads talk to the loop.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;

use crate::config::Config;
use crate::lock;
use crate::metrics::Series;
use crate::push::Report;
use crate::session::{FactBatch, LogReader, SessionSnapshot};
use crate::tail::{Change, LogError, Store};

/// Senders block while this many messages wait, so that readers cannot outrun the loop.
const CAPACITY: usize = 32;

/// The loop calls this once everything that was sent before it is committed. If the commit fails, it is dropped instead.
pub type OnCommit = Box<dyn FnOnce() + Send>;

pub enum Message {
    Facts(FactBatch),
    Read(Vec<ReadResult>),
    /// The gateway has taken a batch of this session.
    Ingested(Box<SessionSnapshot>, OnCommit),
    Pushed(Report, OnCommit),
    /// A new config, and the stores to follow from now on.
    Reload(Arc<Config>, Vec<Store>),
    ReloadFailed,
    /// There is something else to look at: a file notification, or a push worker that has ended.
    Wake,
    Stop,
}

/// A log that has been read to its end, or to a fault.
pub struct ReadResult {
    pub change: Change,
    pub reader: Box<LogReader>,
    pub outcome: Result<(), LogError>,
    /// The log's last facts. Any others came before, as messages of their own.
    pub last_facts: Option<FactBatch>,
    pub bytes: u64,
    pub took: Duration,
}

/// The sending end of the loop's inbox. Once the loop has ended, what is sent is dropped.
#[derive(Clone)]
pub struct Inbox {
    messages: SyncSender<Message>,
    /// What the exporter's own counters have gained since the last poll.
    increments: Arc<Mutex<HashMap<Series, u64>>>,
}

impl Inbox {
    pub(super) fn new() -> (Self, Receiver<Message>) {
        let (messages, receiver) = mpsc::sync_channel(CAPACITY);
        (Self { messages, increments: Arc::default() }, receiver)
    }

    pub(super) fn send(&self, message: Message) {
        let _ = self.messages.send(message);
    }

    /// It never blocks. If the inbox is full, the loop is about to look anyway.
    pub(super) fn wake(&self) {
        let _ = self.messages.try_send(Message::Wake);
    }

    /// Sends facts to the loop, which counts the new ones.
    pub fn send_facts(&self, facts: FactBatch) {
        self.send(Message::Facts(facts));
    }

    /// Sends a session to the loop, which publishes its gauges and calls `on_commit` after the next commit.
    pub fn send_gauges(&self, session: SessionSnapshot, on_commit: impl FnOnce() + Send + 'static) {
        self.send(Message::Ingested(Box::new(session), Box::new(on_commit)));
    }

    /// Waits for the next commit, and returns whether the report is in it.
    pub(super) fn report(&self, report: Report) -> bool {
        let (committed, has_committed) = mpsc::channel();
        self.send(Message::Pushed(report, Box::new(move || _ = committed.send(()))));
        has_committed.recv().is_ok()
    }

    /// Adds 1 to one of the exporter's own counters, by the next poll. It never blocks.
    pub fn increment_own_counter(&self, series: Series) {
        *lock(&self.increments).entry(series).or_default() += 1;
    }

    pub(super) fn take_increments(&self) -> HashMap<Series, u64> {
        std::mem::take(&mut *lock(&self.increments))
    }

    /// Makes the loop use this config and follow these stores.
    pub fn reload(&self, config: Arc<Config>, stores: Vec<Store>) {
        self.send(Message::Reload(config, stores));
    }

    /// Makes the metrics say that the last reload failed.
    pub fn note_failed_reload(&self) {
        self.send(Message::ReloadFailed);
    }

    /// Makes the loop read what is left, commit, push and end.
    pub fn stop(&self) {
        self.send(Message::Stop);
    }
}
