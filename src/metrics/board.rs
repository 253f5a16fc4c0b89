//! What is on show: committed totals, active sessions, recent requests and the exporter's health.

use std::sync::Arc;

use foldhash::HashMap;

use super::catalog::*;
use super::slots::{SHOW_FOR, Slots, UnseenBar};
use super::{ActiveSession, Amount, Bar, Sample, Series, genai};
use crate::config::Limits;
use crate::model::{Millis, Name};
use crate::tail::Cause;

/// Where nobody has scraped yet, a new series waits no longer to be seen at its start: a first scraper that comes days
/// later must not see a burst. Otherwise it waits through any outage.
const HOLD_AT_MOST: Millis = 2 * SHOW_FOR;

const MAX_SCRAPERS: usize = 64;

/// How the exporter itself is doing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Health {
    pub ready: bool,
    pub count_from: Millis,
    pub logs: usize,
    pub missing_stores: usize,
    /// In the order of [`Cause::ALL`].
    pub unreadable: [usize; 5],
    pub behind_bytes: u64,
    pub state_unwritable: bool,
}

#[derive(Debug)]
struct Total {
    amount: Amount,
    hold: Option<Hold>,
}

/// `increase()` misses whatever a series starts with, so scrapers see its starting value first.
#[derive(Debug)]
struct Hold {
    start: Amount,
    since: Millis,
    first_scrape: u64,
}

impl Hold {
    fn is_over(&self, seen_by_all: u64, now: Millis) -> bool {
        self.first_scrape <= seen_by_all || self.first_scrape == 1 && now - self.since >= HOLD_AT_MOST
    }
}

/// The one place that all exports read from.
#[derive(Debug)]
pub struct Board {
    pub health: Health,
    /// The id of the state.
    pub id: Name,
    /// The bytes that wait for each destination of pushing.
    pub backlogs: HashMap<&'static str, u64>,
    totals: HashMap<Series, Total>,
    sessions: HashMap<Name, Arc<ActiveSession>>,
    session_budget: usize,
    slots: Slots,
    scrapes: u64,
    /// The number and time of each scraper's last scrape.
    scrapers: HashMap<u64, (u64, Millis)>,
}

impl Board {
    pub fn new(limits: &Limits) -> Self {
        Self {
            health: Health::default(),
            id: Name::default(),
            backlogs: HashMap::default(),
            totals: HashMap::default(),
            sessions: HashMap::default(),
            session_budget: limits.sessions,
            slots: Slots::new(limits.slots),
            scrapes: 0,
            scrapers: HashMap::default(),
        }
    }

    /// Shows a committed total. If the series is not on show yet, it stood at `before` until now.
    pub fn publish(&mut self, series: Series, before: Amount, amount: Amount, now: Millis) {
        let hold = (before != amount || amount == Amount::default()).then_some(Hold {
            start: before,
            since: now,
            first_scrape: self.scrapes + 1,
        });
        self.totals.entry(series).or_insert(Total { amount: Amount::default(), hold }).amount = amount;
    }

    pub fn retire(&mut self, series: &Series) {
        self.totals.remove(series);
    }

    /// Shows a session's gauges, unless another copy of its log has got further.
    pub fn show(&mut self, session: ActiveSession) {
        let gives_way = |shown: &Arc<ActiveSession>| {
            shown.place == session.place || shown.summary.progress() <= session.summary.progress()
        };
        if self.sessions.get(&session.label).is_none_or(gives_way) {
            self.sessions.insert(session.label.clone(), Arc::new(session));
        }
    }

    /// Queues a request for scrapers. See [`Slots::offer`].
    pub fn offer(&mut self, label: &Name, identity: &(Name, Millis), bar: Bar, is_new: bool, now: Millis) {
        self.slots.offer(label, identity, bar, is_new, now);
    }

    /// Forgets what has expired. Returns each session whose bars were delivered, with the time up to which they were.
    pub fn tidy(&mut self, now: Millis) -> Vec<((Name, Millis), Millis)> {
        self.sessions.retain(|_, session| now < session.active_until);
        self.slots.take_delivered(self.seen_by_all(now), now)
    }

    /// The bars lost since the last call. Where nobody scrapes, nobody misses them.
    pub fn take_dropped_bars(&mut self) -> u64 {
        let dropped = self.slots.take_dropped();
        if self.scrapes > 0 { dropped } else { 0 }
    }

