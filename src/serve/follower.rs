//! The loop itself: when to poll, what to have read, and when to commit.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use foldhash::{HashMap, HashSet};

use super::aggregator::Aggregator;
use super::inbox::{Inbox, Message, OnCommit, ReadResult};
use super::push_workers::PushWorkers;
use super::read_queue::ReadQueue;
use super::reader_pool::ReaderPool;
use crate::config::Config;
use crate::fold::Detail;
use crate::metrics::{Registry, Series, exporter};
use crate::model::{MINUTE, Millis};
use crate::push::client::Client;
use crate::push::{LAST_CHANCE, Worker};
use crate::session::{LogReader, SessionSnapshot};
use crate::state::{Error, StateReader};
use crate::tail::{Change, Finder, PathKey, Store, Watcher};

/// Short enough that a change shows within 5 s even if it takes two polls to find.
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Each commit waits for the disk, so changes that come close together share one.
const MIN_COMMIT_INTERVAL: Duration = Duration::from_millis(25);
const MAX_COMMIT_INTERVAL: Duration = Duration::from_millis(250);

/// A log that is being copied or replayed grows, but its old events make the session look ended. Its reader is kept this
/// long anyway, if few are open, so that the log is not read from the top each time that it grows.
const LINGER_FOR: Millis = MINUTE;
const MAX_LINGERING: usize = 256;

/// How long a follower that is told to stop goes on reading. A sidecar's store disappears with it.
const DRAIN_FOR: Duration = Duration::from_secs(2);

/// A log whose reader is kept in memory.
struct OpenLog {
    change: Change,
    /// `None` while a thread of the pool has it.
    reader: Option<Box<LogReader>>,
    close_at: Millis,
}

/// Follows some stores, and takes the messages of the gateway and the push workers.
pub struct Follower {
    aggregator: Aggregator,
    finder: Finder,
    queue: ReadQueue,
    readers: ReaderPool,
    push_workers: PushWorkers,
    inbox: Inbox,
    messages: Receiver<Message>,
    open_logs: HashMap<PathKey, OpenLog>,
    /// The open logs whose gauges are out of date.
    changed: HashSet<PathKey>,
    /// A session was met that may be the parent of one whose gauges are published.
    has_new_session: bool,
    /// The gateway's sessions whose gauges are out of date.
    ingested: Vec<SessionSnapshot>,
    on_commit: Vec<OnCommit>,
    has_polled: bool,
    /// This process has caught up, and has published the totals.
    is_ready: bool,
}

impl Follower {
    /// Without `watch` it uses no file notifications.
    pub fn new(stores: Vec<Store>, watch: bool, mut aggregator: Aggregator) -> Result<Self, Error> {
        let (inbox, messages) = Inbox::new();
        let notifier = inbox.clone();
        let watcher = if watch { Watcher::new(move || notifier.wake()) } else { Watcher::default() };
        aggregator.add_to_own_counter(Series::of(exporter::ReadBytes {}), 0);
        Ok(Self {
            finder: Finder::new(stores, watcher, aggregator.finished_logs()?),
            queue: ReadQueue::default(),
            readers: ReaderPool::new(inbox.clone()),
            push_workers: PushWorkers::default(),
            open_logs: HashMap::default(),
            changed: HashSet::default(),
            has_new_session: false,
            ingested: Vec::new(),
            on_commit: Vec::new(),
            has_polled: false,
            is_ready: false,
            aggregator,
            inbox,
            messages,
        })
    }

    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    pub fn registry(&self) -> &Arc<Mutex<Registry>> {
        self.aggregator.registry()
    }

    /// Starts a worker that pushes the client's queue.
    pub fn start_pushing(&mut self, client: Client) -> anyhow::Result<()> {
        let options = &self.aggregator.options;
        let identity = &options.encoder.identity;
        tracing::info!("pushing {} as job {}, instance {}", client.endpoint, identity.job(), identity.instance);
        let in_folder = |error: Error| error.in_folder(&options.state_folder);
        let state = StateReader::open(&options.state_folder).map_err(in_folder)?.context("the state has gone")?;
        let inbox = self.inbox.clone();
        let submit = move |report| inbox.report(report);
        let worker =
            Worker::new(client, options.encoder.clone(), state, self.registry().clone(), options.clock.clone(), submit);
        Ok(self.push_workers.start(worker.map_err(in_folder)?, self.inbox.clone())?)
    }

    /// Runs until it is stopped or the state proves damaged. `on_ready` is called once it has caught up.
    pub fn run(mut self, on_ready: impl FnOnce()) -> Result<(), Error> {
        self.poll()?;
        let mut on_ready = Some(on_ready);
        let mut next_poll = Instant::now() + POLL_INTERVAL;
        let mut last_commit = Instant::now();
        let mut last_commit_took = Duration::ZERO;
        loop {
            self.start_reads();
            let needs_commit = self.has_news() || !self.is_ready;
            let next_commit = last_commit + self.commit_interval(last_commit_took);
            if !self.receive(if needs_commit { next_poll.min(next_commit) } else { next_poll })? {
                return self.shut_down();
            }

            self.finder.follow_notifications();
            self.queue_changes();
            let is_time_to_poll = Instant::now() >= next_poll;
            if is_time_to_poll {
                self.poll()?;
                next_poll = Instant::now() + POLL_INTERVAL;
            }
            if is_time_to_poll || needs_commit && Instant::now() >= next_commit {
                let started = Instant::now();
                self.commit_and_publish()?;
                last_commit_took = started.elapsed();
                last_commit = Instant::now();
                if let Some(on_ready) = on_ready.take_if(|_| self.is_ready) {
                    on_ready();
                }
            }
        }
    }

