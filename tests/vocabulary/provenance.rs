//! What was injected, and by whom.

use serde_json::json;

use crate::FORMATS;
use crate::plain_model::Figures;
use crate::support::*;
use crate::writing::{assert_near_estimates, costing, guess};

#[test]
fn injections_count_by_producer_and_form_and_skills_by_name() {
    for format in FORMATS {
        let folder = recording(format).join("inject");
        let mut expected = json!({
            "agent-instructions/instructions": 3, "skill-catalog/catalog": 1, "skill-invocation/instructions": 1,
            "ci-watch/notice": 1, "ci-watch/none": 1, "repeat-tool-reminder/notice": 1,
        });
        if format != "v0" {
            expected["runtime-context/snapshot"] = 1.into();
        }
        let (scrape, skill_tokens) = (metrics_of(&folder), Figures::of(&folder).injected_tokens["skill-invocation"]);
        assert_eq!(scrape.sums_by("dsh_injections_total", &["producer", "form"]), expected, "{format}");
        assert_eq!(scrape.sums_by("dsh_skill_invocations_total", &["skill"]), json!({"release-notes": 1}));
        assert_near_estimates(
            &scrape.sums_by("dsh_skill_tokens_total", &["skill"]),
            &json!({"release-notes": skill_tokens}),
        );
    }
}

#[test]
fn a_producer_has_one_name_in_every_format() {
    let mut log = Log::new("producers");
    for (old, new) in [("tools-code-mode", "ptc-mode"), ("dsh-compaction-basic", "compact-basic"), ("x", "plugin:x")] {
        log.message("user/message", json!({"content": costing(10), "source": {"kind": "plugin", "plugin": old}}));
        log.say(new, 20);
    }
    log.say("goal", 9).say("user", 50).call(usage(0, 0, 0));
    let scrape = metrics_of(&Home::of(&[&log]).path());
    let both = guess(10) + guess(20);
    let expected = json!({"ptc-mode": both, "compact-basic": both, "x": both, "goal": guess(9)});
    assert_eq!(scrape.sums_by("dsh_injection_tokens_total", &["producer"]), expected);
}

#[test]
fn a_name_from_a_log_stays_text_in_a_label() {
    let (mut log, name) = (Log::new("quoted"), "a\"} 1\n# b\\中");
    let scrape = metrics_of(&Home::of(&[log.say(name, 10)]).path());
    assert_eq!(scrape.sums_by("dsh_injections_total", &["producer"]), json!({name: 1}));
}
