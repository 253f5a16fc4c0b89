//! No private text reaches a scrape, the log or the state.

use std::fs;

use crate::site::{MINUTE, REQUESTS, Site, UNREADABLE, ago, reach};
use crate::support::{Exporter, Log, append, decoded, logs_under, recording};

const MARKER: &str = "hush";

#[track_caller]
fn assert_clean(place: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let leaks: Vec<_> = text.lines().filter(|line| line.contains(MARKER)).take(5).collect();
    assert!(leaks.is_empty(), "{place} holds {leaks:#?}");
}

fn assert_clean_state(site: &Site) {
    let files: Vec<_> = fs::read_dir(&site.state).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() > 1);
    files.iter().for_each(|file| assert_clean(&file.to_string_lossy(), &fs::read(file).unwrap()));
}

/// Moves a log's times so that it started a minute ago, and so has gauges and bars.
fn made_recent(log: &str) -> String {
    let mut shift = None;
    let moved = |piece: &str| {
        let (digits, rest) = piece.split_at(piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len()));
        match digits.parse::<i64>() {
            Ok(time) if digits.len() == 13 => format!("{}{rest}", time + *shift.get_or_insert(ago(MINUTE) - time)),
            _ => piece.to_owned(),
        }
    };
    log.split_inclusive(':').map(moved).collect()
}

/// The recordings have filler for all their text: prompts, replies, arguments, results, titles, errors and more.
#[test]
fn text_in_any_field_of_a_real_log_stays_private() {
    let mut site = Site::new();
    site.store = site.folder.path().join("hush-owner/.dsh/sessions");
    let own_home = site.folder.path().join("hush-owner");
    let folders = ["/srv/hush-client/shop", "/home/hush-user", r"C:\\Users\\hush-user", own_home.to_str().unwrap()];
    let (logs, mut planted) = (logs_under(&recording("")), String::new());
    for (number, log) in logs.iter().enumerate() {
        let text = String::from_utf8_lossy(&decoded(log)).replace("xxxx", MARKER);
        let text = made_recent(&text.replace("/home/dev/project", folders[number % folders.len()]));
        let name = log.file_name().unwrap().to_str().unwrap().trim_end_matches(".zstd");
        append(&site.store.join(format!("--hush-project--/hush-{number}/{name}")), text.as_bytes());
        planted += &text;
    }
    for field in ["text", "arguments", "title", "message", "error", "description", "label", "summary"] {
        let key = format!(r#""{field}":""#);
        let mut starts = planted.split(&key).skip(1).map(|value| value.chars().take(40).collect::<String>());
        assert!(starts.any(|start| start.contains(MARKER)), "no marker was planted in any `{field}`");
    }

    let mut exporter = Exporter::spawn(site.command(&[]).args(["--log.level", "debug"])).ready();
    let scrape = exporter.scrape();
    assert_eq!(scrape.sum("dsh_exporter_logs_followed"), logs.len() as f64);
    for shown in [r#"dsh_requests_total{project="~"}"#, r#"dsh_context_tokens{project="shop"}"#, "dsh_request_number"] {
        assert!(scrape.sum(shown) > 0.0, "{shown} is missing");
    }
    assert_clean("the scrape", scrape.text.as_bytes());
    assert_clean_state(&site);
    assert!(exporter.terminate().success());
    // The operator gave the store's path, and the log names it once.
    assert_clean("the log", exporter.log().replacen(site.store.to_str().unwrap(), "", 1).as_bytes());
    assert_clean_state(&site);
}

#[test]
fn an_error_about_a_damaged_line_quotes_none_of_it() {
    let event = |kind: &str, rest: &str| format!(r#"{{"type":"{kind}","seq":0,"time":1,{rest}}}"#).into_bytes();
    let damaged = [
        b"hush hush".to_vec(),
        br#""hush""#.to_vec(),
        b"{\"type\":\"hush\xff\"}".to_vec(),
        br#"{"type":"hush","hush":"hush"#.to_vec(),
        br#"{"type":"hush","seq":"hush","time":1}"#.to_vec(),
        br#"{"type":"hush","seq":7,"time":1}"#.to_vec(),
        br#"{"data":{"turn":"hush"},"type":"turn/start","seq":0,"time":1}"#.to_vec(),
        event("turn/start", r#""data":{"turn":"missing field `hush`"}"#),
        event("turn/start", r#""data":"hush""#),
        event("user/message", r#""data":{"content":"hush","source":{"kind":"user"}}"#),
        event("user/message", r#""surfaceOp":"hush","data":{"content":[],"source":{"kind":"user"}}"#),
        event("assistant/message", r#""data":{"turn":1,"step":1,"message":{"content":[]},"usage":"hush"}"#),
    ];
    let site = Site::new();
    for (number, line) in damaged.iter().enumerate() {
        let header = Log::new(&format!("damaged-{number}")).text();
        append(
            &site.store.join(format!("p/line-{number}/session.v4.jsonl")),
            &[header.as_bytes(), line, b"\n"].concat(),
        );
        append(&site.store.join(format!("p/header-{number}/session.v4.jsonl")), &[&line[..], b"\n"].concat());
    }
    site.work(&mut Log::new("sound"), 1);

    let exporter = site.start();
    let scrape = reach(&exporter, REQUESTS, 1);
    let log = exporter.log();
    assert_eq!(scrape.sum(UNREADABLE), damaged.len() as f64, "{log}");
    (0..damaged.len()).for_each(|number| assert!(log.contains(&format!("line-{number}/session.v4.jsonl, line 2"))));
    assert_clean("the log", log.as_bytes());
    assert_clean("the scrape", scrape.text.as_bytes());
    assert_clean_state(&site);
}
