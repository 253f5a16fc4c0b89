//! Events as plugins, providers and early releases write them.

use dsh_exporter::{Detail, FactBatch, FactKind, LogFile, LogReader};
use serde_json::{Value, json};

use crate::pieces::CONFIG;
use crate::session_with_calls;
use crate::support::*;

/// What `scan` says about a log that has a request of 100 input tokens before these events, and one of 400 after them.
fn scan_around(write: impl FnOnce(&mut Log)) -> Value {
    let mut log = session_with_calls("odd", 1);
    write(&mut log);
    let output = Home::of(&[log.call(usage(400, 0, 5)).end_turn()]).try_scan(&[]);
    let row = json_lines(&output.stdout).remove(0);
    let is_short = row["skipped"] != json!({});
    assert_eq!((&row["incomplete"], output.status.code()), (&json!(is_short), Some(is_short.into())));
    assert!(!String::from_utf8_lossy(&output.stderr).contains("secret"));
    assert!(row["usage"]["input"].as_u64() >= Some(500) && row["turn_open"] == false, "{row}");
    row
}

fn text(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

fn injection(producer: &str) -> Value {
    json!({"content": text("hello"), "source": {"kind": producer}})
}

#[test]
fn a_count_in_quotes_is_a_count() {
    let row = scan_around(|log| _ = log.call(json!({"inputTokens": "200", "outputTokens": "98"})));
    let expected = json!({"input": 700, "cache_read": 0, "cache_write": 0, "output": 108});
    assert_fields(&row, &json!({"requests": 3, "usage": expected, "skipped": {}}));
}

#[test]
fn usage_that_is_no_count_is_skipped_and_its_request_is_kept() {
    for count in [json!(u64::MAX), json!(u32::MAX), json!("secret"), json!("NaN"), json!({})] {
        let row = scan_around(|log| _ = log.call(json!({"inputTokens": count, "outputTokens": 1})));
        assert_fields(&row, &json!({"requests": 3, "skipped": {"invalid_usage": 1}}));
        assert_eq!(row["usage"]["input"], 500);
    }
}

#[test]
fn an_event_with_a_field_of_another_type_is_read_as_far_as_it_can_be() {
    let one_field = json!({"invalid_field": 1});
    let row = scan_around(|log| _ = log.message("user/message", json!({"content": text("hello"), "source": null})));
    assert_eq!((&row["skipped"], &row["context"]["injected"]), (&one_field, &json!(10)));

    let as_string = json!({"content": "secret", "source": {"kind": "user"}});
    let row = scan_around(|log| _ = log.message("user/message", as_string));
    assert_eq!((&row["skipped"], &row["context"]["user"]), (&one_field, &json!(20)));

    let row = scan_around(|log| {
        log.event("tool/call", json!({"callId": 7, "name": "read"}));
        log.message("tool/result", json!({"message": {"content": text("hello"), "source": {"callId": 7}}}));
    });
    assert_fields(&row, &json!({"skipped": one_field, "tool_calls": 1}));
}

#[test]
fn a_replacement_of_unknown_messages_removes_nothing() {
    let row = scan_around(|log| _ = log.message("user/message", injection("notes")).replacing(3, 900));
    assert_fields(&row, &json!({"skipped": {"invalid_replacement": 1}, "messages": 4, "reclaimed_tokens": 0}));
}

#[test]
fn a_header_with_too_many_tools_keeps_its_route() {
    let header = json!({"config": {"provider": "p", "model": "m"}, "tools": vec![json!({}); 20_000]});
    let row = scan_around(|log| _ = log.event("request/header", json!({"header": header})));
    assert_fields(&row, &json!({"skipped": {"limit": 1}, "model": "m", "largest_tools": []}));
}

#[test]
fn the_messages_of_early_releases_are_read() {
    let row = scan_around(|log| {
        let steering = json!({"content": text("stop"), "source": {"kind": "user"}});
        log.message("steering/message", steering.clone()).message("steering/message", json!({"message": steering}));
        let provenance = json!({"provider": "p", "model": "m"});
        let reply =
            json!({"turn": 1, "step": 2, "content": text("ok"), "provenance": provenance, "usage": usage(200, 0, 1)});
        log.message("assistant/message", reply).event("tool/call", json!({"callId": "c", "name": "read"}));
        log.message("tool/result", json!({"callId": "c", "content": text("no"), "isError": true}));
    });
    assert_fields(&row, &json!({"skipped": {}, "requests": 3, "tool_calls": 1}));
    assert_fields(&row["context"], &json!({"user": 10 + 9 + 9, "assistant": 27, "tool_results": 13}));
    assert_eq!(row["timing"]["tool_ms"], 1);
}

#[test]
fn the_compactions_and_turn_ends_of_early_releases_are_read() {
    let mut log = session_with_calls("early", 1);
    log.event("compact/start", json!({"turn": null})).event("compact/summary", json!({"usage": usage(50, 0, 1)}));
    log.message("user/message", injection("compact")).replacing(3, 5).event("compact/end", json!({}));
    log.event("turn/end", json!({"reason": {"kind": "disposed"}}));
    log.ask("again").event("turn/end", json!({"reason": {"kind": "error", "failure": {"code": "SERVER"}}}));
    log.ask("again").event("turn/end", json!({"reason": {"kind": "error", "message": "m", "code": "SERVER"}}));
    let home = Home::of(&[&log]);
    let row = &home.scan(&[])[0];
    assert_eq!((&row["compactions"], &row["summary_usage"]["input"]), (&json!(1), &json!(50)));
    let mut codes = Vec::new();
    let mut note = |batch: FactBatch| {
        codes.extend(batch.facts.into_iter().filter_map(|fact| match fact.kind {
            FactKind::TurnEnded(end) => Some(end.error.unwrap_or(end.reason)),
            _ => None,
        }));
    };
    let file = LogFile::at(log.path(&home.sessions())).unwrap();
    LogReader::new(CONFIG.clone(), Detail::Counts).read_once(&file, &mut note).unwrap();
    assert_eq!(codes, ["aborted", "SERVER", "SERVER"]);
}

#[test]
fn what_the_harness_leaves_unchecked_is_no_fault() {
    let row = scan_around(|log| {
        log.event("session/end-seed", Value::Null).events.last_mut().unwrap()["time"] = json!(-1);
        log.event(
            "assistant/chunk",
            json!({"turn": 1, "step": 1, "chunk": {"type": "x-note", "reason": "why", "text": 1}}),
        );
        log.event("turn/end", json!({"reason": {"kind": "x-stop", "error": "why"}}));
        let blocks = json!([
            "hi",
            {"text": "hi"},
            {"type": "text", "text": "hi", "content": "hi"},
            {"type": "tool-call", "id": "c", "name": "n", "arguments": {}},
        ]);
        log.message("user/message", json!({"content": blocks, "source": {"kind": "notes"}}));
    });
    assert_eq!((&row["skipped"], &row["context"]["injected"]), (&json!({}), &json!(5 + 8 + 5 + 6 + 4)));
}

#[test]
fn a_reply_that_a_plugin_writes_is_no_request() {
    let reply = json!({"turn": 1, "step": 1, "message": {"content": text("hello")}});
    let row = scan_around(|log| _ = log.message("assistant/message", reply.clone()));
    assert_eq!((&row["requests"], &row["context"]["assistant"]), (&json!(2), &json!(9 + 10 + 9)));
    let row = scan_around(|log| _ = log.message("assistant/message", reply).replacing(5, 5));
    assert_eq!((&row["requests"], &row["context"]["assistant"]), (&json!(2), &json!(10 + 9)));
}

#[test]
fn a_plugin_rewrites_the_context_unless_it_replaces_its_own_injection() {
    let mut log = Log::new("plugin");
    log.ask(&"x".repeat(4000)).call(Value::Null).message("user/message", injection("notes")).replacing(3, 5);
    let expected = json!({"reclaimed_tokens": 1060, "injections": 0, "context_version": 1});
    assert_fields(&Home::of(&[&log]).scan(&[])[0], &expected);

    let own = log.last_seq();
    log.message("user/message", injection("notes")).replacing(own, own);
    assert_fields(&Home::of(&[&log]).scan(&[])[0], &json!({"injections": 1, "context_version": 1}));
}

#[test]
fn a_model_that_is_named_by_its_path_keeps_only_its_file_name() {
    for (logged, shown) in [
        ("/home/ann/models/qwen3.gguf", "qwen3.gguf"),
        (r"C:\Users\ann\qwen3.gguf", "qwen3.gguf"),
        ("./ann/qwen3/", "qwen3"),
        ("org/model", "org/model"),
    ] {
        assert_eq!(scan_around(|log| _ = log.route("local", logged, 1000))["model"], shown);
    }
}

#[test]
fn a_garbled_name_of_a_tool_is_no_label() {
    let mut log = session_with_calls("garbled", 0);
    log.event("request/header", json!({"header": {"config": {}, "tools": [{"name": "web search"}]}}));
    for name in ["web search", "grep", r#"bash{"command":"secret"}"#] {
        log.event("tool/call", json!({"callId": "c", "name": name}));
        log.message("tool/result", json!({"message": {"content": [], "source": {"callId": "c"}}}));
    }
    let scrape = metrics_of(&Home::of(&[&log]).path());
    for tool in ["web search", "grep", "unknown"] {
        assert_eq!(scrape.sum(&format!(r#"dsh_tool_executions_total{{tool="{tool}"}}"#)), 1.0, "{tool}");
    }
}

#[test]
fn a_copy_that_the_header_does_not_declare_counts_for_the_parent() {
    let mut parent = session_with_calls("parent", 1);
    parent.call(usage(200, 0, 5)).end_turn();
    let mut imported = parent.clone().with("id", "child").with("createdAt", parent.time + 1);
    imported.event("session/end-seed", json!({})).ask("go on").call(usage(400, 0, 5));
    let child = imported.clone().with("parentSession", "parent");
    assert_eq!(column_sum(&Home::of(&[&parent, &child]).scan(&[]), "/usage/input"), 700.0);
    assert_eq!(column_sum(&Home::of(&[&imported]).scan(&[]), "/usage/input"), 700.0);
}
