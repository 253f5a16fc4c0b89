//! What a token cost at the time of a request: DeepSeek's embedded list prices, and the user's own.

mod calendar;
mod peak;
mod row;
#[cfg(test)]
mod tests;
mod time;

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

pub use calendar::DaysOff;
pub use row::Price;

/// USD per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// Prompt tokens that were neither read from the cache nor written to it.
    pub input: f64,
    /// Prompt tokens read from the cache.
    pub cache_read: f64,
    /// Prompt tokens written to the cache.
    pub cache_write: f64,
    /// Output tokens, reasoning included.
    pub output: f64,
}

/// Prices and calendars that are each valid but do not fit together.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A peak rule names a calendar that does not exist.
    #[error("a price for {provider} names the calendar {calendar:?}, which is not in [days_off]")]
    UnknownCalendar { provider: String, calendar: String },
    /// No peak rule names the calendar, which is how a misspelt name shows.
    #[error("no price uses the calendar {0:?} in [days_off]; the embedded one is \"china\"")]
    UnusedCalendar(String),
    /// Two of the user's prices for a model start at the same time.
    #[error("two prices for {model} on {provider} have the same `from`")]
    Ambiguous { provider: String, model: String },
}

/// Every known price, ready for look-up.
#[derive(Debug)]
pub struct Prices {
    /// By provider, then model, in order of precedence: the user's before the embedded ones, each newest first.
    histories: HashMap<String, HashMap<String, Vec<Price>>>,
    days_off: DaysOff,
}

/// The part of a configuration file that concerns prices.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PriceFile {
    price: Vec<Price>,
    days_off: DaysOff,
}

impl Prices {
    /// Adds the user's prices and days off to the embedded ones.
    ///
    /// From its date on, a user's price wins over every embedded one for that model, later ones included.
    pub fn new(user: Vec<Price>, mut days_off: DaysOff) -> Result<Prices, Error> {
        let embedded: PriceFile = toml::from_str(include_str!("embedded.toml")).expect("the embedded prices are valid");
        days_off.extend(embedded.days_off);
        check_calendars(user.iter().chain(&embedded.price), &days_off)?;
        check_unambiguous(&user)?;
        let mut prices = Prices { histories: HashMap::default(), days_off };
        prices.add_below(user);
        prices.add_below(embedded.price);
        Ok(prices)
    }

    /// The rates for a request made at `time_ms` (Unix milliseconds), or `None` if it has no known price.
    pub fn rates(&self, provider: &str, model: &str, time_ms: i64) -> Option<Rates> {
        let price = self.histories.get(provider)?.get(model)?.iter().find(|price| price.start_ms() <= time_ms)?;
        Some(price.rates(time_ms, &self.days_off))
    }

    /// Adds prices that apply only where those already added do not.
    fn add_below(&mut self, mut prices: Vec<Price>) {
        prices.sort_by_key(|price| Reverse(price.start_ms()));
        for price in &prices {
            let models = self.histories.entry(price.provider().to_owned()).or_default();
            for model in price.models() {
                models.entry(model.to_owned()).or_default().push(price.clone());
            }
        }
    }
}

fn check_calendars<'a>(prices: impl Iterator<Item = &'a Price>, days_off: &DaysOff) -> Result<(), Error> {
    let used: Vec<_> = prices.filter_map(|price| Some((price.provider(), price.calendar()?))).collect();
    if let Some(&(provider, calendar)) = used.iter().find(|(_, used)| days_off.names().all(|name| name != *used)) {
        return Err(Error::UnknownCalendar { provider: provider.to_owned(), calendar: calendar.to_owned() });
    }
    let unused = days_off.names().find(|name| used.iter().all(|(_, used)| used != name));
    unused.map_or(Ok(()), |name| Err(Error::UnusedCalendar(name.to_owned())))
}

fn check_unambiguous(prices: &[Price]) -> Result<(), Error> {
    let mut seen = HashSet::default();
    for price in prices {
        if let Some(model) = price.models().find(|&model| !seen.insert((price.provider(), model, price.start_ms()))) {
            return Err(Error::Ambiguous { provider: price.provider().to_owned(), model: model.to_owned() });
        }
    }
    Ok(())
}
