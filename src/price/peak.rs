//! The hours in which a price is multiplied.

use serde::Deserialize;
use toml::Spanned;

use super::DaysOff;
use super::row::{Amount, NonEmpty};
use super::time::{DAY_MINUTES, MINUTE_MS, parse_clock};

/// The `peak` table of a price.
#[derive(Deserialize, Clone, Debug)]
#[serde(deny_unknown_fields)]
pub(super) struct Peak {
    hours: NonEmpty<Hours>,
    factor: Amount,
    weekdays: Option<NonEmpty<Weekday>>,
    days_off: Option<Spanned<String>>,
    day_offset: Option<DayOffset>,
}

impl Peak {
    pub fn calendar(&self) -> Option<&Spanned<String>> {
        self.days_off.as_ref()
    }

    /// The rule's factor at a peak time, else 1.
    pub fn factor_at(&self, time_ms: i64, days_off: &DaysOff) -> f64 {
        // In minutes, no time is close enough to the end of `i64` for the offset to overflow it.
        let minute = time_ms.div_euclid(MINUTE_MS);
        let calendar = self.calendar().map(|name| name.get_ref().as_str());
        let offset = self.day_offset.unwrap_or(DayOffset(if calendar == Some("china") { 8 * 60 } else { 0 }));
        let day = (minute + offset.0).div_euclid(DAY_MINUTES);
        let is_peak = self.hours.0.iter().any(|hours| hours.contains(minute.rem_euclid(DAY_MINUTES)))
            && self.weekdays.as_ref().is_none_or(|weekdays| weekdays.0.iter().any(|weekday| weekday.is(day)))
            && calendar.is_none_or(|calendar| !days_off.contains(calendar, day));
        if is_peak { self.factor.0 } else { 1.0 }
    }
}

/// Minutes of the UTC day, without the end. An end before the start is on the next day.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "String")]
struct Hours {
    start: i64,
    end: i64,
}

impl Hours {
    fn contains(self, minute: i64) -> bool {
        if self.start < self.end {
            self.start <= minute && minute < self.end
        } else {
            self.start <= minute || minute < self.end
        }
    }
}

impl TryFrom<String> for Hours {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.split_once('-')
            .and_then(|(start, end)| Some(Hours { start: parse_clock(start)?, end: parse_clock(end)? }))
            .filter(|hours| hours.start != hours.end && hours.start < DAY_MINUTES)
            .ok_or("expected two different times of day, such as \"01:00-04:00\"")
    }
}

#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(rename_all = "lowercase")]
enum Weekday {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl Weekday {
    fn is(self, day: i64) -> bool {
        // Day 0, 1 January 1970, was a Thursday.
        (day + Weekday::Thu as i64).rem_euclid(7) == self as i64
    }
}

/// Minutes east of UTC of the place whose weekdays and dates the rule means.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "String")]
struct DayOffset(i64);

impl TryFrom<String> for DayOffset {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let minutes = match text.split_at_checked(1) {
            Some(("+", clock)) => parse_clock(clock),
            Some(("-", clock)) => parse_clock(clock).map(|minutes| -minutes),
            _ => None,
        };
        minutes.map(DayOffset).ok_or("expected an offset from UTC, such as \"+08:00\"")
    }
}
