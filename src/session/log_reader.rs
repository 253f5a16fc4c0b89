//! Reads a session from its log, as the log grows.

use std::fs::File;
use std::io::{Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use super::reader::{FactBatch, LineError, Origin, SessionReader};
use super::summary::Summary;
use crate::agent::dsh::{DecodeError, NEWEST_FORMAT};
use crate::config::Config;
use crate::fold::Detail;
use crate::tail::{Cursor, LogError, LogFile, ReadError, UnreadableCause, read_lines};

/// A [`SessionReader`], and how far it has come in a log.
///
/// If the log was rewritten or upgraded, the reader starts again from the top and repeats its facts, with the same
/// ordinals. The caller tells those from new ones.
#[derive(Debug)]
pub struct LogReader {
    session: SessionReader,
    /// `None` if the next read must start from the top.
    cursor: Option<Cursor>,
    is_incomplete: bool,
    bytes_read: u64,
}

impl LogReader {
    pub fn new(config: Arc<Config>, detail: Detail) -> Self {
        let session = SessionReader::new(config, Origin::Log(PathBuf::new()), detail);
        Self { session, cursor: None, is_incomplete: false, bytes_read: 0 }
    }

    /// Reads what is new in the log. After an error, what came before the fault stands.
    pub fn read(&mut self, log: &LogFile, mut sink: impl FnMut(FactBatch)) -> Result<(), LogError> {
        let origin = Origin::Log(log.path.clone());
        if *self.session.origin() != origin {
            self.session.restart(origin);
            self.cursor = None;
        }
        let outcome = contain_panic(|| {
            if log.format > NEWEST_FORMAT {
                return Err(LineError::Header(DecodeError::Unsupported(log.format)).into());
            }
            self.read_from(&mut File::open(&log.path)?, log.compressed, log.size, &mut sink)
        });
        let outcome = outcome.unwrap_or_else(|error| {
            self.restart();
            Err(error)
        });
        self.is_incomplete = outcome.is_err();
        outcome.map_err(|error| error.at(&log.path))
    }

    /// Reads a log for the only time. A log that was deleted meanwhile gives no facts and no error.
    ///
    /// If parts were skipped, the error names them, although all the rest was read.
    pub fn read_once(&mut self, log: &LogFile, mut sink: impl FnMut(FactBatch)) -> Result<(), LogError> {
        let outcome = self.read(log, &mut sink);
        self.finish(sink);
        let error = outcome.err().map(|failure| failure.error).filter(|error| !error.is_not_found());
        let error = match (self.session.skips(), error) {
            (None, None) => return Ok(()),
            (None, Some(error)) => error,
            (Some(skips), None) => {
                ReadError::Content { cause: UnreadableCause::Damaged, message: format!("{skips}. The rest was read") }
            }
            (Some(skips), Some(error)) => {
                ReadError::Content { cause: error.cause(), message: format!("{skips}; {error}") }
            }
        };
        Err(error.at(&log.path))
    }

    /// As [`Self::read`], for the first `size` bytes of any source.
    pub fn read_from(
        &mut self,
        log: &mut (impl Read + Seek),
        compressed: bool,
        size: u64,
        sink: &mut impl FnMut(FactBatch),
    ) -> Result<(), ReadError> {
        if let Some(cursor) = self.cursor.take().filter(|cursor| cursor.offset() > 0)
            && cursor.is_valid_in(log)?
            && self.advance(cursor, log, compressed, size, sink).is_ok()
        {
            return Ok(());
        }
        // What looks like damage past the cursor may be a log that was rewritten, and a line may take earlier ones back. Only the whole log can tell.
        self.restart();
        self.advance(Cursor::default(), log, compressed, size, sink)
    }

    fn restart(&mut self) {
        self.session.restart(self.session.origin().clone());
        self.cursor = None;
    }

    fn advance(
        &mut self,
        mut cursor: Cursor,
        log: &mut (impl Read + Seek),
        compressed: bool,
        size: u64,
        sink: &mut impl FnMut(FactBatch),
    ) -> Result<(), ReadError> {
        let start = cursor.offset();
        let outcome = read_lines(log, compressed, &mut cursor, size, |line| match line {
            Ok(line) => Ok(self.session.push_line(line, sink)?),
            Err(error) => self.session.skip_lines(error, sink),
        });
        self.bytes_read += cursor.offset() - start;
        self.session.flush(sink);
        outcome?;
        cursor.remember(log)?;
        self.cursor = Some(cursor);
        Ok(())
    }

    /// See [`SessionReader::finish`].
    pub fn finish(&mut self, mut sink: impl FnMut(FactBatch)) {
        if self.session.has_pending_facts() {
            self.session.finish(&mut sink);
            self.cursor = None;
        }
    }

    pub fn session(&self) -> &SessionReader {
        &self.session
    }

    /// The session's figures, which say whether the last read failed.
    pub fn summary(&self) -> Option<Summary> {
        let summary = self.session.summary()?;
        Some(Summary { incomplete: summary.incomplete || self.is_incomplete, ..summary })
    }

    /// How many bytes it has read in all, those that it read twice included.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }
}

/// Turns a panic into an error, so that a bug that one session meets does not stop all the others.
pub fn contain_panic<T>(read: impl FnOnce() -> T) -> Result<T, ReadError> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|_| ReadError::Content {
        cause: UnreadableCause::Damaged,
        message: "dsh-exporter failed on it. That is a bug; please report it".into(),
    })
}
