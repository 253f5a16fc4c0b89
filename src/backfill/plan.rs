//! Compares the logs with the record, and writes what no run has counted as new runs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::gains::{RunWriter, SessionGains};
use super::part::{Costs, Part, RunId};
use super::record::Record;
use super::released::ReleasedFiles;
use super::sampling::{is_money, shown_at};
use super::start::StateStart;
use crate::config::Config;
use crate::metrics::{Deltas, Series, Value};
use crate::model::{Fact, Millis, Name, SessionKey};
use crate::session::{FactBatch, SessionIndex, furthest_first, read_copies};
use crate::tail::{LogError, LogFile};

/// Logs are read this many at a time and then counted in order, so that the same logs always give the same run.
pub const LOGS_AT_ONCE: usize = 32;

pub struct PlannedSession {
    pub key: SessionKey,
    /// The value of the `session` label.
    pub label: Name,
    /// Its copies, the furthest first.
    pub logs: Vec<LogFile>,
    /// From this time on, `serve` counts the session.
    pub counted_from: Millis,
    /// Whether its store was there when the state started, so that an earlier version's backfill has read it.
    is_from_start: bool,
    pub parts: Vec<Part>,
}

#[derive(Default)]
pub struct Plan {
    /// Oldest first, so that a parent comes before its subagents.
    pub sessions: Vec<PlannedSession>,
    /// Each way in which recorded figures would have to change, with the sessions that it concerns.
    pub differences: BTreeMap<String, Vec<SessionKey>>,
    /// How many sessions got a cost for calls that were counted without one.
    pub newly_priced: usize,
    pub errors: Vec<LogError>,
}

impl Plan {
    /// The earliest that a fact can be, among those from `since` on that `serve` counts.
    pub fn first_counted_by_serve(&self, since: Millis) -> Option<Millis> {
        let first = |session: &PlannedSession| {
            let time = since.max(session.counted_from).max(session.key.created_at);
            session.logs.iter().any(|log| time <= log.modified_ms()).then_some(time)
        };
        self.sessions.iter().filter_map(first).min()
    }
}

pub struct Planner<'a> {
    pub config: &'a Arc<Config>,
    pub record: &'a Record,
    pub released: &'a ReleasedFiles,
    pub start: &'a StateStart,
    /// New runs count nothing outside these times.
    pub times: Range<Millis>,
}

