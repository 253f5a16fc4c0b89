//! The few sessions that browsers have open, each folded on as its log grows.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Sources;
use crate::metrics::ACTIVE_FOR;
use crate::report::history::History;
use crate::report::locate::{Fit, furthest, locate};
use crate::tail::{LogFile, Stamp, Store};
use crate::{lock, now};

const MAX_OPEN: usize = 8;

/// A session without a log is looked for again after this long, or this many times as long as the search took.
const MIN_SEARCH_PAUSE: Duration = Duration::from_secs(2);
const PAUSE_PER_SEARCH: u32 = 30;

/// By the name in their address, least recently used first.
#[derive(Default)]
pub struct OpenSessions(Mutex<Vec<(String, Arc<Mutex<Open>>)>>);

impl OpenSessions {
    pub fn get(&self, name: &str) -> Arc<Mutex<Open>> {
        let mut sessions = lock(&self.0);
        let known = sessions.extract_if(.., |(known, _)| known == name).next();
        let (name, open) = known.unwrap_or_else(|| (name.to_owned(), Arc::default()));
        if sessions.len() == MAX_OPEN {
            sessions.remove(0);
        }
        sessions.push((name, open.clone()));
        open
    }
}

#[derive(Default)]
pub struct Open {
    pub log: Option<LogFile>,
    pub history: History,
    /// Changes whenever the history starts again, which voids what a browser holds of it.
    pub fold: u32,
    next_search: Option<Instant>,
}

impl Open {
    /// Catches up with the session's log, if it has one.
    pub fn update(&mut self, name: &str, sources: &Sources) {
        let previous = self.log.take();
        self.log = previous.as_ref().and_then(|log| look_again(log, sources)).or_else(|| self.search(name, sources));
        let Some(log) = &self.log else { return self.history = History::default() };
        let previous = previous.filter(|previous| previous.path == log.path);
        if previous.as_ref().is_some_and(|previous| Stamp::of(previous) == Stamp::of(log)) {
            return;
        }
        if previous.is_none() || !self.history.can_resume(log) {
            (self.history, self.fold) = (History::default(), fastrand::u32(1..));
        }
        // The summary says that the log is damaged, and the follower has logged why.
        let is_damaged = self.history.read(log, &sources.config).is_err();
        if is_damaged || now() - log.modified_ms() > ACTIVE_FOR {
            self.history.settle(&sources.config);
        }
    }

    fn search(&mut self, name: &str, sources: &Sources) -> Option<LogFile> {
        let started = Instant::now();
        if self.next_search.is_some_and(|due| started < due) {
            return None;
        }
        let found = super::aside(|| {
            // The list shows eight digits of a UUID.
            let is_short_id = name.len() == 8 && name.bytes().all(|digit| digit.is_ascii_hexdigit());
            let sessions = locate(&sources.logs().0, name, if is_short_id { Fit::Prefix } else { Fit::Id }).sessions;
            let [copies] = <[_; 1]>::try_from(Vec::from_iter(sessions.into_values())).ok()?;
            furthest(copies, &sources.config)
        });
        let pause = MIN_SEARCH_PAUSE.max(started.elapsed() * PAUSE_PER_SEARCH);
        self.next_search = found.is_none().then(|| Instant::now() + pause);
        found
    }
}

/// The log as it is now. An upgrade puts a newer one into the same folder.
fn look_again(log: &LogFile, sources: &Sources) -> Option<LogFile> {
    let folder = log.path.parent().filter(|folder| sources.stores.iter().any(|store| store.contains(folder)));
    Store::new(folder.unwrap_or(&log.path)).ok()?.logs().pop()?.ok()
}
