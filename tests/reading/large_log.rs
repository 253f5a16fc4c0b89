//! Memory does not grow with the size of a log.
#![cfg(target_os = "linux")]

use std::process::Stdio;

use crate::session_with_calls;
use crate::support::*;

const MEGABYTES: usize = 600;
const MEMORY_LIMIT_KB: u64 = 64 << 10;

/// The most memory that a running process has held.
fn peak_kb(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

/// A small log, and a large one with a call after each megabyte.
fn large_store() -> Home {
    let (home, mut log) = (Home::of(&[&session_with_calls("small", 1)]), session_with_calls("large", 0));
    let (path, filler) = (log.write(&home.sessions()), "x".repeat(1_000_000));
    for _ in 0..MEGABYTES {
        let (seq, time) = (log.events.len(), log.time);
        let line = format!(r#"{{"type":"plugin/blob","seq":{seq},"time":{time},"data":"{filler}"}}"#) + "\n";
        append(&path, &frame(line.as_bytes()));
        // This only takes the line's seq.
        log.event("", serde_json::Value::Null).take_frames();
        log.call(usage(100, 0, 5)).write(&home.sessions());
    }
    home
}

#[test]
fn a_large_log_and_a_small_one_are_counted_in_bounded_memory() {
    let (home, requests) = (large_store(), MEGABYTES as f64 + 1.0);
    let mut scan =
        command().args(["scan", "--json", "--store"]).arg(home.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut scan_peak = None;
    let exporter = std::thread::scope(|scope| {
        let serving = scope.spawn(|| home.serve(&[]));
        wait_for(|| {
            scan_peak = scan_peak.max(peak_kb(scan.id()));
            scan.try_wait().unwrap().ok_or("scan is still running".into())
        });
        serving.join().unwrap()
    });

    assert_eq!(column_sum(&json_lines(&scan.wait_with_output().unwrap().stdout), "/requests"), requests);
    assert_eq!(exporter.scrape().sum("dsh_requests_total"), requests);
    let peaks = [scan_peak.unwrap(), peak_kb(exporter.pid()).unwrap()];
    println!("scan and serve held {peaks:?} kB");
    assert!(peaks.iter().all(|&peak| peak < MEMORY_LIMIT_KB));
}
