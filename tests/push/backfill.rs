//! What a backfill covers.

use std::collections::BTreeMap;
use std::fs;
use std::process::Output;
use std::time::{Duration, Instant};

use crate::receiver::{Receiver, reply};
use crate::support::{Log, usage};
use crate::{Host, hours_ago, until};

const REQUESTS: &str = "dsh_requests_total";
const COST: &str = "dsh_cost_usd_total";

/// The total of a counter on the server. No sample may have two values, and no series may step down.
#[track_caller]
fn held(server: &Receiver, metric: &str) -> f64 {
    let mut all_series: BTreeMap<String, BTreeMap<i64, f64>> = BTreeMap::new();
    for point in server.points(metric) {
        let known = all_series.entry(point.labels.to_string()).or_default().insert(point.time, point.value);
        assert!(known.is_none_or(|known| known == point.value), "{point:?} was {known:?}");
    }
    assert!(all_series.values().all(|samples| samples.values().is_sorted()));
    all_series.values().filter_map(|samples| samples.values().last()).sum()
}

/// A host whose backfills go to one server, with a config that a test can change.
struct Operator {
    host: Host,
    server: Receiver,
}

impl Operator {
    fn new() -> Self {
        let operator = Self { host: Host::new(), server: Receiver::new() };
        operator.configure("");
        operator
    }

    fn configure(&self, config: &str) {
        fs::write(self.host.path("config.toml"), config).unwrap();
    }

    fn set_price(&self, input: u32) {
        self.configure(&format!(
            "[[price]]\nprovider = 'acme'\nmodels = ['large']\ninput = {input}\ncache_read = 0\noutput = 0"
        ));
    }

    fn try_backfill(&self, url: &str, flags: &[&str]) -> Output {
        let mut command = self.host.command("backfill", &self.host.store());
        command.arg("--config").arg(self.host.path("config.toml")).args(["--remote-write.url", url]);
        command.args(flags).output().unwrap()
    }

    /// Returns the number of requests that the server then holds.
    #[track_caller]
    fn backfill(&self, flags: &[&str]) -> f64 {
        let output = self.try_backfill(&self.server.url, flags);
        assert!(output.status.success(), "{output:?}");
        held(&self.server, REQUESTS)
    }

