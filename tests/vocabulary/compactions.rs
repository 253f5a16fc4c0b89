//! What starts a compaction, and what becomes of it.

use serde_json::json;

use crate::support::*;
use crate::writing::guess;

const BY: &[&str] = &["trigger", "outcome"];

#[test]
fn compactions_count_by_trigger_and_outcome_with_their_duration() {
    let folder = recording("v4/compaction");
    let scrape = metrics_of(&folder);
    let expected =
        json!({"threshold/completed": 4, "threshold/failed": 1, "overflow/completed": 1, "manual/completed": 2});
    assert_eq!(scrape.sums_by("dsh_context_compaction_triggers_total", BY), expected);
    assert_eq!(scrape.sums_by("dsh_context_compaction_duration_seconds_count", BY), expected);
    assert_eq!(scrape.sums_by("dsh_context_compactions_total", &["outcome"]), json!({"completed": 7, "failed": 1}));

    let events = json_lines(&decoded(&logs_under(&folder)[0]));
    let times = |kind: &str| {
        events.iter().filter(|event| event["type"] == kind).filter_map(|event| event["time"].as_f64()).sum::<f64>()
    };
    let millis = times("compaction/end") - times("compaction/start");
    assert_close(scrape.sum("dsh_context_compaction_duration_seconds_sum"), millis / 1000.0);
}

#[test]
fn a_start_without_an_end_is_interrupted_only_once_the_log_goes_on() {
    let started = |id: &str, turn: Option<u32>| {
        Log::new(id).with("cwd", id).ask("hello").event("compaction/start", json!({"turn": turn})).clone()
    };
    let [mut repaired, mut repeated] = [started("repaired", Some(1)), started("repeated", None)];
    repaired.event("turn/end", json!({"turn": 1, "reason": {"kind": "interrupted"}}));
    let resumed = started("resumed", None).event("session/end-seed", json!({})).clone();
    repeated.compact(3, 3, json!({}));
    let (home, mut running) = (Home::of(&[&repaired, &repeated, &resumed]), started("running", Some(1)));
    running.write(&home.sessions());
    let abandoned = std::fs::File::options().append(true).open(started("abandoned", Some(1)).write(&home.sessions()));
    abandoned.unwrap().set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(3600)).unwrap();

    let exporter = home.serve(&[]);
    let scrape = exporter.scrape();
    let expected = json!({
        "repaired/threshold/interrupted": 1, "resumed/manual/interrupted": 1,
        "repeated/manual/interrupted": 1, "repeated/manual/completed": 1,
    });
    assert_eq!(scrape.sums_by("dsh_context_compaction_triggers_total", &["project", "trigger", "outcome"]), expected);
    assert_eq!(scrape.sum("dsh_context_compaction_duration_seconds_count"), 1.0);

    running.event("compaction/end", json!({"turn": 1, "error": "no"})).write(&home.sessions());
    let scrape = exporter.wait_until(r#"dsh_context_compactions_total{outcome="failed"}"#, 1.0);
    assert_eq!(scrape.sum(r#"dsh_context_compactions_total{outcome="interrupted"}"#), 3.0);
}

#[test]
fn a_request_carries_the_events_that_came_before_it() {
    let mut log = Log::new("events");
    let start = log.ask("hello").say("user", 500).last_seq();
    let result = log.call(usage(1, 0, 1)).use_tool("read", 100, false).last_seq();
    log.event("compaction/prune", json!({})).tool_result("call", 30, false).replacing(result, result);
    log.compact(start, start, json!({})).say("goal", 11).say("goal", 12).call(usage(1, 0, 1)).call(usage(1, 0, 1));
    let rows = Home::of(&[&log]).scan(&["--requests"]);
    let events: Vec<_> = rows.iter().map(|row| &row["events"]).collect();
    let expected = json!({"prune": guess(100) - guess(30), "compaction": guess(500) - guess(20), "injection": guess(11) + guess(12)});
    assert_eq!(json!(events), json!([{}, expected, {}]));
}
