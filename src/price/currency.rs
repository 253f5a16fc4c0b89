//! The currency in which people see costs. Prices, metrics and JSON stay in US dollars.

use serde::{Deserialize, Serialize};

const MAX_SYMBOL_CHARS: usize = 8;
const MAX_DECIMALS: u8 = 6;
const DEFAULT_DECIMALS: u8 = 2;

/// The `[currency]` table. The default is the US dollar.
#[derive(Deserialize, Serialize, Clone, Debug, PartialEq)]
#[serde(try_from = "Fields")]
pub struct Currency {
    symbol: String,
    per_usd: f64,
    decimals: u8,
}

impl Currency {
    /// Converts and formats an amount of US dollars. A cost too small to show gives `<$0.01`, so it does not look free.
    pub fn format(&self, usd: f64) -> String {
        self.with_decimals(usd, self.decimals)
    }

    /// The same with two more decimals, for the small cost of one request.
    pub fn format_precisely(&self, usd: f64) -> String {
        self.with_decimals(usd, self.decimals + 2)
    }

    fn with_decimals(&self, usd: f64, decimals: u8) -> String {
        let symbol = &self.symbol;
        let smallest = 0.1_f64.powi(decimals.into());
        let decimals = usize::from(decimals);
        let amount = usd.abs() * self.per_usd;
        let rounds_to_zero = amount < smallest / 2.0;
        if rounds_to_zero && usd > 0.0 {
            return format!("<{symbol}{smallest:.decimals$}");
        }
        let sign = if usd < 0.0 && !rounds_to_zero { "-" } else { "" };
        format!("{sign}{symbol}{amount:.decimals$}")
    }
}

impl Default for Currency {
    fn default() -> Self {
        Self { symbol: "$".into(), per_usd: 1.0, decimals: DEFAULT_DECIMALS }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    symbol: String,
    per_usd: f64,
    decimals: Option<u8>,
}

impl TryFrom<Fields> for Currency {
    type Error = String;

    fn try_from(Fields { symbol, per_usd, decimals }: Fields) -> Result<Self, Self::Error> {
        let decimals = decimals.unwrap_or(DEFAULT_DECIMALS);
        if !(1..=MAX_SYMBOL_CHARS).contains(&symbol.chars().count()) || symbol.contains(char::is_control) {
            return Err(format!("`symbol` needs 1 to {MAX_SYMBOL_CHARS} printable characters, such as \"¥\""));
        }
        if !(per_usd > 0.0 && per_usd <= 1e9) {
            return Err("`per_usd` needs a number above 0 and up to 1000000000, such as 7.1".into());
        }
        if decimals > MAX_DECIMALS {
            return Err(format!("`decimals` needs a number from 0 to {MAX_DECIMALS}"));
        }
        Ok(Self { symbol, per_usd, decimals })
    }
}
