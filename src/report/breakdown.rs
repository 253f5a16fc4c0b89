//! Answers "what ate my tokens?": the facts of many sessions, grouped.

use std::cmp::Reverse;
use std::io::{self, Write};

use foldhash::HashMap;
use jiff::tz::TimeZone;

use super::breaks::break_table;
use super::table::{self, Cell, Column, Screen};
use super::{bar, format};
use crate::model::{Category, DAY, Fact, FactKind, MessageSource, Name, Route, ToolOutcome};
use crate::price::{Currency, Prices};
use crate::session::Totals;

/// What to group by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Dimension {
    Tool,
    Producer,
    Model,
    Project,
    /// In UTC.
    Day,
}

/// What a tool or a producer put into contexts.
#[derive(Debug, Default)]
struct SourceTotals {
    count: u64,
    errors: u64,
    tokens: u64,
    rent_tokens: u64,
    schema_tokens: u64,
}

impl SourceTotals {
    fn sent(&self) -> u64 {
        self.rent_tokens + self.schema_tokens
    }
}

/// Sums by one [`Dimension`].
#[derive(Debug)]
pub struct Breakdown {
    by: Dimension,
    sources: HashMap<Name, SourceTotals>,
    /// By project; or by model, with its provider; or by the start of a day.
    totals: HashMap<(Name, Name, i64), Totals>,
    all_sent: u64,
}

impl Breakdown {
    pub fn new(by: Dimension) -> Self {
        Self { by, sources: HashMap::default(), totals: HashMap::default(), all_sent: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.totals.is_empty()
    }

    pub fn add(&mut self, fact: &Fact, project: &Name, prices: &Prices) {
        let none = Name::default;
        let key = match self.by {
            Dimension::Tool | Dimension::Producer => return self.add_to_source(fact),
            // These come before a session's first header names a model.
            Dimension::Model
                if *fact.route == Route::UNKNOWN
                    && !matches!(fact.kind, FactKind::Request(_) | FactKind::Usage { .. }) =>
            {
                return;
            }
            Dimension::Model => (fact.route.model.clone(), fact.route.provider.clone(), 0),
            Dimension::Project => (project.clone(), none(), 0),
            Dimension::Day => (none(), none(), fact.time - fact.time % DAY),
        };
        self.totals.entry(key).or_default().add(fact, prices);
    }

    fn add_to_source(&mut self, fact: &Fact) {
        let by_tool = self.by == Dimension::Tool;
        match &fact.kind {
            FactKind::ToolCall(call) if by_tool => {
                let source = self.source(&call.tool);
                source.count += 1;
                source.errors += u64::from(call.outcome == ToolOutcome::Error);
            }
            FactKind::Injection { from, .. } if !by_tool => self.source(&from.producer).count += 1,
            FactKind::Request(request) => {
                self.all_sent += request.tokens.total();
                for rent in request.rent.iter().filter(|rent| (rent.category == Category::ToolResults) == by_tool) {
                    self.source(&rent.source).rent_tokens += rent.tokens;
                }
                for message in &request.new_messages {
                    match &message.from {
                        MessageSource::Tool(tool) if by_tool => self.source(tool).tokens += message.tokens,
                        MessageSource::Producer(from) if !by_tool => {
                            self.source(&from.producer).tokens += message.tokens
                        }
                        _ => {}
                    }
                }
                for (tool, tokens) in request.schemas().filter(|_| by_tool) {
                    self.source(&tool.name).schema_tokens += tokens;
                }
            }
            _ => {}
        }
    }

    fn source(&mut self, name: &Name) -> &mut SourceTotals {
        self.sources.entry(name.clone()).or_default()
    }

    fn sorted_sources(&self) -> Vec<(&Name, &SourceTotals)> {
        let mut sources: Vec<_> = self.sources.iter().collect();
        sources.sort_by_key(|(name, source)| (Reverse(source.sent()), *name));
        sources
    }

    /// Each group's name, provider and totals: days in order, the others largest first.
    fn sorted_totals(&self) -> Vec<(Name, &Name, &Totals)> {
        let mut groups: Vec<_> = self.totals.iter().collect();
        groups.sort_by_key(|((name, provider, day), totals)| (day, Reverse(totals.sent.total()), name, provider));
        let date = |day| format::time(day, &TimeZone::UTC, "%Y-%m-%d").into();
        let name = |name: &Name, day| if self.by == Dimension::Day { date(day) } else { name.clone() };
        groups.into_iter().map(|((text, provider, day), totals)| (name(text, *day), provider, totals)).collect()
    }

    /// One JSON object for each group.
    pub fn json_rows(&self) -> Vec<serde_json::Value> {
        let sources = self.sorted_sources().into_iter().map(|(name, source)| match self.by {
            Dimension::Tool => serde_json::json!({
                "tool": name, "calls": source.count, "errors": source.errors, "result_tokens": source.tokens,
                "rent_tokens": source.rent_tokens, "schema_tokens": source.schema_tokens,
            }),
            _ => serde_json::json!({
                "producer": name, "injections": source.count, "tokens": source.tokens, "rent_tokens": source.rent_tokens,
            }),
        });
        let totals = self.sorted_totals().into_iter().map(|(name, provider, totals)| {
            let mut row = serde_json::json!(totals);
            row[self.title().to_lowercase()] = name.as_str().into();
            if self.by == Dimension::Model {
                row["provider"] = provider.as_str().into();
            }
            row
        });
        sources.chain(totals).collect()
    }

    fn title(&self) -> &'static str {
        ["TOOL", "PRODUCER", "MODEL", "PROJECT", "DAY"][self.by as usize]
    }

