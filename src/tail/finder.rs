//! Tells which logs have changed, at a cost that hardly grows with the number stored.
//!
//! Each poll looks at the active sessions, at the modification times of the folders above the sessions, and at one
//! slice of all the rest.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use strum::VariantArray;

use super::error::{LogError, UnreadableCause};
use super::log_file::{Fingerprint, LogFile, PathKey};
use super::store::{Entry, Store, inspect};
use super::watcher::Watcher;
use crate::agent::dsh::layout::SESSION_DEPTH;

/// A sweep over every session takes at most this many polls, and each poll takes at least this many sessions.
const POLLS_PER_SWEEP: usize = 120;
const MIN_SWEEP_SLICE: usize = 128;

/// How long a new, empty folder is expected to get a log.
const EXPECT_LOG_FOR: Duration = Duration::from_secs(15 * 60);
const MAX_EXPECTED: usize = 256;

/// Sessions as recent as this are watched if watches are to spare, since they are the likeliest to wake.
const RECENT: Duration = Duration::from_secs(3 * 24 * 3600);

/// Up to this many folders above the sessions are all watched.
const FEW_FOLDERS: usize = 256;

/// The fingerprint of a session's folder that has no log.
const NO_LOG: Fingerprint = Fingerprint(0);

/// A log that is new or has changed.
#[derive(Debug, Clone)]
pub struct Change {
    /// The session's folder, or the log itself if that was named as a store.
    pub session_path: PathBuf,
    pub log: LogFile,
}

impl Change {
    pub fn key(&self) -> PathKey {
        PathKey::of(&self.session_path)
    }
}

/// A folder above the sessions.
struct Folder {
    depth: u8,
    modified: Option<SystemTime>,
    /// Its modification time stayed the same for a whole poll. Until then, a new entry may share that time.
    is_stable: bool,
}

/// A log or folder that could not be read.
struct Failure {
    cause: UnreadableCause,
    /// Whether the log itself failed, and not the way to it.
    in_log: bool,
    retry_at: Instant,
}

/// Keeps track of the logs in some stores.
pub struct Finder {
    stores: Vec<Store>,
    watcher: Watcher,
    /// Each with its time of birth, which tells it from a later folder of the same name.
    roots: HashSet<(PathBuf, Option<SystemTime>)>,
    /// The folders that could not be looked into, and so may hide roots.
    hiding_roots: Vec<PathBuf>,
    missing_stores: usize,
    folders: BTreeMap<PathBuf, Folder>,
    /// Each session's fingerprint, and the sweep that last saw it.
    sessions: HashMap<PathKey, (Fingerprint, u32)>,
    failures: HashMap<PathKey, Failure>,
    expected: HashMap<PathBuf, Instant>,
    sweep: Sweep,
    changes: Vec<Change>,
    vanished: Vec<PathKey>,
}

/// One pass over all sessions, which takes many polls.
#[derive(Default)]
struct Sweep {
    number: u32,
    folders: Vec<PathBuf>,
    current: (PathBuf, u8),
    names: Vec<OsString>,
}

impl Finder {
    /// Logs that still have their `finished` fingerprint are not reported.
    pub fn new(stores: Vec<Store>, watcher: Watcher, finished: Vec<(PathKey, Fingerprint)>) -> Self {
        Self {
            stores,
            watcher,
            roots: HashSet::default(),
            hiding_roots: Vec::new(),
            missing_stores: 0,
            folders: BTreeMap::new(),
            sessions: finished.into_iter().map(|(key, fingerprint)| (key, (fingerprint, 0))).collect(),
            failures: HashMap::default(),
            expected: HashMap::default(),
            sweep: Sweep { number: 1, ..Sweep::default() },
            changes: Vec::new(),
            vanished: Vec::new(),
        }
    }

    /// The next poll looks at these stores, and no longer at any other.
    pub fn set_stores(&mut self, stores: Vec<Store>) {
        self.stores = stores;
    }

    pub fn is_in_a_store(&self, path: &Path) -> bool {
        self.stores.iter().any(|store| store.contains(path))
    }

