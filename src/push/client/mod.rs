//! Sends one request of remote write, OTLP/HTTP or OTLP/gRPC, and reports the result.

mod advice;
mod backoff;
mod credentials;
mod endpoint;
mod response;
mod result;
mod transport;

use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::Context;
use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, Limited};
use hyper::header::{HeaderMap, HeaderValue};
use tokio::runtime::Handle;

pub use backoff::Backoff;
pub use credentials::{Credentials, Secret, parse_headers, parse_pairs};
pub use endpoint::{Endpoint, Protocol, TlsFiles, parse_url};
pub use response::Response;
pub use result::{Rejection, SendResult};

use crate::encode::{Identity, otlp};
use crate::model::{Millis, Queue, printable, truncated};
use response::MAX_RESPONSE_BYTES;

/// Batches are joined until a request has this many bytes. By default, gRPC servers accept 4 MiB.
pub const REQUEST_BYTES: usize = 1 << 20;

/// The most that [`Client::get`] reads.
const MAX_PAGE_BYTES: usize = 16 << 20;

const MAX_MESSAGE_CHARS: usize = 300;

/// Connections run on a thread of their own, so that an idle connection notices when the server closes it.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can start");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// A blocking client for one endpoint.
pub struct Client {
    pub endpoint: Endpoint,
    identity: Identity,
    http: reqwest::Client,
    url: reqwest::Url,
}

impl Client {
    /// Fails if the URL, or a file that the endpoint names, cannot be used.
    pub fn new(endpoint: Endpoint, identity: Identity) -> anyhow::Result<Self> {
        endpoint.credentials.read_headers()?;
        let http = transport::http_client(&endpoint)?;
        let url = endpoint.url.to_string().parse().context("the URL is not valid")?;
        Ok(Self { endpoint, identity, http, url })
    }

    pub fn queue(&self) -> Queue {
        self.endpoint.queue
    }

    /// Sends the joined bodies of some batches, without retrying.
    ///
    /// `times` are those of the first and the last sample in the body, or `None` if it is empty. If the server rejects
    /// the data, they are compared with its `Date` header, or else with `now`, to tell the cause.
    pub fn send(&self, body: &[u8], times: Option<RangeInclusive<Millis>>, now: Millis) -> SendResult {
        let headers = match self.endpoint.credentials.read_headers() {
            Ok(headers) => headers,
            Err(error) => return SendResult::retryable(format!("{error:#}")),
        };
        let timeout = self.endpoint.timeout;
        let response = RUNTIME.block_on(async {
            let response = tokio::time::timeout(timeout, self.post(headers.clone(), body)).await;
            response.ok().with_context(|| format!("no answer within {timeout:?}"))?
        });
        match response {
            Ok(response) => {
                let mut result = response.interpret(self.endpoint.protocol, times, now);
                let advice = advice::for_response(&result);
                let (SendResult::Accepted { message, .. }
                | SendResult::Retryable { message, .. }
                | SendResult::Permanent { message, .. }) = &mut result;
                *message = self.sanitize(message, &headers) + advice;
                result
            }
            Err(error) => {
                let message = format!("{error:#}");
                let advice = advice::for_transport_error(&self.endpoint, &message);
                SendResult::retryable(self.sanitize(&message, &headers) + advice)
            }
        }
    }

    /// Reads another path of the same server, with the same credentials. `None` unless the server answers with success.
    pub fn get(&self, path_and_query: &str) -> Option<String> {
        let url = self.url.join(path_and_query).ok().filter(|url| url.origin() == self.url.origin())?;
        let request = self.http.get(url).headers(self.endpoint.credentials.read_headers().ok()?);
        RUNTIME.block_on(async {
            let response = request.timeout(self.endpoint.timeout).send().await.ok()?;
            let (head, body) = hyper::Response::from(response).into_parts();
            let body = Limited::new(body, MAX_PAGE_BYTES).collect().await.ok()?.to_bytes();
            head.status.is_success().then(|| String::from_utf8_lossy(&body).into_owned())
        })
    }

    async fn post(&self, mut headers: HeaderMap, body: &[u8]) -> anyhow::Result<Response> {
        for (name, value) in self.protocol_headers() {
            headers.insert(name, HeaderValue::from_static(value));
        }
        let request = self.http.post(self.url.clone()).headers(headers).body(self.encode(body)?);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let (head, body) = hyper::Response::from(response).into_parts();
        // The HTTP status holds even if the body is too long or breaks off. A gRPC status is then missing.
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await.unwrap_or_default();
        let mut headers = head.headers;
        headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(Response { status: head.status, headers, body: body.to_bytes().into() })
    }

    fn protocol_headers(&self) -> Vec<(&'static str, &'static str)> {
        const PROTOBUF: (&str, &str) = ("content-type", "application/x-protobuf");
        const GRPC: (&str, &str) = ("content-type", "application/grpc");
        const TRAILERS: (&str, &str) = ("te", "trailers");
        match self.endpoint.protocol {
            Protocol::RemoteWrite => {
                vec![PROTOBUF, ("content-encoding", "snappy"), ("x-prometheus-remote-write-version", "0.1.0")]
            }
            Protocol::Http if self.endpoint.gzip => vec![PROTOBUF, ("content-encoding", "gzip")],
            Protocol::Http => vec![PROTOBUF],
            Protocol::Grpc if self.endpoint.gzip => vec![GRPC, TRAILERS, ("grpc-encoding", "gzip")],
            Protocol::Grpc => vec![GRPC, TRAILERS],
        }
    }

    fn encode(&self, body: &[u8]) -> std::io::Result<Vec<u8>> {
        let Endpoint { protocol, gzip, queue, .. } = self.endpoint;
        if protocol == Protocol::RemoteWrite {
            return Ok(snap::raw::Encoder::new().compress_vec(body)?);
        }
        let mut message = otlp::encode_request(queue.signal, &self.identity, self.endpoint.url.path(), body);
        if gzip {
            let mut compressor = GzEncoder::new(Vec::new(), Compression::fast());
            compressor.write_all(&message)?;
            message = compressor.finish()?;
        }
        if protocol == Protocol::Grpc {
            let length = (message.len() as u32).to_be_bytes();
            message = [&[gzip.into()], &length[..], &message].concat();
        }
        Ok(message)
    }

    /// Makes a message safe to log. A server may quote the request's secrets, and may send any text of any length.
    fn sanitize(&self, message: &str, headers: &HeaderMap) -> String {
        let message = self.endpoint.redact(message, headers);
        let words: Vec<_> = truncated(&message, MAX_MESSAGE_CHARS).split_whitespace().collect();
        printable(&words.join(" ")).into_owned()
    }
}
