//! Reloading the config while `serve` runs.

use serde_json::{Value, json};

use crate::support::*;

const SUCCESSFUL: &str = "dsh_exporter_config_last_reload_successful";
const LOADED_AT: &str = "dsh_exporter_config_last_reload_success_timestamp_seconds";

/// A config under which each request of [`priced_session`] costs this many dollars.
fn price(dollars: u32) -> String {
    format!("[[price]]\nprovider = 'local'\nmodels = ['small']\ninput = {dollars}\ncache_read = 0\noutput = 0\n")
}

fn priced_session(start: i64) -> Log {
    let mut log = Log::at("main", start);
    log.route("local", "small", 10_000_000).ask("hello").call(usage(1_000_000, 0, 0));
    log
}

#[test]
fn a_reload_reaches_an_open_session_and_counts_nothing_twice() {
    let start = now();
    let mut exporter = InProcess::start(&price(1), start);
    let mut log = priced_session(start);
    exporter.write_at(start + 60_000, &mut log);

    let rules = "[[project]]\npattern = '*'\nname = 'renamed'\n[[threshold]]\ntokens = 5000";
    let scrape = exporter.at(start + 61_000).reload(&(price(3) + rules)).get(Client::Curl);
    assert_eq!(scrape.sum(r#"dsh_context_compaction_threshold_tokens{project="renamed"}"#), 5000.0);
    assert_eq!((scrape.sum("dsh_requests_total"), scrape.sum("dsh_cost_usd_total")), (1.0, 1.0));
    assert_eq!(scrape.sum(LOADED_AT), (start + 61_000) as f64 / 1000.0);

    log.call(usage(1_000_000, 0, 0));
    let scrape = exporter.write_at(start + 62_000, &mut log).get(Client::Curl);
    assert_eq!((scrape.sum("dsh_requests_total"), scrape.sum("dsh_cost_usd_total")), (2.0, 4.0));
    assert_eq!(scrape.sum(r#"dsh_cost_usd_total{project="renamed"}"#), 3.0);
    assert_eq!(exporter.restart().get(Client::Curl).sum("dsh_requests_total"), 2.0);
}

#[test]
fn a_reload_changes_the_limits() {
    let mut exporter = InProcess::start("[limits]\nsessions = 1\nprojects = 1", now());
    let write = |exporter: &mut InProcess, name: &str| {
        let mut log = Log::at(name, exporter.now()).with("cwd", format!("/work/{name}"));
        exporter.write_at(exporter.now() + 60_000, log.ask("hello").call(usage(100, 0, 5)));
    };
    write(&mut exporter, "a");
    write(&mut exporter, "b");
    let hidden = r#"dsh_exporter_active_sessions{gauges="hidden"}"#;
    assert_eq!(exporter.get(Client::Curl).sum(hidden), 1.0);

    write(exporter.reload(""), "c");
    let scrape = exporter.get(Client::Curl);
    assert_eq!(scrape.sum(hidden), 0.0);
    assert_eq!(scrape.sums_by("dsh_requests_total", &["project"]), json!({"a": 1, "other": 1, "c": 1}));
}

#[test]
fn a_removed_store_is_left_alone_and_counts_nothing_twice_when_it_returns() {
    let start = now();
    let mut exporter = InProcess::start("", start);
    let mut log = priced_session(start);
    exporter.write_at(start + 60_000, &mut log).reload("[[store]]\npath = 'elsewhere'");
    let scrape = exporter.write_at(start + 61_000, log.call(usage(100, 0, 5))).get(Client::Curl);
    assert_eq!((scrape.sum("dsh_requests_total"), scrape.sum("dsh_exporter_stores_missing")), (1.0, 1.0));

    let scrape = exporter.reload("").write_at(start + 62_000, log.call(usage(100, 0, 5))).get(Client::Curl);
    assert_eq!((scrape.sum("dsh_requests_total"), scrape.sum("dsh_exporter_stores_missing")), (3.0, 0.0));
}

#[cfg(unix)]
#[test]
fn sighup_reaches_the_page_and_a_bad_file_leaves_the_old_one_in_force() {
    let mut log = priced_session(now() - 60_000);
    let home = Home::of(&[]);
    log.write(&home.sessions());
    let exporter = home.serve(&[&home.config(&price(1))]);
    assert!(exporter.log().contains(&format!("following the store {}", home.path().display())));
    let cost_on_page = || {
        let session: Value = serde_json::from_str(&exporter.get("/api/session/main").1).unwrap();
        session["summary"]["cost_usd"].as_f64()
    };
    assert_eq!(cost_on_page(), Some(1.0));

    home.config(&price(2));
    exporter.reload();
    assert_eq!(cost_on_page(), Some(2.0));
    let loaded_at = exporter.wait_until("dsh_session_cost_usd", 2.0).sum(LOADED_AT);

    home.config(&(price(5) + "[catalog]\npath = 'absent.json'"));
    exporter.reload();
    assert_eq!(exporter.wait_until(SUCCESSFUL, 0.0).sum(LOADED_AT), loaded_at);
    assert!(
        ["config.toml: line 8", "absent.json"].iter().all(|part| exporter.log().contains(part)),
        "{}",
        exporter.log()
    );
    log.call(usage(1_000_000, 0, 0)).write(&home.sessions());
    exporter.wait_until("dsh_cost_usd_total", 3.0);

    home.config("");
    exporter.reload();
    exporter.wait_until(SUCCESSFUL, 1.0);
}

#[cfg(unix)]
#[test]
fn reloads_while_logs_grow_lose_nothing_and_count_nothing_twice() {
    let home = Home::of(&[]);
    let exporter = home.serve(&[&home.config("")]);
    let mut logs: Vec<_> = (0..10).map(|index| Log::at(&format!("s{index}"), now() - 60_000)).collect();
    for round in 0..20 {
        for log in &mut logs {
            log.ask("go on").call(usage(100, 0, 5)).end_turn().write(&home.sessions());
        }
        home.config(&format!("[[project]]\npattern = '*'\nname = 'round-{round}'"));
        exporter.reload();
    }
    exporter.wait_until(r#"dsh_session_turns{project="round-19"}"#, 200.0);
    exporter.wait_until("dsh_requests_total", 200.0);
}
