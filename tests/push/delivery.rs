//! Outages, refusals and restarts.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::receiver::{Receiver, reply};
use crate::support::{Log, usage};
use crate::{Host, hours_ago, until};

const BAR: &str = "dsh_request_number";

#[test]
fn a_series_born_in_an_outage_arrives_at_zero_first_even_after_a_kill() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|_| reply(500, "down"));
    let flags = ["--remote-write.url", &server.url];
    let exporter = host.serve(&flags, &[]);
    host.work(Log::new("a"), 3);
    exporter.wait_until("dsh_requests_total", 3.0);
    until(|| exporter.look().sum("dsh_exporter_push_failures_total") > 0.0);
    assert!(exporter.log().contains("HTTP 500 Internal Server Error down"));
    drop(exporter);

    server.answer(|_| reply(200, ""));
    let exporter = host.serve(&flags, &[]);
    until(|| server.values("dsh_requests_total").contains(&3.0));
    let totals = server.values("dsh_requests_total");
    assert!(totals[0] == 0.0 && totals.is_sorted(), "{totals:?}");
    assert_eq!(server.values(BAR), [1.0, 2.0, 3.0]);
    exporter.wait_until("dsh_exporter_push_backlog_bytes", 0.0);
}

#[test]
fn a_short_run_pushes_everything_as_it_stops_and_ends_its_gauges() {
    let (host, server) = (Host::new(), Receiver::new());
    let mut command = host.command("serve", &host.store());
    command.args(["--remote-write.url", &server.url, "--push.interval", "1h"]);
    let mut exporter = crate::Exporter::spawn(&mut command).ready();
    (0..20).for_each(|number| _ = host.work(Log::new(&format!("s{number}")), 1));
    exporter.wait_until("dsh_requests_total", 20.0);
    assert!(exporter.terminate().success());

    let totals = server.values("dsh_requests_total");
    assert_eq!((totals[0], totals[totals.len() - 1], server.values(BAR).len()), (0.0, 20.0, 20));
    let ended = server.values("dsh_context_info").into_iter().filter(|value| value.to_bits() == 0x7ff0_0000_0000_0002);
    assert_eq!(ended.count(), 20);
}

#[test]
fn the_gauges_of_a_session_that_goes_quiet_are_marked_stale() {
    let (host, server) = (Host::new(), Receiver::new());
    let _exporter = host.serve(&["--remote-write.url", &server.url, "--count-from", "all"], &[]);
    let values = |metric: &str, project: &str| -> Vec<f64> {
        server.points(metric).iter().filter(|it| it.labels["project"] == project).map(|it| it.value).collect()
    };
    // A session that goes quiet before its first push has no gauges to end. The next one then gets more time.
    let pushed = [("a", 2000), ("b", 15_000), ("c", 90_000)].into_iter().find(|&(project, left)| {
        let start = crate::support::now() - dsh_exporter::ACTIVE_FOR + left;
        host.work(Log::at(project, start).with("cwd", project), 1);
        until(|| values("dsh_requests_total", project).contains(&1.0));
        !values("dsh_context_info", project).is_empty()
    });
    let (project, _) = pushed.expect("no session's gauges were pushed");
    until(|| values("dsh_context_info", project).last().is_some_and(|value| value.is_nan()));
    assert_eq!(values("dsh_context_info", project).iter().filter(|value| value.is_nan()).count(), 1);
}

#[test]
fn two_exporters_differ_by_instance_and_each_keeps_its_own() {
    let (hosts, server) = ([Host::new(), Host::new()], Receiver::new());
    for host in hosts.iter().chain(&hosts) {
        assert!(host.serve(&["--remote-write.url", &server.url], &[]).terminate().success());
    }
    let points = server.points("dsh_exporter_identity_info");
    assert!(points.iter().all(|it| it.labels["job"] == "dsh-exporter" && it.labels["instance"] == it.labels["id"]));
    assert_eq!(points.iter().map(|it| it.labels["instance"].to_string()).collect::<BTreeSet<_>>().len(), 2);
}

