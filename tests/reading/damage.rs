//! Logs as disks and second writers leave them.

use std::fs;

use serde_json::{Value, json};

use crate::session_with_calls;
use crate::support::*;

const SKIPPED: &str = "dsh_exporter_skipped_events_total";
const INPUT: &str = r#"dsh_usage_tokens_total{type="input"}"#;

fn frame_of(events: &[Value]) -> Vec<u8> {
    frame(events.iter().map(|event| format!("{event}\n")).collect::<String>().as_bytes())
}

fn scan_bytes(bytes: &[u8]) -> Value {
    let home = Home::absent();
    append(&home.sessions().join("p/s/session.v4.jsonl.zstd"), bytes);
    json_lines(&home.try_scan(&[]).stdout).remove(0)
}

/// A log in the middle of a tool call, after a request of 100.
fn in_a_tool_call() -> Log {
    let mut log = session_with_calls("shared", 1);
    log.events.pop();
    log.event("tool/call", json!({"callId": "c", "name": "read"}));
    log
}

/// What a second process appends when it opens that log.
fn closers(log: &Log) -> Vec<Value> {
    let mut second = log.clone();
    let result = json!({"content": [], "source": {"callId": "c"}, "isError": true});
    second.message("tool/result", json!({"message": result, "error": {"code": "TOOL_OUTCOME_UNKNOWN"}}));
    second.event("step/end", json!({"turn": 1, "step": 1}));
    second.event("turn/end", json!({"turn": 1, "reason": {"kind": "interrupted"}}));
    second.events[log.events.len()..].iter_mut().for_each(|closer| closer["time"] = log.time.into());
    second.event("session/end-seed", json!({})).events.split_off(log.events.len())
}

/// The first process gets its result, prunes it, and makes requests of 200 and 400.
fn go_on(log: &mut Log) -> Vec<u8> {
    let result =
        |text: &str| json!({"message": {"content": [{"type": "text", "text": text}], "source": {"callId": "c"}}});
    log.time += 10;
    let seq = log.message("tool/result", result(&"x".repeat(400))).last_seq();
    log.event("step/end", json!({"turn": 1, "step": 1})).call(usage(200, 0, 5));
    log.event("compaction/prune", json!({})).message("tool/result", result("x")).replacing(seq, seq);
    log.call(usage(400, 0, 5)).end_turn().take_frames()
}

#[test]
fn what_a_second_process_appends_changes_no_figure() {
    let mut log = in_a_tool_call();
    let before = log.take_frames();
    let end_seed = log.clone().event("session/end-seed", json!({})).take_frames();
    let closers = frame_of(&closers(&log));
    let after = go_on(&mut log);
    let sound = scan_bytes(&[&before[..], &after].concat());
    assert_eq!((&sound["usage"]["input"], &sound["prunes"]), (&json!(700), &json!(1)));
    for second in [end_seed, closers] {
        assert_eq!(scan_bytes(&[&before[..], &second, &after].concat()), sound);
    }
}

