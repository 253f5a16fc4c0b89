//! What a backfill covers.

use std::fs;
use std::time::{Duration, Instant};

use crate::receiver::{Receiver, reply};
use crate::support::Log;
use crate::{Host, hours_ago, until};

#[test]
fn it_ends_where_a_running_exporter_starts_and_takes_a_copied_log_once() {
    let (host, server) = (Host::new(), Receiver::new());
    host.work(Log::at("old", hours_ago(50)), 3).unwritten().write(&host.store().join("../copy/sessions"));
    host.work(Log::at("new", hours_ago(1)), 2);
    let exporter = host.serve(&["--count-from", "1d"], &[]);
    let copy = host.path("copy");
    let flags = ["--remote-write.url", &server.url, "--store", copy.to_str().unwrap()];
    assert!(host.backfill(&host.store(), &flags).status.success());

    let points = server.points("dsh_requests_total");
    assert!(
        points.iter().all(|point| point.labels["origin"] == "backfill") && points.is_sorted_by(|a, b| a.time < b.time)
    );
    assert_eq!((points[0].value, points[points.len() - 1].value), (0.0, 3.0));
    assert_eq!(server.values("dsh_request_number"), [1.0, 2.0, 3.0]);
    exporter.wait_until("dsh_requests_total", 2.0);

    assert!(host.backfill(&host.store(), &flags).status.success());
    assert_eq!(server.points("dsh_requests_total")[points.len()..], points);
}

#[test]
fn a_gap_gets_its_bars_and_nothing_is_counted_twice() {
    let (host, server) = (Host::new(), Receiver::new());
    host.work(Log::at("old", hours_ago(50)), 3);
    host.work(Log::at("new", hours_ago(1)), 2);
    let _exporter = host.serve(&["--count-from", "1d"], &[]);
    let backfill = |since| {
        let output = host.backfill(&host.store(), &["--remote-write.url", &server.url, "--until=now", since]);
        assert!(output.status.success(), "{output:?}");
    };
    backfill("--since=2h");
    assert_eq!((server.values("dsh_request_number"), server.values("dsh_requests_total")), (vec![1.0, 2.0], vec![]));
    backfill("--since=all");
    let last = server.points("dsh_requests_total").pop().unwrap();
    assert!(last.value == 3.0 && last.time < hours_ago(24), "{last:?}");
}

#[test]
fn the_first_serve_goes_on_where_the_last_backfill_ended() {
    let (host, server) = (Host::new(), Receiver::new());
    for (id, total) in [("a", 3.0), ("b", 6.0)] {
        let end = host.work(Log::new(id), 3).time;
        until(|| crate::support::now() > end);
        assert!(host.backfill(&host.store(), &["--remote-write.url", &server.url]).status.success());
        assert_eq!(server.values("dsh_requests_total").pop(), Some(total));
    }
    let end = host.work(Log::new("between"), 2).time;
    until(|| crate::support::now() > end);
    // It is a past, so it is not shown as a step from 0.
    assert_eq!(host.serve(&[], &[]).scrape().sum("dsh_requests_total"), 2.0);
    assert!(host.backfill(&host.store(), &["--remote-write.url", &server.url]).status.success());
    assert_eq!(server.values("dsh_requests_total").pop(), Some(6.0));
}

#[test]
fn a_backfill_that_ends_now_leaves_the_harness_time_to_write_its_last_events() {
    let (host, server, started) = (Host::new(), Receiver::new(), Instant::now());
    host.work(Log::at("a", hours_ago(1)), 1);
    assert!(host.backfill(&host.store(), &["--remote-write.url", &server.url]).status.success());
    assert!(server.all()[0].at - started > Duration::from_millis(900));
}

#[test]
fn a_server_does_not_get_the_same_past_under_a_second_name() {
    let (host, server) = (Host::new(), Receiver::new());
    host.work(Log::at("a", hours_ago(2)), 1);
    let backfill = |name| host.backfill(&host.store(), &["--remote-write.url", &server.url, "--push.instance", name]);
    server.answer(|_| reply(400, "out of bounds"));
    assert_eq!(backfill("never arrived").status.code(), Some(1));
    server.answer(|_| reply(204, ""));
    assert!(backfill("one").status.success());
    let (sent, second) = (server.all().len(), backfill("two"));
    assert_eq!((second.status.code(), server.all().len()), (Some(1), sent));
    assert!(String::from_utf8_lossy(&second.stderr).contains(r#"instance "one""#));
}

#[test]
fn a_session_with_its_parents_id_is_not_its_own_parent() {
    let (host, server, start) = (Host::new(), Receiver::new(), hours_ago(2));
    host.work(Log::at("main", start), 1);
    Log::at("main", start + 60_000).with("parentSession", "main").ask("hello").write(&host.path("other/sessions"));
    let flags = ["--remote-write.url", &server.url, &format!("--store={}", host.path("other").display())];
    assert!(host.backfill(&host.store(), &flags).status.success());
    let (forks, firsts): (Vec<_>, Vec<_>) =
        server.points("dsh_context_info").into_iter().partition(|point| point.labels["parent"].is_string());
    assert_eq!(forks[0].labels["parent"], firsts[0].labels["session"]);
}

#[test]
fn labels_are_capped_the_same_way_every_time() {
    let (host, start) = (Host::new(), hours_ago(50));
    (0..40).for_each(|number| {
        _ = host.work(Log::at(&format!("s{number}"), start + number).with("cwd", format!("/srv/p\"{number}")), 1)
    });
    let (config, file) = (host.path("config.toml"), host.path("past.txt"));
    fs::write(&config, "[limits]\nprojects = 2").unwrap();
    let flags = ["--config", config.to_str().unwrap(), "--openmetrics", file.to_str().unwrap()];
    assert!(host.backfill(&host.store(), &flags).status.success());
    let text = fs::read_to_string(&file).unwrap();
    let lines = text.lines().filter(|line| line.starts_with("dsh_requests_total"));
    let mut projects: Vec<_> =
        lines.map(|line| line.split("project=").nth(1).unwrap().split(',').next().unwrap()).collect();
    projects.dedup();
    assert_eq!(projects, [r#""p\"0""#, r#""p\"1""#, r#""other""#]);
    assert!(text.ends_with("# EOF\n"));
}

#[test]
fn an_unreadable_log_fails_the_run_but_not_the_others() {
    let (host, server) = (Host::new(), Receiver::new());
    host.work(Log::at("good", hours_ago(2)), 1);
    Log::new("future").with("version", 99).write(&host.store());
    let output = host.backfill(&host.store(), &["--remote-write.url", &server.url]);
    assert_eq!((output.status.code(), server.values("dsh_request_number")), (Some(1), vec![1.0]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("session.v99"));
}

#[test]
fn a_request_that_is_too_large_is_split() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|request| reply(if request.body.len() > 200_000 { 413 } else { 200 }, ""));
    host.work(Log::at("long", hours_ago(2)), 2000);
    assert!(host.backfill(&host.store(), &["--remote-write.url", &server.url]).status.success());
    assert_eq!(server.values("dsh_request_number"), (1..=2000).map(f64::from).collect::<Vec<_>>());
}

#[test]
fn without_a_destination_it_is_a_wrong_call() {
    let host = Host::new();
    assert_eq!(host.backfill(&host.store(), &[]).status.code(), Some(2));
}
