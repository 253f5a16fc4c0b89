//! The value that a series starts at.
//!
//! `increase()` misses whatever a series starts with. So each consumer gets the value from before the series' first
//! growth, until the state has noted that the consumer has it. So the series never decreases, even after a crash.

use super::series::{Series, Value};
use crate::model::Destination;

/// Who stores the totals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Consumer {
    Scrapers,
    Push(Destination),
}

/// A set of consumers. States hold its bits.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Consumers(pub u8);

impl Consumer {
    pub fn bit(self) -> u8 {
        match self {
            Self::Scrapers => 1,
            Self::Push(Destination::RemoteWrite) => 2,
            Self::Push(Destination::Otlp) => 4,
        }
    }

    /// Only OTLP carries the GenAI conventions.
    pub fn takes(self, series: &Series) -> bool {
        self == Self::Push(Destination::Otlp) || !series.metric.is_genai()
    }
}

impl Consumers {
    /// Those of these consumers that take the series.
    pub fn of(series: &Series, consumers: &[Consumer]) -> Self {
        Self(consumers.iter().filter(|consumer| consumer.takes(series)).fold(0, |bits, consumer| bits | consumer.bit()))
    }

    pub fn contains(self, consumer: Consumer) -> bool {
        self.0 & consumer.bit() != 0
    }

    pub fn remove(&mut self, consumer: Consumer) {
        self.0 &= !consumer.bit();
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// What a series starts at, and who has yet to get that.
#[derive(Debug, Clone)]
pub struct FirstSample {
    pub value: Value,
    pub awaited_by: Consumers,
}

/// A series as its row in the state has it.
#[derive(Debug, Clone)]
pub struct Total {
    pub series: Series,
    pub value: Value,
    /// The part of the value that is from before the state was restored or copied.
    pub baseline: Value,
    pub first_sample: Option<FirstSample>,
}
