//! Numbers a session's facts, and withholds those that may belong to its parent.

use std::sync::Arc;

use super::{Fact, What};
use crate::agent::dsh::{Header, Millis, Route, Seed, StepId};

/// Where in the log the fold stands. Facts are stamped with it.
#[derive(Debug, Clone)]
pub struct Position {
    pub seq: u64,
    pub time: Millis,
    pub step: StepId,
    pub route: Arc<Route>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Ownership {
    /// In the part of a fork that was copied from its parent.
    Inherited,
    /// Past a cut that may itself be a copy, as in a fork of a fork.
    Doubtful,
    Own,
}

#[derive(Debug)]
pub struct Journal {
    pub at: Position,
    created_at: Millis,
    ownership: Ownership,
    counts: [u64; What::KINDS],
    facts: Vec<Fact>,
}

impl Journal {
    pub fn new(header: &Header) -> Self {
        let mut journal = Self {
            at: Position { seq: 0, time: header.created_at, step: StepId::default(), route: Arc::new(Route::UNKNOWN) },
            created_at: header.created_at,
            ownership: Ownership::Inherited,
            counts: Default::default(),
            facts: Vec::new(),
        };
        if header.seed == Seed::None {
            journal.start_own(true);
        }
        journal
    }

    /// Disowns everything so far. Unless this cut is known to be the `last`, the next may do so again.
    pub fn start_own(&mut self, last: bool) {
        self.ownership = if last { Ownership::Own } else { Ownership::Doubtful };
        self.counts = Default::default();
        self.facts.clear();
        let created_at = self.created_at;
        self.record_with(What::SessionStarted, |fact| (fact.time, fact.first_sign) = (created_at, created_at));
    }

    /// Whatever happens once the fork exists is no copy.
    pub fn note_own_time(&mut self) {
        if self.at.time >= self.created_at {
            self.end_doubt();
        }
    }

    pub fn is_doubtful(&self) -> bool {
        self.ownership == Ownership::Doubtful
    }

    pub fn end_doubt(&mut self) {
        if self.is_doubtful() {
            self.ownership = Ownership::Own;
        }
    }

    pub fn record(&mut self, what: What) {
        self.record_with(what, |_| {});
    }

    /// Records a fact whose stamp differs from the current position.
    pub fn record_with(&mut self, what: What, adjust: impl FnOnce(&mut Fact)) {
        if self.ownership == Ownership::Inherited {
            return;
        }
        let count = &mut self.counts[what.kind()];
        *count += 1;
        let Position { seq, time, step, route } = self.at.clone();
        let mut fact = Fact { time, first_sign: time, ordinal: *count, seq, step, route, what };
        adjust(&mut fact);
        self.facts.push(fact);
    }

    pub fn ready(&self) -> usize {
        if self.ownership == Ownership::Own { self.facts.len() } else { 0 }
    }

    pub fn take(&mut self) -> Vec<Fact> {
        if self.ready() == 0 { Vec::new() } else { std::mem::take(&mut self.facts) }
    }
}
