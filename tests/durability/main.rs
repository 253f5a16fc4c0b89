//! The promises of `docs/operations.md`, under every fault that can be made on demand.
//!
//! Some faults need util-linux and the right to make user namespaces. None needs root.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod bounds;
mod full_disk;
mod histories;
mod host_limits;
mod input_limits;
mod kills;
mod model;
mod permissions;
mod privacy;
mod recordings;
mod restarts;
mod site;
mod state;
