//! Each request reaches a scraper as samples with its own time, and budgets go to the fullest sessions.

use std::collections::BTreeSet;

use dsh_exporter::config::{Config, Limits};
use dsh_exporter::fold::Totals;
use dsh_exporter::metrics::{ActiveSession, Amount, Bar, Board, Series, catalog};
use dsh_exporter::summary::Summary;
use dsh_exporter::tail::{LineFold, PlaceKey};
use serde_json::json;

use crate::session_with_calls;
use crate::support::*;

const SECOND: i64 = 1000;
const PROMETHEUS: u64 = 1;

/// Shows a session with prompts of this size, and returns its bars, one for each of these times.
fn show(board: &mut Board, id: &str, prompt: u64, times: impl IntoIterator<Item = i64>) -> Vec<Bar> {
    let (mut log, mut fold) = (Log::at(id, 0), LineFold::default());
    log.ask("hello");
    for time in times {
        log.time = time - 2;
        log.call(usage(prompt, 0, 5));
    }
    log.text().lines().for_each(|line| fold.push(line.as_bytes()).unwrap());
    let session = fold.session_mut().unwrap();
    board.show(ActiveSession {
        label: id.into(),
        place: PlaceKey(0),
        parent: None,
        root: None,
        store: Default::default(),
        summary: Summary::new(session, &Totals::default(), "shop".into(), &Config::default()),
        active_until: i64::MAX,
    });
    session.take_facts().iter().filter_map(Bar::of).collect()
}

fn offer(board: &mut Board, id: &str, bar: &Bar) {
    board.offer(&id.into(), &(id.into(), 0), bar.clone(), true, bar.time);
}

/// The session, slot and time of each bar in a scrape.
fn scrape(board: &mut Board, scraper: u64, now: i64) -> Vec<(String, usize, i64)> {
    let samples = board.scrape(scraper, now).into_iter();
    let bars = samples.filter(|sample| sample.series.metric.name == "dsh_request_number").map(|sample| {
        let label = |name| sample.series.labels.iter().find(|(label, _)| label == name).unwrap().1.to_string();
        (label("session"), label("slot").parse().unwrap(), sample.time.unwrap())
    });
    bars.collect()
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
        assert_eq!((replies.value, replies.time), (request as f64 * 9.0, number.time));
    }
    assert_eq!(scrape.select("dsh_request_context_tokens").len(), 3 * 6);
}

#[test]
fn the_lowest_slot_is_reused_once_scrapes_have_had_time_to_see_it() {
    let mut board = Board::new(&Limits::default());
    let bars = show(&mut board, "s", 100, [10, 40, 50, 100].map(|time| time * SECOND));
    let mut slots_after = |bar: &Bar| {
        offer(&mut board, "s", bar);
        let shown = scrape(&mut board, PROMETHEUS, bar.time);
        shown.into_iter().map(|(_, slot, time)| (slot, time / SECOND)).collect::<Vec<_>>()
    };
    assert_eq!(slots_after(&bars[0]), [(0, 10)]);
    assert_eq!(slots_after(&bars[1]), [(0, 10), (1, 40)]);
    assert_eq!(slots_after(&bars[2]), [(0, 10), (1, 40), (2, 50)]);
    assert_eq!(slots_after(&bars[3]), [(0, 100), (1, 40), (2, 50)]);
}

#[test]
fn a_scraper_that_comes_once_a_minute_misses_no_bar_beside_a_faster_one() {
    let mut board = Board::new(&Limits::default());
    let bars = show(&mut board, "s", 100, (1..=80).map(|request| request * 7 * SECOND));
    let (mut seen, mut newest_in_slot) = (BTreeSet::new(), std::collections::BTreeMap::new());
    for now in (0..=660).map(|second| second * SECOND) {
        bars.iter().filter(|bar| bar.time == now).for_each(|bar| offer(&mut board, "s", bar));
        board.tidy(now);
        if now % (5 * SECOND) == 0 {
            scrape(&mut board, PROMETHEUS + 1, now);
        }
        if now % (60 * SECOND) == 0 {
            for (_, slot, time) in scrape(&mut board, PROMETHEUS, now) {
                assert!(newest_in_slot.insert(slot, time) <= Some(time), "Prometheus refuses samples out of order");
                seen.insert(time);
            }
        }
    }
    assert_eq!(seen, bars.iter().map(|bar| bar.time).collect());
    assert!(newest_in_slot.len() <= 12, "{newest_in_slot:?}");
    assert_eq!(board.take_dropped_bars(), 0);
}

