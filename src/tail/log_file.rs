//! A log as it was when it was found.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::error::{LogError, ReadError};
use crate::agent::dsh::layout::LogName;
use crate::model::Millis;

/// The file that holds a session.
#[derive(Debug, Clone, PartialEq)]
pub struct LogFile {
    pub path: PathBuf,
    /// The format that its name gives.
    pub format: u64,
    pub compressed: bool,
    pub size: u64,
    pub modified: SystemTime,
}

/// Changes whenever a log does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint(pub u64);

/// The hash of a path. The path itself is private, and is never stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathKey(pub u64);

impl PathKey {
    pub fn of(path: &Path) -> Self {
        Self(xxh3_64(path.as_os_str().as_encoded_bytes()))
    }
}

impl LogFile {
    pub fn at(path: PathBuf) -> Result<Self, LogError> {
        let log = fs::metadata(&path).and_then(|metadata| Self::new(path.clone(), &metadata));
        log.map_err(|error| ReadError::from(error).at(path))
    }

    fn new(path: PathBuf, metadata: &Metadata) -> io::Result<Self> {
        if !metadata.is_file() {
            // Opening a pipe would wait for ever.
            return Err(io::Error::other("not a regular file"));
        }
        let format = path.file_name().and_then(|name| LogName::parse(name.to_str()?)).map_or(0, |name| name.format);
        let compressed = path.extension().is_some_and(|extension| extension == "zstd" || extension == "zst");
        Ok(Self { path, format, compressed, size: metadata.len(), modified: metadata.modified()? })
    }

    pub fn modified_ms(&self) -> Millis {
        jiff::Timestamp::try_from(self.modified).map_or(0, jiff::Timestamp::as_millisecond)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let modified = self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        let seed = self.size ^ self.format << 56 ^ u64::from(self.compressed) << 55;
        Fingerprint(xxh3_64_with_seed(&modified.to_le_bytes(), seed))
    }
}
