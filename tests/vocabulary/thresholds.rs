//! Where the harness will compact, and how soon.

use serde_json::{Value, json};

use crate::support::*;

/// A session on DeepSeek's default `maxTokens`.
fn session(version: u32, window: Option<u64>) -> Log {
    let mut log = Log::new("pressed").with("version", version);
    log.request_header(
        json!({"config": {"provider": "deepseek-official", "model": "deepseek-flash", "maxTokens": 256_000}}),
    );
    log.event("request/context", json!({"contextWindow": window})).ask("hello");
    log
}

fn threshold(version: u32, window: Option<u64>, config: &str) -> Value {
    let home = Home::of(&[&session(version, window)]);
    let row = &home.scan(&[&home.config(config)])[0];
    json!([row["threshold"], row["threshold_source"]])
}

#[test]
fn the_assumed_threshold_is_the_default_of_the_release_that_wrote_the_log() {
    for (version, window, expected) in [
        (0, Some(1_000_000), json!([800_000, "assumed"])),
        (3, Some(1001), json!([800, "assumed"])),
        (4, Some(1_000_000), json!([678_464, "assumed"])),
        (4, Some(2_000_000), json!([1_600_000, "assumed"])),
        (4, Some(256_000 + 65_536 + 1), json!([1, "assumed"])),
        (4, Some(256_000 + 65_536), json!([null, null])),
        (3, None, json!([null, null])),
    ] {
        assert_eq!(threshold(version, window, ""), expected, "v{version}, {window:?}");
    }
}

#[test]
fn the_first_configured_rule_that_matches_decides() {
    for (rules, expected) in [
        ("{ratio = 0.5}", json!([500_000, "configured"])),
        ("{ratio = 1}", json!([678_464, "configured"])),
        ("{headroom_tokens = 0}", json!([744_000, "configured"])),
        ("{auto = false}", json!([null, null])),
        (
            "{model = '*-pro', tokens = 1}, {provider = 'deepseek-*', tokens = 2}, {tokens = 3}",
            json!([2, "configured"]),
        ),
        ("{provider = 'gateway', model = 'deepseek-flash', tokens = 1}", json!([678_464, "assumed"])),
    ] {
        assert_eq!(threshold(4, Some(1_000_000), &format!("threshold = [{rules}]")), expected, "{rules}");
    }
}

#[test]
fn pressure_headroom_and_the_forecast_follow_the_harnesss_measure() {
    let mut log = session(4, Some(1_000_000));
    log.call(usage(10_000, 0, 100));
    assert_eq!(Home::of(&[&log]).scan(&[])[0].get("requests_until_compaction"), Some(&Value::Null));
    (2..=5).for_each(|request| _ = log.call(usage(request * 10_000, 0, 100)));
    let home = Home::of(&[log.use_tool("read", 400, false)]);
    let config = home.config("[[threshold]]\ntokens = 101_000");

    // The last prompt, its reply and the result since. Five more requests of 10,000 fall just short of the threshold.
    let expected =
        json!({"trigger_measure": 50_500, "headroom": 50_500, "pressure_ratio": 0.5, "requests_until_compaction": 6});
    assert_fields(&home.scan(&[&config])[0], &expected);
    let scrape = home.serve(&[&config]).scrape();
    assert_eq!(scrape.sums_by("dsh_context_compaction_threshold_tokens", &["source"]), json!({"configured": 101_000}));
    assert_eq!(
        (scrape.sum("dsh_context_pressure_ratio"), scrape.sum("dsh_context_requests_until_compaction")),
        (0.5, 6.0)
    );
}

#[test]
fn the_measure_is_the_estimate_where_usage_is_missing_too_low_or_of_another_header() {
    let measure = |log: &mut Log| Home::of(&[log]).scan(&[])[0]["trigger_measure"].clone();
    let answered = |usage| session(4, Some(1_000_000)).call(usage).clone();
    // `hello` costs 10, and each `ok` 9.
    assert_eq!(measure(answered(usage(5000, 0, 1)).call(Value::Null)), 28);
    assert_eq!(measure(&mut answered(usage(5, 0, 1))), 19);
    assert_eq!(measure(answered(usage(5000, 0, 1)).route("other", "model", 1000)), 19);
}

#[test]
fn what_is_unknown_is_absent_and_counted_as_missing() {
    let scrape = metrics_of(&Home::of(&[session(4, None).call(usage(0, 0, 0))]).path());
    assert_eq!(scrape.sums_by("dsh_missing_values_total", &["value"]), json!({"usage": 1, "window": 1}));
    for name in [
        "dsh_context_window_tokens",
        "dsh_context_projected_tokens",
        "dsh_context_pressure_ratio",
        "dsh_request_prompt_tokens",
        "dsh_session_cost_usd",
    ] {
        assert!(scrape.select(name).is_empty(), "{name}");
    }
}
