//! The threads that fold logs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Batch, Feed, Message};
use crate::config::Config;
use crate::fold::{Fact, Session};
use crate::metrics::Scope;
use crate::tail::{Change, LogError, LogFile, Reader};

/// More readers than this would be noticed on a host, and would outrun the one thread that counts.
const MAX_READERS: usize = 4;

/// A log that has been read to its end, or to a fault.
pub struct Reading {
    pub change: Change,
    pub reader: Box<Reader>,
    pub outcome: Result<(), LogError>,
    /// Its last facts. Any others came before it, as messages.
    pub last: Option<Batch>,
    pub bytes: u64,
    pub took: Duration,
}

pub struct Readers {
    pool: ThreadPool,
    config: Arc<Config>,
    feed: Feed,
}

impl Readers {
    pub fn new(config: Arc<Config>, feed: Feed) -> Self {
        // With two, one large log never holds up all the others.
        let threads = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, MAX_READERS);
        let pool = ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "reader".into()).build();
        Self { pool: pool.expect("the host can start a few threads"), config, feed }
    }

    pub fn count(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Folds what is new in these logs. Their [`Reading`]s arrive as one message, since each message wakes the loop.
    pub fn read(&self, logs: Vec<(Change, Box<Reader>)>) {
        let (config, feed) = (self.config.clone(), self.feed.clone());
        self.pool.spawn_fifo(move || {
            let readings = logs.into_iter().map(|(change, reader)| read(change, reader, &config, &feed)).collect();
            // Nobody listens only once the exporter is stopping.
            let _ = feed.messages.send(Message::Read(readings));
        });
    }
}

fn read(change: Change, mut reader: Box<Reader>, config: &Config, feed: &Feed) -> Reading {
    let (started, read_before, mut last) = (Instant::now(), reader.bytes_read(), None);
    let outcome = reader.read(&change.log, &config.prices, |session: &Session, facts: Vec<Fact>| {
        facts.is_empty() || last.replace(batch(session, facts, &change.log, config)).is_none_or(|full| feed.count(full))
    });
    Reading { bytes: reader.bytes_read() - read_before, change, reader, outcome, last, took: started.elapsed() }
}

pub fn batch(session: &Session, facts: Vec<Fact>, log: &LogFile, config: &Config) -> Batch {
    Batch::new(session, Scope::of(session.header(), &log.path, config), facts)
}
