//! Parses the times that options take.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::model::Millis;

const EXPECTED: &str =
    "expected a date (2026-09-14), a time (2026-09-14T08:00+08:00), an age (36h, 7d), `now` or `all`";

/// Parses `all`, `now`, a date, a time, or an age such as `7d`. A date or time without an offset is in UTC.
pub fn parse(text: &str) -> Result<Millis, String> {
    parse_at(text, Timestamp::now())
}

fn parse_at(text: &str, now: Timestamp) -> Result<Millis, String> {
    let time = match text.trim().to_lowercase().as_str() {
        "all" => Ok(Timestamp::UNIX_EPOCH),
        "now" => Ok(now),
        text => text.parse().or_else(|_| parse_utc(text)).or_else(|_| parse_age(text, now)),
    };
    time.map(Timestamp::as_millisecond).map_err(|_| EXPECTED.into())
}

fn parse_utc(text: &str) -> Result<Timestamp, jiff::Error> {
    TimeZone::UTC.to_timestamp(text.replace('/', "-").parse::<DateTime>()?)
}

fn parse_age(text: &str, now: Timestamp) -> Result<Timestamp, jiff::Error> {
    let age = text.parse::<Span>()?.abs();
    Ok(now.to_zoned_datetime(TimeZone::UTC).checked_sub(age)?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::{parse, parse_at};

    #[test]
    fn common_spellings_mean_the_same_instant() {
        for text in [
            "2026-09-14",
            "2026/09/14",
            "20260914",
            " 2026-09-14 00:00",
            "2026-09-14t00:00:00Z",
            "2026-09-14T08:00+08:00",
        ] {
            assert_eq!(parse(text), Ok(1_789_344_000_000), "{text}");
        }
        assert_eq!(parse("ALL"), Ok(0));
    }

    #[test]
    fn an_age_counts_back_from_now() {
        let now = "2026-09-14T00:00Z".parse().unwrap();
        for (age, time) in [("now", "2026-09-14"), ("7d", "2026-09-07"), ("36h", "2026-09-12T12:00")] {
            assert_eq!(parse_at(age, now), parse(time), "{age}");
        }
    }

    #[test]
    fn a_date_whose_order_is_ambiguous_is_refused() {
        assert!(parse("01/02/2026").unwrap_err().contains("2026-09-14"));
    }
}
