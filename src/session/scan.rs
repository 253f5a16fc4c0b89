//! Reads many logs once, in parallel.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;

use super::log_reader::LogReader;
use super::marks::Marks;
use super::reader::{FactBatch, SessionSnapshot};
use super::summary::Summary;
use crate::config::Config;
use crate::fold::Detail;
use crate::model::Millis;
use crate::tail::{LogError, LogFile};

/// A session, and what was gathered from its facts.
pub struct Scanned<T> {
    /// The copy that got furthest.
    pub log: LogFile,
    /// The other copies. The totals include what happened only in one of those.
    pub copies: Vec<LogFile>,
    pub summary: Box<Summary>,
    pub gathered: T,
}

/// What some logs hold.
pub struct Scan<T> {
    /// In order of key. A session with several copies is here once.
    pub sessions: Vec<Scanned<T>>,
    /// In order of path.
    pub errors: Vec<LogError>,
    /// Whether any session had several copies. `gather` has then seen some of its facts more than once.
    pub had_copies: bool,
}

/// Reads each log. `gather` gets its facts, and `on_read` gets the log once it is done.
pub fn scan<T: Default + Send>(
    logs: Vec<LogFile>,
    config: &Arc<Config>,
    gather: impl Fn(&mut T, FactBatch) + Sync,
    on_read: impl Fn(&LogFile) + Sync,
) -> Scan<T> {
    let alone = logs.into_iter().map(|log| vec![log]).collect();
    let Scan { sessions: logs, errors, .. } = scan_copies(alone, config, &gather, on_read);
    let mut sessions: Vec<Scanned<T>> = Vec::with_capacity(logs.len());
    for scanned in logs {
        match sessions.last_mut().filter(|furthest| furthest.summary.key == scanned.summary.key) {
            Some(furthest) => furthest.copies.push(scanned.log),
            None => sessions.push(scanned),
        }
    }
    // Copies are rare, and reading them again is cheaper than keeping every session's facts.
    let copied: Vec<_> = sessions.iter().filter(|scanned| !scanned.copies.is_empty()).map(Scanned::logs).collect();
    let had_copies = !copied.is_empty();
    for merged in scan_copies(copied, config, &gather, |_| {}).sessions {
        if let Ok(index) = sessions.binary_search_by_key(&&merged.summary.key, |scanned| &scanned.summary.key) {
            sessions[index] = merged;
        }
    }
    Scan { sessions, errors, had_copies }
}

/// As [`scan`], for sessions whose [logs](Scanned::logs) are known. `gather` gets each fact once.
pub fn scan_copies<T: Default + Send>(
    mut sessions: Vec<Vec<LogFile>>,
    config: &Arc<Config>,
    gather: impl Fn(&mut T, FactBatch) + Sync,
    on_read: impl Fn(&LogFile) + Sync,
) -> Scan<T> {
    // With the largest first, no thread is left alone with a large log at the end.
    sessions.sort_by_key(|logs| Reverse(logs[0].size));
    let read = |logs: Vec<LogFile>| {
        let read = read_session(logs.clone(), config, &gather);
        logs.iter().for_each(&on_read);
        read
    };
    let (sessions, errors): (Vec<_>, Vec<_>) = sessions.into_iter().par_bridge().map(read).unzip();

    let mut errors: Vec<_> = errors.into_iter().flatten().collect();
    errors.sort_by(|a, b| a.path.cmp(&b.path));
    let mut sessions: Vec<_> = sessions.into_iter().flatten().collect();
    sessions.sort_by_cached_key(|scanned| {
        (scanned.summary.key.clone(), Reverse((scanned.summary.progress(), scanned.log.size)))
    });
    Scan { sessions, errors, had_copies: false }
}

