//! Holds the binary to what the release 635ab82 wrote and documented. `tools/make_released_fixture.py` recorded both.

#[path = "../support/mod.rs"]
mod support;

mod backfill;
mod backlog;
mod installation;
mod names;
mod receiver;
mod totals;
