//! Sends the past with its own times: requests and spans as each log is read, and then the counters.

mod changes;
mod period;
mod roster;
mod sink;

use foldhash::HashMap;
use rayon::prelude::*;

pub use period::Period;
pub use sink::{Sent, Sink};

use crate::agent::dsh::{Header, Millis, Name};
use crate::config::Config;
use crate::encode::otlp::Graft;
use crate::fold::{Fact, Session, Totals};
use crate::metrics::{
    ACTIVE_FOR, ActiveSession, Amount, Bar, Sample, Scope, Series, Tally, Track, genai, session_label,
};
use crate::storage::{Destination, Lane, Launch, Parcel, Subagent};
use crate::summary::Summary;
use crate::tail::{LogError, LogFile, PlaceKey, Reader};
use changes::Changes;
use roster::Roster;

/// Logs are folded this many at a time and then counted in order, so that every run puts the same values under `other`.
const LOGS_AT_ONCE: usize = 32;

/// What a backfill has covered.
#[derive(Default)]
pub struct Outcome {
    pub sessions: usize,
    pub requests: usize,
    /// The time of the first event.
    pub earliest: Option<Millis>,
    pub errors: Vec<LogError>,
}

/// What is left to do for a log once it has been folded.
#[derive(Default)]
struct Folded {
    created_at: Millis,
    earliest: Option<Millis>,
    requests: usize,
    /// What each series gains, and the time of the sample that first shows it.
    gains: HashMap<Series, Vec<(Millis, Amount)>>,
    launches: Vec<Launch>,
    /// Those of a subagent, whose parent may be among the logs at hand.
    parcels: Vec<(Lane, Parcel)>,
    error: Option<LogError>,
}

pub struct Backfill<'a> {
    pub config: &'a Config,
    pub period: &'a Period,
    pub sink: &'a Sink,
}