#[test]
fn a_refused_batch_is_counted_and_logged_and_not_sent_again() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(
        |request| if request.holds(BAR) && request.holds("bad@") { reply(401, "who?") } else { reply(200, "") },
    );
    let exporter = host.serve(&["--remote-write.url", &server.url], &[]);
    host.work(Log::new("bad"), 2);
    exporter.wait_until(r#"dsh_exporter_push_dropped_total{cause="rejected"}"#, 18.0);
    host.work(Log::new("good"), 1);
    until(|| server.values(BAR) == [1.0]);
    assert_eq!(server.all().iter().filter(|request| request.holds(BAR)).count(), 2);
    exporter.wait_until("dsh_exporter_push_failures_total", 1.0);
    assert!(exporter.log().contains("dropped 18 items: HTTP 401 Unauthorized who?"));
}

#[test]
fn a_wrong_password_or_path_costs_no_data() {
    for status in [401, 403, 404] {
        let (host, server) = (Host::new(), Receiver::new());
        server.answer(move |_| reply(status, "who?"));
        host.work(Log::at("a", hours_ago(8)), 3);
        let exporter = host.serve(&["--remote-write.url", &server.url, "--count-from", "all"], &[]);
        until(|| server.all().len() >= 3);
        assert!(server.all()[1..].iter().all(|request| request.body.is_empty()));
        assert!(exporter.log().contains("who?. Check the credentials"));

        server.answer(|_| reply(200, ""));
        until(|| server.values(BAR) == [1.0, 2.0, 3.0]);
        assert_eq!(exporter.look().sum("dsh_exporter_push_dropped_total"), 0.0);
    }
}

#[test]
fn no_fresh_sample_overtakes_an_old_backlog_after_a_failure_or_at_a_stop() {
    let (host, server) = (Host::new(), Receiver::new());
    host.work(Log::at("a", hours_ago(8)), 3);
    let flags = ["--remote-write.url", &server.url, "--count-from", "all"];
    server.answer(|_| reply(503, ""));
    let exporter = host.serve(&flags, &[]);
    exporter.wait_until("dsh_requests_total", 3.0);
    drop(exporter);

    server.answer(|request| reply(if request.holds(BAR) { 503 } else { 200 }, ""));
    let (before, mut exporter) = (server.all().len(), host.serve(&flags, &[]));
    until(|| server.all().len() >= before + 2);
    assert!(exporter.terminate().success());
    assert!(server.points("dsh_exporter_ready").is_empty());

    server.answer(|_| reply(200, ""));
    let _exporter = host.serve(&flags, &[]);
    until(|| !server.points("dsh_exporter_ready").is_empty());
    assert_eq!(server.values(BAR), [1.0, 2.0, 3.0]);
}

#[test]
fn a_series_keeps_its_zero_while_the_server_finds_the_clock_ahead() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|_| {
        let mut rejection = reply(400, "no")?;
        rejection.headers_mut().insert("date", "Wed, 01 Jan 2020 00:00:00 GMT".parse().unwrap());
        Some(rejection)
    });
    let exporter = host.serve(&["--remote-write.url", &server.url], &[]);
    host.work(Log::new("a"), 3);
    until(|| server.all().iter().filter(|request| request.holds("dsh_requests_total")).count() >= 3);
    assert!(exporter.log().contains("Check the clocks"));
    server.answer(|_| reply(200, ""));
    until(|| server.values("dsh_requests_total").contains(&3.0));
    assert_eq!(server.values("dsh_requests_total")[0], 0.0);
}

#[test]
fn counters_go_on_when_a_rejection_quotes_a_project_named_like_a_clock_error() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|request| match request.holds("futures-api") {
        true => reply(400, r#"label value too long in series dsh_context_info{project="futures-api"}"#),
        false => reply(200, ""),
    });
    let exporter = host.serve(&["--remote-write.url", &server.url], &[]);
    host.work(Log::new("a").with("cwd", "/srv/futures-api"), 3);
    let sent_points = || server.all().into_iter().flat_map(|request| request.points());
    until(|| sent_points().any(|point| point.labels["__name__"] == "dsh_requests_total" && point.value == 3.0));
    assert!(!exporter.log().contains("Check the clocks"));
}

