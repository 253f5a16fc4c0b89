//! What calls cost, and how far the estimate is from the provider's count.

use serde_json::{Value, json};

use crate::support::*;
use crate::writing::millis;

const TYPES: [&str; 4] = ["input", "cache_read", "cache_write", "output"];

/// The rates differ, so that no two types can be mixed up unnoticed.
const PRICES: &str = "price = [
    {provider = 'gateway', models = ['deepseek-v4-pro'], input = 1, cache_read = 2, cache_write = 3, output = 4},
    {provider = 'deepseek-official', models = ['deepseek-flash'], from = 2026-12-01, input = 1, cache_read = 2, cache_write = 3, output = 4},
]";

#[test]
fn replies_failed_attempts_and_summaries_all_cost() {
    let home = Home::absent();
    for folder in ["v4/errors", "v4/compaction"].map(recording) {
        let (rows, expected) = (scan_json(&folder, &[&home.config(PRICES)]), expected_rows(&folder, "sessions"));
        let tokens = |kind| {
            column_sum(&expected, &format!("/usage/{kind}")) + column_sum(&expected, &format!("/summary_usage/{kind}"))
        };
        let cost: f64 = TYPES.into_iter().zip([1.0, 2.0, 3.0, 4.0]).map(|(kind, rate)| tokens(kind) * rate / 1e6).sum();
        assert_close(column_sum(&rows, "/cost_usd"), cost);
        assert_eq!(column_sum(&rows, "/unpriced_tokens"), 0.0);
    }
}

#[test]
fn a_model_without_a_price_adds_to_unpriced_tokens_and_a_summary_has_its_own_model() {
    let mut log = Log::at("mixed", millis("2026-08-10T02:00Z"));
    let question = log.ask("hello").last_seq();
    log.call(usage(1_000_000, 1_000_000, 1_000_000)).route("local", "small", 1000).call(usage(100, 20, 3));
    let summary = json!({"provider": "deepseek-official", "model": "deepseek-v4-pro", "usage": usage(1_000_000, 0, 0)});
    let scrape = metrics_of(&Home::of(&[log.compact(question, question, summary)]).path());

    assert_close(
        scrape.sum(r#"dsh_cost_usd_total{model="deepseek-v4-flash",purpose="request"}"#),
        0.14 + 0.0028 + 0.28,
    );
    assert_close(scrape.sum(r#"dsh_cost_usd_total{model="deepseek-v4-pro",purpose="summary"}"#), 0.435);
    assert_eq!(scrape.select("dsh_cost_usd_total").len(), 2);
    assert_eq!(scrape.sums_by("dsh_unpriced_tokens_total", &["provider", "model"]), json!({"local/small": 123}));
    assert_eq!(scrape.sum(r#"dsh_missing_values_total{value="price"}"#), 1.0);
    assert_eq!(
        scrape.sums_by("dsh_model_switches_total", &["from_model", "to_model"]),
        json!({"deepseek-v4-flash/small": 1})
    );
}

#[test]
fn the_gap_is_the_providers_count_less_the_estimate() {
    let folder = recording("v4/errors");
    let gap = |request: &Value| {
        let prompt = TYPES[..3].iter().map(|kind| request["usage"][kind].as_i64()).sum::<Option<i64>>()?;
        Some(prompt - request["context"].as_object().unwrap().values().filter_map(Value::as_i64).sum::<i64>())
    };
    let expected: Vec<_> = expected_rows(&folder, "requests").iter().map(gap).collect();
    let rows = scan_json(&folder, &["--requests"]);
    assert_eq!(rows.iter().map(|row| row["estimate_gap"].as_i64()).collect::<Vec<_>>(), expected);
}

#[test]
fn the_gap_metrics_hold_only_what_belongs_to_no_category() {
    // The question's first guess is 10, and the reply has 9.
    let home = Home::of(&[Log::new("gap").ask("hello").call(usage(10, 0, 9)).call(usage(5000, 0, 9))]);
    let scrape = metrics_of(&home.path());
    assert_eq!(scrape.sums_by("dsh_context_sent_gap_tokens_total", &["estimate"]), json!({"low": 5000 - 19}));
    assert_eq!(scrape.sum("dsh_context_estimate_gap_tokens"), 5000.0 - 19.0);
}
