//! Bounds on the number of series.

use serde::Deserialize;

/// The `[limits]` table. `docs/configuration.md` says what happens at each.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Active sessions with gauges of their own.
    pub sessions: usize,
    /// Requests that a scrape carries.
    pub slots: usize,
    /// Series of all counters and histograms.
    pub series: usize,
    pub projects: usize,
    pub models: usize,
    pub tools: usize,
    /// Values of each other open-ended label.
    pub other_values: usize,
}

impl Limits {
    /// How many values an open-ended label may have.
    pub fn values_of(&self, label: &str) -> usize {
        match label {
            "project" => self.projects,
            "model" => self.models,
            "tool" => self.tools,
            _ => self.other_values,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { sessions: 1000, slots: 4096, series: 50_000, projects: 100, models: 50, tools: 300, other_values: 100 }
    }
}
