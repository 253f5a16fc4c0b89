//! One backfill, from the logs to the servers.

use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::counters::send_counters;
use super::file::OpenMetricsFile;
use super::plan::{Plan, Planner};
use super::record::{Record, Run};
use super::released::{ReleasedFiles, SenderName, ServerKey};
use super::requests::{Coverage, RequestSender};
use super::sink::{Sent, Sink, as_backfilled};
use super::start::StateStart;
use super::target::{Check, DELETION_NOTES, Target, overlap};
use crate::config::Config;
use crate::encode::Identity;
use crate::metrics::{Series, TimeSeries, Value, exporter};
use crate::model::{Clock, Destination, Millis, Queue, Signal, printable};
use crate::push::client::{Client, Endpoint, Protocol, parse_url};
use crate::session::SessionIndex;
use crate::tail::{LogError, LogFile, Store, logs_in};

/// The harness writes an event within 200 ms, unless its host is busy.
const WRITE_DELAY: Millis = 1000;

const MAX_DIFFERENCES_SHOWN: usize = 10;

/// Is told how far a backfill has come.
pub trait Progress: Sync {
    /// Another `done` of the `total` units of this stage are finished.
    fn advance(&self, stage: &'static str, done: u64, total: u64);
}

impl Progress for () {
    fn advance(&self, _: &'static str, _: u64, _: u64) {}
}

/// What to send, and where to.
pub struct Backfill {
    pub stores: Vec<Store>,
    pub config: Arc<Config>,
    pub state_folder: PathBuf,
    pub clock: Clock,
    pub identity: Identity,
    pub clients: Vec<Client>,
    pub openmetrics: Option<PathBuf>,
    pub since: Millis,
    /// If it is set, the requests up to it are sent even where `serve` counts them.
    pub until: Option<Millis>,
    /// The user has deleted the backfilled series on the servers.
    pub starts_over: bool,
}

/// What a backfill did.
#[derive(Default)]
pub struct BackfillReport {
    /// What went to the server that lacked most.
    pub coverage: Coverage,
    /// How many sessions got a cost for calls that were sent without one.
    pub newly_priced: usize,
    pub sent: Vec<Sent>,
    pub errors: Vec<LogError>,
    /// No `serve` has used the state, so its start was moved up to now.
    pub has_moved_start: bool,
    /// Metrics went to a server that did not say how long it keeps them.
    pub is_retention_unknown: bool,
    /// Some of the past was left out for the first time, because an earlier version has sent it.
    pub has_adopted_past: bool,
}

/// Some runs, on their way to the servers that lack just those.
struct Delivery {
    runs: Vec<Run>,
    times: Range<Millis>,
    sink: Sink,
    /// The keys of the servers, in the sink's order.
    servers: Vec<ServerKey>,
    has_empty_server: bool,
}

impl Backfill {
    /// A backfill of the whole past, which has yet to be told where to send it.
    pub fn new(stores: Vec<Store>, config: Arc<Config>, state_folder: &Path, clock: Clock) -> Self {
        Self {
            stores,
            config,
            state_folder: state_folder.into(),
            clock,
            identity: Identity::default(),
            clients: Vec::new(),
            openmetrics: None,
            since: 0,
            until: None,
            starts_over: false,
        }
    }

    /// Adds a server that takes remote write without credentials. The identity must be set before.
    pub fn with_remote_write(mut self, url: &str) -> anyhow::Result<Self> {
        let endpoint = Endpoint {
            queue: Queue { destination: Destination::RemoteWrite, signal: Signal::Metrics },
            protocol: Protocol::RemoteWrite,
            url: parse_url(url)?,
            credentials: Default::default(),
            tls: Default::default(),
            gzip: false,
            timeout: Duration::from_secs(30),
            interval: Duration::ZERO,
        };
        self.clients.push(Client::new(endpoint, self.identity.clone())?);
        Ok(self)
    }

