//! An operator's month, played at random. `SERIES_SEED=N` plays another.
//!
//! Each day has a shift of work and mishaps. After it, a server's scrapes must have grown by what `scan` counts, less the
//! past that belongs to `backfill`. They may lack some only after a loss that `docs/operations.md` lists.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use dsh_exporter::{Backfill, Clock, Config, is_own_label};
use fastrand::Rng;

use crate::copies::restore;
use crate::receiver::Receiver;
use crate::server::growth_between;
use crate::support::{Home, column_sum, scan_json};
use crate::*;

const SHIFTS: i64 = 30;
const TICKS_PER_SHIFT: usize = 14;
const TICK: i64 = 30 * SECOND;

/// How long a first sample is shown at the default scrape interval.
const SHOWN_FOR: i64 = 75 * SECOND;

/// One of a pair of servers.
#[derive(Default)]
struct Replica {
    server: Server,
    away_until: i64,
    /// The first scrape, since its own last one, that it did not get.
    missed_at: Option<i64>,
    /// Whether a listed loss applies to this shift.
    may_lose: bool,
    /// The requests that it lost in earlier shifts.
    lost: f64,
}

struct Month {
    random: Rng,
    exporter: InProcess,
    is_running: bool,
    replicas: [Replica; 2],
    /// The folders of sessions, and the config that names their stores.
    stores: Vec<PathBuf>,
    config: String,
    sessions: Vec<(PathBuf, Log)>,
    backups: Vec<String>,
    /// The requests from before their store was added.
    past: f64,
    /// What backfills have sent, which both servers get.
    backfilled: Receiver,
    requests_in_shift: f64,
}

impl Month {
    fn new(seed: u64) -> Self {
        let home = Home::absent();
        let stores = vec![home.beside("stores/glob/first/sessions")];
        std::fs::create_dir_all(&stores[0]).unwrap();
        let config = "limits.projects = 6\n[[store]]\npath = 'stores/glob/*'\n".to_owned();
        let mut month = Self {
            random: Rng::with_seed(seed),
            exporter: InProcess::start_in(home, &config, START, None),
            is_running: true,
            replicas: Default::default(),
            stores,
            config,
            sessions: Vec::new(),
            backups: Vec::new(),
            past: 0.0,
            backfilled: Receiver::new(),
            requests_in_shift: 0.0,
        };
        month.scrape(false);
        month
    }

    fn work(&mut self) {
        let now = self.exporter.now();
        if self.sessions.is_empty() || self.random.u8(..4) == 0 {
            let name = format!("project-{}", self.random.u8(..20));
            let log = Log::at(&format!("session-{}", self.sessions.len()), now).with("cwd", name);
            self.sessions.push((self.stores[self.random.usize(..self.stores.len())].clone(), log));
        }
        let recent = self.sessions.len().saturating_sub(4)..self.sessions.len();
        let (store, log) = &mut self.sessions[self.random.usize(recent)];
        let requests = self.random.usize(1..4);
        turn(log, now, requests).write(store);
        self.requests_in_shift += requests as f64;
    }

    /// Adds a home with a past, as a new match of the glob or as a store of its own.
    fn add_store(&mut self) {
        let number = self.stores.len();
        let kind = if self.random.bool() { "glob" } else { "named" };
        let store = self.exporter.home.beside(&format!("stores/{kind}/home-{number}/sessions"));
        let (time, requests) = (START - self.random.i64(1..5) * DAY, self.random.usize(1..40));
        let mut log = Log::at(&format!("old-{number}"), time).with("cwd", "project-0");
        turn(&mut log, time, requests).write(&store);
        self.past += requests as f64;
        self.sessions.push((store.clone(), log));
        self.stores.push(store);
        if kind == "named" {
            self.config += &format!("[[store]]\npath = 'stores/named/home-{number}'\n");
            self.exporter.reload(&self.config);
        }
    }

    fn mishap(&mut self) {
        let now = self.exporter.now();
        if !self.is_running {
            match self.random.u8(..10) {
                0 => self.backfill(),
                1..6 => self.start(),
                _ => {}
            }
            return;
        }
        match self.random.u8(..100) {
            0..6 => {
                self.exporter.kill();
                self.is_running = false;
            }
            6..9 => {
                self.exporter.stop();
                self.is_running = false;
            }
            9..12 => self.replicas.iter_mut().for_each(|replica| replica.away_until = now + 4 * TICK),
            12..14 => self.replicas[self.random.usize(..2)].away_until = now + 4 * TICK,
            14..17 => {
                // A new label makes new series.
                let labelled = format!("glob/*'\nlabels.team = 'team-{}'", self.random.u8(..3));
                self.exporter.reload(&self.config.replace("glob/*'", &labelled));
            }
            17..19 => self.add_store(),
            19..21 => {
                self.backups.push(format!("backup-{now}.db"));
                self.exporter.back_up(self.backups.last().unwrap());
            }
            21 if !self.backups.is_empty() => {
                restore(&mut self.exporter, &self.backups[self.random.usize(..self.backups.len())], self.random.bool());
                self.replicas.iter_mut().for_each(|replica| replica.may_lose = true);
            }
            22..24 => self.backfill(),
            24..35 => drop(self.exporter.get(Client::Curl)),
            _ => {}
        }
    }

