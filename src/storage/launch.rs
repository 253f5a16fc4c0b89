//! Which tool call started which subagent. The two are in different logs, which are read in any order.

use rusqlite::Transaction;
use serde::{Deserialize, Serialize};

use super::{Problem, State, from_json, to_json};
use crate::agent::dsh::{Header, Millis, Name};
use crate::fold::{Fact, ToolCall, What, delegates};

/// A launch is written again whenever its session wakes. A subagent that outlasts that by this long gets its own traces.
const KEEP_FOR: Millis = 30 * 86_400_000;

/// What a subagent's header says about its origin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    pub id: Name,
    pub created_at: Millis,
    pub parent: Name,
}

impl Subagent {
    pub fn of(header: &Header) -> Option<Self> {
        let parent = header.parent.clone().filter(|_| header.is_subagent)?;
        Some(Self { id: header.id.clone(), created_at: header.created_at, parent })
    }

    /// Of its parent's launches, the one that names it, or else the last call that was open when it was created.
    pub fn launch_among(&self, launches: impl IntoIterator<Item = Launch>) -> Option<Launch> {
        let fits = |launch: &Launch| match launch.children[..] {
            [] => (launch.from..=launch.until).contains(&self.created_at),
            _ => launch.children.contains(&self.id) && launch.session.1 <= self.created_at,
        };
        let rank = |launch: &Launch| (!launch.children.is_empty(), launch.from, std::cmp::Reverse(launch.call));
        launches.into_iter().filter(fits).max_by_key(rank)
    }
}

/// A tool call that started a subagent, or may have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The identity of the session that made the call, and its origin if it is a subagent too.
    pub session: (Name, Millis),
    pub origin: Option<Subagent>,
    pub turn: u32,
    pub call: u32,
    /// Only logs from v3 on name them.
    children: Vec<Name>,
    from: Millis,
    until: Millis,
}

impl Launch {
    pub fn all_of<'a>(header: &'a Header, facts: &'a [Fact]) -> impl Iterator<Item = Self> + 'a {
        facts.iter().filter_map(|fact| {
            let What::ToolCall(ToolCall { tool, number, started, launched, .. }) = &fact.what else { return None };
            let (call, from) = number.zip(*started).filter(|_| delegates(tool) || !launched.is_empty())?;
            let (session, origin) = (header.identity(), Subagent::of(header));
            Some(Self {
                session,
                origin,
                turn: fact.step.turn,
                call,
                children: launched.clone(),
                from,
                until: fact.time,
            })
        })
    }

    pub(super) fn write(&self, transaction: &Transaction, now: Millis) -> rusqlite::Result<()> {
        transaction.prepare_cached("DELETE FROM launches WHERE written < ?")?.execute([now - KEEP_FOR])?;
        let mut write = transaction.prepare_cached("REPLACE INTO launches VALUES (?, ?, ?)")?;
        write.execute((self.session.0.as_str(), to_json(self), now)).map(drop)
    }
}

impl State {
    pub fn launch_of(&self, subagent: &Subagent) -> Result<Option<Launch>, Problem> {
        let mut query = self.database.prepare_cached("SELECT launch FROM launches WHERE parent = ?")?;
        let launches = query.query_map([subagent.parent.as_str()], |row| from_json(row, 0))?;
        Ok(subagent.launch_among(launches.collect::<Result<Vec<_>, _>>()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::Progress;

    #[test]
    fn a_launch_is_forgotten_a_month_after_it_was_last_written() {
        let folder = tempfile::tempdir().unwrap();
        let mut state = State::open(folder.path(), 0, 0).unwrap();
        for (parent, now) in [("old", 0), ("woken", 0), ("woken", 1), ("new", KEEP_FOR + 1)] {
            let session = (parent.into(), 0);
            let launch = Launch { session, origin: None, turn: 1, call: 1, children: Vec::new(), from: 0, until: 9 };
            state.commit(&Default::default(), &Progress { launches: vec![launch], ..Default::default() }, now).unwrap();
        }
        let is_known = |parent: &str| {
            state.launch_of(&Subagent { id: "child".into(), created_at: 5, parent: parent.into() }).unwrap().is_some()
        };
        assert_eq!(["old", "woken", "new"].map(is_known), [false, true, true]);
    }
}
