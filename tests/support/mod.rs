//! What the tests of the real binary share.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod expected;
mod exporter;
mod home;
mod in_process;
mod log;
mod scrape;

pub use expected::{all_recordings, assert_close, assert_fields, column_sum, expected_rows, interrupted_tool_ms};
pub use exporter::{Exporter, command, json_lines, scan_json, wait_for};
pub use home::{Home, metrics_of};
pub use in_process::{Client, InProcess};
pub use log::{Log, append, decoded, frame, usage};
pub use scrape::{METRICS, Point, Scrape};

use std::path::{Path, PathBuf};

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A masked recording of the real harness, such as `v4/compaction`.
pub fn recording(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings").join(name)
}

/// Every session log under a folder, in order of path.
pub fn logs_under(folder: &Path) -> Vec<PathBuf> {
    glob::glob(&format!("{}/**/session*.jsonl*", glob::Pattern::escape(folder.to_str().unwrap())))
        .unwrap()
        .map(Result::unwrap)
        .filter(|path| !path.ends_with("sessions.jsonl"))
        .collect()
}
