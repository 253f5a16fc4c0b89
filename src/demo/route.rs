//! The models that sessions talk to.

use super::time::{HOUR, MINUTE};

/// A model at a provider, with its limits and its speed.
#[derive(PartialEq)]
pub struct Route {
    pub provider: &'static str,
    pub model: &'static str,
    pub window: u64,
    pub max_tokens: u64,
    pub ms_per_token: u64,
    /// How long an unused prefix stays cached.
    pub cache_life_ms: i64,
    /// Whether new prompt tokens are reported as cache writes, not as plain input.
    pub reports_cache_writes: bool,
}

pub const FLASH: Route = Route {
    provider: "deepseek-official",
    model: "deepseek-flash",
    window: 1_000_000,
    max_tokens: 256_000,
    ms_per_token: 6,
    cache_life_ms: HOUR / 2,
    reports_cache_writes: false,
};

pub const PRO: Route = Route { model: "deepseek-v4-pro", ms_per_token: 11, ..FLASH };

/// A reseller of the same model. It has only a list price.
pub const RESELLER: Route = Route { provider: "reseller", ..PRO };

/// A third party's route, which no price list knows.
pub const GATEWAY: Route = Route {
    provider: "gateway",
    model: "coder-large",
    window: 262_144,
    max_tokens: 32_768,
    ms_per_token: 14,
    cache_life_ms: 5 * MINUTE,
    reports_cache_writes: true,
};

impl Route {
    /// Where the harness compacts by default.
    pub fn threshold(&self) -> u64 {
        (self.window * 8 / 10).min(self.window - self.max_tokens - 65_536)
    }

    /// The recent tokens that a compaction keeps.
    pub fn kept_tokens(&self) -> u64 {
        (self.window - self.max_tokens) * 16 / 100
    }

    /// The `provider` and `model` members of a JSON object.
    pub fn json_members(&self) -> String {
        format!(r#""provider":"{}","model":"{}""#, self.provider, self.model)
    }
}
