//! Carries each request to scrapers as samples with its own time.
//!
//! A series can show one sample a scrape, so each bar takes a slot, and keeps it until every scraper has had time to
//! come by. Bars wait for a scrape to give them their slot: none is spent while nobody scrapes.

use std::collections::VecDeque;

use compact_str::ToCompactString;
use foldhash::HashMap;

use super::{Bar, Sample};
use crate::model::{Millis, Name};

/// The longest scrape interval that is promised, and a margin for slow scrapes.
pub const SHOW_FOR: Millis = 75_000;

impl Bar {
    /// How long a bar can wait for a scrape. Prometheus refuses samples that are about an hour old.
    pub const LIFETIME: Millis = 50 * 60_000;
}

/// A bar from a clock that is further ahead waits, since Prometheus refuses samples from 10 minutes ahead on.
const MAX_AHEAD: Millis = 9 * 60_000;

/// One session's burst must leave slots for the others. This is enough for three requests a second.
const MAX_SLOTS_PER_SESSION: usize = 256;

/// How many bars may wait for each slot of the budget.
const WAITING_PER_SLOT: usize = 8;

/// A bar that some scraper has yet to see, with the id and creation time of its session.
pub type UnseenBar = ((Name, Millis), Bar);

#[derive(Debug, Clone, Default)]
pub struct Slots {
    budget: usize,
    sessions: HashMap<Name, Lane>,
    waiting: usize,
    dropped: u64,
}

/// One session's bars.
#[derive(Debug, Clone)]
struct Lane {
    identity: (Name, Millis),
    /// As of the last scrape. A session that none has met yet has the benefit of the doubt.
    urgency: f64,
    waiting: VecDeque<Bar>,
    slots: Vec<Option<Shown>>,
    /// The times of the newest bar that was offered, and of the newest that is known to be delivered.
    offered: Millis,
    delivered: Millis,
}

#[derive(Debug, Clone)]
struct Shown {
    bar: Bar,
    since: Millis,
    first_scrape: u64,
}

impl Slots {
    pub fn new(budget: usize) -> Self {
        Self { budget, ..Self::default() }
    }

    /// Queues a bar, unless it was offered before. One that `is_new` counts as dropped if it is too old already.
    pub fn offer(&mut self, label: &Name, identity: &(Name, Millis), bar: Bar, is_new: bool, now: Millis) {
        if now - bar.time > Bar::LIFETIME {
            self.dropped += u64::from(is_new);
            return;
        }
        let lane = self.sessions.entry(label.clone()).or_insert_with(|| Lane {
            identity: identity.clone(),
            urgency: f64::INFINITY,
            waiting: VecDeque::new(),
            slots: Vec::new(),
            offered: -1,
            delivered: -1,
        });
        if bar.time <= lane.offered {
            return;
        }
        lane.offered = bar.time;
        lane.waiting.push_back(bar);
        self.waiting += 1;
        let room = self.budget.saturating_mul(WAITING_PER_SLOT);
        if self.waiting > room {
            // Making room for more than one spares the next offers this work.
            self.drop_least_urgent(self.waiting - room + room / 16);
        }
    }

    fn drop_least_urgent(&mut self, mut count: usize) {
        let mut lanes: Vec<_> = self.sessions.values_mut().collect();
        lanes.sort_by(|a, b| a.urgency.total_cmp(&b.urgency).then(b.waiting.len().cmp(&a.waiting.len())));
        for lane in lanes {
            let dropped = lane.waiting.drain(..count.min(lane.waiting.len())).count();
            (count, self.waiting, self.dropped) =
                (count - dropped, self.waiting - dropped, self.dropped + dropped as u64);
        }
    }

    /// Frees the slots that have been shown long enough, fills them by `urgency`, and appends all their samples.
    pub fn scrape(&mut self, number: u64, now: Millis, urgency: impl Fn(&Name) -> f64, samples: &mut Vec<Sample>) {
        self.drop_stale(now);
        let mut free = self.budget;
        for slot in self.sessions.values_mut().flat_map(|lane| &mut lane.slots) {
            slot.take_if(|shown| (now - shown.since).abs() >= SHOW_FOR);
            free = free.saturating_sub(usize::from(slot.is_some()));
        }

        let mut lanes: Vec<_> = self.sessions.iter_mut().map(|(label, lane)| (urgency(label), label, lane)).collect();
        lanes.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        for (urgency, label, lane) in lanes {
            lane.urgency = urgency;
            let wanted = lane.slots.iter().flatten().count() + lane.waiting.len().min(free);
            lane.slots.resize_with(lane.slots.len().max(wanted.min(MAX_SLOTS_PER_SESSION)), || None);
            for (index, slot) in lane.slots.iter_mut().enumerate() {
                if slot.is_none()
                    && free > 0
                    && lane.waiting.front().is_some_and(|bar| bar.time - now <= MAX_AHEAD)
                    && let Some(bar) = lane.waiting.pop_front()
                {
                    *slot = Some(Shown { bar, since: now, first_scrape: number });
                    (free, self.waiting) = (free - 1, self.waiting - 1);
                }
                for mut sample in slot.iter().flat_map(|shown| shown.bar.samples(label)) {
                    sample.series.labels.push((Name::const_new("slot"), index.to_compact_string()));
                    samples.push(sample);
                }
            }
        }
    }

    fn drop_stale(&mut self, now: Millis) {
        for lane in self.sessions.values_mut() {
            let stale = lane.waiting.partition_point(|bar| now - bar.time > Bar::LIFETIME);
            lane.waiting.drain(..stale);
            self.waiting -= stale;
            self.dropped += stale as u64;
        }
    }

    /// The sessions whose newest delivered bar has changed, with its time, given that every scraper has seen the
    /// scrape numbered `seen_by_all` or a later one. Sessions with nothing more to show are forgotten.
    pub fn take_delivered(&mut self, seen_by_all: u64, now: Millis) -> Vec<((Name, Millis), Millis)> {
        self.drop_stale(now);
        let mut news = Vec::new();
        self.sessions.retain(|_, lane| {
            let shown = || lane.slots.iter().flatten();
            let unseen = shown().filter(|shown| shown.first_scrape > seen_by_all).map(|shown| &shown.bar);
            let delivered = unseen.chain(lane.waiting.front()).map(|bar| bar.time - 1).min().unwrap_or(lane.offered);
            if delivered > lane.delivered {
                lane.delivered = delivered;
                news.push((lane.identity.clone(), delivered));
            }
            delivered < lane.offered && now - lane.offered <= Bar::LIFETIME
                || shown().any(|shown| now - shown.since < SHOW_FOR)
        });
        news
    }

    /// The bars that are not known to be delivered.
    pub fn unseen(&self) -> Vec<UnseenBar> {
        let of_lane = |lane: &Lane| {
            let bars = lane.slots.iter().flatten().map(|shown| &shown.bar).chain(&lane.waiting);
            bars.filter(|bar| bar.time > lane.delivered)
                .map(|bar| (lane.identity.clone(), bar.clone()))
                .collect::<Vec<_>>()
        };
        self.sessions.values().flat_map(of_lane).collect()
    }

    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}
