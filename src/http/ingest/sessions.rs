//! The readers of the sessions that are being sent. They are only a cache: a sender repeats whatever is missing.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use axum::body::Bytes;
use flate2::bufread::MultiGzDecoder;
use foldhash::HashMap;

use super::refusal::{MAX_DECODED_BYTES, Refusal};
use crate::agent::dsh::{DecodeError, seq_of};
use crate::config::Config;
use crate::fold::Detail;
use crate::model::{MINUTE, Millis, Name, SessionKey};
use crate::serve::Inbox;
use crate::session::{FactBatch, LineError, Origin, SessionReader, SessionSnapshot, contain_panic};

/// Beyond this many readers, those that have been quiet longest are dropped.
const MAX_SESSIONS: usize = 20_000;

/// A sender that catches up sends old events. It would have to start over if its reader were dropped between batches.
const MIN_QUIET_TIME: Millis = 5 * MINUTE;

/// A batch must say within this many lines where it starts.
const MAX_LINES_WITHOUT_SEQ: usize = 1000;

/// A batch as it arrived.
pub struct Upload {
    pub body: Bytes,
    pub is_gzip: bool,
    /// The name of its token.
    pub sender: Option<Name>,
}

/// A batch that was taken.
pub struct Accepted {
    pub session: SessionSnapshot,
    /// The seq that the session's next batch is to start with.
    pub next_seq: u64,
}

struct OpenSession {
    reader: SessionReader,
    last_batch_at: Millis,
}

pub struct Sessions {
    config: Arc<Config>,
    open: HashMap<SessionKey, Box<OpenSession>>,
}

impl Sessions {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, open: HashMap::default() }
    }

    /// Goes on with another config, and brings the gauges of the open sessions up to date.
    pub fn set_config(&mut self, config: Arc<Config>, inbox: &Inbox) {
        for session in self.open.values_mut() {
            session.reader.set_config(config.clone());
            if let Some(snapshot) = session.reader.snapshot(session.last_batch_at) {
                inbox.send_gauges(snapshot, || ());
            }
        }
        self.config = config;
    }

    /// Reads a batch and gives its facts to `count`. It also returns the batch's decompressed size.
    pub fn take(
        &mut self,
        upload: &Upload,
        now: Millis,
        count: impl FnMut(FactBatch),
    ) -> (u64, Result<Accepted, Refusal>) {
        let body: Box<dyn BufRead> = match upload.is_gzip {
            true => Box::new(BufReader::with_capacity(16 << 10, MultiGzDecoder::new(&upload.body[..]))),
            false => Box::new(&upload.body[..]),
        };
        let mut body = body.take(MAX_DECODED_BYTES + 1);
        // The whole batch is decompressed first, so that its checksum holds before any of it counts.
        let mut text = Vec::new();
        let outcome = match body.read_to_end(&mut text) {
            Err(error) => Err(Refusal::Invalid(error.into())),
            Ok(_) if body.limit() == 0 => Err(Refusal::TooLarge),
            Ok(_) => contain_panic(|| self.read(&text, upload.sender.clone(), now, count))
                .unwrap_or_else(|error| Err(Refusal::Invalid(error))),
        };
        (text.len() as u64, outcome)
    }

    fn read(
        &mut self,
        text: &[u8],
        sender: Option<Name>,
        now: Millis,
        mut count: impl FnMut(FactBatch),
    ) -> Result<Accepted, Refusal> {
        let mut lines = lines(text);
        let mut reader = SessionReader::new(self.config.clone(), Origin::Plugin { sender }, Detail::Counts);
        reader.push_line(lines.next().unwrap_or_default(), &mut count).map_err(invalid)?;
        let header = reader.header().cloned().ok_or_else(|| invalid(LineError::Header(DecodeError::NoHeader)))?;
        let first_seq = first_seq(lines.clone())?;
        // A sender that starts at 0 may have come back from a crash with other events than it sent before.
        let starts_over = first_seq == Some(0);
        if let Some(known) = self.open.remove(&header.key)
            && !starts_over
            && known.reader.header() == Some(&header)
        {
            reader = known.reader;
        }

        let outcome = match first_seq {
            Some(seq) if seq > reader.next_seq() => Err(Refusal::Gap { next_seq: reader.next_seq() }),
            Some(seq) => push_events(&mut reader, seq, lines, &mut count).map_err(invalid),
            None => Ok(()),
        };
        let next_seq = reader.next_seq();
        if next_seq > 0 {
            reader.flush(&mut count);
        }
        let session = reader.snapshot(now).ok_or(Refusal::Unavailable)?;
        if next_seq > 0 && !matches!(outcome, Err(Refusal::Invalid(_))) {
            self.make_room();
            self.open.insert(header.key.clone(), Box::new(OpenSession { reader, last_batch_at: now }));
        }
        outcome.map(|()| Accepted { session, next_seq })
    }

    fn make_room(&mut self) {
        if self.open.len() >= MAX_SESSIONS {
            let mut times: Vec<_> = self.open.values().map(|session| session.last_batch_at).collect();
            let cutoff = *times.select_nth_unstable(MAX_SESSIONS / 20).1;
            self.open.retain(|_, session| session.last_batch_at > cutoff);
        }
    }

    /// Finishes and drops the sessions that have ended.
    pub fn close_ended(&mut self, now: Millis, inbox: &Inbox) {
        let has_ended = |session: &OpenSession| {
            now >= session.reader.ends_at(session.last_batch_at) && now - session.last_batch_at >= MIN_QUIET_TIME
        };
        for (_, mut session) in self.open.extract_if(|_, session| has_ended(session)) {
            session.reader.finish(&mut |facts| inbox.send_facts(facts));
        }
    }
}

/// The seq at which a batch's events start, if it has any. Lines without a seq stand just before the first that has one.
fn first_seq<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Result<Option<u64>, Refusal> {
    let mut without_seq = 0;
    for line in lines.take(MAX_LINES_WITHOUT_SEQ) {
        match seq_of(line) {
            Some(seq) => return Ok(Some(seq.saturating_sub(without_seq))),
            None => without_seq += 1,
        }
    }
    if without_seq == 0 { Ok(None) } else { Err(Refusal::NoEvents) }
}

/// Reads the lines of a batch that starts at `first_seq`.
fn push_events<'a>(
    reader: &mut SessionReader,
    first_seq: u64,
    lines: impl Iterator<Item = &'a [u8]>,
    sink: &mut impl FnMut(FactBatch),
) -> Result<(), LineError> {
    let first_new = reader.next_seq();
    for (seq, line) in (first_seq..).zip(lines) {
        // The reader knows an event that was sent before, but not a line that is no event.
        if seq < first_new && seq_of(line).is_none() {
            continue;
        }
        match reader.push_line(line, sink) {
            // There is no log to read again, so what was counted stands.
            Err(LineError::Retracted(_)) => reader.push_line(line, sink)?,
            outcome => outcome?,
        }
    }
    Ok(())
}

fn invalid(error: LineError) -> Refusal {
    Refusal::Invalid(error.into())
}

/// The lines that are not blank.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    let lines = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    lines.filter(|line| !line.trim_ascii_start().is_empty())
}
