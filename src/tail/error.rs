//! Why a log could not be read.

use std::io;
use std::path::PathBuf;

use crate::agent::dsh::DecodeError;
use crate::fold::BrokenSurface;

/// A log or folder that could not be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {problem}", crate::text::printable(&.path.to_string_lossy()))]
pub struct LogError {
    pub path: PathBuf,
    pub problem: Problem,
}

/// What is wrong with a log.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(
        "permission denied. The harness keeps its logs private (0600 in 0700 folders): run dsh-exporter as their \
         owner, or with the capability CAP_DAC_READ_SEARCH"
    )]
    Permission,
    #[error("{0}")]
    Io(io::Error),
    #[error("line {line}: {error}")]
    Line { line: u64, error: DecodeError },
    #[error("{0}")]
    Format(DecodeError),
    #[error("line {line}: {error}")]
    Surface { line: u64, error: BrokenSurface },
    #[error("the zstd frame at byte {offset} is damaged: {error}")]
    Frame { offset: u64, error: io::Error },
    #[error("a line is longer than the limit of {} MiB", super::MAX_LINE_BYTES >> 20)]
    LineTooLong,
    #[error("the zstd frame at byte {offset} decodes to more than the limit of {} GiB", super::frames::MAX_FRAME_BYTES >> 30)]
    FrameTooLarge { offset: u64 },
    #[error("the zstd frame at byte {offset} has a window above the limit of 128 MiB; compress it without --long")]
    WindowTooLarge { offset: u64 },
    #[error("there is no such store; --store names another")]
    NoStore,
    #[error("reading was stopped")]
    Stopped,
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::PermissionDenied { Self::Permission } else { Self::Io(error) }
    }
}

crate::fold::vocabulary! {
    /// The kinds of [`Problem`] that an operator acts on differently.
    Cause { Permission = "permission", Unsupported = "unsupported", Damaged = "damaged", Limit = "limit", Io = "io" }
}

impl Problem {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Permission => Cause::Permission,
            Self::Io(_) | Self::NoStore | Self::Stopped => Cause::Io,
            Self::Format(DecodeError::Unsupported(_)) => Cause::Unsupported,
            Self::Line { error: DecodeError::TooDeep, .. }
            | Self::LineTooLong
            | Self::FrameTooLarge { .. }
            | Self::WindowTooLarge { .. } => Cause::Limit,
            Self::Line { .. } | Self::Format(_) | Self::Surface { .. } | Self::Frame { .. } => Cause::Damaged,
        }
    }

    /// Whether the file has gone. That is housekeeping, not a fault.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Io(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    }

    pub fn at(self, path: impl Into<PathBuf>) -> LogError {
        LogError { path: path.into(), problem: self }
    }
}
