//! Who is pushing.

use std::collections::BTreeMap;

/// The `job` unless another is set.
pub const DEFAULT_JOB: &str = "dsh-exporter";

/// What a scrape configuration would say about this exporter. It must not change from one start to the next.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub service: String,
    pub namespace: Option<String>,
    pub instance: String,
    /// Further attributes of the OTLP resource.
    pub attributes: BTreeMap<String, String>,
}

impl Default for Identity {
    fn default() -> Self {
        Self { service: DEFAULT_JOB.into(), namespace: None, instance: String::new(), attributes: BTreeMap::new() }
    }
}

impl Identity {
    /// The `job`, as Prometheus would derive it from the resource.
    pub fn job(&self) -> String {
        self.namespace.as_ref().map_or(self.service.clone(), |namespace| format!("{namespace}/{}", self.service))
    }
}
