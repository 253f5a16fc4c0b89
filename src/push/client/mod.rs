//! Sends one request of remote write, OTLP/HTTP or OTLP/gRPC, and says what came of it.

mod answer;
mod connect;
mod endpoint;
mod retry;

use std::io::Write;
use std::sync::LazyLock;

use anyhow::Context;
use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, Full, Limited};
use hyper::Request;
use hyper::header::{HeaderMap, HeaderValue};
use tokio::runtime::Handle;

pub use answer::{Answer, Refusal};
pub use connect::TlsFiles;
pub use endpoint::{Credentials, Endpoint, Protocol, Secret, pairs, parse_headers, parse_url};
pub use retry::Backoff;

use crate::encode::identity::Identity;
use crate::encode::otlp;
use crate::metrics::truncated;
use crate::push::packing;
use crate::storage::Lane;
use crate::text::printable;

/// Parcels are joined until a request has this many bytes. gRPC servers take 4 MiB unless told otherwise.
pub const REQUEST_BYTES: usize = 1 << 20;

const MAX_RESPONSE_BYTES: usize = 4 << 20;
const MAX_MESSAGE_CHARS: usize = 300;

/// Connections live on a thread of their own, so that they notice being closed while nothing is sent.
static NETWORK: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can start");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

pub struct Client {
    pub endpoint: Endpoint,
    identity: Identity,
    transport: connect::Transport,
}

impl Client {
    /// Fails if a file that the endpoint names cannot be used.
    pub fn new(endpoint: Endpoint, identity: Identity) -> anyhow::Result<Self> {
        endpoint.credentials.headers()?;
        Ok(Self { transport: connect::transport(&endpoint)?, endpoint, identity })
    }

    pub fn lane(&self) -> Lane {
        self.endpoint.lane
    }

    /// Sends the joined bodies of some parcels, once.
    pub fn send(&self, body: &[u8]) -> Answer {
        let headers = match self.endpoint.credentials.headers() {
            Ok(headers) => headers,
            Err(error) => return Answer::Later { message: format!("{error:#}"), after: None },
        };
        let exchange = async {
            let exchange = tokio::time::timeout(self.endpoint.timeout, self.exchange(headers.clone(), body));
            exchange.await.ok().with_context(|| format!("no answer within {:?}", self.endpoint.timeout))?
        };
        let mut answer = NETWORK
            .block_on(exchange)
            .unwrap_or_else(|error| Answer::Later { message: format!("{error:#}"), after: None });
        let (Answer::Accepted { message, .. } | Answer::Later { message, .. } | Answer::Refused { message, .. }) =
            &mut answer;
        *message = self.fit_to_log(message, &headers) + self.endpoint.advice(message);
        answer
    }

    async fn exchange(&self, mut headers: HeaderMap, body: &[u8]) -> anyhow::Result<Answer> {
        for (name, value) in self.endpoint.own_headers() {
            headers.insert(name, HeaderValue::from_static(value));
        }
        let mut request = Request::post(&self.endpoint.url).body(Full::from(self.encode(body)?))?;
        *request.headers_mut() = headers;
        let (head, body) = (self.transport)(request).await?.into_parts();
        // An answer that is too long or breaks off has still given its status, unless that comes last, as in gRPC.
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await.unwrap_or_default();
        let mut headers = head.headers;
        headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(Answer::of(self.endpoint.protocol, head.status, &headers, &body.to_bytes()))
    }

    fn encode(&self, body: &[u8]) -> std::io::Result<Vec<u8>> {
        let Endpoint { protocol, gzip, lane, .. } = self.endpoint;
        if protocol == Protocol::RemoteWrite {
            return Ok(packing::snappy(body));
        }
        let mut message = otlp::request(lane.signal, &self.identity, self.endpoint.url.path(), body);
        if gzip {
            let mut compressor = GzEncoder::new(Vec::new(), Compression::fast());
            compressor.write_all(&message)?;
            message = compressor.finish()?;
        }
        if protocol == Protocol::Grpc {
            message = [&[gzip.into()], &(message.len() as u32).to_be_bytes()[..], &message].concat();
        }
        Ok(message)
    }

    /// A server may quote the request, secrets included, and may say anything at any length.
    fn fit_to_log(&self, message: &str, headers: &HeaderMap) -> String {
        let secrets = self.endpoint.secrets(headers);
        let message = secrets.iter().fold(message.to_owned(), |message, secret| message.replace(secret, "<secret>"));
        let words: Vec<_> = truncated(&message, MAX_MESSAGE_CHARS).split_whitespace().collect();
        printable(&words.join(" ")).into_owned()
    }
}
