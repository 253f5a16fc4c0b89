//! A price from its start on. Prices from every source take this form.

use super::peak::Peak;
use super::rates::{PriceSource, Rates};
use crate::model::Millis;

/// A price that applies from `start` on, unless an earlier one in the route's list does.
#[derive(Clone, Debug)]
pub(super) struct Period {
    pub start: Millis,
    pub base: Rates,
    pub tiers: Vec<Tier>,
    pub peak: Option<Peak>,
}

/// The rates for every token of a request whose prompt has more than `above` tokens.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tier {
    pub above: u64,
    pub rates: Rates,
}

impl Period {
    pub fn rates(&self, time: Millis, prompt_tokens: u64) -> Rates {
        let tier = self.tiers.iter().filter(|tier| prompt_tokens > tier.above).max_by_key(|tier| tier.above);
        let rates = tier.map_or(self.base, |tier| tier.rates);
        self.peak.as_ref().map_or(rates, |peak| rates.times(peak.factor_at(time)))
    }

    /// Returns this price for use on another route, with that route's source and factor.
    pub fn adapted(mut self, source: PriceSource, factor: f64) -> Self {
        for rates in self.tiers.iter_mut().map(|tier| &mut tier.rates).chain([&mut self.base]) {
            *rates = Rates { source, ..rates.times(factor) };
        }
        self
    }
}
