//! When the provider's cache broke, and why.

use serde_json::{Value, json};

use crate::support::*;
use crate::writing::{costing, millis};

/// The request, cause and lost tokens of each break.
fn breaks(store: &std::path::Path) -> Value {
    let rows = scan_json(store, &["--requests"]).into_iter().filter(|row| !row["cache_break"].is_null());
    rows.map(|row| json!([row["request"], row["cache_break"]["cause"], row["cache_break"]["lost_tokens"]])).collect()
}

fn breaks_in(log: &Log) -> Value {
    breaks(&Home::of(&[log]).path())
}

/// A session whose second request, of this size, was read from the cache.
fn warm(prompt: u64) -> Log {
    let mut log = Log::at("cached", millis("2026-08-10T02:00Z"));
    log.message("system/message", json!({"message": {"content": costing(20)}}));
    log.ask("hello").call(usage(prompt, 0, 1)).call(usage(0, prompt, 1));
    log
}

/// Each loss is the smaller of two recorded prompts, less the recorded cache read. A provider that reports its
/// cache writes has cached only those.
#[test]
fn each_recorded_break_has_its_cause() {
    let (switch, compaction) = ("model_switch", "compaction");
    let expected = json!({
        "v0/basic": [], "v3/basic": [], "v4/basic": [], "v4/errors": [], "v4/inject": [],
        "v0/prompt-change": [
            [3, "system", 3422 - 2368], [5, "tools", 4411], [7, "system", 5035 - 2496], [12, "system", 4230 - 2496],
            [14, switch, 4731], [16, switch, 5447], [18, "system", 6378 - 2496],
        ],
        // From v3 a new prompt is appended, which breaks nothing, until a new series moves it to the front.
        "v3/prompt-change": [[5, "system", 9945], [10, "system", 9192 - 6848], [14, switch, 10_120], [16, switch, 10_685]],
        "v4/prompt-change": [[5, "tools", 8563 - 640], [10, "system", 7252], [14, switch, 8576], [16, switch, 9216 - 640]],
        "v4/model-switch": [[4, switch, 7052], [9, switch, 9472], [11, switch, 9920 - 7040], [14, switch, 11_818 - 9536]],
        "v4/compaction": [
            [17, compaction, 12_832 - 5824], [27, compaction, 13_225 - 5824], [36, compaction, 13_689 - 5824],
            [46, compaction, 12_815 - 5824], [51, compaction, 7271 - 5824],
        ],
        "v4/prune": [[8, "prune", 16_337 - 6272]],
        "v4/image": [[4, "image_offload", 8155 - 5824]],
        // This release drops old images without logging it.
        "v3/image": [[4, "unknown", 9489 - 7872]],
    });
    for (name, expected) in expected.as_object().unwrap() {
        assert_eq!(breaks(&recording(name)), *expected, "{name}");
    }
}

#[test]
fn older_formats_give_the_same_causes() {
    for format in ["v0", "v3"] {
        for (scenario, cause) in [("model-switch", "model_switch"), ("compaction", "compaction"), ("prune", "prune")] {
            let row = &scan_json(&recording(format).join(scenario), &[])[0];
            assert_eq!(row["cache_breaks"].as_object().unwrap().keys().collect::<Vec<_>>(), [cause], "{format}");
        }
    }
}

#[test]
fn a_break_loses_more_than_1024_tokens_and_more_than_5_percent_of_the_smaller_prompt() {
    for (before, prompt, read, lost) in [
        (10_000, 50_000, 10_000 - 1024, None),
        (10_000, 50_000, 10_000 - 1025, Some(1025)),
        (100_000, 100_000, 95_000, None),
        (100_000, 100_000, 94_999, Some(5001)),
        (100_000, 3000, 2000, None),
        (100_000, 3000, 0, Some(3000)),
    ] {
        // A prompt that shrinks without a logged cut has changed in a way that the log does not show.
        let cause = if prompt < before { "unknown" } else { "provider" };
        let expected: Vec<_> = lost.iter().map(|lost| json!([3, cause, lost])).collect();
        assert_eq!(breaks_in(warm(before).call(usage(prompt - read, read, 1))), json!(expected));
    }
}