    /// Polls once, reads what has changed for at most this long, and commits and publishes it.
    ///
    /// It is public so that tests can drive the loop step by step, in place of [`Self::run`].
    pub fn catch_up(&mut self, time_limit: Duration) -> Result<(), Error> {
        let deadline = Instant::now() + time_limit;
        self.poll()?;
        while !self.queue.is_empty() && Instant::now() < deadline {
            self.start_reads();
            self.receive(deadline)?;
        }
        self.commit_and_publish()
    }

    /// Uses this config and follows these stores from now on. What has been counted stays as it is.
    pub fn reload(&mut self, config: Arc<Config>, stores: Vec<Store>) {
        self.aggregator.reload(config);
        self.finder.set_stores(stores);
        self.open_logs.retain(|_, open| self.finder.is_in_a_store(&open.change.session_path));
    }

    /// Reads and pushes what is left, and closes the state. It is public for the same tests as [`Self::catch_up`].
    pub fn shut_down(mut self) -> Result<(), Error> {
        self.catch_up(DRAIN_FOR)?;
        self.push_workers.stop();
        let deadline = Instant::now() + LAST_CHANCE;
        while !self.push_workers.have_ended() && Instant::now() < deadline {
            self.receive(deadline.min(Instant::now() + MIN_COMMIT_INTERVAL))?;
            if !self.on_commit.is_empty() {
                self.commit_and_publish()?;
            }
        }
        if !self.push_workers.have_ended() {
            tracing::warn!("stopping before all was pushed; the rest goes out after the next start");
        }
        Ok(())
    }

    fn now(&self) -> Millis {
        self.aggregator.options.clock.now()
    }

    fn has_news(&self) -> bool {
        self.aggregator.has_changes() || !self.changed.is_empty() || !self.on_commit.is_empty()
    }

