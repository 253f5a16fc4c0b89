//! How turns, steps, attempts and tool calls end. The figures were counted in the recordings' events.

use serde_json::json;

use crate::FORMATS;
use crate::support::*;

#[test]
fn errors_and_retries_count_by_code() {
    for format in FORMATS {
        println!("{format}");
        let scrape = metrics_of(&recording(format).join("errors"));
        assert_eq!(
            scrape.sums_by("dsh_turn_ends_total", &["reason"]),
            json!({"completed": 8, "error": 3, "max-tokens": 2})
        );
        assert_eq!(scrape.sums_by("dsh_step_ends_total", &["outcome"]), json!({"completed": 17, "failed": 3}));
        assert_eq!(
            scrape.sums_by("dsh_model_retries_total", &["code"]),
            json!({"EMPTY_RESPONSE": 3, "RATE_LIMIT": 1, "SERVER": 4, "TRANSPORT": 3})
        );
        assert_eq!(
            scrape.sums_by("dsh_model_failed_attempts_total", &["code"]),
            json!({"EMPTY_RESPONSE": 3, "INVALID_REQUEST": 2, "RATE_LIMIT": 1, "SERVER": 5, "TRANSPORT": 3})
        );
        assert_eq!(scrape.sum(r#"dsh_tool_executions_total{outcome="error"}"#), 3.0);
        assert_eq!(scrape.sum(r#"dsh_missing_values_total{value="usage"}"#), 3.0);
    }
}

#[test]
fn a_cancel_is_no_failure() {
    for format in FORMATS {
        println!("{format}");
        let scrape = metrics_of(&recording(format).join("abort"));
        assert_eq!(scrape.sums_by("dsh_turn_ends_total", &["reason"]), json!({"completed": 2, "aborted": 3}));
        // The third cancel came during a tool call, when the step had its reply.
        assert_eq!(scrape.sums_by("dsh_step_ends_total", &["outcome"]), json!({"completed": 5, "cancelled": 2}));
        assert_eq!(scrape.sum("dsh_model_failed_attempts_total"), 0.0);
    }
}

#[test]
fn what_a_crash_cut_short_is_interrupted() {
    let scrape = metrics_of(&recording("v4/crash/after"));
    assert_eq!(scrape.sums_by("dsh_turn_ends_total", &["reason"]), json!({"completed": 4, "interrupted": 2}));
    assert_eq!(scrape.sums_by("dsh_step_ends_total", &["outcome"]), json!({"completed": 12, "interrupted": 1}));
    assert_eq!(scrape.sum(r#"dsh_tool_executions_total{outcome="interrupted"}"#), 1.0);
}

#[test]
fn a_call_inside_a_code_tool_counts_but_takes_no_room() {
    let mut log = Log::new("nested");
    log.event("tool/call", json!({"callId": "outer", "name": "run_code"}));
    for (kind, failed) in [("tool/code-dispatch", false), ("tool/ptc-dispatch", true)] {
        log.event(&format!("{kind}-start"), json!({"subCallId": "inner", "name": "read"}));
        log.event(kind, json!({"subCallId": "inner", "name": "read", "isError": failed, "content": []}));
    }
    let scrape = metrics_of(&Home::of(&[log.tool_result("outer", 30, false).call(usage(40, 0, 1))]).path());
    let expected = json!({"read/ok": 1, "read/error": 1, "run_code/ok": 1});
    assert_eq!(scrape.sums_by("dsh_tool_executions_total", &["tool", "outcome"]), expected);
    assert_eq!(scrape.sums_by("dsh_tool_result_tokens_total", &["tool"]), json!({"run_code": 40}));
}
