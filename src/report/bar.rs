//! A composition as a stacked bar of characters.

use anstyle::{RgbColor, Style};

use super::table::{Cell, Screen};
use crate::fold::{Category, Composition};

/// What the provider counts beyond the estimate.
const GAP: (char, char, u32, &str) = ('.', '░', 0x94a3b8, "not in the estimate");

/// Each part's letter for where there is no colour, its block, colour and name.
fn parts() -> impl Iterator<Item = (char, char, u32, &'static str)> {
    let categories = Category::ALL.into_iter().zip("STUIAR".chars());
    categories.map(|(category, letter)| (letter, '█', category.colour(), category.name())).chain([GAP])
}

fn draw((letter, block, colour, _): (char, char, u32, &str), cells: usize, screen: Screen) -> String {
    let [_, red, green, blue] = colour.to_be_bytes();
    let style = Style::new().fg_color(Some(RgbColor(red, green, blue).into()));
    screen.paint(style, &String::from(if screen.colour { block } else { letter }).repeat(cells))
}

/// The estimate and the gap above it, on a scale where `full` tokens take `width` cells. `None` fills the width.
pub fn stacked(context: &Composition, gap: i64, full: Option<u64>, width: usize, screen: Screen) -> Cell {
    let gap = gap.max(0) as u64;
    let full = full.unwrap_or(0).max(context.total() + gap).max(1);
    let (mut text, mut tokens_so_far, mut drawn) = (String::new(), 0, 0);
    for (part, tokens) in parts().zip(context.iter().map(|(_, tokens)| tokens).chain([gap])) {
        tokens_so_far += tokens;
        let end = (tokens_so_far as f64 * width as f64 / full as f64).round() as usize;
        if end > drawn {
            text += &draw(part, end - drawn, screen);
            drawn = end;
        }
    }
    Cell { text, width: drawn }
}

pub fn legend(screen: Screen) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for part in parts() {
        let width = part.3.len() + 2;
        if column > 0 {
            let wraps = screen.width.is_some_and(|limit| column + width > limit);
            text += if wraps { "\n" } else { "  " };
            column = if wraps { 0 } else { column };
        }
        text += &format!("{} {}", draw(part, 1, screen), part.3);
        column += width + 2;
    }
    text
}
