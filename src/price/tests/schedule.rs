//! Prices that depend on the date, the hour and the calendar.

use super::support::*;
use crate::price::rates::{PriceSource, Rates};

const DEEPSEEK: &str = "deepseek-official";
const FLASH: &str = "deepseek-v4-flash";

/// Checks what a million uncached input tokens cost at each UTC time.
#[track_caller]
fn assert_input(config: &str, provider: &str, model: &str, expected: &[(&str, f64)]) {
    let prices = load(config).unwrap();
    for &(time, usd) in expected {
        assert_eq!(prices.rates(&route(provider, model), ms(time), 0).map(|rates| rates.input), Some(usd), "at {time}");
    }
}

#[track_caller]
fn assert_flash(expected: &[(&str, f64)]) {
    assert_input("", DEEPSEEK, FLASH, expected);
}

#[test]
fn each_date_has_its_own_price() {
    assert_flash(&[("2026-08-10T02:00", 0.14), ("2026-08-17T02:00", 0.44), ("2026-09-14T02:00", 0.30)]);
    assert_flash(&[("2026-09-10T03:59:59.999", 0.44), ("2026-09-10T04:00", 0.15)]);
}

#[test]
fn the_time_of_the_request_decides_the_peak() {
    assert_flash(&[("2026-09-14T03:59:59", 0.30), ("2026-09-14T04:00:00", 0.15)]);
    assert_flash(&[("2026-09-14T00:59:59.999", 0.15), ("2026-09-14T01:00", 0.30)]);
    assert_flash(&[("2026-09-14T06:00", 0.30), ("2026-09-14T10:00", 0.15)]);
}

#[test]
fn days_off_are_off_peak() {
    assert_flash(&[("2026-08-22T02:00", 0.44), ("2026-08-29T02:00", 0.22), ("2026-10-01T02:00", 0.15)]);
    assert_flash(&[("2026-10-07T02:00", 0.15), ("2026-10-08T02:00", 0.30), ("2026-10-09T02:00", 0.30)]);
    assert_flash(&[("2027-02-04T02:00", 0.30), ("2027-02-05T02:00", 0.15), ("2027-06-09T02:00", 0.15)]);
}

#[test]
fn an_unknown_model_has_no_price() {
    let prices = load("").unwrap();
    assert_eq!(prices.rates(&route(DEEPSEEK, "deepseek-v9"), ms("2026-09-14T02:00"), 0), None);
}

#[test]
fn the_peak_doubles_every_rate_and_cache_writes_cost_a_miss() {
    let rates = |model| load("").unwrap().rates(&route(DEEPSEEK, model), ms("2026-09-14T02:00"), 0).unwrap();
    assert_eq!(
        rates("deepseek-flash"),
        Rates {
            input: 0.3,
            cache_read: 0.006,
            cache_write: 0.3,
            cache_write_1h: 0.3,
            output: 1.2,
            source: PriceSource::Known
        }
    );
    assert_eq!(
        rates("deepseek-v4-pro"),
        Rates {
            input: 1.32,
            cache_read: 0.044,
            cache_write: 1.32,
            cache_write_1h: 1.32,
            output: 3.96,
            source: PriceSource::Known
        }
    );
}

#[test]
fn the_rate_of_cache_writes_defaults_to_the_input_rate() {
    let rates = |more| load(&format!("{ACME}{more}")).unwrap().rates(&route("acme", "m"), 0, 0).unwrap();
    assert_eq!(
        rates(""),
        Rates {
            input: 1.0,
            cache_read: 0.1,
            cache_write: 1.0,
            cache_write_1h: 1.0,
            output: 4.0,
            source: PriceSource::Known
        }
    );
    assert_eq!(
        rates("cache_write = 2"),
        Rates {
            input: 1.0,
            cache_read: 0.1,
            cache_write: 2.0,
            cache_write_1h: 2.0,
            output: 4.0,
            source: PriceSource::Known
        }
    );
}

#[test]
fn user_prices_win_from_their_date_on() {
    let price = |from, input| {
        format!(
            "[[price]]\nprovider='{DEEPSEEK}'\nmodels=['{FLASH}']\nfrom={from}\ninput={input}\ncache_read=0\noutput=1\n"
        )
    };
    let config = price("2026-09-01", 5) + &price("2026-12-01", 7) + &price("2026-11-01", 6);
    let expected =
        [("2026-08-31T23:59", 0.22), ("2026-09-14T02:00", 5.0), ("2026-11-01T00:00", 6.0), ("2027-01-01T00:00", 7.0)];
    assert_input(&config, DEEPSEEK, FLASH, &expected);
    assert_input(&config, DEEPSEEK, "deepseek-flash", &[("2026-09-14T02:00", 0.30)]);
}

