//! Sessions and their figures, for people.

mod bar;
mod breakdown;
pub mod format;
pub mod history;
pub mod locate;
mod requests;
mod scan;
mod sessions;
pub mod show;
mod table;

pub use breakdown::{Breakdown, Dimension};
pub use requests::{RequestRow, request_table};
pub use scan::{Scanned, scan};
pub use sessions::session_table;
pub use table::Screen;