    /// After any backfill, the servers hold the past of every store exactly once.
    fn backfill(&mut self) {
        let home = &self.exporter.home;
        let config = Arc::new(Config::parse(&self.config, &home.beside(""), is_own_label).unwrap());
        let clock = Clock::Manual(Arc::new(self.exporter.now().into()));
        let backfill = Backfill::new(config.stores(), config, &home.beside("state"), clock);
        backfill.with_remote_write(&self.backfilled.url).unwrap().run(&()).unwrap();

        let mut all_series: BTreeMap<String, BTreeMap<i64, f64>> = BTreeMap::new();
        for point in self.backfilled.points(REQUESTS) {
            all_series.entry(point.labels.to_string()).or_default().entry(point.time).or_insert(point.value);
        }
        let growth = |samples: &BTreeMap<i64, f64>| {
            let values = Vec::from_iter(samples.values().copied());
            values.windows(2).map(|pair| growth_between(pair[0], pair[1])).sum::<f64>()
        };
        assert_eq!(all_series.values().map(growth).sum::<f64>(), self.past, "at {}", self.exporter.now());
    }

    fn start(&mut self) {
        if !std::mem::replace(&mut self.is_running, true) {
            self.exporter.open();
        }
    }

    fn scrape(&mut self, loses_answers: bool) {
        let now = self.exporter.now();
        let comes = self.replicas.each_ref().map(|replica| self.is_running && now >= replica.away_until);
        if !comes.contains(&true) {
            return;
        }
        // Two scrapes of one moment get the same answer.
        let scrape = self.exporter.get(Client::Scraper);
        self.replicas.iter_mut().for_each(|replica| _ = replica.missed_at.get_or_insert(now));
        for (replica, _) in self.replicas.iter_mut().zip(comes).filter(|(_, comes)| *comes) {
            if !(loses_answers && self.random.u8(..8) == 0) {
                replica.may_lose |= replica.missed_at.take().is_some_and(|time| now - time >= SHOWN_FOR);
                replica.server.store(&scrape);
            }
        }
    }

    /// Plays a shift, and returns how many servers had to be exact in it.
    fn shift(&mut self, start: i64) -> usize {
        self.exporter.at(start);
        for _ in 0..TICKS_PER_SHIFT {
            self.mishap();
            if self.random.bool() {
                self.work();
            }
            self.exporter.at(self.exporter.now() + TICK);
            self.scrape(true);
        }
        self.start();
        self.replicas.iter_mut().for_each(|replica| replica.away_until = 0);
        for _ in 0..5 {
            self.exporter.at(self.exporter.now() + TICK);
            self.scrape(false);
        }
        self.check()
    }

    fn check(&mut self) -> usize {
        let scanned = column_sum(&scan_json(&self.exporter.home.beside("stores/*/*"), &[]), "/requests");
        let at_risk = std::mem::take(&mut self.requests_in_shift);
        let mut exact = 0;
        for replica in &mut self.replicas {
            let lost = scanned - self.past - replica.lost - replica.server.growth;
            let may_lose = std::mem::take(&mut replica.may_lose);
            let allowed = if may_lose { at_risk } else { 0.0 };
            assert!((0.0..=allowed).contains(&lost), "{lost} requests are missing at {}", self.exporter.now());
            replica.lost += lost;
            exact += usize::from(!may_lose);
        }
        exact
    }
}

#[test]
fn servers_see_what_scan_counts_through_an_operators_month() {
    let seed = std::env::var("SERIES_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut month = Month::new(seed);
    let exact: usize = (1..=SHIFTS).map(|shift| month.shift(START + shift * 23 * HOUR)).sum();
    month.backfill();
    assert!(month.past > 0.0, "no store was added");
    assert!(exact > SHIFTS as usize, "only {exact} of the checks were exact");
    assert!(month.replicas.iter().all(|replica| replica.server.growth > 200.0));
}
