//! Reads many logs once, in parallel.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;

use super::log_reader::LogReader;
use super::reader::FactBatch;
use super::summary::Summary;
use crate::config::Config;
use crate::fold::Detail;
use crate::model::Millis;
use crate::tail::{LogError, LogFile};

/// A session, and what was gathered from its facts.
pub struct Scanned<T> {
    pub log: LogFile,
    pub summary: Box<Summary>,
    pub gathered: T,
}

/// What some logs hold.
pub struct Scan<T> {
    /// In order of key. Of several copies of a session, only the one that got furthest is here.
    pub sessions: Vec<Scanned<T>>,
    /// In order of path.
    pub errors: Vec<LogError>,
    /// Whether any log was left out as a copy of another.
    pub had_copies: bool,
}

/// Reads each log. `gather` gets its facts, and `on_read` gets the log once it is done.
pub fn scan<T: Default + Send>(
    mut logs: Vec<LogFile>,
    config: &Arc<Config>,
    gather: impl Fn(&mut T, FactBatch) + Sync,
    on_read: impl Fn(&LogFile) + Sync,
) -> Scan<T> {
    // With the largest first, no thread is left alone with a large log at the end.
    logs.sort_by_key(|log| Reverse(log.size));
    let read = |log: LogFile| {
        let mut reader = LogReader::new(config.clone(), Detail::Counts);
        let mut gathered = T::default();
        let outcome = reader.read_once(&log, |batch| gather(&mut gathered, batch));
        on_read(&log);
        let scanned = reader.summary().map(|summary| Scanned { log, summary: Box::new(summary), gathered });
        (scanned, outcome.err())
    };
    let (sessions, errors): (Vec<_>, Vec<_>) = logs.into_iter().par_bridge().map(read).unzip();

    let mut errors: Vec<_> = errors.into_iter().flatten().collect();
    errors.sort_by(|a, b| a.path.cmp(&b.path));
    let mut sessions: Vec<_> = sessions.into_iter().flatten().collect();
    sessions.sort_by_cached_key(|scanned| {
        (scanned.summary.key.clone(), Reverse((scanned.summary.progress(), scanned.log.size)))
    });
    let found = sessions.len();
    sessions.dedup_by(|a, b| a.summary.key == b.summary.key);
    Scan { had_copies: sessions.len() < found, sessions, errors }
}

impl Scan<()> {
    /// Reads each log for its summary alone.
    pub fn summaries(logs: Vec<LogFile>, config: &Arc<Config>) -> Self {
        scan(logs, config, |(), _| {}, |_| {})
    }
}

/// Of the logs of one session, the one that got furthest, and the errors of the others.
pub fn furthest_copy(mut copies: Vec<LogFile>, config: &Arc<Config>) -> (Option<LogFile>, Vec<LogError>) {
    if copies.len() == 1 {
        return (copies.pop(), Vec::new());
    }
    let Scan { mut sessions, mut errors, .. } = Scan::summaries(copies, config);
    let furthest = sessions.pop().map(|scanned| scanned.log);
    errors.retain(|error| furthest.as_ref().is_none_or(|log| log.path != error.path));
    (furthest, errors)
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
