//! The table of sessions.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::table::{self, Cell, Column, Screen};
use super::{bar, format};
use crate::event::Millis;
use crate::summary::Summary;

/// From this share of its threshold on, a session's headroom is highlighted.
const NEAR_THRESHOLD: f64 = 0.9;

/// Writes the first `limit` sessions, and the totals of all.
pub fn session_table(
    out: &mut impl Write,
    sessions: &[&Summary],
    limit: usize,
    screen: Screen,
    now: Millis,
) -> io::Result<()> {
    let bar_width = if screen.width.is_some_and(|width| width < 100) { 12 } else { 20 };
    let row = |session: &&Summary| {
        let mark = if session.kind == "subagent" { "↳" } else { "" };
        let flag = if session.incomplete { " (incomplete)" } else { "" };
        let mut headroom = Cell::from(format::known_tokens(session.headroom));
        if session.pressure_ratio.is_some_and(|ratio| ratio >= NEAR_THRESHOLD) {
            headroom = headroom.painted(Style::new().bold().fg_color(Some(AnsiColor::Red.into())), screen);
        }
        [
            format!("{mark}{}{flag}", Cell::name(format::short_id(&session.session), screen).text).into(),
            format::age(session.last_activity, now).into(),
            Cell::name(&session.project, screen),
            Cell::name(session.model.as_deref().unwrap_or(format::UNKNOWN), screen),
            session.totals.requests.to_string().into(),
            bar::stacked(&session.context, session.estimate_gap.unwrap_or(0), None, bar_width, screen),
            format::tokens(session.context.total()).into(),
            format::known_tokens(session.projected).into(),
            headroom,
            format::cost(&session.totals).into(),
        ]
    };
    let columns = [
        Column::text("SESSION", 0),
        Column::text("ACTIVE", 2),
        Column::text("PROJECT", 1),
        Column::text("MODEL", 4),
        Column::number("REQUESTS", 3),
        Column::text("CONTEXT", 0),
        Column::number("ESTIMATE", 0),
        Column::number("PROVIDER", 0),
        Column::number("HEADROOM", 0),
        Column::number("COST", 0),
    ];
    table::write(out, screen, columns, &sessions.iter().take(limit).map(row).collect::<Vec<_>>())?;
    if sessions.len() > limit {
        writeln!(out, "… and {} older; --all lists them", sessions.len() - limit)?;
    }

    let requests: u64 = sessions.iter().map(|session| session.totals.requests).sum();
    write!(out, "\n{}\n", bar::legend(screen))?;
    write!(out, "{}, {}", format::plural(sessions.len(), "session"), format::plural(requests as usize, "request"))?;
    if let Some(cost) = sessions.iter().filter_map(|session| session.totals.cost_usd).reduce(|a, b| a + b) {
        write!(out, ", {}", format::usd(cost))?;
    }
    match sessions.iter().map(|session| session.totals.unpriced_tokens).sum() {
        0 => writeln!(out),
        unpriced => writeln!(out, ", {} tokens without a price", format::tokens(unpriced)),
    }
}
