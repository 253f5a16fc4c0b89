//! `scan --by`, with and without `--since`.

use serde_json::{Value, json};

use crate::support::*;
use crate::writing::millis;

const SINCE: &str = "--since=2026-08-11";

/// One session makes a request on 10 August and two on the 11th, the last on Pro. Another makes one on the 10th.
/// The counts are far too large to be believed, so the messages keep their first guesses.
fn two_days() -> Home {
    let mut shop = Log::at("shop", millis("2026-08-10T23:00Z"));
    let header =
        |model| json!({"config": {"provider": "deepseek-official", "model": model}, "tools": [{"name": "read"}]});
    shop.request_header(header("deepseek-v4-flash")).ask("hello").say("goal", 30).call(usage(1_000_000, 0, 0));
    shop.use_tool("read", 100, false).time = millis("2026-08-11T00:00Z") - 2;
    shop.call(usage(2_000_000, 0, 0)).use_tool("bash", 50, true).say("time-context", 12);
    shop.request_header(header("deepseek-v4-pro")).call(usage(4_000_000, 0, 0));
    let mut blog = Log::at("blog", millis("2026-08-10T12:00Z")).with("cwd", "/srv/blog");
    Home::of(&[&shop, blog.ask("hello").call(usage(8_000_000, 0, 0))])
}

/// These fields of each row, with costs in tenths of a cent.
fn columns(flags: &[&str], fields: &[&str]) -> Value {
    let cell = |row: &Value, field: &str| match field {
        "cost_usd" => json!((row[field].as_f64().unwrap() * 1000.0).round() as i64),
        _ => row[field].clone(),
    };
    two_days().scan(flags).iter().map(|row| fields.iter().map(|field| cell(row, field)).collect::<Value>()).collect()
}

#[test]
fn by_tool() {
    let fields = ["tool", "calls", "errors", "result_tokens", "rent_tokens", "schema_tokens"];
    assert_eq!(columns(&["--by=tool"], &fields), json!([["read", 1, 0, 105, 210, 27], ["bash", 1, 1, 53, 53, 0]]));
    assert_eq!(
        columns(&["--by=tool", SINCE], &fields),
        json!([["read", 0, 0, 105, 210, 18], ["bash", 1, 1, 53, 53, 0]])
    );
}

#[test]
fn by_producer() {
    let fields = ["producer", "injections", "tokens", "rent_tokens"];
    assert_eq!(columns(&["--by=producer"], &fields), json!([["goal", 1, 32, 96], ["time-context", 1, 13, 13]]));
    assert_eq!(columns(&["--by=producer", SINCE], &fields), json!([["goal", 0, 0, 64], ["time-context", 1, 13, 13]]));
}

#[test]
fn by_model() {
    let (fields, flash, pro) = (["model", "requests", "cost_usd"], "deepseek-v4-flash", "deepseek-v4-pro");
    assert_eq!(columns(&["--by=model"], &fields), json!([[pro, 1, 4 * 435], [flash, 3, 11 * 140]]));
    assert_eq!(columns(&["--by=model", SINCE], &fields), json!([[pro, 1, 4 * 435], [flash, 1, 2 * 140]]));
}

#[test]
fn by_project() {
    let fields = ["project", "requests", "cost_usd"];
    assert_eq!(columns(&["--by=project"], &fields), json!([["shop", 3, 3 * 140 + 4 * 435], ["blog", 1, 8 * 140]]));
    assert_eq!(columns(&["--by=project", SINCE], &fields), json!([["shop", 2, 2 * 140 + 4 * 435]]));
}

#[test]
fn by_day() {
    let (fields, second) = (["day", "requests", "cost_usd"], json!(["2026-08-11", 2, 2 * 140 + 4 * 435]));
    assert_eq!(columns(&["--by=day"], &fields), json!([["2026-08-10", 2, 9 * 140], second]));
    assert_eq!(columns(&["--by=day", SINCE], &fields), json!([second]));
}

#[test]
fn since_also_selects_sessions_and_requests() {
    assert_eq!(columns(&[SINCE], &["session"]), json!([["shop"]]));
    assert_eq!(columns(&["--requests", SINCE], &["session", "request"]), json!([["shop", 2], ["shop", 3]]));
}

#[test]
fn the_tables_show_the_same_figures() {
    let home = two_days();
    for (flags, cells) in [
        (&["--by=tool"][..], ["read", "105", "210"]),
        (&["--by=producer"], ["goal", "32", "96"]),
        (&["--by=model"], ["deepseek-v4-pro", "1", "$1.74"]),
        (&["--by=project"], ["blog", "1", "$1.12"]),
        (&["--by=day"], ["2026-08-10", "2", "$1.26"]),
        (&[], ["shop", "3", "$2.16"]),
    ] {
        let output = command().args(["scan", "--store"]).arg(home.path()).args(flags).output().unwrap();
        let table = String::from_utf8(output.stdout).unwrap();
        let is_the_row = |row: &str| cells.iter().all(|cell| row.split_whitespace().any(|word| word == *cell));
        assert!(table.lines().any(is_the_row), "{table}");
    }
}
