//! Reads a log's header alone.

use std::fs::File;

use super::{Cursor, LogFile, Problem, read_lines};
use crate::agent::dsh::Header;

/// Nearly every header ends within this many bytes of its log.
const HEADER_BYTES: u64 = 4096;

/// `None` while the log has no whole line.
pub fn read_header(log: &LogFile) -> Result<Option<Header>, Problem> {
    let (mut file, mut header) = (File::open(&log.path)?, None);
    for end in [log.size.min(HEADER_BYTES), log.size] {
        let outcome = read_lines(&mut file, log.compressed, &mut Cursor::default(), end, |line| {
            if line.trim_ascii().is_empty() {
                return Ok(());
            }
            header = Some(Header::parse(line).map_err(Problem::Format)?);
            Err(Problem::Stopped)
        });
        if header.is_some() {
            break;
        }
        outcome?;
    }
    Ok(header)
}
