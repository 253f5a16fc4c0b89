//! Runs the real loop of `serve` in the test's own process, with a clock that the test sets.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use dsh_exporter::{Aggregator, AggregatorOptions, Clock, Config, Follower, Store, encode_scrape, is_own_label};

use super::{Home, Log, Scrape};

/// Who asks for the metrics.
#[derive(Clone, Copy)]
pub enum Client {
    Scraper,
    Curl,
}

pub struct InProcess {
    pub home: Home,
    time: Arc<AtomicI64>,
    config: Arc<Config>,
    count_from: Option<i64>,
    follower: Option<Follower>,
}

impl InProcess {
    /// Starts on an empty store at this time, and counts all events.
    pub fn start(config: &str, time: i64) -> Self {
        Self::start_in(Home::of(&[]), config, time, Some(0))
    }

    /// Starts with a new state beside this home. Without `count_from` it counts from now.
    pub fn start_in(home: Home, config: &str, time: i64, count_from: Option<i64>) -> Self {
        let config = Arc::new(Config::parse(config, &home.beside(""), is_own_label).unwrap());
        let mut exporter = Self { home, time: Arc::new(time.into()), config, count_from, follower: None };
        exporter.open();
        exporter
    }

    /// Starts it again after it was stopped or killed.
    pub fn open(&mut self) -> &mut Self {
        let options = AggregatorOptions {
            state_folder: self.home.beside("state"),
            count_from: self.count_from,
            scrape_interval: Duration::from_secs(60),
            encoder: Default::default(),
            backlog_limit: 0,
            config: self.config.clone(),
            clock: Clock::Manual(self.time.clone()),
        };
        let stores = self.stores();
        self.follower = Some(Follower::new(stores, false, Aggregator::open(options).unwrap()).unwrap());
        self.at(self.now())
    }

    /// Stops it cleanly, and starts it again.
    pub fn restart(&mut self) -> &mut Self {
        self.stop().open()
    }

    pub fn stop(&mut self) -> &mut Self {
        self.follower.take().unwrap().shut_down().unwrap();
        self
    }

    /// Ends it as `kill -9` does: what is not committed is lost.
    pub fn kill(&mut self) -> &mut Self {
        self.follower = None;
        self
    }

    /// Writes a backup of the state to this file, as the docs say.
    pub fn back_up(&self, name: &str) {
        let database = rusqlite::Connection::open(self.home.beside("state/state.db")).unwrap();
        database.execute("VACUUM INTO ?", [self.home.beside(name).to_str()]).unwrap();
    }

    /// Reloads it with this config. It follows the config's stores, or its own home if there are none.
    pub fn reload(&mut self, config: &str) -> &mut Self {
        self.config = Arc::new(Config::parse(config, &self.home.beside(""), is_own_label).unwrap());
        let stores = self.stores();
        self.follower.as_mut().unwrap().reload(self.config.clone(), stores);
        self.at(self.now())
    }

    fn stores(&self) -> Vec<Store> {
        let named = self.config.stores();
        if named.is_empty() { vec![Store::new(&self.home.path()).unwrap()] } else { named }
    }

    pub fn now(&self) -> i64 {
        self.time.load(Ordering::SeqCst)
    }

    /// Sets the clock, and lets the loop, if it runs, read and commit what there is.
    pub fn at(&mut self, time: i64) -> &mut Self {
        self.time.store(time, Ordering::SeqCst);
        if let Some(follower) = &mut self.follower {
            follower.catch_up(Duration::from_secs(120)).unwrap();
        }
        self
    }

    /// Appends what is new in the log at this time, and lets the loop read it.
    pub fn write_at(&mut self, time: i64, log: &mut Log) -> &mut Self {
        let file = File::options().append(true).open(log.write(&self.home.sessions())).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_millis(time as u64)).unwrap();
        self.at(time)
    }

    /// What this client gets now.
    pub fn get(&self, client: Client) -> Scrape {
        let mut registry = self.follower.as_ref().unwrap().registry().lock().unwrap();
        let samples = match client {
            Client::Scraper => registry.scrape(self.now()),
            Client::Curl => registry.peek(self.now()),
        };
        let mut text = Vec::new();
        encode_scrape(samples, &[], &mut text).unwrap();
        Scrape::parse(String::from_utf8(text).unwrap())
    }
}
