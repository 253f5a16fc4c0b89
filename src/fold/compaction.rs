//! Compactions in progress, and summaries that are prepared for review.

use std::sync::Arc;

use foldhash::HashMap;

use super::buffer::FactBuffer;
use crate::model::{
    Compaction, CompactionOutcome, FactKind, Millis, Name, PreparationOutcome, PreparationStage, Purpose, Route,
    Tokens, Trigger, UNKNOWN, Usage, elapsed,
};

/// Only a later event ends a compaction, and never the passing of time: a laptop may sleep in the middle of one.
#[derive(Debug, Default)]
pub struct Compactions {
    open: Option<OpenCompaction>,
    preparations: HashMap<Name, Preparation>,
}

#[derive(Debug)]
struct OpenCompaction {
    trigger: Trigger,
    started: Millis,
    reclaimed: Tokens,
    /// Events were lost since it started, and its end may be among them.
    may_have_ended: bool,
}

#[derive(Debug)]
struct Preparation {
    strategy: Name,
    /// Its calls reported their own usage, which the final summary may repeat.
    has_reported_usage: bool,
}

impl Default for Preparation {
    fn default() -> Self {
        Self { strategy: UNKNOWN, has_reported_usage: false }
    }
}

impl Compactions {
    pub fn start(&mut self, trigger: Trigger, facts: &mut FactBuffer) {
        self.end(CompactionOutcome::Interrupted, facts);
        self.open = Some(OpenCompaction { trigger, started: facts.position.time, reclaimed: 0, may_have_ended: false });
    }

    pub fn reclaim(&mut self, tokens: Tokens) {
        if let Some(open) = &mut self.open {
            open.reclaimed += tokens;
        }
    }

    pub fn end(&mut self, outcome: CompactionOutcome, facts: &mut FactBuffer) {
        let Some(OpenCompaction { trigger, started, reclaimed, .. }) = self.open.take() else { return };
        // Nothing says when an interrupted compaction stopped.
        let ended = (outcome != CompactionOutcome::Interrupted).then_some(facts.position.time);
        let duration = ended.map(|ended| elapsed(started, ended));
        let compaction = Compaction { trigger, outcome, started, duration, reclaimed };
        facts.record_with(FactKind::Compaction(compaction), |fact| {
            fact.began_at = started;
            fact.time = ended.unwrap_or(started);
        });
    }

    /// An automatic compaction runs inside a turn, so it cannot outlast one.
    pub fn end_automatic(&mut self, facts: &mut FactBuffer) {
        if self.open.as_ref().is_some_and(|open| open.trigger != Trigger::Manual) {
            self.end(CompactionOutcome::Interrupted, facts);
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.as_ref().is_some_and(|open| !open.may_have_ended)
    }

    pub fn note_loss(&mut self) {
        if let Some(open) = &mut self.open {
            open.may_have_ended = true;
        }
    }

    /// A fork does not go on with its parent's compaction.
    pub fn forget_open(&mut self) {
        self.open = None;
    }

    pub fn summarise(&mut self, route: Option<Route>, usage: Option<Usage>, id: Option<Name>, facts: &mut FactBuffer) {
        facts.record(FactKind::Summary);
        let Some(id) = id else { return record_usage(Purpose::Summary, route, usage, facts) };
        let preparation = self.preparations.remove(&id).unwrap_or_default();
        if usage.is_some() && !preparation.has_reported_usage {
            record_usage(Purpose::Summary, route, usage, facts);
        }
        facts.record(FactKind::Preparation { strategy: preparation.strategy, outcome: PreparationOutcome::Committed });
    }

    pub fn prepare(&mut self, id: Name, stage: PreparationStage, facts: &mut FactBuffer) {
        let preparation = self.preparations.entry(id.clone()).or_default();
        let outcome = match stage {
            PreparationStage::Planned { strategy } => {
                preparation.strategy = strategy;
                return;
            }
            PreparationStage::Call { route, usage } => {
                preparation.has_reported_usage |= usage.is_some();
                return record_usage(Purpose::Preparation, route, usage, facts);
            }
            PreparationStage::Ready => PreparationOutcome::Ready,
            PreparationStage::Failed => PreparationOutcome::Failed,
            PreparationStage::Discarded => PreparationOutcome::Discarded,
        };
        facts.record(FactKind::Preparation { strategy: preparation.strategy.clone(), outcome });
        if outcome == PreparationOutcome::Discarded {
            self.preparations.remove(&id);
        }
    }
}

fn record_usage(purpose: Purpose, route: Option<Route>, usage: Option<Usage>, facts: &mut FactBuffer) {
    let kind = usage.map_or(FactKind::UsageMissing, |usage| FactKind::Usage { purpose, usage });
    facts.record_with(kind, |fact| {
        if let Some(route) = route {
            fact.route = Arc::new(route);
        }
    });
}
