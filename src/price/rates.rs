//! What tokens cost in one request.

/// USD per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// Prompt tokens that were neither read from the cache nor written to it.
    pub input: f64,
    /// Prompt tokens read from the cache.
    pub cache_read: f64,
    /// Prompt tokens written to the cache for the provider's usual time, such as five minutes.
    pub cache_write: f64,
    /// Prompt tokens written to the cache for one hour.
    pub cache_write_1h: f64,
    /// Output tokens, reasoning included.
    pub output: f64,
    pub source: PriceSource,
}

/// Whether the rates are what the route bills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriceSource {
    /// The route's own price, from the config file, DeepSeek's table or the catalog.
    Known,
    /// The price that the model's maker asks. The route may bill otherwise.
    List,
}
