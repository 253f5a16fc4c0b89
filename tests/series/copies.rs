//! States that are restored or copied, and sessions whose copies went on differently.

use std::fs;

use serde_json::Value;

use crate::support::{Exporter, Home, Scrape, append, column_sum};
use crate::*;

/// Puts a backup in the place of the database, in the same file or in a folder that has only the record of backfills.
pub fn restore(exporter: &mut InProcess, backup: &str, in_place: bool) {
    let state = exporter.stop().home.beside("state");
    if !in_place {
        let files = state.read_dir().unwrap().map(|file| file.unwrap().path());
        files.filter(|file| !file.ends_with("backfill.db")).for_each(|file| fs::remove_file(file).unwrap());
    }
    fs::copy(exporter.home.beside(backup), state.join("state.db")).unwrap();
    exporter.at(exporter.now() + SECOND).open();
}

#[test]
fn a_backup_that_is_copied_over_the_database_adds_nothing() {
    let (mut exporter, mut server) = scraped("");
    work(&mut exporter, &mut project("shop", START), 10);
    exporter.back_up("backup.db");
    let mut log = project("new", START);
    work(&mut exporter, &mut log, 90);
    settle(&mut exporter, &mut server);
    // The same backup serves twice, and each time the counters go on.
    for total in [100.0, 101.0] {
        restore(&mut exporter, "backup.db", true);
        settle(&mut exporter, &mut server);
        assert_eq!((server.growth, exporter.get(Client::Curl).sum(REQUESTS)), (total, total));
        work(&mut exporter, &mut log, 1);
        settle(&mut exporter, &mut server);
    }
    assert_eq!(server.growth, 102.0);
}

#[test]
fn a_restore_after_a_log_was_deleted_is_no_reset() {
    let (mut exporter, mut server) = scraped("");
    work(&mut exporter, &mut Log::at("kept", START), 500);
    exporter.back_up("backup.db");
    let mut deleted = Log::at("deleted", START);
    work(&mut exporter, &mut deleted, 1);
    settle(&mut exporter, &mut server);
    fs::remove_file(deleted.path(&exporter.home.sessions())).unwrap();
    restore(&mut exporter, "backup.db", false);
    settle(&mut exporter, &mut server);
    assert_eq!(server.growth, 501.0);

    let generation = |exporter: &InProcess| exporter.get(Client::Curl).sums_by(REQUESTS, &["generation"]);
    assert_eq!(generation(&exporter), generation(exporter.kill().open()));
}

#[test]
fn a_new_generation_holds_only_its_own_growth_across_a_kill() {
    let (mut exporter, mut server) = scraped("");
    let mut log = project("shop", START);
    work(&mut exporter, &mut log, 4);
    exporter.back_up("backup.db");
    work(&mut exporter, &mut log, 1);
    restore(&mut exporter, "backup.db", true);
    work(&mut exporter, &mut log, 2);
    settle(&mut exporter, &mut server);
    for name in [REQUESTS, "dsh_model_latency_seconds_count"] {
        assert_eq!([Client::Scraper, Client::Curl].map(|client| exporter.get(client).sum(name)), [2.0, 7.0]);
        exporter.kill().open();
    }
}

#[test]
fn a_copy_of_the_state_takes_a_new_id_and_a_moved_state_keeps_its_own() {
    let home = Home::of(&[turn(&mut project("shop", START), START, 3)]);
    let describe = |state: &str| {
        let mut exporter = Exporter::start(&home.path(), &home.beside(state), &["--count-from=all"]);
        let scrape = Scrape::parse(exporter.get("/metrics").1);
        assert!(exporter.terminate().success());
        assert_eq!(scrape.sum(REQUESTS), 3.0);
        let has_generation = scrape.select(REQUESTS)[0].labels.contains_key("generation");
        (scrape.sums_by("dsh_exporter_identity_info", &["id"]), has_generation)
    };
    let (original, _) = describe("state");
    fs::rename(home.beside("state"), home.beside("moved")).unwrap();
    assert_eq!(describe("moved"), (original.clone(), false));

    fs::create_dir(home.beside("copy")).unwrap();
    for file in home.beside("moved").read_dir().unwrap().map(Result::unwrap) {
        fs::copy(file.path(), home.beside("copy").join(file.file_name())).unwrap();
    }
    let (copy, has_generation) = describe("copy");
    assert!(copy != original && has_generation);
    assert_eq!(describe("copy"), (copy, true));
}

#[test]
fn copies_that_went_on_differently_count_each_branch_once_in_any_order() {
    let shared = turn(&mut project("shop", START), START + HOUR, 5).clone();
    let early = turn(&mut shared.clone(), START + HOUR + SECOND, 20).clone();
    let late = turn(&mut shared.clone(), START + 4 * HOUR, 30).clone();
    for copies in [[&early, &late], [&late, &early]] {
        let mut exporter = InProcess::start("", START + 5 * HOUR);
        for (index, log) in copies.into_iter().enumerate() {
            // Each event is read by itself, as in a session that is followed while it runs.
            let path = exporter.home.sessions().join(format!("host-{index}/shop/session.v4.jsonl"));
            for line in log.text().split_inclusive('\n') {
                append(&path, line.as_bytes());
                exporter.at(exporter.now());
            }
            exporter.restart();
        }
        let served = exporter.get(Client::Curl);
        assert_eq!([REQUESTS, "dsh_turn_ends_total"].map(|name| served.sum(name)), [55.0, 3.0]);
        assert_eq!(served.sum(r#"dsh_usage_tokens_total{type="input"}"#), 5500.0);

        let scan = |flags: &[&str]| -> Vec<Value> { exporter.home.scan(flags) };
        assert_eq!((scan(&[]).len(), column_sum(&scan(&[]), "/requests")), (1, 55.0));
        assert_eq!(column_sum(&scan(&["--by=project"]), "/requests"), 55.0);
        assert_eq!(scan(&["--requests"]).len(), 55);
    }
}

#[test]
fn a_copy_that_is_half_read_when_a_later_branch_arrives_loses_nothing() {
    let shared = turn(&mut project("shop", START), START + HOUR, 5).clone();
    let mut early = turn(&mut shared.clone(), START + 2 * HOUR, 20).clone();
    early.events[shared.events.len()..].iter_mut().for_each(|event| event["time"] = (START + 2 * HOUR).into());
    let late = turn(&mut shared.clone(), START + 4 * HOUR, 30).text();
    let early = early.text();
    let (first_half, second_half) = early.split_at(early.len() / 2);

    let mut exporter = InProcess::start("", START + 5 * HOUR);
    for (host, text) in [("early", first_half), ("late", &late), ("early", second_half)] {
        append(&exporter.home.sessions().join(format!("{host}/shop/session.v4.jsonl")), text.as_bytes());
        exporter.at(exporter.now());
    }
    assert_eq!(exporter.get(Client::Curl).sum(REQUESTS), 55.0);
}
