//! What the events of a session mean, and the answers that are worked out from them.

#[path = "../support/mod.rs"]
mod support;

mod breakdown;
mod cache;
mod compactions;
mod config;
mod cost;
mod editing;
mod graph;
mod measured;
mod outcomes;
mod plain_model;
mod provenance;
mod rent;
mod sessions;
mod thresholds;
mod timing;
mod writing;

/// The formats that there are recordings of.
const FORMATS: [&str; 3] = ["v0", "v3", "v4"];
