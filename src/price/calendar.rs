//! Named lists of days that have no peak hours.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Once;

use serde::Deserialize;
use toml::Spanned;

use super::time::{date_text, parse_day, year_of};

/// The `[days_off]` table: each calendar's name, with its dates and ranges of dates.
#[derive(Deserialize, Default, Clone, Debug)]
#[serde(transparent)]
pub struct DaysOff(BTreeMap<Spanned<String>, Vec<Days>>);

impl DaysOff {
    /// Adds the other's days, joining calendars of the same name.
    pub(super) fn extend(&mut self, other: DaysOff) {
        for (name, days) in other.0 {
            self.0.entry(name).or_default().extend(days);
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Spanned<String>> {
        self.0.keys()
    }

    /// Warns, once, of a day in a year that the calendar does not reach.
    pub(super) fn contains(&self, calendar: &str, day: i64) -> bool {
        static WARNING: Once = Once::new();
        let all = self.0.get(calendar).map_or(&[][..], Vec::as_slice);
        let last = all.iter().map(|days| *days.0.end()).max();
        if let Some(last) = last.filter(|&last| last < day && year_of(last) < year_of(day)) {
            WARNING.call_once(|| {
                tracing::warn!(
                    "the calendar {calendar:?} ends with {}, so later holidays get peak prices. \
                     Add them under [days_off] in the config file",
                    year_of(last)
                );
            });
        }
        all.iter().any(|days| days.0.contains(&day))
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
