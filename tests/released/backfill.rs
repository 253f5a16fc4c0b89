//! A backfill respects what the release has sent to the same server.

use std::fs;
use std::process::Output;

use xxhash_rust::xxh3::xxh3_64;

use crate::installation::{Installation, fixture};
use crate::receiver::Receiver;
use crate::support::*;

/// A server that the release has backfilled. The release names its record after a hash of the server's URL.
fn backfilled_server(installation: &Installation) -> Receiver {
    let receiver = Receiver::accepting();
    let mut files = fs::read_dir(installation.state()).unwrap().map(Result::unwrap);
    let record = files.find(|file| file.file_name().to_string_lossy().starts_with("backfills-")).unwrap();
    let name = format!("backfills-{:016x}", xxh3_64(receiver.remote_write_url().as_bytes()));
    fs::rename(record.path(), installation.state().join(name)).unwrap();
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
fn a_run_inside_the_released_one_contradicts_no_sample() {
    Installation::each(|installation| {
        let (receiver, released) = (backfilled_server(&installation), released_samples());
        // Three requests came before this day and two after it. A run that ignored the record would end at 2.
        let output = backfill(&installation, &receiver, &["--since=2026-08-30", "--push.instance", &installation.id()]);
        assert!(output.status.success(), "{output:?}");
        assert_eq!(released.last().unwrap().value, 5.0);
        for point in receiver.points().iter().filter(|point| point.name == "dsh_requests_total") {
            let earlier = released.iter().rfind(|sample| sample.time <= point.time).unwrap();
            assert_eq!((&point.labels, point.value), (&earlier.labels, earlier.value), "at {:?}", point.time);
        }
    });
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
