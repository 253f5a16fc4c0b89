//! The ids of traces and spans. They are hashes of what an upgrade or a copy of a log keeps, so a span that is sent
//! twice is the same span.

use opentelemetry_proto::tonic::logs::v1::ScopeLogs;
use opentelemetry_proto::tonic::trace::v1::ScopeSpans;
use prost::Message;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::fold::{Fact, Switch};
use crate::model::{Millis, Name};
use crate::storage::{Launch, Parcel, Signal, Subagent};

/// Longer chains of delegation than this can only be loops.
const MAX_DEPTH: usize = 64;

/// The ids within one session.
pub struct Ids(u128);

impl Ids {
    pub fn of((id, created_at): &(Name, Millis)) -> Self {
        Self(xxh3_128_with_seed(id.as_bytes(), *created_at as u64))
    }

    pub fn trace(&self, turn: u32) -> Vec<u8> {
        xxh3_128_with_seed(&self.0.to_le_bytes(), turn.into()).to_be_bytes().into()
    }

    fn span(&self, kind: &str, place: [u64; 2]) -> Vec<u8> {
        let key = [&self.0.to_le_bytes(), kind.as_bytes(), &place[0].to_le_bytes()].concat();
        xxh3_64_with_seed(&key, place[1]).to_be_bytes().into()
    }

    pub fn turn(&self, turn: u32) -> Vec<u8> {
        self.span("turn", [turn.into(), 0])
    }

    pub fn tool_call(&self, turn: u32, number: u32) -> Vec<u8> {
        self.span("tool call", [turn.into(), number.into()])
    }

    pub fn switch(&self, switch: &Switch) -> Vec<u8> {
        self.span(&format!("switch {} {}", switch.from.provider, switch.from.model), [switch.at as u64, 0])
    }

    /// A log that was cut back reuses ordinals, but not their times.
    pub fn fact(&self, fact: &Fact) -> Vec<u8> {
        self.span("fact", [fact.ordinal << 8 | fact.what.kind() as u64, fact.first_sign as u64])
    }
}

/// Where a subagent's turns hang: under the call that launched it, in the trace of the topmost session.
pub struct Graft {
    trace: Vec<u8>,
    call: Vec<u8>,
    /// Whether every launch up to the topmost session is known.
    pub is_rooted: bool,
}

impl Graft {
    /// `None` while the subagent's own launch is unknown.
    pub fn find<E>(
        subagent: &Subagent,
        mut launch_of: impl FnMut(&Subagent) -> Result<Option<Launch>, E>,
    ) -> Result<Option<Self>, E> {
        let Some(mut launch) = launch_of(subagent)? else { return Ok(None) };
        let call = Ids::of(&launch.session).tool_call(launch.turn, launch.call);
        for _ in 0..MAX_DEPTH {
            let Some(above) = launch.origin.as_ref().map(&mut launch_of).transpose()?.flatten() else { break };
            launch = above;
        }
        Ok(Some(Self { trace: Ids::of(&launch.session).trace(launch.turn), call, is_rooted: launch.origin.is_none() }))
    }

    /// Moves a parcel's spans or log records here.
    pub fn apply(&self, signal: Signal, parcel: &mut Parcel) -> Result<(), prost::DecodeError> {
        parcel.body = if signal == Signal::Traces {
            let mut scope = ScopeSpans::decode(&parcel.body[..])?;
            for span in &mut scope.spans {
                span.trace_id.clone_from(&self.trace);
                if span.parent_span_id.is_empty() {
                    span.parent_span_id.clone_from(&self.call);
                }
            }
            scope.encode_to_vec()
        } else {
            let mut scope = ScopeLogs::decode(&parcel.body[..])?;
            scope.log_records.iter_mut().for_each(|record| record.trace_id.clone_from(&self.trace));
            scope.encode_to_vec()
        };
        Ok(())
    }
}
