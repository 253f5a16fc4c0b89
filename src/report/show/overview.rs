//! The view that the page also shows: stats, composition, history, events and messages.

use std::io::{self, Write};

use anstyle::Style;
use jiff::tz::TimeZone;

use super::chart;
use super::messages::context_messages;
use super::view::{Parts, Show};
use crate::model::{Category, Counts, Estimate, Millis};
use crate::report::bar;
use crate::report::breaks::break_table;
use crate::report::format::{self, known_tokens, percent, plural, tokens};
use crate::report::history::{Change, EventRow, PastRequest};
use crate::report::requests::BreakRow;
use crate::report::table::{self, Cell, Column, Screen};
use crate::session::{ACTIVE_FOR, LargeTool};

const EVENTS_ON_A_TERMINAL: usize = 10;

/// Charts are as wide as the terminal, up to this.
const CHART_WIDTH: usize = 120;

pub fn overview(show: &Show, out: &mut impl Write, now: Millis) -> anyhow::Result<()> {
    stats(show, out, now)?;
    break_table(out, &show.summary.totals.breaks, show.currency, show.screen)?;
    match show.request.and_then(|number| show.history.request(number)) {
        Some(request) => context_at(show, out, request)?,
        None => context_now(show, out)?,
    }
    if !show.history.requests.is_empty() {
        show.heading(out, "History")?;
        let legend = chart::write(show, out, chart_width(show))?;
        show.note(out, &legend)?;
    }
    events(show, out)?;
    context_messages(show, out)
}

fn chart_width(show: &Show) -> usize {
    show.screen.width.unwrap_or(80).clamp(20, CHART_WIDTH)
}

fn stats(show: &Show, out: &mut impl Write, now: Millis) -> io::Result<()> {
    let session = show.summary;
    let totals = &session.totals;
    let label = session.key.label();
    show.say(out, Style::new().bold(), &format!("{label} in {}", session.project))?;

    let mut about = vec![format!("active {}", format::age(session.last_activity, now))];
    about.extend(session.model.as_ref().zip(session.provider.as_ref()).map(|(model, by)| format!("{model} ({by})")));
    about.extend(
        session.parent.as_ref().map(|parent| format!("{} of {}", session.kind.into_str(), format::short_id(parent))),
    );
    about.extend(session.turn_open.then(|| "in a turn".into()));
    if session.compaction_open {
        let is_active = now < session.last_activity + ACTIVE_FOR;
        about.push(if is_active { "compaction running" } else { "compaction not finished" }.into());
    }
    about.extend(session.incomplete.then(|| "incomplete".into()));
    let count = |count: u64, noun| plural(count as usize, noun);
    let at_list_price = match (totals.cost.known, totals.cost.list) {
        (_, None) => "",
        (None, Some(_)) => " at list price",
        (Some(_), Some(_)) => ", partly at list price",
    };
    let work = [
        count(totals.turns, "turn"),
        count(totals.requests, "request"),
        count(totals.tool_calls, "tool call"),
        format!("{} cached", percent(totals.usage.cache_read, totals.usage.prompt())),
        format!("cost {}{at_list_price}", format::total_cost(totals, show.currency)),
    ];
    let cuts = [
        count(totals.compactions, "compaction"),
        count(totals.prunes, "prune"),
        format!("{} tokens reclaimed", tokens(totals.reclaimed_tokens)),
    ];
    let mut lines = vec![about.join(" · "), work.join(" · "), cuts.join(" · ")];
    for (title, children) in [("subagents", &show.family.subagents), ("forks", &show.family.forks)] {
        let ids: Vec<_> = children.iter().map(|child| format::short_id(&child.id)).collect();
        lines.extend((!ids.is_empty()).then(|| format!("{title}: {}", ids.join(", "))));
    }
    lines.extend(session.todos.map(|todos| format!("todos: {}", by_status(todos))));
    lines.extend(session.graph.iter().map(|graph| {
        let wake = if graph.pending_wake { ", wake pending" } else { "" };
        let (work, omitted) = (by_status(graph.work), by_status(graph.omitted));
        format!("graph ({}, revision {}{wake}): {work}; omitted: {omitted}", graph.status.into_str(), graph.revision)
    }));
    lines.iter().try_for_each(|line| show.say(out, Style::new(), line))
}

fn context_now(show: &Show, out: &mut impl Write) -> io::Result<()> {
    let session = show.summary;
    show.heading(out, "Context now")?;
    let mut remarks = Vec::new();
    if let Some((headroom, source)) = session.headroom.zip(session.threshold_source) {
        let left =
            session.requests_until_compaction.map(|left| format!(", about {}", plural(left as usize, "request")));
        let text = format!("{} to the {} threshold{}", tokens(headroom), source.into_str(), left.unwrap_or_default());
        remarks.push(format!("headroom: {text}"));
    } else if session.window.is_some() {
        remarks.push("no threshold is known; [[threshold]] in the config file gives one".into());
    }
    composition(show, out, show.parts_now(), session.estimate.total(), (session.window, session.threshold), &remarks)?;
    largest_schemas(show, out, &session.largest_tools)
}

