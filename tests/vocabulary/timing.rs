//! Durations, which no log states.

use serde_json::json;

use crate::support::*;

#[test]
fn the_sums_are_the_harnesss_session_stats() {
    for name in ["v0/errors", "v3/errors", "v0/fork", "v4/abort", "v4/crash/after", "v4/subagent"] {
        println!("{name}");
        let (scrape, harness) = (metrics_of(&recording(name)), expected_rows(&recording(name), "harness"));
        let own = |stat| {
            column_sum(&harness, &format!("/stats/{stat}")) - column_sum(&harness, &format!("/inherited_stats/{stat}"))
        };
        assert_close(scrape.sum("dsh_model_latency_seconds_sum"), own("llmMs") / 1000.0);
        assert_close(scrape.sum("dsh_model_first_token_seconds_sum"), own("ttftMs") / 1000.0);
        assert_close(scrape.sum("dsh_model_decode_seconds_total"), own("decodeMs") / 1000.0);
        let tool_ms = own("toolMs") - interrupted_tool_ms(&recording(name), None) as f64;
        assert_close(scrape.sum("dsh_tool_execution_duration_seconds_sum"), tool_ms / 1000.0);
        assert_eq!(scrape.sum("dsh_model_first_token_seconds_count"), own("ttftSteps"));
        assert_eq!(scrape.sum("dsh_model_decode_tokens_total"), own("decodeTokens"));
        assert_eq!(scrape.sum("dsh_step_ends_total"), own("steps"));
    }
}

#[test]
fn calls_pair_by_id_within_their_turn_and_no_duration_is_negative() {
    let mut log = Log::new("overlap");
    let call = |id, tool| json!({"callId": id, "name": tool});
    log.ask("first").event("tool/call", call("a", "abandoned")).end_turn().ask("second");
    log.event("tool/call", call("a", "slow")).wait(999).event("tool/call", call("b", "quick"));
    log.wait(1999).tool_result("b", 10, false).wait(3999).tool_result("a", 10, false);
    log.event("tool/call", call("a", "backwards")).wait(-5000).tool_result("a", 10, false);

    let scrape = metrics_of(&Home::of(&[&log]).path());
    assert_eq!(scrape.sums_by("dsh_tool_execution_duration_seconds_sum", &["tool"]), json!({"slow": 7, "quick": 2}));
    assert_eq!(scrape.sum("dsh_tool_execution_duration_seconds_count"), 3.0);
    for bucket in scrape.select(r#"dsh_tool_execution_duration_seconds_bucket{tool="slow"}"#) {
        assert_eq!(bucket.value, f64::from(bucket.labels["le"].parse::<f64>().unwrap() >= 7.0));
    }
}
