//! What a server makes of the counters and of each request's samples, whatever the operator does.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../push/receiver.rs"]
mod receiver;

mod clocks;
mod copies;
mod month;
mod scrapers;
mod server;
mod stores;

use server::Server;
use support::{Client, InProcess, Log, usage};

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// The start of 2026.
const START: i64 = 1_767_225_600_000;

const REQUESTS: &str = "dsh_requests_total";
const DROPPED: &str = "dsh_exporter_dropped_requests_total";

/// A session in a project of the same name.
fn project(name: &str, time: i64) -> Log {
    Log::at(name, time).with("cwd", format!("/srv/{name}"))
}

/// Adds a turn of so many requests, which starts just after this time.
fn turn(log: &mut Log, time: i64, requests: usize) -> &mut Log {
    log.time = time;
    log.ask("go on");
    (0..requests).for_each(|_| _ = log.call(usage(100, 0, 5)));
    log.end_turn()
}

/// Writes a turn of so many requests, which takes two seconds.
fn work(exporter: &mut InProcess, log: &mut Log, requests: usize) {
    let now = exporter.now();
    exporter.write_at(now + 2 * SECOND, turn(log, now, requests));
}

/// Lets a server scrape every 30 s, until every first sample is over.
fn settle(exporter: &mut InProcess, server: &mut Server) {
    for _ in 0..5 {
        server.store(&exporter.at(exporter.now() + 30 * SECOND).get(Client::Scraper));
    }
}

/// An exporter that counts from now, and a server that has scraped it.
fn scraped(config: &str) -> (InProcess, Server) {
    let mut exporter = InProcess::start_in(support::Home::of(&[]), config, START, None);
    let mut server = Server::default();
    settle(&mut exporter, &mut server);
    (exporter, server)
}
