//! Everything that is served over HTTP.

pub mod ingest;
pub mod metrics;
pub mod page;
pub mod server;
