//! The server's errors.

use std::path::{Path, PathBuf};

use serde_saphyr::Spanned;

/// Why the server cannot start. The message is complete, and holds no secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An address cannot be bound.
    #[error("cannot listen on {address:?}: {message}")]
    Listen { address: String, message: String },
    /// The configuration file, or a file that it names, cannot be used.
    #[error("web config {}{}: {message}", path.display(), line.map(|n| format!(", line {n}")).unwrap_or_default())]
    Config { path: PathBuf, line: Option<u64>, message: String },
}

/// What is wrong with the configuration, and how to fix it.
pub struct ConfigError {
    pub line: Option<u64>,
    pub message: String,
}

impl ConfigError {
    /// An error in the file as a whole.
    pub fn new(message: impl Into<String>) -> ConfigError {
        ConfigError { line: None, message: message.into() }
    }

    /// An error in one value.
    pub fn at<T>(value: &Spanned<T>, message: impl Into<String>) -> ConfigError {
        ConfigError { line: Some(value.referenced.line()), message: message.into() }
    }

    /// Names the file that has the error.
    pub fn in_file(self, path: &Path) -> Error {
        Error::Config { path: path.to_owned(), line: self.line, message: self.message }
    }
}
