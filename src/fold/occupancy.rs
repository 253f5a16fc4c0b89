//! How full the window is by the provider's count, and how fast it fills.

use crate::agent::dsh::{Fingerprints, Usage};

/// How many recent requests the growth is in effect averaged over.
const GROWTH_MEMORY: u32 = 50;

/// Fewer requests than this give no forecast.
const MIN_GROWTH_SAMPLES: u32 = 3;

#[derive(Debug, Default)]
pub struct Occupancy {
    pressure: Option<u64>,
    moved_since_sample: i64,
    /// By how much the provider's count of the last reply exceeded the estimate, and under which header.
    anchor: Option<(u64, Fingerprints)>,
    previous_size: Option<u64>,
    growth: f64,
    growth_samples: u32,
}

impl Occupancy {
    /// The provider reported usage for the context as it stands.
    pub fn sample(&mut self, usage: &Usage) {
        (self.pressure, self.moved_since_sample) = (Some(usage.prompt()), 0);
    }

    pub fn shift(&mut self, added: u64, removed: u64) {
        self.moved_since_sample += added as i64 - removed as i64;
    }

    /// A reply arrived. `estimate` covers what its usage covers: the context and the reply.
    pub fn anchor(&mut self, usage: Option<&Usage>, estimate: u64, header: Fingerprints) {
        self.anchor = usage.map(|usage| (usage.total().saturating_sub(estimate), header));
        let size = usage.map(|usage| usage.total().max(estimate));
        if let Some((size, previous)) = size.zip(self.previous_size) {
            self.growth_samples = (self.growth_samples + 1).min(GROWTH_MEMORY);
            self.growth += (size.saturating_sub(previous) as f64 - self.growth) / f64::from(self.growth_samples);
        }
        self.previous_size = size;
    }

    /// The next reply's size says nothing about growth, as after a cut or under another model.
    pub fn skip_growth(&mut self) {
        self.previous_size = None;
    }

    pub fn pressure(&self) -> Option<u64> {
        self.pressure
    }

    pub fn projected(&self) -> Option<u64> {
        Some(self.pressure?.saturating_add_signed(self.moved_since_sample))
    }

    /// What the harness compares with its threshold. A changed header makes it fall back on the estimate.
    pub fn trigger_measure(&self, estimate: u64, header: Fingerprints) -> u64 {
        estimate + self.anchor.filter(|(_, anchored)| *anchored == header).map_or(0, |(excess, _)| excess)
    }

    pub fn growth_per_request(&self) -> Option<f64> {
        (self.growth_samples >= MIN_GROWTH_SAMPLES && self.growth > 0.0).then_some(self.growth)
    }
}
