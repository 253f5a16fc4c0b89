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

impl Rates {
    /// Makes known rates. By default, a cache write costs as much as input, and a one-hour write like any other.
    pub(super) fn new(
        input: f64,
        cache_read: f64,
        cache_write: Option<f64>,
        cache_write_1h: Option<f64>,
        output: f64,
    ) -> Self {
        let cache_write = cache_write.unwrap_or(input);
        let cache_write_1h = cache_write_1h.unwrap_or(cache_write);
        Self { input, cache_read, cache_write, cache_write_1h, output, source: PriceSource::Known }
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self {
            input: self.input * factor,
            cache_read: self.cache_read * factor,
            cache_write: self.cache_write * factor,
            cache_write_1h: self.cache_write_1h * factor,
            output: self.output * factor,
            source: self.source,
        }
    }
}
