//! Named lists of days that have no peak hours.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Once;

use jiff::civil::Date;
use serde::Deserialize;
use toml::Spanned;

use super::time::date_text;

/// The name of the embedded calendar, which holds China's public holidays.
pub(super) const CHINA: &str = "china";

/// The `[days_off]` table: each calendar's name, with its dates and ranges of dates.
#[derive(Deserialize, Default, Clone, Debug)]
#[serde(transparent)]
pub struct DaysOff(BTreeMap<Spanned<String>, Vec<DateRange>>);

impl DaysOff {
    pub(super) fn names(&self) -> impl Iterator<Item = &Spanned<String>> {
        self.0.keys()
    }

    /// Returns the calendar with this name, joined from all the tables.
    pub(super) fn calendar(tables: &[&DaysOff], name: &str) -> Calendar {
        let ranges = tables.iter().filter_map(|table| table.0.get(name)).flatten();
        Calendar { name: name.to_owned(), ranges: ranges.map(|range| range.0.clone()).collect() }
    }
}

/// The days off of one place.
#[derive(Clone, Debug)]
pub(super) struct Calendar {
    name: String,
    ranges: Vec<RangeInclusive<Date>>,
}

impl Calendar {
    /// The first date in a year that the calendar does not reach brings a warning.
    pub fn contains(&self, date: Date) -> bool {
        static WARNING: Once = Once::new();
        let last_year = self.ranges.iter().map(|range| range.end().year()).max();
        if let Some(last_year) = last_year.filter(|&year| year < date.year()) {
            WARNING.call_once(|| {
                tracing::warn!(
                    "the calendar {:?} ends with {last_year}, so later holidays get peak prices. \
                     Add them under [days_off] in the config file",
                    self.name
                );
            });
        }
        self.ranges.iter().any(|range| range.contains(&date))
    }
}

#[derive(Deserialize, Clone, Debug)]
#[serde(try_from = "toml::Value")]
struct DateRange(RangeInclusive<Date>);

impl TryFrom<toml::Value> for DateRange {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = date_text(value);
        let (first, last) = text.split_once("..").unwrap_or((&text, &text));
        match (Date::strptime("%F", first), Date::strptime("%F", last)) {
            (Ok(first), Ok(last)) if first <= last => Ok(DateRange(first..=last)),
            (Ok(_), Ok(_)) => Err(format!("the range {text} ends before it starts")),
            _ => Err(format!("expected a date or a range such as \"2028-10-01..2028-10-07\", not `{text}`")),
        }
    }
}
