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
fn another_route_to_the_same_model_has_only_a_list_price() {
    let row = scanned("subscription", "09-14T02:00");
    assert_fields(&row, &json!({"cost_usd": null, "unpriced_tokens": 1_000_000}));
    assert_close(row["list_cost_usd"].as_f64().unwrap(), 0.30);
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

#[test]
fn a_break_costs_its_lost_tokens_at_the_rate_they_were_sent_again() {
    const OWN: &str =
        "price = [{provider = 'own', models = ['*'], input = 10, cache_read = 1, cache_write = 13, output = 0}]";
    // The second case repeats its input count as cache writes, so it has written nothing.
    for (provider, input, written, field, rate) in [
        ("own", 1, 100_000, "cost_usd", 13.0 - 1.0),
        ("own", 100_000, 100_000, "cost_usd", 10.0 - 1.0),
        ("relay", 100_000, 0, "list_cost_usd", 0.14 - 0.0028),
    ] {
        let mut log = Log::at("broken", "2026-08-10T02:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond());
        log.route(provider, "deepseek-v4-flash", 1_000_000).ask("hello").call(usage(100_000, 0, 0));
        log.call(usage(0, 100_000, 0))
            .call(json!({"inputTokens": input, "cacheWriteTokens": written, "outputTokens": 0}));
        let home = Home::of(&[&log]);
        let config = home.config(OWN);

        let lost = home.scan(&[&config, "--requests"]).remove(2)["cache_break"].take();
        let expected = lost["lost_tokens"].as_f64().unwrap() * rate / 1e6;
        assert_close(lost[field].as_f64().unwrap(), expected);
        for flags in ["--all", "--by=project"] {
            let group = home.scan(&[&config, flags]).remove(0)["cache_breaks_by_route"][0].take();
            assert_fields(
                &group,
                &json!({"cause": lost["cause"], "provider": provider, "count": 1, field: lost[field]}),
            );
        }
        let scrape = home.serve(&[&config]).scrape();
        assert_close(scrape.sum(&format!("dsh_cache_break_{field}_total")), expected);
    }
}
