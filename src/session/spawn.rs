//! Which tool call started which subagent. The two are in different logs, which are read in any order.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::lineage::{MAX_DELEGATION_DEPTH, parent_among};
use crate::model::{Fact, FactKind, Header, Millis, Name, SessionKey};

/// A subagent, and the id of its parent. States hold its JSON form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    #[serde(flatten)]
    pub key: SessionKey,
    pub parent: Name,
}

/// A tool call that started a subagent, or may have. States hold its JSON form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SubagentSpawn {
    /// The session that made the call.
    pub session: SessionKey,
    /// Set if that session is a subagent too.
    pub origin: Option<Subagent>,
    pub turn: u32,
    /// The call's number in its turn.
    pub call: u32,
    /// The subagents that the log names. Older formats name none.
    pub children: Vec<Name>,
    pub from: Millis,
    pub until: Millis,
}

impl Subagent {
    pub fn of(header: &Header) -> Option<Self> {
        Some(Self { key: header.key.clone(), parent: header.delegated_by()?.clone() })
    }

    /// The calls that led to this subagent: the one that started it, the one that started its parent, and so on, as
    /// far as they are known. `spawns_by` gives the spawns of the sessions with an id.
    pub fn spawn_chain<E>(
        &self,
        mut spawns_by: impl FnMut(&Name) -> Result<Vec<SubagentSpawn>, E>,
    ) -> Result<Vec<SubagentSpawn>, E> {
        let mut chain: Vec<SubagentSpawn> = Vec::new();
        let mut next = Some(self.clone());
        while let Some(subagent) = next.filter(|_| chain.len() < MAX_DELEGATION_DEPTH) {
            let Some(spawn) = subagent.spawn_among(spawns_by(&subagent.parent)?) else { break };
            next = spawn.origin.clone();
            chain.push(spawn);
        }
        Ok(chain)
    }

    /// The spawn that names this subagent, or else the last call that was open when it was created.
    fn spawn_among(&self, spawns: Vec<SubagentSpawn>) -> Option<SubagentSpawn> {
        let parents = parent_among(&self.key, &self.parent);
        let fits = |spawn: &SubagentSpawn| match spawn.children[..] {
            [] => (spawn.from..=spawn.until).contains(&self.key.created_at),
            _ => spawn.children.contains(&self.key.id) && parents.contains(&spawn.session),
        };
        spawns
            .into_iter()
            .filter(fits)
            .max_by_key(|spawn| (!spawn.children.is_empty(), spawn.from, Reverse(spawn.call)))
    }
}

impl SubagentSpawn {
    pub fn of(header: &Header, fact: &Fact) -> Option<Self> {
        let FactKind::ToolCall(call) = &fact.kind else { return None };
        Some(Self {
            children: call.spawned.clone()?,
            call: call.number?,
            from: call.started?,
            until: fact.time,
            turn: fact.step.turn,
            session: header.key.clone(),
            origin: Subagent::of(header),
        })
    }
}
