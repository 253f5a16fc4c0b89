//! The made-up fleet goes through the same code as real logs.

use std::fs;

use dsh_exporter::demo::{Fleet, Plan};

use crate::support::*;

const MINUTE: i64 = 60_000;

#[test]
fn the_counters_equal_what_the_generator_wrote_in_the_past_and_live() {
    let (home, now_ms) = (Home::of(&[]), now() - 10 * MINUTE);
    let plan = Plan { seed: 3, agents: 2, start_ms: now_ms - 60 * MINUTE, now_ms, chinese: false };
    let mut fleet = Fleet::new(&home.sessions(), plan);
    fleet.advance_to(now_ms).unwrap();
    let exporter = home.serve(&[]);
    for time in [now_ms, now_ms + 10 * MINUTE] {
        fleet.advance_to(time).unwrap();
        let written = fleet.written();
        for (selector, total) in [
            ("dsh_sessions_started_total", written.sessions),
            ("dsh_requests_total", written.requests),
            (r#"dsh_usage_tokens_total{purpose="request",type="input"}"#, written.input),
            (r#"dsh_usage_tokens_total{purpose="request",type="cache_read"}"#, written.cache_read),
            (r#"dsh_usage_tokens_total{purpose="request",type="cache_write"}"#, written.cache_write),
            (r#"dsh_usage_tokens_total{purpose="request",type="output"}"#, written.output),
            (r#"dsh_context_compactions_total{outcome="completed"}"#, written.compactions),
            ("dsh_context_prunes_total", written.prunes),
            ("dsh_model_switches_total", written.model_switches),
            ("dsh_tool_executions_total", written.tool_calls),
        ] {
            assert!(total > 0 || selector.contains("cache_write"), "the fleet has no {selector}");
            exporter.wait_until(selector, total as f64);
        }
    }
}

#[test]
fn the_demo_touches_nothing_of_the_users_and_leaves_nothing_behind() {
    let home = Home::of(&[&crate::session_with_calls("private", 1).with("cwd", "/srv/private")]);
    let [user, temporary] = ["user", "tmp"].map(|name| home.beside(name));
    [&user, &temporary].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let mut demo = command();
    demo.args(["--demo", "--demo.agents=1", "--demo.past=30m"]).env("HOME", &user).env("TMPDIR", &temporary);
    demo.env("DSH_HOME", home.path()).env("DSH_EXPORTER_STATE_DIR", user.join("state"));
    let mut exporter = Exporter::spawn(&mut demo).ready();

    let scrape = exporter.scrape();
    assert!(scrape.sum("dsh_requests_total") > 100.0 && scrape.sum("dsh_context_tokens") > 0.0);
    assert!(!scrape.text.contains(r#"project="private""#));
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 1);
    assert!(exporter.terminate().success());
    assert_eq!([user, temporary].map(|folder| fs::read_dir(folder).unwrap().count()), [0, 0]);
}
