//! What an install and a restart show, and what they read.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use crate::site::{DAY, MINUTE, REQUESTS, Site, ago, reach};
use crate::support::{Exporter, Log, Scrape, usage, wait_for};

const READ_BYTES: &str = "dsh_exporter_read_bytes_total";

fn bars(scrape: &Scrape) -> Vec<u64> {
    let mut numbers: Vec<_> = scrape.select("dsh_request_number").iter().map(|bar| bar.value as u64).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_restart_reads_only_the_logs_that_changed_and_counts_what_it_missed() {
    let site = Site::new();
    let mut logs: Vec<_> = (0..20).map(|number| Log::at(&format!("old-{number}"), ago(DAY))).collect();
    for log in &mut logs {
        let file = fs::File::open(site.work(log, 2)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_millis(log.time as u64)).unwrap();
    }
    let read_cold = reach(&site.start(), REQUESTS, 40).sum(READ_BYTES);
    assert_eq!(site.start().look().sum(READ_BYTES), read_cold);

    let changed = [site.work(&mut logs[7], 3), site.work(&mut Log::new("new"), 1)];
    let scrape = site.start().look();
    assert_eq!(scrape.sum(REQUESTS), 44.0);
    let sizes = changed.map(|path| path.metadata().unwrap().len() as f64);
    assert_eq!(scrape.sum(READ_BYTES) - read_cold, sizes.iter().sum::<f64>());
}

#[test]
fn an_install_or_a_lost_state_counts_nothing_of_the_past() {
    let site = Site::new();
    let mut log = Log::at("running", ago(MINUTE));
    site.work(&mut log, 5);
    for _ in 0..2 {
        let exporter = Exporter::start(&site.store, &site.state, &[]);
        assert_eq!(exporter.scrape().sum(REQUESTS), 0.0);
        log.time = ago(0);
        site.work(&mut log, 2);
        reach(&exporter, REQUESTS, 2);
        drop(exporter);
        fs::remove_dir_all(&site.state).unwrap();
        // The log's clock ran ahead by a millisecond an event.
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_past_is_no_burst_even_if_the_first_start_found_no_store() {
    let site = Site::new();
    fs::remove_dir(&site.store).unwrap();
    assert_eq!(site.start().scrape().sum("dsh_exporter_stores_missing"), 1.0);
    site.work(&mut Log::at("old", ago(DAY)), 5);
    assert_eq!(site.start().scrape().sum(REQUESTS), 5.0);
}

#[test]
fn a_new_series_is_first_scraped_at_zero() {
    let site = Site::new();
    let exporter = site.start();
    let mut log = Log::new("cached");
    log.ask("go on").call(usage(100, 0, 10)).write(&site.store);
    site.wait_for_commit(1);
    log.call(usage(10, 5000, 10)).write(&site.store);
    site.wait_for_commit(2);

    let selectors = [REQUESTS, r#"dsh_usage_tokens_total{type="cache_read"}"#];
    let first = exporter.scrape();
    assert_eq!(selectors.map(|selector| (first.select(selector).len(), first.sum(selector))), [(1, 0.0); 2]);
    reach(&exporter, selectors[1], 5000);
}

#[test]
fn requests_that_no_scrape_carried_arrive_after_a_restart() {
    let site = Site::new();
    let mut log = Log::at("busy", ago(MINUTE));
    site.work(&mut log, 2);
    let mut exporter = site.start();
    assert_eq!(bars(&exporter.scrape()), [1, 2]);
    site.work(&mut log, 2);
    site.wait_for_commit(4);
    assert!(exporter.terminate().success());

    site.work(&mut log, 1);
    drop(site.start());
    assert_eq!(bars(&site.start().scrape()), [1, 2, 3, 4, 5], "the first two keep their slots");
}

#[test]
fn so_do_those_of_a_session_that_has_gone_idle_since() {
    let site = Site::new();
    site.work(&mut Log::at("idle", ago(20 * MINUTE)), 3);
    assert!(site.start().terminate().success());
    assert_eq!(bars(&site.start().scrape()), [1, 2, 3]);
}

#[test]
fn a_series_that_no_scrape_has_seen_starts_at_zero_after_a_restart_and_only_once() {
    let site = Site::new();
    let mut exporter = site.start();
    site.work(&mut Log::new("unseen"), 3);
    site.wait_for_commit(3);
    assert!(exporter.terminate().success());

    let exporter = Exporter::spawn(site.command(&[]).arg("--web.scrape-interval=1s")).ready();
    let first = exporter.scrape();
    assert_eq!((first.select(REQUESTS).len(), first.sum(REQUESTS)), (1, 0.0));
    wait_for(|| if exporter.scrape().sum(REQUESTS) == 3.0 { Ok(()) } else { Err(exporter.log()) });
    drop(exporter);
    assert_eq!(site.start().scrape().sum(REQUESTS), 3.0);
}

#[test]
fn curl_and_uptime_checks_use_up_no_bar_and_no_starting_value() {
    let site = Site::new();
    let mut exporter = site.start();
    site.work(&mut Log::new("looked-at"), 2);
    let look = wait_for(|| {
        let look = Scrape::parse(exporter.get("/metrics").1);
        if look.sum(REQUESTS) == 2.0 { Ok(look) } else { Err(look.text) }
    });
    assert_eq!(bars(&look), [1, 2]);
    let check = ureq::head(format!("{}/metrics", exporter.url)).header("X-Prometheus-Scrape-Timeout-Seconds", "10");
    check.config().proxy(None).build().call().unwrap();
    assert!(exporter.terminate().success());

    let first = site.start().scrape();
    assert_eq!((bars(&first), first.select(REQUESTS).len(), first.sum(REQUESTS)), (vec![1, 2], 1, 0.0));
}
