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
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::layout::{Place, SESSION_DEPTH, look};
use super::{Cause, LogError, LogFile, Store, Watcher};

/// A sweep over every session takes at most this many polls, and each poll takes at least this many sessions.
const POLLS_PER_SWEEP: usize = 120;
const MIN_SWEEP_SLICE: usize = 128;

/// How long a new, empty folder is expected to get a log.
const EXPECT_LOG_FOR: Duration = Duration::from_secs(15 * 60);
const MAX_EXPECTED: usize = 256;

/// Sessions as recent as this are watched if watches are to spare, since they are the likeliest to wake.
const RECENT: Duration = Duration::from_secs(3 * 24 * 3600);

const FEW_FOLDERS: usize = 256;

/// Stands for a session's folder. The path itself is private, and is never stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlaceKey(pub u64);

impl PlaceKey {
    /// Stands for the sessions that have no log here.
    pub const INGEST: Self = Self(0);

    pub fn of(place: &Path) -> Self {
        Self(xxh3_64(place.as_os_str().as_encoded_bytes()))
    }
}

/// Changes whenever a log does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(pub u64);

impl Stamp {
    const NO_LOG: Self = Self(0);

    pub fn of(log: &LogFile) -> Self {
        let modified = log.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        Self(xxh3_64_with_seed(&modified.to_le_bytes(), log.size ^ log.version << 56 ^ u64::from(log.compressed) << 55))
    }
}

/// A log that is new or has changed.
#[derive(Debug)]
pub struct Change {
    /// The session's folder, or the log itself if that was named as a store.
    pub place: PathBuf,
    pub log: LogFile,
}

/// A folder above the sessions.
struct Folder {
    depth: u8,
    modified: Option<SystemTime>,
    /// Its time has stood still for a whole poll, so no entry can have slipped in under that same time.
    settled: bool,
}

struct Trouble {
    cause: Cause,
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
    missing_stores: usize,
    folders: BTreeMap<PathBuf, Folder>,
    /// Each place's stamp, and the sweep that last saw it.
    places: HashMap<PlaceKey, (Stamp, u32)>,
    troubles: HashMap<PlaceKey, Trouble>,
    expected: HashMap<PathBuf, Instant>,
    sweep: Sweep,
    changes: Vec<Change>,
    vanished: Vec<PlaceKey>,
}

#[derive(Default)]
struct Sweep {
    number: u32,
    folders: Vec<PathBuf>,
    current: (PathBuf, u8),
    names: Vec<OsString>,
}

impl Finder {
    /// Logs that still have their `finished` stamp are not reported.
    pub fn new(stores: Vec<Store>, watcher: Watcher, finished: Vec<(PlaceKey, Stamp)>) -> Self {
        Self {
            stores,
            watcher,
            roots: HashSet::default(),
            missing_stores: 0,
            folders: BTreeMap::new(),
            places: finished.into_iter().map(|(key, stamp)| (key, (stamp, 0))).collect(),
            troubles: HashMap::default(),
            expected: HashMap::default(),
            sweep: Sweep { number: 1, ..Sweep::default() },
            changes: Vec::new(),
            vanished: Vec::new(),
        }
    }

