//! Answers "what ate my tokens?": the facts of many sessions, grouped.

use std::cmp::Reverse;
use std::io::{self, Write};

use foldhash::HashMap;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::table::{self, Cell, Column, Screen};
use super::{bar, format};
use crate::agent::dsh::{Name, Route};
use crate::fold::{Category, Fact, ToolOutcome, Totals, What};
use crate::price::Prices;

const DAY: i64 = 86_400_000;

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
#[derive(Debug, Default, Serialize)]
struct Load {
    count: u64,
    errors: u64,
    tokens: u64,
    rent_tokens: u64,
    schema_tokens: u64,
}

impl Load {
    fn sent(&self) -> u64 {
        self.rent_tokens + self.schema_tokens
    }
}

/// Sums by one [`Dimension`].
#[derive(Debug)]
pub struct Breakdown {
    by: Dimension,
    loads: HashMap<Name, Load>,
    /// By project; or by model, with its provider; or by the start of a day.
    totals: HashMap<(Name, Name, i64), Totals>,
    all_sent: u64,
}

impl Breakdown {
    pub fn new(by: Dimension) -> Self {
        Self { by, loads: HashMap::default(), totals: HashMap::default(), all_sent: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.loads.is_empty() && self.totals.is_empty()
    }

    pub fn add(&mut self, fact: &Fact, project: &Name, prices: &Prices) {
        let none = Name::default;
        let key = match self.by {
            Dimension::Tool | Dimension::Producer => return self.add_load(fact),
            // These come before a session's first header names a model.
            Dimension::Model
                if *fact.route == Route::UNKNOWN && !matches!(fact.what, What::Request(_) | What::Spend { .. }) =>
            {
                return;
            }
            Dimension::Model => (fact.route.model.clone(), fact.route.provider.clone(), 0),
            Dimension::Project => (project.clone(), none(), 0),
            Dimension::Day => (none(), none(), fact.time - fact.time % DAY),
        };
        self.totals.entry(key).or_default().add(fact, prices);
    }

    fn add_load(&mut self, fact: &Fact) {
        let by_tool = self.by == Dimension::Tool;
        match &fact.what {
            What::ToolCall(call) if by_tool => {
                let load = self.load(&call.tool);
                load.count += 1;
                load.errors += u64::from(call.outcome == ToolOutcome::Error);
                load.tokens += call.result_tokens.unwrap_or(0);
            }
            What::Injection { from, tokens } if !by_tool => {
                let load = self.load(&from.producer);
                load.count += 1;
                load.tokens += tokens;
            }
            What::Request(request) => {
                self.all_sent += request.context.total();
                for rent in request.rent.iter().filter(|rent| (rent.category == Category::ToolResults) == by_tool) {
                    self.load(&rent.payer).rent_tokens += rent.tokens;
                }
                for tool in request.tools.iter().filter(|_| by_tool) {
                    self.load(&tool.name).schema_tokens += tool.tokens;
                }
            }
            _ => {}
        }
    }

    fn load(&mut self, name: &Name) -> &mut Load {
        self.loads.entry(name.clone()).or_default()
    }

    fn sorted_loads(&self) -> Vec<(&Name, &Load)> {
        let mut loads: Vec<_> = self.loads.iter().collect();
        loads.sort_by_key(|(name, load)| (Reverse(load.sent()), *name));
        loads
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
        let loads = self.sorted_loads().into_iter().map(|(name, load)| match self.by {
            Dimension::Tool => serde_json::json!({
                "tool": name, "calls": load.count, "errors": load.errors, "result_tokens": load.tokens,
                "rent_tokens": load.rent_tokens, "schema_tokens": load.schema_tokens,
            }),
            _ => serde_json::json!({
                "producer": name, "injections": load.count, "tokens": load.tokens, "rent_tokens": load.rent_tokens,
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
        loads.chain(totals).collect()
    }

    fn title(&self) -> &'static str {
        ["TOOL", "PRODUCER", "MODEL", "PROJECT", "DAY"][self.by as usize]
    }

    pub fn write_table(&self, out: &mut impl Write, screen: Screen) -> io::Result<()> {
        let (first, number) = (Column::text(self.title(), 0), Column::number);
        let name = |name: &str| Cell::name(name, Screen { width: screen.width.map(|width| width * 2), ..screen });
        let tokens = |count| Cell::from(format::tokens(count));
        let share = |load: &Load| Cell::from(format::percent(load.sent(), self.all_sent));
        let loads = self.sorted_loads().into_iter();
        match self.by {
            Dimension::Tool => {
                let row = |(tool, load): (&Name, &Load)| {
                    let [calls, errors] = [load.count, load.errors].map(|count| Cell::from(count.to_string()));
                    [
                        name(tool),
                        calls,
                        errors,
                        tokens(load.tokens),
                        tokens(load.rent_tokens),
                        tokens(load.schema_tokens),
                        share(load),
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
                table::write(out, screen, columns, &loads.map(row).collect::<Vec<_>>())?;
                writeln!(out, "\nRENT: results, sent again with each later request.")?;
                writeln!(out, "SCHEMA: sent with every request.")?;
            }
            Dimension::Producer => {
                let row = |(producer, load): (&Name, &Load)| {
                    [
                        name(producer),
                        load.count.to_string().into(),
                        tokens(load.tokens),
                        tokens(load.rent_tokens),
                        share(load),
                    ]
                };
                let columns =
                    [first, number("INJECTIONS", 0), number("TOKENS", 0), number("RENT", 0), number("SHARE", 0)];
                table::write(out, screen, columns, &loads.map(row).collect::<Vec<_>>())?;
                writeln!(out, "\nRENT: injected tokens, sent again with each later request.")?;
            }
            _ => return self.write_totals(out, screen),
        }
        writeln!(out, "SHARE: of the {} estimated tokens that were sent.", format::tokens(self.all_sent))
    }

    fn write_totals(&self, out: &mut impl Write, screen: Screen) -> io::Result<()> {
        let row = |(name, provider, totals): (Name, &Name, &Totals)| -> [Cell; 9] {
            [
                Cell::from(if provider.is_empty() { name.into() } else { format!("{name} ({provider})") })
                    .clipped(screen.width.map_or(usize::MAX, |width| (width * 9 / 20).max(10))),
                totals.requests.to_string().into(),
                bar::stacked(&totals.sent, totals.sent_gap, None, bar::width(screen), screen),
                format::tokens(totals.sent.total()).into(),
                format::tokens(totals.usage.prompt()).into(),
                format::percent(totals.usage.cache_read, totals.usage.prompt()).into(),
                format::tokens(totals.usage.output).into(),
                totals.compactions.to_string().into(),
                format::cost(totals).into(),
            ]
        };
        let columns = [
            Column::text(self.title(), 0),
            Column::number("REQUESTS", 1),
            Column::text("SENT", 0),
            Column::number("ESTIMATE", 2),
            Column::number("PROVIDER", 0),
            Column::number("CACHED", 3),
            Column::number("OUTPUT", 4),
            Column::number("COMPACTIONS", 5),
            Column::number("COST", 0),
        ];
        table::write(out, screen, columns, &self.sorted_totals().into_iter().map(row).collect::<Vec<_>>())?;
        writeln!(out, "\n{}", bar::legend(screen))
    }
}
