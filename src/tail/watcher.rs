//! File notifications. They only make following faster: the poll finds whatever they miss.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashSet;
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
    overflowed: bool,
    failures: u64,
}

/// Watches a bounded number of folders.
#[derive(Default)]
pub struct Watcher {
    backend: Option<RecommendedWatcher>,
    /// Whether a watch covers everything below its folder.
    whole_trees: bool,
    last_wanted: BTreeMap<PathBuf, Instant>,
    paused_until: Option<Instant>,
    pending: Arc<Mutex<Pending>>,
    warned: bool,
}

impl Watcher {
    /// `wake` is called, from another thread, whenever [`Self::take_changed`] has something new. It must not block.
    pub fn new(wake: impl Fn() + Send + 'static) -> Self {
        // On these systems a whole tree costs one watch. macOS allows about 20, and Windows cannot rename a folder above one.
        let mut watcher = Self { whole_trees: cfg!(any(target_os = "macos", windows)), ..Self::default() };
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
                other => {
                    pending.overflowed |= other.is_ok();
                    pending.failures += 1;
                }
            }
            wake();
        };
        match RecommendedWatcher::new(handle, Config::default().with_event_kinds(EventKindMask::CORE)) {
            Ok(backend) => watcher.backend = Some(backend),
            Err(error) => watcher.fail(&error),
        }
        watcher
    }

    /// Asks for notifications about this path.
    pub fn watch(&mut self, path: &Path) {
        let now = Instant::now();
        let (mode, reach) = match self.whole_trees {
            true => (RecursiveMode::Recursive, usize::MAX),
            false => (RecursiveMode::NonRecursive, 1),
        };
        for folder in path.ancestors().take(reach) {
            if let Some(wanted) = self.last_wanted.get_mut(folder) {
                *wanted = now;
                return;
            }
        }
        if self.paused_until.is_some_and(|until| now < until) || !self.make_room(now) {
            return;
        }
        match self.backend.as_mut().map(|backend| backend.watch(path, mode)) {
            Some(Ok(())) => _ = self.last_wanted.insert(path.to_owned(), now),
            // A path that cannot be listed either is reported by the finder.
            Some(Err(error)) if path.read_dir().is_ok() => self.fail(&error),
            _ => {}
        }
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

    /// Drops the watches at and below a path. They follow a folder that is moved, and not the one that takes its name.
    pub fn forget_tree(&mut self, top: &Path) {
        let from_top = self.last_wanted.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        let tree: Vec<_> = from_top.map(|(path, _)| path).take_while(|path| path.starts_with(top)).cloned().collect();
        tree.iter().for_each(|path| self.forget(path));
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
        let changed = std::mem::take(&mut pending.changed);
        let removed = std::mem::take(&mut pending.removed);
        let overflowed = std::mem::take(&mut pending.overflowed);
        drop(pending);
        removed.iter().for_each(|path| self.forget_tree(path));
        if overflowed {
            // Any folder may have been replaced unnoticed.
            let watched: Vec<_> = self.last_wanted.keys().cloned().collect();
            watched.iter().for_each(|path| self.forget(path));
            watched.iter().for_each(|path| self.watch(path));
        }
        changed
    }

    /// How often notifications failed or overflowed since the last call.
    pub fn take_failures(&mut self) -> u64 {
        std::mem::take(&mut crate::lock(&self.pending).failures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_watches_cover_trees_a_store_takes_one() {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().canonicalize().unwrap();
        let (session, log) = (store.join("project/session"), store.join("project/session/log"));
        std::fs::create_dir_all(&session).unwrap();
        let (wake, woken) = std::sync::mpsc::channel();
        let mut watcher = Watcher { whole_trees: true, ..Watcher::new(move || _ = wake.send(())) };
        [&store, &store.join("project"), &session].into_iter().for_each(|path| watcher.watch(path));
        assert_eq!(watcher.last_wanted.keys().collect::<Vec<_>>(), [&store]);

        std::fs::write(&log, "").unwrap();
        while !watcher.take_changed().contains(&log) {
            woken.recv_timeout(Duration::from_secs(120)).unwrap();
        }
    }
}
