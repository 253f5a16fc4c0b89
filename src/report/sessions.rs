//! The table of sessions.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::iter::successors;

use anstyle::{AnsiColor, Style};

use super::breaks::break_table;
use super::table::{self, Cell, Column, Screen};
use super::{bar, format};
use crate::model::{Millis, SessionKind};
use crate::price::{Cost, Currency};
use crate::session::{Summary, parent_in};

/// From this share of its threshold on, a session's headroom is highlighted.
const NEAR_THRESHOLD: f64 = 0.9;

/// Subagents are followed up through this many generations.
const MAX_LINEAGE: usize = 16;

/// The same order, but with each subagent below its parent if that is listed, and whether it is.
fn nested<'s>(sessions: &[&'s Summary]) -> Vec<(&'s Summary, bool)> {
    let indexes: BTreeMap<_, _> =
        sessions.iter().zip(0..).map(|(session, index)| (session.key.clone(), index)).collect();
    let parent_of = |&index: &usize| {
        let child = sessions[index];
        let parent_id = child.parent.as_ref().filter(|_| child.kind == SessionKind::Subagent)?;
        parent_in(&indexes, &child.key, parent_id).map(|(_, &index)| index)
    };
    let mut lineages: Vec<Vec<_>> =
        (0..sessions.len()).map(|index| successors(Some(index), parent_of).take(MAX_LINEAGE).collect()).collect();
    lineages.sort_by(|a, b| a.iter().rev().cmp(b.iter().rev()));
    lineages.into_iter().map(|lineage| (sessions[lineage[0]], lineage.len() > 1)).collect()
}

/// Writes the first `limit` sessions, and the totals of all.
pub fn session_table(
    out: &mut impl Write,
    sessions: &[&Summary],
    limit: usize,
    currency: &Currency,
    screen: Screen,
    now: Millis,
) -> io::Result<()> {
    let row = |(session, is_nested): (&Summary, bool)| {
        let mark = if is_nested { "↳" } else { "" };
        let flag = if session.incomplete { " (incomplete)" } else { "" };
        let mut headroom = Cell::from(format::known_tokens(session.headroom));
        if session.pressure_ratio.is_some_and(|ratio| ratio >= NEAR_THRESHOLD) {
            headroom = headroom.painted(Style::new().bold().fg_color(Some(AnsiColor::Red.into())), screen);
        }
        [
            format!("{mark}{}{flag}", Cell::name(format::short_id(&session.key.id), screen).text).into(),
            format::age(session.last_activity, now).into(),
            Cell::name(&session.project, screen),
            Cell::name(session.model.as_deref().unwrap_or(format::UNKNOWN), screen),
            session.totals.requests.to_string().into(),
            bar::stacked(&session.tokens, session.gap.unwrap_or(0), None, bar::width(screen), screen),
            format::tokens(session.tokens.total() + session.gap.unwrap_or(0)).into(),
            format::tokens(session.estimate.total().0).into(),
            headroom,
            format::total_cost(&session.totals, currency).into(),
        ]
    };
    let columns = [
        Column::text("SESSION", 0),
        Column::text("ACTIVE", 2),
        Column::text("PROJECT", 1),
        Column::text("MODEL", 5),
        Column::number("REQUESTS", 4),
        Column::text("CONTEXT", 0),
        Column::number("TOKENS", 0),
        Column::number("ESTIMATE", 3),
        Column::number("HEADROOM", 0),
        Column::number("COST", 0),
    ];
    table::write(
        out,
        screen,
        columns,
        &nested(&sessions[..limit.min(sessions.len())]).into_iter().map(row).collect::<Vec<_>>(),
    )?;
    if sessions.len() > limit {
        writeln!(out, "… and {} older; --all lists them", sessions.len() - limit)?;
    }

    let requests: u64 = sessions.iter().map(|session| session.totals.requests).sum();
    write!(out, "\n{}\n", bar::legend(screen))?;
    write!(out, "{}, {}", format::plural(sessions.len(), "session"), format::plural(requests as usize, "request"))?;
    let cost: Cost = sessions.iter().map(|session| session.totals.cost).sum();
    if cost.total().is_some() {
        write!(out, ", {}", format::cost(cost, currency))?;
    }
    match sessions.iter().map(|session| session.totals.uncosted_tokens).sum() {
        0 => writeln!(out)?,
        uncosted => writeln!(out, ", {} tokens without a price", format::tokens(uncosted))?,
    }
    break_table(out, &sessions.iter().map(|session| &session.totals.breaks).collect(), currency, screen)
}
