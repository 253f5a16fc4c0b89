//! Edits of a context, and summaries that are prepared for review. No release of the harness writes these.

use serde_json::{Value, json};

use crate::support::*;
use crate::writing::guess;

#[test]
fn a_rewrite_counts_once_whether_its_record_comes_before_or_after_its_message() {
    for record_first in [true, false] {
        let mut log = Log::new("edited");
        let question = log.ask("hello").say("user", 100).last_seq();
        let reply = log.call(usage(1000, 0, 1)).last_seq() - 1;
        let mut edit = |mode: &str, start: usize, end: usize, tokens: usize| {
            let seq = log.events.len() + usize::from(record_first);
            let record = json!({"rewriteId": mode, "mode": mode, "replacementSeq": seq, "shadowedTokenCount": 1});
            match record_first {
                true => log.event("context/rewrite", record).say("user", tokens).replacing(start, end),
                false => log.say("user", tokens).replacing(start, end).event("context/rewrite", record),
            };
            seq
        };
        // The first makes the context longer, and reclaims nothing. The second starts at the higher seq.
        let patched = edit("patch", question, question, 150);
        edit("edit-and-continue", patched, reply, 40);

        let scrape = metrics_of(&Home::of(&[&log]).path());
        assert_eq!(
            scrape.sums_by("dsh_context_rewrites_total", &["mode"]),
            json!({"patch": 1, "edit-and-continue": 1})
        );
        assert_eq!(
            scrape.sums_by("dsh_context_reclaimed_tokens_total", &["by"]),
            json!({"rewrite": guess(150) + 9 - guess(40)})
        );
        assert_eq!(scrape.sums_by("dsh_context_tokens", &["category"]), json!({"user": 10 + guess(40)}));
        assert_eq!(scrape.sum("dsh_context_projected_tokens"), 1000.0 - 100.0 + 40.0);
        assert_eq!(scrape.sum("dsh_context_version"), 2.0);
    }
}

#[test]
fn preparations_count_by_strategy_and_outcome_and_their_calls_are_paid_once() {
    let mut log = Log::new("prepared");
    let question = log.ask("hello").say("user", 100).last_seq();
    let call = |input| json!({"provider": "p", "model": "summariser", "usage": usage(input, 0, 10)});
    let mut prepare = |id: &str, strategy: &str, inputs: &[u64], ends: &[&str]| {
        let mut stage = |stage: &str, mut data: Value| {
            data["preparationId"] = id.into();
            log.event(&format!("compaction/preparation/{stage}"), data);
        };
        stage("requested", json!({"start": question, "end": question}));
        stage("planned", json!({"plan": {"strategy": strategy}, "chunks": []}));
        for &input in inputs {
            stage("attempted", json!({"attempt": {"inputTokens": input}}));
            stage("call", json!({"call": call(input)}));
        }
        ends.iter().for_each(|end| stage(end, json!({})));
    };
    prepare("a", "direct", &[], &["failed"]);
    prepare("b", "direct", &[1000], &["ready", "discarded"]);
    prepare("c", "map-reduce", &[200, 30], &["ready", "edited"]);
    let mut summary = call(230);
    summary["preparationId"] = "c".into();

    let scrape = metrics_of(&Home::of(&[log.compact(question, question, summary)]).path());
    assert_eq!(
        scrape.sums_by("dsh_context_preparations_total", &["strategy", "outcome"]),
        json!({"direct/failed": 1, "direct/ready": 1, "direct/discarded": 1, "map-reduce/ready": 1, "map-reduce/committed": 1})
    );
    assert_eq!(
        scrape.sums_by("dsh_usage_tokens_total", &["model", "purpose", "type"]),
        json!({"summariser/preparation/input": 1230, "summariser/preparation/output": 30})
    );
    assert_eq!(
        scrape.sums_by("dsh_context_reclaimed_tokens_total", &["by"]),
        json!({"compaction": guess(100) - guess(20)})
    );
    assert_eq!(scrape.sum("dsh_context_version"), 1.0);
}
#[test]
fn an_edit_after_a_crashed_compaction_is_an_edit() {
    let mut log = Log::new("crashed");
    let question = log.ask("hello").say("user", 100).last_seq();
    log.event("compaction/start", json!({"turn": 1})).event("compaction/summary", json!({}));
    log.event("turn/end", json!({"turn": 1, "reason": {"kind": "interrupted"}}));
    let scrape = metrics_of(&Home::of(&[log.say("user", 40).replacing(question, question)]).path());
    assert_eq!(
        scrape.sums_by("dsh_context_reclaimed_tokens_total", &["by"]),
        json!({"rewrite": guess(100) - guess(40)})
    );
}
