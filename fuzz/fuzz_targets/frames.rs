//! Frames and line splitting: a log gives the same facts however it is framed, and wherever a reading stops.
#![no_main]

use std::io::Cursor;

use dsh_exporter::{Detail, Fact, FactBatch, LogReader, Marks};
use dsh_exporter_fuzz::DEFAULTS;

/// The facts that count if a log is read at each of these sizes in turn. `None` if a reading fails, or if one
/// finds that what an earlier one counted was wrong.
fn facts(log: &[u8], compressed: bool, sizes: &[usize]) -> Option<Vec<Fact>> {
    let mut reader = LogReader::new(DEFAULTS.clone(), Detail::Counts);
    let mut marks = Marks::default();
    let mut facts = Vec::new();
    let mut starts = 0;
    let mut keep = |batch: FactBatch| {
        starts += usize::from(batch.is_first);
        facts.extend(batch.facts.iter().filter(|fact| marks.is_new(fact)).cloned());
        marks.advance(&batch.facts, batch.last_activity);
    };
    for &size in sizes {
        reader.read_from(&mut Cursor::new(&log[..size]), compressed, size as u64, &mut keep).ok()?;
    }
    // A fork's file appears with all that it inherits, so no real reading stops before its copy ends.
    let is_root = reader.session().header().is_none_or(|header| header.parent.is_none() && !header.starts_with_copy);
    (is_root && starts <= 1).then_some(facts)
}

/// Returns the facts of a log that can be read.
fn check_growth(log: &[u8], compressed: bool, choice: usize) -> Option<Vec<Fact>> {
    let at_once = facts(log, compressed, &[log.len()])?;
    let pause = choice % (log.len() + 1);
    if let Some(with_pause) = facts(log, compressed, &[pause, log.len()]) {
        assert_eq!(with_pause, at_once, "after a pause at byte {pause}");
    }
    Some(at_once)
}

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    // Any change to the input moves the pause, and a recording is a valid input as it is.
    let choice = log.iter().fold(0, |hash: usize, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    check_growth(log, true, choice);
    facts(log, false, &[log.len()]);

    // Few mutations leave a frame valid, so the whole lines are also framed here.
    let log = &log[..log.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1)];
    // No text holds a frame's magic number. A torn frame with a whole frame inside it rightly looks damaged.
    let holds_frame = log.windows(4).any(|bytes| bytes == b"\x28\xb5\x2f\xfd");
    if let Some(plain) = check_growth(log, false, choice).filter(|_| !holds_frame) {
        let lines: Vec<_> = log.split_inclusive(|&byte| byte == b'\n').collect();
        let frames = lines.chunks(1 + choice % 7).map(|batch| zstd::bulk::compress(&batch.concat(), 1).unwrap());
        assert_eq!(check_growth(&frames.collect::<Vec<_>>().concat(), true, choice), Some(plain));
    }
});