fn read_session<T: Default>(
    mut logs: Vec<LogFile>,
    config: &Arc<Config>,
    gather: &impl Fn(&mut T, FactBatch),
) -> (Option<Scanned<T>>, Vec<LogError>) {
    let mut gathered = T::default();
    let (snapshot, errors) = read_copies(&logs, config, |batch| gather(&mut gathered, batch));
    let log = logs.remove(0);
    (snapshot.map(|snapshot| Scanned { log, copies: logs, summary: Box::new(snapshot.summary), gathered }), errors)
}

/// Reads the first copy of a session whole, and of the others what happened only there. `sink` gets each fact once.
///
/// The snapshot is that of the first copy, with the totals of all.
pub fn read_copies(
    logs: &[LogFile],
    config: &Arc<Config>,
    mut sink: impl FnMut(FactBatch),
) -> (Option<SessionSnapshot>, Vec<LogError>) {
    let Some((log, copies)) = logs.split_first() else { return (None, Vec::new()) };
    let mut marks = Marks::default();
    let mut reader = LogReader::new(config.clone(), Detail::Counts);
    let outcome = reader.read_once(log, |batch| {
        if !copies.is_empty() {
            marks.advance(&batch.facts, batch.last_activity);
        }
        sink(batch);
    });
    let mut errors = Vec::from_iter(outcome.err());
    let Some(mut summary) = reader.summary() else { return (None, errors) };
    for copy in copies {
        let outcome = LogReader::new(config.clone(), Detail::Counts).read_once(copy, |mut batch| {
            let before = marks.clone();
            marks.advance(&batch.facts, batch.last_activity);
            batch.facts.retain(|fact| before.is_new(fact));
            batch.facts.iter().for_each(|fact| summary.totals.add(fact, &config.prices));
            sink(FactBatch { is_first: false, ..batch });
        });
        errors.extend(outcome.err());
    }
    let snapshot = reader.session().snapshot(log.modified_ms());
    (snapshot.map(|snapshot| SessionSnapshot { summary, ..snapshot }), errors)
}

impl<T> Scanned<T> {
    /// All copies of the session, the furthest first.
    pub fn logs(&self) -> Vec<LogFile> {
        [&self.log].into_iter().chain(&self.copies).cloned().collect()
    }
}

impl Scan<()> {
    /// Reads each log for its summary alone.
    pub fn summaries(logs: Vec<LogFile>, config: &Arc<Config>) -> Self {
        scan(logs, config, |(), _| {}, |_| {})
    }
}

/// The logs of one session, the furthest first. Those that give no session are left out, and their errors returned.
pub fn furthest_first(copies: Vec<LogFile>, config: &Arc<Config>) -> (Vec<LogFile>, Vec<LogError>) {
    if copies.len() == 1 {
        return (copies, Vec::new());
    }
    let Scan { mut sessions, mut errors, .. } = Scan::summaries(copies, config);
    let logs = sessions.pop().map_or_else(Vec::new, |scanned| scanned.logs());
    errors.retain(|error| logs.iter().all(|log| log.path != error.path));
    (logs, errors)
}

/// Of the logs of one session, the one that got furthest.
pub fn furthest_copy(copies: Vec<LogFile>, config: &Arc<Config>) -> Option<LogFile> {
    furthest_first(copies, config).0.into_iter().next()
}

/// The log with the latest event, if it has got further than `known`.
pub fn latest_after(
    mut logs: Vec<LogFile>,
    known: Option<&Summary>,
    config: &Arc<Config>,
) -> (Option<LogFile>, Vec<LogError>) {
    // A log is not written before its events happen, so older files need no reading.
    let since = known.map_or(Millis::MIN, |summary| summary.last_activity);
    logs.retain(|log| log.modified_ms() >= since);
    let Scan { sessions, errors, .. } = Scan::summaries(logs, config);
    let latest = sessions.into_iter().max_by_key(|scanned| scanned.summary.progress());
    let is_further = |scanned: &Scanned<()>| Some(scanned.summary.progress()) > known.map(Summary::progress);
    (latest.filter(is_further).map(|scanned| scanned.log), errors)
}