#[test]
fn a_provider_that_never_caches_has_no_breaks() {
    let mut log = Log::new("uncached");
    assert_eq!(breaks_in(log.ask("hello").call(usage(9000, 0, 1)).call(usage(9000, 0, 1))), json!([]));
}

#[test]
fn the_first_cause_that_applies_is_named() {
    const CAUSES: [&str; 8] =
        ["model_switch", "system", "tools", "compaction", "rewrite", "prune", "image_offload", "idle"];
    for (first, named) in CAUSES.into_iter().enumerate() {
        let mut log = warm(9000);
        for (index, cause) in CAUSES.into_iter().enumerate().skip(first).rev() {
            let seq = log.use_tool("read", 50, false).last_seq();
            let model = if index == 0 { "other" } else { "deepseek-v4-flash" };
            let header =
                json!({"config": {"provider": "deepseek-official", "model": model}, "tools": [{"name": "new"}]});
            match cause {
                "model_switch" | "tools" => log.request_header(header),
                "system" => log.message("system/message", json!({"message": {"content": costing(21)}})).replacing(0, 0),
                "compaction" => log.compact(seq, seq, json!({})),
                "rewrite" => log.say("user", 10).replacing(seq, seq),
                "prune" => log.event("compaction/prune", json!({})).tool_result("call", 10, false).replacing(seq, seq),
                "image_offload" => log.event("image/offload", json!({"targets": []})),
                _ => &mut log,
            };
        }
        // A reply without usage shows nothing, and a cause explains one request only.
        log.call(Value::Null).wait(3_600_000).call(usage(9000, 0, 1)).call(usage(9000, 0, 1));
        // The other model has never read from a cache, so it has none to lose.
        let later = (named != "model_switch").then(|| json!([5, "provider", 9000]));
        assert_eq!(breaks_in(&log), Value::from_iter([json!([4, named, 9000])].into_iter().chain(later)));
    }
}

#[test]
fn a_pause_of_over_five_minutes_is_idle_and_a_break_has_a_price() {
    let mut log = warm(1_000_000);
    // Two events lie between a reply and the start of the next step.
    log.wait(300_000 - 2).call(usage(1_000_000, 0, 1)).wait(300_001 - 2).call(usage(1_000_000, 0, 1));
    let scrape = metrics_of(&Home::of(&[&log]).path());
    assert_eq!(scrape.sums_by("dsh_cache_breaks_total", &["cause"]), json!({"provider": 1, "idle": 1}));
    assert_eq!(
        scrape.sums_by("dsh_cache_lost_tokens_total", &["cause"]),
        json!({"provider": 1_000_000, "idle": 1_000_000})
    );
    assert_close(scrape.sum("dsh_cache_break_cost_usd_total"), 2.0 * (0.14 - 0.0028));
}

#[test]
fn a_miss_is_complete_or_falls_back_to_an_older_prefix() {
    let mut log = warm(9000);
    log.use_tool("read", 9000, false).call(usage(9000, 9000, 1)).call(usage(9000, 9000, 1)).call(usage(18_000, 0, 1));
    let requests = Home::of(&[&log]).scan(&["--requests"]);
    let misses: Value = requests.iter().map(|request| request["cache_break"]["miss"].clone()).collect();
    assert_eq!(misses, json!([null, null, null, "partial", "complete"]));
}

#[test]
fn a_change_of_the_reasoning_effort_is_a_cause() {
    let config = json!({"provider": "deepseek-official", "model": "deepseek-v4-flash", "reasoningEffort": "max"});
    let mut log = warm(9000);
    log.request_header(json!({"config": config})).call(usage(9000, 0, 1));
    assert_eq!(breaks_in(&log), json!([[3, "settings", 9000]]));
}
