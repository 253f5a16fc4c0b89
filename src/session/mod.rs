//! Reads sessions. Every command gets its facts through the one [`SessionReader`], from a file or from pushed lines.
//!
//! The rules about sessions are here too: when one has ended, which copy of it wins, and who its parent is.

mod breaks;
mod headers;
mod index;
mod lineage;
mod log_reader;
mod marks;
mod reader;
mod scan;
mod skips;
mod spawn;
mod summary;
mod totals;
mod waste;

pub use breaks::{BreakGroup, Breaks};
pub use index::{NameMatch, SessionIndex};
pub use lineage::{Lineage, Relative, parent_in};
pub use log_reader::{LogReader, contain_panic};
pub use marks::Marks;
pub use reader::{
    ACTIVE_FOR, FactBatch, LineError, Origin, SENDER_LABEL, SessionLabels, SessionReader, SessionSnapshot,
};
pub use scan::{Scan, Scanned, furthest_copy, furthest_first, latest_after, read_copies, scan, scan_copies};
pub use spawn::{Subagent, SubagentSpawn};
pub use summary::{LargeTool, Progress, Summary};
pub use totals::Totals;