#[test]
fn what_waits_for_a_lane_that_is_turned_off_is_shown_and_dropped_after_a_week() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|_| reply(503, ""));
    host.work(Log::new("a"), 2);
    host.serve(&["--remote-write.url", &server.url, "--count-from", "all"], &[]).wait_until("dsh_requests_total", 2.0);

    let exporter = host.serve(&[], &[]);
    assert!(exporter.look().sum("dsh_exporter_push_backlog_bytes") > 0.0);
    assert!(exporter.log().contains("metrics by remote write are not pushed, but some still wait"));
    drop(exporter);

    let state = rusqlite::Connection::open(host.path("state/state.db")).unwrap();
    state.execute("UPDATE outbox SET queued = ?", [hours_ago(8 * 24)]).unwrap();
    drop(state);
    let scrape = host.serve(&[], &[]).wait_until(r#"dsh_exporter_push_dropped_total{cause="too_old"}"#, 18.0);
    assert_eq!(scrape.sum("dsh_exporter_push_backlog_bytes"), 0.0);
}

#[test]
fn old_requests_of_a_session_do_not_take_its_fresh_ones_with_them() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|request| match request.points().iter().any(|point| point.time < hours_ago(1)) {
        true => reply(400, "out of bounds"),
        false => reply(200, ""),
    });
    let mut log = Log::at("a", hours_ago(8));
    log.ask("hello").call(usage(1, 0, 1)).time = hours_ago(0);
    log.call(usage(1, 0, 1)).write(&host.store());
    let exporter = host.serve(&["--remote-write.url", &server.url, "--count-from", "all"], &[]);
    exporter.wait_until(r#"dsh_exporter_push_dropped_total{cause="too_old"}"#, 9.0);
    until(|| server.values(BAR) == [2.0]);
}

#[test]
fn a_stalled_destination_fills_only_its_own_backlog_and_every_dropped_span_is_counted() {
    let (host, stalled, healthy) = (Host::new(), Receiver::new(), Receiver::new());
    stalled.answer(|_| None);
    let flags = ["--otlp.endpoint", &stalled.url, "--otlp.signals", "traces", "--remote-write.url", &healthy.url];
    let flags = [&flags[..], &["--push.backlog-limit", "24KiB"]].concat();
    let exporter = host.serve(&flags, &[]);
    for round in 1..=4 {
        (0..10).for_each(|number| _ = host.work(Log::new(&format!("s{round}-{number}")), 4));
        until(|| healthy.values(BAR).len() == round * 40);
    }
    const DROPPED: &str = r#"dsh_exporter_push_dropped_total{signal="traces",cause="backlog_full"}"#;
    until(|| exporter.look().sum(DROPPED) > 0.0);
    assert!(exporter.look().sum(r#"dsh_exporter_push_backlog_bytes{destination="otlp"}"#) <= 24576.0);
    assert!(exporter.log().contains("the backlog for otlp is full"));
    drop(exporter);

    stalled.answer(|_| reply(200, ""));
    let exporter = host.serve(&flags, &[]);
    exporter.wait_until("dsh_exporter_push_backlog_bytes", 0.0);
    exporter.wait_until(DROPPED, (40 * 5 - stalled.spans().len()) as f64);
}

#[test]
fn a_retry_waits_as_long_as_the_server_asks() {
    let (host, server) = (Host::new(), Receiver::new());
    let mut is_first = true;
    server.answer(move |_| {
        let mut busy = reply(429, "")?;
        busy.headers_mut().insert("retry-after", 2.into());
        if std::mem::take(&mut is_first) { Some(busy) } else { reply(200, "") }
    });
    host.work(Log::new("a"), 1);
    let _exporter =
        host.serve(&["--otlp.endpoint", &server.url, "--otlp.signals", "traces", "--count-from", "all"], &[]);
    until(|| server.spans().len() == 2);
    let requests = server.all();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
}

#[test]
fn a_partial_success_is_counted_and_not_retried() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|_| reply(200, "\x0a\x06\x08\x01\x12\x02no"));
    host.work(Log::new("a"), 2);
    let exporter =
        host.serve(&["--otlp.endpoint", &server.url, "--otlp.signals", "traces", "--count-from", "all"], &[]);
    exporter.wait_until("dsh_exporter_push_sent_total", 2.0);
    exporter.wait_until("dsh_exporter_push_dropped_total", 1.0);
    assert_eq!(server.all().len(), 1);
}
