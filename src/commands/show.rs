//! `show`: one session in depth.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};

use super::complain;
use super::options::Input;
use crate::config::Config;
use crate::now;
use crate::report::Screen;
use crate::report::format::plural;
use crate::report::history::History;
use crate::report::locate::{Fit, furthest, later, locate};
use crate::report::show::Show;
use crate::tail::{LogError, LogFile};
use crate::text::printable;

/// How many sessions an error lists when a name fits several.
const LISTED_CANDIDATES: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// An id as `scan` prints it, a `session` label, a unique prefix of either, or `latest`
    #[arg(env = "DSH_EXPORTER_SESSION", value_parser = NonEmptyStringValueParser::new())]
    session: String,

    #[command(flatten)]
    input: Input,

    /// Show the context as it was at this request, counted from 1
    #[arg(long, env = "DSH_EXPORTER_REQUEST", value_name = "N")]
    request: Option<u64>,

    /// Find literal text, and say whether the model can still see it. Fails if there is none
    #[arg(long, env = "DSH_EXPORTER_SEARCH", value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true)]
    search: Option<String>,

    /// Print a message, and the originals behind it if it is a checkpoint or was pruned or edited
    #[arg(long, env = "DSH_EXPORTER_RECALL", value_name = "SEQ", conflicts_with = "search")]
    recall: Option<u64>,

    /// List every message and event, also on a terminal
    #[arg(long, env = "DSH_EXPORTER_ALL", value_parser = BoolishValueParser::new())]
    all: bool,

    /// Print whole texts instead of previews
    #[arg(long, env = "DSH_EXPORTER_FULL", value_parser = BoolishValueParser::new())]
    full: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let config = arguments.input.config()?;
    let Folded { log, history, damage } = find(&arguments, &config)?;
    let Some(summary) = history.summary(&log, &config) else {
        damage?;
        bail!("the session's log is empty");
    };
    let Arguments { request, all, full, .. } = arguments;
    if let Some(number) = request.filter(|&number| history.request(number).is_none()) {
        damage?;
        bail!(
            "there is no request {number}: this session has {}, counted from 1",
            plural(history.requests.len(), "request")
        );
    }

    let show =
        Show { log: &log, history: &history, summary: &summary, screen: Screen::of_stdout(), request, all, full };
    let mut out = BufWriter::new(io::stdout().lock());
    let shown = match (&arguments.search, arguments.recall) {
        (Some(text), _) => show.search(&mut out, text),
        (_, Some(seq)) => show.recall(&mut out, seq).map(|()| true),
        _ => show.overview(&mut out, now()).map(|()| true),
    };
    out.flush()?;
    let is_whole = damage.map_err(complain).is_ok();
    Ok(if shown? && is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What comes before the damage in a log is still worth showing.
struct Folded {
    log: LogFile,
    history: History,
    damage: Result<(), LogError>,
}

fn fold(log: LogFile, config: &Config) -> Folded {
    let mut history = History::default();
    let damage = history.read(&log, config);
    history.settle(config);
    Folded { log, history, damage }
}

/// The session with the latest event. It is nearly always in the log that was written last, which is folded only once.
fn latest(mut logs: Vec<LogFile>, config: &Config) -> (Option<Folded>, Vec<LogError>) {
    logs.sort_by_key(|log| log.modified);
    let Some(newest) = logs.pop().map(|log| fold(log, config)) else { return (None, Vec::new()) };
    let end = newest.history.summary(&newest.log, config).map(|summary| (summary.last_activity, summary.format));
    let (rival, errors) = later(logs, end, config);
    (Some(rival.map_or(newest, |log| fold(log, config))), errors)
}

fn find(arguments: &Arguments, config: &Config) -> anyhow::Result<Folded> {
    let (logs, mut errors) = arguments.input.logs(config)?;
    let name = &arguments.session;
    let (log, unreadable) = if name == "latest" {
        latest(logs, config)
    } else {
        let mut located = locate(&logs, name, Fit::Prefix);
        if let count @ 2.. = located.sessions.len() {
            let labels = located.sessions.keys().take(LISTED_CANDIDATES);
            let list: String = labels.map(|label| format!("\n  {}", printable(label))).collect();
            bail!("{name:?} fits {count} sessions{}:{list}", if count > LISTED_CANDIDATES { ", such as" } else { "" });
        }
        let log = located.sessions.pop_first().and_then(|(_, copies)| furthest(copies, config));
        (log.map(|log| fold(log, config)), located.errors)
    };
    errors.extend(unreadable);
    if log.is_none() {
        errors.iter().for_each(complain);
    }
    let advice = if errors.is_empty() { "; `dsh-exporter scan` lists them" } else { "" };
    log.with_context(|| format!("no session fits {name:?}{advice}"))
}
