//! The list of sessions: the active ones from the board, and the past ones from a cache of folded logs.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::Sources;
use crate::fold::Composition;
use crate::metrics::session_label;
use crate::model::{Millis, Name};
use crate::report::scan;
use crate::summary::Summary;
use crate::tail::{LogFile, Stamp};
use crate::{lock, now};

/// The list covers this many logs, the most recently written.
const MAX_LOGS: usize = 50_000;

/// Logs are folded in batches of at most this many logs or bytes, so that the list fills as they are read.
const BATCH_LOGS: usize = 256;
const BATCH_BYTES: u64 = 8 << 20;

/// The stores are walked at most this often, and for at most one part in this many of the time.
const MIN_PAUSE: Duration = Duration::from_secs(2);
const PAUSE_PER_WALK: u32 = 30;

/// What the list shows of a session.
#[derive(Debug, Serialize)]
struct Row {
    label: Name,
    session: Name,
    created_at: Millis,
    parent: Option<Name>,
    kind: &'static str,
    project: Name,
    model: Option<Name>,
    last_activity: Millis,
    requests: u64,
    context: Composition,
    projected: Option<u64>,
    headroom: Option<u64>,
    pressure_ratio: Option<f64>,
    cost_usd: Option<f64>,
    unpriced_tokens: u64,
    incomplete: bool,
}

impl Row {
    fn of(summary: &Summary) -> Self {
        Self {
            label: session_label(&summary.session, summary.created_at),
            session: summary.session.clone(),
            created_at: summary.created_at,
            parent: summary.parent.clone(),
            kind: summary.kind,
            project: summary.project.clone(),
            model: summary.model.clone(),
            last_activity: summary.last_activity,
            requests: summary.totals.requests,
            context: summary.context,
            projected: summary.projected,
            headroom: summary.headroom,
            pressure_ratio: summary.pressure_ratio,
            cost_usd: summary.totals.cost_usd,
            unpriced_tokens: summary.totals.unpriced_tokens,
            incomplete: summary.incomplete,
        }
    }
}

struct Entry {
    stamp: Stamp,
    /// `None` for a log without a readable header, or a copy of another. It is tried again.
    row: Option<Arc<Row>>,
    unreadable: bool,
    version: Millis,
}

/// The past sessions, by the path of their log.
#[derive(Default)]
pub struct Past {
    entries: HashMap<PathBuf, Entry>,
    /// Rises with each change. It follows the clock, so that it also rises across caches and restarts.
    version: Millis,
    /// Whoever has an older version than this holds rows that are gone.
    last_removal: Millis,
    /// `None` until the stores have been walked.
    unread: Option<usize>,
    omitted: usize,
    unreadable_places: usize,
    refreshing: bool,
    next_refresh: Option<Instant>,
}

/// The list, or what changed in it since the version that a browser has.
#[derive(Serialize)]
pub struct Listing {
    version: Millis,
    whole: bool,
    past: Vec<Arc<Row>>,
    live: Vec<Row>,
    unread: Option<usize>,
    omitted: usize,
    unreadable: usize,
}

/// Answers at once with what is known, and starts a refresh if one is due.
pub fn listing(cache: &Arc<Mutex<Past>>, sources: &Arc<Sources>, since: Millis) -> Listing {
    let active = lock(&sources.board).sessions(now());
    let live = active.iter().map(|session| Row::of(&session.summary)).collect();
    let mut past = lock(cache);
    if !past.refreshing && past.next_refresh.is_none_or(|due| due <= Instant::now()) {
        let (cache, sources) = (Arc::downgrade(cache), sources.clone());
        let refresher = std::thread::Builder::new().name("page".into()).spawn(move || refresh(&cache, &sources));
        past.refreshing = refresher.inspect_err(|error| tracing::warn!("cannot list the sessions: {error}")).is_ok();
    }
    let whole = since < past.last_removal || since > past.version;
    let changed = past.entries.values().filter(|entry| whole || entry.version > since);
    Listing {
        version: past.version,
        whole,
        past: changed.filter_map(|entry| entry.row.clone()).collect(),
        live,
        unread: past.unread,
        omitted: past.omitted,
        unreadable: past.unreadable_places + past.entries.values().filter(|entry| entry.unreadable).count(),
    }
}

