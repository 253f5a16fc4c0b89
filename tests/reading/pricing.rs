//! A million uncached input tokens on Flash cost what the price list said at the time of the call.

use serde_json::{Value, json};

use crate::support::*;

fn scanned(provider: &str, time: &str) -> Value {
    let time = format!("2026-{time}Z").parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let mut log = Log::at("priced", time);
    log.route(provider, "deepseek-v4-flash", 2_000_000).ask("hello").call(usage(1_000_000, 0, 0));
    log.events.iter_mut().for_each(|event| event["time"] = time.into());
    Home::of(&[&log]).scan(&[]).remove(0)
}

#[track_caller]
fn assert_costs(calls: &[(&str, f64)]) {
    for (time, cost) in calls {
        println!("{time}");
        assert_close(scanned("deepseek-official", time)["cost_usd"].as_f64().unwrap(), *cost);
    }
}

#[test]
fn each_date_has_its_own_price() {
    assert_costs(&[("08-10T02:00", 0.14), ("08-17T02:00", 0.44), ("09-14T02:00", 0.30)]);
}

#[test]
fn the_calls_own_clock_decides_the_peak() {
    assert_costs(&[("09-14T03:59:59", 0.30), ("09-14T03:59:59.999", 0.30), ("09-14T04:00:00", 0.15)]);
}

#[test]
fn days_off_are_off_peak_once_that_rule_holds() {
    assert_costs(&[("08-22T02:00", 0.44), ("08-29T02:00", 0.22), ("10-01T02:00", 0.15)]);
}

#[test]
fn another_route_to_the_same_model_has_no_price() {
    let row = scanned("subscription", "09-14T02:00");
    assert_fields(&row, &json!({"cost_usd": null, "unpriced_tokens": 1_000_000}));
    assert_eq!(row["usage"]["input"], 1_000_000);
}

#[test]
fn peak_prices_past_the_end_of_their_calendar_bring_one_warning() {
    const CONFIG: &str = "days_off.own = [2020-05-01]
        [[price]]\nprovider = 'p'\nmodels = ['m']\ninput = 1\ncache_read = 0\noutput = 1
        peak = { hours = ['00:00-24:00'], factor = 2, days_off = 'own' }";
    for (time, warnings) in [("2020-12-31T23:00Z", 0), ("2021-01-01T00:00Z", 1)] {
        let mut log = Log::at("priced", time.parse::<jiff::Timestamp>().unwrap().as_millisecond());
        log.route("p", "m", 1000).ask("hello").call(usage(1, 0, 0)).call(usage(1, 0, 0));
        let home = Home::of(&[&log]);
        let messages = String::from_utf8(home.try_scan(&[&home.config(CONFIG)]).stderr).unwrap();
        assert_eq!(messages.matches(r#"the calendar "own" ends with 2020"#).count(), warnings, "{messages}");
    }
}
