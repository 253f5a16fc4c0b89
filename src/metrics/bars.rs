//! The samples of one request.

use serde::{Deserialize, Serialize};

use super::catalog::{REQUEST_CONTEXT, REQUEST_EVENT, REQUEST_NUMBER, REQUEST_PROMPT, REQUEST_TURN};
use super::{Amount, Metric, Sample, Series, Track};
use crate::fold::{Category, ContextEvent, Fact, What};
use crate::model::Millis;

/// One bar of a session's history. States hold its JSON form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    /// Later than that of every earlier bar of the session.
    pub time: Millis,
    number: u64,
    turn: u32,
    context: [u64; Category::ALL.len()],
    prompt: Option<u64>,
    events: [Option<u64>; ContextEvent::ALL.len()],
}

impl Bar {
    /// The bar of a fact that is a request.
    pub fn of(fact: &Fact) -> Option<Self> {
        let What::Request(request) = &fact.what else { return None };
        Some(Self {
            time: request.sample_time,
            number: fact.ordinal,
            turn: request.step.turn,
            context: Category::ALL.map(|category| request.context[category]),
            prompt: request.usage.map(|usage| usage.prompt()),
            events: request.events,
        })
    }

    /// Each value with its metric, the value of that metric's own label, and a column that only this pair has.
    fn values(&self) -> impl Iterator<Item = (usize, &'static Metric, &'static str, u64)> {
        let context = Category::ALL.into_iter().zip(self.context);
        let events = ContextEvent::among(self.events);
        (context.map(|(category, tokens)| (category as usize, &REQUEST_CONTEXT, category.name(), tokens)))
            .chain([(6, &REQUEST_NUMBER, "", self.number), (7, &REQUEST_TURN, "", self.turn.into())])
            .chain(self.prompt.map(|tokens| (8, &REQUEST_PROMPT, "", tokens)))
            .chain(events.map(|(event, tokens)| (9 + event as usize, &REQUEST_EVENT, event.name(), tokens)))
    }

    pub fn samples(&self, session: &str) -> Vec<Sample> {
        let sample = |(_, metric, label, value)| Sample {
            time: Some(self.time),
            ..Series::own(metric, &[session, label]).with(value as f64)
        };
        self.values().map(sample).collect()
    }

    /// The same samples for many bars of a session, by series.
    pub fn tracks(bars: &[Self], session: &str) -> Vec<Track> {
        let mut columns: [Option<Track>; 9 + ContextEvent::ALL.len()] = Default::default();
        for bar in bars {
            bar.values().for_each(|(column, metric, label, value)| {
                let series = || Series::own(metric, &[session, label]);
                let track =
                    columns[column].get_or_insert_with(|| Track { series: series(), start: 0, points: Vec::new() });
                track.points.push((bar.time, Some(Amount::of(value as f64))));
            });
        }
        columns.into_iter().flatten().collect()
    }
}
