//! Decodes the complete zstd frames of a log. Nothing of a frame is passed on before its checksum holds.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use zstd::stream::read::Decoder;
use zstd::zstd_safe::{self, DCtx};

use super::error::{MAX_FRAME_BYTES, ReadError};

/// A frame that fits these two buffers, as nearly all do, is decoded in one call.
const INPUT_BYTES: usize = 256 << 10;
const OUTPUT_BYTES: usize = 2 << 20;

/// How many places that look like the start of a frame are tried after an incomplete one.
const MAX_FRAME_TRIES: usize = 8;

/// Buffers that are reused from log to log.
pub struct FrameDecoder {
    context: DCtx<'static>,
    input: Vec<u8>,
    output: Vec<u8>,
}

/// Receives decoded bytes. With the last bytes of a frame comes the offset at which it ends.
pub trait Sink: FnMut(&[u8], Option<u64>) -> Result<(), ReadError> {}
impl<F: FnMut(&[u8], Option<u64>) -> Result<(), ReadError>> Sink for F {}

impl FrameDecoder {
    pub fn new() -> Self {
        Self {
            context: DCtx::create(),
            input: Vec::with_capacity(INPUT_BYTES),
            output: Vec::with_capacity(OUTPUT_BYTES),
        }
    }

    /// Decodes from `offset` to the last frame that is complete before `end`.
    pub fn read(
        &mut self,
        log: &mut (impl Read + Seek),
        mut offset: u64,
        end: u64,
        mut sink: impl Sink,
    ) -> Result<(), ReadError> {
        while offset < end {
            self.input.clear();
            log.seek(SeekFrom::Start(offset))?;
            log.take((end - offset).min(INPUT_BYTES as u64)).read_to_end(&mut self.input)?;

            let mut rest = &self.input[..];
            while let Ok(size) = zstd_safe::find_frame_compressed_size(rest) {
                self.output.clear();
                if self.context.decompress(&mut self.output, &rest[..size]).is_err() {
                    break;
                }
                offset += size as u64;
                rest = &rest[size..];
                sink(&self.output, Some(offset))?;
            }
            if rest.len() < self.input.len() {
                continue;
            }

            // The next frame is large, torn or damaged. A first pass tells which, without passing anything on.
            if stream_frame(log, offset, end, |_| Ok(()))?.is_none() {
                if self.finds_later_frame() {
                    return Err(ReadError::Frame { offset, error: io::Error::other("it runs into the next frame") });
                }
                break;
            }
            let Some(next) = stream_frame(log, offset, end, |bytes| sink(bytes, None))? else { break };
            offset = next;
            sink(&[], Some(offset))?;
        }
        Ok(())
    }

    /// Whether a sound frame starts inside the one that seems incomplete. If so, that frame's length is damaged, since
    /// only a log's last frame can be torn.
    fn finds_later_frame(&mut self) -> bool {
        let magic = zstd_safe::MAGICNUMBER.to_le_bytes();
        memchr::memmem::find_iter(&self.input, &magic).skip(1).take(MAX_FRAME_TRIES).any(|start| {
            let rest = &self.input[start..];
            self.output.clear();
            zstd_safe::find_frame_compressed_size(rest)
                .is_ok_and(|size| self.context.decompress(&mut self.output, &rest[..size]).is_ok())
        })
    }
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
