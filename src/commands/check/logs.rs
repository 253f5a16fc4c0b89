//! Checks that each store holds logs, and that every event in them can be used.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use strum::VariantArray;

use crate::commands::terminal::progress_bar;
use crate::config::Config;
use crate::lock;
use crate::model::{FactKind, Millis, SkipCause, printable};
use crate::report::format::{age, plural};
use crate::report::{ConfigAdvice, Finding};
use crate::session::{FactBatch, Scan, Scanned, scan};
use crate::tail::{LogError, LogFile, ReadError, Store, UnreadableCause};

/// A finding names at most this many paths, since one mistake can affect thousands.
const MAX_EXAMPLES: usize = 5;

/// For each cause, the first line of a log that was skipped, and how many events were.
type Skips = BTreeMap<SkipCause, (u64, usize)>;

pub fn store(store: &Store) -> Finding {
    let found = store.logs();
    let errors: Vec<_> = found.iter().filter_map(|log| log.as_ref().err()).collect();
    let logs = found.len() - errors.len();
    match errors[..] {
        [LogError { error: ReadError::NoStore, .. }] => Finding::problem(format!("There is nothing at {store}."))
            .advice(
                "Name the harness's home with --store or in a [[store]] table, or run the harness once to create it.",
            ),
        [] if logs == 0 => Finding::problem(format!("{store} holds no session logs."))
            .advice("Name the harness's home, which holds the folder `sessions`, or start a session in the harness."),
        [] => Finding::ok(format!("{store} holds {}.", plural(logs, "session log"))),
        _ => {
            let (logs, paths) = (plural(logs, "session log"), plural(errors.len(), "path"));
            Finding::problem(format!(
                "{store} holds {logs}, and {paths} that cannot be read:{}",
                paths_and_causes(&errors)
            ))
            .advice(remedy(errors[0].error.cause()))
        }
    }
}

/// Reads every log. It also returns what the logs hold for the config's rules to match.
pub fn read(logs: Vec<LogFile>, config: &Arc<Config>, now: Millis) -> (Vec<Finding>, ConfigAdvice) {
    let advice = Mutex::new(ConfigAdvice::default());
    let gather = |skips: &mut Skips, batch: FactBatch| {
        lock(&advice).add(&batch);
        for fact in &batch.facts {
            if let FactKind::Skipped { cause, line } = fact.kind {
                skips.entry(cause).or_insert((line, 0)).1 += 1;
            }
        }
    };
    let advance = progress_bar(logs.iter().map(|log| log.size).sum());
    let Scan { sessions, errors, .. } = scan(logs, config, gather, |log| advance(log.size));

    let mut findings = Vec::from_iter(overview(&sessions, now));
    findings.extend(unreadable(&errors));
    findings.extend(skipped(&sessions));
    (findings, std::mem::take(&mut *lock(&advice)))
}

fn overview(sessions: &[Scanned<Skips>], now: Millis) -> Option<Finding> {
    let latest = sessions.iter().map(|session| session.summary.last_activity).max()?;
    let requests: u64 = sessions.iter().map(|session| session.summary.totals.requests).sum();
    let (sessions, requests) = (plural(sessions.len(), "session"), plural(requests as usize, "request"));
    Some(Finding::ok(format!("The logs hold {sessions} with {requests}. The latest event was {}.", age(latest, now))))
}

/// One finding for each cause.
fn unreadable(errors: &[LogError]) -> Vec<Finding> {
    let finding = |&cause: &UnreadableCause| {
        let errors: Vec<_> = errors.iter().filter(|failure| failure.error.cause() == cause).collect();
        let text = format!("{} cannot be read:{}", plural(errors.len(), "log"), paths_and_causes(&errors));
        (!errors.is_empty()).then(|| Finding::problem(text).advice(remedy(cause)))
    };
    UnreadableCause::VARIANTS.iter().filter_map(finding).collect()
}

fn remedy(cause: UnreadableCause) -> &'static str {
    match cause {
        UnreadableCause::Permission => {
            "If `serve` runs with other rights than this command, run this command as it does."
        }
        UnreadableCause::Unsupported => "Upgrade dsh-exporter.",
        UnreadableCause::Damaged => "Restore each from a backup, or move it out of the store.",
        UnreadableCause::Limit => "Move each out of the store.",
        UnreadableCause::Io => "Check the disk or the mount.",
    }
}

/// One finding for each cause.
fn skipped(sessions: &[Scanned<Skips>]) -> Vec<Finding> {
    let mut by_cause: BTreeMap<SkipCause, (usize, Vec<String>)> = BTreeMap::new();
    for session in sessions {
        for (&cause, (line, count)) in &session.gathered {
            let (events, places) = by_cause.entry(cause).or_default();
            *events += count;
            places.push(format!("{}, line {line}", session.log.path.display()));
        }
    }
    let finding = |(cause, (events, places)): (SkipCause, (usize, Vec<String>))| {
        Finding::problem(format!("Skipped {}, because {cause}:{}", plural(events, "event"), examples(&places))).advice(
            "The figures of these sessions may be too low. Restore a damaged log from a backup, or move it out of the \
             store. If the harness wrote it like this, upgrade dsh-exporter or report it.",
        )
    };
    by_cause.into_iter().map(finding).collect()
}

fn paths_and_causes(errors: &[&LogError]) -> String {
    let describe = |LogError { path, error }: &&LogError| format!("{}: {error}", path.display());
    examples(&errors.iter().map(describe).collect::<Vec<_>>())
}

/// The first few items, each on a new line.
fn examples(items: &[String]) -> String {
    let mut lines: Vec<_> = items.iter().take(MAX_EXAMPLES).map(|item| format!("\n- {}", printable(item))).collect();
    if items.len() > MAX_EXAMPLES {
        lines.push(format!("\n- and {} more", items.len() - MAX_EXAMPLES));
    }
    lines.concat()
}
