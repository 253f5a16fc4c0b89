//! A push or a backfill gives the counters that a scrape gives.

use std::path::Path;
use std::process::Output;

use crate::receiver::Receiver;
use crate::support::*;
use crate::writing::minutes_ago;

fn home_with_a_past() -> Home {
    Home::of(&[Log::at("past", minutes_ago(600)).ask("hello").call(usage(10, 0, 9)).call(usage(19, 0, 9))])
}

fn backfill_to_file(home: &Home, file: &Path) -> Output {
    let mut backfill = command();
    backfill.arg("backfill").arg("--store").arg(home.path()).arg("--state-dir").arg(home.beside("state"));
    backfill.arg("--openmetrics").arg(file).output().unwrap()
}

#[test]
fn a_backfill_to_a_file_has_the_default_job() {
    let home = home_with_a_past();
    assert!(backfill_to_file(&home, &home.beside("past.txt")).status.success());
    let text = std::fs::read_to_string(home.beside("past.txt")).unwrap();
    assert!(text.contains("\ndsh_requests_total{"));
    for sample in text.lines().filter(|line| !line.starts_with('#')) {
        assert!(sample.contains(r#"job="dsh-exporter""#), "{sample}");
    }
}

#[test]
fn a_backfill_that_fails_leaves_the_past_to_serve() {
    let home = home_with_a_past();
    assert_eq!(backfill_to_file(&home, &home.beside("no-such-folder/past.txt")).status.code(), Some(1));
    assert_eq!(home.serve(&[]).scrape().sum("dsh_requests_total"), 2.0);
}

#[test]
fn counters_go_on_when_a_refusal_quotes_a_name_that_sounds_like_a_clock_error() {
    let receiver =
        Receiver::answering("400 Bad Request", r#"invalid series dsh_cost_usd_total{project="futures-api"}"#);
    let home = Home::of(&[]);
    let options = ["--remote-write.url", &receiver.remote_write_url(), "--push.interval=200ms"];
    let exporter = Exporter::start(&home.path(), &home.beside("state"), &options);
    let mut log = Log::new("trading").with("cwd", "/srv/futures-api");
    log.ask("hello").call(usage(10, 0, 9)).call(usage(19, 0, 9)).write(&home.sessions());
    wait_for(|| {
        let pushed = receiver.request_totals("futures-api");
        if pushed.last() == Some(&2.0) { Ok(()) } else { Err(format!("it pushed {pushed:?}\n{}", exporter.log())) }
    });
}
