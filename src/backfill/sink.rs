//! Where a backfill goes: servers, a file, or both.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, bail};

use super::period::Note;
use crate::encode::openmetrics::Families;
use crate::lock;
use crate::metrics::{Track, genai};
use crate::push::client::{Backoff, Client, REQUEST_BYTES, Rejection, SendResult};
use crate::push::packing::Packer;
use crate::storage::{Lane, Parcel, Signal};

/// That is about a quarter of a minute. Somebody is waiting, and can run it again.
const RETRIES: u32 = 5;

/// A longer track is cut, so that a parcel stays well below the size of a request.
const POINTS_PER_PARCEL: usize = 1000;

/// What one server or file has taken.
pub struct Sent {
    pub target: String,
    pub signal: Signal,
    pub items: u64,
    pub rejected: u64,
}

/// It is locked while it sends, which keeps each series in order and makes readers wait for a slow server.
struct Outlet {
    client: Client,
    waiting: Vec<Parcel>,
    bytes: usize,
    note: Option<Note>,
    sent: Sent,
}

struct Output {
    file: File,
    families: Families,
    sent: Sent,
}

pub struct Sink {
    pub packer: Packer,
    outlets: Vec<(Lane, Mutex<Outlet>)>,
    output: Option<Mutex<Output>>,
}

impl Sink {
    pub fn new(packer: Packer, clients: Vec<Client>, path: Option<PathBuf>) -> anyhow::Result<Self> {
        let sent = |target, signal| Sent { target, signal, items: 0, rejected: 0 };
        let outlet = |client: Client| {
            let (lane, sent) = (client.lane(), sent(client.endpoint.to_string(), client.lane().signal));
            (lane, Mutex::new(Outlet { client, waiting: Vec::new(), bytes: 0, note: None, sent }))
        };
        let output = |path: PathBuf| {
            let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
            let sent = sent(format!("metrics in {}", path.display()), Signal::Metrics);
            anyhow::Ok(Mutex::new(Output { file, families: Families::default(), sent }))
        };
        Ok(Self { packer, outlets: clients.into_iter().map(outlet).collect(), output: path.map(output).transpose()? })
    }

    /// Has the note written as soon as the first server for metrics takes any.
    pub fn note_on_arrival(&self, note: Option<Note>) {
        if let Some((_, outlet)) = self.outlets.iter().find(|(lane, _)| lane.signal == Signal::Metrics) {
            lock(outlet).note = note;
        }
    }

    pub fn add_tracks(&self, tracks: &[Track]) -> anyhow::Result<()> {
        for track in tracks {
            if let Some(output) = self.output.as_ref().filter(|_| !genai::has(track.series.metric)) {
                let mut output = lock(output);
                let added =
                    output.families.add(track, &self.packer.identity).context("cannot write a temporary file")?;
                output.sent.items += added as u64;
            }
            let takes = |lane: &Lane| lane.signal == Signal::Metrics && lane.destination.takes(track.series.metric);
            for lane in self.outlets.iter().map(|(lane, _)| *lane).filter(takes) {
                for points in track.points.chunks(POINTS_PER_PARCEL) {
                    let piece = Track { series: track.series.clone(), start: track.start, points: points.into() };
                    self.add_parcel(lane, &self.packer.pack_tracks(lane.destination, &[piece]))?;
                }
            }
        }
        Ok(())
    }

    pub fn add_parcel(&self, lane: Lane, parcel: &Parcel) -> anyhow::Result<()> {
        for (_, outlet) in self.outlets.iter().filter(|(own, _)| *own == lane) {
            let mut outlet = lock(outlet);
            outlet.waiting.push(parcel.clone());
            outlet.bytes += parcel.body.len();
            outlet.sent.items += u64::from(parcel.items);
            if outlet.bytes >= REQUEST_BYTES {
                outlet.flush()?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> anyhow::Result<Vec<Sent>> {
        let mut all = Vec::new();
        for (_, outlet) in self.outlets {
            let mut outlet = outlet.into_inner().expect("a panic in a reader has spread by now");
            outlet.flush()?;
            all.push(outlet.sent);
        }
        if let Some(Output { mut file, families, sent }) = self.output.and_then(|output| output.into_inner().ok()) {
            families.write(&mut file).with_context(|| format!("cannot write the {}", sent.target))?;
            all.push(sent);
        }
        Ok(all)
    }
}

impl Outlet {
    fn flush(&mut self) -> anyhow::Result<()> {
        self.bytes = 0;
        let bodies = std::mem::take(&mut self.waiting);
        if bodies.is_empty() { Ok(()) } else { self.send(&bodies) }
    }

    fn send(&mut self, bodies: &[Parcel]) -> anyhow::Result<()> {
        let body = bodies.iter().map(|parcel| &parcel.body[..]).collect::<Vec<_>>().concat();
        let times = || bodies.iter().map(|parcel| parcel.time);
        let times = times().min().zip(times().max()).map(|(first, last)| first..=last);
        let mut backoff = Backoff::default();
        loop {
            let target = &self.sent.target;
            match self.client.send(&body, times.clone(), crate::now()) {
                SendResult::Accepted { rejected, message } => {
                    if rejected > 0 && self.sent.rejected == 0 {
                        tracing::error!("sending {target}: the server rejects some items: {message}");
                    }
                    self.sent.rejected += u64::from(rejected);
                    return self.note.take().map_or(Ok(()), Note::write);
                }
                SendResult::Retryable { message, after, .. }
                    if backoff.failures < RETRIES || after.is_some() && backoff.failures < 4 * RETRIES =>
                {
                    tracing::warn!("cannot send {target}, and will try again: {message}");
                    std::thread::sleep(backoff.pause(after));
                }
                SendResult::Retryable { message, .. } => {
                    bail!("cannot send {target}: {message}. It is safe to run this again")
                }
                SendResult::Permanent { cause: Rejection::TooLarge, .. } if bodies.len() > 1 => {
                    return bodies.chunks(bodies.len().div_ceil(2)).try_for_each(|half| self.send(half));
                }
                SendResult::Permanent { message, cause } => {
                    bail!("cannot send {target}: {message}{}. It is safe to run this again", cause.advice())
                }
            }
        }
    }
}
