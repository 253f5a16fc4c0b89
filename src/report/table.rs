//! Aligned columns that fit the terminal.

use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::printable;

const GAP: usize = 2;

/// On a terminal, names are cut to this many columns.
const MAX_NAME_WIDTH: usize = 36;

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
        let whole = Self::from(text);
        let Some(limit) =
            screen.width.map(|width| (width / 5).clamp(10, MAX_NAME_WIDTH)).filter(|&limit| whole.width > limit)
        else {
            return whole;
        };
        let mut width = 0;
        let fits = |c: &char| {
            width += c.width().unwrap_or(0);
            width < limit
        };
        whole.text.chars().take_while(fits).chain(['…']).collect::<String>().into()
    }

    pub fn painted(self, style: Style, screen: Screen) -> Self {
        Self { text: screen.paint(style, &self.text), ..self }
    }
}

pub struct Column {
    title: &'static str,
    is_number: bool,
    /// On a narrow terminal, columns give way from the highest number down. Those with 0 stay.
    spare: u8,
}

impl Column {
    pub fn text(title: &'static str, spare: u8) -> Self {
        Self { title, is_number: false, spare }
    }

    pub fn number(title: &'static str, spare: u8) -> Self {
        Self { title, is_number: true, spare }
    }
}

pub fn write<const N: usize>(
    out: &mut impl Write,
    screen: Screen,
    columns: [Column; N],
    rows: &[[Cell; N]],
) -> io::Result<()> {
    let titles = columns.each_ref().map(|column| Cell::from(column.title).painted(Style::new().bold(), screen));
    let rows = || std::iter::once(&titles).chain(rows);
    let mut shown: Vec<_> =
        (0..N).map(|index| (index, rows().map(|row| row[index].width).max().unwrap_or(0))).collect();
    while screen.width.is_some_and(|limit| shown.iter().map(|(_, width)| width + GAP).sum::<usize>() > limit + GAP) {
        let Some(spare) = shown.iter().map(|(index, _)| columns[*index].spare).max().filter(|&spare| spare > 0) else {
            break;
        };
        shown.retain(|(index, _)| columns[*index].spare != spare);
    }

    for row in rows() {
        let mut line = String::new();
        for &(index, width) in &shown {
            let (cell, padding) = (&row[index].text, " ".repeat(width - row[index].width));
            line.extend(if columns[index].is_number { [&padding, cell.as_str()] } else { [cell.as_str(), &padding] });
            line.push_str(&" ".repeat(GAP));
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
