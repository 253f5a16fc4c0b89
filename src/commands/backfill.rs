//! `backfill`: send the past, with its own timestamps.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::options::{Input, StateFolder};
use super::terminal::{print_error, progress_bar};
use super::{demo, push, time};
use crate::backfill::{Backfill, Coverage, Period, Sent, Sink, StateStart};
use crate::config::Config;
use crate::encode::BatchEncoder;
use crate::lock;
use crate::model::{Clock, DAY, Millis, Signal};
use crate::push::client::Client;
use crate::report::format::plural;
use crate::storage::state_id;
use crate::tail::{LogFile, Store, logs_in};

/// The harness writes an event within 200 ms, unless its host is busy.
const WRITE_DELAY: Millis = 1000;

/// What VictoriaMetrics keeps by default. It accepts older samples too, and discards them.
const USUAL_RETENTION: Millis = 30 * DAY;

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
    let config = if arguments.demo.is_on { arguments.input.named_config()? } else { arguments.input.config()? };
    let push = arguments.push.config(None, arguments.demo.is_on)?;
    if push.endpoints.is_empty() && arguments.openmetrics.is_none() {
        print_error("say where the past should go: --remote-write.url, --otlp.endpoint or --openmetrics");
        return Ok(ExitCode::from(2));
    }
    let demo = arguments.demo.play()?;
    let folder = demo.as_ref().map_or_else(|| arguments.state.path(), |demo| Ok(demo.state()))?;
    let now = Clock::System.now();
    let start = StateStart::of(&folder, now)?;
    if start.is_new() && demo.is_none() {
        tracing::warn!(
            "serve goes on from here with the state in {}. A serve with another --state-dir would overlap",
            folder.display()
        );
    }
    let until = arguments.until.unwrap_or(start.time).min(now);
    if arguments.until.is_none() && start.time <= arguments.since {
        println!("Nothing to send: serve counts all since {}. `--until now` sends its bars and spans.", shown(until));
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(arguments.since < until, "--since must be before {}, where the backfill ends", shown(until));
    await_writes(until);
    let (logs, mut errors) = match &demo {
        Some(demo) => logs_in(&[Store::new(&demo.store())?]),
        None => arguments.input.logs(&config)?,
    };

    let (encoder, clients) = push.into_clients(&state_id(&folder).map_err(|error| error.in_folder(&folder))?)?;
    let period = Period::new(arguments.since, until, start.time);
    let metrics_client = clients.iter().find(|client| client.queue().signal == Signal::Metrics);
    let has_server = metrics_client.is_some();
    let (period, record) = match metrics_client {
        Some(client) => period.remembered(&folder, &client.endpoint.url.to_string(), &encoder.identity)?,
        None => (period, None),
    };
    // A run that fails before anything arrives leaves the state as it was.
    let record = Mutex::new(record);
    let on_arrival = |signal| {
        start.save()?;
        lock(&record).take_if(|_| signal == Signal::Metrics).map_or(Ok(()), |record| record.write())
    };
    let sink = Sink::new(encoder, clients, arguments.openmetrics, &Clock::System, &on_arrival)?;
    let advance = progress_bar(logs.iter().map(|log| log.size).sum());
    let backfill = Backfill { config: &config, period: &period, sink: &sink };
    let mut coverage = backfill.run(&logs, move |log: &LogFile| advance(log.size), series_bar)?;
    let sent = sink.finish()?;
    start.save()?;

    errors.append(&mut coverage.errors);
    errors.iter().for_each(print_error);
    summarise(&coverage, &sent, until)?;
    if has_server && coverage.earliest.is_some_and(|earliest| now - earliest > USUAL_RETENTION) {
        eprintln!(
            "Servers drop what is older than their retention, without a word: see --storage.tsdb.retention.time \
             (Prometheus) or -retentionPeriod (VictoriaMetrics)."
        );
    }
    let is_whole = errors.is_empty() && sent.iter().all(|sent| sent.rejected == 0);
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// `serve` leaves every event before `until` to the backfill, including those that the harness has yet to write.
fn await_writes(until: Millis) {
    std::thread::sleep(Duration::from_millis((until + WRITE_DELAY - Clock::System.now()).clamp(0, WRITE_DELAY) as u64));
}

/// Sends the past of a demo in the background. Its store is temporary, so no `backfill` of a user's could.
pub fn send_demo_past(
    store: Store,
    config: Arc<Config>,
    (encoder, clients): (BatchEncoder, Vec<Client>),
    until: Millis,
) {
    if clients.is_empty() {
        return;
    }
    let send = move || {
        await_writes(until);
        let sink = Sink::new(encoder, clients, None, &Clock::System, &|_| Ok(()))?;
        let backfill = Backfill { config: &config, period: &Period::new(0, until, until), sink: &sink };
        let coverage = backfill.run(&logs_in(&[store]).0, |_| {}, |_| |_| {})?;
        sink.finish().map(|_| coverage)
    };
    std::thread::spawn(move || match send() {
        Ok(coverage) => tracing::info!("backfilled the demo's past: {}", plural(coverage.requests, "request")),
        Err(error) => tracing::error!("the demo's past is missing: {error:#}"),
    });
}

fn series_bar(series: u64) -> impl Fn(u64) {
    let style =
        ProgressStyle::with_template("{wide_bar} {pos} of {len} counters, {eta} left").expect("the template is valid");
    let bar = ProgressBar::new(series).with_style(style).with_finish(ProgressFinish::AndClear);
    move |done| bar.inc(done)
}

fn summarise(coverage: &Coverage, sent: &[Sent], until: Millis) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let Some(earliest) = coverage.earliest else { return writeln!(out, "Found no events before {}.", shown(until)) };
    let requests = plural(coverage.requests, "request");
    let sessions = plural(coverage.sessions, "session");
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
