//! Ways of exporting. Each renders the catalog, and none computes.

pub mod exposition;
mod flat;
pub mod identity;
pub mod openmetrics;
pub mod otlp;
pub mod remote_write;
