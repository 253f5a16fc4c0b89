//! Why a line cannot be decoded.

/// The newest log format that this build reads.
pub const NEWEST_FORMAT: u64 = 4;

/// How deep tool results may nest. The harness writes one level.
pub const MAX_NESTING: usize = 16;

/// Our own message for content that nests deeper. A serde error can carry nothing but a message.
pub const TOO_DEEP: &str = "content nested too deeply";

/// No variant quotes the line, since it may hold conversation text.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum DecodeError {
    #[error("log format v{0} is not supported (this build reads v0 to v{NEWEST_FORMAT}); upgrade dsh-exporter")]
    Unsupported(u64),
    #[error("it does not start with a session header")]
    NoHeader,
    #[error("it is not UTF-8")]
    NotUtf8,
    #[error("invalid JSON at column {0}")]
    Syntax(usize),
    #[error("{problem} at column {column}")]
    Shape { problem: String, column: usize },
    #[error("content is nested more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("event {found} stands where event {expected} should be")]
    Sequence { expected: u64, found: u64 },
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        let message = error.to_string();
        let column = error.column();
        if message.starts_with(TOO_DEEP) {
            return Self::TooDeep;
        }
        if !error.is_data() {
            return Self::Syntax(column);
        }
        // Only the messages about fields are free of the offending value.
        let is_about_a_field = message.starts_with("missing field") || message.starts_with("duplicate field");
        let problem = match message.split_once(" at line ") {
            Some((problem, _)) if is_about_a_field => problem,
            None if is_about_a_field => &message,
            _ => "a value of the wrong type or range",
        };
        Self::Shape { problem: problem.to_owned(), column }
    }
}
