//! `check`, on setups that are right and on ones with mistakes.

use std::fs;

use serde_json::json;

use crate::support::*;

const PRICE: &str = "[[price]]\nprovider = 'local'\nmodels = ['small']\ninput = 1\ncache_read = 0\noutput = 2\n";

fn session(id: &str) -> Log {
    let mut log = Log::new(id);
    log.route("local", "small", 100_000).ask("hello").call(usage(100, 0, 5));
    log
}

/// Asserts that `check` finds this many problems, and prints each of these texts.
#[track_caller]
fn assert_finds(home: &Home, flags: &[&str], problems: usize, texts: &[&str]) {
    let mut check = command();
    check.args(["check", "--web.listen-address=127.0.0.1:0", "--store"]).arg(home.path());
    let output = check.arg("--state-dir").arg(home.beside("state")).args(flags).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(report.lines().filter(|line| line.starts_with("  problem")).count(), problems, "{report}");
    assert_eq!(output.status.code(), Some(i32::from(problems > 0)), "{report}");
    for text in texts {
        assert!(report.contains(text), "no `{text}` in:\n{report}");
    }
}

#[test]
fn a_right_setup_has_no_problems_and_gets_no_state() {
    let home = Home::of(&[&session("a"), &session("b")]);
    assert_finds(&home, &[&home.config(PRICE)], 0, &["holds 2 session logs", "2 requests", "There is no state"]);
    assert!(!home.beside("state").exists());
}

#[test]
fn a_store_that_is_missing_or_empty_is_a_problem() {
    assert_finds(&Home::absent(), &[], 1, &["There is nothing at", "--store"]);
    assert_finds(&Home::of(&[]), &[], 1, &["holds no session logs"]);
}

#[test]
fn bad_files_are_all_named_and_the_state_is_still_checked() {
    let home = Home::of(&[&session("a")]);
    let tokens = format!("--ingest.token-file={}", home.beside("tokens").display());
    let web = format!("--web.config.file={}", home.beside("web.yml").display());
    let flags = [&home.config("[limits]\nsesions = 1")[..], &tokens, &web];
    assert_finds(&home, &flags, 3, &["config.toml", "sesions", "token file", "web.yml", "There is no state"]);
}

#[test]
fn rules_that_match_nothing_and_routes_without_a_price_are_problems() {
    let home = Home::of(&[&session("a")]);
    let config = PRICE.replace("small", "smal") + "[[store]]\npath = 'elsewhere'\nlabels = { team = 'a' }";
    let texts = ["There is no price for small (local)", "models = [\"small\"]", "elsewhere holds none of the logs"];
    assert_finds(&home, &[&home.config(&config)], 3, &texts);
}

#[test]
fn unreadable_logs_are_named_with_their_cause() {
    let logs: Vec<_> = (0..7).map(|index| session(&format!("newer-{index}")).with("version", 99)).collect();
    let texts = ["7 logs cannot be read", "newer-0", "v99 is not supported", "and 2 more"];
    assert_finds(&Home::of(&logs.iter().collect::<Vec<_>>()), &[], 1, &texts);
}

#[test]
fn a_skipped_event_is_named_with_its_log_and_line() {
    let mut log = session("odd");
    log.call(json!({"inputTokens": "many", "outputTokens": 5}));
    let index = log.events.iter().position(|event| event.to_string().contains("many")).unwrap();
    // Lines count from 1, and the header comes first.
    let place = format!("session.v4.jsonl.zstd: line {}: the usage", index + 2);
    let home = Home::of(&[&log]);
    assert_finds(&home, &[&home.config(PRICE)], 1, &["Skipped 1 event in 1 log", &place]);
}

#[test]
fn a_state_is_checked_beside_its_exporter_and_never_changed() {
    let home = Home::of(&[&session("a")]);
    let config = home.config(PRICE);
    let mut exporter = home.serve(&[&config]);
    assert_finds(&home, &[&config], 0, &["An exporter is running", "events of all time"]);

    exporter.kill();
    let files = || ["state.db", "state.db-wal"].map(|name| fs::read(home.beside("state").join(name)).unwrap());
    let before = files();
    assert_finds(&home, &[&config], 0, &["No exporter is running", "can be used"]);
    assert!(files() == before);
}

#[test]
fn a_damaged_state_is_a_problem() {
    let home = Home::of(&[&session("a")]);
    fs::create_dir(home.beside("state")).unwrap();
    fs::write(home.beside("state/state.db"), "not a database ".repeat(100)).unwrap();
    assert_finds(&home, &[&home.config(PRICE)], 1, &["it is damaged", "Restore the folder"]);
}
