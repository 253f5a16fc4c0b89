//! The list of sessions: the active ones from the registry, and the past ones from a cache of the logs' summaries.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::sources::{Sources, in_background_pool, pause_after_walk};
use crate::lock;
use crate::model::{Composition, Estimate, Millis, Name, SessionKey, SessionKind};
use crate::price::{Cost, Currency};
use crate::session::{Progress, Scan, Summary, parent_in};
use crate::tail::{Fingerprint, LogFile};

/// The list covers this many logs, the most recently written.
const MAX_LOGS: usize = 50_000;

/// Logs are read in groups of at most this many logs or bytes, so that the list fills as they are read.
const GROUP_LOGS: usize = 256;
const GROUP_BYTES: u64 = 8 << 20;

/// What the list shows of a session.
#[derive(Debug, Clone, Serialize)]
struct Row {
    label: Name,
    session: Name,
    created_at: Millis,
    /// The parent's id, and its label if it is known.
    parent: Option<Name>,
    parent_label: Option<Name>,
    kind: SessionKind,
    project: Name,
    model: Option<Name>,
    last_activity: Millis,
    requests: u64,
    context: Composition<Estimate>,
    measured: Composition,
    gap: Option<u64>,
    estimate_gap: Option<i64>,
    projected: Option<u64>,
    headroom: Option<u64>,
    pressure_ratio: Option<f64>,
    #[serde(flatten)]
    cost: Cost,
    unpriced_tokens: u64,
    uncosted_tokens: u64,
    incomplete: bool,
}

impl Row {
    fn new(summary: &Summary, parent_label: Option<Name>) -> Self {
        Self {
            label: summary.key.label(),
            session: summary.key.id.clone(),
            created_at: summary.key.created_at,
            parent: summary.parent.clone(),
            parent_label,
            kind: summary.kind,
            project: summary.project.clone(),
            model: summary.model.clone(),
            last_activity: summary.last_activity,
            requests: summary.totals.requests,
            context: summary.estimate,
            measured: summary.tokens,
            gap: summary.gap,
            estimate_gap: summary.estimate_gap,
            projected: summary.projected,
            headroom: summary.headroom,
            pressure_ratio: summary.pressure_ratio,
            cost: summary.totals.cost,
            unpriced_tokens: summary.totals.unpriced_tokens,
            uncosted_tokens: summary.totals.uncosted_tokens,
            incomplete: summary.incomplete,
        }
    }
}

/// A session, as its furthest copy has it.
struct CachedSession {
    row: Row,
    path: PathBuf,
    progress: Progress,
    /// The version of the list in which it last changed.
    version: Millis,
}

struct CachedLog {
    fingerprint: Fingerprint,
    /// `None` for a log without a readable header, or a copy that lost. It is read again at each refresh.
    session: Option<SessionKey>,
    is_unreadable: bool,
}

/// The sessions in the stores.
#[derive(Default)]
pub struct PastSessions {
    logs: HashMap<PathBuf, CachedLog>,
    sessions: BTreeMap<SessionKey, CachedSession>,
    /// It rises with each change. It follows the clock, so that it also rises across caches and restarts.
    version: Millis,
    /// A browser with an older version than this holds rows that are gone.
    last_removal: Millis,
    /// `None` until the stores have been walked.
    unread: Option<usize>,
    omitted: usize,
    unreadable_paths: usize,
    is_refreshing: bool,
    next_refresh: Option<Instant>,
}

/// The list, or what changed in it since the version that a browser has.
#[derive(Serialize)]
pub struct Listing {
    version: Millis,
    whole: bool,
    currency: Currency,
    past: Vec<Row>,
    live: Vec<Row>,
    unread: Option<usize>,
    omitted: usize,
    unreadable: usize,
}

/// Answers at once with what is known, and starts a refresh if one is due.
pub fn listing(cache: &Arc<Mutex<PastSessions>>, sources: &Arc<Sources>, since: Millis) -> Listing {
    let active = sources.active_sessions();
    let live = active.iter().map(|session| Row::new(&session.snapshot.summary, session.lineage.parent.clone()));
    let mut past = lock(cache);
    if !past.is_refreshing && past.next_refresh.is_none_or(|due| due <= Instant::now()) {
        let (cache, sources) = (Arc::downgrade(cache), sources.clone());
        let thread = std::thread::Builder::new().name("page".into()).spawn(move || refresh(&cache, &sources));
        past.is_refreshing = thread.inspect_err(|error| tracing::warn!("cannot list the sessions: {error}")).is_ok();
    }
    let whole = since < past.last_removal || since > past.version;
    let changed = past.sessions.values().filter(|session| whole || session.version > since);
    Listing {
        version: past.version,
        whole,
        currency: sources.config.currency.clone(),
        past: changed.map(|session| session.row.clone()).collect(),
        live: live.collect(),
        unread: past.unread,
        omitted: past.omitted,
        unreadable: past.unreadable_paths + past.logs.values().filter(|log| log.is_unreadable).count(),
    }
}

