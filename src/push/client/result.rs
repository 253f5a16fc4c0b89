//! The outcome of one request, in the same terms for all protocols.

use std::time::Duration;

/// The outcome of one request. Each message is safe to log.
#[derive(Debug, Clone, PartialEq)]
pub enum SendResult {
    /// The server stored the request, except for `rejected` items. If it rejected none, a message is a warning.
    Accepted { rejected: u32, message: String },
    /// The same request should be sent again.
    Retryable {
        message: String,
        /// The pause that the server asked for.
        after: Option<Duration>,
        /// The server answered 500. Prometheus 2 gives that answer to old samples, however often they are sent.
        is_server_error: bool,
    },
    /// The same request would fail again.
    Permanent { message: String, cause: Rejection },
}

impl SendResult {
    /// A failure that came with no status from the server, such as a timeout.
    pub fn retryable(message: String) -> Self {
        Self::Retryable { message, after: None, is_server_error: false }
    }
}

/// Why a request was rejected. The status and the samples' times decide this, never the wording of the response.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rejection {
    TooLarge,
    TooOld,
    InTheFuture,
    /// The data has another fault, such as a sample that is out of order. Some servers keep the valid part.
    Invalid,
    /// The server did not look at the data, for example because the password or the path is wrong.
    NotAdmitted,
}

impl Rejection {
    /// What the user can change. The text is meant to be appended to the server's message.
    pub fn advice(self) -> &'static str {
        match self {
            Self::TooOld => {
                ". To take old samples, Prometheus needs storage.tsdb.out_of_order_time_window in its configuration, \
                 Mimir the limit out_of_order_time_window, and Thanos --tsdb.out-of-order.time-window"
            }
            Self::InTheFuture => ". Check the clocks of this host and the server",
            Self::NotAdmitted => ". Check the credentials, the URL, and that the server takes this signal",
            Self::TooLarge | Self::Invalid => "",
        }
    }
}
