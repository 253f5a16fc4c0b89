//! The ways to name a store.

use std::path::Path;

use crate::session_with_calls;
use crate::support::*;

fn flag(store: &Path) -> String {
    format!("--store={}", store.display())
}

#[test]
fn a_store_is_a_home_any_folder_in_it_one_log_or_a_glob() {
    let (home, mut log) = (Home::absent(), session_with_calls("one", 1));
    let path = log.write(&home.sessions());
    let stores = path.ancestors().take(5).map(Path::to_owned).chain([home.beside("h*"), home.sessions().join("*/o?e")]);
    let follow = |(index, store): (usize, std::path::PathBuf)| {
        assert_eq!(column_sum(&scan_json(&store, &[]), "/requests"), 1.0, "{}", store.display());
        Exporter::start(&store, &home.beside(&format!("state-{index}")), &["--count-from=all"])
    };
    let exporters: Vec<_> = stores.enumerate().map(follow).collect();
    log.call(usage(100, 0, 5)).write(&home.sessions());
    for exporter in exporters {
        exporter.wait_until("dsh_requests_total", 2.0);
    }
}

#[test]
fn a_glob_finds_later_matches() {
    let users = Home::absent();
    session_with_calls("first", 1).write(&users.beside("ann/.dsh/sessions"));
    let exporter = Exporter::start(&users.beside("*/.dsh"), &users.beside("state"), &["--count-from=all"]);
    session_with_calls("second", 2).write(&users.beside("bob/.dsh/sessions"));
    exporter.wait_until("dsh_requests_total", 3.0);
}

#[test]
fn a_log_that_is_named_twice_or_copied_counts_once() {
    let (home, mut log) = (Home::absent(), session_with_calls("twice", 1));
    log.unwritten().write(&home.beside("backup/sessions"));
    let path = log.call(usage(100, 0, 5)).write(&home.sessions());
    let flags = [home.path(), home.sessions(), path, home.beside("backup")].map(|store| flag(&store));
    let flags = flags.each_ref().map(String::as_str);
    assert_eq!(home.scan(&flags).len(), 1);
    assert_eq!(home.scan(&[&flags[..], &["--requests"]].concat()).len(), 2);
    assert_eq!(home.scan(&[&flags[..], &["--by=project"]].concat())[0]["requests"], 2);

    let exporter = home.serve(&flags);
    assert_eq!(exporter.look().sum("dsh_requests_total"), 2.0);
    log.call(usage(100, 0, 5)).write(&home.sessions());
    let scrape = exporter.wait_until("dsh_session_steps", 3.0);
    assert_eq!((scrape.sum("dsh_requests_total"), scrape.select("dsh_request_number").len()), (3.0, 3));
}

#[test]
fn the_default_store_is_dsh_home_or_else_in_the_users_home() {
    let home = Home::of(&[&session_with_calls("named", 1)]);
    session_with_calls("default", 1).write(&home.beside("user/.dsh/sessions"));
    for (dsh_home, session) in [(home.path(), "named"), ("".into(), "default")] {
        let scan =
            command().args(["scan", "--json"]).env("HOME", home.beside("user")).env("DSH_HOME", dsh_home).output();
        assert_eq!(json_lines(&scan.unwrap().stdout)[0]["session"], session);
    }
}
