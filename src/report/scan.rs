//! Folds many logs once, in parallel.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::config::Config;
use crate::fold::{Fact, Session};
use crate::model::Name;
use crate::summary::Summary;
use crate::tail::{LogError, LogFile, Reader};

/// A session, and what was gathered from its facts.
pub struct Scanned<T> {
    pub log: LogFile,
    pub summary: Box<Summary>,
    pub gathered: T,
}

/// Folds each log, giving `gather` its facts with its project, and `on_read` the log once it is done.
///
/// Returns the sessions by id, the errors by path, and whether any log was left out as a copy of another. Of several
/// copies, the one that got furthest stands for the session.
pub fn scan<T: Default + Send>(
    mut logs: Vec<LogFile>,
    config: &Config,
    gather: impl Fn(&mut T, &Name, Vec<Fact>) + Sync,
    on_read: impl Fn(&LogFile) + Sync,
) -> (Vec<Scanned<T>>, Vec<LogError>, bool) {
    // With the largest first, no thread is left alone with one at the end.
    logs.sort_by_key(|log| Reverse(log.size));
    let fold = |log: LogFile| {
        let (mut reader, mut gathered, mut project) = (Reader::default(), T::default(), None);
        let mut sink = |session: &Session, facts| {
            let project = project.get_or_insert_with(|| config.project_of(session.header(), Some(&log.path)));
            gather(&mut gathered, project, facts);
            true
        };
        let error = reader.read(&log, &config.prices, &mut sink).err().filter(|error| !error.problem.is_absence());
        reader.settle(&config.prices, &mut sink);
        on_read(&log);
        let scanned = reader.session().zip(project).map(|(session, project)| {
            let summary =
                Summary { incomplete: error.is_some(), ..Summary::new(session, reader.totals(), project, config) };
            Scanned { log, summary: Box::new(summary), gathered }
        });
        (scanned, error)
    };
    let (sessions, errors): (Vec<_>, Vec<_>) = logs.into_iter().par_bridge().map(fold).unzip();
    let (mut sessions, mut errors): (Vec<_>, Vec<_>) =
        (sessions.into_iter().flatten().collect(), errors.into_iter().flatten().collect());

    let identity = |scanned: &Scanned<T>| (scanned.summary.session.clone(), scanned.summary.created_at);
    sessions.sort_by_cached_key(|scanned| (identity(scanned), Reverse((scanned.summary.progress(), scanned.log.size))));
    let found = sessions.len();
    sessions.dedup_by(|a, b| a.summary.created_at == b.summary.created_at && a.summary.session == b.summary.session);
    errors.sort_by(|a, b| a.path.cmp(&b.path));
    let had_copies = sessions.len() < found;
    (sessions, errors, had_copies)
}
