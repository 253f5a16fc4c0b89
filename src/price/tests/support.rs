use std::path::Path;

use crate::config::Config;
use crate::model::{Millis, Route};
use crate::price::Prices;
use crate::price::rates::{PriceSource, Rates};

pub const ACME: &str = "[[price]]\nprovider = 'acme'\nmodels = ['m']\ninput = 1\ncache_read = 0.1\noutput = 4\n";
/// A Monday, outside DeepSeek's peak hours.
pub const NOON: &str = "2026-09-14T12:00";

pub fn config_in(folder: &Path, text: &str) -> Result<Config, String> {
    Config::parse(text, folder, |_| false).map_err(|error| error.to_string())
}

pub fn load(text: &str) -> Result<Prices, String> {
    config_in(Path::new(""), text).map(|config| config.prices)
}

pub fn route(provider: &str, model: &str) -> Route {
    Route { provider: provider.into(), model: model.into() }
}

pub fn ms(utc: &str) -> Millis {
    format!("{utc}Z").parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

/// Returns the input rate and its source at `NOON`, for a short prompt.
pub fn input(prices: &Prices, provider: &str, model: &str) -> Option<(f64, PriceSource)> {
    prices.rates(&route(provider, model), ms(NOON), 0).map(|rates| (rates.input, rates.source))
}

pub fn all_five(rates: Option<Rates>) -> [f64; 5] {
    let rates = rates.expect("the route has a price");
    [rates.input, rates.cache_read, rates.cache_write, rates.cache_write_1h, rates.output]
}
