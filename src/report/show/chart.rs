//! The history as stacked columns of characters.

use std::io::{self, Write};

use super::view::Show;
use crate::model::ContextEvent;
use crate::report::history::PastRequest;
use crate::report::{bar, format};

const HEIGHT: usize = 10;
const AXIS_WIDTH: usize = 7;
const MAX_BAR_WIDTH: usize = 4;

/// Draws the requests, and returns a sentence on how to read them.
pub fn write(show: &Show, out: &mut impl Write, width: usize) -> io::Result<String> {
    let requests = &show.history.requests;
    let size = |request: &PastRequest| show.parts_at(&request.row).size();
    let room = width - AXIS_WIDTH;
    let group_size = requests.len().div_ceil(room);
    let bar_width = (room / requests.len()).clamp(1, MAX_BAR_WIDTH);
    let groups: Vec<_> = requests.chunks(group_size).collect();
    let peaks: Vec<_> = groups.iter().flat_map(|group| group.iter().max_by_key(|request| size(request))).collect();
    let top = peaks.iter().map(|request| size(request)).max().unwrap_or(0);
    let gap = " ".repeat(usize::from(bar_width > 2));
    let column = |PastRequest { row, .. }: &&PastRequest| {
        let parts = show.parts_at(row);
        bar::column(&parts.tokens, parts.gap.unwrap_or(0), top, (bar_width - gap.len(), HEIGHT), show.screen)
    };
    let columns: Vec<_> = peaks.iter().map(column).collect();

    let marks = |mark: &str, applies: &dyn Fn(&PastRequest) -> bool| -> String {
        let of_group =
            |group: &&[PastRequest]| format!("{:bar_width$}", if group.iter().any(applies) { mark } else { "" });
        groups.iter().map(of_group).collect()
    };
    let mut line = |axis: &str, text: &str| writeln!(out, "{}", format!("{axis:>AXIS_WIDTH$}{text}").trim_end());
    let is_cut = |(event, _): (ContextEvent, u64)| ContextEvent::CUTS.contains(&event);
    let cuts = marks("✂", &|request| request.row.events.iter().any(is_cut));
    if cuts.contains('✂') {
        line("", &cuts)?;
    }
    for level in (1..=HEIGHT).rev() {
        let tick = format!("{} ┤", format::tokens(top * level as u64 / HEIGHT as u64));
        let cells: Vec<_> = columns.iter().map(|column| column[level - 1].as_str()).collect();
        line(if level % (HEIGHT / 2) == 0 { &tick } else { "│" }, &cells.join(&gap))?;
    }
    let drawn = groups.len() * bar_width;
    line("0 └", &"─".repeat(drawn))?;
    if let Some(pinned) = show.request {
        line("", &marks("▲", &|request| request.row.request == pinned))?;
    }
    let last = if requests.len() > 1 { format!("#{}", requests.len()) } else { String::new() };
    line("", &format!("#1 {last:>0$}", drawn.saturating_sub(3)))?;
    Ok(match group_size {
        1 => "Each bar is a request. ✂ marks a cut.".into(),
        size => format!("Each bar is the largest of {size} requests. ✂ marks a cut."),
    })
}
