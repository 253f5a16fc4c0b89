//! Buffers one session's events until they are due to be written.
//!
//! Lines are formatted as text, which keeps the harness's key order and is several times faster than a JSON tree.

use std::collections::VecDeque;
use std::fmt::{Display, Write};
use std::path::PathBuf;

use super::written::Written;

/// The events of one instant. Batches are cut by event time, so the frames do not depend on when they are written.
pub struct Batch {
    pub time: i64,
    pub lines: String,
    pub counts: Written,
}

#[derive(Default)]
pub struct Log {
    pub id: String,
    /// The session's folder, relative to the store.
    pub folder: PathBuf,
    /// The header line, until the file exists.
    pub header: Option<String>,
    pub batches: VecDeque<Batch>,
    /// The time of the next event. It runs ahead of playback.
    pub clock: i64,
    /// The totals of all generated events, including those that are not yet written.
    pub generated: Written,
    /// Every line so far, kept only while a fork is planned.
    pub history: Option<String>,
    next_seq: u64,
}

impl Log {
    /// `lineage` holds the header's members after `cwd`.
    pub fn new(id: String, project: &str, clock: i64, lineage: &str) -> Log {
        let header = format!(
            r#"{{"type":"session","version":4,"id":"{id}","createdAt":{clock},"cwd":"/home/dev/{project}",{lineage}}}"#
        );
        let folder = [&format!("--home-dev-{project}--"), &id].iter().collect();
        Log { id, folder, header: Some(header + "\n"), clock, ..Log::default() }
    }

    /// Starts this log with a copy of `parent`'s history.
    pub fn inherit(&mut self, parent: &mut Log) {
        self.next_seq = parent.next_seq;
        self.batch().lines = parent.history.take().expect("a session that will be forked keeps its history");
        self.event("session/end-seed", r#""inherited":true"#);
    }

    /// Adds an event whose `data` object has these members, and returns its seq.
    pub fn event(&mut self, kind: &str, data: impl Display) -> u64 {
        self.event_with(kind, data, "")
    }

    /// As [`Log::event`], with more envelope members after `data`.
    pub fn event_with(&mut self, kind: &str, data: impl Display, envelope: impl Display) -> u64 {
        let seq = self.next_seq;
        let time = self.clock;
        self.next_seq += 1;
        let mut history = self.history.take();
        let lines = &mut self.batch().lines;
        let start = lines.len();
        writeln!(lines, r#"{{"type":"{kind}","seq":{seq},"time":{time},"data":{{{data}}}{envelope}}}"#)
            .expect("a string accepts every write");
        if let Some(history) = &mut history {
            history.push_str(&lines[start..]);
        }
        self.history = history;
        seq
    }

    /// Adds to the totals, on behalf of the latest event.
    pub fn count(&mut self, counts: Written) {
        self.generated += counts;
        self.batch().counts += counts;
    }

    fn batch(&mut self) -> &mut Batch {
        if self.batches.back().is_none_or(|batch| batch.time != self.clock) {
            self.batches.push_back(Batch { time: self.clock, lines: String::new(), counts: Written::default() });
        }
        self.batches.back_mut().expect("a batch was just ensured")
    }
}
