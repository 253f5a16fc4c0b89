//! The view model must say what the fold says, at every request of every recording.

use std::collections::HashMap;
use std::fs;

use dsh_exporter::config::Config;
use dsh_exporter::fold::{Category, Composition, Session};
use dsh_exporter::report::history::{History, Shown};
use dsh_exporter::report::{RequestRow, scan};
use dsh_exporter::tail::{LineFold, LogFile, Store};

use crate::support::{decoded, logs_under, recording};

type Seen = (u64, Category, String, u64, u64);

fn recorded_logs() -> impl Iterator<Item = LogFile> {
    logs_under(&recording("")).into_iter().map(|path| Store::new(&path).unwrap().logs().remove(0).unwrap())
}

fn history_of(log: &LogFile, config: &Config) -> History {
    let mut history = History::default();
    history.read(log, config).unwrap();
    history.settle(config);
    history
}

/// `carried` says how many requests have carried each seq.
fn in_fold(session: &Session, carried: &HashMap<u64, u64>) -> Vec<Seen> {
    let requests = |seq| carried.get(&seq).copied().unwrap_or(0);
    session.messages().map(|m| (m.seq, m.category, m.source.into(), m.tokens, requests(m.seq))).collect()
}

/// Without the prompt of the oldest format, which the fold keeps in the request's header.
fn in_view(shown: &[Shown], format: u64) -> Vec<Seen> {
    let on_surface = shown.iter().filter(|shown| format > 2 || shown.category != Category::System);
    on_surface.map(|s| (s.message.seq, s.category, s.source.into(), s.message.tokens, s.requests)).collect()
}

#[test]
fn each_request_shows_the_messages_that_the_fold_had_then() {
    let (config, mut compared) = (Config::default(), 0);
    for log in recorded_logs() {
        let (history, mut fold, mut at_replies) = (history_of(&log, &config), LineFold::default(), Vec::new());
        let mut carried = HashMap::new();
        for line in decoded(&log.path).split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            if line.starts_with(br#"{"type":"assistant/message""#) {
                fold.session().unwrap().messages().for_each(|message| *carried.entry(message.seq).or_default() += 1);
                at_replies.push(in_fold(fold.session().unwrap(), &carried));
            }
            fold.push(line).unwrap();
        }
        let (transcript, own) = (&history.transcript, &at_replies[at_replies.len() - history.requests.len()..]);
        assert_eq!(
            in_view(&transcript.visible(None), log.version),
            in_fold(fold.session().unwrap(), &carried),
            "{log:?}"
        );

        for (request, expected) in history.requests.iter().zip(own) {
            let number = request.row.request;
            let visible = transcript.visible(Some(number));
            assert_eq!(&in_view(&visible, log.version), expected, "request {number} of {log:?}");

            let mut sums = Composition::default();
            sums[Category::ToolSchemas] = request.row.context[Category::ToolSchemas];
            visible.iter().for_each(|shown| sums[shown.category] += shown.message.tokens);
            assert_eq!(sums, request.row.context, "request {number} of {log:?}");

            if number > 1 {
                let seqs = |shown: Vec<Shown>| shown.iter().map(|shown| shown.message.seq).collect::<Vec<_>>();
                let (before, now) = (seqs(transcript.visible(Some(number - 1))), seqs(visible.clone()));
                let gone: Vec<_> = before.iter().copied().filter(|seq| !now.contains(seq)).collect();
                assert_eq!(seqs(transcript.removed(Some(number))), gone);
                assert!(visible.iter().all(|shown| shown.new != before.contains(&shown.message.seq)));
            }
            compared += 1;
        }
    }
    assert!(compared > 500, "only {compared} requests");
}

#[test]
fn its_figures_are_those_of_scan() {
    let config = Config::default();
    for log in recorded_logs() {
        let history = history_of(&log, &config);
        let gather = |rows: &mut Vec<RequestRow>, _: &_, facts: Vec<_>| {
            rows.extend(facts.iter().filter_map(|fact| RequestRow::of(fact, &config.prices)));
        };
        let scanned = scan(vec![log.clone()], &config, gather, |_| {}).0.remove(0);
        assert_eq!(history.summary(&log, &config).unwrap(), *scanned.summary);
        assert!(history.requests.iter().map(|request| &request.row).eq(&scanned.gathered), "{log:?}");
    }
}

#[test]
fn a_log_read_in_pieces_gives_the_same_and_a_rewritten_one_is_noticed() {
    let (config, folder) = (Config::default(), tempfile::tempdir().unwrap());
    let path = folder.path().join("session.v4.jsonl.zstd");
    fs::copy(&logs_under(&recording("v4/compaction"))[0], &path).unwrap();
    let log = Store::new(&path).unwrap().logs().remove(0).unwrap();
    let (whole, mut pieces) = (history_of(&log, &config), History::default());
    for size in (0..log.size).step_by(4001).chain([log.size]) {
        assert!(pieces.can_resume(&log));
        pieces.read(&LogFile { size, ..log.clone() }, &config).unwrap();
    }
    assert_eq!(pieces.events, whole.events);
    assert_eq!(pieces.summary(&log, &config), whole.summary(&log, &config));

    fs::copy(&logs_under(&recording("v4/prune"))[0], &path).unwrap();
    assert!(!pieces.can_resume(&log));
}
