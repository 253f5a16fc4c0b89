//! Why the gateway did not take a batch.

use axum::http::StatusCode;

use crate::metrics::exporter::IngestOutcome;
use crate::tail::{MAX_LINE_BYTES, ReadError};

/// The limits on a batch: as it is sent, and once it is decompressed. The second leaves room for the longest line.
pub const MAX_BODY_BYTES: usize = 4 << 20;
pub const MAX_DECODED_BYTES: u64 = MAX_LINE_BYTES as u64 + (16 << 20);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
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
    Invalid(ReadError),
    #[error("line 2: invalid JSON, or no event; no line after it has a seq either")]
    NoEvents,
    #[error("events are missing before this batch; send again from next_seq")]
    Gap { next_seq: u64 },
    #[error("the batch could not be committed; try again later")]
    Unavailable,
}

impl Refusal {
    /// The status to answer with, and the outcome to count it under.
    pub fn status_and_outcome(&self) -> (StatusCode, IngestOutcome) {
        match self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, IngestOutcome::Unauthorized),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, IngestOutcome::TooLarge),
            Self::Encoding => (StatusCode::UNSUPPORTED_MEDIA_TYPE, IngestOutcome::Invalid),
            Self::Timeout => (StatusCode::REQUEST_TIMEOUT, IngestOutcome::Timeout),
            Self::TooFast => (StatusCode::TOO_MANY_REQUESTS, IngestOutcome::TooFast),
            Self::Invalid(_) | Self::NoEvents => (StatusCode::BAD_REQUEST, IngestOutcome::Invalid),
            Self::Gap { .. } => (StatusCode::CONFLICT, IngestOutcome::Gap),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, IngestOutcome::Unavailable),
        }
    }
}
