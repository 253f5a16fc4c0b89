//! A composition as a stacked bar of characters.

use anstyle::{RgbColor, Style};
use strum::VariantArray;

use super::table::{Cell, Screen};
use crate::model::{Category, Composition};

/// A category, or the gap.
#[derive(Clone, Copy, PartialEq)]
struct Part {
    /// What is drawn where there is no colour.
    letter: char,
    /// What is drawn otherwise. It leaves some room above, so that the bars of a table stay apart.
    block: char,
    colour: u32,
    name: &'static str,
}

/// What the provider counts beyond the six categories.
const GAP: Part = Part { letter: '.', block: '▆', colour: 0x94a3b8, name: "in no category" };

/// The colour that stands for a category everywhere, as `0xRRGGBB`.
fn colour(category: Category) -> u32 {
    [0x6366f1, 0xf59e0b, 0x22c55e, 0xa855f7, 0x3b82f6, 0x14b8a6][category as usize]
}

fn parts() -> impl Iterator<Item = Part> {
    let part = |(category, letter): (Category, char)| Part {
        letter,
        block: '▆',
        colour: colour(category),
        name: category.into_str(),
    };
    Category::VARIANTS.iter().copied().zip("STUIAR".chars()).map(part).chain([GAP])
}

fn coloured(colour: u32) -> Style {
    let [_, red, green, blue] = colour.to_be_bytes();
    Style::new().fg_color(Some(RgbColor(red, green, blue).into()))
}

pub fn style(category: Category) -> Style {
    coloured(colour(category))
}

impl Part {
    fn draw(self, cells: usize, screen: Screen) -> String {
        let character = if screen.colour { self.block } else { self.letter };
        screen.paint(coloured(self.colour), &String::from(character).repeat(cells))
    }
}

/// The part that fills each cell, on a scale where `full` tokens take `length` cells.
fn cells(context: &Composition, gap: i64, full: Option<u64>, length: usize) -> Vec<Part> {
    let gap = gap.max(0) as u64;
    let full = full.unwrap_or(0).max(context.total() + gap).max(1);
    let amounts = context.iter().map(|(_, tokens)| tokens).chain([gap]);
    let shares: Vec<_> = amounts.map(|tokens| tokens as f64 * length as f64 / full as f64).collect();
    let mut counts: Vec<_> = shares.iter().map(|&share| share as usize).collect();
    // Cells left over go to the parts that lost the most in rounding. A context that is not empty gets at least one.
    let wanted = (shares.iter().sum::<f64>().round() as usize).max(usize::from(context.total() + gap > 0));
    let mut by_loss: Vec<_> = (0..shares.len()).collect();
    by_loss.sort_by(|&a, &b| shares[b].fract().total_cmp(&shares[a].fract()));
    let left_over = wanted.saturating_sub(counts.iter().sum());
    by_loss.into_iter().take(left_over).for_each(|index| counts[index] += 1);
    parts().zip(counts).flat_map(|(part, count)| std::iter::repeat_n(part, count)).collect()
}

fn draw(cells: &[Part], screen: Screen) -> String {
    cells.chunk_by(|a, b| a == b).map(|run| run[0].draw(run.len(), screen)).collect()
}

/// The categories and the gap above it, on a scale where `full` tokens take `width` cells. `None` fills the width.
pub fn stacked(context: &Composition, gap: u64, full: Option<u64>, width: usize, screen: Screen) -> Cell {
    let cells = cells(context, gap as i64, full, width);
    Cell { text: draw(&cells, screen), width: cells.len() }
}

/// How many cells a table gives its bars.
pub fn width(screen: Screen) -> usize {
    if screen.width.is_some_and(|width| width < 100) { 12 } else { 20 }
}

/// The same upright: one text for each row, from the bottom.
pub fn column(
    context: &Composition,
    gap: i64,
    full: u64,
    (width, height): (usize, usize),
    screen: Screen,
) -> Vec<String> {
    let mut rows: Vec<_> = cells(context, gap, Some(full), height)
        .iter()
        .map(|&part| Part { block: '█', ..part }.draw(width, screen))
        .collect();
    rows.resize(height, " ".repeat(width));
    rows
}

/// A bar against the whole window, with a mark at the threshold.
pub fn gauge(
    context: &Composition,
    gap: i64,
    window: Option<u64>,
    threshold: Option<u64>,
    width: usize,
    screen: Screen,
) -> String {
    const FREE: Part = Part { letter: '─', block: '─', colour: GAP.colour, name: "" };
    const THRESHOLD: Part = Part { letter: '│', block: '│', colour: 0xef4444, name: "" };
    let full = (context.total() + gap.max(0) as u64).max(window.max(threshold).unwrap_or(1));
    let mut cells = cells(context, gap, Some(full), width);
    cells.resize(width, FREE);
    if let Some(threshold) = threshold {
        cells[((threshold as f64 / full as f64 * width as f64) as usize).min(width - 1)] = THRESHOLD;
    }
    draw(&cells, screen)
}

/// Each part's mark and name.
pub fn keys(screen: Screen) -> impl Iterator<Item = Cell> {
    parts()
        .map(move |part| Cell { text: format!("{} {}", part.draw(1, screen), part.name), width: part.name.len() + 2 })
}

pub fn legend(screen: Screen) -> String {
    let mut text = String::new();
    let mut column = 0;
    for key in keys(screen) {
        if column > 0 {
            let wraps = screen.width.is_some_and(|limit| column + key.width > limit);
            text += if wraps { "\n" } else { "  " };
            column = if wraps { 0 } else { column };
        }
        text += &key.text;
        column += key.width + 2;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_go_to_the_parts_that_fill_them() {
        let mut context = Composition::default();
        for (category, tokens) in Category::VARIANTS.iter().copied().zip([2, 2, 2, 0, 20, 64]) {
            context[category] = tokens;
        }
        let bar = |full| stacked(&context, 10, full, 10, Screen { width: None, colour: false }).text;
        assert_eq!([bar(None), bar(Some(200)), bar(Some(10_000))], ["AARRRRRRR.", "ARRR.", "R"]);
    }
}
