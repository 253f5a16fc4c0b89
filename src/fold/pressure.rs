//! How full the window is as the agent sees it, and how fast it fills.
//!
//! The agent takes the provider's last count and adds its own estimate of what has changed since. These figures copy
//! that, since they decide when it compacts. So this is the one place where counts and estimates are added up.

use crate::model::{Estimate, PromptFingerprints, Tokens, Usage};

/// How many recent requests the growth is in effect averaged over.
const GROWTH_WINDOW: u32 = 50;

/// Fewer requests than this give no forecast.
const MIN_GROWTH_SAMPLES: u32 = 3;

#[derive(Debug, Default)]
pub struct Pressure {
    last_prompt: Option<Tokens>,
    estimated_change: i64,
    correction: Option<Correction>,
    previous_size: Option<Tokens>,
    growth: f64,
    growth_samples: u32,
}

/// By how much the provider's count exceeded the estimate at the last reply. It holds only under the same header.
#[derive(Debug, Clone, Copy)]
struct Correction {
    excess: Tokens,
    header: PromptFingerprints,
}

impl Pressure {
    /// The provider reported usage for the context as it stands.
    pub fn note_usage(&mut self, usage: &Usage) {
        self.last_prompt = Some(usage.prompt());
        self.estimated_change = 0;
    }

    pub fn note_change(&mut self, added: Estimate, removed: Estimate) {
        self.estimated_change += added.0 as i64 - removed.0 as i64;
    }

    /// A reply arrived. `estimate` covers what its usage covers: the context and the reply.
    pub fn note_reply(&mut self, usage: Option<&Usage>, estimate: Estimate, header: PromptFingerprints) {
        self.correction = usage.map(|usage| Correction { excess: usage.total().saturating_sub(estimate.0), header });
        let size = usage.map(|usage| usage.total().max(estimate.0));
        if let Some((size, previous)) = size.zip(self.previous_size) {
            self.growth_samples = (self.growth_samples + 1).min(GROWTH_WINDOW);
            self.growth += (size.saturating_sub(previous) as f64 - self.growth) / f64::from(self.growth_samples);
        }
        self.previous_size = size;
    }

    /// The next reply's size says nothing about growth, as after a cut or under another model.
    pub fn skip_growth(&mut self) {
        self.previous_size = None;
    }

    pub fn last_prompt(&self) -> Option<Tokens> {
        self.last_prompt
    }

    pub fn projected(&self) -> Option<Tokens> {
        Some(self.last_prompt?.saturating_add_signed(self.estimated_change))
    }

    /// What the agent compares with its threshold.
    pub fn trigger_measure(&self, estimate: Estimate, header: PromptFingerprints) -> u64 {
        let correction = self.correction.filter(|correction| correction.header == header);
        estimate.0 + correction.map_or(0, |correction| correction.excess)
    }

    pub fn growth_per_request(&self) -> Option<f64> {
        (self.growth_samples >= MIN_GROWTH_SAMPLES && self.growth > 0.0).then_some(self.growth)
    }
}
