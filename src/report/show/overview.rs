//! The view that the page also shows: stats, composition, history, events and messages.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::Style;
use jiff::tz::TimeZone;

use super::{Show, chart};
use crate::agent::dsh::{Counts, Millis, ToolSchema};
use crate::fold::Composition;
use crate::metrics::session_label;
use crate::report::format::{self, known_tokens, percent, plural, tokens};
use crate::report::history::{Change, EventRow, Request};
use crate::report::table::{self, Cell, Column};
use crate::report::{Screen, bar};

const EVENTS_ON_A_TERMINAL: usize = 10;

/// Charts are as wide as the terminal, up to this.
const CHART_WIDTH: usize = 120;

impl Show<'_> {
    pub fn overview(&self, out: &mut impl Write, now: Millis) -> anyhow::Result<()> {
        self.stats(out, now)?;
        match self.request.and_then(|number| self.history.request(number)) {
            Some(request) => self.context_at(out, request)?,
            None => self.context_now(out)?,
        }
        if !self.history.requests.is_empty() {
            self.heading(out, "History")?;
            let legend = chart::write(out, &self.history.requests, self.request, self.chart_width(), self.screen)?;
            self.note(out, &legend)?;
        }
        self.events(out)?;
        self.context_messages(out)
    }

    fn chart_width(&self) -> usize {
        self.screen.width.unwrap_or(80).clamp(20, CHART_WIDTH)
    }

    fn stats(&self, out: &mut impl Write, now: Millis) -> io::Result<()> {
        let (session, totals) = (self.summary, &self.summary.totals);
        let label = session_label(&session.session, session.created_at);
        self.say(out, Style::new().bold(), &format!("{label} in {}", session.project))?;

        let mut about = vec![format!("active {}", format::age(session.last_activity, now))];
        about
            .extend(session.model.as_ref().zip(session.provider.as_ref()).map(|(model, by)| format!("{model} ({by})")));
        about.extend(session.parent.as_ref().map(|parent| format!("{} of {}", session.kind, format::short_id(parent))));
        about.extend(session.turn_open.then(|| "in a turn".into()));
        about.extend(session.incomplete.then(|| "incomplete".into()));
        let count = |count: u64, noun| plural(count as usize, noun);
        let work = [
            count(totals.turns, "turn"),
            count(totals.requests, "request"),
            count(totals.tool_calls, "tool call"),
            format!("{} cached", percent(totals.usage.cache_read, totals.usage.prompt())),
            format!("cost {}", format::cost(totals)),
        ];
        let cuts = [
            count(totals.compactions, "compaction"),
            count(totals.prunes, "prune"),
            format!("{} tokens reclaimed", tokens(totals.reclaimed_tokens)),
        ];
        let mut lines = vec![about.join(" · "), work.join(" · "), cuts.join(" · ")];
        if let [_, ..] = &self.history.subagents[..] {
            let ids: Vec<_> = self.history.subagents.iter().map(|id| format::short_id(id)).collect();
            lines.push(format!("subagents: {}", ids.join(", ")));
        }
        lines.extend(session.todos.map(|todos| format!("todos: {}", by_status(todos))));
        lines.extend(session.graph.iter().map(|graph| {
            let wake = if graph.pending_wake { ", wake pending" } else { "" };
            let (work, omitted) = (by_status(graph.work), by_status(graph.omitted));
            format!("graph ({}, revision {}{wake}): {work}; omitted: {omitted}", graph.status, graph.revision)
        }));
        lines.iter().try_for_each(|line| self.say(out, Style::new(), line))
    }

    fn context_now(&self, out: &mut impl Write) -> io::Result<()> {
        let session = self.summary;
        self.heading(out, "Context now")?;
        let mut remarks = Vec::new();
        if let Some((headroom, source)) = session.headroom.zip(session.threshold_source) {
            let left =
                session.requests_until_compaction.map(|left| format!(", about {}", plural(left as usize, "request")));
            let text = format!("{} to the {} threshold{}", tokens(headroom), source.name(), left.unwrap_or_default());
            remarks.push(format!("headroom: {text}"));
        } else if session.window.is_some() {
            remarks.push("no threshold is known; [[threshold]] in the config file gives one".into());
        }
        self.composition(out, &session.context, session.projected, (session.window, session.threshold), &remarks)?;
        self.largest_schemas(out, &session.largest_tools)
    }

    fn context_at(&self, out: &mut impl Write, Request { row, threshold, tools, .. }: &Request) -> io::Result<()> {
        let time = format::time(row.time, &TimeZone::system(), "%Y-%m-%d %H:%M:%S");
        self.heading(out, &format!("Context at request {}", row.request))?;
        self.say(out, Style::new(), &format!("turn {}, step {} · {time} · {}", row.turn, row.step, row.model))?;
        let mut remarks = Vec::new();
        if let Some(usage) = row.usage {
            let [input, read, written, output] = usage.counts().map(tokens);
            let cost = row.cost_usd.map(|cost| format!(" · ${cost:.4}")).unwrap_or_default();
            let text = format!("usage: input {input}, cache read {read}, cache write {written}, output {output}{cost}");
            remarks.push(text);
        }
        if let Some(lost) = row.cache_break {
            let text = format!("cache break ({}): {} tokens lost", lost.cause.name(), tokens(lost.lost_tokens));
            remarks.push(text);
        }
        self.composition(out, &row.context, row.usage.map(|usage| usage.prompt()), (row.window, *threshold), &remarks)?;
        self.largest_schemas(out, tools)
    }

    fn composition(
        &self,
        out: &mut impl Write,
        context: &Composition,
        provider: Option<u64>,
        (window, threshold): (Option<u64>, Option<u64>),
        remarks: &[String],
    ) -> io::Result<()> {
        let gap = provider.map(|count| context.gap_to(count));
        let gauge = bar::gauge(context, gap.unwrap_or(0), window, threshold, self.chart_width(), self.screen);
        writeln!(out, "{gauge}")?;
        let [count, window, threshold] = [provider, window, threshold].map(known_tokens);
        let estimate = tokens(context.total());
        let figures = format!("estimate {estimate} · provider {count} · │ threshold {threshold} · window {window}");
        self.say(out, Style::new(), &figures)?;
        remarks.iter().try_for_each(|remark| self.say(out, Style::new(), remark))?;

        let whole = context.total().max(provider.unwrap_or(0));
        let amounts = context.iter().map(|(_, amount)| Some(amount as i64)).chain([gap]);
        let row = |(key, amount): (Cell, Option<i64>)| {
            let share = amount.and_then(|amount| u64::try_from(amount).ok()).map(|amount| percent(amount, whole));
            let amount = amount.map(|amount| format::signed(amount).replace('+', ""));
            let [amount, share] = [amount, share].map(|text| text.unwrap_or(format::UNKNOWN.into()).into());
            [key, amount, share]
        };
        let rows: Vec<_> = bar::keys(self.screen).zip(amounts).map(row).collect();
        writeln!(out)?;
        let columns = [Column::text("PART", 0), Column::number("TOKENS", 0), Column::number("SHARE", 1)];
        table::write(out, self.screen, columns, &rows)
    }

    fn largest_schemas(&self, out: &mut impl Write, tools: &[ToolSchema]) -> io::Result<()> {
        let mut tools: Vec<_> = tools.iter().collect();
        tools.sort_by_key(|tool| (Reverse(tool.tokens), &tool.name));
        let screen = Screen { width: self.screen.width.map(|width| width * 3), ..self.screen };
        let row = |tool: &&ToolSchema| [Cell::name(&tool.name, screen), tokens(tool.tokens).into()];
        let rows: Vec<_> = tools.iter().take(5).map(row).collect();
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        table::write(out, self.screen, [Column::text("LARGEST TOOL SCHEMAS", 0), Column::number("TOKENS", 0)], &rows)
    }

    fn events(&self, out: &mut impl Write) -> io::Result<()> {
        let events = &self.history.events;
        let events = &events[..events.partition_point(|event| self.request.is_none_or(|shown| event.request <= shown))];
        if events.is_empty() {
            return Ok(());
        }
        let (shown, zone) = (self.tail(events, EVENTS_ON_A_TERMINAL), TimeZone::system());
        let row = |event: &EventRow| {
            let what = match &event.change {
                Change::Cut { by, trigger: Some(trigger) } => format!("✂ {} ({})", by.name(), trigger.name()),
                Change::Cut { by, .. } => format!("✂ {}", by.name()),
                Change::FailedCompaction { outcome } => format!("compaction {}", outcome.name()),
                Change::Injection { producer } => format!("injection by {producer}"),
                Change::ModelSwitch { from, to } => format!("switch from {from} to {to}"),
            };
            let delta = if event.tokens == 0 { String::new() } else { format::signed(event.tokens) };
            let time = format::time(event.time, &zone, "%m-%d %H:%M:%S");
            let before = self.history.request(event.request).map_or("next".into(), |_| format!("#{}", event.request));
            [time, before, event.seq.to_string(), delta, what].map(Cell::from)
        };
        let columns = [
            Column::text("TIME", 1),
            Column::number("BEFORE", 0),
            Column::number("SEQ", 2),
            Column::number("TOKENS", 0),
            Column::rest("EVENT"),
        ];
        self.heading(out, "Events")?;
        table::write(out, self.screen, columns, &shown.iter().map(row).collect::<Vec<_>>())?;
        self.note_earlier(out, events.len() - shown.len())
    }
}

fn by_status<const N: usize>(counts: Counts<N>) -> String {
    let present = counts.0.iter().filter(|(_, count)| *count > 0);
    let list: Vec<_> = present.map(|(status, count)| format!("{count} {}", status.replace('_', " "))).collect();
    if list.is_empty() { "none".into() } else { list.join(", ") }
}
