//! The loop of `serve`: finds what has changed, has it read, counts it and shows it.

mod backlog;
mod books;
mod curtain;
mod feed;
mod readers;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

pub use books::{Batch, Books};
pub use feed::{Feed, Glimpse};

use crate::config::Config;
use crate::fold::{Fact, Session};
use crate::metrics::{ACTIVE_FOR, ActiveSession, Bar, Health, Scope, catalog, session_label};
use crate::model::Millis;
use crate::storage::Problem;
use crate::summary::Summary;
use crate::tail::{Change, Finder, PlaceKey, Reader, Stamp, Store, Watcher};
use crate::{lock, now};
use backlog::Backlog;
use feed::{Message, Receipt};
use readers::{Readers, Reading};

/// Short enough that a change shows within 5 s even if it takes two polls to find.
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Each commit waits for the disk, so changes that come close together share one.
const COMMIT_INTERVAL: Duration = Duration::from_millis(25);
const LONGEST_COMMIT_INTERVAL: Duration = Duration::from_millis(250);

/// A log that grows although its events are old, as when one is replayed, keeps its fold this long, if few do.
const LINGER_FOR: Millis = 60_000;
const MAX_LINGERING: usize = 256;

/// How long a follower that is told to stop goes on reading. A sidecar's store disappears with it.
const DRAIN_FOR: Duration = Duration::from_secs(2);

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
    feed: Feed,
    /// Sessions from elsewhere than the stores, which wait for the next commit.
    fed: Vec<(Glimpse, Receipt)>,
    awake: HashMap<PlaceKey, Awake>,
    /// Logs without a fold whose requests may still wait for a scrape, and until when.
    resting: HashMap<PlaceKey, (Stamp, Millis)>,
    /// The sessions whose gauges are out of date.
    changed: HashSet<PlaceKey>,
    /// A session was met that may be the parent of one that is on show.
    has_met_session: bool,
    health: Health,
}

impl Follower {
    pub fn new(stores: Vec<Store>, watch: bool, books: Books, config: Arc<Config>) -> Result<(Self, Feed), Problem> {
        let (messages, inbox) = sync_channel(32);
        let (notifier, feed) = (messages.clone(), Feed { messages, own_counts: Arc::default() });
        // If the inbox is full, the loop is about to look anyway.
        let watcher =
            if watch { Watcher::new(move || drop(notifier.try_send(Message::Notified))) } else { Watcher::default() };
        let follower = Self {
            finder: Finder::new(stores, watcher, books.finished_logs()?),
            backlog: Backlog::default(),
            readers: Readers::new(config.clone(), feed.clone()),
            feed: feed.clone(),
            fed: Vec::new(),
            inbox,
            awake: HashMap::default(),
            resting: HashMap::default(),
            changed: HashSet::default(),
            has_met_session: false,
            health: Health { count_from: books.meta().count_from, ..Health::default() },
            books,
            config,
        };
        Ok((follower, feed))
    }

    /// Runs until it is stopped or the state proves damaged. `on_ready` is called once it has caught up.
    pub fn run(mut self, on_ready: impl FnOnce(&Health)) -> Result<(), Problem> {
        self.books.count_own(&catalog::READ_BYTES, &[], 0);
        self.poll()?;
        self.queue_changes(true);
        let (mut next_poll, mut last_commit) = (Instant::now() + POLL_INTERVAL, Instant::now());
        let (mut on_ready, mut commit_took) = (Some(on_ready), Duration::ZERO);
        loop {
            self.hand_out();
            let has_news = self.books.has_changes() || !self.changed.is_empty() || !self.fed.is_empty();
            let is_due = has_news || !self.health.ready;
            let next_commit = last_commit + self.commit_interval(commit_took);
            if !self.receive(if is_due { next_poll.min(next_commit) } else { next_poll })? {
                return self.drain();
            }

            self.finder.follow_notifications();
            let is_poll_time = Instant::now() >= next_poll;
            if is_poll_time {
                self.poll()?;
                next_poll = Instant::now() + POLL_INTERVAL;
            }
            self.queue_changes(false);
            if is_poll_time || is_due && Instant::now() >= next_commit {
                let started = Instant::now();
                self.publish()?;
                (last_commit, commit_took) = (Instant::now(), started.elapsed());
                on_ready.take_if(|_| self.health.ready).into_iter().for_each(|on_ready| on_ready(&self.health));
            }
        }
    }

