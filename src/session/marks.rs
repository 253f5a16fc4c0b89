//! The rule that counts each fact once.

use serde::{Deserialize, Serialize};

use crate::model::{Fact, FactKind, MINUTE, Millis};

/// A session's pauses of at least this length are remembered, and of those the longest few.
const MIN_PAUSE: Millis = MINUTE;
const MAX_STRETCHES: usize = 16;

/// How far a session has been counted.
///
/// A log that wakes, or is repaired, upgraded or copied, is folded from the top and repeats its facts. Amounts and
/// seqs may differ then, but ordinals and times do not.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Marks {
    /// The highest ordinal in each sequence of facts.
    pub(crate) ordinals: [u64; FactKind::SEQUENCES],
    /// The latest time of any event.
    pub(crate) latest: Millis,
    /// An earlier version of the fold has counted the events before this time.
    pub(crate) counted_before: Millis,
    /// The longest pauses and turns before them, and last the time since the latest turn started.
    pub(crate) stretches: Vec<Stretch>,
}

/// A stretch of time whose facts have marks of their own. States hold its JSON form.
///
/// Two copies of a session that went on differently use the same ordinals, each in its own time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stretch {
    from: Millis,
    /// `None` for the stretch that is going on.
    #[serde(rename = "for", default, skip_serializing_if = "Option::is_none")]
    length: Option<Millis>,
    /// The highest ordinal in each sequence, among the facts that began in this stretch.
    #[serde(rename = "n", default, skip_serializing_if = "Vec::is_empty")]
    ordinals: Vec<u64>,
}

impl Stretch {
    fn holds(&self, fact: &Fact) -> bool {
        fact.began_at >= self.from && self.length.is_none_or(|length| fact.began_at - self.from < length)
    }
}

impl Marks {
    /// A log that was cut back and went on differently reuses ordinals, so a fact that is later than all else is new too.
    pub fn is_new(&self, fact: &Fact) -> bool {
        let Some(sequence) = fact.kind.sequence() else { return false };
        let is_new_in = |stretch: &Stretch| fact.ordinal > stretch.ordinals.get(sequence).copied().unwrap_or(0);
        let is_beyond = fact.ordinal > self.ordinals[sequence]
            || fact.began_at > self.latest
            || self.stretches.iter().any(|stretch| stretch.holds(fact) && is_new_in(stretch));
        is_beyond && fact.time >= self.counted_before
    }

    /// Moves past these facts, which come from a fold that has seen events up to `last_activity`.
    pub fn advance(&mut self, facts: &[Fact], last_activity: Millis) {
        let mut has_moved = false;
        for fact in facts {
            let Some(sequence) = fact.kind.sequence() else { continue };
            let idle_for = fact.began_at.saturating_sub(self.latest);
            match fact.kind {
                FactKind::TurnStarted if idle_for > 0 => self.start_stretch(fact.began_at),
                FactKind::StepStarted if idle_for >= MIN_PAUSE => self.start_stretch(fact.began_at),
                _ => {}
            }
            if let Some(Stretch { ordinals, .. }) = self.stretches.iter_mut().find(|stretch| stretch.holds(fact)) {
                ordinals.resize(ordinals.len().max(sequence + 1), 0);
                ordinals[sequence] = ordinals[sequence].max(fact.ordinal);
            }
            self.ordinals[sequence] = self.ordinals[sequence].max(fact.ordinal);
            self.latest = self.latest.max(fact.began_at).max(fact.time.min(last_activity));
            has_moved = true;
        }
        if has_moved {
            self.latest = self.latest.max(last_activity);
        }
    }

    /// Ends the stretch that was going on, and remembers the pause before this time.
    fn start_stretch(&mut self, time: Millis) {
        let ended = self.stretches.pop_if(|stretch| stretch.length.is_none());
        let pause = time.saturating_sub(self.latest) - 1;
        if self.latest > 0 && pause >= MIN_PAUSE {
            // The pause may be another copy's work, while a request that began before it is still to be read.
            let with_its_end = |stretch: Stretch| Stretch { length: Some(self.latest + 1 - stretch.from), ..stretch };
            self.stretches.extend(ended.map(with_its_end));
            self.stretches.push(Stretch { from: self.latest + 1, length: Some(pause), ordinals: Vec::new() });
            self.stretches.sort_by_key(|stretch| std::cmp::Reverse(stretch.length));
            self.stretches.truncate(MAX_STRETCHES - 1);
        }
        self.stretches.push(Stretch { from: time, length: None, ordinals: Vec::new() });
    }

    /// Takes over marks that another version of the fold made.
    ///
    /// This version may find more facts in the old events. Their ordinals look new, so their times must rule them out.
    /// It may also find fewer. New facts then have ordinals that look old, but [`Self::is_new`] goes by their times.
    pub(crate) fn adopt(&mut self) {
        self.counted_before = self.latest;
        self.stretches.clear();
    }
}
