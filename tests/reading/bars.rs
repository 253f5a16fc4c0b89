//! Each request reaches a scraper as samples with its own time, and scarce room goes to the fullest sessions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::session_with_calls;
use crate::support::*;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const PROMETHEUS: Client = Client::Scraper;
const CURL: Client = Client::Curl;
const DROPPED: &str = "dsh_exporter_dropped_requests_total";

fn session(id: &str) -> Log {
    Log::at(id, 0).ask("hello").clone()
}

/// Adds a request with a prompt of this size, which is answered at this time.
fn request(log: &mut Log, prompt: u64, time: i64) -> &mut Log {
    log.time = time - 2;
    log.call(usage(prompt, 0, 5))
}

/// The session, slot and time of each request in a scrape.
fn requests(scrape: Scrape) -> Vec<(String, usize, i64)> {
    let describe = |point: &Point| {
        (point.labels["session"].replace("@0", ""), point.labels["slot"].parse().unwrap(), point.time.unwrap())
    };
    scrape.select("dsh_request_number").into_iter().map(describe).collect()
}

#[test]
fn each_request_is_scraped_with_its_own_time_even_within_one_millisecond() {
    let mut log = session_with_calls("burst", 3);
    let time = log.time;
    log.events.iter_mut().for_each(|event| event["time"] = time.into());
    let home = Home::of(&[&log]);
    let scrape = home.serve(&[]).scrape();
    for request in 0..3 {
        let bar = |name: &str| scrape.select(&format!(r#"{name}slot="{request}"}}"#))[0];
        let (number, replies) =
            (bar("dsh_request_number{"), bar(r#"dsh_request_context_tokens{category="assistant","#));
        assert_eq!((number.value, number.time), (request as f64 + 1.0, Some(time + request)));
        assert_eq!((replies.value, replies.time), (request as f64 * 5.0, number.time));
    }
    assert_eq!(scrape.select("dsh_request_context_tokens").len(), 3 * 6);
}

#[test]
fn the_lowest_slot_is_reused_once_scrapes_have_had_time_to_see_it() {
    let (mut exporter, mut log) = (InProcess::start("", 0), session("s"));
    let mut slots_after = |seconds: i64| {
        let scrape = exporter.write_at(seconds * SECOND, request(&mut log, 100, seconds * SECOND)).get(PROMETHEUS);
        requests(scrape).into_iter().map(|(_, slot, time)| (slot, time / SECOND)).collect::<Vec<_>>()
    };
    assert_eq!(slots_after(10), [(0, 10)]);
    assert_eq!(slots_after(40), [(0, 10), (1, 40)]);
    assert_eq!(slots_after(50), [(0, 10), (1, 40), (2, 50)]);
    assert_eq!(slots_after(100), [(0, 100), (1, 40), (2, 50)]);
}

#[test]
fn a_scraper_that_comes_once_a_minute_misses_no_request_beside_a_faster_one() {
    let (mut exporter, mut log) = (InProcess::start("", 0), session("s"));
    let times: BTreeSet<_> = (1..=40).map(|request| request * 7 * SECOND).collect();
    let (mut seen, mut newest_in_slot) = (BTreeSet::new(), BTreeMap::new());
    for now in (0..=360).map(|second| second * SECOND) {
        if times.contains(&now) {
            exporter.write_at(now, request(&mut log, 100, now));
        }
        if now % (5 * SECOND) == 0 {
            exporter.at(now).get(PROMETHEUS);
        }
        if now % MINUTE == 0 {
            for (_, slot, time) in requests(exporter.get(PROMETHEUS)) {
                assert!(newest_in_slot.insert(slot, time) <= Some(time), "Prometheus refuses samples out of order");
                seen.insert(time);
            }
        }
    }
    assert_eq!(seen, times);
    assert!(newest_in_slot.len() <= 12, "{newest_in_slot:?}");
    assert_eq!(exporter.get(CURL).sum(DROPPED), 0.0);
}

#[test]
fn scarce_slots_go_first_to_the_session_nearest_to_compaction() {
    let mut exporter = InProcess::start("limits.slots = 1", 0);
    for (id, prompt) in [("a", 1000), ("b", 700_000), ("c", 300_000)] {
        exporter.write_at(SECOND, request(&mut session(id), prompt, SECOND));
    }
    let shown = [2, 100, 200].map(|time| requests(exporter.at(time * SECOND).get(PROMETHEUS)));
    assert_eq!(shown, ["b", "c", "a"].map(|id| vec![(id.to_owned(), 0, SECOND)]));
}

#[test]
fn a_calm_sessions_backlog_does_not_cost_an_urgent_one_its_request() {
    let (mut exporter, mut calm) = (InProcess::start("limits.slots = 1", 0), session("calm"));
    (1..=20).for_each(|time| _ = request(&mut calm, 1000, time * SECOND));
    exporter.get(PROMETHEUS);
    exporter.write_at(20 * SECOND, &mut calm);
    exporter.write_at(30 * SECOND, request(&mut session("urgent"), 700_000, 30 * SECOND));
    assert_eq!(requests(exporter.get(PROMETHEUS)), [("urgent".to_owned(), 0, 30 * SECOND)]);
    assert!(exporter.at(31 * SECOND).get(CURL).sum(DROPPED) > 0.0);
}

#[test]
fn scarce_gauges_go_to_the_sessions_nearest_to_compaction_and_the_rest_are_counted() {
    let home = Home::of(&[]);
    for (project, prompt) in [("a", 1000), ("b", 700_000), ("c", 300_000)] {
        session_with_calls(project, 0).with("cwd", project).call(usage(prompt, 0, 5)).write(&home.sessions());
    }
    let scrape = home.serve(&[&home.config("limits.sessions = 2")]).scrape();
    assert_eq!(scrape.sums_by("dsh_context_info", &["project"]), json!({"b": 1, "c": 1}));
    assert_eq!(scrape.sums_by("dsh_exporter_active_sessions", &["gauges"]), json!({"shown": 2, "hidden": 1}));
    assert_eq!(scrape.sum("dsh_requests_total"), 3.0);
}

#[test]
fn a_session_keeps_its_gauges_for_15_minutes_and_gets_them_back_when_it_goes_on() {
    let (mut exporter, mut log) = (InProcess::start("", 0), session("s"));
    let last_event = request(&mut log, 100, SECOND).time;
    exporter.write_at(last_event, &mut log);
    let steps = |exporter: &InProcess| exporter.get(CURL).sum("dsh_session_steps");
    assert_eq!(steps(exporter.at(last_event + 15 * MINUTE - 1)), 1.0);
    assert_eq!(steps(exporter.at(last_event + 15 * MINUTE)), 0.0);
    assert_eq!(steps(exporter.write_at(20 * MINUTE, request(&mut log, 100, 20 * MINUTE))), 2.0);
    assert_eq!(exporter.get(CURL).sum("dsh_requests_total"), 2.0);
}

#[test]
fn a_laptop_that_sleeps_inside_a_compaction_completes_it() {
    let (mut exporter, mut log) = (InProcess::start("", 0), session("s"));
    exporter.write_at(SECOND, request(&mut log, 100, SECOND).event("compaction/start", json!({"turn": 1})));
    exporter.at(20 * MINUTE);
    log.time = 20 * MINUTE;
    exporter.write_at(21 * MINUTE, log.event("compaction/end", json!({"turn": 1})));
    assert_eq!(exporter.get(CURL).sums_by("dsh_context_compactions_total", &["outcome"]), json!({"completed": 1}));
}

#[test]
fn a_request_waits_50_minutes_for_a_scrape_also_through_a_restart() {
    for (wait, shown, dropped) in [(50 * MINUTE, 1, 0.0), (50 * MINUTE + 1, 0, 1.0)] {
        let mut exporter = InProcess::start("", 0);
        exporter.write_at(SECOND, request(&mut session("s"), 100, SECOND)).at(20 * MINUTE).restart();
        assert_eq!(requests(exporter.at(SECOND + wait).get(PROMETHEUS)).len(), shown);

        let mut exporter = InProcess::start("", 0);
        exporter.get(PROMETHEUS);
        exporter.write_at(SECOND, request(&mut session("s"), 100, SECOND));
        assert_eq!(exporter.at(SECOND + wait).get(CURL).sum(DROPPED), dropped);
    }
}

#[test]
fn curl_during_an_outage_sees_the_requests_and_leaves_them_to_the_scraper() {
    let (mut exporter, mut log) = (InProcess::start("", 0), session("s"));
    exporter.get(PROMETHEUS);
    exporter.write_at(2 * SECOND, request(request(&mut log, 100, SECOND), 100, 2 * SECOND));
    for minutes in 1..10 {
        assert_eq!(requests(exporter.at(minutes * MINUTE).get(CURL)).len(), 2);
    }
    let scrape = exporter.at(10 * MINUTE).get(PROMETHEUS);
    assert_eq!(requests(scrape), [("s".into(), 0, SECOND), ("s".into(), 1, 2 * SECOND)]);
}

#[test]
fn a_new_series_waits_at_0_through_an_outage_but_not_for_a_first_scraper() {
    for (client, shown) in [(PROMETHEUS, [0.0, 1.0]), (CURL, [1.0, 1.0])] {
        let mut exporter = InProcess::start("", 0);
        exporter.get(client);
        exporter.write_at(SECOND, request(&mut session("s"), 100, SECOND));
        assert_eq!([3600, 3675].map(|now| exporter.at(now * SECOND).get(PROMETHEUS).sum("dsh_requests_total")), shown);
    }
}

#[test]
fn expired_requests_do_not_count_as_dropped_where_no_scraper_has_been() {
    let mut exporter = InProcess::start("", 0);
    exporter.write_at(SECOND, request(&mut session("s"), 100, SECOND));
    assert_eq!(exporter.at(51 * MINUTE).get(CURL).sum(DROPPED), 0.0);
}

#[test]
fn a_request_from_a_clock_that_is_ahead_waits_until_prometheus_would_take_it() {
    let mut exporter = InProcess::start("", 0);
    exporter.write_at(0, request(&mut session("s"), 100, 20 * MINUTE));
    assert_eq!(requests(exporter.at(10 * MINUTE).get(PROMETHEUS)), []);
    assert_eq!(requests(exporter.at(11 * MINUTE).get(PROMETHEUS)), [("s".into(), 0, 20 * MINUTE)]);
}

#[test]
fn of_two_copies_that_end_in_one_millisecond_the_one_with_more_requests_has_the_gauges() {
    let mut exporter = InProcess::start("", 0);
    let mut shorter = request(&mut session("s"), 100, SECOND).clone();
    let mut longer = request(&mut shorter.clone(), 100, SECOND).clone();
    exporter.write_at(2 * SECOND, &mut longer);
    append(&exporter.home.sessions().join("copy/s/session.v4.jsonl.zstd"), &shorter.take_frames());
    assert_eq!(exporter.at(3 * SECOND).get(CURL).sum("dsh_session_steps"), 2.0);
}
