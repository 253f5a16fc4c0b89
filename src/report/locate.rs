//! Finds a session's log by name, reading headers only.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::scan;
use crate::config::Config;
use crate::metrics::session_label;
use crate::model::{Millis, Name};
use crate::tail::{LogError, LogFile, read_header};

/// How well a name fits a session, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Label,
    Id,
    Prefix,
}

/// The sessions that fit a name best.
#[derive(Debug, Default)]
pub struct Located {
    /// Each session's logs, by label. There are several where a log was copied.
    pub sessions: BTreeMap<Name, Vec<LogFile>>,
    /// The logs whose header could not be read. Any of them may be the one.
    pub errors: Vec<LogError>,
}

/// Looks for `name` among labels, ids and their beginnings, down to the `loosest` fit.
pub fn locate(logs: &[LogFile], name: &str, loosest: Fit) -> Located {
    // A session's folder is named after its id, which a label starts with. That spares most links the other headers.
    let fits_folder = |log: &LogFile| Some(name.starts_with(log.path.parent()?.file_name()?.to_str()?));
    let likely: Vec<_> = logs.iter().filter(|log| fits_folder(log) == Some(true)).cloned().collect();
    let located = by_header(&likely, name, Fit::Label);
    if located.sessions.is_empty() { by_header(logs, name, loosest) } else { located }
}

fn by_header(logs: &[LogFile], name: &str, loosest: Fit) -> Located {
    let judge = |log: &LogFile| -> Option<Result<_, LogError>> {
        let header = match read_header(log) {
            Err(problem) if !problem.is_absence() => return Some(Err(problem.at(&log.path))),
            header => header.ok()??,
        };
        let label = session_label(&header.id, header.created_at);
        let names = [label.as_str(), &header.id, header.id.strip_prefix("session-").unwrap_or(&header.id)];
        let fit = match names.iter().position(|known| *known == name) {
            Some(0) => Fit::Label,
            Some(_) => Fit::Id,
            None => names.iter().any(|known| known.starts_with(name)).then_some(Fit::Prefix)?,
        };
        (fit <= loosest).then(|| Ok((fit, label.clone(), log.clone())))
    };
    let judged: Vec<_> = logs.par_iter().filter_map(judge).collect();
    let (best, mut located) = (judged.iter().flatten().map(|(fit, ..)| *fit).min(), Located::default());
    for outcome in judged {
        match outcome {
            Ok((fit, label, log)) if Some(fit) == best => located.sessions.entry(label).or_default().push(log),
            Ok(_) => {}
            Err(error) => located.errors.push(error),
        }
    }
    located
}

/// The log whose latest event comes after this time, or in a newer format at it.
///
/// A log is not written before its events happen, so older files are not folded.
pub fn later(mut logs: Vec<LogFile>, than: Option<(Millis, u64)>, config: &Config) -> (Option<LogFile>, Vec<LogError>) {
    logs.retain(|log| than.is_none_or(|(time, _)| log.modified_ms() >= time));
    let (sessions, errors, _) = scan(logs, config, |(): &mut (), _, _| {}, |_| {});
    let latest =
        sessions.into_iter().map(|scanned| ((scanned.summary.last_activity, scanned.summary.format), scanned.log));
    (latest.filter(|(end, _)| Some(*end) > than).max_by_key(|(end, _)| *end).map(|(_, log)| log), errors)
}

/// Of the copies of one session, the one that `scan` shows.
pub fn furthest(mut copies: Vec<LogFile>, config: &Config) -> Option<LogFile> {
    if copies.len() == 1 {
        return copies.pop();
    }
    scan(copies, config, |(): &mut (), _, _| {}, |_| {}).0.pop().map(|scanned| scanned.log)
}
