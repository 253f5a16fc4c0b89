//! The whole lines of a log, from where the last read stopped.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use super::error::{MAX_LINE_BYTES, ReadError};
use super::frames::FrameDecoder;

/// How many bytes before a [`Cursor`] are compared to tell that a log is still the same.
const CHECKED_BYTES: u64 = 256;

thread_local! {
    static FRAMES: RefCell<FrameDecoder> = RefCell::new(FrameDecoder::new());
}

/// How far a log has been read: always to the end of a line, and of a frame.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    offset: u64,
    /// Of the bytes just before the offset.
    checksum: u64,
    /// The last line was passed on before its line break arrived.
    lacks_line_break: bool,
}

impl Cursor {
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Notes what the log holds just before the cursor, for [`Self::is_valid_in`].
    pub fn remember(&mut self, log: &mut (impl Read + Seek)) -> io::Result<()> {
        self.checksum = self.read_checksum(log)?;
        Ok(())
    }

    /// Whether the log still has what was read. It can shrink and regrow between two looks.
    pub fn is_valid_in(&self, log: &mut (impl Read + Seek)) -> io::Result<bool> {
        Ok(self.offset == 0 || self.read_checksum(log)? == self.checksum)
    }

    fn read_checksum(&self, log: &mut (impl Read + Seek)) -> io::Result<u64> {
        let length = self.offset.min(CHECKED_BYTES);
        let mut bytes = Vec::with_capacity(length as usize);
        log.seek(SeekFrom::Start(self.offset - length))?;
        log.take(length).read_to_end(&mut bytes)?;
        Ok(xxhash_rust::xxh3::xxh3_64(&bytes))
    }
}

/// Gives `take` each whole line between the cursor and `end`, and moves the cursor past them.
///
/// Blank lines are passed on too, so that line numbers are right.
pub fn read_lines(
    log: &mut (impl Read + Seek),
    compressed: bool,
    cursor: &mut Cursor,
    end: u64,
    mut take: impl FnMut(&[u8]) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut splitter = Splitter { partial: Vec::new(), lacks_line_break: cursor.lacks_line_break };
    if compressed {
        return FRAMES.with_borrow_mut(|frames| {
            frames.read(log, cursor.offset, end, |bytes: &[u8], frame_end: Option<u64>| {
                splitter.push(bytes, &mut take)?;
                if let Some(frame_end) = frame_end
                    && (splitter.partial.is_empty() || splitter.finish(&mut take)?)
                {
                    cursor.offset = frame_end;
                    cursor.lacks_line_break = splitter.lacks_line_break;
                }
                Ok(())
            })
        });
    }

    log.seek(SeekFrom::Start(cursor.offset))?;
    let mut position = cursor.offset;
    let mut input = BufReader::with_capacity(64 << 10, log.take(end.saturating_sub(position)));
    while let bytes @ [_, ..] = input.fill_buf()? {
        let length = bytes.len();
        splitter.push(bytes, &mut take)?;
        input.consume(length);
        position += length as u64;
        cursor.offset = position - splitter.partial.len() as u64;
    }
    if splitter.finish(&mut take)? {
        cursor.offset = position;
    }
    cursor.lacks_line_break = splitter.lacks_line_break;
    Ok(())
}

struct Splitter {
    partial: Vec<u8>,
    lacks_line_break: bool,
}

impl Splitter {
    fn push(&mut self, bytes: &[u8], take: &mut impl FnMut(&[u8]) -> Result<(), ReadError>) -> Result<(), ReadError> {
        let mut start = 0;
        for newline in memchr::memchr_iter(b'\n', bytes) {
            let is_late_line_break = std::mem::take(&mut self.lacks_line_break)
                && self.partial.iter().chain(&bytes[start..newline]).all(u8::is_ascii_whitespace);
            if is_late_line_break {
                self.partial.clear();
            } else if self.partial.is_empty() {
                take(&bytes[start..newline])?;
            } else {
                self.buffer(&bytes[start..newline])?;
                take(&std::mem::take(&mut self.partial))?;
            }
            start = newline + 1;
        }
        self.buffer(&bytes[start..])
    }

    fn buffer(&mut self, bytes: &[u8]) -> Result<(), ReadError> {
        if self.partial.len() + bytes.len() > MAX_LINE_BYTES {
            return Err(ReadError::LineTooLong);
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }

    /// Passes on a last line that lacks only its newline, as editors leave it. Returns whether there was one.
    fn finish(&mut self, take: &mut impl FnMut(&[u8]) -> Result<(), ReadError>) -> Result<bool, ReadError> {
        let line = self.partial.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.partial);
        let whole =
            line.trim_ascii_end().ends_with(b"}") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok();
        // Bytes that cannot start a line are no write in progress. They are passed on, so that they get an error.
        let whole = whole || line.trim_ascii_start().first().is_some_and(|first| !b"{\0\xEF".contains(first));
        if whole {
            take(&std::mem::take(&mut self.partial))?;
            self.lacks_line_break = true;
        }
        Ok(whole)
    }
}
