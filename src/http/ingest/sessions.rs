//! The folds of the sessions that are being sent. They are only a cache: a sender repeats whatever is missing.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use foldhash::HashMap;

use super::{MAX_DECODED_BYTES, Refusal, SENDER_LABEL};
use crate::agent::dsh::{DecodeError, Header, Millis, Name};
use crate::config::{Config, StoreLabels};
use crate::fold::Totals;
use crate::metrics::{ACTIVE_FOR, Scope};
use crate::serve::{Batch, Feed, Glimpse};
use crate::summary::Summary;
use crate::tail::{LineFold, PlaceKey, Problem};

/// Beyond this many folds, those that have been quiet longest are dropped.
const MAX_SESSIONS: usize = 20_000;

/// A batch as it arrived.
pub struct Delivery {
    pub body: axum::body::Bytes,
    pub is_gzip: bool,
    /// The name of its token.
    pub sender: Option<Name>,
}

struct Received {
    fold: LineFold,
    totals: Totals,
    scope: Scope,
    heard: Millis,
}

pub struct Sessions {
    config: Arc<Config>,
    feed: Feed,
    folds: HashMap<(Name, Millis), Box<Received>>,
}

impl Sessions {
    pub fn new(config: Arc<Config>, feed: Feed) -> Self {
        Self { config, feed, folds: HashMap::default() }
    }

    /// Folds a batch and feeds its facts on. Returns its decompressed size, and the session with its next seq.
    pub fn take(&mut self, delivery: &Delivery, now: Millis) -> (u64, Result<(Glimpse, u64), Refusal>) {
        let body: Box<dyn BufRead> = match delivery.is_gzip {
            true => Box::new(BufReader::with_capacity(16 << 10, MultiGzDecoder::new(&delivery.body[..]))),
            false => Box::new(&delivery.body[..]),
        };
        let mut body = body.take(MAX_DECODED_BYTES + 1);
        // The whole batch is decompressed first, so that its checksum holds before any of it counts.
        let mut text = Vec::new();
        let outcome = match body.read_to_end(&mut text) {
            Err(error) => Err(Refusal::Invalid(Problem::Io(error))),
            Ok(_) if body.limit() == 0 => Err(Refusal::TooLarge),
            Ok(_) => self.fold(&text, delivery.sender.as_ref(), now),
        };
        (text.len() as u64, outcome)
    }

    fn fold(&mut self, text: &[u8], sender: Option<&Name>, now: Millis) -> Result<(Glimpse, u64), Refusal> {
        let mut lines = lines(text).peekable();
        let header = Header::parse(lines.next().unwrap_or_default())
            .map_err(|error| Refusal::Invalid(Problem::Format(error)))?;
        let identity = header.identity();
        // A sender that starts at 0 may have come back from a crash with other events than it sent before.
        let starts_over = lines.peek().is_some_and(|line| seq_of(line) == Some(0));
        let held = self.folds.remove(&identity);
        let mut received =
            match held.filter(|held| !starts_over && held.fold.session().is_some_and(|s| *s.header() == header)) {
                Some(held) => held,
                None => self.start(header, sender),
            };
        received.heard = now;

        let outcome = lines.enumerate().try_for_each(|(index, line)| {
            match received.fold.push(line) {
                Err(Problem::Line { error: DecodeError::Sequence { expected, found }, .. }) if found > expected => {
                    return Err(Refusal::Gap { next_seq: expected });
                }
                Ok(()) | Err(Problem::Line { error: DecodeError::Sequence { .. }, .. }) => {}
                Err(Problem::Line { error, .. }) => {
                    return Err(Refusal::Invalid(Problem::Line { line: index as u64 + 2, error }));
                }
                Err(problem) => return Err(Refusal::Invalid(problem)),
            }
            if received.fold.has_full_batch() {
                self.hand_over(&mut received);
            }
            Ok(())
        });
        let next_seq = received.fold.next_seq();
        if next_seq > 0 {
            self.hand_over(&mut received);
        }
        let glimpse = self.glimpse(&received, now);
        if next_seq > 0 && !matches!(outcome, Err(Refusal::Invalid(_))) {
            self.folds.insert(identity, received);
        }
        outcome.and(glimpse.map(|glimpse| (glimpse, next_seq)).ok_or(Refusal::Unavailable))
    }

    fn start(&mut self, header: Header, sender: Option<&Name>) -> Box<Received> {
        if self.folds.len() >= MAX_SESSIONS {
            let mut times: Vec<_> = self.folds.values().map(|received| received.heard).collect();
            let cutoff = *times.select_nth_unstable(MAX_SESSIONS / 20).1;
            self.folds.retain(|_, received| received.heard > cutoff);
        }
        let store = StoreLabels(sender.map(|sender| (SENDER_LABEL.into(), sender.clone())).into_iter().collect());
        let scope = Scope { project: self.config.project_of(&header, None), store };
        Box::new(Received { fold: LineFold::after(header), totals: Totals::default(), scope, heard: 0 })
    }

    fn hand_over(&self, Received { fold, totals, scope, .. }: &mut Received) {
        if let Some((session, facts)) = fold.take_facts(totals, &self.config.prices)
            && !facts.is_empty()
        {
            self.feed.count(Batch::new(session, scope.clone(), facts));
        }
    }

    fn glimpse(&self, Received { fold, totals, scope, .. }: &Received, now: Millis) -> Option<Glimpse> {
        let session = fold.session()?;
        Some(Glimpse {
            header: session.header().clone(),
            place: PlaceKey::INGEST,
            store: scope.store.clone(),
            summary: Summary::new(session, totals, scope.project.clone(), &self.config),
            active_until: session.latest_time().min(now) + ACTIVE_FOR,
        })
    }

    /// Concludes and drops the sessions that nothing has been heard of for a while.
    pub fn put_idle_to_rest(&mut self, now: Millis) {
        let idle: Vec<_> = self.folds.extract_if(|_, received| now - received.heard >= ACTIVE_FOR).collect();
        for (_, mut received) in idle {
            received.fold.settle();
            self.hand_over(&mut received);
        }
    }
}

/// The lines that are not blank.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    let lines = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    lines.filter(|line| !line.trim_ascii_start().is_empty())
}

fn seq_of(line: &[u8]) -> Option<u64> {
    #[derive(serde::Deserialize)]
    struct Envelope {
        seq: u64,
    }
    serde_json::from_slice::<Envelope>(line).ok().map(|envelope| envelope.seq)
}
