//! `show`: one session in depth.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};

use super::options::InputOptions;
use super::terminal::print_error;
use crate::config::Config;
use crate::model::{Clock, printable};
use crate::report::Screen;
use crate::report::format::plural;
use crate::report::history::{Family, History};
use crate::report::show::{self, Show};
use crate::session::{LogReader, NameMatch, SessionIndex, furthest_copy, latest_after};
use crate::tail::{LogError, LogFile};

/// How many sessions an error lists when a name fits several.
const LISTED_CANDIDATES: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// An id as `scan` prints it, a `session` label, a unique prefix of either, or `latest`
    #[arg(env = "DSH_EXPORTER_SESSION", value_parser = NonEmptyStringValueParser::new())]
    session: String,

    #[command(flatten)]
    input: InputOptions,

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

    /// Show sizes as the harness estimates them, instead of the measured ones
    #[arg(long, env = "DSH_EXPORTER_ESTIMATE", value_parser = BoolishValueParser::new())]
    estimate: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let config = arguments.input.config()?;
    let (logs, errors) = arguments.input.logs(&config)?;
    let ReadSession { log, reader, mut history, damage } = find(&arguments.session, &logs, errors, &config)?;
    let Some((summary, header)) = reader.summary().zip(reader.session().header()) else {
        damage?;
        bail!("the session's log is empty");
    };
    history.transcript.set_present(&summary);
    history.transcript.by_estimate = arguments.estimate;
    let Arguments { request, all, full, .. } = arguments;
    if let Some(number) = request.filter(|&number| history.request(number).is_none()) {
        damage?;
        bail!(
            "there is no request {number}: this session has {}, counted from 1",
            plural(history.requests.len(), "request")
        );
    }

    let is_overview = arguments.search.is_none() && arguments.recall.is_none();
    let family = if is_overview { Family::of(header, &logs) } else { Family::default() };
    let screen = Screen::of_stdout();
    let show = Show {
        log: &log,
        history: &history,
        summary: &summary,
        family: &family,
        currency: &config.currency,
        screen,
        request,
        all,
        full,
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let shown = match (&arguments.search, arguments.recall) {
        (Some(text), _) => show::search(&show, &mut out, text),
        (_, Some(seq)) => show::recall(&show, &mut out, seq).map(|()| true),
        _ => show::overview(&show, &mut out, Clock::System.now()).map(|()| true),
    };
    out.flush()?;
    let is_whole = damage.map_err(print_error).is_ok();
    Ok(if shown? && is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct ReadSession {
    log: LogFile,
    reader: LogReader,
    history: History,
    /// What comes before the damage in a log is still worth showing.
    damage: Result<(), LogError>,
}

fn read(log: LogFile, config: &Arc<Config>) -> ReadSession {
    let mut reader = History::reader(config.clone());
    let mut history = History::default();
    let damage = reader.read_once(&log, |facts| history.add(facts, config));
    ReadSession { log, reader, history, damage }
}

/// The session with the latest event. It is nearly always in the log that was written last, which is read only once.
fn latest(logs: &[LogFile], config: &Arc<Config>) -> (Option<ReadSession>, Vec<LogError>) {
    let mut logs = logs.to_vec();
    logs.sort_by_key(|log| log.modified);
    let Some(newest) = logs.pop().map(|log| read(log, config)) else { return (None, Vec::new()) };
    let (later, errors) = latest_after(logs, newest.reader.summary().as_ref(), config);
    (Some(later.map_or(newest, |log| read(log, config))), errors)
}

/// `errors` are those of finding the logs. They are printed if no session fits, since one of them may be the reason.
fn find(name: &str, logs: &[LogFile], mut errors: Vec<LogError>, config: &Arc<Config>) -> anyhow::Result<ReadSession> {
    let (session, unreadable) = if name == "latest" {
        latest(logs, config)
    } else {
        let mut index = SessionIndex::named(logs, name, NameMatch::Prefix);
        if let count @ 2.. = index.sessions.len() {
            let keys = index.sessions.keys().take(LISTED_CANDIDATES);
            let list: String = keys.map(|key| format!("\n  {}", printable(&key.label()))).collect();
            bail!("{name:?} fits {count} sessions{}:{list}", if count > LISTED_CANDIDATES { ", such as" } else { "" });
        }
        let log = index.sessions.pop_first().and_then(|(_, session)| furthest_copy(session.logs, config));
        (log.map(|log| read(log, config)), index.errors)
    };
    errors.extend(unreadable);
    if session.is_none() {
        errors.iter().for_each(print_error);
    }
    let advice = if errors.is_empty() { "; `dsh-exporter scan` lists them" } else { "" };
    session.with_context(|| format!("no session fits {name:?}{advice}"))
}
