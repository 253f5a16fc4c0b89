//! What facts cost.

use super::{PriceSource, Prices, Rates};
use crate::model::{Fact, Request, Usage};

impl Prices {
    /// What this usage cost in USD, on the fact's route and at the fact's time. `None` if the route has no price.
    pub fn cost(&self, fact: &Fact, usage: &Usage) -> Option<f64> {
        Some(cost_at(&self.rates_for(fact, usage)?, usage))
    }

    /// How much more the tokens that a request lost from the cache cost than reading them would have.
    pub fn cost_of_break(&self, fact: &Fact, request: &Request) -> Option<f64> {
        let usage = request.usage?;
        let lost = request.cache_break?.lost_tokens;
        let rates = self.rates_for(fact, &usage)?;
        // Providers write the start of a prompt to the cache, and that is where the lost tokens are.
        let cache_write = lost.min(usage.cache_write);
        let paid = cost_at(&rates, &Usage { cache_write, input: lost - cache_write, ..Usage::default() });
        let if_cached = cost_at(&rates, &Usage { cache_read: lost, ..Usage::default() });
        Some((paid - if_cached).max(0.0))
    }

    fn rates_for(&self, fact: &Fact, usage: &Usage) -> Option<Rates> {
        self.rates(&fact.route, fact.time, usage.prompt()).filter(|rates| rates.source == PriceSource::Known)
    }
}

fn cost_at(rates: &Rates, usage: &Usage) -> f64 {
    let per_million = usage.input as f64 * rates.input
        + usage.cache_read as f64 * rates.cache_read
        + usage.cache_write as f64 * rates.cache_write
        + usage.output as f64 * rates.output;
    per_million / 1e6
}
