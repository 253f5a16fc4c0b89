//! The agent graph, which only a community extension writes.

use serde_json::{Value, json};

use crate::support::*;

fn change(id: &str, revision: u64, status: &str, work: &[&str]) -> Value {
    let work: Vec<_> =
        work.iter().map(|status| json!({"workId": "w", "status": status, "instruction": "SECRET"})).collect();
    let snapshot = json!({
        "schemaVersion": 1, "graphId": id, "status": status, "revision": revision, "closed": status == "closed",
        "work": work, "omitted": {"work": 1, "records": 2, "inputs": 3}, "pendingWake": status == "active",
    });
    json!({"graphId": id, "revision": revision, "snapshot": snapshot})
}

#[test]
fn the_first_graph_wins_and_only_a_higher_revision_replaces_it() {
    let (home, mut log) = (Home::absent(), Log::new("graph"));
    log.event("graph/change", json!({"kind": "of-another-extension", "version": 1})).write(&home.sessions());
    let exporter = home.serve(&[]);
    assert!(!exporter.wait_until("dsh_context_info", 1.0).text.contains("dsh_graph_"));
    assert_eq!(home.scan(&[])[0].get("graph"), Some(&Value::Null));

    log.event("graph/change", change("first", 2, "active", &["requested", "claimed"]));
    log.event("graph/change", change("first", 5, "active", &["executing", "executing", "stopped", "failed"]));
    for (id, revision) in [("first", 5), ("first", 4), ("second", 9)] {
        log.event("graph/change", change(id, revision, "closed", &["finished"]));
    }
    log.write(&home.sessions());
    let scrape = exporter.wait_until("dsh_graph_revision", 5.0);
    assert_eq!(scrape.sums_by("dsh_graph_info", &["status"]), json!({"active": 1}));
    assert_eq!(scrape.sums_by("dsh_graph_work_items", &["status"]), json!({"executing": 2, "stopped": 1, "failed": 1}));
    assert_eq!(scrape.sums_by("dsh_graph_omitted_items", &["kind"]), json!({"work": 1, "records": 2, "inputs": 3}));
    assert_eq!(scrape.sum("dsh_graph_pending_wake"), 1.0);
    assert!(!scrape.text.contains("SECRET"));

    log.event("graph/change", change("first", 6, "closed", &["finished"])).write(&home.sessions());
    let scrape = exporter.wait_until("dsh_graph_revision", 6.0);
    assert_eq!(scrape.sums_by("dsh_graph_info", &["status"]), json!({"closed": 1}));
    assert_eq!(scrape.sums_by("dsh_graph_work_items", &["status"]), json!({"finished": 1}));
    assert_eq!(scrape.sum("dsh_graph_pending_wake"), 0.0);
}
