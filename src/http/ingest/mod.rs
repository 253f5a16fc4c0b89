//! The gateway: it takes the sessions that the harness plugin sends, and reads them as it would their logs.
//!
//! Its endpoint and its options are called `ingest`. `docs/gateway.md` describes the protocol.

mod endpoint;
mod rate_limiter;
mod refusal;
mod sessions;
mod tokens;

pub use endpoint::{Gateway, PATH};
pub use sessions::{Sessions, Upload};
pub use tokens::Tokens;
