//! Encodes facts and time series as batches for each queue.

use super::identity::Identity;
use super::otlp::{self, SessionContext};
use super::remote_write;
use crate::metrics::{Descriptor, RequestSamples, TimeSeries};
use crate::model::{Destination, Fact, Header, MINUTE, Millis, Queue, Signal};
use crate::price::Prices;
use crate::session::{SessionLabels, Subagent};

/// Servers refuse a whole request for one old sample, so the requests in a batch are at most this far apart.
pub const BATCH_SPAN: Millis = 5 * MINUTE;

/// This keeps a batch to some hundred kilobytes.
const FACTS_PER_BATCH: usize = 128;

/// Encoded samples, spans or log records. The bodies of one queue's batches can be joined into one request.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Batch {
    pub items: u32,
    /// The time of the first item.
    pub time: Millis,
    /// Set while the items have yet to be moved into the trace of this subagent's parent.
    pub subagent: Option<Subagent>,
    pub body: Vec<u8>,
}

/// Knows which queues are in use, and as whom the exporter pushes.
#[derive(Debug, Clone, Default)]
pub struct BatchEncoder {
    pub queues: Vec<Queue>,
    pub identity: Identity,
}

impl Queue {
    pub fn takes(self, metric: &Descriptor) -> bool {
        self.signal == Signal::Metrics && (self.destination == Destination::Otlp || !metric.is_genai())
    }
}

impl BatchEncoder {
    pub fn takes_genai_metrics(&self) -> bool {
        self.queues.contains(&Queue { destination: Destination::Otlp, signal: Signal::Metrics })
    }

    /// Whether any queue's items belong to a trace.
    pub fn has_traces(&self) -> bool {
        self.queues.iter().any(|queue| queue.signal != Signal::Metrics)
    }

    /// The samples of the requests among these facts, under this `session` label.
    pub fn request_samples(&self, session: &str, facts: &[Fact]) -> Vec<(Queue, Batch)> {
        let mut batches = Vec::new();
        for &queue in self.queues.iter().filter(|queue| queue.signal == Signal::Metrics) {
            let requests: Vec<_> = facts.iter().filter_map(RequestSamples::of).collect();
            let close_in_time = requests.chunk_by(|a, b| a.time / BATCH_SPAN == b.time / BATCH_SPAN);
            for requests in close_in_time.flat_map(|requests| requests.chunks(FACTS_PER_BATCH)) {
                let series = RequestSamples::time_series(requests, session);
                batches.push((queue, self.time_series(queue.destination, &series)));
            }
        }
        batches
    }

    /// The spans and log records of these facts.
    pub fn traces(
        &self,
        header: &Header,
        labels: &SessionLabels,
        facts: &[Fact],
        prices: &Prices,
    ) -> Vec<(Queue, Batch)> {
        let mut batches = Vec::new();
        for &queue in &self.queues {
            let encode = match queue.signal {
                Signal::Metrics => continue,
                Signal::Traces => otlp::encode_spans,
                Signal::Logs => otlp::encode_records,
            };
            let session = SessionContext::new(header, labels, prices);
            for facts in facts.chunks(FACTS_PER_BATCH) {
                let (body, items) = encode(&session, facts);
                if items > 0 {
                    let subagent = Subagent::of(header);
                    batches.push((queue, Batch { items: items as u32, time: facts[0].time, subagent, body }));
                }
            }
        }
        batches
    }

    pub fn time_series(&self, destination: Destination, series: &[TimeSeries]) -> Batch {
        let (body, items) = match destination {
            Destination::RemoteWrite => remote_write::encode(series, &self.identity),
            Destination::Otlp => otlp::encode_metrics(series),
        };
        let time = series.iter().filter_map(|series| Some(series.points.first()?.0)).min().unwrap_or(0);
        Batch { items: items as u32, time, subagent: None, body }
    }
}