#[test]
fn scarce_slots_go_first_to_the_session_nearest_to_compaction() {
    let mut board = Board::new(&Limits { slots: 1, ..Limits::default() });
    for (id, prompt) in [("a", 1000), ("b", 700_000), ("c", 300_000)] {
        let bars = show(&mut board, id, prompt, [SECOND]);
        offer(&mut board, id, &bars[0]);
    }
    let shown = [2, 100, 200].map(|time| scrape(&mut board, PROMETHEUS, time * SECOND));
    assert_eq!(shown, ["b", "c", "a"].map(|id| vec![(id.to_owned(), 0, SECOND)]));
}

#[test]
fn a_calm_sessions_backlog_does_not_cost_an_urgent_one_its_bar() {
    let mut board = Board::new(&Limits { slots: 1, ..Limits::default() });
    show(&mut board, "calm", 1000, (1..=20).map(|time| time * SECOND))
        .iter()
        .for_each(|bar| offer(&mut board, "calm", bar));
    let urgent = show(&mut board, "urgent", 700_000, [30 * SECOND]);
    offer(&mut board, "urgent", &urgent[0]);
    assert_eq!(scrape(&mut board, PROMETHEUS, 31 * SECOND), [("urgent".to_owned(), 0, 30 * SECOND)]);
    assert!(board.take_dropped_bars() > 0);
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
fn looks_during_an_outage_show_the_bars_and_leave_them_to_the_scraper() {
    let mut board = Board::new(&Limits::default());
    scrape(&mut board, PROMETHEUS, 0);
    show(&mut board, "s", 100, [SECOND, 2 * SECOND]).iter().for_each(|bar| offer(&mut board, "s", bar));
    for now in (1..60).map(|look| look * 10 * SECOND) {
        assert_eq!(
            board.look(now).iter().filter(|sample| sample.series.metric.name == "dsh_request_number").count(),
            2
        );
        assert!(board.tidy(now).iter().all(|(_, delivered)| *delivered < SECOND));
    }
    assert_eq!(scrape(&mut board, PROMETHEUS, 600 * SECOND), [("s".into(), 0, SECOND), ("s".into(), 1, 2 * SECOND)]);
}

#[test]
fn a_new_series_waits_at_0_through_an_outage_but_not_for_a_first_scraper() {
    for (was_scraped, shown) in [(true, [0.0, 5.0]), (false, [5.0, 5.0])] {
        let (mut board, series) = (Board::new(&Limits::default()), Series::own(&catalog::PRUNES, &["shop"]));
        drop(was_scraped.then(|| board.scrape(PROMETHEUS, 0)));
        board.publish(series.clone(), Amount::default(), Amount::of(5.0), SECOND);
        let values = [3600 * SECOND, 3615 * SECOND].map(|now| {
            board.scrape(PROMETHEUS, now).iter().find(|sample| sample.series == series).unwrap().amount.value
        });
        assert_eq!(values, shown);
    }
}

#[test]
fn expired_bars_count_as_dropped_only_where_a_scraper_has_been() {
    for (is_scraped, dropped) in [(false, 0), (true, 1)] {
        let mut board = Board::new(&Limits::default());
        drop(if is_scraped { board.scrape(PROMETHEUS, 0) } else { board.look(0) });
        let bars = show(&mut board, "s", 100, [SECOND]);
        offer(&mut board, "s", &bars[0]);
        board.tidy(Bar::LIFETIME + 2 * SECOND);
        assert_eq!(board.take_dropped_bars(), dropped);
    }
}

#[test]
fn a_bar_from_a_clock_that_is_ahead_waits_until_prometheus_would_take_it() {
    let mut board = Board::new(&Limits::default());
    let bars = show(&mut board, "s", 100, [1200 * SECOND]);
    board.offer(&"s".into(), &("s".into(), 0), bars[0].clone(), true, 0);
    assert_eq!(scrape(&mut board, PROMETHEUS, 600 * SECOND), []);
    assert!(board.tidy(600 * SECOND).iter().all(|(_, delivered)| *delivered < bars[0].time));
    assert_eq!(scrape(&mut board, PROMETHEUS, 660 * SECOND), [("s".into(), 0, 1200 * SECOND)]);
}

#[test]
fn of_two_copies_that_end_in_one_millisecond_the_one_with_more_requests_has_the_gauges() {
    let mut board = Board::new(&Limits::default());
    show(&mut board, "s", 100, [SECOND]);
    let shorter = (*board.sessions(0)[0]).clone();
    let mut longer = ActiveSession { place: PlaceKey(1), ..shorter.clone() };
    longer.summary.totals.requests += 1;
    board.show(longer);
    board.show(shorter);
    assert_eq!(board.sessions(0)[0].place, PlaceKey(1));
}
