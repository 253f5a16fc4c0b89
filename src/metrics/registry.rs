//! What scrapes and pushes show: committed totals, active sessions, recent requests and the exporter's health.

use std::sync::Arc;

use foldhash::HashMap;

use super::all_subjects::{GENERATION_LABEL, session_gauges};
use super::first_sample::{Consumer, FirstSample, Total};
use super::recorder::Gauges;
use super::series::{Sample, Series, Value};
use super::slots::{PendingRequest, RequestChanges, Slots};
use super::subjects::exporter::{self, Health};
use super::subjects::pushing;
use crate::config::{Limits, StoreLabels};
use crate::model::{DAY, Destination, Millis, Name, SECOND, SessionKey};
use crate::session::{Lineage, SessionSnapshot};

/// A consumer that has been away for longer is no longer waited for.
const MAX_OUTAGE: Millis = DAY;

/// Where nobody scrapes, a first sample waits for a scraper this long. One that comes days later must not see a burst.
const WAIT_FOR_FIRST_SCRAPER: Millis = 150 * SECOND;

/// The least that is added to the scrape interval, for scrapes that are slow or late.
const MIN_SCRAPE_MARGIN: Millis = 3 * SECOND;

/// A first sample that some consumer has yet to get.
#[derive(Debug)]
struct Awaited {
    first_sample: FirstSample,
    published_at: Millis,
    /// When a scrape first carried it. After a restart the wait begins anew, since nobody could scrape meanwhile.
    scraped_at: Option<Millis>,
}

/// A session whose gauges are shown.
#[derive(Debug)]
pub struct ActiveSession {
    pub snapshot: SessionSnapshot,
    /// The value of its `session` label.
    pub label: Name,
    pub lineage: Lineage,
}

pub struct RegistryOptions {
    pub limits: Limits,
    /// The longest interval of any scraper.
    pub scrape_interval: Millis,
    pub consumers: Vec<Consumer>,
    pub generation: Option<Name>,
    pub last_scrape: Option<Millis>,
}

/// The current values of all metrics. Every scrape and push reads them here.
#[derive(Debug)]
pub struct Registry {
    pub health: Health,
    /// The bytes that wait for each destination.
    pub backlogs: Vec<(Destination, u64)>,
    totals: HashMap<Series, Value>,
    /// Those baselines that are not 0.
    baselines: HashMap<Series, Value>,
    awaited: HashMap<Series, Awaited>,
    generation: Option<Name>,
    sessions: HashMap<SessionKey, Arc<ActiveSession>>,
    max_sessions: usize,
    slots: Slots,
    /// How long scrapers get a first sample or a request, from the first scrape that carried it.
    keep_for: Millis,
    last_scrape: Option<Millis>,
    /// Three times at which each consumer read the totals, newest first, and far enough apart for all scrapers to come.
    reads: HashMap<Consumer, [Option<Millis>; 3]>,
}

impl Registry {
    pub fn new(options: RegistryOptions) -> Self {
        let RegistryOptions { limits, scrape_interval, consumers, generation, last_scrape } = options;
        let keep_for = scrape_interval + (scrape_interval / 4).max(MIN_SCRAPE_MARGIN);
        Self {
            health: Health::default(),
            backlogs: Vec::new(),
            totals: HashMap::default(),
            baselines: HashMap::default(),
            awaited: HashMap::default(),
            generation,
            sessions: HashMap::default(),
            max_sessions: limits.sessions,
            slots: Slots::new(limits.slots, keep_for),
            keep_for,
            last_scrape,
            reads: consumers.into_iter().map(|consumer| (consumer, [None; 3])).collect(),
        }
    }

    pub fn set_limits(&mut self, limits: &Limits) {
        self.max_sessions = limits.sessions;
        self.slots.set_limit(limits.slots);
    }

