//! `backfill`: send the past, with its own timestamps.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::options::{Input, StateFolder};
use super::{complain, demo, progress_bar, push, time};
use crate::backfill::{Backfill, Outcome, Period, Sent, Sink};
use crate::config::Config;
use crate::model::Millis;
use crate::now;
use crate::report::format::plural;
use crate::storage::{self as state, Problem, Signal, State};
use crate::tail::{LogFile, Store};

/// The harness writes an event within 200 ms, unless its host is busy.
const WRITE_DELAY: Millis = 1000;

/// What VictoriaMetrics keeps by default. It accepts older samples too, and discards them.
const USUAL_RETENTION: Millis = 30 * 86_400_000;

#[derive(clap::Args)]
#[group(id = "backfill-options")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    state: StateFolder,

    /// Leave out what happened before a date or time (in UTC unless it has an offset), or an age such as 30d
    #[arg(long, env = "DSH_EXPORTER_SINCE", value_name = "TIME", default_value = "all", value_parser = time::parse)]
    since: Millis,

    /// Leave out what happened from this time on. Counters never go past where the state starts counting
    ///
    /// [default: where the state starts counting]
    #[arg(long, env = "DSH_EXPORTER_UNTIL", value_name = "TIME", value_parser = time::parse)]
    until: Option<Millis>,

    /// Write the metrics to a file for `promtool tsdb create-blocks-from openmetrics`
    #[arg(long, env = "DSH_EXPORTER_OPENMETRICS", value_name = "FILE")]
    openmetrics: Option<PathBuf>,

    #[command(flatten)]
    push: push::Arguments,

    #[command(flatten)]
    pub demo: demo::Arguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (config, plan) = (arguments.input.config()?, arguments.push.config(None, arguments.demo.is_on)?);
    if plan.endpoints.is_empty() && arguments.openmetrics.is_none() {
        complain("say where the past should go: --remote-write.url, --otlp.endpoint or --openmetrics");
        return Ok(ExitCode::from(2));
    }
    let demo = arguments.demo.play()?;
    let folder = demo.as_ref().map_or_else(|| arguments.state.path(), |demo| Ok(demo.state()))?;
    let in_state = |problem| state::Error { folder: folder.clone(), problem };
    let count_from = match State::peek(&folder).map_err(in_state)? {
        Some(meta) if meta.caught_up => meta.count_from,
        meta => match (State::postpone_start(&folder, now()), meta) {
            (Err(Problem::InUse), Some(meta)) => meta.count_from,
            (start, _) => {
                if demo.is_none() {
                    tracing::warn!(
                        "serve goes on from here with the state in {}. A serve with another --state-dir would overlap",
                        folder.display()
                    );
                }
                start.map_err(in_state)?
            }
        },
    };
    let until = arguments.until.unwrap_or(count_from).min(now());
    if arguments.until.is_none() && count_from <= arguments.since {
        println!("Nothing to send: serve counts all since {}. `--until now` sends its bars and spans.", shown(until));
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(arguments.since < until, "--since must be before {}, where the backfill ends", shown(until));
    await_writes(until);
    let (logs, mut errors) = match &demo {
        Some(demo) => (Store::new(&demo.store())?.logs().into_iter().flatten().collect(), Vec::new()),
        None => arguments.input.logs(&config)?,
    };

    let (packer, clients) = plan.into_clients(&state::id(&folder).map_err(in_state)?)?;
    let server =
        clients.iter().find(|client| client.lane().signal == Signal::Metrics).map(|client| &client.endpoint.url);
    let (mut period, mut note) = (Period::new(arguments.since, until, count_from), None);
    if let Some(url) = server {
        (period, note) = period.remembered(&folder, &url.to_string(), &packer.identity)?;
    }
    let has_server = server.is_some();
    let sink = Sink::new(packer, clients, arguments.openmetrics)?;
    sink.note_on_arrival(note);
    let advance = progress_bar(logs.iter().map(|log| log.size).sum());
    let backfill = Backfill { config: &config, period: &period, sink: &sink };
    let mut outcome = backfill.run(logs, move |log: &LogFile| advance(log.size), series_bar)?;
    let sent = sink.finish()?;

    errors.append(&mut outcome.errors);
    errors.iter().for_each(complain);
    summarise(&outcome, &sent, until)?;
    if has_server && outcome.earliest.is_some_and(|earliest| now() - earliest > USUAL_RETENTION) {
        eprintln!(
            "Servers drop what is older than their retention, without a word: see --storage.tsdb.retention.time \
             (Prometheus) or -retentionPeriod (VictoriaMetrics)."
        );
    }
    Ok(if errors.is_empty() && sent.iter().all(|sent| sent.rejected == 0) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// `serve` leaves every event before `until` to the backfill, including those that the harness has yet to write.
fn await_writes(until: Millis) {
    std::thread::sleep(Duration::from_millis((until + WRITE_DELAY - now()).clamp(0, WRITE_DELAY) as u64));
}

/// Sends the past of a demo in the background. Its store is temporary, so no `backfill` of a user's could.
pub fn send_demo_past(store: Store, config: Arc<Config>, sink: Sink, until: Millis) {
    std::thread::spawn(move || {
        await_writes(until);
        let logs = store.logs().into_iter().flatten().collect();
        let outcome = Backfill { config: &config, period: &Period::new(0, until, until), sink: &sink }.run(
            logs,
            |_| {},
            |_| |_| {},
        );
        match outcome.and_then(|outcome| sink.finish().map(|_| outcome)) {
            Ok(outcome) => tracing::info!("backfilled the demo's past: {}", plural(outcome.requests, "request")),
            Err(error) => tracing::error!("the demo's past is missing: {error:#}"),
        }
    });
}

fn series_bar(series: u64) -> impl Fn(u64) {
    let style =
        ProgressStyle::with_template("{wide_bar} {pos} of {len} counters, {eta} left").expect("the template is valid");
    let bar = ProgressBar::new(series).with_style(style).with_finish(ProgressFinish::AndClear);
    move |done| bar.inc(done)
}

fn summarise(outcome: &Outcome, sent: &[Sent], until: Millis) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let Some(earliest) = outcome.earliest else { return writeln!(out, "Found no events before {}.", shown(until)) };
    let (requests, sessions) = (plural(outcome.requests, "request"), plural(outcome.sessions, "session"));
    writeln!(out, "{requests} of {sessions}, from {} until {}", shown(earliest), shown(until))?;
    sent.iter().try_for_each(|Sent { target, signal, items, rejected }| {
        let items = plural((items - rejected.min(items)) as usize, ["sample", "span", "record"][*signal as usize]);
        let rejected = if *rejected > 0 { format!(", and {rejected} rejected") } else { String::new() };
        writeln!(out, "{target}: {items}{rejected}")
    })
}

fn shown(time: Millis) -> String {
    Timestamp::from_millisecond(time).map_or(time.to_string(), |time| format!("{time:.0}"))
}
