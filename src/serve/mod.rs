//! The loop of `serve`. It finds the logs that changed, has them read, and counts and shows their facts.
//!
//! The loop's thread owns the state and the registry. Readers, the gateway and push workers send it messages.

mod aggregator;
mod follower;
mod inbox;
mod push_workers;
mod read_queue;
mod reader_pool;
mod roots;

pub use aggregator::{Aggregator, AggregatorOptions};
pub use follower::{Follower, POLL_INTERVAL};
pub use inbox::Inbox;