    /// Shows a committed total. Only a series that is not shown yet comes with a first sample.
    pub fn publish(&mut self, Total { series, value, baseline, first_sample }: Total, now: Millis) {
        if !baseline.is_zero() {
            self.baselines.insert(series.clone(), baseline);
        }
        if let Some(first_sample) = first_sample {
            self.awaited.insert(series.clone(), Awaited { first_sample, published_at: now, scraped_at: None });
        }
        self.totals.insert(series, value);
    }

    pub fn retire(&mut self, series: &Series) {
        self.totals.remove(series);
        self.baselines.remove(series);
        self.awaited.remove(series);
    }

    /// The series whose first sample scrapers have had time to get.
    pub fn scraped_first_samples(&self, now: Millis) -> impl Iterator<Item = &Series> {
        let is_over = move |awaited: &Awaited| match awaited.scraped_at {
            Some(time) => (now - time).abs() >= self.keep_for,
            None => !self.is_scraped(now) && now - awaited.published_at >= WAIT_FOR_FIRST_SCRAPER.max(self.keep_for),
        };
        self.awaited
            .iter()
            .filter(move |(_, awaited)| {
                awaited.first_sample.awaited_by.contains(Consumer::Scrapers) && is_over(awaited)
            })
            .map(|(series, _)| series)
    }

    /// Gives a consumer the total of a series from now on. The state must have noted that first.
    pub fn end_first_sample(&mut self, series: &Series, consumer: Consumer) {
        let Some(awaited) = self.awaited.get_mut(series) else { return };
        awaited.first_sample.awaited_by.remove(consumer);
        if awaited.first_sample.awaited_by.is_empty() {
            self.awaited.remove(series);
        }
    }

    pub fn last_scrape(&self) -> Option<Millis> {
        self.last_scrape
    }

    fn is_scraped(&self, now: Millis) -> bool {
        self.last_scrape.is_some_and(|time| now - time < MAX_OUTAGE)
    }

    /// Notes that a consumer has read all totals.
    pub fn note_read(&mut self, consumer: Consumer, now: Millis) {
        if let Some(reads) = self.reads.get_mut(&consumer)
            && self.health.ready
            && reads[0].is_none_or(|last| (now - last).abs() >= self.keep_for + MIN_SCRAPE_MARGIN)
        {
            *reads = [Some(now), reads[0], reads[1]];
        }
    }

    /// Every consumer has got what was counted before this time: first samples by one read, and totals by the next.
    pub fn delivered_until(&self, now: Millis) -> Millis {
        let present =
            self.reads.iter().filter(|(consumer, _)| **consumer != Consumer::Scrapers || self.is_scraped(now));
        let times = present.map(|(_, reads)| reads[2].unwrap_or(Millis::MIN).max(now - MAX_OUTAGE));
        times.min().unwrap_or(Millis::MAX)
    }

    /// Publishes a session's gauges, unless another copy of it has got further.
    pub fn publish_session(&mut self, snapshot: SessionSnapshot, label: Name, lineage: Lineage) {
        let gives_way = |shown: &Arc<ActiveSession>| {
            shown.snapshot.copy == snapshot.copy || shown.snapshot.summary.progress() <= snapshot.summary.progress()
        };
        if self.sessions.get(&snapshot.summary.key).is_none_or(gives_way) {
            self.sessions.insert(snapshot.summary.key.clone(), Arc::new(ActiveSession { snapshot, label, lineage }));
        }
    }

    /// Queues a request for scrapers. See [`Slots::enqueue`].
    pub fn enqueue_request(&mut self, session: &SessionKey, label: &Name, request: PendingRequest, now: Millis) {
        self.slots.enqueue(session, label, request, now);
    }

    /// Counts a request that was read too late for any scrape.
    pub fn drop_request(&mut self) {
        self.slots.dropped += 1;
    }

    /// Forgets the sessions and requests that have expired.
    pub fn expire(&mut self, now: Millis) {
        self.sessions.retain(|_, session| now < session.snapshot.active_until);
        self.slots.expire(now);
    }

    /// What has become of the requests since the last call, and how many were dropped. Where nobody scrapes, nobody
    /// misses them.
    pub fn take_request_changes(&mut self, now: Millis) -> (RequestChanges, u64) {
        let (changes, dropped) = self.slots.take_changes();
        (changes, if self.is_scraped(now) { dropped } else { 0 })
    }

