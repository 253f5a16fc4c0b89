//! A log that is past a limit, damaged or too new is named, and the others go on.

use std::fs::File;
use std::path::Path;

use serde_json::json;

use crate::site::{REQUESTS, Site, UNREADABLE, reach, rewrite};
use crate::support::{Log, append, frame, usage};

/// A zstd frame of so many MiB of one byte, as run-length blocks of 128 KiB.
fn run_length_frame(byte: u8, mebibytes: usize) -> Vec<u8> {
    let block = |is_last: bool| [0b010 | u8::from(is_last), 0x00, 0x10, byte];
    [&[0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38][..], &block(false).repeat(mebibytes * 8 - 1), &block(true)].concat()
}

fn with_nested_result(log: &mut Log, depth: usize) -> &mut Log {
    let content = (0..depth).fold(json!([]), |inner, _| json!([{"type": "tool-result", "content": inner}]));
    let message = json!({"content": content, "source": {"kind": "tool", "callId": "call"}});
    log.message("tool/result", json!({"turn": 1, "step": 1, "message": message}))
}

/// `spoil` gets a log with one request, which must still count.
fn assert_refused(cause: &str, phrase: &str, spoil: impl FnOnce(&mut Log, &Path)) {
    let site = Site::new();
    let (mut spoilt, mut sound) = (Log::new("spoilt"), Log::new("sound"));
    let path = site.work(&mut spoilt, 1);
    site.work(&mut sound, 1);
    let exporter = site.start();
    spoil(&mut spoilt, &path);
    exporter.wait_until(&format!(r#"{UNREADABLE}{{cause="{cause}"}}"#), 1.0);
    site.work(&mut sound, 1);
    assert_eq!(reach(&exporter, REQUESTS, 3).sum(UNREADABLE), 1.0);

    let (log, folder) = (exporter.log(), path.parent().unwrap().to_str().unwrap());
    let errors: Vec<_> = log.lines().filter(|line| line.contains("ERROR")).collect();
    assert!(matches!(errors[..], [error] if error.contains(folder) && error.contains(phrase)), "{log}");
}

/// `spoil` gets a log with one request. That one and a later one must count.
fn assert_skipped(cause: &str, spoil: impl FnOnce(&mut Log, &Path)) {
    let site = Site::new();
    let mut log = Log::new("spoilt");
    let path = site.work(&mut log, 1);
    spoil(&mut log, &path);
    site.work(&mut log, 1);
    let exporter = site.start();
    let scrape = reach(&exporter, REQUESTS, 2);
    assert_eq!(scrape.sum(&format!(r#"dsh_exporter_skipped_events_total{{cause="{cause}"}}"#)), 1.0);
    assert_eq!(scrape.sum(UNREADABLE), 0.0);
    assert_eq!(exporter.log().matches(&format!("({cause})")).count(), 1, "{}", exporter.log());
}

#[test]
fn a_line_of_more_than_64_mib_is_skipped_once_it_ends() {
    assert_skipped("limit", |_, path| append(path, &[run_length_frame(b'a', 65), frame(b"\n")].concat()));
}

#[test]
fn a_line_of_more_than_64_mib_is_refused() {
    assert_refused("limit", "longer than the limit of 64 MiB", |_, path| append(path, &run_length_frame(b'a', 65)));
}

#[test]
fn a_plain_line_of_a_terabyte_is_refused_without_being_read() {
    assert_refused("limit", "longer than the limit of 64 MiB", |_, path| {
        File::create(path.with_extension("")).unwrap().set_len(1 << 40).unwrap();
        std::fs::remove_file(path).unwrap();
    });
}

#[test]
fn a_frame_of_more_than_2_gib_is_refused_without_being_decoded_to_its_end() {
    assert_refused("limit", "more than the limit of 2 GiB", |_, path| append(path, &run_length_frame(b'\n', 100_000)));
}

#[test]
fn content_nested_more_than_16_deep_is_skipped() {
    assert_skipped("limit", |log, path| {
        append(path, &with_nested_result(log, 17).take_frames());
    });
}

#[test]
fn a_frame_with_a_wrong_checksum_is_refused_whole() {
    assert_refused("damaged", "is damaged", |log, path| {
        let mut bytes = log.call(usage(1, 0, 1)).take_frames();
        *bytes.last_mut().unwrap() ^= 1;
        append(path, &bytes);
    });
}

#[test]
fn a_wrong_block_length_does_not_pass_for_a_write_in_progress() {
    assert_skipped("damaged_frame", |_, path| {
        let raw_block_of_4_kib = [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38, 0x01, 0x80, 0x00, b'\n'];
        append(path, &[&raw_block_of_4_kib[..], &frame(b"\n")].concat());
    });
}

#[test]
fn a_window_of_more_than_128_mib_is_refused() {
    assert_refused("limit", "window above the limit of 128 MiB", |_, path| {
        let mut frame = run_length_frame(b'\n', 3);
        frame[5] = (28 - 10) << 3;
        append(path, &frame);
    });
}

#[test]
fn a_raw_control_character_in_a_text_costs_its_line() {
    assert_skipped("invalid_line", |log, path| {
        let data = "{\"content\":[{\"type\":\"text\",\"text\":\"a\u{1}b\"}]}";
        let line = format!(r#"{{"type":"user/message","seq":{},"time":1,"data":{data}}}"#, log.events.len());
        append(path, &frame((line + "\n").as_bytes()));
    });
}

#[test]
fn a_newer_format_is_refused() {
    assert_refused("unsupported", "log format v5 is not supported", |_, path| {
        append(&path.with_file_name("session.v5.jsonl.zstd"), b"?")
    });
}

#[test]
fn large_and_deep_input_within_the_limits_is_read() {
    let site = Site::new();
    let mut log = Log::new("large");
    let path = with_nested_result(log.ask("go on"), 16).write(&site.store);
    // What is only skipped may nest as deep as it likes.
    let (seq, deep) = (log.events.len(), "[".repeat(100_000) + &"]".repeat(100_000));
    append(&path, &frame(format!(r#"{{"type":"x","seq":{seq},"time":1,"data":{deep}}}"#).as_bytes()));
    log.event("x", json!({})).take_frames();
    append(&path, &[run_length_frame(b' ', 63), frame(b"\n")].concat());
    site.work(&mut log, 1);
    assert_eq!(reach(&site.start(), REQUESTS, 1).sum(UNREADABLE), 0.0);
}

#[test]
fn a_damaged_log_is_counted_on_once_it_is_mended() {
    let site = Site::new();
    let mut log = Log::new("mended");
    let path = site.work(&mut log, 2);
    let sound = std::fs::read(&path).unwrap();
    // A power cut can leave zeros where the last write should be.
    append(&path, &[0; 512]);
    let exporter = site.start();
    assert_eq!(reach(&exporter, REQUESTS, 2).sum(UNREADABLE), 1.0);
    rewrite(&path, &sound);
    site.work(&mut log, 1);
    reach(&exporter, REQUESTS, 3);
    exporter.wait_until(UNREADABLE, 0.0);
}
