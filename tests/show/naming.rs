//! How `show` finds a session.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tempfile::tempdir;

use crate::support::{Log, append, usage};
use crate::{show, shown};

const FIRST: &str = "session-0a1b2c3d-0000-4000-8000-000000000001";
const SECOND: &str = "session-0a1bffff-0000-4000-8000-000000000002";

fn title(store: &Path, name: &str) -> String {
    shown(store, &[name]).split(' ').next().unwrap().to_owned()
}

fn set_modified(path: &Path, millis: u64) {
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

#[test]
fn it_takes_ids_short_ids_labels_and_unique_prefixes() {
    let store = tempdir().unwrap();
    let store = store.path();
    for (id, created, cwd) in
        [(FIRST, 1, "/a"), (SECOND, 2, "/a"), ("main", 3, "/a"), ("main", 4, "/b"), ("job", 5, "/a"), ("job2", 6, "/a")]
    {
        Log::at(id, created).with("cwd", cwd).ask("hi").write(store);
    }
    for (name, label) in [
        (FIRST, FIRST),
        ("0a1b2c3d", FIRST),
        ("0a1bf", SECOND),
        ("session-0a1b2", FIRST),
        ("main@4", "main@4"),
        ("job", "job@5"),
    ] {
        assert_eq!(title(store, name), label);
    }

    let (status, out, errors) = show(store, &["main"]);
    assert_eq!((status, out.as_str()), (1, ""));
    assert_eq!(errors, "error: \"main\" fits 2 sessions:\n  main@3\n  main@4\n");
    assert!(show(store, &["0a1b"]).2.contains("fits 2 sessions"));
    assert!(show(store, &["nobody"]).2.contains("no session fits \"nobody\""));
    assert_eq!(show(store, &[""]).0, 2);
}

#[test]
fn latest_goes_by_events_and_not_by_the_time_of_a_copy() {
    let store = tempdir().unwrap();
    set_modified(&Log::at("restored", 1000).ask("hi").write(store.path()), 9000);
    set_modified(&Log::at("newest", 5000).ask("hi").write(store.path()), 5100);
    assert_eq!(title(store.path(), "latest"), "newest@5000");
}

#[test]
fn of_two_copies_it_shows_the_one_that_got_further() {
    let store = tempdir().unwrap();
    let mut log = Log::at("twice", 1000);
    log.ask("hi").write(&store.path().join("b/sessions"));
    log.unwritten().call(usage(10, 0, 1)).write(&store.path().join("a/sessions"));
    log.unwritten().write(&store.path().join("c/sessions"));
    assert!(shown(&store.path().join("*"), &["twice"]).contains("1 request "));
}

#[test]
fn damage_is_reported_after_what_comes_before_it_and_only_for_the_session_asked_for() {
    let store = tempdir().unwrap();
    let path = Log::at("torn", 1000).ask("still readable").write(store.path());
    append(&path, &crate::support::frame(b"not json\n"));
    Log::at("whole", 1000).ask("hi").write(store.path());
    assert_eq!(title(store.path(), "whole"), "whole@1000");

    let (status, out, errors) = show(store.path(), &["torn"]);
    assert_eq!(status, 1);
    assert!(out.contains("incomplete") && out.contains("still readable"), "{out}");
    assert!(errors.contains(path.to_str().unwrap()) && errors.contains("line 6"), "{errors}");
}
