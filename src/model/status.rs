//! A session after its latest event.

use std::sync::Arc;

use super::composition::Composition;
use super::event::ToolSchema;
use super::progress::{Graph, TodoCounts};
use super::session::Route;
use super::time::Millis;
use super::tokens::{Estimate, Tokens};

/// What the fold knows of a session now. Nothing in it depends on the config.
#[derive(Debug, Clone, PartialEq)]
pub struct Status {
    /// The latest time of any event.
    pub last_activity: Millis,
    pub turn_open: bool,
    pub compaction_open: bool,
    pub route: Option<Arc<Route>>,
    pub window: Option<u64>,
    /// The room that the latest request kept for its reply.
    pub max_output: Option<u64>,
    pub tools: Arc<[ToolSchema]>,
    /// The context by the agent's estimate.
    pub estimate: Composition<Estimate>,
    /// What the last request carried, measured, and first guesses for what has come since.
    pub tokens: Composition,
    /// The tokens that a unit of a message's weight stands for.
    pub scale: f64,
    /// The part of the provider's last count that belongs to no category.
    pub gap: Option<Tokens>,
    pub messages: u64,
    /// How often the conversation was cut: by compaction, pruning or an edit.
    pub cuts: u64,
    /// The prompt of the last model call that reported usage.
    pub pressure: Option<Tokens>,
    /// That prompt, plus the estimated change since.
    pub projected: Option<Tokens>,
    /// The size that the agent compares with its compaction threshold.
    pub trigger_measure: u64,
    /// By how much that size has lately grown with each request.
    pub growth_per_request: Option<f64>,
    pub todos: Option<TodoCounts>,
    pub graph: Option<Box<Graph>>,
}
