//! The ingest endpoint of the real binary.

#[path = "../support/mod.rs"]
mod support;

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use support::{Exporter, Log, command, decoded, logs_under, recording, usage};
use tempfile::TempDir;

const NAMED: &str = "0123456789abcdef";
const UNNAMED: &str = "fedcba9876543210";

fn gateway(folder: &TempDir) -> Exporter {
    let tokens = folder.path().join("tokens");
    std::fs::write(&tokens, format!("ci {NAMED}\n{UNNAMED}\n")).unwrap();
    let flags = ["--count-from", "all", "--web.scrape-interval=1s", "--ingest.token-file", tokens.to_str().unwrap()];
    Exporter::start(&folder.path().join("store"), &folder.path().join("state"), &flags)
}

fn try_post(url: &str, token: &str, encoding: &str, body: &[u8]) -> Result<(u16, Value), String> {
    let request = ureq::post(format!("{url}/ingest")).config().proxy(None).http_status_as_error(false).build();
    let request = request.header("authorization", format!("Bearer {token}")).header("dsh-host", "runner\"7");
    let mut response = request.header("content-encoding", encoding).send(body).map_err(|error| error.to_string())?;
    let answer = response.body_mut().read_to_string().map_err(|error| error.to_string())?;
    Ok((response.status().as_u16(), serde_json::from_str(&answer).unwrap_or_default()))
}

fn post(to: &Exporter, token: &str, encoding: &str, body: &[u8]) -> (u16, Value) {
    try_post(&to.url, token, encoding, body).unwrap()
}

fn lines(log: &Log, from: usize) -> String {
    [&log.header].into_iter().chain(&log.events[from..]).map(|line| format!("{line}\n")).collect()
}

/// Sends the events from this seq on, and returns the status and the next seq.
fn send(to: &Exporter, log: &Log, from: usize) -> (u16, Value) {
    let (status, answer) = post(to, NAMED, "identity", lines(log, from).as_bytes());
    (status, answer["next_seq"].clone())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn session(calls: usize) -> Log {
    let mut log = Log::new("main");
    log.ask("hello");
    (0..calls).for_each(|_| _ = log.call(usage(100, 0, 5)));
    log
}

#[test]
fn it_is_off_without_a_token_file() {
    let folder = tempfile::tempdir().unwrap();
    let exporter = Exporter::start(folder.path(), &folder.path().join("state"), &[]);
    assert_eq!(post(&exporter, NAMED, "identity", b"").0, 404);
}

#[test]
fn a_bad_token_file_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = folder.path().join("tokens");
    std::fs::write(&tokens, "\n").unwrap();
    let mut serve = command();
    serve.args(["--web.listen-address", "127.0.0.1:0", "--ingest.token-file"]).arg(&tokens);
    let output = serve.arg("--state-dir").arg(folder.path().join("state")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("tokens: it holds no token"));
}

