//! What a worker tells the owner of the state.

use crate::metrics::Series;
use crate::model::Queue;
use crate::state::Delivery;

/// What a queue's worker has done since its last report.
#[derive(Debug)]
pub struct Report {
    pub queue: Queue,
    /// The batches that leave the outbox, by id.
    pub deliveries: Vec<(i64, Delivery)>,
    /// The series whose first sample has arrived.
    pub first_samples: Vec<Series>,
    /// Additions to the counters of pushing, for what was not in the outbox.
    pub counts: Vec<(Series, u32)>,
}

impl Report {
    pub fn new(queue: Queue) -> Self {
        Self { queue, deliveries: Vec::new(), first_samples: Vec::new(), counts: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty() && self.first_samples.is_empty() && self.counts.is_empty()
    }
}
