//! Numbers a session's facts, and withholds those that may belong to its parent.

use std::sync::Arc;

use crate::model::{Fact, FactKind, Header, Millis, Route, StepId};

/// At most this many facts are withheld. More than that from before the session existed can only be part of the copy.
const MAX_WITHHELD: usize = 4096;

/// Which facts a fold gives.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Detail {
    /// The facts that are counted.
    Counts,
    /// Those, and the facts about each message that enters or leaves the window.
    Messages,
}

/// The event that the fold is at. New facts take their time, seq, step and route from it.
#[derive(Debug, Clone)]
pub struct Position {
    pub seq: u64,
    pub time: Millis,
    pub step: StepId,
    pub route: Arc<Route>,
}

/// Whose events the fold is reading.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Owner {
    /// They were copied from the parent, and the end of the copy has not been seen.
    Parent,
    /// They follow an end of the copy, but that end may itself have been copied, as in a fork of a fork.
    Uncertain,
    Session,
}

/// The facts that the fold has concluded and its caller has yet to take.
#[derive(Debug)]
pub struct FactBuffer {
    pub position: Position,
    detail: Detail,
    created_at: Millis,
    owner: Owner,
    ordinals: [u64; FactKind::SEQUENCES],
    facts: Vec<Fact>,
    /// While the owner is uncertain, the facts from this index on are withheld.
    withheld_from: usize,
}

impl FactBuffer {
    pub fn new(header: &Header, detail: Detail) -> Self {
        let created_at = header.key.created_at;
        let mut buffer = Self {
            position: Position { seq: 0, time: created_at, step: StepId::default(), route: Arc::new(Route::UNKNOWN) },
            detail,
            created_at,
            owner: Owner::Parent,
            ordinals: Default::default(),
            facts: Vec::new(),
            withheld_from: 0,
        };
        if !header.starts_with_copy {
            // A child may start with a copy although its header does not say so.
            buffer.end_copy(header.parent.is_none());
        }
        buffer
    }

    /// Gives everything so far to the parent. Unless this end is certain, a later one may do so again.
    pub fn end_copy(&mut self, is_certain: bool) {
        self.discard_withheld();
        self.owner = if is_certain { Owner::Session } else { Owner::Uncertain };
        self.withheld_from = self.facts.len();
        let skipped = self.ordinals[FactKind::SKIPPED_SEQUENCE];
        self.ordinals = Default::default();
        self.ordinals[FactKind::SKIPPED_SEQUENCE] = skipped;
        let created_at = self.created_at;
        self.record_with(FactKind::SessionStarted, |fact| {
            fact.time = created_at;
            fact.began_at = created_at;
        });
    }

    /// Call it after each event. An event from a time at which the session existed is no copy.
    pub fn review_owner(&mut self) {
        if !self.is_withholding() {
            return;
        }
        if self.position.time >= self.created_at {
            self.release();
        } else if self.facts.len() - self.withheld_from > MAX_WITHHELD {
            self.end_copy(false);
        }
    }

    fn discard_withheld(&mut self) {
        if self.is_withholding() {
            self.facts.extract_if(self.withheld_from.., |fact| can_be_inherited(&fact.kind)).for_each(drop);
        }
    }

    pub fn is_withholding(&self) -> bool {
        self.owner == Owner::Uncertain
    }

    /// Takes the withheld facts for the session's own.
    pub fn release(&mut self) {
        if self.is_withholding() {
            self.owner = Owner::Session;
        }
    }

    pub fn wants_messages(&self) -> bool {
        self.detail == Detail::Messages
    }

    pub fn record(&mut self, kind: FactKind) {
        self.record_with(kind, |_| {});
    }

    /// Records a fact whose time or route differs from the current position's.
    pub fn record_with(&mut self, kind: FactKind, adjust: impl FnOnce(&mut Fact)) {
        let ordinal = match kind.sequence() {
            _ if self.owner == Owner::Parent && can_be_inherited(&kind) => return,
            Some(sequence) => {
                self.ordinals[sequence] += 1;
                self.ordinals[sequence]
            }
            None => 0,
        };
        let Position { seq, time, step, route } = self.position.clone();
        let mut fact = Fact { time, began_at: time, ordinal, seq, step, route, kind };
        adjust(&mut fact);
        self.facts.push(fact);
    }

    /// How many facts [`Self::take`] would give.
    pub fn ready(&self) -> usize {
        if self.is_withholding() { self.withheld_from } else { self.facts.len() }
    }

    pub fn take(&mut self) -> Vec<Fact> {
        let withheld = self.facts.split_off(self.ready());
        self.withheld_from = 0;
        std::mem::replace(&mut self.facts, withheld)
    }
}

/// Whether such a fact belongs to the parent if its event was copied. The window holds the parent's messages too, and
/// what is skipped in the copy is missing from the window.
fn can_be_inherited(kind: &FactKind) -> bool {
    kind.sequence().is_some_and(|sequence| sequence != FactKind::SKIPPED_SEQUENCE)
}
