//! Decodes the complete zstd frames of a log. Nothing of a frame is passed on before its checksum holds.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use zstd::stream::read::Decoder;
use zstd::zstd_safe::{self, DCtx};

use super::error::{MAX_FRAME_BYTES, ReadError};

/// A frame that fits these two buffers, as nearly all do, is decoded in one call.
const INPUT_BYTES: usize = 256 << 10;
const OUTPUT_BYTES: usize = 2 << 20;

/// How many places that look like the start of a frame are tried after one that cannot be decoded.
const MAX_FRAME_TRIES: usize = 256;

/// What a compressed log holds, in order.
pub enum Decoded<'a> {
    Bytes(&'a [u8]),
    /// The offset at which a frame ends.
    FrameEnd(u64),
    /// Frames that cannot be decoded. A sound frame follows them.
    Lost(ReadError),
}

/// Buffers that are reused from log to log.
pub struct FrameDecoder {
    context: DCtx<'static>,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl FrameDecoder {
    pub fn new() -> Self {
        Self {
            context: DCtx::create(),
            input: Vec::with_capacity(INPUT_BYTES),
            output: Vec::with_capacity(OUTPUT_BYTES),
        }
    }

    /// Decodes from `offset` to the last frame that is complete before `end`. Damage is an error only if no sound frame
    /// follows it.
    pub fn read(
        &mut self,
        log: &mut (impl Read + Seek),
        mut offset: u64,
        end: u64,
        mut sink: impl FnMut(Decoded) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        while offset < end {
            self.fill_input(log, offset, end)?;
            let mut rest = &self.input[..];
            while let Ok(size) = zstd_safe::find_frame_compressed_size(rest) {
                self.output.clear();
                if self.context.decompress(&mut self.output, &rest[..size]).is_err() {
                    break;
                }
                offset += size as u64;
                rest = &rest[size..];
                sink(Decoded::Bytes(&self.output))?;
                sink(Decoded::FrameEnd(offset))?;
            }
            if rest.len() < self.input.len() {
                continue;
            }

            // The next frame is large, torn or damaged. A first pass tells which, without passing anything on.
            let damage = match stream_frame(log, offset, end, |_| Ok(())) {
                Ok(Some(_)) => {
                    let Some(next) = stream_frame(log, offset, end, |bytes| sink(Decoded::Bytes(bytes)))? else {
                        break;
                    };
                    offset = next;
                    sink(Decoded::FrameEnd(offset))?;
                    continue;
                }
                Ok(None) => None,
                Err(error) if is_damage(&error) => Some(error),
                Err(error) => return Err(error),
            };
            let Some(next) = self.find_sound_frame(log, offset + 1, end)? else { return damage.map_or(Ok(()), Err) };
            // Only a log's last frame can be torn, so one that seems incomplete has a damaged length.
            let overlap = || ReadError::Frame { offset, error: io::Error::other("it runs into the next frame") };
            sink(Decoded::Lost(damage.unwrap_or_else(overlap)))?;
            offset = next;
        }
        Ok(())
    }

    /// Where the first sound frame at or after `offset` starts.
    fn find_sound_frame(
        &mut self,
        log: &mut (impl Read + Seek),
        mut offset: u64,
        end: u64,
    ) -> Result<Option<u64>, ReadError> {
        let magic = zstd_safe::MAGICNUMBER.to_le_bytes();
        // A file can have a hole of any size, so the search ends after the largest frame that there could be.
        let search_end = end.min(offset + MAX_FRAME_BYTES);
        let mut tries = 0;
        let mut decoded = 0;
        loop {
            self.fill_input(log, offset, search_end)?;
            if self.input.len() < magic.len() {
                return Ok(None);
            }
            for start in memchr::memmem::find_iter(&self.input, &magic).map(|index| offset + index as u64) {
                if tries == MAX_FRAME_TRIES || decoded > MAX_FRAME_BYTES {
                    return Ok(None);
                }
                tries += 1;
                let measure = |bytes: &[u8]| {
                    decoded += bytes.len() as u64;
                    Ok(())
                };
                match stream_frame(log, start, end, measure) {
                    Ok(Some(_)) => return Ok(Some(start)),
                    Err(error) if !is_damage(&error) => return Err(error),
                    _ => {}
                }
            }
            // The magic number may lie across two reads.
            offset += (self.input.len() - (magic.len() - 1)) as u64;
        }
    }

    fn fill_input(&mut self, log: &mut (impl Read + Seek), offset: u64, end: u64) -> io::Result<()> {
        self.input.clear();
        log.seek(SeekFrom::Start(offset))?;
        log.take(end.saturating_sub(offset).min(INPUT_BYTES as u64)).read_to_end(&mut self.input).map(drop)
    }
}

/// Whether a wrong bit in a frame can cause this error.
fn is_damage(error: &ReadError) -> bool {
    matches!(error, ReadError::Frame { .. } | ReadError::WindowTooLarge { .. })
}

/// The zstd crate keeps only the name of an error's code, so the library is asked for the name of this one.
fn is_window_too_large(error: &io::Error) -> bool {
    let code = zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge as usize;
    error.to_string() == zstd_safe::get_error_name(code.wrapping_neg())
}

/// Decodes the frame at `offset` piece by piece. Returns where it ends, or `None` if it is incomplete.
fn stream_frame(
    log: &mut (impl Read + Seek),
    offset: u64,
    end: u64,
    mut sink: impl FnMut(&[u8]) -> Result<(), ReadError>,
) -> Result<Option<u64>, ReadError> {
    log.seek(SeekFrom::Start(offset))?;
    let frame = Decoder::new(log.take(end - offset))?.single_frame();
    let mut decoded = BufReader::with_capacity(INPUT_BYTES, frame);
    let mut total = 0;
    loop {
        let bytes = match decoded.fill_buf() {
            Ok([]) => break,
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            Err(error) if error.raw_os_error().is_some() => return Err(error.into()),
            Err(error) if is_window_too_large(&error) => {
                return Err(ReadError::WindowTooLarge { offset });
            }
            Err(error) => return Err(ReadError::Frame { offset, error }),
        };
        let length = bytes.len();
        total += length as u64;
        if total > MAX_FRAME_BYTES {
            return Err(ReadError::FrameTooLarge { offset });
        }
        sink(bytes)?;
        decoded.consume(length);
    }
    let input = decoded.into_inner().finish();
    let frame_end = end - input.get_ref().limit() - input.buffer().len() as u64;
    Ok((frame_end > offset).then_some(frame_end))
}
