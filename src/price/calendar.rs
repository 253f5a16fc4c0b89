//! Named lists of days that have no peak hours.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Deserialize;

use super::time::{date_text, parse_day};

/// The `[days_off]` table: each calendar's name, with its dates and ranges of dates.
#[derive(Deserialize, Default, Clone, Debug)]
#[serde(transparent)]
pub struct DaysOff(BTreeMap<String, Vec<Days>>);

impl DaysOff {
    /// Adds the other's days, joining calendars of the same name.
    pub(super) fn extend(&mut self, other: DaysOff) {
        for (name, days) in other.0 {
            self.0.entry(name).or_default().extend(days);
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn contains(&self, calendar: &str, day: i64) -> bool {
        self.0.get(calendar).is_some_and(|all| all.iter().any(|days| days.0.contains(&day)))
    }
}

/// Consecutive days, counted from 1 January 1970.
#[derive(Deserialize, Clone, Debug)]
#[serde(try_from = "toml::Value")]
struct Days(RangeInclusive<i64>);

impl TryFrom<toml::Value> for Days {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = date_text(value);
        let (first, last) = text.split_once("..").unwrap_or((&text, &text));
        match (parse_day(first), parse_day(last)) {
            (Some(first), Some(last)) if first <= last => Ok(Days(first..=last)),
            (Some(_), Some(_)) => Err(format!("the range {text} ends before it starts")),
            _ => Err(format!("expected a date or a range such as \"2028-10-01..2028-10-07\", not `{text}`")),
        }
    }
}