    /// Returns the reason.
    #[track_caller]
    fn is_refused(&self) -> String {
        let sent = self.server.all().len();
        let output = self.try_backfill(&self.server.url, &[]);
        assert_eq!((output.status.code(), self.server.all().len()), (Some(1), sent), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}

/// A session on a route that has no price of its own.
fn unpriced(id: &str, hours: i64) -> Log {
    let mut log = Log::at(id, hours_ago(hours));
    log.route("acme", "large", 100_000);
    log
}

#[test]
fn logs_that_come_and_go_are_each_counted_once() {
    let operator = Operator::new();
    let Operator { host, server } = &operator;
    let mut growing = host.work(Log::at("growing", hours_ago(60)), 2);
    host.work(Log::at("deleted", hours_ago(50)), 3);
    assert_eq!(operator.backfill(&[]), 5.0);

    fs::rename(host.store(), host.path("away")).unwrap();
    fs::create_dir(host.store()).unwrap();
    host.work(Log::at("added", hours_ago(55)), 4);
    assert_eq!(operator.backfill(&[]), 9.0);

    // A synced copy was behind, and now has more of the past.
    growing.ask("more").call(usage(100, 0, 10)).write(&host.path("away"));
    assert_eq!(operator.backfill(&["--store", host.path("away").to_str().unwrap()]), 10.0);
    assert_eq!(server.values("dsh_request_number").len(), 10);
}

#[test]
fn a_log_that_ended_within_a_millisecond_is_completed() {
    let operator = Operator::new();
    let mut log = Log::at("cut", hours_ago(9));
    log.ask("hello").call(usage(100, 0, 10)).call(usage(100, 0, 10));
    let time = log.time;
    log.events.iter_mut().for_each(|event| event["time"] = time.into());
    let events = log.events.clone();
    log.events.truncate(events.iter().rposition(|event| event["type"] == "step/start").unwrap());
    log.unwritten().write(&operator.host.store());
    assert_eq!(operator.backfill(&[]), 1.0);
    log.events = events;
    log.unwritten().write(&operator.host.path("whole/sessions"));
    assert_eq!(operator.backfill(&["--store", operator.host.path("whole").to_str().unwrap()]), 2.0);
}

/// Two copies of a session that share 5 requests, and then make 20 and, hours later, 30.
fn diverged_copies() -> [Log; 2] {
    let go_on = |mut log: Log, hours, requests| {
        log.time = hours_ago(hours);
        log.ask("hello");
        (0..requests).for_each(|_| _ = log.call(usage(100, 0, 10)));
        log.end_turn();
        log
    };
    let shared = go_on(Log::at("synced", hours_ago(51)), 50, 5);
    [go_on(shared.clone(), 49, 20), go_on(shared, 45, 30)]
}

#[test]
fn copies_that_went_on_differently_count_each_branch_once() {
    let [early, late] = diverged_copies();
    for is_early_sent_first in [false, true] {
        let operator = Operator::new();
        let Operator { host, server } = &operator;
        early.unwritten().write(&host.store());
        if is_early_sent_first {
            assert_eq!(operator.backfill(&[]), 25.0);
        }
        late.unwritten().write(&host.path("copy/sessions"));
        for _ in 0..2 {
            assert_eq!(operator.backfill(&["--store", host.path("copy").to_str().unwrap()]), 55.0);
        }
        let bars = server.points("dsh_request_number");
        assert!(bars.len() == 55 && bars.is_sorted_by(|a, b| a.time < b.time), "{bars:?}");
    }
}

#[test]
fn a_branch_that_appears_within_what_was_sent_is_refused() {
    let [mut early, mut late] = diverged_copies();
    let operator = Operator::new();
    late.write(&operator.host.store());
    assert_eq!(operator.backfill(&[]), 35.0);
    early.write(&operator.host.path("copy/sessions"));
    let copy = operator.host.path("copy");
    let output = operator.try_backfill(&operator.server.url, &["--store", copy.to_str().unwrap()]);
    assert_eq!((output.status.code(), held(&operator.server, REQUESTS)), (Some(1), 35.0));
    assert!(String::from_utf8_lossy(&output.stderr).contains("more requests in the time that was sent"));
}

#[test]
fn one_uuid_in_two_projects_gives_two_session_labels() {
    const UUID: &str = "7f3a9c52-1b4e-4d08-9a67-0c5e2f8b31d4";
    let (older, newer) = (hours_ago(50), hours_ago(50) + 1);
    // The newer session keeps the plain label if a backfill or `serve` has met it first.
    for (met_by, dated) in [("nobody", newer), ("backfill", older), ("serve", older)] {
        let operator = Operator::new();
        let Operator { host, server } = &operator;
        host.work(Log::at(UUID, newer).with("cwd", "/srv/b"), if dated == newer { 2 } else { 3 });
        match met_by {
            "backfill" => _ = operator.backfill(&[]),
            "serve" => drop(host.serve(&["--count-from=1h"], &[]).scrape()),
            _ => {}
        }
        host.work(Log::at(UUID, older).with("cwd", "/srv/a"), if dated == older { 2 } else { 3 });
        assert_eq!(operator.backfill(&[]), 5.0);
        for (label, requests) in [(UUID.to_owned(), 3), (format!("{UUID}@{dated}"), 2)] {
            let points = |metric| server.points(metric).into_iter().filter(|point| point.labels["session"] == label);
            assert_eq!(points("dsh_request_number").count(), requests, "{label}, met by {met_by}");
            assert_eq!(points("dsh_session_steps").next().unwrap().value, requests as f64);
        }
    }
}

#[test]
fn periods_in_any_order_add_up() {
    let operator = Operator::new();
    [100, 70, 40, 10]
        .into_iter()
        .for_each(|hours| _ = operator.host.work(Log::at(&hours.to_string(), hours_ago(hours)), 1));
    assert_eq!(operator.backfill(&["--since=50h", "--until=20h"]), 1.0);
    assert_eq!(operator.backfill(&["--since=80h"]), 3.0);
    assert_eq!(operator.backfill(&[]), 4.0);
    assert_eq!(operator.server.values("dsh_request_number").len(), 4);
}

#[test]
fn a_missing_price_is_filled_in_and_a_changed_one_is_refused() {
    let operator = Operator::new();
    operator.host.work(unpriced("old", 50), 3);
    assert_eq!((operator.backfill(&[]), held(&operator.server, COST)), (3.0, 0.0));

    operator.set_price(10_000);
    for _ in 0..2 {
        assert_eq!((operator.backfill(&[]), held(&operator.server, COST)), (3.0, 3.0));
    }
    assert_eq!(operator.server.values("dsh_session_cost_usd")[0], 3.0);

    operator.set_price(20_000);
    operator.host.work(unpriced("new", 40), 1);
    let reason = operator.is_refused();
    assert!(reason.contains("the price of acme/large has changed") && reason.contains("delete_series"), "{reason}");

    operator.set_price(10_000);
    assert_eq!((operator.backfill(&[]), held(&operator.server, COST)), (4.0, 4.0));
}

#[test]
fn a_changed_label_is_refused_until_each_server_has_started_over() {
    let (operator, second) = (Operator::new(), Receiver::new());
    operator.host.work(Log::at("a", hours_ago(50)).with("cwd", "/srv/shop"), 3);
    operator.backfill(&[]);
    assert!(operator.try_backfill(&second.url, &[]).status.success());

    operator.configure("[[project]]\npattern = '/srv/shop'\nname = 'retail'");
    assert!(operator.is_refused().contains(r#"were {project="shop"}, and are now {project="retail"}"#));
    assert!(operator.try_backfill(&second.url, &["--start-over"]).status.success());
    assert_eq!(second.points(REQUESTS).pop().unwrap().labels["project"], "retail");
    assert!(operator.is_refused().contains("was started over"));

    operator.backfill(&["--start-over"]);
    assert_eq!(operator.server.points(REQUESTS).pop(), second.points(REQUESTS).pop());
    let sent = second.all().len();
    assert!(operator.try_backfill(&second.url, &[]).status.success());
    assert_eq!(second.all().len(), sent);
}

#[test]
fn an_added_store_label_is_refused() {
    let operator = Operator::new();
    operator.host.work(Log::at("a", hours_ago(50)), 3);
    assert_eq!(operator.backfill(&[]), 3.0);
    operator.configure(&format!("[[store]]\npath = '{}'\nlabels.team = 'web'", operator.host.store().display()));
    assert!(operator.is_refused().contains(r#"team="web""#));
}

#[test]
fn another_spelling_of_the_url_gets_the_same_samples() {
    let operator = Operator::new();
    for (id, hours) in [("first", 50), ("second", 60)] {
        operator.host.work(Log::at(id, hours_ago(hours)), 2);
        operator.backfill(&[]);
    }
    assert!(operator.try_backfill(&format!("{}/?tenant=1", operator.server.url), &[]).status.success());
    assert_eq!(held(&operator.server, REQUESTS), 4.0);
}

#[test]
fn a_run_that_was_cut_off_is_finished_with_the_same_values() {
    for is_killed in [false, true] {
        let operator = Operator::new();
        let Operator { host, server } = &operator;
        host.work(Log::at("first", hours_ago(50)), 3);
        // The server may have stored a request that it did not confirm.
        let unconfirmed = move || if is_killed { None } else { reply(400, "") };
        server.answer(move |request| if request.holds(REQUESTS) { unconfirmed() } else { reply(204, "") });
        let mut run =
            host.command("backfill", &host.store()).args(["--remote-write.url", &server.url]).spawn().unwrap();
        until(|| server.all().iter().any(|request| request.holds(REQUESTS)));
        if is_killed {
            run.kill().unwrap();
        }
        assert!(!run.wait().unwrap().success());
        let mut stored = Vec::from_iter(server.all().iter().flat_map(|request| request.points()));
        stored.retain(|point| point.labels["__name__"] == REQUESTS);

        server.answer(|_| reply(204, ""));
        fs::remove_dir_all(host.store()).unwrap();
        host.work(Log::at("second", hours_ago(51)), 2);
        assert_eq!(operator.backfill(&[]), 5.0);
        let confirmed = server.points(REQUESTS);
        assert!(stored.iter().all(|point| confirmed.contains(point)));
    }
}

#[test]
fn a_store_that_serve_meets_later_is_sent_up_to_then() {
    let operator = Operator::new();
    let Operator { host, .. } = &operator;
    host.work(Log::at("first", hours_ago(50)), 2);
    drop(host.serve(&["--count-from=30h"], &[]));
    assert_eq!(operator.backfill(&[]), 2.0);

    let added = host.path("added");
    Log::at("added", hours_ago(10)).ask("hello").call(usage(100, 0, 10)).write(&added.join("sessions"));
    let stores = ["--store", added.to_str().unwrap()];
    assert_eq!(operator.backfill(&stores), 3.0);
    let _exporter = host.serve(&stores, &[]);
    assert_eq!(operator.backfill(&stores), 3.0);
}

#[cfg(unix)]
#[test]
fn the_record_is_private_and_one_of_a_newer_version_is_left_alone() {
    let operator = Operator::new();
    operator.host.work(Log::at("a", hours_ago(50)), 1);
    operator.backfill(&[]);
    let record = operator.host.path("state/backfill.db");
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&record.metadata().unwrap()) & 0o777, 0o600);
    rusqlite::Connection::open(&record).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert!(operator.is_refused().contains("backfill.db: it has format 99"));
}

#[test]
fn figures_of_another_version_stand_and_block_nothing() {
    let operator = Operator::new();
    operator.set_price(10_000);
    operator.host.work(unpriced("old", 50), 3);
    operator.backfill(&[]);
    let record = rusqlite::Connection::open(operator.host.path("state/backfill.db")).unwrap();
    record.execute("UPDATE sessions SET parts = json_set(parts, '$[0].version', 'earlier')", []).unwrap();

    operator.set_price(20_000);
    operator.host.work(unpriced("new", 40), 1);
    assert_eq!((operator.backfill(&[]), held(&operator.server, COST)), (4.0, 5.0));
}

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
    assert_eq!(server.points("dsh_requests_total"), points);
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
fn the_events_between_a_backfill_and_the_first_serve_are_counted_once() {
    // They go to the next backfill, unless `serve` is asked for the past.
    for (flag, served) in [("--count-from=now", 0.0), ("--count-from=all", 2.0)] {
        let operator = Operator::new();
        let work = |id, requests| {
            let end = operator.host.work(Log::new(id), requests).time;
            until(|| crate::support::now() > end);
        };
        for (id, total) in [("a", 3.0), ("b", 6.0)] {
            work(id, 3);
            assert_eq!(operator.backfill(&[]), total);
        }
        work("between", 2);
        let exporter = operator.host.serve(&[flag], &[]);
        assert_eq!(exporter.scrape().sum(REQUESTS), served);
        work("live", 1);
        exporter.wait_until(REQUESTS, served + 1.0);
        assert_eq!(operator.backfill(&[]), 8.0 - served);
    }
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
