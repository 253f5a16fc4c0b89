//! The session as it stands.

use super::Session;
use crate::agent::dsh::{Graph, Header, Millis, Route, TodoCounts, ToolSchema};
use crate::fold::{Category, Composition, Visible};

impl Session {
    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn context(&self) -> Composition {
        let mut context = self.surface.composition();
        if let Some(header) = &self.request_header {
            context[Category::System] += header.system_tokens;
            context[Category::ToolSchemas] = header.tools_tokens;
        }
        context
    }

    /// The visible messages, in the order in which the model sees them.
    pub fn messages(&self) -> impl Iterator<Item = Visible<'_>> {
        self.surface.messages()
    }

    pub fn message_count(&self) -> usize {
        self.surface.len()
    }

    pub fn route(&self) -> Option<&Route> {
        Some(&self.request_header.as_ref()?.route)
    }

    /// The room that the latest request kept for its reply.
    pub fn max_tokens(&self) -> Option<u64> {
        self.request_header.as_ref()?.max_tokens
    }

    /// The five largest tool schemas, largest first.
    pub fn largest_tools(&self) -> Vec<&ToolSchema> {
        let mut tools: Vec<_> = self.request_header.iter().flat_map(|header| &*header.tools).collect();
        tools.sort_by_key(|tool| (std::cmp::Reverse(tool.tokens), &tool.name));
        tools.truncate(5);
        tools
    }

    pub fn window(&self) -> Option<u64> {
        self.window
    }

    /// The prompt of the last call that reported usage.
    pub fn pressure(&self) -> Option<u64> {
        self.occupancy.pressure()
    }

    /// That prompt, plus the estimated change since.
    pub fn projected(&self) -> Option<u64> {
        self.occupancy.projected()
    }

    /// The size that the harness compares with its compaction threshold.
    pub fn trigger_measure(&self) -> u64 {
        self.occupancy.trigger_measure(self.context().total(), self.fingerprints())
    }

    /// A forecast of the requests left until the measure reaches `threshold`, at the recent rate of growth.
    pub fn requests_until(&self, threshold: u64) -> Option<u64> {
        let headroom = threshold.saturating_sub(self.trigger_measure());
        Some((headroom as f64 / self.occupancy.growth_per_request()?).ceil() as u64)
    }

    /// The latest time of any event so far.
    pub fn latest_time(&self) -> Millis {
        self.latest_time
    }

    pub fn turn_is_open(&self) -> bool {
        self.turn.is_open()
    }

    /// How often the conversation was cut: by compaction, pruning or an edit.
    pub fn version(&self) -> u64 {
        self.cuts
    }

    pub fn todos(&self) -> Option<TodoCounts> {
        self.todos
    }

    pub fn graph(&self) -> Option<&Graph> {
        self.graph.as_deref()
    }

    /// Whether [`Self::settle`] would conclude anything.
    pub fn has_loose_ends(&self) -> bool {
        self.compactions.is_open() || self.journal.is_doubtful()
    }
}
