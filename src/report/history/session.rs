//! Keeps what a session's facts say of its past: its requests, its events and all of its messages.

use std::sync::Arc;

use serde::Serialize;

use super::events::{self, EventRow};
use super::transcript::Transcript;
use crate::config::{Config, ThresholdInput};
use crate::fold::Detail;
use crate::model::{FactKind, ToolSchema};
use crate::report::requests::RequestRow;
use crate::session::{FactBatch, LogReader};

/// A request, and what only a view in depth shows of it.
#[derive(Debug, Serialize)]
pub struct PastRequest {
    #[serde(flatten)]
    pub row: RequestRow,
    pub threshold: Option<u64>,
    pub first_token_ms: Option<u64>,
    #[serde(skip)]
    pub tools: Arc<[ToolSchema]>,
}

#[derive(Debug, Default)]
pub struct History {
    pub requests: Vec<PastRequest>,
    pub events: Vec<EventRow>,
    pub transcript: Transcript,
}

impl History {
    /// A reader that gives the facts that a history needs.
    pub fn reader(config: Arc<Config>) -> LogReader {
        LogReader::new(config, Detail::Messages)
    }

    pub fn add(&mut self, batch: FactBatch, config: &Config) {
        if batch.is_first {
            *self = Self::default();
        }
        for fact in batch.facts {
            events::add(&mut self.events, &fact, self.requests.len() as u64 + 1);
            if let FactKind::Request(request) = &fact.kind {
                let threshold = config.threshold(ThresholdInput {
                    header: &batch.header,
                    route: &fact.route,
                    window: request.window,
                    max_output: request.max_output,
                });
                self.requests.push(PastRequest {
                    row: RequestRow::new(&fact, request, &config.prices),
                    threshold: threshold.map(|threshold| threshold.tokens),
                    first_token_ms: request.time_to_first_token.map(|wait| wait.as_millis() as u64),
                    tools: request.tools.clone(),
                });
            }
            self.transcript.add(fact);
        }
    }

    /// A request by its number, from 1.
    pub fn request(&self, number: u64) -> Option<&PastRequest> {
        self.requests.get(usize::try_from(number).ok()?.checked_sub(1)?)
    }
}
