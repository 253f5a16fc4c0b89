//! The sessions above a session.

use super::session_label;
use crate::agent::dsh::{Header, Millis, Name};

/// Longer chains of delegation than this can only be loops.
const MAX_DELEGATION_DEPTH: usize = 64;

/// The labels of a session's parent and, if it is a subagent, of its root.
///
/// A header names its parent by id alone. `find` says when the last session with an id was created before some time,
/// and whose subagent that is.
pub fn lineage<E>(
    header: &Header,
    find: impl Fn(&Name, Millis) -> Result<Option<(Millis, Option<Name>)>, E>,
) -> Result<(Option<Name>, Option<Name>), E> {
    let (mut parent, mut root) = (None, None);
    let (mut next, (mut child, mut time)) = (header.parent.clone(), header.identity());
    for _ in 0..MAX_DELEGATION_DEPTH {
        let Some(id) = next.take() else { break };
        // A child may have its parent's id, or its parent's millisecond, but not both.
        let found = find(&id, time - Millis::from(id == child))?;
        let label = found.as_ref().map_or(id.clone(), |(created_at, _)| session_label(&id, *created_at));
        parent.get_or_insert(label.clone());
        root = Some(label);
        if let Some(found) = found {
            (child, (time, next)) = (id, found);
        }
    }
    Ok((parent, root.filter(|_| header.is_subagent)))
}
