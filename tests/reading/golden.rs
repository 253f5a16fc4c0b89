//! The public surface, so that any change to it shows as a diff. `INSTA_UPDATE=always cargo test` accepts one.

use serde_json::json;

use crate::support::*;

const LIVE: &str = "0a0a0a0a-0000-4000-8000-000000000001";

/// A flat price, since the embedded ones depend on the hour at which the test runs.
const CONFIG: &str = "[[price]]\nprovider = 'local'\nmodels = ['small']\ninput = 1\ncache_read = 0.1\noutput = 2";

/// The exporter's own metrics that depend on the stores alone.
const STEADY: [&str; 5] = ["ready", "logs_followed", "stores_missing", "unreadable_logs", "state_writable"];

fn live_session(start: i64) -> Log {
    let mut log = Log::at(LIVE, start);
    let tools = json!([{"name": "read", "description": "Reads a file.", "parameters": {}}]);
    let config = json!({"provider": "local", "model": "small", "maxTokens": 8000});
    log.event("request/header", json!({"header": {"config": config, "tools": tools}}));
    log.event("request/context", json!({"contextWindow": 100_000}));
    log.message("system/message", json!({"message": {"content": [{"type": "text", "text": "Be brief."}]}}));
    log.ask("hello").call(usage(2000, 0, 10)).call(usage(500, 2000, 10)).end_turn().ask("go on");
    log.message(
        "user/message",
        json!({"content": [{"type": "text", "text": "noon"}], "source": {"kind": "time-context"}}),
    );
    log.event("todo/write", json!({"todos": [{"status": "pending"}]}));
    log.call(usage(500, 2500, 10)).call(usage(500, 3000, 10));
    log
}

/// The line as it stays from run to run, or `None` if it has no such form.
fn steady(line: &str, start: i64) -> Option<String> {
    let point = Scrape::parse(line.to_owned()).points.pop()?;
    let is_volatile = point.name.starts_with("process_")
        || point.name.strip_prefix("dsh_exporter_").is_some_and(|name| !STEADY.contains(&name))
        // The recorded sessions are active only just after they are made.
        || point.labels.get("session").is_some_and(|session| session != LIVE);
    let series = line.rsplitn(2 + usize::from(point.time.is_some()), ' ').last().unwrap();
    let value = match point.name.ends_with("_timestamp_seconds") {
        true => format!("start+{}ms", (point.value * 1000.0).round() as i64 - start),
        // The order in which fractions are added varies.
        false => ((point.value * 1e10).round() / 1e10).to_string(),
    };
    let time = point.time.map(|time| format!(" start+{}ms", time - start)).unwrap_or_default();
    (!is_volatile).then(|| format!("{series} {value}{time}\n"))
}

#[test]
fn a_scrape_is_as_it_was() {
    let start = now() - 60_000;
    let home = Home::of(&[&live_session(start)]);
    let mut flags = vec![home.config(CONFIG)];
    for name in ["v0/errors", "v3/inject", "v4/fork"] {
        flags.push(format!("--store={}", recording(name).display()));
    }
    let scrape = home.serve(&flags.iter().map(String::as_str).collect::<Vec<_>>()).scrape();

    let mut text = String::new();
    for family in scrape.text.split("# HELP ").skip(1) {
        let lines: Vec<_> = family.lines().collect();
        let samples: String = lines[2..].iter().filter_map(|line| steady(line, start)).collect();
        if !samples.is_empty() {
            text += &format!("# HELP {}\n{}\n{samples}", lines[0], lines[1]);
        }
    }
    insta::assert_snapshot!("scrape", text);
}

#[test]
fn the_metric_reference_is_the_generated_one() {
    let generated = String::from_utf8(command().arg("metrics").output().unwrap().stdout).unwrap();
    assert!(generated == include_str!("../../docs/metrics.md"), "run `dsh-exporter metrics > docs/metrics.md`");
}