impl Backfill<'_> {
    /// Sends what the logs hold. `on_read` gets each log once it is done, and `on_counters` the number of series, for
    /// which it returns what to call after each.
    pub fn run<F: Fn(u64)>(
        &self,
        logs: Vec<LogFile>,
        on_read: impl Fn(&LogFile) + Sync,
        on_counters: impl FnOnce(u64) -> F,
    ) -> anyhow::Result<Outcome> {
        let (mut outcome, mut changes) = (Outcome::default(), Changes::new(self.config.limits)?);
        let mut launches: HashMap<_, Vec<Launch>> = HashMap::default();
        let roster = Roster::of(logs, self.config, &mut outcome.errors);
        for logs in roster.logs.chunks(LOGS_AT_ONCE) {
            let fold = |log| self.fold(log, &roster).inspect(|_| on_read(log));
            for folded in logs.par_iter().map(fold).collect::<anyhow::Result<Vec<_>>>()? {
                changes.add(folded.gains, folded.created_at)?;
                folded
                    .launches
                    .into_iter()
                    .for_each(|launch| launches.entry(launch.session.0.clone()).or_default().push(launch));
                let launch_of = |subagent: &Subagent| {
                    anyhow::Ok(subagent.launch_among(launches.get(&subagent.parent).into_iter().flatten().cloned()))
                };
                for (lane, mut parcel) in folded.parcels {
                    if let Some(graft) =
                        parcel.subagent.as_ref().map(|it| Graft::find(it, launch_of)).transpose()?.flatten()
                    {
                        graft.apply(lane.signal, &mut parcel)?;
                    }
                    self.sink.add_parcel(lane, &parcel)?;
                }
                outcome.sessions += usize::from(folded.earliest.is_some());
                outcome.requests += folded.requests;
                outcome.earliest = outcome.earliest.into_iter().chain(folded.earliest).min();
                outcome.errors.extend(folded.error);
            }
        }
        drop(on_read);

        let advance = on_counters(changes.series_count()?);
        changes.for_each(|series, gains| {
            advance(1);
            self.period
                .tracks(of_the_past(series), gains)
                .iter()
                .try_for_each(|track| self.sink.add_tracks(std::slice::from_ref(track)))
        })?;
        Ok(outcome)
    }

    fn fold(&self, log: &LogFile, roster: &Roster) -> anyhow::Result<Folded> {
        let (mut reader, mut folded, mut bars, mut sent) = (Reader::default(), Folded::default(), Vec::new(), Ok(()));
        let mut take = |session: &Session, facts: Vec<Fact>| {
            if sent.is_ok() {
                let scope = Scope::of(session.header(), &log.path, self.config);
                sent = self.take(session.header(), &scope, &facts, &mut folded, &mut bars);
            }
            sent.is_ok()
        };
        let error = reader.read(log, &self.config.prices, &mut take).err().filter(|error| !error.problem.is_absence());
        // A compaction that is open in a live session may yet complete, and is then for `serve` to count.
        if reader.session().is_some_and(|session| session.latest_time() + ACTIVE_FOR < crate::now()) {
            reader.settle(&self.config.prices, &mut take);
        }
        sent?;
        if let Some(session) = reader.session() {
            let header = session.header();
            if self.period.holds(session.latest_time()) {
                self.sink.add_tracks(&self.final_gauges(session, reader.totals(), log, roster))?;
            }
            folded.created_at = header.created_at;
            self.sink.add_tracks(&Bar::tracks(&bars, &session_label(&header.id, header.created_at)))?;
        }
        Ok(Folded { requests: bars.len(), error, ..folded })
    }

    /// The session's gauges at its last event. They end a millisecond later, so that it never counts as active.
    fn final_gauges(&self, session: &Session, totals: &Totals, log: &LogFile, roster: &Roster) -> Vec<Track> {
        let (header, time) = (session.header(), session.latest_time());
        let (Scope { project, store }, (parent, root)) =
            (Scope::of(header, &log.path, self.config), roster.lineage(header));
        let (label, summary) =
            (session_label(&header.id, header.created_at), Summary::new(session, totals, project, self.config));
        let (place, mut samples) = (PlaceKey::of(&log.path), Vec::new());
        ActiveSession { label, place, parent, root, store, summary, active_until: time }.samples(&mut samples);
        samples.dedup_by(|a, b| a.series == b.series);
        let track = |sample: Sample| Track {
            series: of_the_past(sample.series),
            start: 0,
            points: vec![(time, Some(sample.amount)), (time + 1, None)],
        };
        samples.into_iter().map(track).collect()
    }

    fn take(
        &self,
        header: &Header,
        scope: &Scope,
        facts: &[Fact],
        folded: &mut Folded,
        bars: &mut Vec<Bar>,
    ) -> anyhow::Result<()> {
        let (packer, prices) = (&self.sink.packer, &self.config.prices);
        if packer.has_traces() {
            folded.launches.extend(Launch::all_of(header, facts));
        }
        let counted: Vec<_> = facts.iter().filter(|fact| self.period.counts(fact.time)).collect();
        let facts: Vec<_> = facts.iter().filter(|fact| self.period.holds(fact.time)).collect();
        folded.earliest = facts.iter().map(|fact| fact.time).chain(folded.earliest).min();
        bars.extend(facts.iter().filter_map(|fact| Bar::of(fact)));

        for facts in counted.chunk_by(|a, b| self.period.step_end(a.time) == self.period.step_end(b.time)) {
            let mut tally = Tally::default();
            tally.add(facts, header, scope, prices);
            let conventional = packer.has_metrics_for(Destination::Otlp).then(|| genai::tally(facts, scope));
            let gains = tally.into_series().chain(conventional.into_iter().flatten());
            for (series, gain) in gains.filter(|(_, gain)| *gain != Amount::default()) {
                folded.gains.entry(series).or_default().push((self.period.step_end(facts[0].time), gain));
            }
        }
        for (lane, parcel) in packer.pack_traces(header, scope, &facts, prices) {
            match parcel.subagent {
                Some(_) => folded.parcels.push((lane, parcel)),
                None => self.sink.add_parcel(lane, &parcel)?,
            }
        }
        Ok(())
    }
}

fn of_the_past(mut series: Series) -> Series {
    series.labels.push((Name::const_new("origin"), Name::const_new("backfill")));
    series
}
