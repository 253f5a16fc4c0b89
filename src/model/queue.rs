//! The queues in which data waits to be pushed.
//!
//! There is one **queue** for each destination and signal. The **outbox** is the state's table that holds all queues,
//! and a **backlog** is what waits there.

use std::fmt;

use strum::{IntoStaticStr, VariantArray};

/// Where data can be pushed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Destination {
    RemoteWrite,
    Otlp,
}

/// The kinds of telemetry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Signal {
    Metrics,
    Traces,
    Logs,
}

/// Why data was given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum DropCause {
    Rejected,
    TooOld,
    BacklogFull,
}

/// One signal on its way to one destination. Queues never wait for each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Queue {
    pub destination: Destination,
    pub signal: Signal,
}

impl Queue {
    pub fn all() -> impl Iterator<Item = Self> {
        let queues_of = |&destination| Signal::VARIANTS.iter().map(move |&signal| Self { destination, signal });
        Destination::VARIANTS.iter().flat_map(queues_of)
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let protocol = match self.destination {
            Destination::RemoteWrite => "remote write",
            Destination::Otlp => "OTLP",
        };
        write!(formatter, "{} by {protocol}", self.signal.into_str())
    }
}
