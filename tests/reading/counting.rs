//! Each call counts once, with all its tokens.

use serde_json::{Value, json};

use crate::support::*;
use crate::{assert_counted, session_with_calls};

/// A fork of everything so far, which makes one call.
fn fork_of(parent: &Log, id: &str) -> Log {
    let fork = parent.unwritten().with("id", id).with("parentSession", parent.header["id"].clone());
    let mut fork = fork.with("createdAt", parent.time + 1);
    if parent.header["version"] == 0 {
        fork.header["seedLength"] = parent.events.len().into();
        fork.event("session/end-seed", json!({}));
    } else {
        fork.header["isSeeded"] = true.into();
        fork.event("session/end-seed", json!({"inherited": true}));
    }
    fork.ask("and now?").call(usage(100, 0, 5)).end_turn();
    fork
}

fn step(step: u32) -> Value {
    json!({"turn": 1, "step": step})
}

fn chunk(log: &mut Log, step: u32, chunk: Value) {
    log.event("assistant/chunk", json!({"turn": 1, "step": step, "chunk": chunk}));
}

fn usage_chunk(input: u64) -> Value {
    json!({"type": "usage", "usage": usage(input, 0, 5)})
}

/// A reply of 100 input tokens, and the end of its step.
fn reply(log: &mut Log, number: u32) {
    let mut data = json!({"turn": 1, "step": number, "message": {"content": []}, "usage": usage(100, 0, 5)});
    if log.header["version"] != 0 {
        data["stream"] = json!([{"type": "chunk", "time": log.time, "chunk": usage_chunk(100)}]);
    }
    log.message("assistant/message", data).event("step/end", step(number));
}

#[test]
fn a_fork_does_not_pay_for_its_parent_even_one_that_was_resumed_or_forked() {
    for (version, resumed) in [(0, false), (0, true), (4, false), (4, true)] {
        let mut parent = session_with_calls("a", 2).with("version", version);
        parent.end_turn();
        if resumed {
            parent.event("session/end-seed", json!({}));
        }
        parent.ask("more").call(usage(100, 0, 5)).end_turn();
        let child = fork_of(&parent, "b");
        let home = Home::of(&[&parent, &child]);
        let exporter = home.serve(&[]);
        assert_counted(&home, &exporter, 4, 400);

        fork_of(&child, "c").write(&home.sessions());
        assert_counted(&home, &exporter, 5, 500);
        assert_eq!(home.scan(&[]).iter().map(|row| &row["requests"]).collect::<Vec<_>>(), [3, 1, 1]);
    }
}

#[test]
fn streamed_and_final_usage_count_once() {
    let (mut old, mut new) = (session_with_calls("v0", 0).with("version", 0), session_with_calls("v4", 0));
    chunk(old.event("step/start", step(1)), 1, usage_chunk(100));
    reply(&mut old, 1);
    reply(new.event("step/start", step(1)), 1);
    let home = Home::of(&[&old, &new]);
    assert_counted(&home, &home.serve(&[]), 2, 200);
}

#[test]
fn interleaved_steps_count_once_each() {
    let mut log = session_with_calls("interleaved", 0).with("version", 0);
    (1..=2).for_each(|number| chunk(log.event("step/start", step(number)), number, usage_chunk(100)));
    (1..=2).for_each(|number| reply(&mut log, number));
    let home = Home::of(&[&log]);
    assert_counted(&home, &home.serve(&[]), 2, 200);
}

#[test]
fn a_failed_attempt_is_paid_for() {
    let failure = json!({"type": "finish", "reason": {"kind": "error", "failure": {"code": "SERVER"}}});
    for version in [0, 4] {
        let mut log = session_with_calls("retried", 0).with("version", version);
        log.event("step/start", step(1));
        let chunks = [usage_chunk(40), failure.clone()];
        if version == 0 {
            chunks.into_iter().for_each(|each| chunk(&mut log, 1, each));
        } else {
            let stream = chunks.map(|chunk| json!({"type": "chunk", "time": log.time, "chunk": chunk}));
            log.event("assistant/attempt", json!({"turn": 1, "step": 1, "stream": stream}));
        }
        log.event("llm/retry", json!({"turn": 1, "step": 1, "failure": {"code": "SERVER"}}));
        reply(log.event("llm/retry-started", step(1)), 1);
        let home = Home::of(&[&log]);
        assert_counted(&home, &home.serve(&[]), 1, 140);
    }
}

