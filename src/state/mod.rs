//! The state: what has been counted and what is still to be pushed, in an SQLite database.
//!
//! It holds nothing of a fold, since the log is the checkpoint. One [`State`] writes it, and anyone may read it.
//! The state is the exporter's own. A *store* is something else: a folder of the agent's logs.

mod error;
mod id;
mod location;
mod logs;
mod meta;
mod migrations;
mod open;
mod outbox;
mod reader;
mod requests;
mod roots;
mod rows;
mod sessions;
mod spawns;
mod totals;
mod writer;

pub use error::{Error, ErrorInFolder};
pub use id::create_folder;
pub use meta::Meta;
pub use open::is_locked;
pub use open::private_file;
pub use outbox::{Delivery, OutboxConfig, QueuedBatch, StoredBatch};
pub use reader::StateReader;
pub use roots::earliest_above;
pub use sessions::SessionRecord;
pub use writer::{Changes, State, state_id};
