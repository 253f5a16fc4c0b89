//! The rule that counts each fact once.

use crate::fold::{Fact, What};
use crate::model::Millis;

/// How far a session has been counted.
///
/// A log that wakes, or is repaired, upgraded or copied, is folded from the top and repeats its facts. Amounts and
/// seqs may differ then, but ordinals and times do not.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Marks {
    /// The highest ordinal of each kind of fact.
    pub counts: [u64; What::KINDS],
    /// The latest time of any event.
    pub latest: Millis,
}

impl Marks {
    /// A log that was cut back and went on differently reuses ordinals, so being later than all else is new too.
    pub fn is_new(&self, fact: &Fact) -> bool {
        fact.ordinal > self.counts[fact.what.kind()] || fact.first_sign > self.latest
    }

    /// Moves past these facts, which come from a fold that has seen events up to `latest`.
    pub fn advance(&mut self, facts: &[Fact], latest: Millis) {
        for fact in facts {
            let count = &mut self.counts[fact.what.kind()];
            *count = fact.ordinal.max(*count);
            self.latest = self.latest.max(fact.first_sign).max(latest);
        }
    }
}
