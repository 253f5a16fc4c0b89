//! Advice for the log, chosen by the wording of an error. If a wording changes, only the advice is lost.

use super::endpoint::{Endpoint, Protocol};
use super::result::{Rejection, SendResult};

/// Advice for a request that got no response.
pub fn for_transport_error(endpoint: &Endpoint, error: &str) -> &'static str {
    if error.contains("CaUsedAsEndEntity") {
        return ". A server's own certificate can be the CA file only if it is not marked as an authority: make it \
                with `openssl req -x509 -addext basicConstraints=critical,CA:FALSE`, or sign it with a separate one";
    }
    let may_be_wrong_port = if endpoint.uses_tls() {
        error.contains("NoApplicationProtocol")
    } else {
        // Without TLS, a port of the other protocol accepts the connection and then breaks off the exchange.
        error.contains("(SendRequest)") || error.contains("(Canceled)")
    };
    match endpoint.protocol {
        Protocol::Http if may_be_wrong_port => ". If this is a gRPC port, such as 4317, use --otlp.protocol grpc",
        Protocol::Grpc if may_be_wrong_port => {
            ". If this is an HTTP port, such as 4318, use --otlp.protocol http/protobuf"
        }
        _ => "",
    }
}

/// Advice for a response that complains of old samples, where [`Rejection::advice`] would give none.
pub fn for_response(result: &SendResult) -> &'static str {
    match result {
        SendResult::Permanent { message, cause: Rejection::Invalid }
        | SendResult::Retryable { message, is_server_error: true, .. }
            if ["too old", "too-old", "out of order", "out-of-order"].iter().any(|words| message.contains(words)) =>
        {
            Rejection::TooOld.advice()
        }
        _ => "",
    }
}
