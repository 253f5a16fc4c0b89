//! `backfill`: send the past, with its own timestamps.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::options::{InputOptions, StateFolder};
use super::terminal::print_error;
use super::{demo, push, time};
use crate::backfill::{Backfill, BackfillReport, Progress, Sent};
use crate::config::Config;
use crate::encode::BatchEncoder;
use crate::lock;
use crate::model::{Clock, DAY, Millis};
use crate::push::client::Client;
use crate::report::format::plural;
use crate::state::state_id;
use crate::tail::Store;

/// What VictoriaMetrics keeps by default. It accepts older samples too, and discards them.
const USUAL_RETENTION: Millis = 30 * DAY;

#[derive(clap::Args)]
#[group(id = "backfill-options")]
pub struct Arguments {
    #[command(flatten)]
    input: InputOptions,

    #[command(flatten)]
    state: StateFolder,

    /// Leave out what happened before a date or time (in UTC unless it has an offset), or an age such as 30d
    #[arg(long, env = "DSH_EXPORTER_SINCE", value_name = "TIME", default_value = "all", value_parser = time::parse)]
    since: Millis,

    /// Leave out what happened from this time on. Counters never go past where serve starts counting
    ///
    /// [default: where serve starts counting]
    #[arg(long, env = "DSH_EXPORTER_UNTIL", value_name = "TIME", value_parser = time::parse)]
    until: Option<Millis>,

    /// Write the metrics to a file for `promtool tsdb create-blocks-from openmetrics`
    #[arg(long, env = "DSH_EXPORTER_OPENMETRICS", value_name = "FILE")]
    openmetrics: Option<PathBuf>,

    /// Send everything anew, with today's prices and labels. Delete the backfilled series on the server first
    #[arg(long, env = "DSH_EXPORTER_START_OVER")]
    start_over: bool,

    #[command(flatten)]
    push: push::Arguments,

    #[command(flatten)]
    pub demo: demo::Arguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let config = if arguments.demo.is_on { arguments.input.named_config()? } else { arguments.input.config()? };
    let push = arguments.push.config(None, arguments.demo.is_on)?;
    if push.endpoints.is_empty() && arguments.openmetrics.is_none() {
        print_error("say where the past should go: --remote-write.url, --otlp.endpoint or --openmetrics");
        return Ok(ExitCode::from(2));
    }
    let demo = arguments.demo.play()?;
    let folder = demo.as_ref().map_or_else(|| arguments.state.path(), |demo| Ok(demo.state()))?;
    let stores = match &demo {
        Some(demo) => vec![Store::new(&demo.store())?],
        None => arguments.input.stores(&config)?,
    };
    let (encoder, clients) = push.into_clients(&state_id(&folder).map_err(|error| error.in_folder(&folder))?)?;
    let backfill = Backfill {
        identity: encoder.identity,
        clients,
        openmetrics: arguments.openmetrics,
        since: arguments.since,
        until: arguments.until,
        starts_over: arguments.start_over,
        ..Backfill::new(stores, config, &folder, Clock::System)
    };
    let report = backfill.run(&ProgressBars::default())?;

    if report.has_moved_start && demo.is_none() {
        tracing::warn!(
            "serve goes on from here with the state in {}. A serve with another --state-dir would overlap",
            folder.display()
        );
    }
    report.errors.iter().for_each(print_error);
    summarise(&report)?;
    let is_old = |(earliest, _): (Millis, Millis)| Clock::System.now() - earliest > USUAL_RETENTION;
    if report.is_retention_unknown && report.coverage.times.is_some_and(is_old) {
        eprintln!("The server did not say how long it keeps samples. It may drop the oldest ones without an error.");
    }
    let is_whole = report.errors.is_empty() && report.sent.iter().all(|sent| sent.rejected == 0);
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Sends the past of a demo in the background. Its store is temporary, so no `backfill` of a user's could.
pub fn send_demo_past(
    store: Store,
    config: Arc<Config>,
    (encoder, clients): (BatchEncoder, Vec<Client>),
    state_folder: &Path,
) {
    if clients.is_empty() {
        return;
    }
    let backfill = Backfill {
        identity: encoder.identity,
        clients,
        ..Backfill::new(vec![store], config, state_folder, Clock::System)
    };
    std::thread::spawn(move || match backfill.run(&()) {
        Ok(report) => tracing::info!("backfilled the demo's past: {}", plural(report.coverage.requests, "request")),
        Err(error) => tracing::error!("the demo's past is missing: {error:#}"),
    });
}

/// A bar on a terminal's standard error, for one stage at a time.
#[derive(Default)]
struct ProgressBars(Mutex<Option<(&'static str, ProgressBar)>>);

impl Progress for ProgressBars {
    fn advance(&self, stage: &'static str, done: u64, total: u64) {
        let mut current = lock(&self.0);
        current.take_if(|(shown, bar)| *shown != stage || bar.length() == Some(bar.position()));
        let (_, bar) = current.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {eta} left").expect("the template is valid");
            (stage, ProgressBar::new(total).with_style(style).with_message(stage).with_finish(ProgressFinish::AndClear))
        });
        bar.inc(done);
    }
}

fn summarise(report: &BackfillReport) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if report.has_adopted_past {
        writeln!(out, "What an earlier version sent stays as it is. To replace it, see --start-over.")?;
    }
    if report.sent.iter().all(|sent| sent.items == 0) {
        return writeln!(out, "Nothing to send: no event from before serve started counting is missing.");
    }
    if let Some((first, last)) = report.coverage.times {
        let requests = plural(report.coverage.requests, "request");
        let sessions = plural(report.coverage.sessions, "session");
        writeln!(out, "{requests} of {sessions}, from {} until {}", shown(first), shown(last))?;
    }
    if report.newly_priced > 0 {
        writeln!(out, "The missing costs of {} are filled in.", plural(report.newly_priced, "session"))?;
    }
    report.sent.iter().try_for_each(|Sent { target, signal, items, rejected }| {
        let items = plural((items - rejected.min(items)) as usize, ["sample", "span", "record"][*signal as usize]);
        let rejected = if *rejected > 0 { format!(", and {rejected} rejected") } else { String::new() };
        writeln!(out, "{target}: {items}{rejected}")
    })
}

fn shown(time: Millis) -> String {
    Timestamp::from_millisecond(time).map_or(time.to_string(), |time| format!("{time:.0}"))
}
