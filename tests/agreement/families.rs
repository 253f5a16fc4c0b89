//! Forks and subagents.

use serde_json::json;

use crate::outputs::{Shown, expect_on_page, page_messages};
use crate::support::*;
use crate::writing::minutes_ago;

#[test]
fn a_fork_pays_rent_only_for_its_own_requests() {
    // Each usage equals the estimate: 10 tokens for the question, 1,000 for the result and 9 for each reply.
    let mut parent = Log::at("parent", minutes_ago(1));
    let result = parent.ask("hello").call(usage(10, 0, 9)).tool_call("c", "read").tool_result("c", 1000).last_seq();
    (1..=9).for_each(|replies| _ = parent.call(usage(1010 + 9 * replies, 0, 9)));
    let mut fork = parent.fork("fork");
    fork.call(usage(1100, 0, 9));

    let home = Home::of(&[&fork]);
    let exporter = home.serve(&[]);
    assert_fields(&home.scan(&["--by=tool"])[0], &json!({"tool": "read", "rent_tokens": 1000}));
    assert_eq!(exporter.scrape().sums_by("dsh_tool_rent_tokens_total", &["tool"]), json!({"read": 1000}));
    let shown = Shown::of(&home, &["fork"]).messages();
    assert_eq!(shown.iter().find(|message| message.seq == result as u64).unwrap().rent, 1000.0);
    for request in [None, Some(1)] {
        let messages = page_messages(&exporter, &fork, request);
        let message = messages.iter().find(|message| message["seq"] == result).unwrap();
        assert_fields(message, &json!({"rent": 1000, "requests": 1}));
    }
}

fn expect_children(parent: &Log, children: &[Log], kind: &str) {
    let children: Vec<_> = children.iter().collect();
    let home = Home::of(&[&children[..], &[parent]].concat());
    let ids: Vec<_> = children.iter().map(|child| child.id()).collect();
    let sessions = home.scan(&[]);
    let scanned = sessions.iter().filter(|row| row["parent"] == parent.id() && row["kind"] == kind);
    assert_eq!(scanned.map(|row| &row["session"]).collect::<Vec<_>>(), ids);
    assert_eq!(Shown::of(&home, &[parent.id()]).children(&format!("{kind}s")), ids);
    expect_on_page(&home.serve(&[]), parent, &format!("{kind}s"), &children);
}

#[test]
fn subagents_are_listed_although_a_v0_parent_does_not_name_them() {
    let mut parent = Log::at("parent", minutes_ago(60)).with("version", 0);
    parent.ask("hello").call(usage(10, 0, 9));
    let children = ["a", "b", "c"].map(|id| parent.tool_call(id, "subagent").launch(id).ask("hello").clone());
    expect_children(&parent, &children, "subagent");
}

#[test]
fn forks_are_listed_under_their_parent() {
    let mut parent = Log::at("parent", minutes_ago(60));
    parent.ask("hello").call(usage(10, 0, 9)).end_turn();
    expect_children(&parent, &["a", "b"].map(|id| parent.fork(id).ask("again").clone()), "fork");
}

#[cfg(target_os = "linux")]
#[test]
fn a_fork_of_a_fork_needs_no_more_memory_than_its_parent() {
    const REQUESTS: usize = 40_000;
    const MARGIN_KB: u64 = 12 << 10;

    /// The most memory that a running process has held.
    fn peak_kb(pid: u32) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
    }
    let serving_peak = |home: &Home, requests: usize| {
        let exporter = home.serve(&[]);
        exporter.wait_until("dsh_requests_total", requests as f64);
        peak_kb(exporter.pid()).unwrap()
    };

    let mut parent = Log::at("root", minutes_ago(600)).ask("hello").fork("parent");
    (0..REQUESTS).for_each(|_| _ = parent.call(usage(100, 0, 9)));
    let limit = serving_peak(&Home::of(&[&parent]), REQUESTS) + MARGIN_KB;
    let home = Home::of(&[parent.fork("child").call(usage(100, 0, 9))]);
    let peak = serving_peak(&home, 1);
    assert!(peak < limit, "serve held {peak} kB, and the limit is {limit} kB");

    let mut scan = command();
    scan.args(["scan", "--json", "--store"]).arg(home.path()).stdout(std::process::Stdio::piped());
    let (mut scan, mut peak) = (scan.spawn().unwrap(), 0);
    wait_for(|| {
        peak = peak.max(peak_kb(scan.id()).unwrap_or(0));
        scan.try_wait().unwrap().ok_or("scan is still running".into())
    });
    assert_eq!(column_sum(&json_lines(&scan.wait_with_output().unwrap().stdout), "/requests"), 1.0);
    assert!(peak < limit, "scan held {peak} kB, and the limit is {limit} kB");
}