fn context_at(
    show: &Show,
    out: &mut impl Write,
    PastRequest { row, threshold, tools, .. }: &PastRequest,
) -> io::Result<()> {
    let time = format::time(row.time, &TimeZone::system(), "%Y-%m-%d %H:%M:%S");
    show.heading(out, &format!("Context at request {}", row.request))?;
    show.say(out, Style::new(), &format!("turn {}, step {} · {time} · {}", row.turn, row.step, row.model))?;
    let money = |cost| format::request_cost(cost, show.currency);
    let mut remarks = Vec::new();
    if let Some(usage) = row.usage {
        let [input, read, written, output] = usage.by_type().map(|(_, count)| tokens(count));
        let cost = row.cost.total().map(|_| format!(" · {}", money(row.cost))).unwrap_or_default();
        let text = format!("usage: input {input}, cache read {read}, cache write {written}, output {output}{cost}");
        remarks.push(text);
    }
    if let Some(BreakRow { lost, cost }) = row.cache_break {
        let extra = cost.total().map(|_| format!(" · {} extra", money(cost))).unwrap_or_default();
        let (cause, miss) = (lost.cause.into_str(), lost.miss.into_str());
        let text = format!("cache break ({cause}, {miss} miss): {} tokens lost{extra}", tokens(lost.lost_tokens));
        remarks.push(text);
    }
    composition(show, out, show.parts_at(row), row.estimate.total(), (row.window, *threshold), &remarks)?;
    largest_schemas(show, out, &LargeTool::among(tools, row.tokens[Category::ToolSchemas]))
}

fn composition(
    show: &Show,
    out: &mut impl Write,
    parts: Parts,
    estimate: Estimate,
    (window, threshold): (Option<u64>, Option<u64>),
    remarks: &[String],
) -> io::Result<()> {
    let (context, gap) = (&parts.tokens, parts.gap);
    let provider = gap.map(|gap| context.total().saturating_add_signed(gap));
    let gauge = bar::gauge(context, gap.unwrap_or(0), window, threshold, chart_width(show), show.screen);
    writeln!(out, "{gauge}")?;
    let [count, window, threshold] = [provider, window, threshold].map(known_tokens);
    let estimate = tokens(estimate.0);
    let figures = format!("provider {count} · estimate {estimate} · │ threshold {threshold} · window {window}");
    show.say(out, Style::new(), &figures)?;
    remarks.iter().try_for_each(|remark| show.say(out, Style::new(), remark))?;

    let whole = parts.size();
    let amounts = context.iter().map(|(_, amount)| Some(amount as i64)).chain([gap]);
    let row = |(key, amount): (Cell, Option<i64>)| {
        let share = amount.and_then(|amount| u64::try_from(amount).ok()).map(|amount| percent(amount, whole));
        let amount = amount.map(|amount| format::signed(amount).replace('+', ""));
        let [amount, share] = [amount, share].map(|text| text.unwrap_or(format::UNKNOWN.into()).into());
        [key, amount, share]
    };
    let rows: Vec<_> = bar::keys(show.screen).zip(amounts).map(row).collect();
    writeln!(out)?;
    let columns = [Column::text("PART", 0), Column::number("TOKENS", 0), Column::number("SHARE", 1)];
    table::write(out, show.screen, columns, &rows)
}

fn largest_schemas(show: &Show, out: &mut impl Write, tools: &[LargeTool]) -> io::Result<()> {
    let screen = Screen { width: show.screen.width.map(|width| width * 3), ..show.screen };
    let size = |tool: &LargeTool| if show.by_estimate() { tool.estimate.0 } else { tool.tokens };
    let row = |tool: &LargeTool| [Cell::name(&tool.name, screen), tokens(size(tool)).into()];
    let rows: Vec<_> = tools.iter().map(row).collect();
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    table::write(out, show.screen, [Column::text("LARGEST TOOL SCHEMAS", 0), Column::number("TOKENS", 0)], &rows)
}

fn events(show: &Show, out: &mut impl Write) -> io::Result<()> {
    let events = &show.history.events;
    let events = &events[..events.partition_point(|event| show.request.is_none_or(|shown| event.request <= shown))];
    if events.is_empty() {
        return Ok(());
    }
    let shown = show.tail(events, EVENTS_ON_A_TERMINAL);
    let zone = TimeZone::system();
    let row = |event: &EventRow| {
        let what = match &event.change {
            Change::Cut { by, trigger: Some(trigger) } => format!("✂ {} ({})", by.into_str(), trigger.into_str()),
            Change::Cut { by, .. } => format!("✂ {}", by.into_str()),
            Change::FailedCompaction { outcome } => format!("compaction {}", outcome.into_str()),
            Change::Injection { producer } => format!("injection by {producer}"),
            Change::ModelSwitch { from, to } => format!("switch from {from} to {to}"),
        };
        let delta = if event.tokens == 0 { String::new() } else { format::signed(event.tokens) };
        let time = format::time(event.time, &zone, "%m-%d %H:%M:%S");
        let before = show.history.request(event.request).map_or("next".into(), |_| format!("#{}", event.request));
        [time, before, event.seq.to_string(), delta, what].map(Cell::from)
    };
    let columns = [
        Column::text("TIME", 1),
        Column::number("BEFORE", 0),
        Column::number("SEQ", 2),
        Column::number("TOKENS", 0),
        Column::rest("EVENT"),
    ];
    show.heading(out, "Events")?;
    table::write(out, show.screen, columns, &shown.iter().map(row).collect::<Vec<_>>())?;
    show.note_earlier(out, events.len() - shown.len())
}

fn by_status<const N: usize>(counts: Counts<N>) -> String {
    let present = counts.0.iter().filter(|(_, count)| *count > 0);
    let list: Vec<_> = present.map(|(status, count)| format!("{count} {}", status.replace('_', " "))).collect();
    if list.is_empty() { "none".into() } else { list.join(", ") }
}
