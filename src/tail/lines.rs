//! The whole lines of a log, from where the last read stopped.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use super::error::{MAX_LINE_BYTES, ReadError};
use super::frames::{Decoded, FrameDecoder};

/// How many bytes before a [`Cursor`] are compared to tell that a log is still the same.
const CHECKED_BYTES: u64 = 256;

/// A line that is too long is skipped if it ends within this many bytes. Otherwise reading stops.
const MAX_SKIPPED_BYTES: usize = 4 * MAX_LINE_BYTES;

/// Receives a line, or the reason why some lines are lost at this place. Reading stops if it returns an error.
trait Take: FnMut(Result<&[u8], ReadError>) -> Result<(), ReadError> {}
impl<F: FnMut(Result<&[u8], ReadError>) -> Result<(), ReadError>> Take for F {}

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
    /// The log ended inside a line, and what was passed on may be passed on again or prove to be only a part of it.
    must_start_over: bool,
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

    /// Whether reading can go on from here. A log can shrink and regrow between two looks.
    pub fn is_valid_in(&self, log: &mut (impl Read + Seek)) -> io::Result<bool> {
        Ok(!self.must_start_over && (self.offset == 0 || self.read_checksum(log)? == self.checksum))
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
    mut take: impl FnMut(Result<&[u8], ReadError>) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut splitter = Splitter { partial: Vec::new(), skipped: 0, lacks_line_break: cursor.lacks_line_break };
    if compressed {
        FRAMES.with_borrow_mut(|frames| {
            frames.read(log, cursor.offset, end, |decoded| match decoded {
                Decoded::Bytes(bytes) => splitter.push(bytes, &mut take),
                Decoded::FrameEnd(offset) => {
                    cursor.must_start_over = !splitter.is_between_lines() && !splitter.finish(&mut take)?;
                    if !cursor.must_start_over {
                        cursor.offset = offset;
                        cursor.lacks_line_break = splitter.lacks_line_break;
                    }
                    Ok(())
                }
                Decoded::Lost(error) => splitter.lose_line(error, &mut take),
            })
        })?;
        return splitter.check_length();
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
    splitter.check_length()?;
    if splitter.finish(&mut take)? {
        cursor.offset = position;
        cursor.must_start_over = true;
    }
    cursor.lacks_line_break = splitter.lacks_line_break;
    Ok(())
}

struct Splitter {
    partial: Vec<u8>,
    /// How much of the current line was dropped because it is too long.
    skipped: usize,
    lacks_line_break: bool,
}

impl Splitter {
    fn push(&mut self, bytes: &[u8], take: &mut impl Take) -> Result<(), ReadError> {
        let mut start = 0;
        for newline in memchr::memchr_iter(b'\n', bytes) {
            let is_late_line_break = std::mem::take(&mut self.lacks_line_break)
                && self.skipped == 0
                && self.partial.iter().chain(&bytes[start..newline]).all(u8::is_ascii_whitespace);
            if is_late_line_break {
                self.partial.clear();
            } else if self.is_between_lines() {
                take(Ok(&bytes[start..newline]))?;
            } else {
                self.buffer(&bytes[start..newline])?;
                match self.check_length() {
                    Ok(()) => take(Ok(&std::mem::take(&mut self.partial)))?,
                    Err(error) => self.lose_line(error, take)?,
                }
            }
            start = newline + 1;
        }
        self.buffer(&bytes[start..])
    }

    fn buffer(&mut self, bytes: &[u8]) -> Result<(), ReadError> {
        let length = self.skipped + self.partial.len() + bytes.len();
        if length > MAX_SKIPPED_BYTES {
            return Err(ReadError::LineTooLong);
        }
        if length > MAX_LINE_BYTES {
            self.partial = Vec::new();
            self.skipped = length;
        } else {
            self.partial.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn is_between_lines(&self) -> bool {
        self.partial.is_empty() && self.skipped == 0
    }

    /// Fails if the current line is too long.
    fn check_length(&self) -> Result<(), ReadError> {
        if self.skipped > 0 { Err(ReadError::LineTooLong) } else { Ok(()) }
    }

    fn lose_line(&mut self, error: ReadError, take: &mut impl Take) -> Result<(), ReadError> {
        self.partial.clear();
        self.skipped = 0;
        take(Err(error))
    }

    /// Passes on a last line that lacks only its newline, as editors leave it. Returns whether there was one.
    fn finish(&mut self, take: &mut impl Take) -> Result<bool, ReadError> {
        let line = self.partial.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.partial);
        let whole =
            line.trim_ascii_end().ends_with(b"}") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok();
        // Bytes that cannot start a line are no write in progress. They are passed on, so that they are reported.
        let whole = whole || line.trim_ascii_start().first().is_some_and(|first| !b"{\0\xEF".contains(first));
        if whole {
            take(Ok(&std::mem::take(&mut self.partial)))?;
            self.lacks_line_break = true;
        }
        Ok(whole)
    }
}
