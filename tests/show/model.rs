//! The messages that a history shows must add up to the fold's own sums, at every request of every recording.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use dsh_exporter::{Category, Composition, Config, History, LogFile, Summary};

use crate::support::{logs_under, recording};

pub fn read(path: &Path) -> (LogFile, History, Summary) {
    let (log, config) = (LogFile::at(path.into()).unwrap(), Arc::<Config>::default());
    let (mut reader, mut history) = (History::reader(config.clone()), History::default());
    reader.read_once(&log, |facts| history.add(facts, &config)).unwrap();
    let summary = reader.summary().unwrap();
    history.transcript.set_present(&summary);
    (log, history, summary)
}

#[track_caller]
fn assert_adds_up(history: &History, request: Option<u64>, expected: Composition, log: &Path) {
    let mut sums = Composition::default();
    sums[Category::ToolSchemas] = expected[Category::ToolSchemas];
    history.transcript.visible(request).iter().for_each(|view| sums[view.category] += view.tokens);
    assert_eq!(sums, expected, "request {request:?} of {log:?}");
}

#[test]
fn each_request_shows_the_messages_that_the_fold_had_then() {
    let mut compared = 0;
    for path in logs_under(&recording("")) {
        let (_, mut history, summary) = read(&path);
        history.transcript.by_estimate = true;
        for request in &history.requests {
            assert_adds_up(&history, Some(request.row.request), request.row.estimate.map(|estimate| estimate.0), &path);
        }
        history.transcript.by_estimate = false;
        let transcript = &history.transcript;
        assert_adds_up(&history, None, summary.tokens, &path);
        for request in &history.requests {
            let number = request.row.request;
            assert_adds_up(&history, Some(number), request.row.tokens, &path);
            if number > 1 {
                let (before, now) = (transcript.visible(Some(number - 1)), transcript.visible(Some(number)));
                let gone = before.iter().filter(|old| now.iter().all(|view| view.seq != old.seq));
                assert!(transcript.removed(Some(number)).iter().map(|view| view.seq).eq(gone.map(|view| view.seq)));
                for view in &now {
                    let earlier = before.iter().find(|old| old.seq == view.seq);
                    assert_eq!(
                        (view.new, view.requests),
                        (earlier.is_none(), earlier.map_or(1, |old| old.requests + 1))
                    );
                    let rent_of_this_request = view.rent - earlier.map_or(0, |old| old.rent);
                    assert!(
                        rent_of_this_request.abs_diff(view.tokens) <= 10 + view.tokens / 100,
                        "{view:?} in {path:?}"
                    );
                }
            }
            compared += 1;
        }
    }
    assert!(compared > 500, "only {compared} requests");
}

#[test]
fn a_log_read_in_pieces_gives_the_same_and_a_rewritten_one_starts_anew() {
    let (config, folder) = (Arc::<Config>::default(), tempfile::tempdir().unwrap());
    let path = folder.path().join("session.v4.jsonl.zstd");
    let (mut reader, mut pieces) = (History::reader(config.clone()), History::default());
    for name in ["v4/compaction", "v4/prune"] {
        fs::copy(&logs_under(&recording(name))[0], &path).unwrap();
        let (log, whole, summary) = read(&path);
        for size in (4001..log.size).step_by(4001).chain([log.size]) {
            reader.read(&LogFile { size, ..log.clone() }, |facts| pieces.add(facts, &config)).unwrap();
        }
        assert_eq!(pieces.events, whole.events);
        assert_eq!(reader.summary(), Some(summary));
    }
}
