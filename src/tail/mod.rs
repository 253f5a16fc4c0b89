//! Finds logs, notices when they change, and reads what is new in them.

mod error;
mod finder;
mod frames;
mod header;
mod layout;
mod lines;
mod reader;
mod watcher;

pub use error::{Cause, LogError, Problem};
pub use finder::{Change, Finder, PlaceKey, Stamp};
pub use header::read_header;
pub use layout::{LogFile, Store};
pub use lines::{Cursor, MAX_LINE_BYTES, read_lines};
pub use reader::{LineFold, Reader};
pub use watcher::Watcher;
