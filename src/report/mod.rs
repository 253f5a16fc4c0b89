//! Sessions and their figures for people: as rows of data, and as tables and charts in a terminal.

mod bar;
mod breakdown;
mod breaks;
mod config_advice;
mod findings;
pub mod format;
pub mod history;
mod requests;
mod sessions;
pub mod show;
mod table;

pub use breakdown::{Breakdown, Dimension};
pub use config_advice::ConfigAdvice;
pub use findings::{Finding, write_findings};
pub use requests::{RequestRow, request_table};
pub use sessions::session_table;
pub use table::Screen;
