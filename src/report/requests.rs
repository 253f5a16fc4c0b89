//! One row for each request.

use std::io::{self, Write};

use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};

use super::table::{self, Cell, Column, Screen};
use super::{bar, format};
use crate::agent::dsh::{Millis, Name, Usage};
use crate::fold::{CacheBreak, Composition, ContextEvent, Fact, What};
use crate::price::Prices;
use crate::summary::Summary;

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
    pub context: Composition,
    pub usage: Option<Usage>,
    /// The provider's count of the prompt minus the estimate.
    pub estimate_gap: Option<i64>,
    pub cost_usd: Option<f64>,
    pub latency_ms: Option<u64>,
    #[serde(serialize_with = "as_map")]
    pub events: Vec<(ContextEvent, u64)>,
    pub cache_break: Option<CacheBreak>,
}

fn as_map<S: Serializer>(events: &[(ContextEvent, u64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(events.iter().copied())
}

impl RequestRow {
    /// The row of a fact that is a request.
    pub fn of(fact: &Fact, prices: &Prices) -> Option<Self> {
        let What::Request(request) = &fact.what else { return None };
        Some(Self {
            request: fact.ordinal,
            turn: request.step.turn,
            step: request.step.step,
            time: fact.time,
            provider: fact.route.provider.clone(),
            model: fact.route.model.clone(),
            window: request.window,
            context: request.context,
            usage: request.usage,
            estimate_gap: request.usage.map(|usage| request.context.gap_to(usage.prompt())),
            cost_usd: request.usage.and_then(|usage| fact.cost(&usage, prices)),
            latency_ms: request.started.map(|started| fact.since(started)),
            events: ContextEvent::among(request.events).collect(),
            cache_break: request.cache_break,
        })
    }

    /// The estimate or the provider's count, whichever is larger.
    pub fn size(&self) -> u64 {
        self.context.total().max(self.usage.map_or(0, |usage| usage.prompt()))
    }

    /// What changed the context before this request, in a few words.
    fn remarks(&self) -> String {
        let events = self.events.iter().map(|&(event, tokens)| match event {
            ContextEvent::Injection => format!("injection +{}", format::tokens(tokens)),
            ContextEvent::ModelSwitch => format!("switch to {}", self.model),
            cut => format!("✂ {} -{}", cut.name(), format::tokens(tokens)),
        });
        let cache_break = self.cache_break.map(|lost| format!("cache break ({})", lost.cause.name()));
        events.chain(cache_break).collect::<Vec<_>>().join(", ")
    }
}

/// Writes one session's requests, with bars on the scale of its largest.
pub fn request_table(
    out: &mut impl Write,
    session: &Summary,
    requests: &[RequestRow],
    screen: Screen,
) -> io::Result<()> {
    let bar_width = bar::width(screen) + 4;
    let (largest, zone) = (requests.iter().map(RequestRow::size).max(), TimeZone::system());
    let row = |request: &RequestRow| -> [Cell; 9] {
        [
            request.request.to_string().into(),
            request.turn.to_string().into(),
            format::time(request.time, &zone, "%m-%d %H:%M:%S").into(),
            bar::stacked(&request.context, request.estimate_gap.unwrap_or(0), largest, bar_width, screen),
            format::tokens(request.context.total()).into(),
            format::known_tokens(request.usage.map(|usage| usage.prompt())).into(),
            request
                .usage
                .map_or(format::UNKNOWN.into(), |usage| format::percent(usage.cache_read, usage.prompt()))
                .into(),
            request.cost_usd.map_or(format::UNKNOWN.into(), |cost| format!("${cost:.4}")).into(),
            request.remarks().into(),
        ]
    };
    let columns = [
        Column::number("#", 0),
        Column::number("TURN", 3),
        Column::text("TIME", 4),
        Column::text("CONTEXT", 0),
        Column::number("ESTIMATE", 0),
        Column::number("PROVIDER", 0),
        Column::number("CACHED", 2),
        Column::number("COST", 1),
        Column::rest("BEFORE IT"),
    ];
    writeln!(out, "{}", Cell::from(format!("{} in {}", session.session, session.project)).text)?;
    table::write(out, screen, columns, &requests.iter().map(row).collect::<Vec<_>>())?;
    writeln!(out, "{}", bar::legend(screen))
}
