//! The threads that read logs.

use std::time::Instant;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::inbox::{Inbox, Message, ReadResult};
use crate::session::LogReader;
use crate::tail::Change;

/// With two readers, one large log never holds up all the others. More than four would be noticed on a host, and would
/// outrun the one thread that counts.
const MIN_READERS: usize = 2;
const MAX_READERS: usize = 4;

pub struct ReaderPool {
    pool: ThreadPool,
    inbox: Inbox,
}

impl ReaderPool {
    pub fn new(inbox: Inbox) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).clamp(MIN_READERS, MAX_READERS);
        let pool = ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "reader".into()).build();
        Self { pool: pool.expect("the host can start a few threads"), inbox }
    }

    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Reads what is new in these logs. The results arrive as one message, since each message wakes the loop.
    pub fn read(&self, logs: Vec<(Change, Box<LogReader>)>) {
        let inbox = self.inbox.clone();
        self.pool.spawn_fifo(move || {
            let results = logs.into_iter().map(|(change, reader)| read(change, reader, &inbox)).collect();
            inbox.send(Message::Read(results));
        });
    }
}

fn read(change: Change, mut reader: Box<LogReader>, inbox: &Inbox) -> ReadResult {
    let started = Instant::now();
    let read_before = reader.bytes_read();
    let mut last_facts = None;
    let outcome = reader.read(&change.log, |facts| {
        if let Some(earlier) = last_facts.replace(facts) {
            inbox.send_facts(earlier);
        }
    });
    ReadResult {
        bytes: reader.bytes_read() - read_before,
        change,
        reader,
        outcome,
        last_facts,
        took: started.elapsed(),
    }
}
