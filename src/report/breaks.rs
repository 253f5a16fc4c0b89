//! The table of cache breaks.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::Style;

use super::format;
use super::table::{self, Cell, Column, Screen};
use crate::model::BreakCause;
use crate::price::Currency;
use crate::session::{BreakGroup, Breaks};

/// On a terminal, more rows than this would push the table above out of sight.
const ROWS_ON_A_TERMINAL: usize = 8;

/// Writes one row for each cause and route, those that cost the most first. Without breaks it writes nothing.
pub fn break_table(out: &mut impl Write, breaks: &Breaks, currency: &Currency, screen: Screen) -> io::Result<()> {
    let mut groups: Vec<_> = breaks.groups().iter().collect();
    if groups.is_empty() {
        return Ok(());
    }
    let usd = |group: &BreakGroup| group.cost.total().unwrap_or(0.0);
    groups.sort_by_key(|group| Reverse(group.lost_tokens));
    groups.sort_by(|a, b| usd(b).total_cmp(&usd(a)));
    let row = |group: &BreakGroup| {
        [
            group.cause.into_str().into(),
            Cell::route(&group.model, &group.provider, screen),
            group.count.to_string().into(),
            format::tokens(group.lost_tokens).into(),
            format::cost(group.cost, currency).into(),
        ]
    };
    let columns = [
        Column::text("CACHE BREAK", 0),
        Column::text("ROUTE", 3),
        Column::number("COUNT", 1),
        Column::number("LOST", 2),
        Column::number("EXTRA COST", 0),
    ];
    writeln!(out)?;
    let limit = if screen.width.is_some() { ROWS_ON_A_TERMINAL } else { usize::MAX };
    table::write(out, screen, columns, &groups.iter().copied().take(limit).map(row).collect::<Vec<_>>())?;
    if groups.len() > limit {
        writeln!(out, "… and {} that cost less", groups.len() - limit)?;
    }
    if groups.iter().any(|group| group.cause == BreakCause::Provider) {
        let note = "provider: the prompt's start was unchanged, but the provider's cache missed.";
        table::write_paragraph(out, screen, Style::new(), note)?;
    }
    Ok(())
}
