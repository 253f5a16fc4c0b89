//! Sends metrics, spans and log records to remote write and OTLP servers.

pub mod client;
pub mod delivery;
pub mod packing;