/// Folds the logs that are new or changed, newest first. It gives up, with `None`, once the cache has lapsed.
fn refresh(cache: &Weak<Mutex<Past>>, sources: &Sources) -> Option<()> {
    let started = Instant::now();
    let (logs, unreadable_places) = sources.logs();
    let pause = MIN_PAUSE.max(started.elapsed() * PAUSE_PER_WALK);
    let active = lock(&sources.board).sessions(now()).iter().map(|session| session.label.clone()).collect();
    let mut stale = lock(&*cache.upgrade()?).take_stock(logs, unreadable_places, &active).into_iter();

    while stale.len() > 0 {
        let mut bytes = 0;
        let has_room = |log: &&LogFile| {
            bytes += log.size;
            bytes - log.size < BATCH_BYTES
        };
        let count = stale.as_slice().iter().take(BATCH_LOGS).take_while(has_room).count();
        let entries = fold(stale.by_ref().take(count).collect(), sources);
        lock(&*cache.upgrade()?).add(entries, stale.len());
    }
    let cache = cache.upgrade()?;
    let mut past = lock(&cache);
    (past.refreshing, past.next_refresh) = (false, Some(Instant::now() + pause));
    Some(())
}

fn fold(logs: Vec<LogFile>, sources: &Sources) -> HashMap<PathBuf, Entry> {
    let blank =
        |log: &LogFile| (log.path.clone(), Entry { stamp: Stamp::of(log), row: None, unreadable: false, version: 0 });
    let mut entries: HashMap<_, _> = logs.iter().map(blank).collect();
    let (sessions, errors, _) = super::aside(|| scan(logs, &sources.config, |(): &mut (), _, _| {}, |_| {}));
    for scanned in sessions {
        entries.entry(scanned.log.path).and_modify(|entry| entry.row = Some(Arc::new(Row::of(&scanned.summary))));
    }
    for error in errors {
        entries.entry(error.path).and_modify(|entry| entry.unreadable = true);
    }
    entries
}

impl Past {
    fn next_version(&mut self) -> Millis {
        self.version = now().max(self.version + 1);
        self.version
    }

    /// Forgets the logs that are gone, and returns those to be folded.
    fn take_stock(&mut self, mut logs: Vec<LogFile>, unreadable_places: usize, active: &HashSet<Name>) -> Vec<LogFile> {
        logs.sort_by_key(|log| Reverse(log.modified));
        (self.omitted, self.unreadable_places) = (logs.len().saturating_sub(MAX_LOGS), unreadable_places);
        logs.truncate(MAX_LOGS);
        let (present, known): (HashSet<_>, _) = (logs.iter().map(|log| &log.path).collect(), self.entries.len());
        self.entries.retain(|path, _| present.contains(path));
        if self.entries.len() < known || self.unread.is_none() {
            self.last_removal = self.next_version();
        }
        // The board has the figures of an active session, so its growing log is folded again only once it is quiet.
        let is_current = |log: &LogFile, entry: &Entry| {
            entry.row.as_ref().is_some_and(|row| entry.stamp == Stamp::of(log) || active.contains(&row.label))
        };
        logs.retain(|log| !self.entries.get(&log.path).is_some_and(|entry| is_current(log, entry)));
        self.unread = Some(logs.iter().filter(|log| !self.entries.contains_key(&log.path)).count());
        logs
    }

    fn add(&mut self, entries: HashMap<PathBuf, Entry>, left: usize) {
        let version = self.next_version();
        self.entries.extend(entries.into_iter().map(|(path, entry)| (path, Entry { version, ..entry })));
        self.unread = self.unread.map(|unread| unread.min(left));
    }
}
