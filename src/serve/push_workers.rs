//! The threads that push.

use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use super::inbox::Inbox;
use crate::push::Worker;

#[derive(Default)]
pub struct PushWorkers {
    /// Dropping one tells its worker to stop.
    stops: Vec<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl PushWorkers {
    pub fn start(&mut self, worker: Worker, inbox: Inbox) -> std::io::Result<()> {
        let (stop, stopped) = mpsc::channel();
        self.threads.push(std::thread::Builder::new().name("push".into()).spawn(move || {
            worker.run(&stopped);
            inbox.wake();
        })?);
        self.stops.push(stop);
        Ok(())
    }

    /// Tells each worker to push once more and end.
    pub fn stop(&mut self) {
        self.stops.clear();
    }

    pub fn have_ended(&self) -> bool {
        self.threads.iter().all(JoinHandle::is_finished)
    }
}
