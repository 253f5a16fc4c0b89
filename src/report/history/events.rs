//! What changed a context, besides the conversation itself.

use serde::Serialize;

use crate::model::{Compaction, CompactionOutcome, ContextEvent, Fact, FactKind, Millis, Name, Trigger};

/// One event in a session's context.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct EventRow {
    pub seq: u64,
    pub time: Millis,
    /// The request that it came before, which may be yet to come.
    pub request: u64,
    /// By how much it changed the context.
    pub tokens: i64,
    #[serde(flatten)]
    pub change: Change,
}

/// The kinds of [`EventRow`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    Cut { by: ContextEvent, trigger: Option<Trigger> },
    FailedCompaction { outcome: CompactionOutcome },
    Injection { producer: Name },
    ModelSwitch { from: Name, to: Name },
}

/// Adds what this fact says to `events`. `request` is the number of the next request.
pub fn add(events: &mut Vec<EventRow>, fact: &Fact, request: u64) {
    let (change, tokens) = match &fact.kind {
        FactKind::Cut(cut) => (Change::Cut { by: cut.by, trigger: None }, cut.growth()),
        FactKind::Injection { from, tokens } => (Change::Injection { producer: from.producer.clone() }, *tokens as i64),
        FactKind::ModelSwitch(switch) => {
            (Change::ModelSwitch { from: switch.from.model.clone(), to: fact.route.model.clone() }, 0)
        }
        FactKind::Compaction(Compaction { outcome: CompactionOutcome::Completed, trigger: cause, .. }) => {
            if let Some(EventRow { change: Change::Cut { by: ContextEvent::Compaction, trigger }, .. }) =
                events.last_mut()
            {
                trigger.get_or_insert(*cause);
            }
            return;
        }
        FactKind::Compaction(compaction) => (Change::FailedCompaction { outcome: compaction.outcome }, 0),
        FactKind::Request(request) => {
            for message in &request.new_messages {
                let first = events.partition_point(|event| event.seq < message.seq);
                let mut at_its_seq = events[first..].iter_mut().take_while(|event| event.seq == message.seq);
                if let Some(event) = at_its_seq.find(|event| matches!(event.change, Change::Injection { .. })) {
                    event.tokens = message.tokens as i64;
                }
            }
            return;
        }
        _ => return,
    };
    events.push(EventRow { seq: fact.seq, time: fact.time, request, tokens, change });
}
