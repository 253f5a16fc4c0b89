//! One run of a backfill.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::gains::{Gains, SessionGains};
use super::period::Period;
use super::sink::Sink;
use crate::config::Config;
use crate::encode::Batch;
use crate::encode::otlp::ParentContext;
use crate::fold::Detail;
use crate::metrics::{Deltas, RequestSamples, Series, TimeSeries, session_gauges};
use crate::model::{Millis, Name, Queue};
use crate::session::{FactBatch, LogReader, SessionIndex, SessionSnapshot, SubagentSpawn, furthest_copy};
use crate::tail::{LogError, LogFile};

/// Logs are read this many at a time and then counted in order, so that every run puts the same values under `other`.
const LOGS_AT_ONCE: usize = 32;

/// What a backfill has covered.
#[derive(Default)]
pub struct Coverage {
    pub sessions: usize,
    pub requests: usize,
    /// The time of the first event.
    pub earliest: Option<Millis>,
    pub errors: Vec<LogError>,
}

/// What is left to do for a log once it has been read.
#[derive(Default)]
struct ReadLog {
    created_at: Millis,
    earliest: Option<Millis>,
    requests: Vec<RequestSamples>,
    gains: SessionGains,
    spawns: Vec<SubagentSpawn>,
    /// A subagent's spans and records wait, since its parent may be among the logs that are being read.
    subagent_batches: Vec<(Queue, Batch)>,
    error: Option<LogError>,
}

pub struct Backfill<'a> {
    pub config: &'a Arc<Config>,
    pub period: &'a Period,
    pub sink: &'a Sink<'a>,
}

impl Backfill<'_> {
    /// Sends what the logs hold. `on_read` gets each log once it is done. `on_counters` gets the number of series, and
    /// returns what to call after each.
    pub fn run<F: Fn(u64)>(
        &self,
        logs: &[LogFile],
        on_read: impl Fn(&LogFile) + Sync,
        on_counters: impl FnOnce(u64) -> F,
    ) -> anyhow::Result<Coverage> {
        let mut index = SessionIndex::of(logs);
        let mut coverage = Coverage { errors: std::mem::take(&mut index.errors), ..Coverage::default() };
        // With the oldest first, a parent comes before its subagents.
        let mut sessions = Vec::from_iter(index.sessions.values());
        sessions.sort_by_key(|session| session.header.key.created_at);
        let mut logs = Vec::new();
        for session in sessions {
            let (log, errors) = furthest_copy(session.logs.clone(), self.config);
            logs.extend(log);
            coverage.errors.extend(errors);
        }

        let mut gains = Gains::new(self.config.limits.clone())?;
        let mut spawns: HashMap<Name, Vec<SubagentSpawn>> = HashMap::default();
        for logs in logs.chunks(LOGS_AT_ONCE) {
            let read = |log| self.read(log, &index).inspect(|_| on_read(log));
            for read in logs.par_iter().map(read).collect::<anyhow::Result<Vec<_>>>()? {
                gains.add(read.gains, read.created_at)?;
                for spawn in read.spawns {
                    spawns.entry(spawn.session.id.clone()).or_default().push(spawn);
                }
                for (queue, batch) in read.subagent_batches {
                    self.sink.add_batch(queue, with_parent(queue, batch, &spawns)?)?;
                }
                coverage.sessions += usize::from(read.earliest.is_some());
                coverage.requests += read.requests.len();
                coverage.earliest = coverage.earliest.into_iter().chain(read.earliest).min();
                coverage.errors.extend(read.error);
            }
        }
        drop(on_read);

        let advance = on_counters(gains.series_count()?);
        gains.for_each(|series, gains| {
            advance(1);
            self.sink.add_series(&self.period.time_series(with_origin(series), gains))
        })?;
        Ok(coverage)
    }

    fn read(&self, log: &LogFile, index: &SessionIndex) -> anyhow::Result<ReadLog> {
        let mut reader = LogReader::new(self.config.clone(), Detail::Counts);
        let mut read = ReadLog::default();
        let mut sent = Ok(());
        let outcome = reader.read_once(log, |batch| {
            if sent.is_ok() {
                sent = self.take_facts(batch, &mut read);
            }
        });
        sent?;
        read.error = outcome.err();
        if let Some(session) = reader.session().snapshot(log.modified_ms()) {
            if self.period.holds(session.summary.last_activity) {
                self.sink.add_series(&final_gauges(&session, index))?;
            }
            read.created_at = session.header.key.created_at;
            self.sink.add_series(&RequestSamples::time_series(&read.requests, &session.header.key.label()))?;
        }
        Ok(read)
    }

    fn take_facts(&self, batch: FactBatch, read: &mut ReadLog) -> anyhow::Result<()> {
        let FactBatch { header, labels, mut facts, .. } = batch;
        let Self { period, sink, config } = self;
        if sink.encoder.has_traces() {
            read.spawns.extend(facts.iter().filter_map(|fact| SubagentSpawn::of(&header, fact)));
        }

        let step_end = |time| period.counts(time).then(|| period.step_end(time));
        let mut deltas = Deltas::new(sink.encoder.takes_genai_metrics());
        for facts in facts.chunk_by(|a, b| step_end(a.time) == step_end(b.time)) {
            let Some(time) = step_end(facts[0].time) else { continue };
            deltas.add(facts, &header, &labels, &config.prices);
            for (series, gain) in deltas.take().filter(|(_, gain)| !gain.is_zero()) {
                read.gains.entry(series).or_default().push((time, gain));
            }
        }

        facts.retain(|fact| period.holds(fact.time));
        read.earliest = facts.iter().map(|fact| fact.time).chain(read.earliest).min();
        read.requests.extend(facts.iter().filter_map(RequestSamples::of));
        for (queue, batch) in sink.encoder.traces(&header, &labels, &facts, &config.prices) {
            match batch.subagent {
                Some(_) => read.subagent_batches.push((queue, batch)),
                None => sink.add_batch(queue, batch)?,
            }
        }
        Ok(())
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

/// A session's gauges at its last event. They end a millisecond later, so that it never counts as active.
fn final_gauges(session: &SessionSnapshot, index: &SessionIndex) -> Vec<TimeSeries> {
    let time = session.summary.last_activity;
    let mut samples = Vec::new();
    session_gauges(session, &index.lineage(&session.header), &mut samples);
    let time_series = samples.into_iter().map(|sample| TimeSeries {
        series: with_origin(sample.series),
        start: 0,
        points: vec![(time, Some(sample.value)), (time + 1, None)],
    });
    time_series.collect()
}

fn with_origin(mut series: Series) -> Series {
    series.labels.push((Name::const_new("origin"), Name::const_new("backfill")));
    series
}
