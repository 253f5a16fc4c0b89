//! Who a session's parent is. A header names it by id alone, and ids can be reused.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::model::{Header, Millis, Name, SessionKey};

/// Longer chains of delegation than this can only be loops.
pub const MAX_DELEGATION_DEPTH: usize = 64;

/// The keys that the parent of `child` can have. The parent is the known session with the greatest of them, which is
/// the last with that id to be created before the child.
pub fn parent_among(child: &SessionKey, parent_id: &Name) -> RangeInclusive<SessionKey> {
    // A child may have its parent's id, or its parent's millisecond, but not both.
    let latest = child.created_at - Millis::from(child.id == *parent_id);
    let key = |created_at| SessionKey { agent: child.agent, id: parent_id.clone(), created_at };
    key(Millis::MIN)..=key(latest)
}

/// The parent of `child` in a map of sessions.
pub fn parent_in<'a, T>(
    sessions: &'a BTreeMap<SessionKey, T>,
    child: &SessionKey,
    parent_id: &Name,
) -> Option<(&'a SessionKey, &'a T)> {
    sessions.range(parent_among(child, parent_id)).next_back()
}

/// A session above another.
pub struct Relative {
    pub key: SessionKey,
    /// The id of its own parent, if it is a subagent.
    pub delegated_by: Option<Name>,
}

/// The labels of the sessions above one. The id stands in for the label of a session that is not known.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lineage {
    pub parent: Option<Name>,
    /// For a subagent, the session at the top of its chain of delegation.
    pub root: Option<Name>,
}

impl Lineage {
    /// `last_among` finds the known session with the greatest key in a range.
    pub fn of<E>(
        header: &Header,
        last_among: impl Fn(RangeInclusive<SessionKey>) -> Result<Option<Relative>, E>,
    ) -> Result<Self, E> {
        let mut labels = Vec::new();
        let mut next = header.parent.clone().map(|parent_id| (header.key.clone(), parent_id));
        while let Some((child, parent_id)) = next.take().filter(|_| labels.len() < MAX_DELEGATION_DEPTH) {
            let Some(parent) = last_among(parent_among(&child, &parent_id))? else {
                labels.push(parent_id);
                break;
            };
            labels.push(parent.key.label());
            next = parent.delegated_by.map(|id| (parent.key, id));
        }
        Ok(Self { parent: labels.first().cloned(), root: header.delegated_by().and(labels.pop()) })
    }
}
