//! Few watches, few descriptors and slow clients may slow the exporter down, but never stop it.

use std::io::Write;
use std::net::TcpStream;

use dsh_exporter::POLL_INTERVAL;
use dsh_exporter::{Finder, Store, Watcher};

use crate::site::{DAY, REQUESTS, Site, UNREADABLE, ago, for_each, reach};
use crate::support::{Exporter, Log, append};

/// Checks that it sees a dormant session wake, an active one grow, and new ones in an old and a new project.
fn assert_follows(start: impl Fn(&Site) -> Exporter) -> Exporter {
    let site = Site::new();
    let mut logs: Vec<_> = (0..60).map(|number| Log::at(&format!("s{number}"), ago(number % 2 * DAY))).collect();
    logs.iter_mut().for_each(|log| drop(site.work(log, 1)));
    let exporter = start(&site);
    reach(&exporter, REQUESTS, 60);

    logs.extend([Log::new("new"), Log::new("elsewhere").with("cwd", "/srv/billing")]);
    logs.iter_mut().for_each(|log| drop(site.work(log, 1)));
    assert_eq!(reach(&exporter, REQUESTS, 122).sum(UNREADABLE), 0.0);
    exporter
}

#[test]
fn it_follows_without_notifications() {
    assert_follows(|site| Exporter::spawn(site.command(&[]).arg("--no-watch")).ready());
}

#[test]
#[ignore = "needs unprivileged user namespaces, which many containers forbid"]
fn it_follows_when_the_host_has_no_watches_left() {
    for_each([("watches", 3), ("instances", 0)], |(kind, limit)| {
        // The limit is that of a new user namespace, and binds nobody else.
        let script = format!(r#"echo {limit} >/proc/sys/user/max_inotify_{kind} && exec "$@""#);
        let exporter = assert_follows(|site| site.start_under(&["unshare", "-r", "sh", "-c", &script, "sh"]));
        assert!(exporter.look().sum("dsh_exporter_watch_failures_total") > 0.0);
        assert_eq!(exporter.log().matches("file notifications failed").count(), 1);
    });
}

#[test]
fn it_follows_more_sessions_than_it_may_open_files() {
    assert_follows(|site| site.start_under(&["prlimit", "--nofile=32"]));
}

/// Clients that say nothing, stop in the middle of a request, or never read their answers.
fn slow_clients(exporter: &Exporter, count: usize) -> Vec<TcpStream> {
    let requests = ["", "GET /metrics HTTP/1.1\r\nHost:", "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"];
    let connect = |request: &&str| {
        let mut client = TcpStream::connect(exporter.url.trim_start_matches("http://")).unwrap();
        // It may have been thrown out already.
        let _ = client.write_all(request.as_bytes());
        client
    };
    requests.iter().cycle().take(count).map(connect).collect()
}

#[test]
fn slow_clients_starve_neither_a_scrape_nor_the_following() {
    let site = Site::new();
    let mut log = Log::new("busy");
    site.work(&mut log, 1);
    let exporter = site.start_under(&["prlimit", "--nofile=256"]);
    let _clients = slow_clients(&exporter, 300);
    site.work(&mut log, 2);
    assert_eq!(reach(&exporter, REQUESTS, 3).sum(UNREADABLE), 0.0);
}

#[test]
fn logs_that_were_missed_for_lack_of_descriptors_are_read_later() {
    let site = Site::new();
    let mut log = Log::new("busy");
    site.work(&mut log, 1);
    let exporter = site.start_under(&["prlimit", "--nofile=32"]);
    let clients = slow_clients(&exporter, 60);
    site.work(&mut log, 2);
    std::thread::sleep(POLL_INTERVAL);
    drop(clients);
    reach(&exporter, REQUESTS, 3);
    exporter.wait_until(UNREADABLE, 0.0);
}

/// A project for each session is the shape that takes a sweep the most steps.
#[test]
fn polls_alone_find_every_dormant_session_within_five_minutes() {
    const SESSIONS: usize = 7000;
    let site = Site::new();
    let wake_all = || (0..SESSIONS).for_each(|run| append(&site.store.join(format!("{run}/s/session.jsonl")), b"\n"));
    wake_all();
    let mut finder = Finder::new(vec![Store::new(&site.store).unwrap()], Watcher::default(), Vec::new());
    finder.poll(std::iter::empty());
    assert_eq!(finder.take_changes().len(), SESSIONS);

    // Those that the sweep has just passed wait the longest.
    finder.poll(std::iter::empty());
    wake_all();
    (0..300 / POLL_INTERVAL.as_secs()).for_each(|_| finder.poll(std::iter::empty()));
    assert_eq!(finder.take_changes().len(), SESSIONS);
}
