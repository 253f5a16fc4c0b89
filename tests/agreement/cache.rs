//! What counts as a cache break, and what one costs.

use serde_json::json;

use crate::support::*;

#[test]
fn a_switch_to_a_model_without_a_cache_is_at_most_one_break() {
    let mut log = Log::new("switched");
    log.ask("hello").call(usage(9000, 0, 9)).call(usage(9, 9000, 9)).route("lab", "no-cache", 100_000);
    (2..12).for_each(|replies| _ = log.call(usage(9000 + 9 * replies, 0, 9)));
    let home = Home::of(&[&log]);
    let scanned = home.scan(&["--requests"]).iter().filter(|row| !row["cache_break"].is_null()).count();
    assert!(scanned <= 1, "{scanned} breaks");
    assert_eq!(metrics_of(&home.path()).sum("dsh_cache_breaks_total"), scanned as f64);
}

#[test]
fn tokens_that_are_written_to_the_cache_again_cost_the_price_of_a_write() {
    let written = json!({"inputTokens": 0, "cacheWriteTokens": 100_000, "outputTokens": 9});
    let mut log = Log::new("rewritten");
    log.route("acme", "large", 1_000_000).ask("hello").call(written.clone()).call(usage(0, 100_000, 9)).call(written);
    let home = Home::of(&[&log]);
    let prices = "input = 3\ncache_write = 3.75\ncache_read = 0.30\noutput = 15";
    let config = home.config(&format!("[[price]]\nprovider = 'acme'\nmodels = ['large']\n{prices}"));
    let scrape = home.serve(&[&config]).scrape();
    assert_eq!(scrape.sum("dsh_cache_lost_tokens_total"), 100_000.0);
    assert_close(scrape.sum("dsh_cache_break_cost_usd_total"), 0.345);
}
