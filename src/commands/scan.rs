//! `scan`: read the stores once and print what they hold.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use super::options::{InputOptions, default_config_file};
use super::terminal::{print_error, print_warning, progress_bar};
use super::time;
use crate::config::Config;
use crate::lock;
use crate::model::{Clock, FactKind, Millis, SessionKey};
use crate::report::{Breakdown, ConfigAdvice, Dimension, RequestRow, Screen, request_table, session_table};
use crate::session::{FactBatch, Scan, Scanned, scan, scan_copies};
use crate::tail::{LogError, LogFile};

/// On a terminal, more sessions than this would push the newest out of sight.
const SESSIONS_ON_A_TERMINAL: usize = 30;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: InputOptions,

    /// Print JSON Lines
    #[arg(long, env = "DSH_EXPORTER_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    json: bool,

    /// One row for each request
    #[arg(long, env = "DSH_EXPORTER_REQUESTS", value_parser = clap::builder::BoolishValueParser::new())]
    requests: bool,

    /// Sum the tokens of all sessions by this
    #[arg(long, env = "DSH_EXPORTER_BY", conflicts_with = "requests", ignore_case = true)]
    by: Option<Dimension>,

    /// Only the sessions that were active since this time; with --by or --requests, only the events since then. A date
    /// or time (in UTC unless it has an offset), or an age such as 7d
    #[arg(long, env = "DSH_EXPORTER_SINCE", value_name = "TIME", default_value = "all", value_parser = time::parse)]
    since: Millis,

    /// List every session, also on a terminal
    #[arg(long, env = "DSH_EXPORTER_ALL", value_parser = clap::builder::BoolishValueParser::new())]
    all: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let config = arguments.input.config()?;
    let (logs, mut errors) = arguments.input.logs(&config)?;
    if logs.is_empty() && errors.is_empty() {
        eprintln!("There are no session logs yet. --store names another place to look.");
    }
    let mut out = BufWriter::new(io::stdout().lock());
    let advice = Mutex::new(ConfigAdvice::default());
    let printed = match arguments.by {
        Some(by) => print_breakdown(&mut out, by, logs, &arguments, &config, &advice, &mut errors),
        None => print_sessions(&mut out, logs, &arguments, &config, &advice, &mut errors),
    };
    let advice = lock(&advice);
    let printed = printed.and_then(|()| print_missing_prices(&mut out, &advice, &arguments, &config));
    let printed = printed.and_then(|()| out.flush());
    advice.warnings(&config).iter().for_each(print_warning);
    errors.iter().for_each(print_error);
    if errors.is_empty() { Ok(printed.map(|()| ExitCode::SUCCESS)?) } else { Ok(ExitCode::FAILURE) }
}

/// Says why a result may be empty although there are logs.
fn period(arguments: &Arguments) -> &'static str {
    if arguments.since > 0 { " in the period of --since" } else { "" }
}

fn print_missing_prices(
    out: &mut impl Write,
    advice: &ConfigAdvice,
    arguments: &Arguments,
    config: &Config,
) -> io::Result<()> {
    let shows_costs = !matches!(arguments.by, Some(Dimension::Tool | Dimension::Producer));
    if arguments.json || !shows_costs {
        return Ok(());
    }
    let path = config.path.clone().or_else(default_config_file);
    let file = path.map_or("a file, and name it with --config".into(), |path| path.display().to_string());
    advice.write_missing_prices(out, config, &file, arguments.since, Screen::of_stdout())
}

fn show_progress(logs: &[LogFile]) -> impl Fn(&LogFile) + Sync + use<> {
    let advance = progress_bar(logs.iter().map(|log| log.size).sum());
    move |log| advance(log.size)
}

fn print_json(out: &mut impl Write, row: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, row)?;
    out.write_all(b"\n")
}

