//! The hours in which a price is multiplied.

use jiff::SignedDuration;
use jiff::civil::{Time, Weekday};
use jiff::tz::Offset;
use serde::Deserialize;
use toml::Spanned;

use super::calendar::{CHINA, Calendar, DaysOff};
use super::time::{DAY, parse_time_of_day, timestamp};
use super::value::{Amount, NonEmpty};
use crate::model::Millis;

const CHINA_OFFSET: Offset = Offset::constant(8);

/// The `peak` table of a price.
#[derive(Deserialize, Clone, Debug)]
#[serde(deny_unknown_fields)]
pub(super) struct Peak {
    hours: NonEmpty<Hours>,
    factor: Amount,
    weekdays: Option<NonEmpty<PeakDay>>,
    days_off: Option<Spanned<String>>,
    day_offset: Option<DayOffset>,
    /// The calendar that `days_off` names, once `load_calendar` has found it.
    #[serde(skip)]
    calendar: Option<Calendar>,
}

impl Peak {
    pub fn calendar_name(&self) -> Option<&Spanned<String>> {
        self.days_off.as_ref()
    }

    pub fn load_calendar(&mut self, tables: &[&DaysOff]) {
        self.calendar = self.calendar_name().map(|name| DaysOff::calendar(tables, name.get_ref()));
    }

    /// Returns the rule's factor at a peak time, and 1 at any other.
    pub fn factor_at(&self, time: Millis) -> f64 {
        let time = timestamp(time);
        let time_of_day = Offset::UTC.to_datetime(time).time();
        let date = self.day_offset().to_datetime(time).date();
        let is_peak = self.hours.0.iter().any(|hours| hours.contains(time_of_day))
            && self.weekdays.as_ref().is_none_or(|days| days.0.iter().any(|day| day.weekday() == date.weekday()))
            && self.calendar.as_ref().is_none_or(|calendar| !calendar.contains(date));
        if is_peak { self.factor.0 } else { 1.0 }
    }

    fn day_offset(&self) -> Offset {
        match (self.day_offset, self.calendar_name()) {
            (Some(offset), _) => offset.0,
            (None, Some(name)) if name.get_ref() == CHINA => CHINA_OFFSET,
            (None, _) => Offset::UTC,
        }
    }
}

/// A part of the UTC day, as times since midnight, without the end. An end before the start is on the next day.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "String")]
struct Hours {
    start: SignedDuration,
    end: SignedDuration,
}

impl Hours {
    fn contains(self, time: Time) -> bool {
        let time = time.duration_since(Time::midnight());
        if self.start < self.end {
            self.start <= time && time < self.end
        } else {
            self.start <= time || time < self.end
        }
    }
}

impl TryFrom<String> for Hours {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.split_once('-')
            .and_then(|(start, end)| Some(Hours { start: parse_time_of_day(start)?, end: parse_time_of_day(end)? }))
            .filter(|hours| hours.start != hours.end && hours.start < DAY)
            .ok_or("expected two different times of day, such as \"01:00-04:00\"")
    }
}

/// A day of the week, as the config file spells it.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(rename_all = "lowercase")]
enum PeakDay {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl PeakDay {
    fn weekday(self) -> Weekday {
        Weekday::Monday.wrapping_add(self as i64)
    }
}

/// The offset from UTC of the place whose weekdays and dates the rule means.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "String")]
struct DayOffset(Offset);

impl TryFrom<String> for DayOffset {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let duration = match text.split_at_checked(1) {
            Some(("+", time)) => parse_time_of_day(time),
            Some(("-", time)) => parse_time_of_day(time).map(|duration| -duration),
            _ => None,
        };
        let offset = duration.and_then(|duration| Offset::try_from(duration).ok());
        offset.map(DayOffset).ok_or("expected an offset from UTC, such as \"+08:00\"")
    }
}
