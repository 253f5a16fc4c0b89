//! Stops the reading of a log that holds next to nothing. A megabyte of zstd can decode to gigabytes of blank lines.

/// What any log may waste, however few events it has.
const FREE_LINES: u64 = 100_000;
const FREE_BYTES: u64 = 256 << 20;

/// How many more lines each event allows.
const LINES_PER_EVENT: u64 = 10;

#[derive(Debug, thiserror::Error)]
#[error("more than {FREE_LINES} lines, or {} MiB, are blank, repeated or no events", FREE_BYTES >> 20)]
pub struct TooMuchWaste;

/// The lines that gave no event, compared with those that did.
#[derive(Debug, Default)]
pub struct Waste {
    events: u64,
    lines: u64,
    bytes: u64,
}

impl Waste {
    pub fn note_event(&mut self) {
        self.events += 1;
    }

    pub fn add(&mut self, line: &[u8]) -> Result<(), TooMuchWaste> {
        self.lines += 1;
        self.bytes += line.len() as u64;
        let is_too_much = self.lines > FREE_LINES + self.events * LINES_PER_EVENT || self.bytes > FREE_BYTES;
        if is_too_much { Err(TooMuchWaste) } else { Ok(()) }
    }
}
