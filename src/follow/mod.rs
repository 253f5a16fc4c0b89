//! The loop of `serve`: finds what has changed, has it read, counts it and shows it.

mod backlog;
mod books;
mod readers;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

pub use books::{Batch, Books};

use crate::config::Config;
use crate::event::Millis;
use crate::fold::{Fact, Session};
use crate::metrics::{ACTIVE_FOR, ActiveSession, Health, Scope, catalog, session_label};
use crate::source::{Change, Finder, PlaceKey, Reader, Stamp, Store, Watcher};
use crate::state::Problem;
use crate::summary::Summary;
use crate::{lock, now};
use backlog::Backlog;
use readers::{Readers, Reading};

/// Short enough that a change shows within 5 s even if it takes two polls to find.
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Each commit waits for the disk, so changes that come close together share one.
const COMMIT_INTERVAL: Duration = Duration::from_millis(25);
const COMMIT_INTERVAL_WHILE_BEHIND: Duration = Duration::from_millis(500);

/// A log that grows although its events are old, as when one is replayed, keeps its fold this long, if few do.
const LINGER_FOR: Millis = 60_000;
const MAX_LINGERING: usize = 256;

enum Message {
    Facts(Box<Batch>),
    Read(Box<Reading>),
    Notified,
    Stop,
}

/// Ends [`Follower::run`] from another thread.
pub struct Stopper(SyncSender<Message>);

impl Stopper {
    pub fn stop(&self) {
        // It may have ended already.
        let _ = self.0.send(Message::Stop);
    }
}

/// A session whose fold is kept in memory.
struct Awake {
    change: Change,
    /// `None` while a reader thread has it.
    reader: Option<Box<Reader>>,
    until: Millis,
}

/// Follows some stores.
pub struct Follower {
    config: Arc<Config>,
    books: Books,
    finder: Finder,
    backlog: Backlog,
    readers: Readers,
    inbox: Receiver<Message>,
    awake: HashMap<PlaceKey, Awake>,
    /// The sessions whose gauges are out of date.
    changed: HashSet<PlaceKey>,
    health: Health,
}

impl Follower {
    pub fn new(stores: Vec<Store>, watch: bool, books: Books, config: Arc<Config>) -> Result<(Self, Stopper), Problem> {
        let (messages, inbox) = sync_channel(32);
        let notifier = messages.clone();
        // If the inbox is full, the loop is about to look anyway.
        let watcher =
            if watch { Watcher::new(move || drop(notifier.try_send(Message::Notified))) } else { Watcher::default() };
        let follower = Self {
            finder: Finder::new(stores, watcher, books.finished_logs()?),
            backlog: Backlog::default(),
            readers: Readers::new(config.clone(), messages.clone()),
            inbox,
            awake: HashMap::default(),
            changed: HashSet::default(),
            health: Health { count_from: books.meta().count_from, ..Health::default() },
            books,
            config,
        };
        Ok((follower, Stopper(messages)))
    }

    /// Runs until it is stopped or the state proves damaged. `on_ready` is called once it has caught up.
    pub fn run(mut self, on_ready: impl FnOnce(&Health)) -> Result<(), Problem> {
        self.books.count_own(&catalog::READ_BYTES, &[], 0);
        self.poll()?;
        self.queue_changes(true);
        let (mut next_poll, mut last_commit) = (Instant::now() + POLL_INTERVAL, Instant::now());
        let mut on_ready = Some(on_ready);
        loop {
            self.hand_out();
            let is_due = self.books.has_changes() || !self.changed.is_empty() || !self.health.ready;
            let next_commit = last_commit + self.commit_interval();
            let deadline = if is_due { next_poll.min(next_commit) } else { next_poll };
            match self.inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Message::Facts(batch)) => self.books.count(&batch)?,
                Ok(Message::Read(reading)) => self.take_reading(*reading)?,
                Ok(Message::Stop) => return self.books.tidy().and_then(|()| self.books.commit()),
                Ok(Message::Notified) | Err(_) => {}
            }

