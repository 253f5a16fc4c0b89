//! Numbers and names, short enough for a table.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::agent::dsh::names::bare_id;
use crate::model::Millis;
use crate::price::{Cost, Currency};
use crate::session::Totals;

/// Stands for a figure that is not known.
pub const UNKNOWN: &str = "-";

/// Three significant digits: 950, 12.3k, 678k, 1.20M.
pub fn tokens(count: u64) -> String {
    if count < 1000 {
        return count.to_string();
    }
    let (mut value, mut units) = (count as f64 / 1e3, &["k", "M", "G", "T"][..]);
    while value >= 999.5 && units.len() > 1 {
        (value, units) = (value / 1e3, &units[1..]);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}{}", units[0])
}

/// A change in tokens: +1.20k, -950.
pub fn signed(change: i64) -> String {
    format!("{}{}", if change < 0 { '-' } else { '+' }, tokens(change.unsigned_abs()))
}

pub fn known_tokens(count: Option<u64>) -> String {
    count.map_or(UNKNOWN.into(), tokens)
}

/// The sum of a cost's two parts, with `≈` if it holds a list price.
pub fn cost(cost: Cost, currency: &Currency) -> String {
    marked(cost, |usd| currency.format(usd))
}

/// The same for one request, with more decimals.
pub fn request_cost(cost: Cost, currency: &Currency) -> String {
    marked(cost, |usd| currency.format_precisely(usd))
}

fn marked(cost: Cost, format: impl Fn(f64) -> String) -> String {
    let mark = if cost.list.is_some() { "≈" } else { "" };
    cost.total().map_or(UNKNOWN.into(), |usd| format!("{mark}{}", format(usd)))
}

/// The cost of many calls, with `+` if it leaves out tokens that have no price at all.
pub fn total_cost(totals: &Totals, currency: &Currency) -> String {
    let is_short = totals.uncosted_tokens > 0 && totals.cost.total().is_some();
    cost(totals.cost, currency) + if is_short { "+" } else { "" }
}

pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if whole == 0 => UNKNOWN.into(),
        share if part > 0 && share < 1.0 => "<1%".into(),
        share => format!("{share:.0}%"),
    }
}

pub fn age(time: Millis, now: Millis) -> String {
    match (now - time).max(0) / 1000 {
        ..60 => "just now".into(),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// A time in this zone, by a `strftime` pattern.
pub fn time(time: Millis, zone: &TimeZone, pattern: &str) -> String {
    Timestamp::from_millisecond(time)
        .map_or(UNKNOWN.into(), |time| time.to_zoned_datetime(zone.clone()).strftime(pattern).to_string())
}

const SHORT_ID_DIGITS: usize = 8;

/// Enough of an id to tell it from others: the start of its UUID, if that is all it has.
pub fn short_id(id: &str) -> &str {
    let bare = bare_id(id);
    if bare.len() == 36 && bare.as_bytes()[SHORT_ID_DIGITS] == b'-' { &bare[..SHORT_ID_DIGITS] } else { id }
}

/// Whether [`short_id`] could have made this name from a UUID.
pub fn is_short_id(name: &str) -> bool {
    name.len() == SHORT_ID_DIGITS && name.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// "1 log", "2 logs".
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn tokens_keep_three_digits_across_each_boundary() {
        let shown = [999, 1000, 9_996, 99_960, 678_464, 999_499, 999_500, 1_200_000_000].map(super::tokens);
        assert_eq!(shown, ["999", "1.00k", "10.0k", "100k", "678k", "999k", "1.00M", "1.20G"]);
    }
}