#[test]
fn serve_goes_on_after_it_has_read_what_a_second_process_appended() {
    let mut log = in_a_tool_call();
    let mut exporter = InProcess::start("", log.time);
    let path = log.write(&exporter.home.sessions());
    append(&path, &frame_of(&closers(&log)));
    exporter.at(log.time);
    append(&path, &go_on(&mut log));
    let scrape = exporter.at(log.time).get(Client::Curl);
    assert_eq!((scrape.sum(INPUT), scrape.sum(r#"dsh_tool_executions_total{tool="read",outcome="ok"}"#)), (700.0, 1.0));
}

#[test]
fn a_batch_that_is_written_twice_counts_once() {
    for calls in [1, 50] {
        let mut log = session_with_calls("twice", 0);
        let before = log.take_frames();
        (0..calls).for_each(|_| _ = log.call(usage(100, 0, 5)));
        let batch = log.take_frames();
        let after = log.call(usage(400, 0, 5)).take_frames();
        let row = scan_bytes(&[&before[..], &batch, &batch, &after].concat());
        assert_eq!((&row["usage"]["input"], &row["incomplete"]), (&json!(100 * calls + 400), &json!(false)));
    }
}

#[test]
fn any_wrong_bit_in_an_old_frame_costs_only_that_frame() {
    let mut log = session_with_calls("flipped", 1);
    let before = log.take_frames();
    let old = log.call(usage(200, 0, 5)).take_frames();
    let after = log.call(usage(400, 0, 5)).take_frames();
    for bit in 0..old.len() * 8 {
        let mut bytes = [&before[..], &old, &after].concat();
        bytes[before.len() + bit / 8] ^= 1 << (bit % 8);
        let mut reader = dsh_exporter::LogReader::new(crate::pieces::CONFIG.clone(), dsh_exporter::Detail::Counts);
        reader.read_from(&mut std::io::Cursor::new(&bytes), true, bytes.len() as u64, &mut drop).unwrap();
        let summary = reader.summary().unwrap();
        // Some bits of a frame's header have no bearing on its content.
        let input = summary.totals.usage.input;
        assert!(input == 700 || (input == 500 && summary.incomplete), "bit {bit} gives {input}");
    }
}

#[test]
fn a_compaction_of_lost_messages_still_empties_the_window() {
    let mut log = session_with_calls("lost", 1);
    let before = log.take_frames();
    let lost = log.call(usage(200, 0, 5)).last_seq() - 1;
    log.take_frames();
    log.event("compaction/summary", json!({})).message("user/message", json!({"content": []})).replacing(3, lost);
    let row = scan_bytes(&[before, log.take_frames()].concat());
    assert_fields(&row, &json!({"messages": 1, "skipped": {"missing_events": 1, "invalid_replacement": 1}}));
}

#[test]
fn damage_is_counted_and_named_once_however_often_the_log_is_read() {
    let home = Home::of(&[]);
    let mut log = session_with_calls("damaged", 1);
    let path = log.write(&home.sessions());
    let old_frame_end = fs::metadata(log.call(usage(200, 0, 5)).write(&home.sessions())).unwrap().len() as usize;
    let mut bytes = fs::read(log.call(usage(400, 0, 5)).write(&home.sessions())).unwrap();
    bytes[old_frame_end - 9] ^= 1;
    fs::write(&path, bytes).unwrap();

    let output = home.try_scan(&[]);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(errors.matches("damaged/session.v4.jsonl.zstd: line 9: a zstd frame is damaged").count(), 1, "{errors}");
    assert_eq!(output.status.code(), Some(1));
    assert_fields(&json_lines(&output.stdout)[0], &json!({"incomplete": true, "skipped": {"damaged_frame": 1}}));

    for (input, warnings) in [(501.0, 1), (502.0, 0)] {
        let mut exporter = home.serve(&[]);
        log.call(usage(1, 0, 5)).write(&home.sessions());
        let scrape = exporter.wait_until(INPUT, input);
        assert_eq!(scrape.sum(&format!(r#"{SKIPPED}{{cause="damaged_frame"}}"#)), 1.0);
        assert!(exporter.terminate().success());
        assert_eq!(exporter.log().matches("line 9: a zstd frame is damaged").count(), warnings);
    }
}

#[test]
fn a_log_of_nothing_but_blank_or_unusable_lines_is_given_up() {
    for line in ["\n", "x\n"] {
        let home = Home::of(&[]);
        append(&session_with_calls("empty", 1).write(&home.sessions()), &frame(line.repeat(200_000).as_bytes()));
        let output = home.try_scan(&[]);
        assert!(String::from_utf8_lossy(&output.stderr).contains("are blank, repeated or no events"));
        assert_fields(&json_lines(&output.stdout)[0], &json!({"requests": 1, "incomplete": true}));
    }
}