    pub fn run(mut self, progress: &impl Progress) -> anyhow::Result<BackfillReport> {
        let record = Record::open(&self.state_folder)?;
        let now = self.clock.now();
        let start = StateStart::of(&self.state_folder, now)?;
        let times = self.since..self.until.unwrap_or(now).min(now);
        ensure!(!times.is_empty(), "--since must be before --until, and before now");
        self.await_writes(self.until.unwrap_or(start.latest()).min(now));

        let mut targets = Vec::from_iter(self.clients.drain(..).map(Target::new));
        let mut released = ReleasedFiles::read(&self.state_folder)?;
        let obsolete_files = if self.starts_over { start_over(&targets, &record, &mut released)? } else { Vec::new() };

        let (logs, mut errors) = logs_in(&self.stores);
        let mut index = SessionIndex::of(&logs);
        errors.append(&mut index.errors);
        let bytes = logs.iter().map(|log| log.size).sum();
        let known_runs = record.runs()?.len();
        let planner = Planner { config: &self.config, record: &record, released: &released, start: &start, times };
        let mut plan = planner.plan(&index, |log| progress.advance("reading", log.size, bytes))?;
        let times = planner.times;
        errors.append(&mut plan.errors);

        let sender = (self.identity.job(), self.identity.instance.clone());
        refuse_differences(&plan, &targets, &sender)?;
        let runs = record.runs()?;
        let gap_start =
            self.until.and_then(|until| plan.first_counted_by_serve(self.since).filter(|time| *time < until));
        let check =
            Check { record: &record, released: &released, sender: &sender, runs: &runs, times: &times, gap_start, now };
        targets.iter_mut().try_for_each(|target| target.check(&check))?;

        let is_adopted = |run: &Run| targets.iter().any(|target| run.held_by.contains(&target.key));
        let mut report = BackfillReport {
            newly_priced: plan.newly_priced,
            errors,
            has_moved_start: start.is_new(),
            is_retention_unknown: targets.iter().any(|target| target.takes_metrics() && target.oldest_kept.is_none()),
            has_adopted_past: runs[known_runs..].iter().any(is_adopted),
            ..BackfillReport::default()
        };
        let deliveries = self.deliveries(targets, &runs, &times)?;

        // Requests go first. A backfill that cannot send them leaves the state and the record as they were.
        for Delivery { runs, times, sink, has_empty_server, .. } in &deliveries {
            if *has_empty_server {
                send_current_sample(sink, now)?;
            }
            let (config, fills_gap) = (&self.config, self.until.is_some());
            let sender = RequestSender { config, index: &index, sink, runs, times: times.clone(), fills_gap };
            let on_read = |log: &LogFile| progress.advance("sending requests", log.size, bytes);
            report.coverage = report.coverage.max(sender.send(&plan.sessions, on_read)?);
            sink.flush()?;
        }

        // No counter leaves before its run is on disk. So a backfill that is cut off is finished with the same values.
        start.save()?;
        record.commit()?;
        for path in obsolete_files {
            std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        for delivery in deliveries {
            report.sent.extend(delivery.send_counters(&record, progress)?);
        }
        Ok(report)
    }

    /// `serve` leaves every event before `until` to the backfill, including those that the harness has yet to write.
    fn await_writes(&self, until: Millis) {
        if matches!(self.clock, Clock::System) {
            let delay = (until + WRITE_DELAY - self.clock.now()).clamp(0, WRITE_DELAY);
            std::thread::sleep(Duration::from_millis(delay as u64));
        }
    }

    /// Groups the servers that lack the same runs, so that the logs are read once for them all. A file gets every run.
    fn deliveries(
        &self,
        mut targets: Vec<Target>,
        runs: &[Run],
        times: &Range<Millis>,
    ) -> anyhow::Result<Vec<Delivery>> {
        let sink = |clients, file| Sink::new(&self.identity, clients, file, &self.clock);
        let mut deliveries = Vec::new();
        if let Some(path) = &self.openmetrics {
            let file = OpenMetricsFile::create(path, &self.state_folder);
            let file = file.with_context(|| format!("cannot write {}", path.display()))?;
            let sink = sink(Vec::new(), Some(file));
            let (runs, times) = (runs.to_vec(), times.clone());
            deliveries.push(Delivery { runs, times, sink, servers: Vec::new(), has_empty_server: false });
        }
        let needs = |target: &Target| (Vec::from_iter(target.lacking.iter().map(|run| run.id)), target.oldest_kept);
        while let Some(first) = targets.first().map(needs) {
            let group = Vec::from_iter(targets.extract_if(.., |target| needs(target) == first));
            deliveries.push(Delivery {
                runs: group[0].lacking.clone(),
                times: group[0].oldest_kept.map_or(times.start, |oldest| oldest.max(times.start))..times.end,
                servers: group.iter().map(|target| target.key).collect(),
                has_empty_server: group.iter().any(|target| target.is_empty),
                sink: sink(group.into_iter().map(|target| target.client).collect(), None),
            });
        }
        Ok(deliveries)
    }
}

impl Delivery {
    fn send_counters(self, record: &Record, progress: &impl Progress) -> anyhow::Result<Vec<Sent>> {
        for run in self.runs.iter().filter(|_| self.sink.takes_metrics()) {
            let on_series = |total: usize| progress.advance("sending counters", 1, total as u64);
            send_counters(record, run, &self.times, &self.sink, on_series)?;
        }
        let sent = self.sink.finish()?;
        for (server, _) in self.servers.iter().zip(&sent).filter(|(_, sent)| sent.rejected == 0) {
            self.runs.iter().try_for_each(|run| record.add_delivery(*server, run.id, &overlap(run, &self.times)))?;
        }
        Ok(sent)
    }
}

/// Notes that the servers hold nothing, and drops the runs. Returns the files that no longer apply.
fn start_over(targets: &[Target], record: &Record, released: &mut ReleasedFiles) -> anyhow::Result<Vec<PathBuf>> {
    // An outdated server catches up with one that has started over already, and that one must keep its runs.
    let outdated = targets.iter().map(|target| target.is_outdated(record)).collect::<Result<Vec<_>, _>>()?;
    if !outdated.contains(&true) {
        record.start_over()?;
    }
    targets.iter().try_for_each(|target| record.forget_server(target.key))?;
    Ok(targets.iter().filter_map(|target| Some(released.0.remove(&target.key)?.path)).collect())
}

fn refuse_differences(plan: &Plan, targets: &[Target], sender: &SenderName) -> anyhow::Result<()> {
    if plan.differences.is_empty() {
        return Ok(());
    }
    let mut text = String::from("nothing was sent, because figures of an earlier backfill would have to change:\n\n");
    for (difference, sessions) in plan.differences.iter().take(MAX_DIFFERENCES_SHOWN) {
        let others = if sessions.len() > 1 { format!(" and {} more", sessions.len() - 1) } else { String::new() };
        writeln!(text, "  {}", printable(&format!("In session {}{others}, {difference}.", sessions[0].label())))?;
    }
    if plan.differences.len() > MAX_DIFFERENCES_SHOWN {
        writeln!(text, "  There are {} more differences.", plan.differences.len() - MAX_DIFFERENCES_SHOWN)?;
    }
    text += "\nUndo that change. Or delete the series with origin=\"backfill\", and run this again with --start-over";
    let servers = targets.iter().filter(|target| target.takes_metrics());
    let commands = String::from_iter(servers.map(|target| format!("  {}\n", target.delete_command(sender))));
    if !commands.is_empty() {
        write!(text, ":\n\n{commands}\n{DELETION_NOTES}")?;
    }
    bail!(text)
}

/// If the first sample of a Prometheus is an old one, it compacts during the backfill, and queries then miss samples.
fn send_current_sample(sink: &Sink, now: Millis) -> anyhow::Result<()> {
    let series = as_backfilled(Series::of(exporter::BuildInfo::of_this_build()), None);
    sink.add_series(&[TimeSeries { series, start: 0, points: vec![(now, Some(Value::of(1.0))), (now + 1, None)] }])?;
    sink.flush()
}
