//! What a token cost at the time of a request: DeepSeek's embedded list prices, and the user's own.

mod calendar;
mod peak;
mod rates;
mod row;
#[cfg(test)]
mod tests;
mod time;

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use toml::Spanned;

pub use calendar::DaysOff;
pub use rates::{PriceSource, Rates};
pub use row::Price;

use crate::model::{Millis, Route};

/// Prices and calendars that are each valid but do not fit together, with the place in the user's file.
pub type Error = Spanned<String>;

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
    pub fn rates(&self, route: &Route, time: Millis, _prompt_tokens: u64) -> Option<Rates> {
        let (provider, model, time_ms) = (&*route.provider, &*route.model, time);
        let price = self.histories.get(provider)?.get(model)?.iter().find(|price| price.start_ms() <= time_ms)?;
        Some(price.rates(time_ms, &self.days_off))
    }

    /// Adds prices that apply only where those already added do not.
    fn add_below(&mut self, mut prices: Vec<Price>) {
        prices.sort_by_key(|price| Reverse(price.start_ms()));
        for price in &prices {
            let models = self.histories.entry(price.provider().to_owned()).or_default();
            for model in price.models() {
                models.entry(model.into_inner().to_owned()).or_default().push(price.clone());
            }
        }
    }
}

fn check_calendars<'a>(prices: impl Iterator<Item = &'a Price>, days_off: &DaysOff) -> Result<(), Error> {
    let used: Vec<_> = prices.filter_map(Price::calendar).collect();
    if let Some(name) = used.iter().find(|&&used| days_off.names().all(|name| name != used)) {
        return Err(Error::new(name.span(), format!("the calendar {:?} is not in [days_off]", name.get_ref())));
    }
    // This is how a misspelt name shows.
    days_off.names().find(|name| !used.contains(name)).map_or(Ok(()), |name| {
        let problem = format!("no price uses the calendar {:?}; the embedded one is \"china\"", name.get_ref());
        Err(Error::new(name.span(), problem))
    })
}

fn check_unambiguous(prices: &[Price]) -> Result<(), Error> {
    let mut seen = HashSet::default();
    for price in prices {
        let provider = price.provider();
        if let Some(model) = price.models().find(|model| !seen.insert((provider, *model.get_ref(), price.start_ms()))) {
            let problem = format!("an earlier price for {} on {provider} has the same `from`", model.get_ref());
            return Err(Error::new(model.span(), problem));
        }
    }
    Ok(())
}
