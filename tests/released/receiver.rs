//! A server for remote write and OTLP over HTTP, which decodes requests without the product's help.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::support::Point;

const REMOTE_WRITE_PATH: &str = "/api/v1/write";

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = 1)]
    timeseries: Vec<TimeSeries>,
}

#[derive(Message)]
struct TimeSeries {
    #[prost(message, repeated, tag = 1)]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    value: String,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = 1)]
    value: f64,
    #[prost(int64, tag = 2)]
    timestamp: i64,
}

/// The samples in a remote write request.
pub fn decode_points(body: &[u8]) -> Vec<Point> {
    let mut points = Vec::new();
    for series in WriteRequest::decode(body).unwrap().timeseries {
        let mut labels: BTreeMap<_, _> = series.labels.into_iter().map(|label| (label.name, label.value)).collect();
        let name = labels.remove("__name__").unwrap();
        for Sample { value, timestamp } in series.samples {
            points.push(Point { name: name.clone(), labels: labels.clone(), value, time: Some(timestamp) });
        }
    }
    points
}

pub fn string_attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match attributes.iter().find(|pair| pair.key == key)?.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(text),
        _ => None,
    }
}

struct Request {
    path: String,
    headers: BTreeMap<String, String>,
    /// Decompressed.
    body: Vec<u8>,
}

impl Request {
    /// `None` once the client has gone.
    fn read(stream: &mut impl BufRead) -> Option<Self> {
        let mut head = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = head.next()?.split(' ').nth(1)?.to_owned();
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: BTreeMap<_, _> = head.filter_map(header).collect();
        let mut sent = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut sent).ok()?;
        let mut body = Vec::new();
        match headers.get("content-encoding").map(String::as_str) {
            Some("snappy") => body = snap::raw::Decoder::new().decompress_vec(&sent).ok()?,
            Some(_) => _ = flate2::read::GzDecoder::new(&sent[..]).read_to_end(&mut body).ok()?,
            None => body = sent,
        }
        Some(Self { path, headers, body })
    }
}

/// Keeps every request, and gives each the same answer.
pub struct Receiver {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    pub fn accepting() -> Self {
        Self::answering("200 OK", "")
    }

    pub fn answering(status: &str, text: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let response = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{text}", text.len());
        let requests = receiver.requests.clone();
        let serve = move |mut stream: TcpStream| {
            let mut reader = BufReader::new(stream.try_clone().unwrap());
            while let Some(request) = Request::read(&mut reader) {
                requests.lock().unwrap().push(request);
                let _ = stream.write_all(response.as_bytes());
            }
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(stream));
            }
        });
        receiver
    }

    pub fn remote_write_url(&self) -> String {
        format!("{}{REMOTE_WRITE_PATH}", self.url)
    }

    /// The options that make `serve` push everything here, by both protocols.
    pub fn options(&self) -> [String; 3] {
        [
            format!("--remote-write.url={}", self.remote_write_url()),
            format!("--otlp.endpoint={}", self.url),
            "--push.interval=200ms".into(),
        ]
    }

    /// A header of the first request.
    pub fn header(&self, name: &str) -> Option<String> {
        self.requests.lock().unwrap().first()?.headers.get(name).cloned()
    }

    fn bodies(&self, path: &str) -> Vec<Vec<u8>> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|request| request.path == path).map(|request| request.body.clone()).collect()
    }

    /// The samples that came by remote write, in order of arrival.
    pub fn points(&self) -> Vec<Point> {
        self.bodies(REMOTE_WRITE_PATH).iter().flat_map(|body| decode_points(body)).collect()
    }

    /// The values of a project's `dsh_requests_total` that came by remote write, in order of arrival.
    pub fn request_totals(&self, project: &str) -> Vec<f64> {
        let is_wanted = |point: &Point| point.name == "dsh_requests_total" && point.labels["project"] == project;
        self.points().into_iter().filter(is_wanted).map(|point| point.value).collect()
    }

    /// The metrics that came by OTLP, in order of arrival.
    pub fn metrics(&self) -> Vec<Metric> {
        let all = ExportMetricsServiceRequest::decode(&self.bodies("/v1/metrics").concat()[..]).unwrap();
        all.resource_metrics.into_iter().flat_map(|it| it.scope_metrics).flat_map(|it| it.metrics).collect()
    }

    pub fn spans(&self) -> Vec<Span> {
        let all = ExportTraceServiceRequest::decode(&self.bodies("/v1/traces").concat()[..]).unwrap();
        all.resource_spans.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
    }

    pub fn records(&self) -> Vec<LogRecord> {
        let all = ExportLogsServiceRequest::decode(&self.bodies("/v1/logs").concat()[..]).unwrap();
        all.resource_logs.into_iter().flat_map(|it| it.scope_logs).flat_map(|it| it.log_records).collect()
    }
}
