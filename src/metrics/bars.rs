//! The samples of one request.

use super::catalog::{REQUEST_CONTEXT, REQUEST_EVENT, REQUEST_NUMBER, REQUEST_PROMPT, REQUEST_TURN};
use super::{Metric, Sample, Series};
use crate::event::Millis;
use crate::fold::{Composition, ContextEvent, Fact, What};

/// One bar of a session's history.
#[derive(Debug, Clone, PartialEq)]
pub struct Bar {
    /// Later than that of every earlier bar of the session.
    pub time: Millis,
    number: u64,
    turn: u32,
    context: Composition,
    prompt: Option<u64>,
    events: Vec<(ContextEvent, u64)>,
}

impl Bar {
    /// The bar of a fact that is a request.
    pub fn of(fact: &Fact) -> Option<Self> {
        let What::Request(request) = &fact.what else { return None };
        Some(Self {
            time: request.sample_time,
            number: fact.ordinal,
            turn: request.step.turn,
            context: request.context,
            prompt: request.usage.map(|usage| usage.prompt()),
            events: request.events().collect(),
        })
    }

    pub fn samples(&self, session: &str) -> Vec<Sample> {
        let sample = |metric: &'static Metric, label: &str, value: u64| Sample {
            time: Some(self.time),
            ..Series::own(metric, &[session, label]).with(value as f64)
        };
        let context = self.context.iter().map(|(category, tokens)| sample(&REQUEST_CONTEXT, category.name(), tokens));
        context
            .chain([sample(&REQUEST_NUMBER, "", self.number), sample(&REQUEST_TURN, "", self.turn.into())])
            .chain(self.prompt.map(|tokens| sample(&REQUEST_PROMPT, "", tokens)))
            .chain(self.events.iter().map(|(event, tokens)| sample(&REQUEST_EVENT, event.name(), *tokens)))
            .collect()
    }
}
