//! Times as people type them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::model::Millis;

/// Reads `all`, `now`, a date, a time, or an age such as `7d`. A date or time without an offset is in UTC.
pub fn parse(text: &str) -> Result<Millis, String> {
    let (text, now) = (text.trim().to_lowercase(), Timestamp::now().to_zoned_datetime(TimeZone::UTC));
    let civil = || text.replace('/', "-").parse::<DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
    let age = || text.parse::<Span>().and_then(|age| now.checked_sub(age.abs())).map(|then| then.timestamp());
    let time = match text.as_str() {
        "all" => Ok(Timestamp::UNIX_EPOCH),
        "now" => Ok(now.timestamp()),
        _ => text.parse().or_else(|_| civil()).or_else(|_| age()),
    };
    let expected = "expected a date (2026-09-14), a time (2026-09-14T08:00+08:00), an age (36h, 7d), `now` or `all`";
    time.map(Timestamp::as_millisecond).map_err(|_| expected.into())
}

#[cfg(test)]
mod tests {
    use super::parse;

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
        assert_eq!((parse("now").unwrap() - parse("7d").unwrap() + 1_800_000) / 3_600_000, 7 * 24);
    }

    #[test]
    fn a_date_whose_order_is_ambiguous_is_refused() {
        assert!(parse("01/02/2026").unwrap_err().contains("2026-09-14"));
    }
}
