//! The command line: one file for each command, which reads its options and wires the rest together.

mod backfill;
mod check;
mod cli;
mod dashboards;
mod demo;
mod env;
mod ingest;
mod options;
mod page;
mod push;
mod reload;
mod scan;
mod serve;
mod show;
mod signals;
mod terminal;
mod time;

pub use cli::main;
