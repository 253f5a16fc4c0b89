//! File notifications. They only make following faster: the poll finds whatever they miss.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use notify::event::{ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

/// Watches are shared by all of a user's programs, and old kernels allow only 8,192.
const MAX_WATCHES: usize = 1024;
const MAX_PENDING: usize = 4096;

/// A watch that nobody has asked for this long may give up its place.
const SPARE_AFTER: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Pending {
    changed: HashSet<PathBuf>,
    removed: Vec<PathBuf>,
    failures: u64,
}

/// Watches a bounded number of folders.
#[derive(Default)]
pub struct Watcher {
    backend: Option<RecommendedWatcher>,
    last_wanted: HashMap<PathBuf, Instant>,
    paused_until: Option<Instant>,
    pending: Arc<Mutex<Pending>>,
    warned: bool,
}

impl Watcher {
    /// `wake` is called, from another thread, whenever [`Self::take_changed`] has something new. It must not block.
    pub fn new(wake: impl Fn() + Send + 'static) -> Self {
        let mut watcher = Self::default();
        let pending = watcher.pending.clone();
        let handle = move |event: notify::Result<Event>| {
            let mut pending = crate::lock(&pending);
            match event {
                Ok(event) if !event.need_rescan() && pending.changed.len() < MAX_PENDING => {
                    if matches!(
                        event.kind,
                        EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From))
                    ) {
                        pending.removed.extend(event.paths.iter().cloned());
                    }
                    pending.changed.extend(event.paths);
                }
                _ => pending.failures += 1,
            }
            wake();
        };
        match RecommendedWatcher::new(handle, Config::default().with_event_kinds(EventKindMask::CORE)) {
            Ok(backend) => watcher.backend = Some(backend),
            Err(error) => watcher.fail(&error),
        }
        watcher
    }

    /// Asks for notifications about this path. Returns whether they start now.
    pub fn want(&mut self, path: &Path) -> bool {
        let now = Instant::now();
        if let Some(wanted) = self.last_wanted.get_mut(path) {
            *wanted = now;
            return false;
        }
        if self.paused_until.is_some_and(|until| now < until) || !self.make_room(now) {
            return false;
        }
        match self.backend.as_mut().map(|backend| backend.watch(path, RecursiveMode::NonRecursive)) {
            Some(Ok(())) => return self.last_wanted.insert(path.to_owned(), now).is_none(),
            // A path that cannot be listed either is the finder's to report.
            Some(Err(error)) if path.read_dir().is_ok() => self.fail(&error),
            _ => {}
        }
        false
    }

    fn make_room(&mut self, now: Instant) -> bool {
        if self.last_wanted.len() < MAX_WATCHES {
            return true;
        }
        let oldest = self.last_wanted.iter().min_by_key(|(_, wanted)| **wanted);
        match oldest.filter(|(_, wanted)| now - **wanted > SPARE_AFTER).map(|(path, _)| path.clone()) {
            Some(spare) => self.forget(&spare),
            None => self.paused_until = Some(now + SPARE_AFTER),
        }
        self.last_wanted.len() < MAX_WATCHES
    }

    fn forget(&mut self, path: &Path) {
        if let Some(backend) = self.last_wanted.remove(path).and(self.backend.as_mut()) {
            // The watch of a removed folder is gone already.
            let _ = backend.unwatch(path);
        }
    }

    fn fail(&mut self, error: &notify::Error) {
        crate::lock(&self.pending).failures += 1;
        self.paused_until = Some(Instant::now() + PAUSE_AFTER_FAILURE);
        if !std::mem::replace(&mut self.warned, true) {
            // The error's own text would name the folder.
            tracing::warn!("file notifications failed ({:?}); polling finds changes a little later", error.kind);
        }
    }

    /// The paths that changed since the last call.
    pub fn take_changed(&mut self) -> HashSet<PathBuf> {
        let mut pending = crate::lock(&self.pending);
        let (changed, removed) = (std::mem::take(&mut pending.changed), std::mem::take(&mut pending.removed));
        drop(pending);
        removed.iter().for_each(|path| self.forget(path));
        changed
    }

    /// How often notifications failed or overflowed since the last call.
    pub fn take_failures(&mut self) -> u64 {
        std::mem::take(&mut crate::lock(&self.pending).failures)
    }
}
