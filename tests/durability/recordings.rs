//! What the real harness does to a store when it upgrades, repairs or resumes sessions.

use std::fs;

use crate::site::{REQUESTS, Site, UNREADABLE, for_each, reach, rewrite};
use crate::support::{Exporter, Scrape, json_lines, logs_under, recording};

/// Counts of events, which unlike estimates of tokens are the same in every format.
const EVENT_COUNTS: [&str; 8] = [
    "dsh_sessions_started_total",
    "dsh_turn_ends_total",
    "dsh_step_ends_total",
    "dsh_tool_executions_total",
    "dsh_injections_total",
    "dsh_context_compactions_total",
    "dsh_context_prunes_total",
    "dsh_model_latency_seconds_count",
];

fn install(site: &Site, name: &str) {
    let sessions = recording(name).join("sessions");
    for log in logs_under(&sessions) {
        rewrite(&site.store.join(log.strip_prefix(&sessions).unwrap()), &fs::read(&log).unwrap());
    }
}

fn expect_recorded_figures(exporter: &Exporter, name: &str) -> Scrape {
    let sessions = json_lines(&fs::read(recording(name).join("sessions.jsonl")).unwrap());
    let sum = |field: &str| sessions.iter().map(|row| row.pointer(field).unwrap().as_u64().unwrap() as usize).sum();
    for (purpose, field) in [("request", "usage"), ("summary", "summary_usage")] {
        for kind in ["input", "cache_read", "cache_write", "output"] {
            let selector = format!(r#"dsh_usage_tokens_total{{type="{kind}",purpose="{purpose}"}}"#);
            reach(exporter, &selector, sum(&format!("/{field}/{kind}")));
        }
    }
    reach(exporter, REQUESTS, sum("/requests"))
}

fn check(scenarios: &[&str]) {
    for_each(scenarios.iter().flat_map(|scenario| [(scenario, true), (scenario, false)]), |(scenario, stops)| {
        let (before, after) = (format!("{scenario}/before"), format!("{scenario}/after"));
        let site = Site::new();
        install(&site, &before);
        let mut exporter = Some(site.start());
        expect_recorded_figures(exporter.as_ref().unwrap(), &before);
        exporter.take_if(|_| stops);
        install(&site, &after);
        let exporter = exporter.unwrap_or_else(|| site.start());
        expect_recorded_figures(&exporter, &after);

        let read_at_once = Site { store: site.store.clone(), ..Site::new() }.start().scrape();
        for counter in EVENT_COUNTS {
            reach(&exporter, counter, read_at_once.sum(counter) as usize);
        }
        drop(exporter);
        assert_eq!(expect_recorded_figures(&site.start(), &after).sum(UNREADABLE), 0.0);
    });
}

#[test]
fn an_upgrade_counts_only_what_is_new() {
    check(&["v3/upgrade", "v4/upgrade"]);
}

#[test]
fn a_crash_repair_counts_only_what_is_new() {
    check(&["v0/crash", "v3/crash", "v4/crash"]);
}

#[test]
fn a_resume_counts_only_what_is_new() {
    check(&["v0/resume", "v3/resume", "v4/resume"]);
}
