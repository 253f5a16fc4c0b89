//! The ids of traces and spans. They are hashes of what an upgrade or a copy of a log keeps, so a span that is sent
//! twice is the same span.

use opentelemetry_proto::tonic::logs::v1::ScopeLogs;
use opentelemetry_proto::tonic::trace::v1::ScopeSpans;
use prost::Message;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::model::{Fact, ModelSwitch, SessionKey, Signal};
use crate::session::SubagentSpawn;

/// The ids within one session.
pub struct Ids(u128);

impl Ids {
    pub fn of(session: &SessionKey) -> Self {
        Self(xxh3_128_with_seed(session.id.as_bytes(), session.created_at as u64))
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

    pub fn switch(&self, switch: &ModelSwitch) -> Vec<u8> {
        self.span(&format!("switch {} {}", switch.from.provider, switch.from.model), [switch.time as u64, 0])
    }

    /// A log that was cut back reuses ordinals, but not their times.
    pub fn fact(&self, fact: &Fact) -> Vec<u8> {
        self.span("fact", [fact.ordinal << 8 | fact.kind.sequence().unwrap_or(0) as u64, fact.began_at as u64])
    }
}

/// Where a subagent's turns belong: under the call that started it, in the trace of the topmost session.
pub struct ParentContext {
    trace_id: Vec<u8>,
    span_id: Vec<u8>,
    /// Whether every spawn up to the topmost session is known.
    pub is_complete: bool,
}

impl ParentContext {
    /// Takes the subagent's own spawn and those above it. `None` if there are none.
    pub fn of(chain: &[SubagentSpawn]) -> Option<Self> {
        let (own, topmost) = chain.first().zip(chain.last())?;
        Some(Self {
            trace_id: Ids::of(&topmost.session).trace(topmost.turn),
            span_id: Ids::of(&own.session).tool_call(own.turn, own.call),
            is_complete: topmost.origin.is_none(),
        })
    }

    /// Moves the spans or log records in the body of a batch here.
    pub fn apply(&self, signal: Signal, body: &[u8]) -> Result<Vec<u8>, prost::DecodeError> {
        if signal == Signal::Logs {
            let mut scope = ScopeLogs::decode(body)?;
            scope.log_records.iter_mut().for_each(|record| record.trace_id.clone_from(&self.trace_id));
            return Ok(scope.encode_to_vec());
        }
        let mut scope = ScopeSpans::decode(body)?;
        for span in &mut scope.spans {
            span.trace_id.clone_from(&self.trace_id);
            if span.parent_span_id.is_empty() {
                span.parent_span_id.clone_from(&self.span_id);
            }
        }
        Ok(scope.encode_to_vec())
    }
}
