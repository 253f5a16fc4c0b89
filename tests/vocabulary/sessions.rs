//! The gauges of recorded sessions: schemas, messages, todos and lineage.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::FORMATS;
use crate::plain_model::Figures;
use crate::support::*;
use crate::writing::assert_near_estimates;

/// A scrape of a recording whose sessions have all just shown a sign of life.
fn woken(name: &str) -> Scrape {
    let home = Home::absent();
    for (index, log) in logs_under(&recording(name)).iter().enumerate() {
        let (text, copy) = (decoded(log), home.sessions().join(format!("project/{index}/session.jsonl")));
        let last: Value = serde_json::from_str(str::from_utf8(&text).unwrap().lines().last().unwrap()).unwrap();
        let sign = json!({"type": "session/title", "seq": last["seq"].as_u64().unwrap() + 1, "time": now()});
        append(&copy, &[text, format!("{sign}\n").into()].concat());
    }
    metrics_of(&home.path())
}

#[test]
fn the_five_largest_schemas_the_messages_and_the_version_are_those_of_the_end() {
    for name in ["v0/prompt-change", "v3/prune", "v4/compaction"] {
        let (scrape, figures) = (woken(name), Figures::of(&recording(name)));
        let mut schemas: Vec<_> = figures.schemas.into_iter().collect();
        schemas.sort_by_key(|(_, tokens)| Reverse(*tokens));
        let largest: BTreeMap<_, _> = schemas[..5].iter().cloned().collect();
        assert_near_estimates(&scrape.sums_by("dsh_context_tool_schema_tokens", &["tool"]), &json!(largest));
        assert_eq!(scrape.sum("dsh_context_messages"), figures.messages as f64, "{name}");

        let session = expected_rows(&recording(name), "sessions");
        let cuts = column_sum(&session, "/compactions") + column_sum(&session, "/prunes");
        assert_eq!(scrape.sum("dsh_context_version"), cuts, "{name}");
        let now = &scan_json(&recording(name), &[])[0]["measured"];
        let measured: f64 = now.as_object().unwrap().values().filter_map(Value::as_f64).sum();
        assert_eq!(scrape.sum("dsh_context_tokens"), measured, "{name}");
        assert_eq!(scrape.sum("dsh_context_estimate_gap_tokens"), 0.0);
        assert!(scrape.select("dsh_session_todos").is_empty());
    }
}

#[test]
fn todos_are_those_of_the_latest_list() {
    for format in FORMATS {
        let lines = json_lines(&decoded(&logs_under(&recording(format).join("todo"))[0]));
        let latest =
            lines.iter().rfind(|line| line["type"] == "todo/write").unwrap()["data"]["todos"].as_array().unwrap();
        assert_eq!(
            woken(&format!("{format}/todo")).sums_by("dsh_session_todos", &["status"]),
            json!({"completed": latest.len()})
        );
    }
    let list = ["pending", "completed", "pending", "in_progress"].map(|status| json!({"status": status}));
    let rows = Home::of(&[Log::new("todos").event("todo/write", json!({"todos": list}))]).scan(&[]);
    assert_eq!(rows[0]["todos"], json!({"pending": 2, "in_progress": 1, "completed": 1}));
}

#[test]
fn subagents_at_any_depth_are_tied_to_their_root() {
    for name in FORMATS.map(|format| format!("{format}/subagent")) {
        let (scrape, sessions) = (woken(&name), expected_rows(&recording(&name), "sessions"));
        let (roots, children): (Vec<_>, Vec<_>) = sessions.iter().partition(|row| row["parent"].is_null());
        let root = roots[0]["session"].as_str().unwrap();
        assert!(children.iter().any(|child| child["parent"] != root), "one of them is nested");
        assert_eq!(scrape.sums_by("dsh_subagent_info", &["root"]), json!({root: children.len()}));
        assert_eq!(
            scrape.sums_by("dsh_sessions_started_total", &["kind"]),
            json!({"root": 1, "subagent": children.len()})
        );
        for child in children {
            let info = format!("dsh_context_info{{session={},parent={}}}", child["session"], child["parent"]);
            assert_eq!(scrape.sum(&info), 1.0, "{info}");
        }
    }
}

#[test]
fn a_plain_fork_is_no_subagent() {
    let scrape = woken("v4/fork");
    assert_eq!(scrape.sums_by("dsh_sessions_started_total", &["kind"]), json!({"root": 1, "fork": 3, "subagent": 1}));
    assert_eq!(scrape.select("dsh_subagent_info").len(), 1);
}

#[test]
fn a_session_has_gauges_for_fifteen_minutes() {
    let aged = |project: &str, minutes: i64| {
        Log::at(project, now() - minutes * 60_000).with("cwd", project).ask("hello").clone()
    };
    let scrape = metrics_of(&Home::of(&[&aged("recent", 12), &aged("quiet", 16)]).path());
    assert_eq!(scrape.sums_by("dsh_session_turn_open", &["project"]), json!({"recent": 1}));
}
