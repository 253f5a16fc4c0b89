//! The totals of generated events, which tests compare with what the exporter counts.

use std::ops::AddAssign;

/// Totals of what is on disk. Events that a fork inherited count once, for the parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// Logs, including those of subagents and forks.
    pub sessions: u64,
    /// Completed requests.
    pub requests: u64,
    /// Uncached prompt tokens. The four token totals cover replies and failed attempts, not summaries.
    pub input: u64,
    /// Prompt tokens read from the provider's cache.
    pub cache_read: u64,
    /// Prompt tokens written to the provider's cache.
    pub cache_write: u64,
    /// Generated tokens.
    pub output: u64,
    /// Completed compactions.
    pub compactions: u64,
    /// Pruned tool results.
    pub prunes: u64,
    /// Changes of model inside a session.
    pub model_switches: u64,
    /// Tool calls.
    pub tool_calls: u64,
}

impl AddAssign for Written {
    fn add_assign(&mut self, other: Written) {
        self.sessions += other.sessions;
        self.requests += other.requests;
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.output += other.output;
        self.compactions += other.compactions;
        self.prunes += other.prunes;
        self.model_switches += other.model_switches;
        self.tool_calls += other.tool_calls;
    }
}
