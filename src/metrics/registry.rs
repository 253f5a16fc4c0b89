//! What scrapes and pushes show: committed totals, active sessions, recent requests and the exporter's health.

use std::sync::Arc;

use foldhash::HashMap;

use super::catalog::session_gauges;
use super::recorder::Gauges;
use super::series::{Sample, Series, Update, Value};
use super::slots::{SHOW_FOR, Slots};
use super::subjects::exporter::{self, Health};
use super::subjects::pushing;
use super::subjects::requests::RequestSamples;
use crate::config::{Limits, StoreLabels};
use crate::model::{Destination, Millis, Name, SessionKey};
use crate::session::{Lineage, SessionSnapshot};

/// Until the first scrape, a new series stays at its first value for at most this long. A first scraper that comes days
/// later must not see a burst.
const MAX_WAIT_FOR_FIRST_SCRAPER: Millis = 2 * SHOW_FOR;

const MAX_SCRAPERS: usize = 64;

#[derive(Debug)]
struct Total {
    value: Value,
    first_sample: Option<FirstSample>,
}

/// `increase()` misses whatever a series starts with, so scrapers see the value from before its first growth.
#[derive(Debug)]
struct FirstSample {
    value: Value,
    since: Millis,
    /// The number of the first scrape that carries it.
    first_scrape: u64,
}

impl FirstSample {
    fn is_over(&self, seen_by_all: u64, now: Millis) -> bool {
        self.first_scrape <= seen_by_all || self.first_scrape == 1 && now - self.since >= MAX_WAIT_FOR_FIRST_SCRAPER
    }
}

/// A session whose gauges are shown.
#[derive(Debug)]
pub struct ActiveSession {
    pub snapshot: SessionSnapshot,
    pub lineage: Lineage,
}

/// The current values of all metrics. Every scrape and push reads them here.
#[derive(Debug)]
pub struct Registry {
    pub health: Health,
    /// The bytes that wait for each destination.
    pub backlogs: Vec<(Destination, u64)>,
    totals: HashMap<Series, Total>,
    sessions: HashMap<SessionKey, Arc<ActiveSession>>,
    max_sessions: usize,
    slots: Slots,
    scrapes: u64,
    /// The number and time of each scraper's last scrape.
    scrapers: HashMap<u64, (u64, Millis)>,
}

impl Registry {
    pub fn new(limits: &Limits, state_id: Name, count_from: Millis) -> Self {
        Self {
            health: Health { state_id, count_from, ..Health::default() },
            backlogs: Vec::new(),
            totals: HashMap::default(),
            sessions: HashMap::default(),
            max_sessions: limits.sessions,
            slots: Slots::new(limits.slots),
            scrapes: 0,
            scrapers: HashMap::default(),
        }
    }

    pub fn set_limits(&mut self, limits: &Limits) {
        self.max_sessions = limits.sessions;
        self.slots.set_limit(limits.slots);
    }

    /// Shows a committed total. A series that is not shown yet starts at its value from before the update.
    pub fn publish(&mut self, Update { series, before, after }: Update, now: Millis) {
        let has_first_sample = before != after || after.is_zero();
        let first_sample = FirstSample { value: before, since: now, first_scrape: self.scrapes + 1 };
        let new = Total { value: Value::default(), first_sample: has_first_sample.then_some(first_sample) };
        self.totals.entry(series).or_insert(new).value = after;
    }

    pub fn retire(&mut self, series: &Series) {
        self.totals.remove(series);
    }

    /// Shows a session's gauges, unless another copy of it has got further.
    pub fn show_session(&mut self, snapshot: SessionSnapshot, lineage: Lineage) {
        let gives_way = |shown: &Arc<ActiveSession>| {
            shown.snapshot.copy == snapshot.copy || shown.snapshot.summary.progress() <= snapshot.summary.progress()
        };
        if self.sessions.get(&snapshot.summary.key).is_none_or(gives_way) {
            self.sessions.insert(snapshot.summary.key.clone(), Arc::new(ActiveSession { snapshot, lineage }));
        }
    }

