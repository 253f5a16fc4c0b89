//! Who pays for the context, request after request.

use serde_json::json;

use crate::plain_model::Figures;
use crate::support::*;
use crate::writing::{assert_near_estimates, guess};

#[test]
fn rent_and_the_other_categories_add_up_to_what_was_sent_on_every_recording() {
    // A label for each store keeps the recordings apart in one scrape. `before` is a copy of part of `after`.
    let recordings: Vec<_> = all_recordings().into_iter().filter(|folder| !folder.ends_with("before")).collect();
    let store = |(index, folder)| format!("[[store]]\npath = {folder:?}\nlabels.recording = '{index}'\n");
    let home = Home::of(&[]);
    let config = home.config(&recordings.iter().enumerate().map(store).collect::<String>());
    let mut serve = command();
    serve.args([&config, "--count-from=all", "--state-dir"]).arg(home.beside("state"));
    let scrape = Exporter::spawn(&mut serve).ready().scrape();

    for (index, folder) in recordings.iter().enumerate() {
        println!("{}", folder.display());
        let requests = scan_json(folder, &["--requests"]);
        let sent = |category: &str| column_sum(&requests, &format!("/measured/{category}"));
        let sum = |name: &str, label: &str| scrape.sum(&format!(r#"{name}{{recording="{index}"{label}}}"#));
        for category in ["system", "tool_schemas", "user", "injected", "assistant", "tool_results"] {
            assert_eq!(sum("dsh_context_sent_tokens_total", &format!(r#",category="{category}""#)), sent(category));
        }
        assert_eq!(sum("dsh_tool_rent_tokens_total", ""), sent("tool_results"));
        assert_eq!(sum("dsh_injection_rent_tokens_total", ""), sent("injected"));
    }
}

#[test]
fn each_tool_and_producer_pays_its_own_share() {
    for name in
        ["v0/inject", "v0/prune", "v3/inject", "v3/prompt-change", "v4/compaction", "v4/prompt-change", "v4/prune"]
    {
        let (scrape, expected) = (metrics_of(&recording(name)), Figures::of(&recording(name)));
        assert!(!expected.tool_rent.is_empty());
        assert_eq!(scrape.sums_by("dsh_tool_executions_total", &["tool"]), json!(expected.tool_calls), "{name}");
        for (metric, label, sums) in [
            ("dsh_tool_rent_tokens_total", "tool", expected.tool_rent),
            ("dsh_tool_result_tokens_total", "tool", expected.result_tokens),
            ("dsh_tool_schema_sent_tokens_total", "tool", expected.schemas_sent),
            ("dsh_injection_tokens_total", "producer", expected.injected_tokens),
            ("dsh_injection_rent_tokens_total", "producer", expected.injection_rent),
            ("dsh_context_reclaimed_tokens_total", "by", expected.reclaimed),
        ] {
            println!("{metric} of {name}");
            assert_near_estimates(&scrape.sums_by(metric, &[label]), &json!(sums));
        }
    }
}

#[test]
fn a_result_pays_until_it_leaves_and_an_unused_schema_is_dead_weight() {
    let mut log = Log::new("rent");
    // `{"name":"read"}` has 15 characters, and `{"name":"never_used"}` 21. Their list has 15 tokens with its frame.
    log.request_header(json!({"config": {}, "tools": [{"name": "read"}, {"name": "never_used"}]}));
    let result = log.ask("hello").call(usage(0, 0, 0)).use_tool("read", 100, false).last_seq();
    log.call(usage(0, 0, 0)).call(usage(0, 0, 0)).event("compaction/prune", json!({}));
    let pruned = log.tool_result("call", 30, false).replacing(result, result).last_seq();
    log.call(usage(0, 0, 0)).compact(pruned, pruned, json!({})).call(usage(0, 0, 0));

    let scrape = metrics_of(&Home::of(&[&log]).path());
    assert_eq!(scrape.sums_by("dsh_tool_rent_tokens_total", &["tool"]), json!({"read": 2 * guess(100) + guess(30)}));
    assert_eq!(
        scrape.sums_by("dsh_injection_rent_tokens_total", &["producer"]),
        json!({"compact-checkpoint": guess(20)})
    );
    assert_eq!(scrape.sums_by("dsh_tool_executions_total", &["tool"]), json!({"read": 1}));
    assert_eq!(
        scrape.sums_by("dsh_tool_schema_sent_tokens_total", &["tool"]),
        json!({"read": 5 * 6, "never_used": 5 * 9})
    );
}
