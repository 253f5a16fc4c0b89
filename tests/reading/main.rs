//! Reading and counting, through the real binary.

#[path = "../support/mod.rs"]
mod support;

use support::{Exporter, Log, usage};

#[test]
fn a_store_that_appears_later_is_followed_from_its_first_event() {
    let folder = tempfile::tempdir().unwrap();
    let exporter = Exporter::start(&folder.path().join("home"), &folder.path().join("state"), &[]);
    Log::new("late").ask("hello").call(usage(100, 0, 5)).write(&folder.path().join("home/sessions"));
    let scrape = exporter.wait_until("dsh_requests_total", 1.0);
    assert_eq!(scrape.sum(r#"dsh_context_tokens{category="user"}"#), 10.0);
}
