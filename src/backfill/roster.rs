//! The sessions in some logs, by their headers.

use std::collections::BTreeMap;
use std::convert::Infallible;

use rayon::prelude::*;

use crate::agent::dsh::{Header, Millis, Name};
use crate::config::Config;
use crate::metrics::lineage;
use crate::report::scan;
use crate::tail::{LogError, LogFile, read_header};

#[derive(Default)]
pub struct Roster {
    /// One for each session, oldest first. So a parent comes before its subagents.
    pub logs: Vec<LogFile>,
    /// Each session, with its parent if it is a subagent.
    sessions: BTreeMap<(Name, Millis), Option<Name>>,
}

impl Roster {
    /// Of several copies of a session, it keeps the one that `scan` would.
    pub fn of(logs: Vec<LogFile>, config: &Config, errors: &mut Vec<LogError>) -> Self {
        let (mut roster, mut keyed) = (Self::default(), Vec::new());
        // Folding a log will report a header that cannot be read.
        let with_header = |log| (read_header(&log).ok().flatten(), log);
        for (header, log) in logs.into_par_iter().map(with_header).collect::<Vec<_>>() {
            keyed.push((header.as_ref().map(|header| (header.created_at, header.id.clone())), log));
            roster
                .sessions
                .extend(header.map(|header| (header.identity(), header.parent.filter(|_| header.is_subagent))));
        }
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        for copies in keyed.chunk_by(|a, b| a.0.is_some() && a.0 == b.0) {
            let copies: Vec<_> = copies.iter().map(|(_, log)| log.clone()).collect();
            if copies.len() == 1 {
                roster.logs.extend(copies);
                continue;
            }
            let (furthest, unreadable, _) = scan(copies, config, |(): &mut (), _, _| {}, |_| {});
            let is_left_out = |error: &LogError| furthest.iter().all(|scanned| scanned.log.path != error.path);
            errors.extend(unreadable.into_iter().filter(is_left_out));
            roster.logs.extend(furthest.into_iter().map(|scanned| scanned.log));
        }
        roster
    }

    /// See [`lineage`].
    pub fn lineage(&self, header: &Header) -> (Option<Name>, Option<Name>) {
        let Ok(labels) = lineage(header, |id, time| {
            let last = self.sessions.range((id.clone(), Millis::MIN)..=(id.clone(), time)).next_back();
            Ok::<_, Infallible>(last.map(|((_, created_at), parent)| (*created_at, parent.clone())))
        });
        labels
    }
}
