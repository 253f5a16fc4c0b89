//! Ways of exporting. Each renders the catalog, and none computes.

pub mod exposition;
pub mod routes;
