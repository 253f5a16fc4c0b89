//! Logs that are torn, upgraded, cut back, damaged or late.

use std::fs;

use serde_json::json;

use crate::support::*;
use crate::{assert_counted, session_with_calls};

#[test]
fn every_frame_is_read() {
    let (home, mut log) = (Home::absent(), session_with_calls("frames", 1));
    log.write(&home.sessions());
    log.call(usage(100, 0, 5)).write(&home.sessions());
    assert_counted(&home, &home.serve(&[]), 2, 200);
}

#[test]
fn a_half_written_tail_counts_once_it_is_whole() {
    for compressed in [true, false] {
        let (home, mut log) = (Home::absent(), session_with_calls("torn", 1));
        let (first, path) = (log.take_frames(), log.path(&home.sessions()));
        log.call(usage(100, 0, 5));
        let (path, bytes, cut) = match compressed {
            true => (path, [&first[..], &log.take_frames()].concat(), first.len() + 40),
            false => (path.with_extension(""), log.text().into_bytes(), log.text().rfind("inputTokens").unwrap()),
        };
        append(&path, &bytes[..cut]);
        let exporter = home.serve(&[]);
        assert_counted(&home, &exporter, 1, 100);
        append(&path, &bytes[cut..]);
        assert_counted(&home, &exporter, 2, 200);
    }
}

#[test]
fn a_versioned_name_is_found_and_other_files_are_not_logs() {
    let log = session_with_calls("named", 1).with("version", 3);
    let home = Home::of(&[&log]);
    assert!(log.path(&home.sessions()).ends_with("session.v3.jsonl.zstd"));
    for name in ["session.lock", "session.v4.jsonl.zstd.tmp"] {
        append(&log.path(&home.sessions()).with_file_name(name), b"not a log\n");
    }
    assert_counted(&home, &home.serve(&[]), 1, 100);
}

#[test]
fn an_upgraded_log_repeats_nothing() {
    let old = session_with_calls("upgraded", 2).with("version", 0);
    let mut new = old.unwritten().with("version", 4);
    new.events.insert(0, json!({"type": "plugin/added", "time": old.header["createdAt"], "data": {}}));
    new.events.iter_mut().enumerate().for_each(|(seq, event)| event["seq"] = seq.into());
    new.call(usage(100, 0, 5));

    let both = Home::of(&[&old, &new]);
    assert_counted(&both, &both.serve(&[]), 3, 300);

    let home = Home::of(&[&old]);
    let exporter = home.serve(&[]);
    assert_counted(&home, &exporter, 2, 200);
    new.write(&home.sessions());
    assert_counted(&home, &exporter, 3, 300);
}

#[test]
fn an_unknown_format_is_unsupported_and_its_stale_file_is_not_read() {
    let stale = session_with_calls("future", 2);
    let home = Home::of(&[&stale, &stale.clone().with("version", 10), &session_with_calls("fine", 1)]);
    // The header decides too, whatever the file is called.
    let mut misnamed = session_with_calls("misnamed", 2).with("version", 5);
    append(&home.sessions().join("project/misnamed/session.jsonl.zstd"), &misnamed.take_frames());

    let output = home.try_scan(&[]);
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), json_lines(&output.stdout).len()), (Some(1), 1));
    assert!(errors.contains("session.v10.jsonl.zstd: log format v10 is not supported"), "{errors}");
    assert!(errors.contains("session.jsonl.zstd: log format v5 is not supported"), "{errors}");

    let scrape = home.serve(&[]).scrape();
    assert_eq!(scrape.sums_by("dsh_exporter_unreadable_logs", &["cause"]), json!({"unsupported": 2}));
    assert_eq!(scrape.sum("dsh_requests_total"), 1.0);
}

#[test]
fn a_store_that_appears_later_is_followed_from_its_first_event() {
    let home = Home::absent();
    let exporter = Exporter::start(&home.path(), &home.beside("state"), &[]);
    assert_eq!(exporter.look().sum("dsh_exporter_stores_missing"), 1.0);
    session_with_calls("late", 1).write(&home.sessions());
    assert_counted(&home, &exporter, 1, 100);
    exporter.wait_until(r#"dsh_context_tokens{category="user"}"#, 10.0);
    exporter.wait_until("dsh_exporter_stores_missing", 0.0);
}

#[test]
fn a_log_that_is_truncated_and_written_again_repeats_nothing() {
    let (home, mut log) = (Home::absent(), session_with_calls("cut", 2));
    let path = log.write(&home.sessions());
    let exporter = home.serve(&[]);
    assert_counted(&home, &exporter, 2, 200);

    // In one frame and longer than before, so that the old offset lies inside it.
    fs::write(&path, frame(log.call(usage(100, 0, 5)).text().as_bytes())).unwrap();
    assert_counted(&home, &exporter, 3, 300);

    let mut shorter = log.unwritten();
    shorter.events.truncate(log.events.len() - 6);
    fs::write(&path, shorter.take_frames()).unwrap();
    exporter.wait_until("dsh_session_steps", 1.0);
    assert_eq!(exporter.look().sum("dsh_requests_total"), 3.0);

    shorter.call(usage(7, 0, 5)).write(&home.sessions());
    exporter.wait_until(r#"dsh_usage_tokens_total{type="input"}"#, 307.0);
    assert_eq!(exporter.look().sum("dsh_requests_total"), 4.0);
}

#[test]
fn damage_is_named_without_quoting_the_log_and_stops_nothing_else() {
    let home = Home::of(&[&session_with_calls("fine", 1)]);
    let next = |seq: u64, rest: &str| frame(format!("{{\"seq\":{seq},\"time\":1,{rest}}}\n").as_bytes());
    let mut bad_checksum = next(7, r#""type":"plugin/x""#);
    *bad_checksum.last_mut().unwrap() ^= 1;
    let replace = r#""type":"user/message","data":{"content":[]},"surfaceOp":{"op":"replace","startSeq":0,"endSeq":1}"#;
    let faults = [
        ("checksum", bad_checksum, "is damaged"),
        ("syntax", frame(b"SECRET\n"), "line 9: the line is invalid JSON"),
        ("gap", next(9, r#""type":"plugin/x""#), "line 9: events are missing"),
        (
            "shape",
            next(7, r#""type":"turn/start","data":{"turn":"SECRET"}"#),
            "line 9: a field is missing or has the wrong type",
        ),
        ("surface", next(7, replace), "line 9: the message replaces messages"),
    ];
    for (id, tail, _) in &faults {
        append(&session_with_calls(id, 1).write(&home.sessions()), tail);
    }

    let (output, exporter) = (home.try_scan(&[]), home.serve(&[]));
    let rows = json_lines(&output.stdout);
    assert_eq!((output.status.code(), column_sum(&rows, "/requests")), (Some(1), 6.0));
    assert!(rows.iter().all(|row| row["incomplete"] == (row["session"] != "fine")));
    for errors in [String::from_utf8(output.stderr).unwrap(), exporter.log()] {
        for (id, _, cause) in &faults {
            let file = format!("{id}/session.v4.jsonl.zstd");
            assert!(errors.lines().any(|line| line.contains(&file) && line.contains(cause)), "{id}: {errors}");
        }
        assert!(!errors.contains("SECRET"), "{errors}");
    }
    let scrape = exporter.look();
    assert_eq!(scrape.sums_by("dsh_exporter_unreadable_logs", &["cause"]), json!({"damaged": 1}));
    assert_eq!(scrape.sum("dsh_exporter_skipped_events_total"), 4.0);
    assert_eq!(scrape.sum("dsh_requests_total"), 6.0);
}
