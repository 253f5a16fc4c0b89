//! The label `slot`, which lets one scrape carry several model requests of the same session.
//!
//! Each request is exported as samples with its own timestamp, but a scrape can carry only one sample of a series. So if
//! a session made three requests since the last scrape, they go out as `slot="0"`, `slot="1"` and `slot="2"`.
//!
//! A request keeps its slot until every scraper has had time to scrape, and the slot is then used again. Only a scrape
//! gives out slots, so none is used while nobody scrapes.

use std::collections::{BTreeMap, VecDeque};

use compact_str::ToCompactString;
use foldhash::HashMap;

use super::series::Sample;
use super::subjects::requests::RequestSamples;
use crate::model::{MINUTE, Millis, Name, SessionKey};

/// How long a request can wait for a scrape. Prometheus refuses samples that are about an hour old.
const MAX_REQUEST_AGE: Millis = 50 * MINUTE;

/// A request from a clock that is further ahead waits, since Prometheus refuses samples from 10 minutes ahead on.
const MAX_AHEAD: Millis = 9 * MINUTE;

/// One session's burst must leave slots for the others. This is enough for three requests a second.
const MAX_SLOTS_PER_SESSION: usize = 256;

/// How many requests may wait for each slot.
const WAITING_PER_SLOT: usize = 8;

/// A request that scrapers have yet to get, as the state keeps it.
#[derive(Debug, Clone)]
pub struct PendingRequest {
    pub samples: RequestSamples,
    /// `None` while it waits for one.
    pub slot: Option<usize>,
}

/// By session and time. `None` is for a request that was delivered or dropped.
pub type RequestChanges = BTreeMap<(SessionKey, Millis), Option<PendingRequest>>;

#[derive(Debug, Clone, Default)]
pub struct Slots {
    max_slots: usize,
    /// How long a request keeps its slot, from the first scrape that carried it.
    keep_for: Millis,
    sessions: HashMap<SessionKey, SessionSlots>,
    waiting: usize,
    changes: RequestChanges,
    pub dropped: u64,
}

#[derive(Debug, Clone)]
struct SessionSlots {
    label: Name,
    /// As of the last scrape. A session that no scrape has met yet counts as the most urgent.
    urgency: f64,
    /// In order of time.
    waiting: VecDeque<RequestSamples>,
    slots: Vec<Slot>,
}

#[derive(Debug, Clone, Default)]
struct Slot {
    request: Option<RequestSamples>,
    /// When a scrape first carried the request, since this process started.
    scraped_at: Option<Millis>,
    /// The time of the slot's latest request. Prometheus refuses an older sample in the same series.
    newest: Option<Millis>,
}

impl Slots {
    pub fn new(max_slots: usize, keep_for: Millis) -> Self {
        Self { max_slots, keep_for, ..Self::default() }
    }

    pub fn set_limit(&mut self, max_slots: usize) {
        self.max_slots = max_slots;
    }

    /// Queues a request that is new or comes from the state. One that had a slot gets it back.
    pub fn enqueue(&mut self, key: &SessionKey, label: &Name, request: PendingRequest, now: Millis) {
        let session = self.sessions.entry(key.clone()).or_insert_with(|| SessionSlots {
            label: label.clone(),
            urgency: f64::INFINITY,
            waiting: VecDeque::new(),
            slots: Vec::new(),
        });
        let time = request.samples.time;
        if let Some(index) = request.slot {
            session.slots.resize_with(session.slots.len().max(index + 1), Slot::default);
            session.slots[index] = Slot { request: Some(request.samples), scraped_at: None, newest: Some(time) };
            return;
        }
        let place = session.waiting.partition_point(|earlier| earlier.time <= time);
        session.waiting.insert(place, request.samples.clone());
        self.changes.insert((key.clone(), time), Some(request));
        self.waiting += 1;
        let room = self.max_slots.saturating_mul(WAITING_PER_SLOT);
        if self.waiting > room {
            self.expire(now);
        }
        if self.waiting > room {
            // Making room for more than one request spares the next calls this work.
            self.drop_least_urgent(self.waiting - room + room / 16);
        }
    }

