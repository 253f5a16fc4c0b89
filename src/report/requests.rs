//! One row for each request.

use std::io::{self, Write};

use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};

use super::table::{self, Cell, Column, Screen};
use super::{bar, format};
use crate::model::{
    CacheBreak, Composition, ContextEvent, ContextEvents, Estimate, Fact, Millis, Name, Request, Usage,
};
use crate::price::{Cost, Currency, Prices};
use crate::session::Summary;

/// The field names are those of `scan --json --requests`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RequestRow {
    pub request: u64,
    pub turn: u32,
    pub step: u32,
    pub time: Millis,
    pub provider: Name,
    pub model: Name,
    pub window: Option<u64>,
    #[serde(rename = "context")]
    pub estimate: Composition<Estimate>,
    #[serde(rename = "measured")]
    pub tokens: Composition,
    /// The part of the provider's count of the prompt that belongs to no category.
    pub gap: Option<u64>,
    pub usage: Option<Usage>,
    /// The provider's count of the prompt minus the estimate.
    pub estimate_gap: Option<i64>,
    #[serde(flatten)]
    pub cost: Cost,
    pub latency_ms: Option<u64>,
    #[serde(serialize_with = "as_map")]
    pub events: ContextEvents,
    pub cache_break: Option<BreakRow>,
}

/// A request's cache break, and what the lost tokens cost beyond the price of a cache read.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct BreakRow {
    #[serde(flatten)]
    pub lost: CacheBreak,
    #[serde(flatten)]
    pub cost: Cost,
}

fn as_map<S: Serializer>(events: &ContextEvents, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(events.iter())
}

impl RequestRow {
    pub fn new(fact: &Fact, request: &Request, prices: &Prices) -> Self {
        Self {
            request: fact.ordinal,
            turn: request.step.turn,
            step: request.step.step,
            time: fact.time,
            provider: fact.route.provider.clone(),
            model: fact.route.model.clone(),
            window: request.window,
            estimate: request.estimate,
            tokens: request.tokens,
            usage: request.usage,
            gap: request.gap(),
            estimate_gap: request.estimate_gap(),
            cost: request.usage.map(|usage| prices.cost(fact, &usage)).unwrap_or_default(),
            latency_ms: request.latency.map(|latency| latency.as_millis() as u64),
            events: request.events,
            cache_break: request.cache_break.map(|lost| BreakRow { lost, cost: prices.cost_of_break(fact, request) }),
        }
    }

    fn size(&self) -> u64 {
        self.tokens.total() + self.gap.unwrap_or(0)
    }

    /// What changed the context before this request, in a few words.
    fn remarks(&self, currency: &Currency) -> String {
        let events = self.events.iter().map(|(event, tokens)| match event {
            ContextEvent::Injection => format!("injection +{}", format::tokens(tokens)),
            ContextEvent::ModelSwitch => format!("switch to {}", self.model),
            cut => format!("✂ {} -{}", cut.into_str(), format::tokens(tokens)),
        });
        let cache_break = self.cache_break.map(|BreakRow { lost, cost }| {
            let extra = cost.total().map(|_| format!(" {}", format::request_cost(cost, currency)));
            format!("cache break ({}, {}){}", lost.cause.into_str(), lost.miss.into_str(), extra.unwrap_or_default())
        });
        events.chain(cache_break).collect::<Vec<_>>().join(", ")
    }
}

/// Writes one session's requests, with bars on the scale of its largest.
pub fn request_table(
    out: &mut impl Write,
    session: &Summary,
    requests: &[RequestRow],
    currency: &Currency,
    screen: Screen,
) -> io::Result<()> {
    let bar_width = bar::width(screen) + 4;
    let largest = requests.iter().map(RequestRow::size).max();
    let zone = TimeZone::system();
    let row = |request: &RequestRow| -> [Cell; 9] {
        [
            request.request.to_string().into(),
            request.turn.to_string().into(),
            format::time(request.time, &zone, "%m-%d %H:%M:%S").into(),
            bar::stacked(&request.tokens, request.gap.unwrap_or(0), largest, bar_width, screen),
            format::tokens(request.size()).into(),
            format::tokens(request.estimate.total().0).into(),
            request
                .usage
                .map_or(format::UNKNOWN.into(), |usage| format::percent(usage.cache_read, usage.prompt()))
                .into(),
            format::request_cost(request.cost, currency).into(),
            request.remarks(currency).into(),
        ]
    };
    let columns = [
        Column::number("#", 0),
        Column::number("TURN", 3),
        Column::text("TIME", 4),
        Column::text("CONTEXT", 0),
        Column::number("TOKENS", 0),
        Column::number("ESTIMATE", 3),
        Column::number("CACHED", 2),
        Column::number("COST", 1),
        Column::rest("BEFORE IT"),
    ];
    writeln!(out, "{}", Cell::from(format!("{} in {}", session.key.id, session.project)).text)?;
    table::write(out, screen, columns, &requests.iter().map(row).collect::<Vec<_>>())?;
    writeln!(out, "{}", bar::legend(screen))
}
