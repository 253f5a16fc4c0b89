//! The sessions in some logs, by their headers alone.

use std::collections::BTreeMap;
use std::convert::Infallible;

use rayon::prelude::*;

use super::headers::read_header;
use super::lineage::{Lineage, Relative, parent_in};
use crate::agent::dsh::{layout, names};
use crate::model::{Header, SessionKey};
use crate::tail::{LogError, LogFile};

/// How well a name fits a session, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameMatch {
    Label,
    Id,
    Prefix,
}

impl NameMatch {
    fn of(name: &str, key: &SessionKey) -> Option<Self> {
        let label = key.label();
        let ids = [key.id.as_str(), names::bare_id(&key.id)];
        if label == name || key.dated_label() == name {
            Some(Self::Label)
        } else if ids.contains(&name) {
            Some(Self::Id)
        } else {
            (label.starts_with(name) || ids.iter().any(|id| id.starts_with(name))).then_some(Self::Prefix)
        }
    }
}

/// A session, and its logs. There are several where a log was copied.
#[derive(Debug)]
pub struct IndexedSession {
    pub header: Header,
    pub logs: Vec<LogFile>,
}

/// Knows which sessions some logs hold, and how they are related.
#[derive(Debug, Default)]
pub struct SessionIndex {
    pub sessions: BTreeMap<SessionKey, IndexedSession>,
    /// The logs whose header could not be read.
    pub errors: Vec<LogError>,
}

impl SessionIndex {
    pub fn of<'a>(logs: impl IntoParallelIterator<Item = &'a LogFile>) -> Self {
        let headers: Vec<_> = logs.into_par_iter().map(|log| (log, read_header(log))).collect();
        let mut index = Self::default();
        for (log, header) in headers {
            match header {
                Ok(Some(header)) => {
                    let entry = index.sessions.entry(header.key.clone());
                    entry.or_insert_with(|| IndexedSession { header, logs: Vec::new() }).logs.push(log.clone());
                }
                Err(error) if !error.is_not_found() => index.errors.push(error.at(&log.path)),
                Ok(None) | Err(_) => {}
            }
        }
        index
    }

    /// The sessions that fit a name best, down to the `loosest` match.
    pub fn named(logs: &[LogFile], name: &str, loosest: NameMatch) -> Self {
        // A label starts with the session's id. That spares most links the reading of all the other headers.
        let is_likely = |log: &&LogFile| layout::likely_id(&log.path).is_some_and(|id| name.starts_with(id));
        let likely = Self::of(logs.par_iter().filter(is_likely)).matching(name, NameMatch::Label);
        if likely.sessions.is_empty() { Self::of(logs).matching(name, loosest) } else { likely }
    }

    fn matching(mut self, name: &str, loosest: NameMatch) -> Self {
        let best =
            self.sessions.keys().filter_map(|key| NameMatch::of(name, key)).min().filter(|&best| best <= loosest);
        self.sessions.retain(|key, _| best.is_some() && NameMatch::of(name, key) == best);
        self
    }

    /// The sessions that may be this one's parent or children. A log that is older than the session holds no child.
    pub fn around(header: &Header, logs: &[LogFile]) -> Self {
        let may_be_related = |log: &&LogFile| {
            log.modified_ms() >= header.key.created_at
                || header.parent.as_ref().is_some_and(|parent| layout::likely_id(&log.path) == Some(parent))
        };
        Self::of(logs.par_iter().filter(may_be_related))
    }

    /// The forks and subagents of a session, oldest first.
    pub fn children(&self, parent: &SessionKey) -> Vec<&Header> {
        let is_child = |header: &&Header| {
            let parent_id = header.parent.as_ref().filter(|id| **id == parent.id);
            parent_id.and_then(|id| parent_in(&self.sessions, &header.key, id)).is_some_and(|(key, _)| key == parent)
        };
        let mut children: Vec<_> = self.sessions.values().map(|session| &session.header).filter(is_child).collect();
        children.sort_by_key(|header| header.key.created_at);
        children
    }

    pub fn lineage(&self, header: &Header) -> Lineage {
        let Ok(lineage) = Lineage::of(header, |keys| {
            let last = self.sessions.range(keys).next_back().map(|(key, session)| Relative {
                key: key.clone(),
                delegated_by: session.header.delegated_by().cloned(),
            });
            Ok::<_, Infallible>(last)
        });
        lineage
    }
}
