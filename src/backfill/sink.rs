//! Where a backfill goes: servers or a file.

use std::ops::ControlFlow;
use std::sync::Mutex;

use anyhow::{Context, bail};

use super::file::OpenMetricsFile;
use crate::encode::{Batch, BatchEncoder, Identity};
use crate::lock;
use crate::metrics::{RUN_LABEL, Series, TimeSeries};
use crate::model::{Clock, Name, Queue, Signal};
use crate::push::client::{Client, REQUEST_BYTES};
use crate::push::{Outcome, Sender};

/// That takes about a quarter of a minute. Somebody is waiting, and can run the command again.
const RETRIES: u32 = 5;

/// A server that names its pause is expected to come back.
const RETRIES_IF_ASKED: u32 = 20;

/// A longer series is cut, so that a batch stays well below the size of a request.
const POINTS_PER_BATCH: usize = 1000;

/// What one server or file has taken.
pub struct Sent {
    pub target: String,
    pub signal: Signal,
    pub items: u64,
    pub rejected: u64,
}

/// It is locked while it sends. That keeps each series in order, and makes readers wait for a slow server.
struct ServerTarget {
    sender: Sender,
    waiting: Vec<((), Batch)>,
    waiting_bytes: usize,
    sent: Sent,
}

struct FileTarget {
    file: OpenMetricsFile,
    sent: Sent,
}

/// Adds the labels that set a backfill's series apart from those of `serve`, and from those of other runs.
pub fn as_backfilled(mut series: Series, run: Option<&Name>) -> Series {
    series.labels.push((Name::const_new("origin"), Name::const_new("backfill")));
    series.labels.extend(run.map(|label| (Name::const_new(RUN_LABEL), label.clone())));
    series
}

pub struct Sink {
    pub encoder: BatchEncoder,
    servers: Vec<(Queue, Mutex<ServerTarget>)>,
    file: Option<Mutex<FileTarget>>,
}

impl Sink {
    pub fn new(identity: &Identity, clients: Vec<Client>, file: Option<OpenMetricsFile>, clock: &Clock) -> Self {
        let encoder = BatchEncoder { queues: clients.iter().map(Client::queue).collect(), identity: identity.clone() };
        let nothing_sent = |target, signal| Sent { target, signal, items: 0, rejected: 0 };
        let server = |client: Client| {
            let queue = client.queue();
            let sent = nothing_sent(client.endpoint.to_string(), queue.signal);
            let sender = Sender::new(client, clock.clone());
            (queue, Mutex::new(ServerTarget { sender, waiting: Vec::new(), waiting_bytes: 0, sent }))
        };
        let file = file.map(|file| {
            let sent = nothing_sent(format!("metrics in {}", file.path.display()), Signal::Metrics);
            Mutex::new(FileTarget { file, sent })
        });
        Self { encoder, servers: clients.into_iter().map(server).collect(), file }
    }

    pub fn takes_metrics(&self) -> bool {
        self.file.is_some() || self.servers.iter().any(|(queue, _)| queue.signal == Signal::Metrics)
    }

    pub fn add_series(&self, all: &[TimeSeries]) -> anyhow::Result<()> {
        for time_series in all {
            let TimeSeries { series, start, points } = time_series;
            if let Some(target) = self.file.as_ref().filter(|_| !series.metric.is_genai()) {
                let mut target = lock(target);
                let samples = target.file.add(time_series, &self.encoder.identity);
                target.sent.items += samples.context("cannot write a temporary file")? as u64;
            }
            for &(queue, _) in self.servers.iter().filter(|(queue, _)| queue.takes(series.metric)) {
                for points in points.chunks(POINTS_PER_BATCH) {
                    let piece = TimeSeries { series: series.clone(), start: *start, points: points.into() };
                    self.add_batch(queue, self.encoder.time_series(queue.destination, &[piece]))?;
                }
            }
        }
        Ok(())
    }

    pub fn add_batch(&self, queue: Queue, batch: Batch) -> anyhow::Result<()> {
        let Some((_, server)) = self.servers.iter().find(|(own, _)| *own == queue) else { return Ok(()) };
        let mut server = lock(server);
        server.waiting_bytes += batch.body.len();
        server.waiting.push(((), batch));
        if server.waiting_bytes >= REQUEST_BYTES { server.flush() } else { Ok(()) }
    }

    /// Returns once the servers have taken everything so far.
    pub fn flush(&self) -> anyhow::Result<()> {
        self.servers.iter().try_for_each(|(_, server)| lock(server).flush())
    }

    pub fn finish(self) -> anyhow::Result<Vec<Sent>> {
        const NO_PANIC: &str = "a panic in a reader has spread by now";
        let mut all = Vec::new();
        for (_, server) in self.servers {
            let mut server = server.into_inner().expect(NO_PANIC);
            server.flush()?;
            all.push(server.sent);
        }
        if let Some(FileTarget { file, sent }) = self.file.map(|target| target.into_inner().expect(NO_PANIC)) {
            file.finish().with_context(|| format!("cannot write the {}", sent.target))?;
            all.push(sent);
        }
        Ok(all)
    }
}

impl ServerTarget {
    fn flush(&mut self) -> anyhow::Result<()> {
        self.waiting_bytes = 0;
        let batches = std::mem::take(&mut self.waiting);
        let mut pending = &batches[..];
        loop {
            let mut refusal = None;
            let result = self.sender.send(&mut pending, |(), batch, outcome| match outcome {
                Outcome::Accepted { rejected } => {
                    self.sent.items += u64::from(batch.items);
                    self.sent.rejected += u64::from(rejected);
                    ControlFlow::Continue(())
                }
                Outcome::Rejected { message, .. } => {
                    refusal = Some(message.to_owned());
                    ControlFlow::Break(())
                }
            });
            let target = &self.sent.target;
            let message = match (refusal, result) {
                (Some(message), _) => message,
                (None, Ok(())) => return Ok(()),
                (None, Err(retry)) => {
                    let retries = if retry.is_asked_for { RETRIES_IF_ASKED } else { RETRIES };
                    if retry.failures <= retries && !retry.is_locked_out {
                        tracing::warn!("cannot send {target}, and will try again: {}", retry.message);
                        std::thread::sleep(retry.pause);
                        continue;
                    }
                    retry.message
                }
            };
            bail!("cannot send {target}: {message}. It is safe to run this again");
        }
    }
}
