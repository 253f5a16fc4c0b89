//! The rule that counts each fact once.

use crate::model::{Fact, FactKind, Millis};

/// How far a session has been counted.
///
/// A log that wakes, or is repaired, upgraded or copied, is folded from the top and repeats its facts. Amounts and
/// seqs may differ then, but ordinals and times do not.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Marks {
    /// The highest ordinal in each sequence of facts.
    pub(super) ordinals: [u64; FactKind::SEQUENCES],
    /// The latest time of any event.
    pub(super) latest: Millis,
    /// An earlier version of the fold has counted the events before this time.
    pub(super) counted_before: Millis,
}

impl Marks {
    /// A log that was cut back and went on differently reuses ordinals, so a fact that is later than all else is new too.
    pub fn is_new(&self, fact: &Fact) -> bool {
        let Some(sequence) = fact.kind.sequence() else { return false };
        fact.time >= self.counted_before && (fact.ordinal > self.ordinals[sequence] || fact.began_at > self.latest)
    }

    /// Moves past these facts, which come from a fold that has seen events up to `last_activity`.
    pub fn advance(&mut self, facts: &[Fact], last_activity: Millis) {
        for fact in facts {
            let Some(sequence) = fact.kind.sequence() else { continue };
            self.ordinals[sequence] = self.ordinals[sequence].max(fact.ordinal);
            self.latest = self.latest.max(fact.began_at).max(last_activity);
        }
    }

    /// Takes over marks that another version of the fold made.
    ///
    /// This version may find more facts in the old events. Their ordinals look new, so their times must rule them out.
    /// It may also find fewer. New facts then have ordinals that look old, but [`Self::is_new`] goes by their times.
    pub(super) fn adopt(&mut self) {
        self.counted_before = self.latest;
    }
}
