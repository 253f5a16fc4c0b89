//! One `[[price]]` table. Each value checks itself as it is read, so that an error points at its line.

use serde::Deserialize;
use toml::Spanned;

use super::peak::Peak;
use super::time::Moment;
use super::{DaysOff, PriceSource, Rates};

/// What some models of one provider cost from a given time on.
#[derive(Deserialize, Clone, Debug)]
#[serde(deny_unknown_fields)]
pub struct Price {
    provider: Name,
    models: NonEmpty<Spanned<Name>>,
    from: Option<Moment>,
    input: Amount,
    /// It has no default: most prompt tokens are cache reads, so a guess would decide the bill.
    cache_read: Amount,
    cache_write: Option<Amount>,
    output: Amount,
    peak: Option<Peak>,
}

impl Price {
    pub(super) fn provider(&self) -> &str {
        &self.provider.0
    }

    pub(super) fn models(&self) -> impl Iterator<Item = Spanned<&str>> {
        self.models.0.iter().map(|model| Spanned::new(model.span(), model.get_ref().0.as_str()))
    }

    pub(super) fn start_ms(&self) -> i64 {
        self.from.map_or(i64::MIN, |from| from.0)
    }

    pub(super) fn calendar(&self) -> Option<&Spanned<String>> {
        self.peak.as_ref()?.calendar()
    }

    pub(super) fn rates(&self, time_ms: i64, days_off: &DaysOff) -> Rates {
        let factor = self.peak.as_ref().map_or(1.0, |peak| peak.factor_at(time_ms, days_off));
        Rates {
            input: self.input.0 * factor,
            cache_read: self.cache_read.0 * factor,
            cache_write: self.cache_write.unwrap_or(self.input).0 * factor,
            cache_write_1h: self.cache_write.unwrap_or(self.input).0 * factor,
            output: self.output.0 * factor,
            source: PriceSource::Known,
        }
    }
}

/// A rate or a factor. It has an upper limit so that no cost can reach infinity, which a counter never leaves.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "f64")]
pub(super) struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (0.0..=1e6).contains(&value).then_some(Amount(value)).ok_or("expected a number from 0 to 1000000")
    }
}

/// A list with at least one item.
#[derive(Deserialize, Clone, Debug)]
#[serde(try_from = "Vec<T>")]
pub(super) struct NonEmpty<T>(pub Vec<T>);

impl<T> TryFrom<Vec<T>> for NonEmpty<T> {
    type Error = &'static str;

    fn try_from(items: Vec<T>) -> Result<Self, Self::Error> {
        if items.is_empty() { Err("expected at least one item") } else { Ok(NonEmpty(items)) }
    }
}

/// A provider's or a model's id.
#[derive(Deserialize, Clone, Debug)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        // A pattern would be accepted and then never match.
        if name.is_empty() || name.contains('*') { Err("expected an exact id, without `*`") } else { Ok(Name(name)) }
    }
}
