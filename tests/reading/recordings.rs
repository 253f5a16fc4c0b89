//! Logs of the real harness fold to the figures that were recorded with them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn assert_rows(actual: &[Value], expected: &[Value]) {
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(expected).for_each(|(actual, expected)| assert_fields(actual, expected));
}

/// The decode time of replies whose usage is all zero. The harness counts it, though no token goes with it.
fn unmeasured_decode_ms(folder: &Path, session: &Value) -> i64 {
    let is_its_log = |log: &&std::path::PathBuf| log.parent().unwrap().ends_with(session.as_str().unwrap());
    let Some(text) = logs_under(folder).iter().rfind(is_its_log).map(|log| decoded(log)) else { return 0 };
    let zeros = str::from_utf8(&text).unwrap().lines().filter(|line| line.contains(r#""outputTokens":0"#));
    let decode_ms = |reply: Value| {
        let first = reply["data"]["stream"].as_array()?.iter().find_map(|item| item["time0"].as_i64())?;
        let is_unmeasured = reply["type"] == "assistant/message" && reply["data"]["usage"]["inputTokens"] == 0;
        is_unmeasured.then(|| reply["time"].as_i64().unwrap() - first)
    };
    zeros.filter_map(|line| decode_ms(serde_json::from_str(line).unwrap())).sum()
}

#[test]
fn sessions_have_the_figures_of_the_oracle_and_of_the_harness() {
    for folder in all_recordings() {
        println!("{}", folder.display());
        let (rows, harness) = (scan_json(&folder, &[]), expected_rows(&folder, "harness"));
        assert_rows(&rows, &expected_rows(&folder, "sessions"));
        let figures = |harness: &Value| {
            let own = |name| {
                harness["stats"][name].as_i64().unwrap() - harness["inherited_stats"][name].as_i64().unwrap_or(0)
            };
            let timing = json!({
                "llm_ms": own("llmMs"), "ttft_ms": own("ttftMs"), "ttft_steps": own("ttftSteps"),
                "decode_ms": own("decodeMs") - unmeasured_decode_ms(&folder, &harness["session"]),
                "decode_tokens": own("decodeTokens"),
                "tool_ms": own("toolMs") - interrupted_tool_ms(&folder, Some(&harness["session"])),
            });
            json!({"session": harness["session"], "timing": timing, "trigger_measure": harness["measure"]})
        };
        assert_rows(&rows, &harness.iter().map(figures).collect::<Vec<_>>());
    }
}

#[test]
fn requests_have_the_figures_of_the_oracle() {
    for folder in all_recordings() {
        println!("{}", folder.display());
        assert_rows(&scan_json(&folder, &["--requests"]), &expected_rows(&folder, "requests"));
    }
}

#[test]
fn a_resume_a_repair_or_an_upgrade_under_a_running_exporter_counts_each_call_once() {
    for name in ["v0/resume", "v0/crash", "v3/upgrade", "v4/crash", "v4/upgrade"] {
        println!("{name}");
        let home = Home::of(&[]);
        let exporter = home.serve(&[]);
        for stage in ["before", "after"].map(|stage| recording(name).join(stage)) {
            for log in logs_under(&stage) {
                let copy = home.path().join(log.strip_prefix(&stage).unwrap());
                fs::create_dir_all(copy.parent().unwrap()).unwrap();
                fs::write(copy, fs::read(log).unwrap()).unwrap();
            }
            let sessions = expected_rows(&stage, "sessions");
            exporter.wait_until("dsh_requests_total", column_sum(&sessions, "/requests"));
            for kind in ["input", "cache_read", "output"] {
                let selector = format!(r#"dsh_usage_tokens_total{{type="{kind}",purpose="request"}}"#);
                exporter.wait_until(&selector, column_sum(&sessions, &format!("/usage/{kind}")));
            }
            exporter.wait_until("dsh_sessions_started_total", sessions.len() as f64);
            // The oracle has no figures for these, but they must not depend on the way to the same logs.
            let afresh = metrics_of(&stage);
            for name in
                ["dsh_turn_ends_total", "dsh_step_ends_total", "dsh_tool_executions_total", "dsh_injections_total"]
            {
                exporter.wait_until(name, afresh.sum(name));
            }
        }
    }
}
