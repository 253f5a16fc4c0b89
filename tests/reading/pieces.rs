//! However a log arrives, it folds to the same; and no line makes the fold panic.

use std::io::Cursor;
use std::sync::{Arc, LazyLock};

use dsh_exporter::{
    Config, Deltas, Detail, Fact, FactBatch, LogFile, LogReader, Origin, RequestSamples, SessionReader, Summary,
};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::session_with_calls;
use crate::support::*;

pub static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(Arc::default);

struct Recorded {
    frames: Vec<u8>,
    text: Vec<u8>,
    whole: Folded,
}

static LOGS: LazyLock<Vec<Recorded>> = LazyLock::new(|| {
    let names = ["v0/fork", "v0/errors", "v0/unicode", "v3/fork", "v3/abort", "v4/fork", "v4/image", "v4/crash/after"];
    let read = |path: std::path::PathBuf| {
        let frames = std::fs::read(&path).unwrap();
        Recorded { whole: fold(&frames, true, []), text: decoded(&path), frames }
    };
    names.iter().flat_map(|name| logs_under(&recording(name))).map(read).collect()
});

#[derive(Debug, PartialEq)]
struct Folded {
    facts: Vec<Fact>,
    summary: Summary,
}

/// Reads the log as it stands at each of these sizes, and then whole.
fn fold(log: &[u8], compressed: bool, sizes: impl IntoIterator<Item = usize>) -> Folded {
    let (mut reader, mut facts) = (LogReader::new(CONFIG.clone(), Detail::Messages), Vec::new());
    let mut keep = |batch: FactBatch| {
        // A pause inside a line makes the reader start again, and repeat its facts.
        if batch.is_first {
            facts.clear();
        }
        facts.extend(batch.facts);
    };
    for size in sizes.into_iter().chain([log.len()]) {
        reader.read_from(&mut Cursor::new(&log[..size]), compressed, size as u64, &mut keep).unwrap();
    }
    reader.finish(&mut keep);
    Folded { facts, summary: reader.summary().unwrap() }
}

fn offsets(cuts: &[Index], length: usize) -> Vec<usize> {
    let mut offsets: Vec<_> = cuts.iter().map(|cut| cut.index(length + 1)).collect();
    offsets.sort();
    offsets
}

fn reframed(text: &[u8], ends: Vec<usize>) -> Vec<u8> {
    let bounds = [vec![0], ends, vec![text.len()]].concat();
    bounds.windows(2).flat_map(|bounds| frame(&text[bounds[0]..bounds[1]])).collect()
}

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    prop::collection::vec(any::<Index>(), 0..24)
}