    pub fn write_table(&self, out: &mut impl Write, currency: &Currency, screen: Screen) -> io::Result<()> {
        let (first, number) = (Column::text(self.title(), 0), Column::number);
        let name = |name: &str| Cell::name(name, Screen { width: screen.width.map(|width| width * 2), ..screen });
        let tokens = |count| Cell::from(format::tokens(count));
        let share = |source: &SourceTotals| Cell::from(format::percent(source.sent(), self.all_sent));
        let sources = self.sorted_sources().into_iter();
        match self.by {
            Dimension::Tool => {
                let row = |(tool, source): (&Name, &SourceTotals)| {
                    let [calls, errors] = [source.count, source.errors].map(|count| Cell::from(count.to_string()));
                    [
                        name(tool),
                        calls,
                        errors,
                        tokens(source.tokens),
                        tokens(source.rent_tokens),
                        tokens(source.schema_tokens),
                        share(source),
                    ]
                };
                let columns = [
                    first,
                    number("CALLS", 0),
                    number("ERRORS", 1),
                    number("RESULTS", 0),
                    number("RENT", 0),
                    number("SCHEMA", 0),
                    number("SHARE", 0),
                ];
                table::write(out, screen, columns, &sources.map(row).collect::<Vec<_>>())?;
                writeln!(out, "\nRENT: results, sent again with each later request.")?;
                writeln!(out, "SCHEMA: sent with every request.")?;
            }
            Dimension::Producer => {
                let row = |(producer, source): (&Name, &SourceTotals)| {
                    [
                        name(producer),
                        source.count.to_string().into(),
                        tokens(source.tokens),
                        tokens(source.rent_tokens),
                        share(source),
                    ]
                };
                let columns =
                    [first, number("INJECTIONS", 0), number("TOKENS", 0), number("RENT", 0), number("SHARE", 0)];
                table::write(out, screen, columns, &sources.map(row).collect::<Vec<_>>())?;
                writeln!(out, "\nRENT: injected tokens, sent again with each later request.")?;
            }
            _ => return self.write_totals(out, currency, screen),
        }
        writeln!(out, "SHARE: of the {} tokens that were sent.", format::tokens(self.all_sent))
    }

    fn write_totals(&self, out: &mut impl Write, currency: &Currency, screen: Screen) -> io::Result<()> {
        let row = |(name, provider, totals): (Name, &Name, &Totals)| -> [Cell; 10] {
            [
                if provider.is_empty() { Cell::wide_name(&name, screen) } else { Cell::route(&name, provider, screen) },
                totals.requests.to_string().into(),
                bar::stacked(&totals.sent, totals.measured_gap, None, bar::width(screen), screen),
                format::tokens(totals.sent.total() + totals.measured_gap).into(),
                format::tokens(totals.sent_estimate.total().0).into(),
                format::percent(totals.usage.cache_read, totals.usage.prompt()).into(),
                format::tokens(totals.usage.output).into(),
                totals.compactions.to_string().into(),
                format::cost(totals.breaks.cost(), currency).into(),
                format::total_cost(totals, currency).into(),
            ]
        };
        let columns = [
            Column::text(self.title(), 0),
            Column::number("REQUESTS", 1),
            Column::text("SENT", 0),
            Column::number("TOKENS", 0),
            Column::number("ESTIMATE", 6),
            Column::number("CACHED", 3),
            Column::number("OUTPUT", 4),
            Column::number("COMPACTIONS", 5),
            Column::number("BREAKS", 3),
            Column::number("COST", 0),
        ];
        table::write(out, screen, columns, &self.sorted_totals().into_iter().map(row).collect::<Vec<_>>())?;
        writeln!(out, "\n{}", bar::legend(screen))?;
        writeln!(out, "BREAKS: the part of the cost that cache breaks caused.")?;
        break_table(out, &self.totals.values().map(|totals| &totals.breaks).collect(), currency, screen)
    }
}
