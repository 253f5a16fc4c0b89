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
    /// The provider's count of prose, as a percentage of the estimate.
    provider_percent: u64,
    node_tokens: u64,
    /// The provider's count of all nodes.
    node_count: u64,
    /// The provider's count of the prefix that it has cached.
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
        self.node_count += self.count(&node);
        self.nodes.push(node);
    }

    /// Replaces nodes by position. The cache is lost from there on.
    pub fn replace(&mut self, positions: Range<usize>, node: Node) {
        self.keep_cache_up_to(positions.start);
        self.node_count = self.node_count + self.count(&node) - self.count_of(positions.clone());
        self.node_tokens = self.node_tokens + node.tokens - self.tokens_of(positions.clone());
        self.nodes.splice(positions, [node]);
    }

    pub fn tokens_of(&self, positions: Range<usize>) -> u64 {
        self.nodes[positions].iter().map(|node| node.tokens).sum()
    }

    /// The provider's count of a message. The code and data in tool results take more tokens than prose, and vary more.
    fn count(&self, node: &Node) -> u64 {
        let extra_percent = if node.result.is_some() { 10 + node.seq * 37 % 50 } else { 0 };
        node.tokens * (self.provider_percent + extra_percent) / 100
    }

    fn count_of(&self, positions: Range<usize>) -> u64 {
        self.nodes[positions].iter().map(|node| self.count(node)).sum()
    }

    /// The provider's count of the tool schemas and the first nodes.
    fn count_up_to(&self, end: usize) -> u64 {
        let nodes = if end == self.nodes.len() { self.node_count } else { self.count_of(0..end) };
        self.schema_tokens * self.provider_percent / 100 + nodes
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

    /// The provider finds nothing in its cache from this position on.
    pub fn keep_cache_up_to(&mut self, end: usize) {
        self.cached = self.cached.min(self.count_up_to(end));
    }

    /// The provider's counts for a prompt that holds the first nodes, and for an output of this estimated size.
    pub fn usage(&self, route: &Route, nodes: usize, output: u64) -> Written {
        let prompt = self.count_up_to(nodes);
        // Caches hold whole blocks of 64 tokens.
        let blocks = |count| count / 64 * 64;
        let cache_read = blocks(self.cached.min(prompt));
        let cache_write = if route.reports_cache_writes { blocks(prompt) - cache_read } else { 0 };
        let input = prompt - cache_read - cache_write;
        let output = output * self.provider_percent / 100;
        Written { input, cache_read, cache_write, output, ..Written::default() }
    }

    /// Records the provider's counts for the reply that was just pushed.
    pub fn record_usage(&mut self, usage: &Written) {
        self.cached = self.count_up_to(self.nodes.len());
        self.excess =
            (usage.input + usage.cache_read + usage.cache_write + usage.output).saturating_sub(self.estimate());
    }
}
