//! Why a log could not be read.

use std::io;
use std::path::PathBuf;

use strum::{IntoStaticStr, VariantArray};

use crate::model::{SkipCause, printable};

/// The longest line that is read. Real ones reach a few megabytes.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// The most that one frame may decode to. An upgrade writes a session's whole history as one frame.
pub const MAX_FRAME_BYTES: u64 = 2 << 30;

/// A log or folder that could not be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {error}", printable(&.path.to_string_lossy()))]
pub struct LogError {
    pub path: PathBuf,
    pub error: ReadError,
}

/// What is wrong with a log.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(
        "permission denied. The harness keeps its logs private (0600 in 0700 folders): run dsh-exporter as their \
         owner, or with the capability CAP_DAC_READ_SEARCH"
    )]
    Permission,
    #[error("{0}")]
    Io(io::Error),
    /// Whoever took the lines could not use one.
    #[error("{message}")]
    Content { cause: UnreadableCause, message: String },
    #[error("the zstd frame at byte {offset} is damaged: {error}")]
    Frame { offset: u64, error: io::Error },
    #[error("a line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)]
    LineTooLong,
    #[error("the zstd frame at byte {offset} decodes to more than the limit of {} GiB", MAX_FRAME_BYTES >> 30)]
    FrameTooLarge { offset: u64 },
    #[error("the zstd frame at byte {offset} has a window above the limit of 128 MiB; compress it without --long")]
    WindowTooLarge { offset: u64 },
    #[error("there is no such store; --store names another")]
    NoStore,
    /// Whoever took the lines needs no more.
    #[error("reading was stopped")]
    Stopped,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::PermissionDenied { Self::Permission } else { Self::Io(error) }
    }
}

/// The kinds of [`ReadError`] that an operator acts on differently.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum UnreadableCause {
    Permission,
    Unsupported,
    Damaged,
    Limit,
    Io,
}

impl ReadError {
    pub fn cause(&self) -> UnreadableCause {
        match self {
            Self::Permission => UnreadableCause::Permission,
            Self::Io(_) | Self::NoStore | Self::Stopped => UnreadableCause::Io,
            Self::Content { cause, .. } => *cause,
            Self::LineTooLong | Self::FrameTooLarge { .. } | Self::WindowTooLarge { .. } => UnreadableCause::Limit,
            Self::Frame { .. } => UnreadableCause::Damaged,
        }
    }

    /// The cause under which the lines that this error cost are counted, if reading goes on after them.
    pub fn skip_cause(&self) -> SkipCause {
        if self.cause() == UnreadableCause::Limit { SkipCause::Limit } else { SkipCause::DamagedFrame }
    }

    /// Whether the file has gone. Users delete old logs, so that is no fault.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    }

    pub fn at(self, path: impl Into<PathBuf>) -> LogError {
        LogError { path: path.into(), error: self }
    }
}