    /// The number of the scrape since which every regular scraper has come by.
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
            total.hold.take_if(|hold| hold.is_over(seen_by_all, now));
        }
        let mut samples = self.standing(now, |total| total.hold.as_ref().map_or(&total.amount, |hold| &hold.start));
        self.slots.scrape(self.scrapes, now, |label| urgency(&self.sessions, label), &mut samples);
        samples
    }

    /// What a scrape would show, but with no total held back. It takes nothing from scrapers.
    pub fn look(&self, now: Millis) -> Vec<Sample> {
        let mut samples = self.standing(now, |total| &total.amount);
        self.slots.clone().scrape(self.scrapes, now, |label| urgency(&self.sessions, label), &mut samples);
        samples
    }

    /// The gauges, and each total at the given amount.
    fn standing(&self, now: Millis, amount: fn(&Total) -> &Amount) -> Vec<Sample> {
        let totals = self.totals.iter().filter(|(series, _)| !genai::has(series.metric));
        let mut samples = self.gauges(now);
        samples.extend(totals.map(|(series, total)| Sample {
            series: series.clone(),
            amount: amount(total).clone(),
            time: None,
        }));
        samples
    }

    /// The starting amounts that some scraper has yet to see.
    pub fn unseen_starts(&self, now: Millis) -> Vec<(Series, Amount)> {
        let seen_by_all = self.seen_by_all(now);
        let holds = self.totals.iter().filter_map(|(series, total)| Some((series, total.hold.as_ref()?)));
        let unseen = holds.filter(|(_, hold)| !hold.is_over(seen_by_all, now));
        unseen.map(|(series, hold)| (series.clone(), hold.start.clone())).collect()
    }

    pub fn unseen_bars(&self) -> Vec<UnseenBar> {
        self.slots.unseen()
    }

    /// The committed totals.
    pub fn totals(&self) -> impl Iterator<Item = (&Series, &Amount)> {
        self.totals.iter().map(|(series, total)| (series, &total.amount))
    }

    /// The active sessions, nearest to compaction first.
    pub fn sessions(&self, now: Millis) -> Vec<Arc<ActiveSession>> {
        let mut sessions: Vec<_> =
            self.sessions.values().filter(|session| now < session.active_until).cloned().collect();
        sessions.sort_by(|a, b| b.urgency().total_cmp(&a.urgency()).then_with(|| a.label.cmp(&b.label)));
        sessions
    }

    /// The gauges of the exporter, and of as many sessions as the budget allows.
    pub fn gauges(&self, now: Millis) -> Vec<Sample> {
        let (sessions, health) = (self.sessions(now), &self.health);
        let shown = sessions.len().min(self.session_budget);
        let build = [env!("CARGO_PKG_VERSION"), env!("BUILD_REVISION"), env!("BUILD_BRANCH"), env!("BUILD_RUSTC")];
        let mut samples = vec![
            Series::own(&BUILD_INFO, &build).with(1.0),
            Series::own(&IDENTITY, &[&self.id]).with(1.0),
            Series::own(&READY, &[]).with(health.ready.into()),
            Series::own(&COUNT_FROM, &[]).with(health.count_from as f64 / 1000.0),
            Series::own(&LOGS, &[]).with(health.logs as f64),
            Series::own(&MISSING_STORES, &[]).with(health.missing_stores as f64),
            Series::own(&BEHIND, &[]).with(health.behind_bytes as f64),
            Series::own(&STATE_WRITABLE, &[]).with((!health.state_unwritable).into()),
            Series::own(&ACTIVE_SESSIONS, &["shown"]).with(shown as f64),
            Series::own(&ACTIVE_SESSIONS, &["hidden"]).with((sessions.len() - shown) as f64),
        ];
        for (cause, count) in Cause::ALL.into_iter().zip(health.unreadable) {
            samples.push(Series::own(&UNREADABLE, &[cause.name()]).with(count as f64));
        }
        for (destination, bytes) in &self.backlogs {
            samples.push(Series::own(&PUSH_BACKLOG, &[destination]).with(*bytes as f64));
        }
        sessions[..shown].iter().for_each(|session| session.samples(&mut samples));
        samples
    }
}

fn urgency(sessions: &HashMap<Name, Arc<ActiveSession>>, label: &Name) -> f64 {
    sessions.get(label).map_or(0.0, |session| session.urgency())
}