    /// Handles one message, if any comes by the deadline. Returns whether to go on.
    fn receive(&mut self, deadline: Instant) -> Result<bool, Problem> {
        match self.inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Message::Facts(batch)) => self.books.count(&batch)?,
            Ok(Message::Read(readings)) => {
                self.backlog.done(readings.iter().map(|reading| PlaceKey::of(&reading.change.place)));
                readings.into_iter().try_for_each(|reading| self.take_reading(reading))?;
            }
            Ok(Message::Show(glimpse, receipt)) => self.fed.push((*glimpse, receipt)),
            Ok(Message::Stop) => return Ok(false),
            Ok(Message::Notified) | Err(_) => {}
        }
        Ok(true)
    }

    fn drain(mut self) -> Result<(), Problem> {
        let deadline = Instant::now() + DRAIN_FOR;
        self.poll()?;
        self.queue_changes(false);
        while !self.backlog.is_empty() && Instant::now() < deadline {
            self.hand_out();
            self.receive(deadline)?;
        }
        self.publish()?;
        self.books.close();
        Ok(())
    }

    fn commit_interval(&self, last_took: Duration) -> Duration {
        match (self.books.is_unwritable(), self.backlog.bytes() < 1 << 20) {
            (true, _) => POLL_INTERVAL,
            // No total is on show yet, and a commit touches most pages of a large state.
            _ if !self.backlog.has_caught_up() => POLL_INTERVAL / 2,
            // Under load, commits grow larger rather than take all the time.
            (false, true) => (last_took * 3).clamp(COMMIT_INTERVAL, LONGEST_COMMIT_INTERVAL),
            (false, false) => LONGEST_COMMIT_INTERVAL,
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

        for (place, (stamp, _)) in self.resting.extract_if(|_, (_, until)| *until <= now) {
            self.books.finish_log(place, Some(stamp));
        }
        self.finder.take_vanished().into_iter().for_each(|place| self.books.finish_log(place, None));
        self.books.count_own(&catalog::WATCH_FAILURES, &[], self.finder.take_watch_failures());
        let own_counts = std::mem::take(&mut *lock(&self.feed.own_counts));
        own_counts.into_iter().for_each(|((metric, label), count)| self.books.count_own(metric, &[label], count));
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
        while let Some(bundle) = self.backlog.next_bundle(self.readers.count()) {
            let with_reader = |change: Change| {
                let reader = self.awake.get_mut(&PlaceKey::of(&change.place)).and_then(|awake| awake.reader.take());
                (change, reader.unwrap_or_default())
            };
            self.readers.read(bundle.into_iter().map(with_reader).collect());
        }
    }

    fn take_reading(&mut self, Reading { change, reader, outcome, last, bytes, took }: Reading) -> Result<(), Problem> {
        let key = PlaceKey::of(&change.place);
        last.map_or(Ok(()), |batch| self.books.count(&batch))?;
        self.books.count_own(&catalog::READ_BYTES, &[], bytes);
        self.finder.note_reading(&change.place, outcome.as_ref().map(drop), took);
        let was_awake = self.awake.remove(&key).is_some();
        self.has_met_session |= !was_awake;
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

    /// Drops a session's fold. Its log counts as finished only once a restart would have nothing of it to show again.
    fn put_to_rest(&mut self, change: &Change, mut reader: Box<Reader>) -> Result<(), Problem> {
        let mut last = None;
        reader.settle(&self.config.prices, |session: &Session, facts: Vec<Fact>| {
            last = (!facts.is_empty()).then(|| readers::batch(session, facts, &change.log, &self.config));
            true
        });
        last.map_or(Ok(()), |batch| self.books.count(&batch))?;
        let (place, stamp) = (PlaceKey::of(&change.place), Stamp::of(&change.log));
        let bars_expire =
            reader.session().map_or(0, |session| active_until(session, change) - ACTIVE_FOR + Bar::LIFETIME);
        if now() < bars_expire {
            self.resting.insert(place, (stamp, bars_expire));
        } else {
            self.books.finish_log(place, Some(stamp));
        }
        Ok(())
    }

    fn publish(&mut self) -> Result<(), Problem> {
        let becomes_ready = !self.health.ready && self.backlog.has_caught_up();
        if becomes_ready {
            self.books.note_caught_up();
        }
        if std::mem::take(&mut self.has_met_session) {
            let is_child = |awake: &Awake| awake.reader.as_ref()?.session()?.header().parent.as_ref().map(drop);
            self.changed.extend(self.awake.iter().filter_map(|(key, awake)| is_child(awake).map(|()| *key)));
        }
        self.books.commit()?;
        let (fed, receipts): (Vec<_>, Vec<_>) = self.fed.drain(..).unzip();
        let glimpses = self.changed.iter().filter_map(|key| self.glimpse(*key)).chain(fed);
        let sessions: Vec<_> = glimpses.map(|glimpse| self.with_lineage(glimpse)).collect::<Result<_, _>>()?;
        self.changed.retain(|key| self.awake.get(key).is_some_and(|awake| awake.reader.is_none()));

        self.health = Health {
            ready: self.health.ready || becomes_ready && self.books.shows_totals(),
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
        drop(board);
        if !self.books.is_unwritable() {
            receipts.into_iter().for_each(|receipt| receipt());
        }
        Ok(())
    }

    fn glimpse(&self, place: PlaceKey) -> Option<Glimpse> {
        let Awake { change, reader, .. } = self.awake.get(&place)?;
        let (session, totals) = (reader.as_ref()?.session()?, reader.as_ref()?.totals());
        let Scope { project, store } = Scope::of(session.header(), &change.log.path, &self.config);
        let summary = Summary::new(session, totals, project, &self.config);
        Some(Glimpse {
            header: session.header().clone(),
            place,
            store,
            summary,
            active_until: active_until(session, change),
        })
    }

    fn with_lineage(
        &self,
        Glimpse { header, place, store, summary, active_until }: Glimpse,
    ) -> Result<ActiveSession, Problem> {
        let (label, (parent, root)) = (session_label(&header.id, header.created_at), self.books.lineage(&header)?);
        Ok(ActiveSession { label, place, parent, root, store, summary, active_until })
    }
}

/// No event is newer than its file, whatever a wrong clock made it say.
fn active_until(session: &Session, change: &Change) -> Millis {
    session.latest_time().min(change.log.modified_ms()) + ACTIVE_FOR
}
