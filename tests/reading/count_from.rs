//! Where a new state starts counting.

use crate::support::*;

const HOUR: i64 = 3_600_000;

#[test]
fn only_events_since_the_start_count_while_gauges_cover_the_whole_session() {
    let start = now() - 5 * HOUR;
    let mut past = Log::at("long", start);
    past.ask("hello").call(usage(1, 0, 1));
    past.time = start + 4 * HOUR;
    let reply_time = past.call(usage(10, 0, 1)).time - 1;
    let time = |millis| format!("--count-from={}", jiff::Timestamp::from_millisecond(millis).unwrap());

    let (at_reply, after_reply) = (time(reply_time), time(reply_time + 1));
    let cases: [(&[&str], f64); 6] = [
        (&[], 0.0),
        (&["--count-from=now"], 0.0),
        (&["--count-from=all"], 11.0),
        (&["--count-from=2h"], 10.0),
        (&[&at_reply], 10.0),
        (&[&after_reply], 0.0),
    ];
    for (flags, past_input) in cases {
        let (home, mut log) = (Home::absent(), past.clone());
        log.write(&home.sessions());
        let exporter = Exporter::start(&home.path(), &home.beside("state"), flags);
        assert_eq!(exporter.scrape().sum(r#"dsh_usage_tokens_total{type="input"}"#), past_input, "{flags:?}");
        log.time = now();
        log.call(usage(100, 0, 1)).write(&home.sessions());
        exporter.wait_until(r#"dsh_usage_tokens_total{type="input"}"#, past_input + 100.0);
        exporter.wait_until("dsh_session_steps", 3.0);
    }
}

#[test]
fn a_new_series_is_first_shown_at_zero() {
    let home = Home::of(&[]);
    let exporter = home.serve(&[]);
    crate::session_with_calls("new", 2).write(&home.sessions());
    let first = wait_for(|| {
        exporter.scrape().select("dsh_requests_total").first().map(|point| point.value).ok_or(exporter.log())
    });
    assert_eq!(first, 0.0);
    assert_eq!(exporter.look().sum("dsh_requests_total"), 2.0);
}