            self.finder.follow_notifications();
            let is_poll_time = Instant::now() >= next_poll;
            if is_poll_time {
                self.poll()?;
                next_poll = Instant::now() + POLL_INTERVAL;
            }
            self.queue_changes(false);
            if is_poll_time || is_due && Instant::now() >= next_commit {
                self.publish()?;
                last_commit = Instant::now();
                on_ready.take_if(|_| self.health.ready).into_iter().for_each(|on_ready| on_ready(&self.health));
            }
        }
    }

    fn commit_interval(&self) -> Duration {
        match (self.books.is_unwritable(), self.backlog.has_caught_up() && self.backlog.bytes() < 1 << 20) {
            (true, _) => POLL_INTERVAL,
            (false, true) => COMMIT_INTERVAL,
            (false, false) => COMMIT_INTERVAL_WHILE_BEHIND,
        }
    }

    fn poll(&mut self) -> Result<(), Problem> {
        self.finder.poll(self.awake.values().map(|awake| awake.change.place.as_path()));
        // A session that has just changed, as after the host slept, must not be put to rest unread.
        if !self.awake.is_empty() {
            self.queue_changes(false);
        }
        let (now, backlog) = (now(), &self.backlog);
        let idle: Vec<_> = self.awake.extract_if(|key, awake| awake.until <= now && !backlog.holds(*key)).collect();
        for (_, Awake { change, reader, .. }) in idle {
            reader.map_or(Ok(()), |reader| self.put_to_rest(&change, reader))?;
        }

        self.finder.take_vanished().into_iter().for_each(|place| self.books.finish_log(place, None));
        self.books.count_own(&catalog::WATCH_FAILURES, &[], self.finder.take_watch_failures());
        self.books.tidy()
    }

    fn queue_changes(&mut self, from_start: bool) {
        for change in self.finder.take_changes() {
            let earlier = self.awake.get(&PlaceKey::of(&change.place)).map(|awake| &awake.change.log);
            let read = earlier.filter(|earlier| earlier.path == change.log.path).map_or(0, |earlier| earlier.size);
            let unread = change.log.size.saturating_sub(read);
            self.backlog.push(change, unread, from_start);
        }
    }

    fn hand_out(&mut self) {
        while let Some(change) = self.backlog.next(self.readers.count()) {
            let reader = self.awake.get_mut(&PlaceKey::of(&change.place)).and_then(|awake| awake.reader.take());
            self.readers.read(change, reader.unwrap_or_default());
        }
    }

    fn take_reading(&mut self, Reading { change, reader, outcome, bytes, took }: Reading) -> Result<(), Problem> {
        let key = PlaceKey::of(&change.place);
        self.backlog.done(key);
        self.books.count_own(&catalog::READ_BYTES, &[], bytes);
        self.finder.note_reading(&change.place, outcome.as_ref().map(drop), took);
        let was_awake = self.awake.remove(&key).is_some();
        if outcome.is_err() {
            return Ok(());
        }

        let now = now();
        let lingers = self.health.ready && self.awake.len() < MAX_LINGERING;
        let until = match reader.session().filter(|_| !reader.has_loose_ends()) {
            Some(session) => active_until(session, &change),
            None => change.log.modified_ms().min(now) + ACTIVE_FOR,
        };
        let until = if lingers { until.max(now + LINGER_FOR) } else { until };
        if until <= now {
            return self.put_to_rest(&change, reader);
        }
        if !was_awake {
            self.finder.poll_place(&change.place);
        }
        self.changed.insert(key);
        self.awake.insert(key, Awake { change, reader: Some(reader), until });
        Ok(())
    }

    /// Drops a session's fold. Only then does its log count as finished, so a restart folds the active ones again.
    fn put_to_rest(&mut self, change: &Change, mut reader: Box<Reader>) -> Result<(), Problem> {
        let mut last = None;
        reader.settle(&self.config.prices, |session: &Session, facts: Vec<Fact>| {
            last = (!facts.is_empty()).then(|| readers::batch(session, facts, &change.log, &self.config));
            true
        });
        last.map_or(Ok(()), |batch| self.books.count(&batch))?;
        self.books.finish_log(PlaceKey::of(&change.place), Some(Stamp::of(&change.log)));
        Ok(())
    }

    fn publish(&mut self) -> Result<(), Problem> {
        let becomes_ready = !self.health.ready && self.backlog.has_caught_up();
        if becomes_ready {
            self.books.note_caught_up();
            // Parents are older than their children, and so are read later.
            self.changed.extend(self.awake.keys());
        }
        self.books.commit()?;
        let sessions: Vec<_> =
            self.changed.iter().filter_map(|key| self.gauges(*key).transpose()).collect::<Result<_, _>>()?;
        self.changed.retain(|key| self.awake.get(key).is_some_and(|awake| awake.reader.is_none()));

        self.health = Health {
            ready: self.health.ready || becomes_ready && self.books.meta().caught_up,
            logs: self.finder.log_count(),
            missing_stores: self.finder.missing_stores(),
            unreadable: self.finder.unreadable(),
            behind_bytes: self.backlog.bytes(),
            state_unwritable: self.books.is_unwritable(),
            ..self.health
        };
        let mut board = lock(self.books.board());
        sessions.into_iter().for_each(|session| board.show(session));
        board.health = self.health.clone();
        Ok(())
    }

    fn gauges(&self, place: PlaceKey) -> Result<Option<ActiveSession>, Problem> {
        let Some(Awake { change, reader: Some(reader), .. }) = self.awake.get(&place) else { return Ok(None) };
        let Some(session) = reader.session() else { return Ok(None) };
        let header = session.header();
        let (Scope { project, store }, (parent, root)) =
            (Scope::of(header, &change.log.path, &self.config), self.books.lineage(header)?);
        Ok(Some(ActiveSession {
            label: session_label(&header.id, header.created_at),
            place,
            parent,
            root,
            store,
            summary: Summary::new(session, reader.totals(), project, &self.config),
            active_until: active_until(session, change),
        }))
    }
}

/// No event is newer than its file, whatever a wrong clock made it say.
fn active_until(session: &Session, change: &Change) -> Millis {
    session.latest_time().min(change.log.modified_ms()) + ACTIVE_FOR
}
