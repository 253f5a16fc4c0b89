//! Dates and times as the config file spells them.

use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::model::Millis;

pub(super) const DAY: SignedDuration = SignedDuration::from_hours(24);

/// When a price starts, read from a date or a date and time. Without an offset it is in UTC.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "toml::Value")]
pub(super) struct StartTime(pub Millis);

impl TryFrom<toml::Value> for StartTime {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = date_text(value);
        // TOML's grammar goes first, because jiff's also takes zone names, which would be ignored here.
        let time = text.parse::<toml::value::Datetime>().ok().and_then(|written| match written.offset {
            Some(_) => text.parse().ok().map(Timestamp::as_millisecond),
            None => text.parse().ok().map(utc_millis),
        });
        time.map(StartTime).ok_or("expected a date or a time, such as 2027-03-01 or 2027-03-01T16:00:00Z")
    }
}

fn utc_millis(time: DateTime) -> Millis {
    time.duration_since(Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH)).as_millis() as Millis
}

/// A log can hold any number as its time, so one outside jiff's range becomes the nearest that is inside.
pub(super) fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or(if time < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// Returns the text of a value, so that a date means the same with and without quotes.
pub(super) fn date_text(value: toml::Value) -> String {
    match value {
        toml::Value::String(text) => text,
        toml::Value::Datetime(datetime) => datetime.to_string(),
        other => other.to_string(),
    }
}

/// Reads `HH:MM`, up to `24:00`, as the time since midnight.
pub(super) fn parse_time_of_day(text: &str) -> Option<SignedDuration> {
    match text {
        "24:00" => Some(DAY),
        _ => Some(Time::strptime("%H:%M", text).ok()?.duration_since(Time::midnight())),
    }
}
