//! Writes a new run to the record: what each counter gained and when, under the limits on labels.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use super::part::RunId;
use super::record::{Gain, Record, Run};
use super::released::ServerKey;
use crate::config::Limits;
use crate::metrics::{CardinalityLimiter, Level, Series, Value};
use crate::model::{DAY, Millis, SessionKey};

/// What each series gains from one session.
pub type SessionGains = HashMap<Series, Vec<Gain>>;

pub struct RunWriter {
    pub id: RunId,
    pub held_by: Vec<ServerKey>,
    /// `None` while the run is empty.
    times: Option<Range<Millis>>,
    /// With a hash as its label, a run that is made again after the record was lost gives the same series.
    hash: Xxh3,
    /// It is only asked which series an addition goes to.
    limiter: CardinalityLimiter,
    /// By the id of the series, and the day.
    unwritten: BTreeMap<(i64, i64), Vec<Gain>>,
}

impl RunWriter {
    pub fn new(id: RunId, held_by: Vec<ServerKey>, generation: i64, limits: Limits) -> Self {
        Self {
            id,
            held_by,
            times: None,
            hash: Xxh3::with_seed(generation as u64),
            limiter: CardinalityLimiter::new(limits, HashMap::default(), Vec::new()),
            unwritten: BTreeMap::new(),
        }
    }

    /// Takes the gains of a session, whose facts are within `times`.
    pub fn add(
        &mut self,
        record: &Record,
        session: &SessionKey,
        gains: SessionGains,
        times: Range<Millis>,
    ) -> anyhow::Result<()> {
        let known = self.times.get_or_insert(times.clone());
        *known = known.start.min(times.start)..known.end.max(times.end);
        self.hash.update(&serde_json::to_vec(session)?);

        let mut gains = Vec::from_iter(gains);
        gains.sort_unstable_by(|(a, _), (b, _)| a.sort_key().cmp(&b.sort_key()));
        for (series, gains) in gains {
            self.limiter.add(series, &Value::of(1.0), session.created_at);
            let changes = std::mem::take(&mut self.limiter.changes);
            for limited in changes.additions.into_keys().filter(|series| series.metric.level != Level::Exporter) {
                self.hash.update(&serde_json::to_vec(&(limited.metric.name, &limited.labels, &gains))?);
                let id = record.series_id(self.id, &limited)?;
                for gain in &gains {
                    self.unwritten.entry((id, gain.0.div_euclid(DAY))).or_default().push(gain.clone());
                }
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, record: &Record) -> anyhow::Result<()> {
        let mut unwritten = std::mem::take(&mut self.unwritten).into_iter();
        unwritten.try_for_each(|((series, day), gains)| record.add_gains(series, day, &summed_by_time(gains)))
    }

    /// An empty run is not recorded.
    pub fn finish(mut self, record: &Record) -> anyhow::Result<()> {
        self.flush(record)?;
        let Some(times) = self.times else { return Ok(()) };
        let label = format!("{:012x}", self.hash.digest() >> 16).into();
        record.add_run(&Run { id: self.id, label, times, held_by: self.held_by })
    }
}

/// The same gains in order of time, one for each time.
pub fn summed_by_time(mut gains: Vec<Gain>) -> Vec<Gain> {
    gains.sort_by_key(|(time, _)| *time);
    gains.dedup_by(|(time, gain), (kept_time, sum)| {
        if time == kept_time {
            sum.add(gain);
        }
        time == kept_time
    });
    gains
}