    /// Looks for changes without the help of notifications. The first poll looks at everything.
    pub fn poll<'a>(&mut self, active: impl Iterator<Item = &'a Path>) {
        self.poll_roots();
        self.poll_folders();
        self.expected.retain(|_, since| since.elapsed() < EXPECT_LOG_FOR);
        let expected: Vec<_> = self.expected.keys().cloned().collect();
        active.for_each(|session_path| self.poll_session(session_path));
        expected.iter().for_each(|session_path| self.poll_session(session_path));
        self.sweep_slice();
    }

    /// Looks at one session now, and asks to be notified about it.
    pub fn poll_session(&mut self, session_path: &Path) {
        self.watcher.watch(session_path);
        self.visit(session_path, SESSION_DEPTH);
    }

    /// Looks wherever notifications have pointed.
    pub fn follow_notifications(&mut self) {
        for path in self.watcher.take_changed() {
            let parent = path.parent().unwrap_or(&path);
            match self.folders.get(parent).map(|folder| folder.depth) {
                _ if self.folders.contains_key(&path) => {}
                Some(depth) if path.is_dir() => self.visit(&path, depth + 1),
                _ if self.sessions.contains_key(&PathKey::of(&path)) => self.visit(&path, SESSION_DEPTH),
                None if self.sessions.contains_key(&PathKey::of(parent)) => self.visit(parent, SESSION_DEPTH),
                _ => {}
            }
        }
    }

    fn poll_roots(&mut self) {
        let found: Vec<_> = self.stores.iter().map(Store::roots).collect();
        self.missing_stores = found.iter().filter(|roots| roots.is_empty()).count();
        let mut roots = HashSet::default();
        self.hiding_roots.clear();
        for root in found.into_iter().flatten() {
            match root {
                Ok(root) => {
                    let born = root.metadata().and_then(|metadata| metadata.created()).ok();
                    roots.insert((root, born));
                }
                Err(error) => {
                    self.hiding_roots.push(error.path.clone());
                    self.record(&error.path.clone(), 0, Err(error));
                }
            }
        }
        // A home stops being the root when its `sessions` folder appears, and the depths below it change.
        for (former, _) in self.roots.difference(&roots) {
            self.watcher.forget_tree(former);
            self.folders.retain(|path, _| !path.starts_with(former));
            self.expected.retain(|path, _| !path.starts_with(former));
        }
        for (root, _) in &roots {
            if self.folders.get(root).is_none_or(|folder| folder.depth > 0) {
                self.folders.remove(root);
                self.visit(root, 0);
            }
        }
        self.roots = roots;
    }

    fn poll_folders(&mut self) {
        // Where every CI run is a project of its own, old ones must leave the watches to active sessions.
        let has_few = self.folders.len() <= FEW_FOLDERS;
        let mut due = Vec::new();
        for (path, folder) in &mut self.folders {
            let modified = modified(path);
            if folder.depth == 0 || has_few || is_within(modified, EXPECT_LOG_FOR) {
                self.watcher.watch(path);
            }
            let unchanged = modified.is_some() && modified == folder.modified;
            if !(unchanged && folder.is_stable) {
                due.push((path.clone(), folder.depth));
            }
            folder.modified = modified;
            folder.is_stable = unchanged;
        }
        due.into_iter().for_each(|(path, depth)| self.visit(&path, depth));
    }

    fn sweep_slice(&mut self) {
        // A folder takes one step as a name in its parent, and one to be listed.
        let steps = self.sessions.len() + 2 * self.folders.len();
        for _ in 0..steps.div_ceil(POLLS_PER_SWEEP).max(MIN_SWEEP_SLICE) {
            if let Some(name) = self.sweep.names.pop() {
                let (path, depth) = (self.sweep.current.0.join(name), self.sweep.current.1 + 1);
                if !self.folders.contains_key(&path) {
                    self.visit(&path, depth);
                }
            } else if let Some(path) = self.sweep.folders.pop() {
                let Some(depth) = self.folders.get(&path).map(|folder| folder.depth) else { continue };
                match inspect(&path) {
                    Ok(Entry::Folder(names)) => {
                        self.sweep.current = (path, depth);
                        self.sweep.names = names;
                    }
                    other => self.record(&path, depth, other),
                }
            } else {
                return self.start_sweep();
            }
        }
    }

    /// Forgets the sessions that the last sweep did not meet.
    fn start_sweep(&mut self) {
        let number = self.sweep.number;
        for (key, _) in self.sessions.extract_if(|_, (_, seen)| *seen != number) {
            self.failures.remove(&key);
            self.vanished.push(key);
        }
        self.sweep = Sweep { number: number + 1, folders: self.folders.keys().cloned().collect(), ..Sweep::default() };
    }

    fn visit(&mut self, path: &Path, depth: u8) {
        self.record(path, depth, inspect(path));
    }

    fn record(&mut self, path: &Path, depth: u8, entry: Result<Entry, LogError>) {
        let key = PathKey::of(path);
        if entry.is_ok() && self.failures.get(&key).is_some_and(|failure| !failure.in_log) {
            self.failures.remove(&key);
        }
        match entry {
            Ok(Entry::Folder(names)) if depth < SESSION_DEPTH => return self.record_folder(path, depth, names),
            Ok(Entry::Folder(_)) => {
                self.failures.remove(&key);
                let is_new = self.sessions.insert(key, (NO_LOG, self.sweep.number)).is_none();
                // A clean-up can leave thousands of empty folders, which are left to the sweep.
                if is_new && self.expected.len() < MAX_EXPECTED && is_within(modified(path), EXPECT_LOG_FOR) {
                    self.expected.insert(path.to_owned(), Instant::now());
                    // The log may appear before the watch does.
                    self.poll_session(path);
                }
            }
            Ok(Entry::Session(log)) => self.record_log(path, key, log),
            Err(error) if error.error.is_not_found() => {
                self.failures.remove(&key);
                self.vanished.extend(self.sessions.remove(&key).map(|_| key));
                self.expected.remove(path);
            }
            Err(error) => {
                self.sessions.insert(key, (NO_LOG, self.sweep.number));
                self.report(key, &error, false, Duration::ZERO);
            }
        }
        if depth < SESSION_DEPTH {
            self.folders.remove(path);
        }
    }

    fn record_folder(&mut self, path: &Path, depth: u8, mut names: Vec<OsString>) {
        self.sessions.remove(&PathKey::of(path));
        if self.folders.contains_key(path) {
            names.retain(|name| {
                let child = path.join(name);
                !self.sessions.contains_key(&PathKey::of(&child)) && !self.folders.contains_key(&child)
            });
        } else {
            // Anything that arrives before the watch does is found by the next poll, as the folder is not yet stable.
            self.watcher.watch(path);
            self.folders.insert(path.to_owned(), Folder { depth, modified: modified(path), is_stable: false });
        }
        for names in names.chunks(1024) {
            let children = names.par_iter().with_min_len(32).map(|name| path.join(name));
            for (entry, child) in children.map(|child| (inspect(&child), child)).collect::<Vec<_>>() {
                self.record(&child, depth + 1, entry);
            }
        }
    }

    fn record_log(&mut self, session_path: &Path, key: PathKey, log: LogFile) {
        if !self.expected.is_empty() {
            self.expected.remove(session_path);
        }
        let (known, seen) = self.sessions.entry(key).or_insert((NO_LOG, 0));
        if std::mem::replace(seen, self.sweep.number) == 0 && is_within(Some(log.modified), RECENT) {
            self.watcher.watch(session_path);
        }
        let fingerprint = log.fingerprint();
        let is_due = match self.failures.get(&key) {
            Some(failure) if Instant::now() < failure.retry_at => false,
            // A fix for these errors leaves the file's size and time as they were.
            Some(Failure { cause: UnreadableCause::Permission | UnreadableCause::Io, .. }) => true,
            _ => *known != fingerprint,
        };
        if is_due {
            *known = fingerprint;
            self.changes.push(Change { session_path: session_path.to_owned(), log });
        }
    }

    fn report(&mut self, key: PathKey, error: &LogError, in_log: bool, pause: Duration) {
        let failure = Failure { cause: error.error.cause(), in_log, retry_at: Instant::now() + pause };
        if self.failures.insert(key, failure).is_none_or(|earlier| earlier.cause != error.error.cause()) {
            tracing::error!("{error}");
        }
    }

    /// Takes the outcome of reading a log, and how long that took.
    pub fn note_reading(&mut self, session_path: &Path, outcome: Result<(), &LogError>, took: Duration) {
        let key = PathKey::of(session_path);
        match outcome {
            // Each new try reads from the top, so it waits 50 times as long as the last one took.
            Err(error) if !error.error.is_not_found() => self.report(key, error, true, took * 50),
            Err(_) => {
                self.failures.remove(&key);
                self.sessions.remove(&key);
            }
            Ok(()) => drop(self.failures.remove(&key)),
        }
    }

    pub fn stores(&self) -> &[Store] {
        &self.stores
    }

    /// The paths that the stores matched at the last poll, and the folders that may have hidden a match.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(|(root, _)| root).chain(&self.hiding_roots).map(PathBuf::as_path)
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// The sessions that have gone since the last call.
    pub fn take_vanished(&mut self) -> Vec<PathKey> {
        std::mem::take(&mut self.vanished)
    }

    pub fn take_watch_failures(&mut self) -> u64 {
        self.watcher.take_failures()
    }

    pub fn log_count(&self) -> usize {
        self.sessions.values().filter(|(fingerprint, _)| *fingerprint != NO_LOG).count()
    }

    /// How many stores match nothing yet.
    pub fn missing_stores(&self) -> usize {
        self.missing_stores
    }

    /// How many logs and folders cannot be read, by cause.
    pub fn unreadable(&self) -> Vec<(UnreadableCause, usize)> {
        let count = |cause| self.failures.values().filter(|failure| failure.cause == cause).count();
        UnreadableCause::VARIANTS.iter().map(|&cause| (cause, count(cause))).collect()
    }
}

/// A time in the future, from a server whose clock is ahead, is within any age.
fn is_within(time: Option<SystemTime>, age: Duration) -> bool {
    time.is_some_and(|time| time.elapsed().unwrap_or_default() < age)
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}