    /// Everything that a scraper is to get now.
    pub fn scrape(&mut self, now: Millis) -> Vec<Sample> {
        self.last_scrape = Some(now);
        self.note_read(Consumer::Scrapers, now);
        for awaited in self.awaited.values_mut() {
            awaited.scraped_at.get_or_insert(now);
        }
        let mut samples = self.gauges(now);
        samples.extend(self.totals(Consumer::Scrapers).map(|(series, value, _)| self.sample(series, value)));
        self.slots.scrape(now, |key| urgency(&self.sessions, key), &mut samples);
        samples
    }

    /// What a scrape would show, but with the true totals. It changes nothing for scrapers.
    pub fn peek(&self, now: Millis) -> Vec<Sample> {
        let mut samples = self.gauges(now);
        let totals = self.totals.iter().filter(|(series, _)| Consumer::Scrapers.takes(series));
        samples.extend(totals.map(|(series, value)| self.with_generation(series, value)));
        self.slots.clone().scrape(now, |key| urgency(&self.sessions, key), &mut samples);
        samples
    }

    /// The value that this consumer is to get of each series, and whether that is the first sample.
    pub fn totals(&self, consumer: Consumer) -> impl Iterator<Item = (&Series, &Value, bool)> {
        self.totals.iter().filter(move |(series, _)| consumer.takes(series)).map(move |(series, total)| {
            let first_sample = self.awaited.get(series).map(|awaited| &awaited.first_sample);
            match first_sample.filter(|first_sample| first_sample.awaited_by.contains(consumer)) {
                Some(first_sample) => (series, &first_sample.value, true),
                None => (series, total, false),
            }
        })
    }

    /// A total as a consumer gets it. A new generation starts at 0, since VictoriaMetrics takes a small first value
    /// for growth.
    pub fn sample(&self, series: &Series, value: &Value) -> Sample {
        let mut sample = self.with_generation(series, value);
        if let Some(baseline) = self.baselines.get(series) {
            sample.value.subtract(baseline);
        }
        sample
    }

    /// In a state that was restored or copied, a total has the label `generation`.
    fn with_generation(&self, series: &Series, value: &Value) -> Sample {
        let mut series = series.clone();
        series.labels.extend(self.generation.clone().map(|value| (Name::const_new(GENERATION_LABEL), value)));
        Sample { series, value: value.clone(), time: None }
    }

    /// The active sessions, nearest to compaction first.
    pub fn sessions(&self, now: Millis) -> Vec<Arc<ActiveSession>> {
        let active = self.sessions.values().filter(|session| now < session.snapshot.active_until);
        let mut sessions: Vec<_> = active.cloned().collect();
        sessions.sort_by(|a, b| {
            let (a, b) = (&a.snapshot.summary, &b.snapshot.summary);
            b.urgency().total_cmp(&a.urgency()).then_with(|| a.key.cmp(&b.key))
        });
        sessions
    }

    /// The gauges of the exporter, and of as many sessions as the limit allows.
    pub fn gauges(&self, now: Millis) -> Vec<Sample> {
        let sessions = self.sessions(now);
        let (shown, hidden) = sessions.split_at(sessions.len().min(self.max_sessions));
        let mut samples = Vec::new();
        let mut gauges = Gauges { shared: &[], store: &StoreLabels::default(), samples: &mut samples };
        exporter::set_gauges(&mut gauges, &self.health, shown.len(), hidden.len());
        pushing::set_gauges(&mut gauges, &self.backlogs);
        for session in shown {
            session_gauges(&session.snapshot, &session.label, &session.lineage, &mut samples);
        }
        samples
    }
}

fn urgency(sessions: &HashMap<SessionKey, Arc<ActiveSession>>, key: &SessionKey) -> f64 {
    sessions.get(key).map_or(0.0, |session| session.snapshot.summary.urgency())
}
