//! A backfill respects what the release has sent to the same server.

use std::fs;
use std::path::PathBuf;
use std::process::Output;

use xxhash_rust::xxh3::xxh3_64;

use crate::installation::{Installation, fixture};
use crate::receiver::Receiver;
use crate::support::*;

/// The release names its record after a hash of the server's URL.
fn record_of(installation: &Installation, receiver: &Receiver) -> PathBuf {
    installation.state().join(format!("backfills-{:016x}", xxh3_64(receiver.remote_write_url().as_bytes())))
}

/// A server that the release has backfilled.
fn backfilled_server(installation: &Installation) -> Receiver {
    let receiver = Receiver::accepting();
    let mut files = fs::read_dir(installation.state()).unwrap().map(Result::unwrap);
    let record = files.find(|file| file.file_name().to_string_lossy().starts_with("backfills-")).unwrap();
    fs::rename(record.path(), record_of(installation, &receiver)).unwrap();
    receiver
}

fn backfill(installation: &Installation, receiver: &Receiver, options: &[&str]) -> Output {
    let mut command = installation.command("backfill");
    command.args(["--remote-write.url", &receiver.remote_write_url()]).args(options).output().unwrap()
}

/// The samples of `dsh_requests_total` that the release sent. They are of one series.
fn released_samples() -> Vec<Point> {
    let sample = |line: &str| {
        let (sample, seconds) = line.rsplit_once(' ').unwrap();
        let time = (seconds.parse::<f64>().unwrap() * 1000.0) as i64;
        Point { time: Some(time), ..Scrape::parse(sample.into()).points.remove(0) }
    };
    fs::read_to_string(fixture("backfilled.txt")).unwrap().lines().map(sample).collect()
}

#[test]
fn what_the_release_sent_is_not_sent_again() {
    Installation::each(|installation| {
        let receiver = backfilled_server(&installation);
        assert_eq!(released_samples().last().unwrap().value, 5.0);
        for since in ["--since=2026-08-30", "--since=all", "--since=all"] {
            let output = backfill(&installation, &receiver, &[since, "--push.instance", &installation.id()]);
            assert!(output.status.success(), "{output:?}");
            assert_eq!(receiver.points(), []);
        }
    });
}

#[test]
fn what_the_release_left_out_is_sent() {
    let installation = Installation::upgraded();
    let receiver = backfilled_server(&installation);
    // Three requests came before 2026-08-30, and two after it.
    let line = format!(r#"[["dsh-exporter","{}"],[1788048000000,1788307200000]]"#, installation.id());
    fs::write(record_of(&installation, &receiver), line).unwrap();
    assert!(backfill(&installation, &receiver, &[]).status.success());
    assert_eq!(receiver.request_totals("shop").last(), Some(&3.0));
}

#[test]
fn a_store_that_is_added_after_the_upgrade_is_sent() {
    let installation = Installation::upgraded();
    let receiver = backfilled_server(&installation);
    drop(installation.serve());
    let added = installation.beside("added");
    let mut log = Log::at("added", released_samples()[4].time.unwrap()).with("cwd", "/srv/shop");
    log.ask("hello").call(usage(100, 0, 10)).write(&added.join("sessions"));
    let stores = [installation.sessions(), added].map(|store| format!("--store={}", store.display()));
    let output = backfill(&installation, &receiver, &[&stores[0], &stores[1]]);
    assert!(output.status.success(), "{output:?}");
    assert_eq!(receiver.request_totals("shop").last(), Some(&1.0));
}

#[test]
fn starting_over_sends_what_the_release_sent() {
    let installation = Installation::upgraded();
    let receiver = backfilled_server(&installation);
    assert!(backfill(&installation, &receiver, &["--start-over"]).status.success());
    assert_eq!(receiver.request_totals("shop").last(), Some(&5.0));
    assert!(!record_of(&installation, &receiver).exists());
}

#[test]
fn the_same_past_is_refused_under_another_name() {
    Installation::each(|installation| {
        let receiver = backfilled_server(&installation);
        let output = backfill(&installation, &receiver, &["--push.instance=another"]);
        assert_eq!((output.status.code(), receiver.points()), (Some(1), vec![]));
        assert!(String::from_utf8_lossy(&output.stderr).contains(&installation.id()), "{output:?}");
    });
}

#[test]
fn a_new_server_gets_the_past_up_to_the_start_of_the_state() {
    Installation::each(|installation| {
        let receiver = Receiver::accepting();
        assert!(backfill(&installation, &receiver, &[]).status.success());
        assert_eq!(receiver.request_totals("shop").last(), Some(&5.0));
    });
}
