//! The config's rules for the compaction threshold: the context size at which the agent compacts a session.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::pattern::Pattern;
use crate::agent::dsh::threshold::{self, Settings};
use crate::model::{Header, Route};

/// The size at which a session is compacted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Threshold {
    pub tokens: u64,
    pub source: ThresholdSource,
}

/// Whether a threshold comes from the config file or from the agent's defaults.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ThresholdSource {
    Assumed,
    Configured,
}

/// What a threshold depends on.
#[derive(Clone, Copy)]
pub struct ThresholdInput<'a> {
    pub header: &'a Header,
    pub route: &'a Route,
    pub window: Option<u64>,
    pub max_output: Option<u64>,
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

impl ThresholdRule {
    pub fn matches(&self, route: &Route) -> bool {
        let matches = |pattern: &Option<Pattern>, text| pattern.as_ref().is_none_or(|pattern| pattern.matches(text));
        matches(&self.0.provider, &route.provider) && matches(&self.0.model, &route.model)
    }
}

pub fn of(input: ThresholdInput, rules: &[ThresholdRule]) -> Option<Threshold> {
    let ThresholdInput { header, route, window, max_output } = input;
    let (rule, source) = match rules.iter().find(|rule| rule.matches(route)).map(|rule| &rule.0) {
        Some(Fields { auto: Some(false), .. }) => return None,
        Some(rule) => (rule, ThresholdSource::Configured),
        None => (&Fields::default(), ThresholdSource::Assumed),
    };
    if let Some(tokens) = rule.tokens {
        return Some(Threshold { tokens: tokens.get(), source });
    }

    let settings = Settings { ratio: rule.ratio.map(|ratio| ratio.0), headroom_tokens: rule.headroom_tokens };
    let tokens = threshold::threshold(settings, header.format, window?, max_output)?;
    Some(Threshold { tokens, source })
}
