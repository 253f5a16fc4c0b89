//! Bounds on the number of series.

use serde::Deserialize;

use crate::model::Name;

/// The `[limits]` table. `docs/configuration.md` says what happens at each.
#[derive(Debug, Clone, Deserialize)]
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
    /// Values of the labels that stores take from their paths, all together.
    pub path_values: usize,
    /// The names of those labels. The `[[store]]` tables give them.
    #[serde(skip)]
    pub path_labels: Vec<Name>,
}

impl Limits {
    /// The name under which all of the `path_labels` share one limit.
    pub const PATH: &str = "path";

    /// How many values an open-ended label may have.
    pub fn values_of(&self, label: &str) -> usize {
        match label {
            "project" => self.projects,
            "model" => self.models,
            "tool" => self.tools,
            Self::PATH => self.path_values,
            _ => self.other_values,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            sessions: 1000,
            slots: 4096,
            series: 50_000,
            projects: 100,
            models: 50,
            tools: 300,
            other_values: 100,
            path_values: 1000,
            path_labels: Vec::new(),
        }
    }
}