impl Planner<'_> {
    /// `on_read` gets each log once it is done.
    pub fn plan(&self, index: &SessionIndex, on_read: impl Fn(&LogFile) + Sync) -> anyhow::Result<Plan> {
        let Self { config, record, times, .. } = self;
        let mut plan = self.find_sessions(index)?;

        // The first stretch is one that no earlier version has sent. Its run takes all that is new to every server.
        let first_id = record.runs()?.last().map_or(1, |run| run.id + 1);
        let generation = record.generation()?;
        let mut writers: Vec<RunWriter> = Vec::new();
        let mut stretches = Vec::new();
        for (since, held_by) in self.released.stretches() {
            let known = writers.iter().find(|writer| writer.held_by == held_by).map(|writer| writer.id);
            let id = known.unwrap_or(first_id + writers.len() as RunId);
            if known.is_none() {
                writers.push(RunWriter::new(id, held_by, generation, config.limits.clone()));
            }
            stretches.push(Part::new(id, since.max(times.start)));
        }

        for sessions in plan.sessions.chunks_mut(LOGS_AT_ONCE) {
            let count = |session: &PlannedSession| {
                let new_parts = if session.is_from_start { &stretches[..] } else { &stretches[..1] };
                let counted = SessionCounter::new(session, new_parts, times, config).read();
                session.logs.iter().for_each(&on_read);
                counted
            };
            let all_counted: Vec<_> = sessions.par_iter().map(count).collect();
            for (session, counted) in sessions.iter_mut().zip(all_counted) {
                for (run, RunShare { earliest, gains }) in counted.shares {
                    let until = session.counted_from.min(times.end).max(counted.priced_until);
                    writers[(run - first_id) as usize].add(record, &session.key, gains, earliest..until)?;
                }
                if counted.parts != session.parts {
                    record.set_parts(&session.key, &counted.parts)?;
                    session.parts = counted.parts;
                }
                for difference in counted.differences {
                    plan.differences.entry(difference).or_default().push(session.key.clone());
                }
                plan.newly_priced += usize::from(counted.priced_until > Millis::MIN);
                plan.errors.extend(counted.errors);
            }
            writers.iter_mut().try_for_each(|writer| writer.flush(record))?;
        }
        writers.into_iter().try_for_each(|writer| writer.finish(record))?;
        Ok(plan)
    }

    fn find_sessions(&self, index: &SessionIndex) -> anyhow::Result<Plan> {
        let mut plan = Plan::default();
        for (key, session) in &index.sessions {
            let (logs, errors) = furthest_first(session.logs.clone(), self.config);
            plan.errors.extend(errors);
            if logs.is_empty() {
                continue;
            }
            let (counted_from, is_from_start) = self.start.of_session(key, &session.logs)?;
            let parts = self.record.parts(key)?;
            let label = self.label(key, index)?;
            plan.sessions.push(PlannedSession { key: key.clone(), label, logs, counted_from, is_from_start, parts });
        }
        plan.sessions.sort_by_key(|session| session.key.created_at);
        Ok(plan)
    }

    /// Of the sessions with one id, the first to be met has the plain label, and the others have a dated one.
    ///
    /// The state decides if `serve` has met any of them. Otherwise the earliest run does, and then the time of creation.
    fn label(&self, key: &SessionKey, index: &SessionIndex) -> anyhow::Result<Name> {
        if let Some(label) = self.start.session_label(key)? {
            return Ok(label);
        }
        let order = |key: &SessionKey| {
            let first_run = self.record.parts(key)?.iter().map(|part| part.run).min();
            anyhow::Ok((first_run.unwrap_or(RunId::MAX), key.created_at))
        };
        for (other, _) in index.sessions.range(key.with_same_id()) {
            if other != key && order(other)? < order(key)? {
                return Ok(key.dated_label());
            }
        }
        Ok(key.label())
    }
}

/// What one session adds to one run.
struct RunShare {
    /// The time of the first fact.
    earliest: Millis,
    gains: SessionGains,
}

impl RunShare {
    fn new() -> Self {
        Self { earliest: Millis::MAX, gains: SessionGains::default() }
    }

    fn merge(&mut self, other: Self) {
        self.earliest = self.earliest.min(other.earliest);
        other.gains.into_iter().for_each(|(series, gains)| self.gains.entry(series).or_default().extend(gains));
    }
}

/// What a session's log gives, compared with the record.
struct Counted {
    parts: Vec<Part>,
    shares: BTreeMap<RunId, RunShare>,
    /// The end of the facts whose missing price was filled in.
    priced_until: Millis,
    differences: Vec<String>,
    errors: Vec<LogError>,
}

/// Sorts the facts of one session into its recorded parts and new ones.
struct SessionCounter<'a> {
    session: &'a PlannedSession,
    config: &'a Arc<Config>,
    /// A fact that no recorded part holds is counted if it is within these times.
    times: Range<Millis>,
    /// The recorded parts as the log gives them today, and then the new ones. Each has what it would add to a new run.
    parts: Vec<(Part, RunShare)>,
    last_activity: Millis,
}

impl<'a> SessionCounter<'a> {
    fn new(session: &'a PlannedSession, new_parts: &[Part], times: &Range<Millis>, config: &'a Arc<Config>) -> Self {
        let recorded = session.parts.iter().map(|part| Part::new(part.run, part.since));
        let parts = recorded.chain(new_parts.iter().cloned()).map(|part| (part, RunShare::new())).collect();
        let times = times.start..times.end.min(session.counted_from);
        Self { session, config, times, parts, last_activity: Millis::MIN }
    }

    fn read(mut self) -> Counted {
        let (_, errors) = read_copies(&self.session.logs, self.config, |batch| self.take(&batch));
        Counted { errors, ..self.finish() }
    }

    /// The index of the part that a fact belongs to.
    fn part_of(&self, fact: &Fact) -> Option<usize> {
        fact.kind.sequence()?;
        let recorded = self.session.parts.iter().position(|part| part.holds(fact));
        // The new parts come last and in order of time, and the first of them starts with `times`.
        let new = || self.parts.iter().rposition(|(part, _)| part.since <= fact.time);
        recorded.or_else(|| self.times.contains(&fact.time).then(new)?)
    }