/// Changes one number, string or byte.
fn mutated(line: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    const NUMBERS: [&str; 9] =
        ["0", "1", "7", "-1", "0.5", "4294967295", "253402000000000", "18446744073709551615", "null"];
    const STRINGS: [&str; 7] =
        ["", "\\ud83d", "user", "tool-result", "usage", "assistant/message", "compaction/summary"];
    let from = rng.usize(..line.len());
    let next =
        |from: usize, wanted: fn(&u8) -> bool| line[from..].iter().position(wanted).map_or(line.len(), |at| from + at);
    let (start, end, new) = match rng.u8(..4) {
        0 => (from, from + 1, vec![rng.u8(..)]),
        1 => {
            let start = (next(from, |&byte| byte == b'"') + 1).min(line.len());
            (start, next(start, |&byte| byte == b'"'), rng.choice(STRINGS).unwrap().into())
        }
        _ => {
            let start = next(from, u8::is_ascii_digit);
            (start, next(start, |byte| !byte.is_ascii_digit()), rng.choice(NUMBERS).unwrap().into())
        }
    };
    [&line[..start], &new, &line[end..]].concat()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 64, ..Default::default()
    })]

    #[test]
    fn a_compressed_log_may_arrive_in_any_pieces(log in any::<Index>(), cuts in cuts()) {
        let log = log.get(&LOGS);
        prop_assert_eq!(&fold(&log.frames, true, offsets(&cuts, log.frames.len())), &log.whole);
    }

    #[test]
    fn a_plain_log_may_arrive_in_any_pieces(log in any::<Index>(), cuts in cuts()) {
        let log = log.get(&LOGS);
        prop_assert_eq!(&fold(&log.text, false, offsets(&cuts, log.text.len())), &log.whole);
    }

    #[test]
    fn frames_may_end_at_any_byte(log in any::<Index>(), ends in cuts(), pause in any::<Index>()) {
        let log = log.get(&LOGS);
        let frames = reframed(&log.text, offsets(&ends, log.text.len()));
        prop_assert_eq!(&fold(&frames, true, [pause.index(frames.len())]), &log.whole);
    }

    #[test]
    fn mutated_lines_are_folded_or_refused(log in any::<Index>(), seed in any::<u64>()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut reader = SessionReader::new(CONFIG.clone(), Origin::Plugin { sender: None }, Detail::Messages);
        let mut requests = 0;
        let mut count = |batch: FactBatch| {
            Deltas::new(true).add(&batch.facts, &batch.header, &batch.labels, &CONFIG.prices);
            requests += batch.facts.iter().filter_map(RequestSamples::of).count() as u64;
        };
        for line in log.get(&LOGS).text.split_inclusive(|&byte| byte == b'\n') {
            // A refused line is followed by the true one, so that the fold goes on to the end.
            if reader.push_line(&mutated(line, &mut rng), &mut count).is_err() {
                let _ = reader.push_line(line, &mut count);
            }
        }
        reader.finish(&mut count);
        prop_assert_eq!(requests, reader.summary().unwrap().totals.requests);
    }
}

#[test]
fn a_log_may_arrive_one_byte_at_a_time() {
    let mut log = session_with_calls("bytes", 1);
    let frames = [log.take_frames(), log.ask("é中😀").call(usage(7, 0, 1)).take_frames()].concat();
    let whole = fold(&frames, true, []);
    assert_eq!(whole.summary.totals.usage.input, 107);
    assert_eq!(fold(&frames, true, 0..frames.len()), whole);
    for text in [log.text(), format!("\u{feff}{}", log.text().replace('\n', "\r\n"))] {
        assert_eq!(fold(text.as_bytes(), false, 0..text.len()), whole);
    }
}

#[test]
fn a_line_of_junk_counts_once_although_it_arrives_in_pieces() {
    let text = session_with_calls("junk", 1).text() + "no event\n";
    assert_eq!(fold(text.as_bytes(), false, [text.len() - 4]), fold(text.as_bytes(), false, []));
}

#[test]
fn a_panic_while_reading_is_that_logs_error_and_the_reader_recovers() {
    let home = Home::of(&[&session_with_calls("bug", 2)]);
    let log = LogFile::at(logs_under(&home.sessions()).remove(0)).unwrap();
    let mut reader = LogReader::new(CONFIG.clone(), Detail::Counts);
    let error = reader.read(&log, |_| panic!("a bug")).unwrap_err().to_string();
    assert!(error.contains("bug/session.v4.jsonl.zstd") && error.contains("please report it"), "{error}");
    reader.read(&log, drop).unwrap();
    assert_eq!(reader.summary().unwrap().totals.requests, 2);
}

#[test]
fn one_huge_frame_counts_only_once_it_is_whole() {
    let (mut log, mut rng) = (session_with_calls("huge", 0), fastrand::Rng::with_seed(1));
    // Noise, so that the frame is large both before and after decoding.
    let noise: String = std::iter::repeat_with(|| rng.alphanumeric()).take(500_000).collect();
    for _ in 0..6 {
        log.event("plugin/noise", json!(noise)).call(usage(100, 0, 5));
    }
    let (text, frames) = (log.text(), frame(log.text().as_bytes()));
    let whole = fold(text.as_bytes(), false, []);
    assert_eq!(whole.summary.totals.requests, 6);
    assert_eq!(fold(&frames, true, [1, frames.len() / 2, frames.len() - 4, frames.len() - 1]), whole);
}
