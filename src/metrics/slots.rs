//! Carries each request to scrapers as samples with its own time.
//!
//! A scrape can carry only one sample of a series. So each request takes a slot, which is a label value, and keeps it
//! until every scraper has had time to scrape. Only a scrape gives out slots, so none is used while nobody scrapes.

use std::collections::VecDeque;

use compact_str::ToCompactString;
use foldhash::HashMap;

use super::series::Sample;
use super::subjects::requests::RequestSamples;
use crate::model::{MINUTE, Millis, Name, SECOND, SessionKey};

/// The longest scrape interval that is supported, and a margin for slow scrapes.
pub const SHOW_FOR: Millis = 75 * SECOND;

/// How long a request can wait for a scrape. Prometheus refuses samples that are about an hour old.
pub const MAX_REQUEST_AGE: Millis = 50 * MINUTE;

/// A request from a clock that is further ahead waits, since Prometheus refuses samples from 10 minutes ahead on.
const MAX_AHEAD: Millis = 9 * MINUTE;

/// One session's burst must leave slots for the others. This is enough for three requests a second.
const MAX_SLOTS_PER_SESSION: usize = 256;

/// How many requests may wait for each slot.
const WAITING_PER_SLOT: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct Slots {
    max_slots: usize,
    sessions: HashMap<SessionKey, SessionSlots>,
    waiting: usize,
    dropped: u64,
}

#[derive(Debug, Clone)]
struct SessionSlots {
    label: Name,
    /// As of the last scrape. A session that no scrape has met yet counts as the most urgent.
    urgency: f64,
    waiting: VecDeque<RequestSamples>,
    slots: Vec<Option<Slot>>,
    /// The time of the newest request that was queued.
    queued_until: Millis,
    /// The time up to which every scraper has seen the requests.
    delivered_until: Millis,
}

#[derive(Debug, Clone)]
struct Slot {
    request: RequestSamples,
    since: Millis,
    /// The number of the first scrape that carried it.
    first_scrape: u64,
}

impl Slots {
    pub fn new(max_slots: usize) -> Self {
        Self { max_slots, ..Self::default() }
    }

    pub fn set_limit(&mut self, max_slots: usize) {
        self.max_slots = max_slots;
    }

    /// Queues a request, unless it was queued before. One that `is_new` counts as dropped if it is too old already.
    pub fn enqueue(&mut self, key: &SessionKey, request: RequestSamples, is_new: bool, now: Millis) {
        if now - request.time > MAX_REQUEST_AGE {
            self.dropped += u64::from(is_new);
            return;
        }
        let session = self.sessions.entry(key.clone()).or_insert_with(|| SessionSlots {
            label: key.label(),
            urgency: f64::INFINITY,
            waiting: VecDeque::new(),
            slots: Vec::new(),
            queued_until: -1,
            delivered_until: -1,
        });
        if request.time <= session.queued_until {
            return;
        }
        session.queued_until = request.time;
        session.waiting.push_back(request);
        self.waiting += 1;
        let room = self.max_slots.saturating_mul(WAITING_PER_SLOT);
        if self.waiting > room {
            // Making room for more than one request spares the next calls this work.
            self.drop_least_urgent(self.waiting - room + room / 16);
        }
    }

    fn drop_least_urgent(&mut self, mut count: usize) {
        let mut sessions: Vec<_> = self.sessions.values_mut().collect();
        sessions.sort_by(|a, b| a.urgency.total_cmp(&b.urgency).then(b.waiting.len().cmp(&a.waiting.len())));
        for session in sessions {
            let dropped = session.waiting.drain(..count.min(session.waiting.len())).count();
            count -= dropped;
            self.waiting -= dropped;
            self.dropped += dropped as u64;
        }
    }

    /// Frees the slots that have been shown long enough, fills them by `urgency`, and appends all their samples.
    pub fn scrape(&mut self, number: u64, now: Millis, urgency: impl Fn(&SessionKey) -> f64, out: &mut Vec<Sample>) {
        self.drop_too_old(now);
        let mut free = self.max_slots;
        for (key, session) in &mut self.sessions {
            session.urgency = urgency(key);
            for slot in &mut session.slots {
                slot.take_if(|slot| (now - slot.since).abs() >= SHOW_FOR);
                free = free.saturating_sub(usize::from(slot.is_some()));
            }
        }

        let mut sessions: Vec<_> = self.sessions.values_mut().collect();
        sessions.sort_by(|a, b| b.urgency.total_cmp(&a.urgency).then(a.label.cmp(&b.label)));
        for session in sessions {
            let filled = session.fill(free, number, now);
            free -= filled;
            self.waiting -= filled;
            session.append_samples(out);
        }
    }

    fn drop_too_old(&mut self, now: Millis) {
        for session in self.sessions.values_mut() {
            let too_old = session.waiting.partition_point(|request| now - request.time > MAX_REQUEST_AGE);
            session.waiting.drain(..too_old);
            self.waiting -= too_old;
            self.dropped += too_old as u64;
        }
    }

    /// The sessions that had more requests delivered, and up to which time. Every scraper has seen the scrape with the
    /// number `seen_by_all`, or a later one. Sessions with nothing more to show are forgotten.
    pub fn take_delivered(&mut self, seen_by_all: u64, now: Millis) -> Vec<(SessionKey, Millis)> {
        self.drop_too_old(now);
        let mut changed = Vec::new();
        self.sessions.retain(|key, session| {
            let slots = || session.slots.iter().flatten();
            let unseen = slots().filter(|slot| slot.first_scrape > seen_by_all).map(|slot| &slot.request);
            let first_unseen = unseen.chain(session.waiting.front()).map(|request| request.time).min();
            let delivered_until = first_unseen.map_or(session.queued_until, |time| time - 1);
            if delivered_until > session.delivered_until {
                session.delivered_until = delivered_until;
                changed.push((key.clone(), delivered_until));
            }
            let can_deliver_more = first_unseen.is_some() && now - session.queued_until <= MAX_REQUEST_AGE;
            can_deliver_more || slots().any(|slot| now - slot.since < SHOW_FOR)
        });
        changed
    }

    /// The requests that are not known to be delivered.
    pub fn unseen(&self) -> Vec<(SessionKey, RequestSamples)> {
        let mut unseen = Vec::new();
        for (key, session) in &self.sessions {
            let requests = session.slots.iter().flatten().map(|slot| &slot.request).chain(&session.waiting);
            let requests = requests.filter(|request| request.time > session.delivered_until);
            unseen.extend(requests.map(|request| (key.clone(), request.clone())));
        }
        unseen
    }

    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}

impl SessionSlots {
    /// Moves up to `free` waiting requests into the lowest empty slots, and returns how many it moved.
    fn fill(&mut self, free: usize, scrape: u64, now: Millis) -> usize {
        let due = self.waiting.partition_point(|request| request.time - now <= MAX_AHEAD);
        let used = self.slots.iter().flatten().count();
        let count = due.min(free).min(MAX_SLOTS_PER_SESSION - used);
        self.slots.resize_with(self.slots.len().max(used + count), || None);
        for (slot, request) in self.slots.iter_mut().filter(|slot| slot.is_none()).zip(self.waiting.drain(..count)) {
            *slot = Some(Slot { request, since: now, first_scrape: scrape });
        }
        count
    }

    fn append_samples(&self, out: &mut Vec<Sample>) {
        for (index, slot) in self.slots.iter().enumerate() {
            for mut sample in slot.iter().flat_map(|slot| slot.request.samples(&self.label)) {
                sample.series.labels.push((Name::const_new("slot"), index.to_compact_string()));
                out.push(sample);
            }
        }
    }
}