    fn take(&mut self, batch: &FactBatch) {
        self.last_activity = self.last_activity.max(batch.last_activity);
        let indices = Vec::from_iter(batch.facts.iter().map(|fact| (self.part_of(fact), &fact.route)));
        let mut rest = &batch.facts[..];
        for group in indices.chunk_by(|a, b| a == b) {
            let facts = rest.split_off(..group.len()).expect("each fact has an index");
            if let Some(index) = group[0].0 {
                self.count(index, facts, batch);
            }
        }
    }

    /// Takes facts of one part, on one route.
    fn count(&mut self, index: usize, facts: &[Fact], batch: &FactBatch) {
        let deltas_of = |facts: &[Fact], with_genai: bool| {
            let mut deltas = Deltas::new(with_genai);
            deltas.add(facts, &batch.header, &batch.labels, &self.config.prices);
            deltas.take().filter(|(_, gain)| !gain.is_zero())
        };
        let (part, share) = &mut self.parts[index];
        part.add(facts, &batch.labels);
        let route = format!("{}/{}", facts[0].route.provider, facts[0].route.model);
        let money = Vec::from_iter(deltas_of(facts, false).filter(|(series, _)| is_money(series.metric)));
        for (series, gain) in &money {
            let costs: &mut Costs = part.costs.entry(route.clone()).or_default();
            *costs.entry(series.metric.name.into()).or_default() += gain.number;
        }

        // Of facts that were counted before, only a cost that was missing is new.
        let recorded = self.session.parts.get(index);
        if recorded.is_some_and(|recorded| money.is_empty() || recorded.costs.contains_key(&route)) {
            return;
        }
        let is_new = |(series, _): &(Series, Value)| recorded.is_none() || is_money(series.metric);
        let last_time = recorded.map_or(self.times.end - 1, |recorded| recorded.latest + 1);
        for facts in facts.chunk_by(|a, b| a.time == b.time) {
            share.earliest = share.earliest.min(facts[0].time);
            for (series, gain) in deltas_of(facts, true).filter(is_new) {
                let time = shown_at(series.metric, facts[0].time).min(last_time);
                let gains = share.gains.entry(series).or_default();
                match gains.last_mut().filter(|(last, _)| *last == time) {
                    Some((_, sum)) => sum.add(&gain),
                    None => gains.push((time, gain)),
                }
            }
        }
    }

    fn finish(mut self) -> Counted {
        let new_parts = self.parts.split_off(self.session.parts.len());
        let new_run = new_parts[0].0.run;
        let mut counted = Counted {
            parts: Vec::new(),
            shares: BTreeMap::new(),
            priced_until: Millis::MIN,
            differences: Vec::new(),
            errors: Vec::new(),
        };
        for (recorded, (now, share)) in self.session.parts.iter().zip(self.parts) {
            counted.differences.extend(recorded.differences(&now));
            // A log that was cut short or damaged says nothing about what it has lost.
            let is_whole = match recorded.is_of_this_version() {
                true => (&now.ordinals, now.requests) == (&recorded.ordinals, recorded.requests),
                false => self.last_activity >= recorded.latest,
            };
            if !is_whole {
                counted.parts.push(recorded.clone());
                continue;
            }
            // What another version has sent stands. Later runs compare with today's figures.
            let mut part = Part { last_run: recorded.last_run, latest: recorded.latest, ..now };
            for route in recorded.costs.keys() {
                part.costs.entry(route.clone()).or_default();
            }
            if !share.gains.is_empty() {
                part.last_run = new_run;
                counted.priced_until = counted.priced_until.max(recorded.latest + 2);
                counted.shares.entry(new_run).or_insert_with(RunShare::new).merge(share);
            }
            counted.parts.push(part);
        }
        for (part, share) in new_parts.into_iter().filter(|(part, _)| !part.is_empty()) {
            counted.shares.entry(part.run).or_insert_with(RunShare::new).merge(share);
            counted.parts.push(part);
        }
        counted.differences.sort_unstable();
        counted.differences.dedup();
        counted
    }
}
