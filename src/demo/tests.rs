use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use super::time::{HOUR, MINUTE};
use super::*;

const NOW: i64 = 1_790_000_000_000;
const PLAN: Plan = Plan { seed: 7, agents: 3, start_ms: NOW - 2 * HOUR, now_ms: NOW, chinese: false };

fn play(plan: Plan, times: impl IntoIterator<Item = i64>) -> (TempDir, Fleet) {
    let store = tempdir().unwrap();
    let mut fleet = Fleet::new(store.path(), plan);
    times.into_iter().for_each(|time| fleet.advance_to(time).unwrap());
    (store, fleet)
}

fn files(store: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let children = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = children(store.to_owned()).flat_map(children).flat_map(children);
    paths.map(|path| (path.strip_prefix(store).unwrap().to_owned(), fs::read(&path).unwrap())).collect()
}

fn logs(store: &Path) -> Vec<Vec<Value>> {
    let decode = |bytes: Vec<u8>| String::from_utf8(zstd::decode_all(&*bytes).unwrap()).unwrap();
    let parse = |text: String| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    files(store).into_values().map(decode).map(parse).collect()
}

fn of_type<'a>(log: &'a [Value], kind: &str) -> Vec<&'a Value> {
    log.iter().filter(|event| event["type"] == kind).collect()
}

#[test]
fn the_bytes_depend_on_the_plan_and_not_on_slicing() {
    let end = NOW + 5 * MINUTE;
    let (whole, at_once) = play(PLAN, [end]);
    let (sliced, bit_by_bit) = play(PLAN, (PLAN.start_ms..NOW).step_by(77_777).chain((NOW..=end).step_by(250)));
    assert!(files(whole.path()) == files(sliced.path()));
    assert_eq!(at_once.written(), bit_by_bit.written());
    assert_ne!(at_once.written(), play(Plan { seed: 8, ..PLAN }, [end]).1.written());
}

#[test]
fn the_showcase_has_a_history_and_is_about_to_compact() {
    let (store, mut fleet) = play(Plan { agents: 1, chinese: true, ..PLAN }, [NOW]);
    let log = logs(store.path()).into_iter().max_by_key(Vec::len).unwrap();
    for kind in ["compaction/summary", "compaction/prune", "subagent/catalog", "todo/write"] {
        assert!(!of_type(&log, kind).is_empty(), "no {kind}");
    }
    assert_eq!(of_type(&log, "request/context").len(), 2, "one model switch");
    assert!(log[1..].iter().all(|event| (PLAN.start_ms..=NOW).contains(&event["time"].as_i64().unwrap())));
    let used = of_type(&log, "assistant/message").last().unwrap()["data"]["usage"]["totalTokens"].as_u64().unwrap();
    assert!((90..97).contains(&(used * 100 / 678_464)), "{used} tokens");

    let before = fleet.written().compactions;
    fleet.advance_to(NOW + 6 * MINUTE).unwrap();
    assert_eq!(fleet.written().compactions, before + 1);
}

#[test]
fn finished_sessions_have_the_size_and_totals_reported() {
    let store = tempdir().unwrap();
    let written = write_finished(store.path(), 1, 5, 40, NOW).unwrap();
    assert_eq!((written.sessions, written.requests), (5, 200));
    let logs = logs(store.path());
    assert!(logs.iter().all(|log| log.last().unwrap()["type"] == "turn/end"));
    let events = logs.concat();
    assert_eq!(of_type(&events, "tool/call").len() as u64, written.tool_calls);
    let chunks = events.iter().filter_map(|event| event["data"]["stream"].as_array()).flatten();
    let total: u64 = chunks.filter_map(|record| record["chunk"]["usage"]["totalTokens"].as_u64()).sum();
    assert_eq!(total, written.input + written.cache_read + written.cache_write + written.output);
}

#[test]
fn a_log_is_private_and_its_first_frame_is_the_checksummed_header() {
    let store = tempdir().unwrap();
    write_finished(store.path(), 1, 1, 1, NOW).unwrap();
    let (path, bytes) = files(store.path()).pop_first().unwrap();
    assert!(path.ends_with("session.v4.jsonl.zstd"));
    let frame = &bytes[..zstd::zstd_safe::find_frame_compressed_size(&bytes).unwrap()];
    assert_ne!(frame[4] & 0b100, 0, "the checksum flag");
    let header: Value = serde_json::from_slice(&zstd::decode_all(frame).unwrap()).unwrap();
    assert_eq!(header["version"], 4);
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let modes = path.ancestors().take(3).map(|path| fs::metadata(store.path().join(path)).unwrap().mode() & 0o777);
        assert_eq!(modes.collect::<Vec<_>>(), [0o600, 0o700, 0o700]);
    }
}
