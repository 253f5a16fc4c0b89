//! Only a later event of its log concludes a compaction. The passing of time does not.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::outputs::{Shown, page};
use crate::support::*;
use crate::writing::minutes_ago;

/// Writes a log that ends with the start of a compaction. Returns it with the seq of its question.
fn start_compaction(home: &Home, time: i64) -> (Log, usize) {
    let mut log = Log::at("compacting", time);
    let question = log.ask("hello").last_seq();
    let path = log.call(usage(10, 0, 9)).event("compaction/start", json!({"turn": 1})).write(&home.sessions());
    let modified = UNIX_EPOCH + Duration::from_millis(log.time as u64);
    File::options().append(true).open(path).unwrap().set_modified(modified).unwrap();
    (log, question)
}

#[test]
fn show_says_that_the_compaction_of_an_active_session_is_running() {
    let home = Home::absent();
    start_compaction(&home, minutes_ago(1));
    let Shown(text) = Shown::of(&home, &["latest"]);
    assert!(text.contains("compaction running") && !text.contains("interrupted"), "{text}");
}

#[test]
fn a_compaction_that_outlasts_a_sleep_of_the_host_completes_once() {
    let home = Home::absent();
    let (mut log, question) = start_compaction(&home, minutes_ago(20));
    let exporter = home.serve(&[]);
    assert_eq!(exporter.wait_until("dsh_requests_total", 1.0).sum("dsh_context_compactions_total"), 0.0);
    assert_eq!(page(&exporter, &format!("session/{}", log.label()))["events"], json!([]));
    let Shown(text) = Shown::of(&home, &["latest"]);
    assert!(!text.contains("interrupted"), "{text}");

    log.time = minutes_ago(0);
    log.finish_compaction(question, question, json!({})).call(usage(29, 0, 9)).write(&home.sessions());
    exporter.wait_until("dsh_requests_total", 2.0);
    for scrape in [Scrape::parse(exporter.get("/metrics").1), metrics_of(&home.path())] {
        assert_eq!(scrape.sums_by("dsh_context_compactions_total", &["outcome"]), json!({"completed": 1}));
    }
}
