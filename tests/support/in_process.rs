//! Runs the real loop of `serve` in the test's own process, with a clock that the test sets.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use dsh_exporter::{Aggregator, AggregatorOptions, Clock, Config, Follower, Store, encode_scrape, is_own_label};

use super::{Home, Log, Scrape};

pub struct InProcess {
    pub home: Home,
    time: Arc<AtomicI64>,
    config: Arc<Config>,
    follower: Option<Follower>,
}

impl InProcess {
    /// Starts on an empty store at this time, and counts all events.
    pub fn start(config: &str, time: i64) -> Self {
        let config = Arc::new(Config::parse(config, "".as_ref(), is_own_label).unwrap());
        let mut exporter = Self { home: Home::of(&[]), time: Arc::new(time.into()), config, follower: None };
        exporter.open();
        exporter
    }

    fn open(&mut self) {
        let options = AggregatorOptions {
            state_folder: self.home.beside("state"),
            count_from: Some(0),
            encoder: Default::default(),
            backlog_limit: 0,
            config: self.config.clone(),
            clock: Clock::Manual(self.time.clone()),
        };
        let stores = self.stores();
        self.follower = Some(Follower::new(stores, false, Aggregator::open(options).unwrap()).unwrap());
        self.at(self.now());
    }

    /// Stops it cleanly, and starts it again.
    pub fn restart(&mut self) -> &mut Self {
        self.follower.take().unwrap().shut_down().unwrap();
        self.open();
        self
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

    /// Sets the clock, and lets the loop read and commit what there is.
    pub fn at(&mut self, time: i64) -> &mut Self {
        self.time.store(time, Ordering::SeqCst);
        self.follower.as_mut().unwrap().catch_up(Duration::from_secs(120)).unwrap();
        self
    }

    /// Appends what is new in the log at this time, and lets the loop read it.
    pub fn write_at(&mut self, time: i64, log: &mut Log) -> &mut Self {
        let file = File::options().append(true).open(log.write(&self.home.sessions())).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_millis(time as u64)).unwrap();
        self.at(time)
    }

    /// What this scraper gets now, or with `None` what curl gets.
    pub fn get(&self, scraper: Option<u64>) -> Scrape {
        let mut registry = self.follower.as_ref().unwrap().registry().lock().unwrap();
        let samples = match scraper {
            Some(scraper) => registry.scrape(scraper, self.now()),
            None => registry.peek(self.now()),
        };
        let mut text = Vec::new();
        encode_scrape(samples, &[], &mut text).unwrap();
        Scrape::parse(String::from_utf8(text).unwrap())
    }
}
