//! Each rule gives the same figures in every output: `scan`, `show`, the page and the metrics.

#[path = "../support/mod.rs"]
mod support;

// Some of its methods serve only the tests beside it.
#[allow(dead_code)]
#[path = "../released/receiver.rs"]
mod receiver;

mod cache;
mod compactions;
mod exports;
mod families;
mod generated;
mod histories;
mod outputs;
mod selectors;
mod tools;
mod writing;
