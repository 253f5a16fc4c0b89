//! Short texts from logs, and how to make them safe to show.

use std::borrow::Cow;

/// A short identifier from a log, such as a tool, a model or an error code.
pub type Name = compact_str::CompactString;

/// The name of something that the log does not name.
pub const UNKNOWN: Name = Name::const_new("unknown");

/// The name that stands for all names beyond a limit.
pub const OTHER: Name = Name::const_new("other");

/// Label values from logs are cut to this many characters.
pub const MAX_LABEL_CHARS: usize = 128;

/// The first `chars` characters of a text.
pub fn truncated(text: &str, chars: usize) -> &str {
    if text.len() <= chars {
        return text;
    }
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// Replaces whatever a terminal would obey rather than show: control characters and changes of direction.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_command = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(is_command) { text.replace(is_command, "\u{fffd}").into() } else { text.into() }
}
