//! Gives each event a seq that is unique and rising, whatever the log says.
//!
//! In a sound log that is the logged seq. Logged seqs go back when a batch is written twice, or when two processes write
//! to one log. They jump ahead when events are lost.

use std::collections::VecDeque;

use crate::model::Millis;

/// How many of the latest lines are remembered. It is more than a second process writes when it opens a session.
const RECENT_LINES: usize = 32;

/// Beyond this many runs, the oldest after the first is forgotten.
const MAX_RUNS: usize = 256;

/// Enough of a line to know it again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Signature {
    pub seq: u64,
    pub time: Option<Millis>,
    pub length: usize,
}

/// Events with consecutive seqs.
#[derive(Debug)]
struct Run {
    first_logged: u64,
    first_unique: u64,
    count: u64,
}

#[derive(Debug, Default)]
pub struct Sequence {
    next_logged: u64,
    /// No line so far had this logged seq, or a higher one.
    first_unused: u64,
    /// Something was lost just before, which explains a gap.
    expects_gap: bool,
    runs: Vec<Run>,
    recent: VecDeque<Signature>,
    /// The highest seq and the latest time of the lines before those.
    forgotten_seq: Option<u64>,
    forgotten_time: Option<Millis>,
}

impl Sequence {
    /// The seq that the next line has in a sound log.
    pub fn next_logged(&self) -> u64 {
        self.next_logged
    }

    fn next_unique(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.first_unique + run.count)
    }

    pub fn last_unique(&self) -> u64 {
        self.next_unique().saturating_sub(1)
    }

    /// Whether this line has been read before.
    pub fn is_repeat(&self, line: Signature) -> bool {
        let is_forgotten = || Some(line.seq) <= self.forgotten_seq && line.time <= self.forgotten_time;
        line.seq < self.next_logged && (self.recent.contains(&line) || is_forgotten())
    }

    /// Whether events are missing before this seq, and nothing has said so yet.
    pub fn has_gap_before(&self, seq: u64) -> bool {
        seq > self.first_unused && !self.expects_gap
    }

    /// Notes that at least so many events were lost.
    pub fn lose(&mut self, count: u64) {
        self.next_logged += count;
        self.expects_gap = true;
    }

    /// Takes a line that stands for `count` events, and returns the unique seq of the first.
    pub fn take(&mut self, line: Signature, count: u64) -> u64 {
        let unique = line.seq.max(self.next_unique());
        match self.runs.last_mut() {
            Some(run) if run.first_logged + run.count == line.seq => run.count += count,
            _ => self.runs.push(Run { first_logged: line.seq, first_unique: unique, count }),
        }
        if self.runs.len() > MAX_RUNS {
            self.runs.remove(1);
        }
        if self.recent.len() == RECENT_LINES
            && let Some(oldest) = self.recent.pop_front()
        {
            self.forgotten_seq = self.forgotten_seq.max(Some(oldest.seq));
            self.forgotten_time = self.forgotten_time.max(oldest.time);
        }
        self.recent.push_back(line);
        self.next_logged = line.seq + count;
        self.first_unused = self.first_unused.max(self.next_logged);
        self.expects_gap = false;
        unique
    }

    /// The unique seq of the event that a line refers to. A writer means the latest event with that logged seq.
    pub fn resolve(&self, logged: u64) -> u64 {
        let mut runs = self.runs.iter().rev();
        let run = runs.find(|run| (run.first_logged..run.first_logged + run.count).contains(&logged));
        run.map_or(logged, |run| run.first_unique + (logged - run.first_logged))
    }
}
