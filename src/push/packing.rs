//! Turns facts and tracks into the parcels of each lane.

use crate::agent::dsh::{Header, Millis};
use crate::encode::identity::Identity;
use crate::encode::otlp::Narrator;
use crate::encode::{otlp, remote_write};
use crate::fold::Fact;
use crate::metrics::{Bar, Scope, Track, session_label};
use crate::price::Prices;
use crate::storage::{Destination, Lane, Parcel, Signal, Subagent};

/// Servers refuse a whole request for one old sample, so the requests in a parcel are at most this far apart.
pub const PARCEL_SPAN: Millis = 5 * 60_000;

/// This keeps a parcel to some hundred kilobytes.
const FACTS_PER_PARCEL: usize = 128;

#[derive(Debug, Clone, Default)]
pub struct Packer {
    pub lanes: Vec<Lane>,
    pub identity: Identity,
}

impl Packer {
    pub fn has_metrics_for(&self, destination: Destination) -> bool {
        self.lanes.contains(&Lane { destination, signal: Signal::Metrics })
    }

    /// Whether any lane's items belong to a trace.
    pub fn has_traces(&self) -> bool {
        self.lanes.iter().any(|lane| lane.signal != Signal::Metrics)
    }

    /// The samples of requests, the spans and the log records of these facts.
    pub fn pack(&self, header: &Header, scope: &Scope, facts: &[&Fact], prices: &Prices) -> Vec<(Lane, Parcel)> {
        let mut parcels = self.pack_traces(header, scope, facts, prices);
        for &lane in self.lanes.iter().filter(|lane| lane.signal == Signal::Metrics) {
            let session = session_label(&header.id, header.created_at);
            let bars: Vec<_> = facts.iter().filter_map(|fact| Bar::of(fact)).collect();
            let close = bars.chunk_by(|a, b| a.time / PARCEL_SPAN == b.time / PARCEL_SPAN);
            for bars in close.flat_map(|bars| bars.chunks(FACTS_PER_PARCEL)) {
                parcels.push((lane, self.pack_tracks(lane.destination, &Bar::tracks(bars, &session))));
            }
        }
        parcels
    }

    /// The spans and log records alone.
    pub fn pack_traces(&self, header: &Header, scope: &Scope, facts: &[&Fact], prices: &Prices) -> Vec<(Lane, Parcel)> {
        let mut parcels = Vec::new();
        for &lane in self.lanes.iter().filter(|lane| lane.signal != Signal::Metrics) {
            let narrator = Narrator::new(header, scope, prices);
            for facts in facts.chunks(FACTS_PER_PARCEL) {
                let (body, items) =
                    if lane.signal == Signal::Traces { narrator.spans(facts) } else { narrator.records(facts) };
                if items > 0 {
                    let subagent = Subagent::of(header);
                    parcels.push((lane, Parcel { items: items as u32, time: facts[0].time, subagent, body }));
                }
            }
        }
        parcels
    }

    pub fn pack_tracks(&self, destination: Destination, tracks: &[Track]) -> Parcel {
        let (body, items) = match destination {
            Destination::RemoteWrite => remote_write::encode(tracks, &self.identity),
            Destination::Otlp => otlp::encode_tracks(tracks),
        };
        let time = tracks.iter().filter_map(|track| Some(track.points.first()?.0)).min().unwrap_or(0);
        Parcel { items: items as u32, time, subagent: None, body }
    }
}

/// Snappy's block format.
pub fn snappy(bytes: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(bytes).expect("a parcel or request is far smaller than 4 GiB")
}

/// The parcel as the state keeps it.
pub fn compressed(parcel: Parcel) -> Parcel {
    let mut body = snappy(&parcel.body);
    body.shrink_to_fit();
    Parcel { body, ..parcel }
}

/// `None` if it is damaged.
pub fn decompressed(parcel: Parcel) -> Option<Parcel> {
    Some(Parcel { body: snap::raw::Decoder::new().decompress_vec(&parcel.body).ok()?, ..parcel })
}