#[test]
fn a_summary_costs_tokens_and_money_but_no_turn_or_step() {
    // On 10 August 2026 a million tokens cost 0.14 USD in and 0.28 out.
    let mut log = Log::at("compacted", "2026-08-10T02:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond());
    let question = log.ask("hello").last_seq();
    log.call(usage(100, 0, 5)).event("compaction/start", json!({"turn": 1}));
    let call = json!({"provider": "deepseek-official", "model": "deepseek-v4-flash", "usage": usage(900, 0, 60)});
    log.event("compaction/summary", call);
    log.message("user/message", json!({"content": [], "source": {"kind": "compact-checkpoint"}}));
    log.replacing(question, question + 2).event("compaction/end", json!({"turn": 1})).call(usage(100, 0, 5));

    let home = Home::of(&[&log]);
    let (row, scrape) = (&home.scan(&[])[0], home.serve(&[]).scrape());
    let spent = json!({"input": 900, "cache_read": 0, "cache_write": 0, "output": 60});
    assert_fields(row, &json!({"turns": 1, "steps": 2, "requests": 2, "compactions": 1, "summary_usage": spent}));
    assert_close(row["cost_usd"].as_f64().unwrap(), (1100.0 * 0.14 + 70.0 * 0.28) / 1e6);
    assert_eq!(
        scrape.sums_by("dsh_usage_tokens_total", &["purpose", "type"]),
        json!({"request/input": 200, "request/output": 10, "summary/input": 900, "summary/output": 60})
    );
    assert_close(scrape.sum(r#"dsh_cost_usd_total{purpose="summary"}"#), (900.0 * 0.14 + 60.0 * 0.28) / 1e6);
    assert_eq!(scrape.sum("dsh_step_ends_total"), 2.0);
}

#[test]
fn reasoning_is_part_of_the_output_and_cache_writes_count() {
    let counts = json!({
        "inputTokens": 30, "cacheReadTokens": 50, "cacheWriteTokens": 20, "outputTokens": 12, "reasoningTokens": 7,
    });
    let home = Home::of(&[session_with_calls("types", 0).call(counts)]);
    let expected = json!({"input": 30, "cache_read": 50, "cache_write": 20, "output": 12});
    assert_fields(&home.scan(&[])[0], &json!({"usage": expected, "pressure": 100}));
    assert_eq!(home.serve(&[]).scrape().sums_by("dsh_usage_tokens_total", &["type"]), expected);
}

#[test]
fn two_runs_with_one_name_are_two_sessions() {
    let first = session_with_calls("main", 3);
    let second = session_with_calls("main", 4).with("cwd", "/srv/blog").with("createdAt", first.time - 1000);
    let home = Home::of(&[&first, &second]);
    let exporter = home.serve(&[]);
    assert_counted(&home, &exporter, 7, 700);
    assert_eq!(home.scan(&[]).len(), 2);
    assert_eq!(exporter.scrape().sums_by("dsh_session_steps", &["session"]).as_object().unwrap().len(), 2);
}

#[test]
fn the_size_of_a_context_is_that_of_its_last_prompt() {
    let mut log = session_with_calls("sized", 0);
    log.route("deepseek-official", "deepseek-v4-flash", 100_000);
    log.call(usage(1000, 9000, 1)).call(usage(2000, 10_000, 1)).call(usage(2000, 12_000, 1));
    let home = Home::of(&[&log]);
    // The last reply, `ok`, adds 1 + 4 + 4.
    assert_fields(&home.scan(&[])[0], &json!({"pressure": 14_000, "projected": 14_009, "window": 100_000}));
    let scrape = home.serve(&[]).scrape();
    assert_close(scrape.sum("dsh_context_projected_tokens") / scrape.sum("dsh_context_window_tokens"), 0.14009);
}