#[test]
fn batches_are_safe_to_repeat_and_a_gap_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (exporter, mut log) = (gateway(&folder), session(2));
    assert_eq!(send(&exporter, &log, 4), (409, json!(0)));
    for from in [0, 0, 5] {
        assert_eq!(send(&exporter, &log, from), (200, json!(10)));
    }
    log.call(usage(100, 0, 5));
    assert_eq!(send(&exporter, &log, 11), (409, json!(10)));
    assert_eq!(send(&exporter, &log, 8), (200, json!(13)));

    let scrape = exporter.wait_until(r#"dsh_requests_total{sender="ci",project="shop"}"#, 3.0);
    assert_eq!(scrape.sum(r#"dsh_context_tokens{sender="ci",category="assistant"}"#), 15.0);
    assert_eq!(scrape.select("dsh_request_number").len(), 3);
}

#[test]
fn what_was_acknowledged_survives_a_kill_and_is_not_counted_again() {
    let folder = tempfile::tempdir().unwrap();
    let (exporter, mut log) = (gateway(&folder), session(2));
    assert_eq!(send(&exporter, &log, 0).0, 200);
    drop(exporter);

    let exporter = gateway(&folder);
    assert_eq!(exporter.wait_until("dsh_requests_total", 2.0).select("dsh_request_number").len(), 2);
    log.call(usage(100, 0, 5));
    assert_eq!(send(&exporter, &log, 10), (409, json!(0)));
    assert_eq!(send(&exporter, &log, 0).0, 200);
    exporter.wait_until("dsh_requests_total", 3.0);
}

#[test]
fn the_bars_of_a_finished_session_wait_through_restarts_until_they_are_scraped() {
    let folder = tempfile::tempdir().unwrap();
    let mut exporter = gateway(&folder);
    assert_eq!(send(&exporter, &session(2), 0).0, 200);
    assert!(exporter.terminate().success());
    drop(gateway(&folder));

    let mut exporter = gateway(&folder);
    let scrape = exporter.scrape();
    assert_eq!((scrape.sum("dsh_request_number"), scrape.sum("dsh_request_prompt_tokens")), (3.0, 200.0));
    // The first sample ends with the requests' own samples, and is shown only after the commit that notes both.
    support::wait_for(|| (exporter.scrape().sum("dsh_requests_total") == 2.0).then_some(()).ok_or(exporter.log()));
    assert!(exporter.terminate().success());
    assert!(gateway(&folder).wait_until("dsh_requests_total", 2.0).select("dsh_request_number").is_empty());
}

#[test]
fn a_harness_that_lost_its_last_events_in_a_crash_goes_on_counting() {
    let folder = tempfile::tempdir().unwrap();
    let (exporter, mut log) = (gateway(&folder), session(2));
    send(&exporter, &log, 0);
    log.events.truncate(7);
    log.call(usage(40, 0, 5));
    assert_eq!(send(&exporter, &log, 0).0, 200);
    exporter.wait_until(r#"dsh_usage_tokens_total{type="input"}"#, 240.0);
}

#[test]
fn a_session_that_also_lies_in_a_store_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let (exporter, mut log) = (gateway(&folder), session(2));
    send(&exporter, &log, 0);
    log.call(usage(100, 0, 5)).write(&folder.path().join("store"));
    exporter.wait_until("dsh_requests_total", 3.0);
    log.call(usage(100, 0, 5));
    send(&exporter, &log, 10);
    let scrape = exporter.wait_until("dsh_requests_total", 4.0);
    assert_eq!(scrape.select("dsh_context_window_tokens").len(), 1);
}

#[test]
fn recordings_count_the_same_whether_sent_or_read() {
    for name in ["v0/fork", "v3/compaction", "v4/fork", "v4/errors"] {
        let (folder, store) = (tempfile::tempdir().unwrap(), recording(name));
        let exporter = gateway(&folder);
        for log in logs_under(&store) {
            assert_eq!(post(&exporter, UNNAMED, "gzip", &gzip(&decoded(&log))).0, 200);
        }
        let read = Exporter::start(Path::new(&store), &folder.path().join("other"), &["--count-from", "all"]).scrape();
        for metric in ["dsh_requests_total", "dsh_usage_tokens_total", "dsh_context_sent_tokens_total"] {
            assert!(read.sum(metric) > 0.0);
            let scrape = exporter.wait_until(metric, read.sum(metric));
            assert!(scrape.points.iter().all(|point| !point.labels.contains_key("sender")), "the token has no name");
        }
    }
}

#[test]
fn what_cannot_be_used_is_skipped_and_counted_once_however_often_it_is_sent() {
    let folder = tempfile::tempdir().unwrap();
    let (exporter, mut log) = (gateway(&folder), session(1));
    log.event("x", json!({})).events[7] = json!("secret");
    log.message("user/message", json!({"content": "secret"})).call(usage(400, 0, 5));
    for from in [0, 0, 5, 7, 8] {
        assert_eq!(send(&exporter, &log, from), (200, json!(12)));
    }
    let scrape = exporter.wait_until(r#"dsh_usage_tokens_total{type="input"}"#, 500.0);
    for cause in ["invalid_line", "invalid_field"] {
        assert_eq!(scrape.sum(&format!(r#"dsh_exporter_skipped_events_total{{cause="{cause}"}}"#)), 1.0);
        assert_eq!(exporter.log().matches(cause).count(), 1);
    }
    assert!(!exporter.log().contains("secret"));
}

#[test]
fn bad_batches_are_refused_with_their_cause_and_count_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (exporter, text) = (gateway(&folder), session(1).text());
    let mut damaged = gzip(text.as_bytes());
    let checksum = damaged.len() - 6;
    damaged[checksum] ^= 1;
    let bad_line = format!("{}\n{{\"secret\"\n", session(0).header);
    let cases: [(&str, &str, Vec<u8>, u16, &str); 6] = [
        ("0123456789abcdeX", "identity", text.clone().into(), 401, "token"),
        (NAMED, "br", text.clone().into(), 415, "gzip"),
        (NAMED, "gzip", damaged, 400, "checksum"),
        (NAMED, "gzip", gzip(&[b'\n'; 1 << 20]).repeat(81), 413, "80 MiB"),
        (NAMED, "identity", text.replace(r#""version":4"#, r#""version":9"#).into(), 400, "v9 is not supported"),
        (NAMED, "identity", bad_line.into(), 400, "line 2: invalid JSON"),
    ];
    for (token, encoding, body, status, cause) in cases {
        let (answered, answer) = post(&exporter, token, encoding, &body);
        assert!(answered == status && answer["error"].as_str().unwrap().contains(cause), "{answered} {answer}");
    }
    let scrape = exporter.wait_until("dsh_exporter_ingest_batches_total", 6.0);
    assert_eq!(scrape.sum("dsh_requests_total"), 0.0);
    assert!(!exporter.log().contains("secret") && !exporter.log().contains("0123456789"));
}

#[test]
fn totals_end_exact_although_the_gateway_is_killed_again_and_again_under_load() {
    const SESSIONS: usize = 8;
    const CALLS: usize = 40;
    let folder = tempfile::tempdir().unwrap();
    let mut exporter = gateway(&folder);
    let url = std::sync::Mutex::new(exporter.url.clone());
    let play = |number: usize| {
        let (mut log, mut next_seq) = (Log::new(&format!("run-{number}")), 0);
        log.ask("hello");
        for _ in 0..CALLS {
            log.call(usage(100, 0, 5));
            support::wait_for(|| {
                let url = url.lock().unwrap().clone();
                let (_, answer) = try_post(&url, NAMED, "identity", lines(&log, next_seq).as_bytes())?;
                next_seq = answer["next_seq"].as_u64().ok_or(answer.to_string())? as usize;
                (next_seq == log.events.len()).then_some(()).ok_or(answer.to_string())
            });
        }
    };
    std::thread::scope(|scope| {
        (0..SESSIONS).for_each(|number| _ = scope.spawn(move || play(number)));
        for share in 1..=5 {
            let reached = |scrape: support::Scrape| scrape.sum("dsh_requests_total") >= (share * 50) as f64;
            support::wait_for(|| reached(exporter.look()).then_some(()).ok_or(exporter.log()));
            // Its port may go to another test's gateway, which must not get these batches.
            url.lock().unwrap().clear();
            exporter.kill();
            exporter = gateway(&folder);
            url.lock().unwrap().clone_from(&exporter.url);
        }
    });
    let scrape = exporter.wait_until("dsh_requests_total", (SESSIONS * CALLS) as f64);
    assert_eq!(scrape.sum("dsh_usage_tokens_total"), (SESSIONS * CALLS * 105) as f64);
}

#[cfg(unix)]
#[test]
fn a_reload_replaces_the_tokens_and_reaches_a_session_that_is_being_sent() {
    let folder = tempfile::tempdir().unwrap();
    let (tokens, config) = (folder.path().join("tokens"), folder.path().join("config.toml"));
    std::fs::write(&tokens, format!("{NAMED}\n{UNNAMED}")).unwrap();
    std::fs::write(&config, "").unwrap();
    let flags =
        ["--count-from=all", "--ingest.token-file", tokens.to_str().unwrap(), "--config", config.to_str().unwrap()];
    let exporter = Exporter::start(&folder.path().join("store"), &folder.path().join("state"), &flags);
    let mut log = session(1);
    assert_eq!(send(&exporter, &log, 0).0, 200);
    let status_for = |token| post(&exporter, token, "identity", lines(&Log::new("other"), 0).as_bytes()).0;

    std::fs::write(&tokens, "short").unwrap();
    exporter.reload();
    assert!(exporter.log().contains("tokens: line 1"), "{}", exporter.log());
    assert_eq!(status_for(UNNAMED), 200);

    std::fs::write(&tokens, NAMED).unwrap();
    std::fs::write(&config, "[[project]]\npattern = '*'\nname = 'renamed'").unwrap();
    exporter.reload();
    assert_eq!(status_for(UNNAMED), 401);
    let sent = log.events.len();
    assert_eq!(send(&exporter, log.call(usage(100, 0, 5)), sent).0, 200);
    let scrape = exporter.wait_until("dsh_requests_total", 2.0);
    assert_eq!(scrape.sum(r#"dsh_requests_total{project="renamed"}"#), 1.0);
}
