//! The figures that come with the recordings, and ways to compare with them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{decoded, json_lines, logs_under, recording};

/// The folder of every recording, `before` and `after` apart.
pub fn all_recordings() -> Vec<PathBuf> {
    let pattern = format!("{}/**/sessions.jsonl", glob::Pattern::escape(recording("").to_str().unwrap()));
    let found: Vec<_> = glob::glob(&pattern).unwrap().map(|file| file.unwrap().parent().unwrap().to_owned()).collect();
    assert!(found.len() > 50, "recordings are missing");
    found
}

/// The rows of a recording's `sessions`, `requests` or `harness` file.
pub fn expected_rows(recording: &Path, name: &str) -> Vec<Value> {
    json_lines(&std::fs::read(recording.join(format!("{name}.jsonl"))).unwrap())
}

/// The time that the harness gives to the tool calls that a crash interrupted, in one session or in all. We give them none.
pub fn interrupted_tool_ms(recording: &Path, session: Option<&Value>) -> i64 {
    let logs = logs_under(recording).into_iter().filter(|_| recording.ends_with("crash/after"));
    let logs =
        logs.map(|log| json_lines(&decoded(&log))).filter(|lines| session.is_none_or(|id| lines[0]["id"] == *id));
    let mut sum = 0;
    for lines in logs {
        for result in lines.iter().filter(|line| line["data"]["error"]["code"] == "TOOL_OUTCOME_UNKNOWN") {
            let call_id = &result["data"]["message"]["source"]["callId"];
            let call = lines.iter().rfind(|line| line["type"] == "tool/call" && line["data"]["callId"] == *call_id);
            sum += result["time"].as_i64().unwrap() - call.unwrap()["time"].as_i64().unwrap();
        }
    }
    sum
}

/// The sum of the numbers at a JSON pointer. A row without one adds nothing.
pub fn column_sum(rows: &[Value], pointer: &str) -> f64 {
    rows.iter().filter_map(|row| row.pointer(pointer)?.as_f64()).sum()
}

/// Asserts that `actual` has each field of `expected`, with the same value.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: &Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(field), Some(value), "`{field}` of {actual}");
    }
}

/// Asserts that two sums of fractions are equal but for rounding.
#[track_caller]
pub fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-9, "{actual} is not {expected}");
}
