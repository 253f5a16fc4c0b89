//! Everything that is served over HTTP.

mod answers;
pub mod ingest;
pub mod metrics;
pub mod page;
pub mod server;
