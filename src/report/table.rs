//! Aligned columns that fit the terminal.

use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::printable;

const GAP: usize = 2;

/// On a terminal, names are cut to this many columns.
const MAX_NAME_WIDTH: usize = 36;

/// Other columns give way until [`Column::rest`] has this many.
const MIN_REST_WIDTH: usize = 20;

/// What standard output can show.
#[derive(Debug, Clone, Copy)]
pub struct Screen {
    /// `None` for a pipe or a file.
    pub width: Option<usize>,
    pub colour: bool,
}

impl Screen {
    pub fn of_stdout() -> Self {
        let stdout = io::stdout();
        let size = stdout.is_terminal().then(|| terminal_size::terminal_size_of(&stdout)).flatten();
        Self { width: size.map(|(width, _)| width.0.into()), colour: AutoStream::choice(&stdout) != ColorChoice::Never }
    }

    pub fn paint(self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

/// Text that is safe to print, and the columns that it takes.
pub struct Cell {
    pub text: String,
    pub width: usize,
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        let text = printable(text.as_ref()).into_owned();
        Self { width: text.width(), text }
    }
}

impl Cell {
    /// A name from a log, which may be of any length.
    pub fn name(text: &str, screen: Screen) -> Self {
        Self::from(text).clipped(screen.width.map_or(usize::MAX, |width| (width / 5).clamp(10, MAX_NAME_WIDTH)))
    }

    /// A model with its provider. It gets more room than another name.
    pub fn route(model: &str, provider: &str, screen: Screen) -> Self {
        Self::wide_name(&format!("{model} ({provider})"), screen)
    }

    /// A name that is the only text in its row.
    pub fn wide_name(text: &str, screen: Screen) -> Self {
        Self::from(text).clipped(screen.width.map_or(usize::MAX, |width| (width * 9 / 20).max(10)))
    }

    /// At most `limit` columns of a cell that is not painted, with an ellipsis if there was more.
    pub fn clipped(&self, limit: usize) -> Self {
        if self.width <= limit {
            return Self { text: self.text.clone(), width: self.width };
        }
        let Some(room) = limit.checked_sub(1) else { return "".into() };
        format!("{}…", &self.text[..fitting(&self.text, room)]).into()
    }

    pub fn painted(self, style: Style, screen: Screen) -> Self {
        Self { text: screen.paint(style, &self.text), ..self }
    }
}

/// How many bytes from the start of `text` fit in `limit` columns.
fn fitting(text: &str, limit: usize) -> usize {
    let mut width = 0;
    let overflows = |(_, c): &(usize, char)| {
        // The selector that asks for an emoji makes the narrow character before it wide.
        width += if *c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) };
        width > limit
    };
    text.char_indices().find(overflows).map_or(text.len(), |(at, _)| at)
}

/// Writes a paragraph, which may hold text from a log, in lines that fit the screen.
pub fn write_paragraph(out: &mut impl Write, screen: Screen, style: Style, text: &str) -> io::Result<()> {
    let text = Cell::from(text).text;
    wrap(&text, screen.width).iter().try_for_each(|line| writeln!(out, "{}", screen.paint(style, line)))
}

/// Breaks a line to fit a width, at spaces where it can.
pub fn wrap(mut text: &str, width: Option<usize>) -> Vec<&str> {
    let mut lines = Vec::new();
    while let Some(end) = width.map(|width| fitting(text, width.max(2))).filter(|&end| end < text.len()) {
        let space = if text[end..].starts_with(' ') { Some(end) } else { text[..end].rfind(' ').filter(|&at| at > 0) };
        lines.push(&text[..space.unwrap_or(end)]);
        text = &text[space.map_or(end, |at| at + 1)..];
    }
    lines.push(text);
    lines
}

pub struct Column {
    title: &'static str,
    is_number: bool,
    /// On a narrow terminal, columns give way from the highest number down. Those with 0 stay.
    drop_order: u8,
    is_rest: bool,
}

impl Column {
    pub fn text(title: &'static str, drop_order: u8) -> Self {
        Self { title, is_number: false, drop_order, is_rest: false }
    }

    /// A last column of plain text, cut to the room that the others leave.
    pub fn rest(title: &'static str) -> Self {
        Self { is_rest: true, ..Self::text(title, 0) }
    }

    pub fn number(title: &'static str, drop_order: u8) -> Self {
        Self { title, is_number: true, drop_order, is_rest: false }
    }
}

pub fn write<const N: usize>(
    out: &mut impl Write,
    screen: Screen,
    columns: [Column; N],
    rows: &[[Cell; N]],
) -> io::Result<()> {
    let titles = columns.each_ref().map(|column| Cell::from(column.title));
    let needed = |index: usize| {
        let widest = rows.iter().chain([&titles]).map(|row| row[index].width).max().unwrap_or(0);
        if columns[index].is_rest { widest.min(MIN_REST_WIDTH) } else { widest }
    };
    let mut shown: Vec<_> = (0..N).map(|index| (index, needed(index))).collect();
    while screen.width.is_some_and(|limit| shown.iter().map(|(_, width)| width + GAP).sum::<usize>() > limit + GAP) {
        let Some(drop_order) =
            shown.iter().map(|(index, _)| columns[*index].drop_order).max().filter(|&drop_order| drop_order > 0)
        else {
            break;
        };
        shown.retain(|(index, _)| columns[*index].drop_order != drop_order);
    }

    for (row, style) in [(&titles, Style::new().bold())].into_iter().chain(rows.iter().map(|row| (row, Style::new()))) {
        let mut line = String::new();
        let mut room = screen.width.unwrap_or(usize::MAX);
        for &(index, width) in &shown {
            if columns[index].is_rest {
                line += &row[index].clipped(room).text;
                break;
            }
            let (cell, padding) = (&row[index].text, " ".repeat(width - row[index].width));
            line.extend(if columns[index].is_number { [&padding, cell.as_str()] } else { [cell.as_str(), &padding] });
            line.push_str(&" ".repeat(GAP));
            room = room.saturating_sub(width + GAP);
        }
        writeln!(out, "{}", screen.paint(style, line.trim_end()))?;
    }
    Ok(())
}
