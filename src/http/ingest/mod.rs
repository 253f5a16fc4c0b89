//! The gateway: takes sessions that the harness plugin sends, and folds them as it would their logs.
//!
//! `docs/gateway.md` describes the protocol.

mod allowance;
mod endpoint;
mod sessions;
mod tokens;

use axum::http::StatusCode;

pub use endpoint::{PATH, router};
pub use tokens::Tokens;

/// The label that names who sent a session, if its token has a name.
pub const SENDER_LABEL: &str = "sender";

/// The limits on a batch: as it is sent, and once it is decompressed. The second leaves room for the longest line.
const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_DECODED_BYTES: u64 = crate::tail::MAX_LINE_BYTES as u64 + (16 << 20);

/// Why a batch was not taken.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the bearer token is missing or unknown")]
    Unauthorized,
    #[error("a batch may have {} MiB, and {} MiB once decompressed", MAX_BODY_BYTES >> 20, MAX_DECODED_BYTES >> 20)]
    TooLarge,
    #[error("the content encoding must be gzip or none")]
    Encoding,
    #[error("the body did not arrive in time")]
    Timeout,
    #[error("too much is being sent; try again later")]
    TooFast,
    #[error("{0}")]
    Invalid(crate::tail::Problem),
    #[error("events are missing before this batch; send again from next_seq")]
    Gap { next_seq: u64 },
    #[error("the batch could not be committed; try again later")]
    Unavailable,
}

impl Refusal {
    /// The status to answer with, and the `outcome` to count it under.
    fn kind(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::Encoding => (StatusCode::UNSUPPORTED_MEDIA_TYPE, "invalid"),
            Self::Timeout => (StatusCode::REQUEST_TIMEOUT, "timeout"),
            Self::TooFast => (StatusCode::TOO_MANY_REQUESTS, "too_fast"),
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid"),
            Self::Gap { .. } => (StatusCode::CONFLICT, "gap"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }
}
