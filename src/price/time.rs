//! Dates and times as the configuration spells them, turned into plain numbers.

use jiff::civil::{Date, DateTime, date};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

pub(super) const MINUTE_MS: i64 = 60_000;
pub(super) const DAY_MINUTES: i64 = 24 * 60;
const EPOCH: Date = date(1970, 1, 1);

/// Unix milliseconds, read from a date or a date and time. Without an offset it is UTC.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "toml::Value")]
pub(super) struct Moment(pub i64);

impl TryFrom<toml::Value> for Moment {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = date_text(value);
        // TOML's grammar goes first, as jiff's also takes zone names, which would be ignored here.
        let time_ms = text.parse::<toml::value::Datetime>().ok().and_then(|written| match written.offset {
            Some(_) => text.parse().ok().map(Timestamp::as_millisecond),
            None => text.parse::<DateTime>().ok()?.duration_since(EPOCH.into()).as_millis().try_into().ok(),
        });
        time_ms.map(Moment).ok_or("expected a date or a time, such as 2027-03-01 or 2027-03-01T16:00:00Z")
    }
}

/// The text of a value, so that a date means the same with and without quotes.
pub(super) fn date_text(value: toml::Value) -> String {
    match value {
        toml::Value::String(text) => text,
        toml::Value::Datetime(datetime) => datetime.to_string(),
        other => other.to_string(),
    }
}

/// The days from 1 January 1970 to a `YYYY-MM-DD`.
pub(super) fn parse_day(text: &str) -> Option<i64> {
    Some(Date::strptime("%F", text).ok()?.duration_since(EPOCH).as_hours() / 24)
}

/// The year of a day that is counted from 1 January 1970.
pub(super) fn year_of(day: i64) -> i16 {
    EPOCH.saturating_add(SignedDuration::from_secs(day.saturating_mul(DAY_MINUTES * 60))).year()
}

/// The minutes from midnight to an `HH:MM`, up to `24:00`.
pub(super) fn parse_clock(text: &str) -> Option<i64> {
    let two_digits = |text: &str| match *text.as_bytes() {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => Some(i64::from((tens - b'0') * 10 + (ones - b'0'))),
        _ => None,
    };
    let (hour, minute) = text.split_once(':')?;
    let (hour, minute) = (two_digits(hour)?, two_digits(minute)?);
    Some(hour * 60 + minute).filter(|&total| minute < 60 && total <= DAY_MINUTES)
}