    /// Queues a request for scrapers. See [`Slots::enqueue`].
    pub fn enqueue_request(&mut self, session: &SessionKey, request: RequestSamples, is_new: bool, now: Millis) {
        self.slots.enqueue(session, request, is_new, now);
    }

    /// Forgets what has expired. Returns each session that had requests delivered, and up to which time.
    pub fn expire(&mut self, now: Millis) -> Vec<(SessionKey, Millis)> {
        self.sessions.retain(|_, session| now < session.snapshot.active_until);
        self.slots.take_delivered(self.seen_by_all(now), now)
    }

    /// How many requests were dropped since the last call. Where nobody scrapes, nobody misses them.
    pub fn take_dropped_requests(&mut self) -> u64 {
        let dropped = self.slots.take_dropped();
        if self.scrapes > 0 { dropped } else { 0 }
    }

    /// The number of the scrape since which every regular scraper has scraped.
    fn seen_by_all(&self, now: Millis) -> u64 {
        let regular = self.scrapers.values().filter(|(_, time)| now - time < SHOW_FOR);
        regular.map(|(number, _)| *number).min().unwrap_or(self.scrapes)
    }

    /// Everything that this scraper is to see now. `scraper` tells it from others.
    pub fn scrape(&mut self, scraper: u64, now: Millis) -> Vec<Sample> {
        let seen_by_all = self.seen_by_all(now);
        self.scrapes += 1;
        self.scrapers.retain(|_, (_, time)| now - *time < SHOW_FOR);
        if self.scrapers.len() < MAX_SCRAPERS || self.scrapers.contains_key(&scraper) {
            self.scrapers.insert(scraper, (self.scrapes, now));
        }

        for total in self.totals.values_mut() {
            total.first_sample.take_if(|first| first.is_over(seen_by_all, now));
        }
        let mut samples =
            self.samples(now, |total| total.first_sample.as_ref().map_or(&total.value, |first| &first.value));
        self.slots.scrape(self.scrapes, now, |key| urgency(&self.sessions, key), &mut samples);
        samples
    }

    /// What a scrape would show, but with the true totals. It changes nothing for scrapers.
    pub fn peek(&self, now: Millis) -> Vec<Sample> {
        let mut samples = self.samples(now, |total| &total.value);
        self.slots.clone().scrape(self.scrapes, now, |key| urgency(&self.sessions, key), &mut samples);
        samples
    }

    /// The gauges, and each total at the given value.
    fn samples(&self, now: Millis, value: fn(&Total) -> &Value) -> Vec<Sample> {
        let mut samples = self.gauges(now);
        for (series, total) in self.totals.iter().filter(|(series, _)| !series.metric.is_genai()) {
            samples.push(Sample { series: series.clone(), value: value(total).clone(), time: None });
        }
        samples
    }

    /// The first samples that some scraper has yet to see.
    pub fn unseen_first_samples(&self, now: Millis) -> Vec<(Series, Value)> {
        let seen_by_all = self.seen_by_all(now);
        let firsts = self.totals.iter().filter_map(|(series, total)| Some((series, total.first_sample.as_ref()?)));
        let unseen = firsts.filter(|(_, first)| !first.is_over(seen_by_all, now));
        unseen.map(|(series, first)| (series.clone(), first.value.clone())).collect()
    }

    /// The requests that some scraper has yet to see.
    pub fn unseen_requests(&self) -> Vec<(SessionKey, RequestSamples)> {
        self.slots.unseen()
    }

    /// The committed totals.
    pub fn totals(&self) -> impl Iterator<Item = (&Series, &Value)> {
        self.totals.iter().map(|(series, total)| (series, &total.value))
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
        exporter::show(&mut gauges, &self.health, shown.len(), hidden.len());
        pushing::show(&mut gauges, &self.backlogs);
        for session in shown {
            session_gauges(&session.snapshot, &session.lineage, &mut samples);
        }
        samples
    }
}

fn urgency(sessions: &HashMap<SessionKey, Arc<ActiveSession>>, key: &SessionKey) -> f64 {
    sessions.get(key).map_or(0.0, |session| session.snapshot.summary.urgency())
}
