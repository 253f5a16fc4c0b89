//! Sums of money, and what facts cost.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::Serialize;

use super::prices::Prices;
use super::rates::{PriceSource, Rates};
use crate::model::{Fact, Request, Usage};

/// A sum of money in USD. Its two parts stay apart, since a route may bill otherwise than the model's maker.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Cost {
    /// The part at the routes' own prices. `None` if no call had one.
    #[serde(rename = "cost_usd")]
    pub known: Option<f64>,
    /// The part at the makers' list prices, on routes without a price of their own. `None` if no call had one.
    #[serde(rename = "list_cost_usd")]
    pub list: Option<f64>,
}

impl Cost {
    fn new(usd: f64, source: PriceSource) -> Self {
        match source {
            PriceSource::Known => Self { known: Some(usd), list: None },
            PriceSource::List => Self { known: None, list: Some(usd) },
        }
    }

    /// Both parts together, as views show them. `None` if there is neither.
    pub fn total(self) -> Option<f64> {
        add(self.known, self.list)
    }
}

fn add(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.known = add(self.known, other.known);
        self.list = add(self.list, other.list);
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

impl Prices {
    /// What this usage cost, on the fact's route and at the fact's time.
    pub fn cost(&self, fact: &Fact, usage: &Usage) -> Cost {
        let rates = self.rates(&fact.route, fact.time, usage.prompt());
        rates.map(|rates| Cost::new(usd(&rates, usage), rates.source)).unwrap_or_default()
    }

    /// How much more the tokens that a request lost from the cache cost than reading them would have.
    pub fn cost_of_break(&self, fact: &Fact, request: &Request) -> Cost {
        let Some((usage, cache_break)) = request.usage.zip(request.cache_break) else { return Cost::default() };
        let Some(rates) = self.rates(&fact.route, fact.time, usage.prompt()) else { return Cost::default() };
        let lost = cache_break.lost_tokens;
        // Providers write the start of a prompt to the cache, and that is where the lost tokens are.
        let cache_write = lost.min(usage.written());
        let paid = usd(&rates, &Usage { cache_write, input: lost - cache_write, ..Usage::default() });
        let if_cached = usd(&rates, &Usage { cache_read: lost, ..Usage::default() });
        Cost::new((paid - if_cached).max(0.0), rates.source)
    }
}

fn usd(rates: &Rates, usage: &Usage) -> f64 {
    let per_million = usage.input as f64 * rates.input
        + usage.cache_read as f64 * rates.cache_read
        + usage.cache_write as f64 * rates.cache_write
        + usage.output as f64 * rates.output;
    per_million / 1e6
}
