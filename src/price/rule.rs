//! One `[[price]]` table.

use serde::Deserialize;
use toml::Spanned;

use super::id_pattern::IdPattern;
use super::peak::Peak;
use super::period::{Period, Tier};
use super::rates::Rates;
use super::time::StartTime;
use super::value::{Amount, NonEmpty};
use crate::model::{Millis, Route};

/// The value of `like` that means the maker's list price.
pub(super) const LIST: &str = "list";

/// What some models of some providers cost from a given time on.
#[derive(Deserialize, Clone, Debug)]
#[serde(try_from = "Fields")]
pub struct PriceRule {
    pub(super) provider: Spanned<IdPattern>,
    pub(super) models: Vec<Spanned<IdPattern>>,
    pub(super) start: Millis,
    pub(super) pricing: Pricing,
}

#[derive(Clone, Debug)]
pub(super) enum Pricing {
    /// The rule has rates of its own.
    Own(Box<Period>),
    /// The rule takes the prices of another route, multiplied by a factor.
    Like { target: Spanned<Target>, factor: f64 },
}

/// The value of `like`.
#[derive(Deserialize, Clone, Debug)]
#[serde(try_from = "String")]
pub(super) enum Target {
    /// The maker's list price for the same model.
    List,
    /// The same model at this provider.
    Provider(String),
    Route(Route),
}

impl PriceRule {
    /// Returns the first of the rule's model patterns that matches the route, preferring an exact id.
    pub(super) fn matching_model(&self, route: &Route) -> Option<&IdPattern> {
        if !self.provider.get_ref().matches(&route.provider) {
            return None;
        }
        let matching = self.models.iter().map(Spanned::get_ref).filter(|model| model.matches(&route.model));
        matching.min_by_key(|model| !model.is_exact())
    }

    pub(super) fn own_period(&self) -> Option<&Period> {
        match &self.pricing {
            Pricing::Own(period) => Some(period),
            Pricing::Like { .. } => None,
        }
    }

    pub(super) fn calendar_name(&self) -> Option<&Spanned<String>> {
        self.own_period()?.peak.as_ref()?.calendar_name()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    provider: Spanned<IdPattern>,
    models: NonEmpty<Spanned<IdPattern>>,
    from: Option<StartTime>,
    input: Option<Amount>,
    cache_read: Option<Amount>,
    cache_write: Option<Amount>,
    cache_write_1h: Option<Amount>,
    output: Option<Amount>,
    #[serde(default)]
    tiers: Vec<TierFields>,
    peak: Option<Peak>,
    like: Option<Spanned<Target>>,
    factor: Option<Amount>,
    #[serde(default)]
    free: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TierFields {
    above: u64,
    input: Amount,
    cache_read: Amount,
    cache_write: Option<Amount>,
    cache_write_1h: Option<Amount>,
    output: Amount,
}

impl TryFrom<Fields> for PriceRule {
    type Error = String;

    fn try_from(fields: Fields) -> Result<Self, Self::Error> {
        let start = fields.from.map_or(Millis::MIN, |from| from.0);
        let pricing = match (&fields.like, fields.free, fields.has_rates()) {
            (None, _, _) if fields.factor.is_some() => return Err("`factor` needs `like`".into()),
            (None, false, _) => Pricing::Own(Box::new(fields.period(start)?)),
            (None, true, false) => {
                let base = Rates::new(0.0, 0.0, None, None, 0.0);
                Pricing::Own(Box::new(Period { start, base, tiers: Vec::new(), peak: None }))
            }
            (Some(target), false, false) => {
                Pricing::Like { target: target.clone(), factor: fields.factor.map_or(1.0, |factor| factor.0) }
            }
            _ => return Err("a price has only one of these: its own rates and hours, `like`, or `free`".into()),
        };
        Ok(Self { provider: fields.provider, models: fields.models.0, start, pricing })
    }
}

impl Fields {
    fn has_rates(&self) -> bool {
        let rates = [self.input, self.cache_read, self.cache_write, self.cache_write_1h, self.output];
        rates.iter().any(Option::is_some) || !self.tiers.is_empty() || self.peak.is_some()
    }

    fn period(&self, start: Millis) -> Result<Period, String> {
        let required = |rate: Option<Amount>, key| rate.ok_or_else(|| format!("missing field `{key}`"));
        let base = TierFields {
            above: 0,
            input: required(self.input, "input")?,
            // This rate has no default: most prompt tokens are cache reads, so a guess would decide the bill.
            cache_read: required(self.cache_read, "cache_read")?,
            cache_write: self.cache_write,
            cache_write_1h: self.cache_write_1h,
            output: required(self.output, "output")?,
        };
        if !self.tiers.is_sorted_by(|lower, higher| lower.above < higher.above) {
            return Err("each tier needs a larger `above` than the tier before it".into());
        }
        let tiers = self.tiers.iter().map(|tier| Tier { above: tier.above, rates: tier.rates() }).collect();
        Ok(Period { start, base: base.rates(), tiers, peak: self.peak.clone() })
    }
}

impl TierFields {
    fn rates(&self) -> Rates {
        let cache_write = self.cache_write.map(|rate| rate.0);
        let cache_write_1h = self.cache_write_1h.map(|rate| rate.0);
        Rates::new(self.input.0, self.cache_read.0, cache_write, cache_write_1h, self.output.0)
    }
}

impl TryFrom<String> for Target {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once('/') {
            _ if text.is_empty() || text.contains('*') => {
                Err("expected \"list\", a provider or a route such as \"openai/gpt-5.5\", without `*`")
            }
            Some((provider, model)) => Ok(Self::Route(Route { provider: provider.into(), model: model.into() })),
            None if text == LIST => Ok(Self::List),
            None => Ok(Self::Provider(text)),
        }
    }
}
