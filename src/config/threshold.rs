//! Where the harness compacts. It does not log that, so this follows its own settings and their defaults.

use serde::Deserialize;

use super::pattern::Pattern;
use crate::fold::{Session, vocabulary};

const DEFAULT_RATIO: f64 = 0.8;
const DEFAULT_HEADROOM_TOKENS: u64 = 65_536;

/// The size at which a session is compacted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Threshold {
    pub tokens: u64,
    pub source: ThresholdSource,
}

vocabulary! {
    /// Whether a threshold is the user's word or the harness's default.
    ThresholdSource { Assumed = "assumed", Configured = "configured" }
}

/// A `[[threshold]]` table.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Fields")]
pub struct ThresholdRule(Fields);

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    provider: Option<Pattern>,
    model: Option<Pattern>,
    tokens: Option<std::num::NonZeroU64>,
    ratio: Option<Ratio>,
    headroom_tokens: Option<u64>,
    auto: Option<bool>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Ratio(f64);

impl TryFrom<f64> for Ratio {
    type Error = &'static str;

    fn try_from(ratio: f64) -> Result<Self, Self::Error> {
        (ratio > 0.0 && ratio <= 1.0).then_some(Self(ratio)).ok_or("a ratio is above 0 and at most 1, such as 0.8")
    }
}

impl TryFrom<Fields> for ThresholdRule {
    type Error = &'static str;

    fn try_from(fields: Fields) -> Result<Self, Self::Error> {
        let by_formula = fields.ratio.is_some() || fields.headroom_tokens.is_some();
        let ways = [fields.tokens.is_some(), by_formula, fields.auto == Some(false)];
        let is_clear = ways.into_iter().filter(|&given| given).count() == 1;
        is_clear
            .then_some(Self(fields))
            .ok_or("give one of: `tokens`; `ratio` and/or `headroom_tokens`; `auto = false`")
    }
}

pub fn of(session: &Session, rules: &[ThresholdRule]) -> Option<Threshold> {
    let route = session.route()?;
    let matches = |pattern: &Option<Pattern>, text: &str| pattern.as_ref().is_none_or(|pattern| pattern.matches(text));
    let mut rules = rules.iter().map(|rule| &rule.0);
    let (rule, source) =
        match rules.find(|rule| matches(&rule.provider, &route.provider) && matches(&rule.model, &route.model)) {
            Some(Fields { auto: Some(false), .. }) => return None,
            Some(rule) => (rule, ThresholdSource::Configured),
            None => (&Fields::default(), ThresholdSource::Assumed),
        };
    if let Some(tokens) = rule.tokens {
        return Some(Threshold { tokens: tokens.get(), source });
    }

    let window = session.window()?;
    let mut tokens = (window as f64 * rule.ratio.map_or(DEFAULT_RATIO, |ratio| ratio.0)) as u64;
    if session.header().threshold_reserves_room() {
        let below_reply = window.saturating_sub(session.max_tokens().unwrap_or(0));
        tokens = tokens.min(below_reply.saturating_sub(rule.headroom_tokens.unwrap_or(DEFAULT_HEADROOM_TOKENS)));
    }
    (tokens > 0).then_some(Threshold { tokens, source })
}