#[test]
fn from_takes_dates_and_times_with_or_without_quotes() {
    let start = ms("2027-03-01T00:00");
    for from in ["2027-03-01", "2027-03-01T00:00:00Z", "2027-03-01 00:00:00", "2027-03-01T08:00+08:00"] {
        for quote in ["", "'"] {
            let prices = load(&format!("{ACME}from = {quote}{from}{quote}")).unwrap();
            assert!(prices.rates(&route("acme", "m"), start - 1, 0).is_none(), "{from}");
            assert!(prices.rates(&route("acme", "m"), start, 0).is_some(), "{from}");
        }
    }
}

#[test]
fn users_extend_the_embedded_calendar() {
    let config = "[days_off]\nchina = [2028-01-03, '2028-01-25..2028-01-27']";
    let expected =
        [("2026-10-01T02:00", 0.15), ("2028-01-03T02:00", 0.15), ("2028-01-27T02:00", 0.15), ("2028-01-28T02:00", 0.3)];
    assert_input(config, DEEPSEEK, FLASH, &expected);
}

#[test]
fn hours_can_cross_midnight() {
    let config = format!("{ACME}peak = {{ hours = ['22:30-02:00'], factor = 0.5 }}");
    let expected =
        [("2027-03-01T22:29", 1.0), ("2027-03-01T22:30", 0.5), ("2027-03-02T01:59", 0.5), ("2027-03-02T02:00", 1.0)];
    assert_input(&config, "acme", "m", &expected);
}

#[test]
fn days_begin_at_the_rules_offset() {
    let config = |days| format!("{ACME}[price.peak]\nhours = ['00:00-24:00']\nfactor = 3\n{days}");
    let holiday = config("days_off = 'china'");
    assert_input(&holiday, "acme", "m", &[("2026-09-30T15:59", 3.0), ("2026-09-30T16:00", 1.0)]);
    let in_utc = config("days_off = 'china'\nday_offset = '+00:00'");
    assert_input(&in_utc, "acme", "m", &[("2026-09-30T23:59", 3.0), ("2026-10-01T00:00", 1.0)]);
    let monday = config("weekdays = ['mon']\nday_offset = '-05:00'");
    assert_input(&monday, "acme", "m", &[("2027-03-01T04:59", 1.0), ("2027-03-01T05:00", 3.0)]);
}

#[test]
fn any_time_is_safe() {
    let prices =
        load(&format!("{ACME}peak = {{ hours = ['00:00-24:00'], factor = 2, day_offset = '-24:00' }}")).unwrap();
    for time_ms in [i64::MIN, -1, 0, i64::MAX] {
        assert!(prices.rates(&route(DEEPSEEK, FLASH), time_ms, 0).is_some());
        assert_eq!(prices.rates(&route("acme", "m"), time_ms, 0).unwrap().input, 2.0);
    }
}

#[test]
fn a_bad_value_is_reported_with_its_line() {
    for (line, message) in [
        ("cache_write = -1", "from 0 to"),
        ("cache_write = nan", "from 0 to"),
        ("cache_write = inf", "from 0 to"),
        ("cached = 1", "unknown field"),
        ("from = 'soon'", "expected a date"),
        ("from = 20270301", "expected a date"),
        ("from = 16:00:00", "expected a date"),
        ("from = '2027-02-30'", "expected a date"),
        ("from = '2027-03-01T00:00[Asia/Shanghai]'", "expected a date"),
        ("peak.hours = []", "at least one"),
        ("peak.hours = ['1-4']", "times of day"),
        ("peak.hours = ['01:00-24:01']", "times of day"),
        ("peak.hours = ['01:60-04:00']", "times of day"),
        ("peak.hours = ['04:00-04:00']", "times of day"),
        ("peak.factor = -2", "from 0 to"),
        ("peak.weekdays = ['monday']", "unknown variant"),
        ("peak.day_offset = '8'", "offset from UTC"),
        ("[[price]]\nmodels = []", "at least one"),
        ("[[price]]\nmodels = ['gpt-**']", "expected an id"),
        ("[[price]]\nprovider = ''", "expected an id"),
        ("[[price]]\nlike = 'openai/gpt-*'", "without `*`"),
        ("[[price]]\nfactor = -1", "from 0 to"),
        ("tiers = [{ above = 5, input = 1, output = 1 }]", "missing field `cache_read`"),
        ("[days_off]\nchina = ['2028-02-02..2028-02-01']", "ends before"),
        ("[days_off]\nchina = [2028-02-01T00:00:00Z]", "expected a date"),
    ] {
        let config = format!("{ACME}{line}");
        let error = load(&config).expect_err(line);
        assert!(error.contains(&format!("line {},", config.lines().count())) && error.contains(message), "{error}");
    }
}

#[test]
fn a_calendar_of_the_users_own_has_its_days_in_utc() {
    let config = format!(
        "{ACME}peak = {{ hours = ['00:00-24:00'], factor = 2, days_off = 'us' }}\n[days_off]\nus = [2027-07-05]"
    );
    assert_input(&config, "acme", "m", &[("2027-07-04T23:59", 2.0), ("2027-07-05T00:00", 1.0)]);
}
