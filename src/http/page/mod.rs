//! The built-in page. It carries figures and names, never conversation text.
//!
//! Until somebody opens it, it holds no memory and runs no thread.

mod api;
mod assets;
mod guard;
mod idle_cache;
mod list;
mod open;
mod sources;

pub use api::Page;
pub use guard::Hosts;
pub use sources::Sources;
