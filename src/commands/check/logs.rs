//! Checks that each store holds logs, and that every event in them can be used.

use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use strum::VariantArray;

use crate::commands::terminal::progress_bar;
use crate::config::Config;
use crate::lock;
use crate::model::{Millis, printable};
use crate::report::format::{age, plural};
use crate::report::{ConfigAdvice, Finding};
use crate::session::{FactBatch, Scan, Scanned, scan};
use crate::tail::{LogError, LogFile, ReadError, Store, UnreadableCause};

/// A finding names at most this many paths, since one mistake can affect thousands.
const MAX_EXAMPLES: usize = 5;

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
    let gather = |(): &mut (), batch: FactBatch| lock(&advice).add(&batch);
    let advance = progress_bar(logs.iter().map(|log| log.size).sum());
    let Scan { sessions, errors, .. } = scan(logs, config, gather, |log| advance(log.size));

    let mut findings = Vec::from_iter(overview(&sessions, now));
    // The error of a log with skipped events names their lines and causes.
    let with_skips: HashSet<_> = sessions
        .iter()
        .filter(|session| !session.summary.skipped.is_empty())
        .map(|session| &session.log.path)
        .collect();
    let (partly_read, unread): (Vec<_>, Vec<_>) = errors.iter().partition(|error| with_skips.contains(&error.path));
    findings.extend(unreadable(&unread));
    if !partly_read.is_empty() {
        let events: u64 = sessions.iter().flat_map(|session| session.summary.skipped.values()).sum();
        findings.push(skipped(&partly_read, events as usize));
    }
    (findings, std::mem::take(&mut *lock(&advice)))
}

fn overview(sessions: &[Scanned<()>], now: Millis) -> Option<Finding> {
    let latest = sessions.iter().map(|session| session.summary.last_activity).max()?;
    let requests: u64 = sessions.iter().map(|session| session.summary.totals.requests).sum();
    let (sessions, requests) = (plural(sessions.len(), "session"), plural(requests as usize, "request"));
    Some(Finding::ok(format!("The logs hold {sessions} with {requests}. The latest event was {}.", age(latest, now))))
}

/// One finding for each cause.
fn unreadable(errors: &[&LogError]) -> Vec<Finding> {
    let finding = |&cause: &UnreadableCause| {
        let errors: Vec<_> = errors.iter().copied().filter(|failure| failure.error.cause() == cause).collect();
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

fn skipped(errors: &[&LogError], events: usize) -> Finding {
    let (events, logs) = (plural(events, "event"), plural(errors.len(), "log"));
    Finding::problem(format!("Skipped {events} in {logs}:{}", paths_and_causes(errors))).advice(
        "The figures of these sessions may be too low. Restore a damaged log from a backup, or move it out of the \
         store. If the harness wrote it like this, upgrade dsh-exporter or report it.",
    )
}

/// The first few errors, each on a new line.
fn paths_and_causes(errors: &[&LogError]) -> String {
    let describe =
        |LogError { path, error }: &&LogError| format!("\n- {}", printable(&format!("{}: {error}", path.display())));
    let mut lines: Vec<_> = errors.iter().take(MAX_EXAMPLES).map(describe).collect();
    if errors.len() > MAX_EXAMPLES {
        lines.push(format!("\n- and {} more", errors.len() - MAX_EXAMPLES));
    }
    lines.concat()
}
