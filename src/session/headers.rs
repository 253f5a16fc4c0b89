//! Reads a log's header alone.

use std::fs::File;

use super::reader::LineError;
use super::waste::Waste;
use crate::agent::dsh::Decoder;
use crate::model::Header;
use crate::tail::{Cursor, LogFile, ReadError, read_lines};

/// Nearly every header ends within this many bytes of its log.
const HEADER_BYTES: u64 = 4096;

/// `None` while the log has no whole line.
pub fn read_header(log: &LogFile) -> Result<Option<Header>, ReadError> {
    let mut file = File::open(&log.path)?;
    let mut header = None;
    for end in [log.size.min(HEADER_BYTES), log.size] {
        let mut waste = Waste::default();
        let outcome = read_lines(&mut file, log.compressed, &mut Cursor::default(), end, |line| {
            let line = line?;
            if line.trim_ascii().is_empty() {
                return Ok(waste.add(line).map_err(LineError::from)?);
            }
            header = Some(Decoder::start(line).map_err(LineError::Header)?.1);
            Err(ReadError::Stopped)
        });
        if header.is_some() {
            break;
        }
        outcome?;
    }
    Ok(header)
}
