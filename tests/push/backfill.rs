//! What a backfill covers.

use std::fs;

use crate::receiver::{Receiver, reply};
use crate::support::Log;
use crate::{Host, hours_ago};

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