    fn drop_least_urgent(&mut self, mut count: usize) {
        let mut sessions: Vec<_> = self.sessions.iter_mut().collect();
        sessions.sort_by(|(_, a), (_, b)| a.urgency.total_cmp(&b.urgency).then(b.waiting.len().cmp(&a.waiting.len())));
        for (key, session) in sessions {
            let dropped = session.drop_oldest(count, key, &mut self.changes);
            count -= dropped;
            self.waiting -= dropped;
            self.dropped += dropped as u64;
        }
    }

    /// Fills the free slots by `urgency`, and appends the samples of all slots.
    pub fn scrape(&mut self, now: Millis, urgency: impl Fn(&SessionKey) -> f64, out: &mut Vec<Sample>) {
        self.expire(now);
        let mut free = self.max_slots;
        for (key, session) in &mut self.sessions {
            session.urgency = urgency(key);
            free = free.saturating_sub(session.slots.iter().filter(|slot| slot.request.is_some()).count());
        }

        let mut sessions: Vec<_> = self.sessions.iter_mut().collect();
        sessions.sort_by(|(_, a), (_, b)| b.urgency.total_cmp(&a.urgency).then(a.label.cmp(&b.label)));
        for (key, session) in sessions {
            while free > 0
                && let Some(request) = session.fill_slot(now)
            {
                self.changes.insert((key.clone(), request.samples.time), Some(request));
                free -= 1;
                self.waiting -= 1;
            }
            session.append_samples(now, out);
        }
    }

    /// Frees the slots that have been kept long enough, and drops the requests that have waited too long.
    pub fn expire(&mut self, now: Millis) {
        self.sessions.retain(|key, session| {
            let too_old = session.waiting.partition_point(|request| request.is_too_old(now));
            session.drop_oldest(too_old, key, &mut self.changes);
            self.waiting -= too_old;
            self.dropped += too_old as u64;
            for slot in &mut session.slots {
                let is_over = |request: &mut RequestSamples| match slot.scraped_at {
                    Some(time) => (now - time).abs() >= self.keep_for,
                    None => request.is_too_old(now),
                };
                if let Some(request) = slot.request.take_if(is_over) {
                    self.changes.insert((key.clone(), request.time), None);
                }
            }
            let matters =
                |slot: &Slot| slot.request.is_some() || slot.newest.is_some_and(|time| now - time <= MAX_REQUEST_AGE);
            !session.waiting.is_empty() || session.slots.iter().any(matters)
        });
    }

    /// What the state has yet to be told, and how many requests were dropped since the last call.
    pub fn take_changes(&mut self) -> (RequestChanges, u64) {
        (std::mem::take(&mut self.changes), std::mem::take(&mut self.dropped))
    }
}

impl RequestSamples {
    /// Whether it is too late for a scrape to carry this request.
    pub fn is_too_old(&self, now: Millis) -> bool {
        now - self.time > MAX_REQUEST_AGE
    }
}

impl SessionSlots {
    /// Drops up to `count` waiting requests, and returns how many it dropped.
    fn drop_oldest(&mut self, count: usize, key: &SessionKey, changes: &mut RequestChanges) -> usize {
        let count = count.min(self.waiting.len());
        changes.extend(self.waiting.drain(..count).map(|request| ((key.clone(), request.time), None)));
        count
    }

    /// Moves the oldest waiting request into the lowest slot that can take it.
    fn fill_slot(&mut self, now: Millis) -> Option<PendingRequest> {
        let time = self.waiting.front().map(|request| request.time).filter(|time| time - now <= MAX_AHEAD)?;
        let can_take = |slot: &Slot| slot.request.is_none() && slot.newest < Some(time);
        let index = (0..MAX_SLOTS_PER_SESSION).find(|&index| self.slots.get(index).is_none_or(can_take))?;
        let samples = self.waiting.pop_front()?;
        self.slots.resize_with(self.slots.len().max(index + 1), Slot::default);
        self.slots[index] = Slot { request: Some(samples.clone()), scraped_at: None, newest: Some(time) };
        Some(PendingRequest { samples, slot: Some(index) })
    }

    fn append_samples(&mut self, now: Millis, out: &mut Vec<Sample>) {
        for (index, slot) in self.slots.iter_mut().enumerate() {
            let Some(request) = &slot.request else { continue };
            slot.scraped_at.get_or_insert(now);
            for mut sample in request.samples(&self.label) {
                sample.series.labels.push((Name::const_new("slot"), index.to_compact_string()));
                out.push(sample);
            }
        }
    }
}
