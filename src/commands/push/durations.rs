//! The intervals and timeouts of pushing, as options and variables spell them.

use std::time::Duration;

use anyhow::Context;
use jiff::SignedDuration;

pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);
const MIN: Duration = Duration::from_millis(10);
const MAX: Duration = Duration::from_secs(86_400);

/// Parses an option's value, such as `15s`.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    let duration = duration.filter(|duration| (MIN..=MAX).contains(duration));
    duration.ok_or("expected a duration from 10ms to 24h, such as 15s")
}

/// Parses an OpenTelemetry variable, which holds milliseconds.
pub fn parse_millis(text: &str) -> anyhow::Result<Duration> {
    let millis =
        text.parse().ok().filter(|millis| *millis > 0).context("expected a positive number of milliseconds")?;
    Ok(Duration::from_millis(millis).clamp(MIN, MAX))
}

/// Parses an OpenTelemetry timeout, where 0 means no limit.
pub fn parse_timeout_millis(text: &str) -> anyhow::Result<Duration> {
    if text == "0" { Ok(MAX) } else { parse_millis(text) }
}
