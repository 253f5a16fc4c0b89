//! Finds logs, notices when they change, and reads their new lines. It does not know what the lines mean.

mod error;
mod finder;
mod frames;
mod lines;
mod log_file;
mod store;
mod watcher;

pub use error::{LogError, MAX_LINE_BYTES, ReadError, UnreadableCause};
pub use finder::{Change, Finder};
pub use lines::{Cursor, read_lines};
pub use log_file::{Fingerprint, LogFile, PathKey};
pub use store::{Store, logs_in};
pub use watcher::Watcher;
