//! The few sessions that browsers have open. Each is read on as its log grows.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::sources::{Sources, in_background_pool, pause_after_walk};
use crate::lock;
use crate::report::format::is_short_id;
use crate::report::history::{Family, History};
use crate::session::{FactBatch, LogReader, NameMatch, SessionIndex, furthest_copy};
use crate::tail::{LogFile, Store};

const MAX_OPEN: usize = 8;

/// By the name in their address, least recently used first.
#[derive(Default)]
pub struct OpenSessions(Mutex<Vec<(String, Arc<Mutex<OpenSession>>)>>);

impl OpenSessions {
    pub fn get(&self, name: &str, sources: &Sources) -> Arc<Mutex<OpenSession>> {
        let mut sessions = lock(&self.0);
        let known = sessions.extract_if(.., |(known, _)| known == name).next();
        let (name, session) =
            known.unwrap_or_else(|| (name.to_owned(), Arc::new(Mutex::new(OpenSession::new(sources)))));
        if sessions.len() == MAX_OPEN {
            sessions.remove(0);
        }
        sessions.push((name, session.clone()));
        session
    }
}

pub struct OpenSession {
    pub log: Option<LogFile>,
    pub reader: LogReader,
    pub history: History,
    pub family: Family,
    /// It changes whenever the log is read from the top. A browser must then drop what it holds of the history.
    pub generation: u32,
    next_walk: Instant,
}

impl OpenSession {
    fn new(sources: &Sources) -> Self {
        Self {
            log: None,
            reader: History::reader(sources.config.clone()),
            history: History::default(),
            family: Family::default(),
            generation: 0,
            next_walk: Instant::now(),
        }
    }

    /// Catches up with the session's log, if it has one, and from time to time with its family.
    pub fn update(&mut self, name: &str, sources: &Sources) {
        let started = Instant::now();
        let previous = self.log.take();
        self.log = previous.as_ref().and_then(|log| current_log(log, sources));
        let has_lost_log = previous.is_some() && self.log.is_none();
        let all_logs = (has_lost_log || started >= self.next_walk).then(|| sources.logs().0);
        if let (None, Some(logs)) = (&self.log, &all_logs) {
            self.log = in_background_pool(|| find(name, logs, sources));
        }
        let mut walk_took = started.elapsed();

        if self.log != previous {
            self.read(sources);
        }
        if let Some(logs) = all_logs {
            let started = Instant::now();
            let header = self.reader.session().header();
            self.family = header.map(|header| in_background_pool(|| Family::of(header, &logs))).unwrap_or_default();
            walk_took += started.elapsed();
            self.next_walk = Instant::now() + pause_after_walk(walk_took);
        }
    }

    fn read(&mut self, sources: &Sources) {
        let Some(log) = &self.log else {
            *self = Self { next_walk: self.next_walk, ..Self::new(sources) };
            return;
        };
        let mut add = |facts: FactBatch| {
            if facts.is_first {
                self.generation = fastrand::u32(1..);
            }
            self.history.add(facts, &sources.config);
        };
        // The summary says that the log is damaged, and the follower has logged why.
        let is_damaged = self.reader.read(log, &mut add).is_err();
        if is_damaged || sources.clock.now() >= self.reader.session().ends_at(log.modified_ms()) {
            self.reader.finish(add);
        }
        if let Some(summary) = self.reader.summary() {
            self.history.transcript.set_present(&summary);
        }
    }
}

/// The log of the one session with this label or id. The list's short ids are taken too.
fn find(name: &str, logs: &[LogFile], sources: &Sources) -> Option<LogFile> {
    let loosest = if is_short_id(name) { NameMatch::Prefix } else { NameMatch::Id };
    let mut sessions = SessionIndex::named(logs, name, loosest).sessions;
    let (_, session) = sessions.pop_first().filter(|_| sessions.is_empty())?;
    furthest_copy(session.logs, &sources.config)
}

/// The log as it is now. An upgrade puts a newer one into the same folder.
fn current_log(log: &LogFile, sources: &Sources) -> Option<LogFile> {
    let folder = log.path.parent().filter(|folder| sources.stores.iter().any(|store| store.contains(folder)));
    Store::new(folder.unwrap_or(&log.path)).ok()?.logs().pop()?.ok()
}
