//! `show`, the view model under it, and the page's HTTP side. `tests/backends/test_page*.py` drive the browser.

#[path = "../support/mod.rs"]
mod support;

mod model;
mod naming;
mod page;
mod terminal;

use std::path::Path;

use serde_json::{Value, json};
use support::{Log, command, usage};

/// The exit status, standard output and standard error of `show`.
fn show(store: &Path, arguments: &[&str]) -> (i32, String, String) {
    let output = command().arg("show").arg("--store").arg(store).args(arguments).env("TZ", "UTC").output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), out, errors)
}

fn shown(store: &Path, arguments: &[&str]) -> String {
    let (status, out, errors) = show(store, arguments);
    assert_eq!((status, errors.as_str()), (0, ""));
    out
}

fn text(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

fn tool_result<'a>(log: &'a mut Log, content: &str) -> &'a mut Log {
    log.message(
        "tool/result",
        json!({"message": {"content": text(content), "source": {"kind": "tool", "callId": "c"}}}),
    )
}

fn compact(log: &mut Log, summary: &str, start: usize, end: usize) {
    log.event("compaction/start", json!({"turn": log.turn})).event("compaction/summary", json!({}));
    log.message("user/message", json!({"content": text(summary), "source": {"kind": "compact-checkpoint"}}));
    log.replacing(start, end).event("compaction/end", json!({}));
}

/// Six requests, around a prune (seq 13), two nested compactions (19 and 28) and an edit (35).
fn story() -> Log {
    let mut log = Log::at("story", 1_790_000_000_000);
    log.ask("Find the walrus bug").call(usage(100, 0, 5));
    log.event("tool/call", json!({"callId": "c", "name": "grep"}));
    tool_result(&mut log, &format!("head\n{}\nthe pelican is in the middle\ntail", "filler ".repeat(300)));
    log.call(usage(700, 0, 5)).event("compaction/prune", json!({}));
    tool_result(&mut log, "head … tail").replacing(8, 8).call(usage(120, 0, 5));
    compact(&mut log, "First summary", 3, 15);
    log.ask("Now the heron").call(usage(60, 0, 5));
    compact(&mut log, "Second summary: walrus fixed", 19, 24);
    log.ask("Ship it on Fryday").call(usage(50, 0, 5));
    log.message("user/message", json!({"content": text("Ship it on Friday"), "source": {"kind": "user"}}));
    log.replacing(31, 31).call(usage(70, 0, 5));
    log
}
