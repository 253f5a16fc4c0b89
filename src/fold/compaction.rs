//! Compactions in progress, and summaries that are prepared for review.

use std::sync::Arc;

use foldhash::HashMap;

use super::journal::Journal;
use super::{Compaction, CompactionOutcome, Purpose, Trigger, What};
use crate::agent::dsh::{Name, PreparationStage, Route, Usage};

#[derive(Debug, Default)]
pub struct Compactions {
    open: Option<Compaction>,
    preparations: HashMap<Name, Preparation>,
}

#[derive(Debug)]
struct Preparation {
    strategy: Name,
    /// Its calls reported their own usage, which the final summary may repeat.
    has_spent: bool,
}

impl Default for Preparation {
    fn default() -> Self {
        Self { strategy: "unknown".into(), has_spent: false }
    }
}

impl Compactions {
    pub fn start(&mut self, trigger: Trigger, journal: &mut Journal) {
        self.end(CompactionOutcome::Interrupted, journal);
        let started = journal.at.time;
        self.open = Some(Compaction { trigger, outcome: CompactionOutcome::Interrupted, started, reclaimed: 0 });
    }

    pub fn reclaim(&mut self, tokens: u64) {
        if let Some(open) = &mut self.open {
            open.reclaimed += tokens;
        }
    }

    pub fn end(&mut self, outcome: CompactionOutcome, journal: &mut Journal) {
        let Some(open) = self.open.take() else { return };
        let started = open.started;
        journal.record_with(What::Compaction(Compaction { outcome, ..open }), |fact| {
            fact.first_sign = started;
            // Nothing says when it stopped, and its time must not depend on who notices.
            if outcome == CompactionOutcome::Interrupted {
                fact.time = started;
            }
        });
    }

    /// An automatic compaction runs inside a turn, so it cannot outlast one.
    pub fn end_automatic(&mut self, journal: &mut Journal) {
        if self.open.as_ref().is_some_and(|open| open.trigger != Trigger::Manual) {
            self.end(CompactionOutcome::Interrupted, journal);
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// A fork does not go on with its parent's compaction.
    pub fn disown(&mut self) {
        self.open = None;
    }

    pub fn summarise(
        &mut self,
        route: Option<Route>,
        usage: Option<Usage>,
        prepared: Option<Name>,
        journal: &mut Journal,
    ) {
        journal.record(What::Summarised);
        let preparation = prepared.map(|id| self.preparations.remove(&id).unwrap_or_default());
        if preparation.as_ref().is_none_or(|prepared| !prepared.has_spent && usage.is_some()) {
            spend(Purpose::Summary, route, usage, journal);
        }
        if let Some(Preparation { strategy, .. }) = preparation {
            journal.record(What::Preparation { strategy, outcome: "committed" });
        }
    }

    pub fn prepare(&mut self, id: Name, stage: PreparationStage, journal: &mut Journal) {
        let preparation = self.preparations.entry(id.clone()).or_default();
        let outcome = match stage {
            PreparationStage::Planned { strategy } => return preparation.strategy = strategy,
            PreparationStage::Call { route, usage } => {
                preparation.has_spent |= usage.is_some();
                return spend(Purpose::Preparation, route, usage, journal);
            }
            PreparationStage::Ready => "ready",
            PreparationStage::Failed => "failed",
            PreparationStage::Discarded => "discarded",
        };
        journal.record(What::Preparation { strategy: preparation.strategy.clone(), outcome });
        if outcome == "discarded" {
            self.preparations.remove(&id);
        }
    }
}

fn spend(purpose: Purpose, route: Option<Route>, usage: Option<Usage>, journal: &mut Journal) {
    let what = usage.map_or(What::UsageMissing(purpose), |usage| What::Spend { purpose, usage });
    journal.record_with(what, |fact| {
        if let Some(route) = route {
            fact.route = Arc::new(route);
        }
    });
}