    /// Looks for changes without the help of notifications. The first poll looks at everything.
    pub fn poll<'a>(&mut self, active: impl Iterator<Item = &'a Path>) {
        self.poll_roots();
        self.poll_folders();
        self.expected.retain(|_, since| since.elapsed() < EXPECT_LOG_FOR);
        let expected: Vec<_> = self.expected.keys().cloned().collect();
        active.for_each(|place| self.poll_place(place));
        expected.iter().for_each(|place| self.poll_place(place));
        self.sweep_slice();
    }

    /// Looks at one session now, and asks to be notified about it.
    pub fn poll_place(&mut self, place: &Path) {
        self.watcher.want(place);
        self.visit(place, SESSION_DEPTH);
    }

    /// Looks wherever notifications have pointed.
    pub fn follow_notifications(&mut self) {
        for path in self.watcher.take_changed() {
            let parent = path.parent().unwrap_or(&path);
            match self.folders.get(parent).map(|folder| folder.depth) {
                _ if self.folders.contains_key(&path) => {}
                Some(depth) if path.is_dir() => self.visit(&path, depth + 1),
                _ if self.places.contains_key(&PlaceKey::of(&path)) => self.visit(&path, SESSION_DEPTH),
                None if self.places.contains_key(&PlaceKey::of(parent)) => self.visit(parent, SESSION_DEPTH),
                _ => {}
            }
        }
    }

    fn poll_roots(&mut self) {
        let found: Vec<_> = self.stores.iter().map(Store::roots).collect();
        self.missing_stores = found.iter().filter(|roots| roots.is_empty()).count();
        let mut roots = HashSet::default();
        for root in found.into_iter().flatten() {
            match root {
                Ok(root) => {
                    let born = root.metadata().and_then(|metadata| metadata.created()).ok();
                    roots.insert((root, born));
                }
                Err(error) => self.record(&error.path.clone(), 0, Err(error)),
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
        let (mut due, has_few) = (Vec::new(), self.folders.len() <= FEW_FOLDERS);
        for (path, folder) in &mut self.folders {
            let modified = modified(path);
            if folder.depth == 0 || has_few || is_within(modified, EXPECT_LOG_FOR) {
                self.watcher.want(path);
            }
            let unchanged = modified.is_some() && modified == folder.modified;
            if !(unchanged && folder.settled) {
                due.push((path.clone(), folder.depth));
            }
            (folder.modified, folder.settled) = (modified, unchanged);
        }
        due.into_iter().for_each(|(path, depth)| self.visit(&path, depth));
    }

    fn sweep_slice(&mut self) {
        // A folder takes one step as a name in its parent, and one to be listed.
        let steps = self.places.len() + 2 * self.folders.len();
        for _ in 0..steps.div_ceil(POLLS_PER_SWEEP).max(MIN_SWEEP_SLICE) {
            if let Some(name) = self.sweep.names.pop() {
                let (path, depth) = (self.sweep.current.0.join(name), self.sweep.current.1 + 1);
                if !self.folders.contains_key(&path) {
                    self.visit(&path, depth);
                }
            } else if let Some(path) = self.sweep.folders.pop() {
                let Some(depth) = self.folders.get(&path).map(|folder| folder.depth) else { continue };
                match look(&path) {
                    Ok(Place::Folder(names)) => (self.sweep.current, self.sweep.names) = ((path, depth), names),
                    other => self.record(&path, depth, other),
                }
            } else {
                return self.start_sweep();
            }
        }
    }

    /// Forgets the places that the last sweep did not meet.
    fn start_sweep(&mut self) {
        let number = self.sweep.number;
        for (key, _) in self.places.extract_if(|_, (_, seen)| *seen != number) {
            self.troubles.remove(&key);
            self.vanished.push(key);
        }
        self.sweep = Sweep { number: number + 1, folders: self.folders.keys().cloned().collect(), ..Sweep::default() };
    }

    fn visit(&mut self, path: &Path, depth: u8) {
        self.record(path, depth, look(path));
    }

    fn record(&mut self, path: &Path, depth: u8, place: Result<Place, LogError>) {
        let key = PlaceKey::of(path);
        if place.is_ok() && self.troubles.get(&key).is_some_and(|trouble| !trouble.in_log) {
            self.troubles.remove(&key);
        }
        match place {
            Ok(Place::Folder(names)) if depth < SESSION_DEPTH => return self.record_folder(path, depth, names),
            Ok(Place::Folder(_)) => {
                self.troubles.remove(&key);
                let is_new = self.places.insert(key, (Stamp::NO_LOG, self.sweep.number)).is_none();
                // A clean-up can leave thousands of empty folders, and those are the sweep's.
                if is_new && self.expected.len() < MAX_EXPECTED && is_within(modified(path), EXPECT_LOG_FOR) {
                    self.expected.insert(path.to_owned(), Instant::now());
                    // The log may appear before the watch does.
                    self.poll_place(path);
                }
            }
            Ok(Place::Session(log)) => self.record_log(path, key, log),
            Err(error) if error.problem.is_absence() => {
                self.troubles.remove(&key);
                self.vanished.extend(self.places.remove(&key).map(|_| key));
                self.expected.remove(path);
            }
            Err(error) => {
                self.places.insert(key, (Stamp::NO_LOG, self.sweep.number));
                self.report(key, &error, false, Duration::ZERO);
            }
        }
        if depth < SESSION_DEPTH {
            self.folders.remove(path);
        }
    }

    fn record_folder(&mut self, path: &Path, depth: u8, mut names: Vec<OsString>) {
        self.places.remove(&PlaceKey::of(path));
        if self.folders.contains_key(path) {
            names.retain(|name| {
                let child = path.join(name);
                !self.places.contains_key(&PlaceKey::of(&child)) && !self.folders.contains_key(&child)
            });
        } else {
            // Anything that arrives before the watch does is found by the next poll, as the folder is not settled.
            self.watcher.want(path);
            self.folders.insert(path.to_owned(), Folder { depth, modified: modified(path), settled: false });
        }
        for names in names.chunks(1024) {
            let children = names.par_iter().with_min_len(32).map(|name| path.join(name));
            for (place, child) in children.map(|child| (look(&child), child)).collect::<Vec<_>>() {
                self.record(&child, depth + 1, place);
            }
        }
    }

    fn record_log(&mut self, place: &Path, key: PlaceKey, log: LogFile) {
        if !self.expected.is_empty() {
            self.expected.remove(place);
        }
        let (known, seen) = self.places.entry(key).or_insert((Stamp::NO_LOG, 0));
        if std::mem::replace(seen, self.sweep.number) == 0 && is_within(Some(log.modified), RECENT) {
            self.watcher.want(place);
        }
        let stamp = Stamp::of(&log);
        let is_due = match self.troubles.get(&key) {
            Some(trouble) if Instant::now() < trouble.retry_at => false,
            // Mending these leaves the file's size and time as they were.
            Some(Trouble { cause: Cause::Permission | Cause::Io, .. }) => true,
            _ => *known != stamp,
        };
        if is_due {
            *known = stamp;
            self.changes.push(Change { place: place.to_owned(), log });
        }
    }

    fn report(&mut self, key: PlaceKey, error: &LogError, in_log: bool, pause: Duration) {
        let trouble = Trouble { cause: error.problem.cause(), in_log, retry_at: Instant::now() + pause };
        if self.troubles.insert(key, trouble).is_none_or(|earlier| earlier.cause != error.problem.cause()) {
            tracing::error!("{error}");
        }
    }

    /// Takes the outcome of reading a log, and how long that took.
    pub fn note_reading(&mut self, place: &Path, outcome: Result<(), &LogError>, took: Duration) {
        let key = PlaceKey::of(place);
        match outcome {
            // Each new try reads from the top, and must not take over the host.
            Err(error) if !error.problem.is_absence() => self.report(key, error, true, took * 50),
            Err(_) => {
                self.troubles.remove(&key);
                self.places.remove(&key);
            }
            Ok(()) => drop(self.troubles.remove(&key)),
        }
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// The places that have gone since the last call.
    pub fn take_vanished(&mut self) -> Vec<PlaceKey> {
        std::mem::take(&mut self.vanished)
    }

    pub fn take_watch_failures(&mut self) -> u64 {
        self.watcher.take_failures()
    }

    pub fn log_count(&self) -> usize {
        self.places.values().filter(|(stamp, _)| *stamp != Stamp::NO_LOG).count()
    }

    /// How many stores match nothing yet.
    pub fn missing_stores(&self) -> usize {
        self.missing_stores
    }

    /// How many logs and folders cannot be read, in the order of [`Cause::ALL`].
    pub fn unreadable(&self) -> [usize; 5] {
        Cause::ALL.map(|cause| self.troubles.values().filter(|trouble| trouble.cause == cause).count())
    }
}

/// A time in the future, from a server whose clock is ahead, is within any age.
fn is_within(time: Option<SystemTime>, age: Duration) -> bool {
    time.is_some_and(|time| time.elapsed().unwrap_or_default() < age)
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}
