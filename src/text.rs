//! Text from logs, made safe to show.

use std::borrow::Cow;

/// Replaces whatever a terminal would obey rather than show: control characters and changes of direction.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_command = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(is_command) { text.replace(is_command, "\u{fffd}").into() } else { text.into() }
}