fn print_sessions(
    out: &mut impl Write,
    logs: Vec<LogFile>,
    arguments: &Arguments,
    config: &Arc<Config>,
    advice: &Mutex<ConfigAdvice>,
    errors: &mut Vec<LogError>,
) -> io::Result<()> {
    let gather = |rows: &mut Vec<RequestRow>, batch: FactBatch| {
        lock(advice).add(&batch);
        for fact in batch.facts.iter().filter(|fact| arguments.requests && fact.time >= arguments.since) {
            if let FactKind::Request(request) = &fact.kind {
                rows.push(RequestRow::new(fact, request, &config.prices));
            }
        }
    };
    let progress = show_progress(&logs);
    let Scan { mut sessions, errors: unreadable, .. } = scan(logs, config, gather, progress);
    errors.extend(unreadable);
    sessions.retain(|scanned| scanned.summary.last_activity >= arguments.since);
    if !arguments.json {
        sessions.sort_by_key(|scanned| Reverse(scanned.summary.last_activity));
    }

    let screen = Screen::of_stdout();
    match (arguments.json, arguments.requests) {
        (true, false) => sessions.iter().try_for_each(|scanned| print_json(out, &scanned.summary)),
        (true, true) => sessions.iter().try_for_each(|scanned| print_requests(out, scanned)),
        (false, _) if sessions.is_empty() => writeln!(out, "0 sessions{}", period(arguments)),
        (false, true) => {
            for (index, scanned) in sessions.iter().filter(|scanned| !scanned.gathered.is_empty()).enumerate() {
                out.write_all(if index == 0 { b"" } else { b"\n" })?;
                request_table(out, &scanned.summary, &scanned.gathered, &config.currency, screen)?;
            }
            Ok(())
        }
        (false, false) => {
            let limit = if screen.width.is_some() && !arguments.all { SESSIONS_ON_A_TERMINAL } else { usize::MAX };
            session_table(
                out,
                &sessions.iter().map(|scanned| &*scanned.summary).collect::<Vec<_>>(),
                limit,
                &config.currency,
                screen,
                Clock::System.now(),
            )
        }
    }
}

fn print_requests(
    out: &mut impl Write,
    Scanned { summary, gathered, .. }: &Scanned<Vec<RequestRow>>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten, serialize_with = "SessionKey::serialize_fields")]
        key: &'a SessionKey,
        #[serde(flatten)]
        request: &'a RequestRow,
    }
    gathered.iter().try_for_each(|request| print_json(out, &Row { key: &summary.key, request }))
}

fn print_breakdown(
    out: &mut impl Write,
    by: Dimension,
    logs: Vec<LogFile>,
    arguments: &Arguments,
    config: &Arc<Config>,
    advice: &Mutex<ConfigAdvice>,
    errors: &mut Vec<LogError>,
) -> io::Result<()> {
    let breakdown = Mutex::new(Breakdown::new(by));
    let gather = |(): &mut (), batch: FactBatch| {
        lock(advice).add(&batch);
        let mut breakdown = lock(&breakdown);
        for fact in batch.facts.iter().filter(|fact| fact.time >= arguments.since) {
            breakdown.add(fact, &batch.labels.project, &config.prices);
        }
    };
    let progress = show_progress(&logs);
    let Scan { sessions, errors: unreadable, had_copies } = scan(logs, config, gather, progress);
    errors.extend(unreadable);
    if had_copies {
        // Copies are rare, and reading again is cheaper than keeping every session's sums apart.
        *lock(&breakdown) = Breakdown::new(by);
        scan_copies(sessions.iter().map(Scanned::logs).collect(), config, gather, |_| {});
    }
    let breakdown = lock(&breakdown);
    match arguments.json {
        true => breakdown.json_rows().iter().try_for_each(|row| print_json(out, row)),
        false if breakdown.is_empty() => writeln!(out, "0 requests{}", period(arguments)),
        false => breakdown.write_table(out, &config.currency, Screen::of_stdout()),
    }
}