/// Reads the logs that are new or changed, newest first. It gives up, with `None`, once the cache has been dropped.
fn refresh(cache: &Weak<Mutex<PastSessions>>, sources: &Sources) -> Option<()> {
    let started = Instant::now();
    let (logs, unreadable_paths) = sources.logs();
    let pause = pause_after_walk(started.elapsed());
    let active = sources.active_sessions().iter().map(|session| session.snapshot.summary.key.clone()).collect();
    let stale = lock(&*cache.upgrade()?).find_stale(logs, unreadable_paths, &active, sources.clock.now());

    let mut rest = &stale[..];
    while !rest.is_empty() {
        let mut bytes = 0;
        let has_room = |log: &&LogFile| {
            bytes += log.size;
            bytes - log.size < GROUP_BYTES
        };
        let group;
        (group, rest) = rest.split_at(rest.iter().take(GROUP_LOGS).take_while(has_room).count());
        let scan = in_background_pool(|| Scan::summaries(group.to_vec(), &sources.config));
        lock(&*cache.upgrade()?).add(group, scan, rest.len(), sources.clock.now());
    }
    let cache = cache.upgrade()?;
    let mut past = lock(&cache);
    past.is_refreshing = false;
    past.next_refresh = Some(Instant::now() + pause);
    Some(())
}

impl PastSessions {
    fn next_version(&mut self, now: Millis) -> Millis {
        self.version = now.max(self.version + 1);
        self.version
    }

    /// Forgets the logs that are gone, and returns those that are to be read.
    fn find_stale(
        &mut self,
        mut logs: Vec<LogFile>,
        unreadable_paths: usize,
        active: &HashSet<SessionKey>,
        now: Millis,
    ) -> Vec<LogFile> {
        logs.sort_by_key(|log| Reverse(log.modified));
        self.omitted = logs.len().saturating_sub(MAX_LOGS);
        self.unreadable_paths = unreadable_paths;
        logs.truncate(MAX_LOGS);

        let present: HashSet<_> = logs.iter().map(|log| &log.path).collect();
        let known = self.logs.len();
        self.logs.retain(|path, _| present.contains(path));
        if self.logs.len() < known || self.unread.is_none() {
            self.sessions.retain(|_, session| present.contains(&session.path));
            self.last_removal = self.next_version(now);
            self.link_parents(|_| true);
        }

        // The registry has the figures of an active session, so its growing log is read again only once it is quiet.
        let is_current = |log: &LogFile, cached: &CachedLog| {
            let key =
                cached.session.as_ref().filter(|key| self.sessions.get(key).is_some_and(|it| it.path == log.path));
            key.is_some_and(|key| cached.fingerprint == log.fingerprint() || active.contains(key))
        };
        logs.retain(|log| !self.logs.get(&log.path).is_some_and(|cached| is_current(log, cached)));
        self.unread = Some(logs.iter().filter(|log| !self.logs.contains_key(&log.path)).count());
        logs
    }

    fn add(&mut self, logs: &[LogFile], scan: Scan<()>, logs_left: usize, now: Millis) {
        let version = self.next_version(now);
        for log in logs {
            let is_unreadable = scan.errors.iter().any(|error| error.path == log.path);
            self.logs
                .insert(log.path.clone(), CachedLog { fingerprint: log.fingerprint(), session: None, is_unreadable });
        }
        let mut ids = HashSet::default();
        for scanned in scan.sessions {
            let (path, summary) = (scanned.log.path, scanned.summary);
            let progress = summary.progress();
            if self.sessions.get(&summary.key).is_some_and(|other| other.path != path && other.progress >= progress) {
                continue;
            }
            self.logs.entry(path.clone()).and_modify(|log| log.session = Some(summary.key.clone()));
            ids.insert(summary.key.id.clone());
            self.sessions
                .insert(summary.key.clone(), CachedSession { row: Row::new(&summary, None), path, progress, version });
        }
        self.link_parents(|row| ids.contains(&row.session) || row.parent.as_ref().is_some_and(|id| ids.contains(id)));
        self.unread = self.unread.map(|unread| unread.min(logs_left));
    }

    /// Looks up the parents of the rows for which they may have changed.
    fn link_parents(&mut self, may_have_changed: impl Fn(&Row) -> bool) {
        let mut links = Vec::new();
        for (key, session) in &self.sessions {
            if let Some(parent_id) = session.row.parent.as_ref().filter(|_| may_have_changed(&session.row)) {
                links.push((key.clone(), parent_in(&self.sessions, key, parent_id).map(|(parent, _)| parent.label())));
            }
        }
        for (key, parent_label) in links {
            if let Some(session) =
                self.sessions.get_mut(&key).filter(|session| session.row.parent_label != parent_label)
            {
                session.row.parent_label = parent_label;
                session.version = self.version;
            }
        }
    }
}
