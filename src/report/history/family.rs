//! The sessions that one session is related to.

use crate::model::{Header, Name, SessionKey, SessionKind};
use crate::session::SessionIndex;
use crate::tail::LogFile;

#[derive(Debug, Default)]
pub struct Family {
    /// The parent's label, or its id if its log is gone.
    pub parent: Option<Name>,
    /// Oldest first, like the forks.
    pub subagents: Vec<SessionKey>,
    pub forks: Vec<SessionKey>,
}

impl Family {
    pub fn of(header: &Header, logs: &[LogFile]) -> Self {
        let index = SessionIndex::around(header, logs);
        let mut family = Self { parent: index.lineage(header).parent, ..Self::default() };
        for child in index.children(&header.key) {
            let list = if child.kind == SessionKind::Subagent { &mut family.subagents } else { &mut family.forks };
            list.push(child.key.clone());
        }
        family
    }
}
