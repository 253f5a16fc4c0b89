//! Sessions and their figures, for people.

mod bar;
mod breakdown;
pub mod format;
mod requests;
mod scan;
mod sessions;
mod table;

pub use breakdown::{Breakdown, Dimension};
pub use requests::{RequestRow, request_table};
pub use scan::{Scanned, scan};
pub use sessions::session_table;
pub use table::Screen;