    /// Handles one message, if any comes by the deadline. Returns whether to go on.
    fn receive(&mut self, deadline: Instant) -> Result<bool, Error> {
        match self.messages.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Message::Facts(facts)) => self.aggregator.count_facts(facts)?,
            Ok(Message::Read(results)) => {
                self.queue.finish_group(results.iter().map(|result| result.change.key()));
                results.into_iter().try_for_each(|result| self.take_read(result))?;
            }
            Ok(Message::Ingested(session, on_commit)) => {
                self.ingested.push(*session);
                self.on_commit.push(on_commit);
            }
            Ok(Message::Pushed(report, on_commit)) => {
                self.aggregator.take_report(report);
                self.on_commit.push(on_commit);
            }
            Ok(Message::Reload(config, stores)) => {
                self.reload(config, stores);
                self.poll()?;
            }
            Ok(Message::ReloadFailed) => self.aggregator.note_failed_reload(),
            Ok(Message::Stop) => return Ok(false),
            Ok(Message::Wake) | Err(_) => {}
        }
        Ok(true)
    }

    fn commit_interval(&self, last_took: Duration) -> Duration {
        if self.aggregator.is_unwritable() {
            POLL_INTERVAL
        } else if !self.queue.has_read_initial_logs() {
            // No total is published yet, and a commit touches most pages of a large state.
            POLL_INTERVAL / 2
        } else if self.queue.bytes() >= 1 << 20 {
            MAX_COMMIT_INTERVAL
        } else {
            // Under load, commits grow larger rather than take all the time.
            (last_took * 3).clamp(MIN_COMMIT_INTERVAL, MAX_COMMIT_INTERVAL)
        }
    }

    fn poll(&mut self) -> Result<(), Error> {
        let now = self.now();
        self.finder.poll(self.open_logs.values().map(|open| open.change.session_path.as_path()));
        self.aggregator.note_look(&self.finder, now)?;
        // This comes first, so that a log that has just changed, as after the host slept, is not closed unread.
        self.queue_changes();
        self.has_polled = true;

        let idle = self.open_logs.extract_if(|key, open| open.close_at <= now && !self.queue.holds(*key));
        for (_, OpenLog { change, reader, .. }) in idle.collect::<Vec<_>>() {
            reader.map_or(Ok(()), |reader| self.close_log(&change, reader))?;
        }
        self.queue_logs_with_old_config();
        for key in self.finder.take_vanished() {
            self.aggregator.forget_log(key);
        }
        self.aggregator.add_to_own_counter(Series::of(exporter::WatchFailures {}), self.finder.take_watch_failures());
        for (series, count) in self.inbox.take_increments() {
            self.aggregator.add_to_own_counter(series, count);
        }
        self.aggregator.review_scrapes();
        Ok(())
    }

    fn queue_changes(&mut self) {
        for change in self.finder.take_changes() {
            let earlier = self.open_logs.get(&change.key()).map(|open| &open.change.log);
            let read = earlier.filter(|earlier| earlier.path == change.log.path).map_or(0, |earlier| earlier.size);
            let unread = change.log.size.saturating_sub(read);
            self.queue.push(change, unread, !self.has_polled);
        }
    }

    /// After a reload, each open log is read again from the top, so that its gauges follow the new config.
    fn queue_logs_with_old_config(&mut self) {
        let config = &self.aggregator.options.config;
        for (key, OpenLog { change, reader, .. }) in &self.open_logs {
            if reader.as_ref().is_some_and(|reader| !reader.session().uses(config)) && !self.queue.holds(*key) {
                self.queue.push(change.clone(), change.log.size, false);
            }
        }
    }

    fn start_reads(&mut self) {
        let config = &self.aggregator.options.config;
        while let Some(group) = self.queue.next_group(self.readers.threads()) {
            let with_reader = |change: Change| {
                let reader = self.open_logs.get_mut(&change.key()).and_then(|open| open.reader.take());
                let reader = reader.filter(|reader| reader.session().uses(config));
                (change, reader.unwrap_or_else(|| Box::new(LogReader::new(config.clone(), Detail::Counts))))
            };
            self.readers.read(group.into_iter().map(with_reader).collect());
        }
    }

    fn take_read(&mut self, result: ReadResult) -> Result<(), Error> {
        let ReadResult { change, reader, outcome, last_facts, bytes, took } = result;
        last_facts.map_or(Ok(()), |facts| self.aggregator.count_facts(facts))?;
        self.aggregator.add_to_own_counter(Series::of(exporter::ReadBytes {}), bytes);
        self.finder.note_reading(&change.session_path, outcome.as_ref().map(drop), took);
        let was_open = self.open_logs.remove(&change.key()).is_some();
        self.has_new_session |= !was_open;
        if outcome.is_err() {
            return Ok(());
        }

        let now = self.now();
        let mut close_at = reader.session().ends_at(change.log.modified_ms().min(now));
        if self.is_ready && self.open_logs.len() < MAX_LINGERING {
            close_at = close_at.max(now + LINGER_FOR);
        }
        if close_at <= now {
            return self.close_log(&change, reader);
        }
        if !was_open {
            // A reload may have removed the log's store while the log was being read.
            if !self.finder.is_in_a_store(&change.session_path) {
                return Ok(());
            }
            self.finder.poll_session(&change.session_path);
        }
        self.changed.insert(change.key());
        self.open_logs.insert(change.key(), OpenLog { change, reader: Some(reader), close_at });
        Ok(())
    }

    /// Drops a log's reader. The log needs no more reading until it changes.
    fn close_log(&mut self, change: &Change, mut reader: Box<LogReader>) -> Result<(), Error> {
        let mut counted = Ok(());
        reader.finish(|facts| counted = self.aggregator.count_facts(facts));
        self.aggregator.note_finished_log(change.key(), change.log.fingerprint());
        counted
    }

    /// Commits, and brings the registry up to date.
    fn commit_and_publish(&mut self) -> Result<(), Error> {
        let has_just_caught_up = !self.is_ready && self.queue.has_read_initial_logs();
        if has_just_caught_up {
            self.aggregator.note_caught_up();
        }
        self.aggregator.commit()?;
        self.is_ready |= has_just_caught_up && self.aggregator.publishes_totals();

        let sessions = self.take_changed_sessions();
        let is_unwritable = self.aggregator.is_unwritable();
        let (logs, unreadable) = (self.finder.log_count(), self.finder.unreadable());
        self.aggregator.publish_gauges(sessions, |health| {
            health.ready = self.is_ready;
            health.logs = logs;
            health.missing_stores = self.finder.missing_stores();
            health.unreadable = unreadable;
            health.behind_bytes = self.queue.bytes();
            health.state_unwritable = is_unwritable;
        })?;
        self.on_commit.drain(..).filter(|_| !is_unwritable).for_each(|on_commit| on_commit());
        Ok(())
    }

    fn take_changed_sessions(&mut self) -> Vec<SessionSnapshot> {
        if std::mem::take(&mut self.has_new_session) {
            let has_parent = |open: &OpenLog| {
                let header = open.reader.as_ref().and_then(|reader| reader.session().header());
                header.is_some_and(|header| header.parent.is_some())
            };
            self.changed.extend(self.open_logs.iter().filter(|(_, open)| has_parent(open)).map(|(key, _)| *key));
        }
        let mut sessions = std::mem::take(&mut self.ingested);
        // A log that is being read again stays in the set.
        self.changed.retain(|key| match self.open_logs.get(key) {
            Some(OpenLog { change, reader: Some(reader), .. }) => {
                sessions.extend(reader.session().snapshot(change.log.modified_ms()));
                false
            }
            open => open.is_some(),
        });
        sessions
    }
}
