//! The context window, which the harness calls the surface, and its size as the harness and the provider count it.

use std::ops::Range;

use super::route::Route;
use super::text::quote;
use super::written::Written;

/// The harness's estimate for a block that holds `text`. The filler stays in the BMP, so a character is one UTF-16 unit.
pub fn block_tokens(text: &str) -> u64 {
    text.chars().count().div_ceil(4) as u64 + 4
}

/// The harness's estimate for a message of one block.
pub fn message_tokens(text: &str) -> u64 {
    block_tokens(text) + 4
}

/// A `tool/result` event, split around its text.
#[derive(Clone)]
pub struct ToolResult {
    pub before: String,
    pub text: &'static str,
    pub after: String,
}

impl ToolResult {
    /// The members of the event's `data`, with `text` as the content.
    pub fn data(&self, text: &str) -> String {
        [&*self.before, &quote(text), &self.after].concat()
    }

    /// The result after a prune. Its text is empty, so it is not pruned again.
    pub fn without_text(&self) -> ToolResult {
        ToolResult { text: "", ..self.clone() }
    }
}

/// One message in the context window.
#[derive(Clone)]
pub struct Node {
    pub seq: u64,
    pub tokens: u64,
    /// A tool's result is kept, because a prune logs it again with a shorter text.
    pub result: Option<ToolResult>,
}

#[derive(Clone, Default)]
pub struct Surface {
    pub nodes: Vec<Node>,
    pub schema_tokens: u64,
    /// The provider's count as a percentage of the estimate.
    provider_percent: u64,
    node_tokens: u64,
    /// The estimated size of the prefix that the provider has cached.
    cached: u64,
    /// How far the provider's count was above the estimate at the last reply.
    excess: u64,
}

impl Surface {
    pub fn new(provider_percent: u64) -> Surface {
        Surface { provider_percent, ..Surface::default() }
    }

    pub fn push(&mut self, node: Node) {
        self.node_tokens += node.tokens;
        self.nodes.push(node);
    }

    /// Replaces nodes by position. The cache is lost from there on.
    pub fn replace(&mut self, positions: Range<usize>, node: Node) {
        self.cached = self.cached.min(self.schema_tokens + self.tokens_of(0..positions.start));
        self.node_tokens = self.node_tokens + node.tokens - self.tokens_of(positions.clone());
        self.nodes.splice(positions, [node]);
    }

    pub fn tokens_of(&self, positions: Range<usize>) -> u64 {
        self.nodes[positions].iter().map(|node| node.tokens).sum()
    }

    pub fn estimate(&self) -> u64 {
        self.schema_tokens + self.node_tokens
    }

    /// What the harness compares with its threshold: the last reply's usage plus the estimated change since.
    pub fn measure(&self) -> u64 {
        self.estimate() + self.excess
    }

    pub fn lose_cache(&mut self) {
        self.cached = 0;
    }

    /// The provider's counts for a prompt that is a prefix of the surface and its output, both given as estimates.
    pub fn usage(&self, route: &Route, prompt: u64, output: u64) -> Written {
        let scale = |estimate| estimate * self.provider_percent / 100;
        // Caches hold whole blocks of 64 tokens.
        let blocks = |estimate| scale(estimate) / 64 * 64;
        let cache_read = blocks(self.cached.min(prompt));
        let cache_write = if route.reports_cache_writes { blocks(prompt) - cache_read } else { 0 };
        let input = scale(prompt) - cache_read - cache_write;
        Written { input, cache_read, cache_write, output: scale(output), ..Written::default() }
    }

    /// Records the provider's counts for the reply that was just pushed.
    pub fn record_usage(&mut self, usage: &Written) {
        self.cached = self.estimate();
        self.excess =
            (usage.input + usage.cache_read + usage.cache_write + usage.output).saturating_sub(self.estimate());
    }
}
