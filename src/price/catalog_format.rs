//! The parts of genai-prices' `data.json` that give the price of text tokens.
//!
//! The embedded catalog writes these structs as arrays, so the order of their fields matters.

use serde::Deserialize;

use super::period::{Period, Tier};
use super::rates::Rates;
use super::time::StartTime;
use super::value::Amount;
use crate::model::Millis;

#[derive(Deserialize, Debug)]
pub(super) struct Provider {
    pub id: String,
    pub models: Vec<Model>,
}

#[derive(Deserialize, Debug)]
pub(super) struct Model {
    id: String,
    #[serde(rename = "match")]
    rule: MatchRule,
    prices: ModelPrices,
}

impl Model {
    pub fn has_name(&self, is_wanted: &impl Fn(&str) -> bool) -> bool {
        is_wanted(&self.id) || self.rule.has_name(is_wanted)
    }

    pub fn periods(&self) -> Vec<Period> {
        match &self.prices {
            ModelPrices::Dated(history) => periods(history),
            ModelPrices::Constant(prices) => Vec::from_iter(prices.period(Millis::MIN)),
        }
    }
}

/// The names that a rule spells out. Each counts as a whole name, since a part of a name can match another model.
#[derive(Deserialize, Debug)]
struct MatchRule {
    #[serde(default)]
    or: Vec<MatchRule>,
    #[serde(alias = "starts_with", alias = "ends_with", alias = "contains")]
    equals: Option<String>,
}

impl MatchRule {
    fn has_name(&self, is_wanted: &impl Fn(&str) -> bool) -> bool {
        self.equals.as_deref().is_some_and(is_wanted) || self.or.iter().any(|rule| rule.has_name(is_wanted))
    }
}

#[derive(Deserialize, Debug)]
#[serde(untagged, expecting = "expected prices from 0 to 1000000, or a list of such prices with their dates")]
enum ModelPrices {
    Dated(Vec<DatedPrices>),
    Constant(Box<TokenPrices>),
}

#[derive(Deserialize, Debug)]
pub(super) struct DatedPrices {
    prices: TokenPrices,
    #[serde(default)]
    constraint: Option<Constraint>,
}

#[derive(Deserialize, Debug)]
struct Constraint {
    start_date: Option<StartTime>,
}

/// Returns a model's prices in order of precedence: in a catalog, the last one that applies wins.
///
/// The result is empty if any price lacks token rates or depends on something other than the date.
pub(super) fn periods(history: &[DatedPrices]) -> Vec<Period> {
    let period = |dated: &DatedPrices| match &dated.constraint {
        Some(constraint) => dated.prices.period(constraint.start_date?.0),
        None => dated.prices.period(Millis::MIN),
    };
    history.iter().rev().map(period).collect::<Option<_>>().unwrap_or_default()
}

/// USD per million tokens.
#[derive(Deserialize, Default, Debug)]
#[serde(default)]
struct TokenPrices {
    input_mtok: Option<Rate>,
    output_mtok: Option<Rate>,
    cache_read_mtok: Option<Rate>,
    cache_write_mtok: Option<Rate>,
    cache_write_1h_mtok: Option<Rate>,
}

impl TokenPrices {
    fn period(&self, start: Millis) -> Option<Period> {
        let all = [
            &self.input_mtok,
            &self.output_mtok,
            &self.cache_read_mtok,
            &self.cache_write_mtok,
            &self.cache_write_1h_mtok,
        ];
        let mut sizes: Vec<u64> = all.into_iter().flatten().flat_map(Rate::tiers).map(|tier| tier.start).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let tier = |above: u64| Some(Tier { above, rates: self.rates(above.saturating_add(1))? });
        Some(Period { start, base: self.rates(0)?, tiers: sizes.into_iter().filter_map(tier).collect(), peak: None })
    }

    fn rates(&self, prompt_tokens: u64) -> Option<Rates> {
        let rate = |rate: &Option<Rate>| rate.as_ref().map(|rate| rate.at(prompt_tokens));
        let input = rate(&self.input_mtok)?;
        // A provider that lists no rate for cache reads gives no discount for them.
        let cache_read = rate(&self.cache_read_mtok).unwrap_or(input);
        let output = rate(&self.output_mtok)?;
        Some(Rates::new(input, cache_read, rate(&self.cache_write_mtok), rate(&self.cache_write_1h_mtok), output))
    }
}

#[derive(Deserialize, Debug)]
#[serde(untagged)]
enum Rate {
    Flat(Amount),
    Tiered(TieredRate),
}

#[derive(Deserialize, Debug)]
struct TieredRate {
    base: Amount,
    tiers: Vec<RateTier>,
}

/// The rate for prompts of more than `start` tokens.
#[derive(Deserialize, Debug)]
struct RateTier {
    start: u64,
    price: Amount,
}

impl Rate {
    fn tiers(&self) -> &[RateTier] {
        match self {
            Self::Flat(_) => &[],
            Self::Tiered(rate) => &rate.tiers,
        }
    }

    fn at(&self, prompt_tokens: u64) -> f64 {
        let (Self::Flat(base) | Self::Tiered(TieredRate { base, .. })) = self;
        let tier = self.tiers().iter().filter(|tier| prompt_tokens > tier.start).max_by_key(|tier| tier.start);
        tier.map_or(base.0, |tier| tier.price.0)
    }
}
