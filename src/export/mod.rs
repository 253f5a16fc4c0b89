//! Ways of exporting. Each renders the catalog, and none computes.

pub mod client;
pub mod delivery;
pub mod exposition;
mod flat;
pub mod identity;
pub mod openmetrics;
pub mod otlp;
pub mod packing;
pub mod remote_write;
pub mod routes;
