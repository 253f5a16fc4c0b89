//! Where a backfill goes: servers, a file, or both.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, bail};

use super::file::OpenMetricsFile;
use crate::encode::{Batch, BatchEncoder};
use crate::lock;
use crate::metrics::TimeSeries;
use crate::model::{Clock, Queue, Signal};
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

/// Is called whenever a server has taken some of a signal.
type OnArrival<'a> = dyn Fn(Signal) -> anyhow::Result<()> + Send + Sync + 'a;

pub struct Sink<'a> {
    pub encoder: BatchEncoder,
    servers: Vec<(Queue, Mutex<ServerTarget>)>,
    file: Option<Mutex<FileTarget>>,
    on_arrival: &'a OnArrival<'a>,
}

impl<'a> Sink<'a> {
    pub fn new(
        encoder: BatchEncoder,
        clients: Vec<Client>,
        path: Option<PathBuf>,
        clock: &Clock,
        on_arrival: &'a OnArrival<'a>,
    ) -> anyhow::Result<Self> {
        let nothing_sent = |target, signal| Sent { target, signal, items: 0, rejected: 0 };
        let server = |client: Client| {
            let queue = client.queue();
            let sent = nothing_sent(client.endpoint.to_string(), queue.signal);
            let sender = Sender::new(client, clock.clone());
            (queue, Mutex::new(ServerTarget { sender, waiting: Vec::new(), waiting_bytes: 0, sent }))
        };
        let file = |path: PathBuf| {
            let file = OpenMetricsFile::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
            let sent = nothing_sent(format!("metrics in {}", path.display()), Signal::Metrics);
            anyhow::Ok(Mutex::new(FileTarget { file, sent }))
        };
        Ok(Self {
            encoder,
            servers: clients.into_iter().map(server).collect(),
            file: path.map(file).transpose()?,
            on_arrival,
        })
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
        if server.waiting_bytes >= REQUEST_BYTES { server.flush(self.on_arrival) } else { Ok(()) }
    }

    pub fn finish(self) -> anyhow::Result<Vec<Sent>> {
        const NO_PANIC: &str = "a panic in a reader has spread by now";
        let mut all = Vec::new();
        for (_, server) in self.servers {
            let mut server = server.into_inner().expect(NO_PANIC);
            server.flush(self.on_arrival)?;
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
    fn flush(&mut self, on_arrival: &OnArrival) -> anyhow::Result<()> {
        self.waiting_bytes = 0;
        let batches = std::mem::take(&mut self.waiting);
        let mut pending = &batches[..];
        loop {
            let items_before = self.sent.items;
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
            if self.sent.items > items_before {
                on_arrival(self.sent.signal)?;
            }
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
