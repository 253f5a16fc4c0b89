//! What a token cost at the time of a request: the user's prices, DeepSeek's table and a catalog of other providers.

mod calendar;
mod catalog;
mod catalog_format;
mod cost;
mod currency;
mod deepseek;
mod id_pattern;
mod model_name;
mod peak;
mod period;
mod prices;
mod provider;
mod rates;
mod rule;
mod rule_set;
#[cfg(test)]
mod tests;
mod time;
mod value;

pub use calendar::DaysOff;
pub use catalog::Catalog;
pub use cost::Cost;
pub use currency::Currency;
pub use prices::Prices;
pub use rates::PriceSource;
pub use rule::PriceRule;
