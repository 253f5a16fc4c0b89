//! The loop of `serve`. It finds the logs that changed, has them read, and counts their facts.
//!
//! The loop's thread owns the state and the registry. Readers, the gateway and push workers send it messages.
//!
//! To **publish** a value is to put it into the registry, where scrapes and pushes find it. The **catch-up** is the
//! reading of the logs that were there at the start. No total is published before it ends.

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
