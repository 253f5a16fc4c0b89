//! What Prometheus would hold.

use std::collections::{BTreeMap, BTreeSet};

use crate::REQUESTS;
use crate::support::Scrape;

type Labels = BTreeMap<String, String>;

/// As in `increase()`, a fall is a reset.
pub fn growth_between(before: f64, after: f64) -> f64 {
    if after < before { after } else { after - before }
}

#[derive(Default)]
pub struct Server {
    latest: BTreeMap<Labels, f64>,
    /// The growth of all series of requests. A first sample adds nothing.
    pub growth: f64,
    newest_in_slot: BTreeMap<Labels, i64>,
    /// The session and time of each request whose own samples it has taken.
    pub requests: BTreeSet<(String, i64)>,
}

impl Server {
    pub fn store(&mut self, scrape: &Scrape) {
        for point in scrape.select(REQUESTS) {
            let before = self.latest.insert(point.labels.clone(), point.value);
            self.growth += before.map_or(0.0, |before| growth_between(before, point.value));
        }
        for point in scrape.select("dsh_request_number") {
            let time = point.time.unwrap();
            let newest = self.newest_in_slot.entry(point.labels.clone()).or_insert(time);
            // A sample that is out of order is refused.
            if time >= *newest {
                *newest = time;
                self.requests.insert((point.labels["session"].clone(), time));
            }
        }
    }

    /// The growth, and the number of requests whose own samples it has.
    pub fn seen(&self) -> (f64, usize) {
        (self.growth, self.requests.len())
    }
}
