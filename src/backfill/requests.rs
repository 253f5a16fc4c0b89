//! Sends what needs no counting: each request's samples, each session's last gauges, and spans and log records.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::part::RunId;
use super::plan::{LOGS_AT_ONCE, PlannedSession};
use super::record::Run;
use super::sink::{Sink, as_backfilled};
use crate::config::Config;
use crate::encode::Batch;
use crate::encode::otlp::ParentContext;
use crate::metrics::{RequestSamples, TimeSeries, session_gauges};
use crate::model::{Fact, Millis, Name, Queue};
use crate::session::{FactBatch, SessionIndex, SessionSnapshot, SubagentSpawn, read_copies};
use crate::tail::LogFile;

/// What was sent.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Coverage {
    pub requests: usize,
    pub sessions: usize,
    /// The times of the first and the last event.
    pub times: Option<(Millis, Millis)>,
}

impl Coverage {
    fn include(&mut self, (first, last): (Millis, Millis)) {
        self.times = Some(self.times.map_or((first, last), |known| (known.0.min(first), known.1.max(last))));
    }
}

/// What is left to do for a log once it has been read.
#[derive(Default)]
struct ReadLog {
    coverage: Coverage,
    requests: Vec<RequestSamples>,
    spawns: Vec<SubagentSpawn>,
    /// A subagent's spans and records wait, since its parent may be among the logs that are being read.
    subagent_batches: Vec<(Queue, Batch)>,
}

pub struct RequestSender<'a> {
    pub config: &'a Arc<Config>,
    pub index: &'a SessionIndex,
    pub sink: &'a Sink,
    /// The runs whose facts are sent.
    pub runs: &'a [Run],
    pub times: Range<Millis>,
    /// Whether the facts that `serve` counts are sent too.
    pub fills_gap: bool,
}

impl RequestSender<'_> {
    /// `on_read` gets each log once it is done. The errors of logs were reported when the runs were made.
    pub fn send(&self, sessions: &[PlannedSession], on_read: impl Fn(&LogFile) + Sync) -> anyhow::Result<Coverage> {
        let mut coverage = Coverage::default();
        let mut spawns: HashMap<Name, Vec<SubagentSpawn>> = HashMap::default();
        for sessions in sessions.chunks(LOGS_AT_ONCE) {
            let read =
                |session: &PlannedSession| self.read(session).inspect(|_| session.logs.iter().for_each(&on_read));
            for read in sessions.par_iter().map(read).collect::<anyhow::Result<Vec<_>>>()? {
                for spawn in read.spawns {
                    spawns.entry(spawn.session.id.clone()).or_default().push(spawn);
                }
                for (queue, batch) in read.subagent_batches {
                    self.sink.add_batch(queue, with_parent(queue, batch, &spawns)?)?;
                }
                if let Some(times) = read.coverage.times {
                    coverage.sessions += 1;
                    coverage.requests += read.coverage.requests;
                    coverage.include(times);
                }
            }
        }
        Ok(coverage)
    }

    fn run(&self, id: RunId) -> Option<&Run> {
        self.runs.iter().find(|run| run.id == id)
    }

    fn is_in_gap(&self, session: &PlannedSession, time: Millis) -> bool {
        self.fills_gap && time >= session.counted_from
    }

    fn is_sent(&self, session: &PlannedSession, fact: &Fact) -> bool {
        let part = session.parts.iter().find(|part| part.holds(fact));
        let is_lacking = part.map_or(self.is_in_gap(session, fact.time), |part| self.run(part.run).is_some());
        is_lacking && self.times.contains(&fact.time)
    }

    fn read(&self, session: &PlannedSession) -> anyhow::Result<ReadLog> {
        let mut read = ReadLog::default();
        let has_lacking_part =
            session.parts.iter().any(|part| self.run(part.run).or(self.run(part.last_run)).is_some());
        // Any session may be the parent that a subagent's spans need.
        let may_be_parent = self.sink.encoder.has_traces() && !self.runs.is_empty();
        if !(has_lacking_part || may_be_parent || self.fills_gap) {
            return Ok(read);
        }
        let mut sent = Ok(());
        let (snapshot, _) = read_copies(&session.logs, self.config, |batch| {
            if sent.is_ok() {
                sent = self.take_facts(session, batch, &mut read);
            }
        });
        sent?;
        if let Some(snapshot) = snapshot {
            self.sink.add_series(&self.final_gauges(session, &snapshot))?;
        }
        let requests = std::mem::take(&mut read.requests);
        read.coverage.requests = requests.len();
        self.sink.add_series(&RequestSamples::time_series(&requests, &session.label))?;
        Ok(read)
    }

    fn take_facts(&self, session: &PlannedSession, batch: FactBatch, read: &mut ReadLog) -> anyhow::Result<()> {
        let FactBatch { header, labels, mut facts, .. } = batch;
        if self.sink.encoder.has_traces() {
            read.spawns.extend(facts.iter().filter_map(|fact| SubagentSpawn::of(&header, fact)));
        }
        facts.retain(|fact| self.is_sent(session, fact));
        facts.iter().for_each(|fact| read.coverage.include((fact.time, fact.time)));
        read.requests.extend(facts.iter().filter_map(RequestSamples::of));
        for (queue, batch) in self.sink.encoder.traces(&header, &labels, &facts, &self.config.prices) {
            match batch.subagent {
                Some(_) => read.subagent_batches.push((queue, batch)),
                None => self.sink.add_batch(queue, batch)?,
            }
        }
        Ok(())
    }

    /// A session's gauges at its last event. They end a millisecond later, so that it never counts as active.
    ///
    /// They belong to the session's latest run. So a cost that is filled in never changes a sample that was sent.
    fn final_gauges(&self, session: &PlannedSession, snapshot: &SessionSnapshot) -> Vec<TimeSeries> {
        let time = snapshot.summary.last_activity;
        let latest_run = session.parts.iter().map(|part| part.last_run).max().filter(|_| time < session.counted_from);
        let label = latest_run.and_then(|id| self.run(id)).map(|run| &run.label);
        let mut samples = Vec::new();
        if self.times.contains(&time) && (label.is_some() || self.is_in_gap(session, time)) {
            session_gauges(snapshot, &session.label, &self.index.lineage(&snapshot.header), &mut samples);
        }
        let time_series = samples.into_iter().map(|sample| TimeSeries {
            series: as_backfilled(sample.series, label),
            start: 0,
            points: vec![(time, Some(sample.value)), (time + 1, None)],
        });
        time_series.collect()
    }
}

fn with_parent(queue: Queue, mut batch: Batch, spawns: &HashMap<Name, Vec<SubagentSpawn>>) -> anyhow::Result<Batch> {
    let Some(subagent) = &batch.subagent else { return Ok(batch) };
    let Ok(chain) = subagent.spawn_chain(|id| Ok::<_, Infallible>(spawns.get(id).cloned().unwrap_or_default()));
    if let Some(parent) = ParentContext::of(&chain) {
        batch.body = parent.apply(queue.signal, &batch.body)?;
    }
    Ok(batch)
}
