//! A server for all three protocols, which keeps what it accepts.

use std::convert::Infallible;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use dsh_exporter::WriteRequest;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::{HeaderMap, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    /// Decompressed.
    pub body: Vec<u8>,
    pub at: Instant,
}

impl Request {
    pub fn holds(&self, text: &str) -> bool {
        memchr::memmem::find(&self.body, text.as_bytes()).is_some()
    }

    pub fn points(&self) -> Vec<Point> {
        let all = WriteRequest::decode(&self.body[..]).unwrap().timeseries.into_iter();
        all.flat_map(|series| {
            assert!(series.labels.is_sorted_by(|a, b| a.name < b.name), "{:?}", series.labels);
            let labels: Value = series.labels.into_iter().map(|label| (label.name, label.value)).collect();
            series.samples.into_iter().map(move |it| Point {
                labels: labels.clone(),
                time: it.timestamp,
                value: it.value,
            })
        })
        .collect()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Point {
    pub labels: Value,
    pub time: i64,
    pub value: f64,
}

/// `None` never answers.
pub type Reply = Option<Response<Full<Bytes>>>;

pub fn reply(status: u16, body: &str) -> Reply {
    Response::builder().status(status).header("grpc-status", "0").body(body.to_owned().into()).ok()
}

type Rule = Box<dyn FnMut(&Request) -> Reply + Send>;

struct Shared {
    rule: Rule,
    requests: Vec<(Request, bool)>,
}

pub struct Receiver {
    pub url: String,
    shared: Arc<Mutex<Shared>>,
}

impl Receiver {
    pub fn new() -> Self {
        Self::with(false, None)
    }

    pub fn with(is_grpc: bool, tls: Option<TlsAcceptor>) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        listener.set_nonblocking(true).unwrap();
        let shared = Arc::new(Mutex::new(Shared { rule: Box::new(|_| reply(200, "")), requests: Vec::new() }));
        let receiver = Self { url, shared: shared.clone() };
        let accept = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                match &tls {
                    None => drop(tokio::spawn(serve(socket, is_grpc, shared.clone()))),
                    Some(tls) => {
                        drop(tls.accept(socket).await.map(|it| tokio::spawn(serve(it, is_grpc, shared.clone()))))
                    }
                }
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(accept)
        });
        receiver
    }

    pub fn answer(&self, rule: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.shared.lock().unwrap().rule = Box::new(rule);
    }

    pub fn all(&self) -> Vec<Request> {
        self.shared.lock().unwrap().requests.iter().map(|(request, _)| request.clone()).collect()
    }

    fn accepted(&self, path: &str) -> Vec<Request> {
        let requests = self.shared.lock().unwrap().requests.clone().into_iter();
        requests.filter(|(request, accepted)| *accepted && request.path.contains(path)).map(|(it, _)| it).collect()
    }

    /// The samples of a metric that came by remote write, in order of arrival.
    pub fn points(&self, metric: &str) -> Vec<Point> {
        let requests = self.accepted("").into_iter().filter(|request| request.holds(metric));
        requests.flat_map(|request| request.points()).filter(|point| point.labels["__name__"] == metric).collect()
    }

    pub fn values(&self, metric: &str) -> Vec<f64> {
        self.points(metric).iter().map(|point| point.value).collect()
    }

    pub fn spans(&self) -> Vec<Span> {
        let requests =
            self.accepted("trace").into_iter().map(|it| ExportTraceServiceRequest::decode(&it.body[..]).unwrap());
        requests.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
    }

    pub fn records(&self) -> Vec<LogRecord> {
        let requests =
            self.accepted("logs").into_iter().map(|it| ExportLogsServiceRequest::decode(&it.body[..]).unwrap());
        requests.flat_map(|it| it.resource_logs).flat_map(|it| it.scope_logs).flat_map(|it| it.log_records).collect()
    }
}

pub fn attribute(attributes: &[KeyValue], key: &str) -> Value {
    match attributes.iter().find(|pair| pair.key == key).and_then(|pair| pair.value.clone()?.value) {
        Some(Any::StringValue(text)) => json!(text),
        Some(Any::IntValue(number)) => json!(number),
        Some(Any::BoolValue(flag)) => json!(flag),
        other => json!(other.map(|other| format!("{other:?}"))),
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    is_grpc: bool,
    shared: Arc<Mutex<Shared>>,
) {
    let service = hyper::service::service_fn(move |request| take(request, shared.clone()));
    let _ = match is_grpc {
        true => http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service).await,
        false => http1::Builder::new().serve_connection(TokioIo::new(socket), service).await,
    };
}

async fn take(
    request: hyper::Request<Incoming>,
    shared: Arc<Mutex<Shared>>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let Ok(body) = body.collect().await.map(|body| body.to_bytes()) else { return std::future::pending().await };
    let sent = if head.headers["content-type"] == "application/grpc" { &body[5..] } else { &body[..] };
    let mut body = Vec::new();
    match head.headers.get("content-encoding").or(head.headers.get("grpc-encoding")).map(|it| it.to_str().unwrap()) {
        Some("snappy") => body = snap::raw::Decoder::new().decompress_vec(sent).unwrap(),
        Some(_) => _ = flate2::read::GzDecoder::new(sent).read_to_end(&mut body).unwrap(),
        None => body = sent.into(),
    }
    let request = Request { path: head.uri.path().into(), headers: head.headers, body, at: Instant::now() };
    let reply = {
        let mut shared = shared.lock().unwrap();
        let reply = (shared.rule)(&request);
        shared.requests.push((request, reply.as_ref().is_some_and(|reply| reply.status().is_success())));
        reply
    };
    match reply {
        Some(reply) => Ok(reply),
        None => std::future::pending().await,
    }
}
