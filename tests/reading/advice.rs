//! The config is found without a flag, and `scan` says what it lacks and what in it is of no use.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

/// A million input tokens on each of three routes: one with a price, one with a list price and one with neither.
fn three_routes() -> Home {
    let time = "2026-08-10T02:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let mut log = Log::at("three", time).with("cwd", "/srv/shop");
    for (provider, model) in [("deepseek-official", "deepseek-v4-pro"), ("relay", "deepseek-v4-flash"), ("own", "a\"b")]
    {
        log.route(provider, model, 2_000_000).ask("hello").call(usage(1_000_000, 0, 0));
    }
    Home::of(&[&log])
}

/// What `scan` prints on standard output and standard error, for a user whose home is beside the store.
fn scan_as_user(home: &Home, flags: &[&str]) -> (String, String) {
    let output = command()
        .env("HOME", home.beside("user"))
        .arg("scan")
        .arg("--store")
        .arg(home.path())
        .args(flags)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn session(home: &Home, flags: &[&str]) -> Value {
    json_lines(scan_as_user(home, &[&["--json"], flags].concat()).0.as_bytes()).remove(0)
}

/// Writes the config file where `scan` says that it belongs.
fn write_default_config(home: &Home, text: &str) -> PathBuf {
    let (printed, _) = scan_as_user(home, &[]);
    let path = PathBuf::from(printed.lines().find_map(|line| line.split_once("add these lines to ")).unwrap().1);
    assert!(path.starts_with(home.beside("user")) && path.ends_with("dsh-exporter/config.toml"), "{path:?}");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

#[test]
fn the_two_costs_stay_apart_in_json_and_metrics_and_are_summed_in_tables() {
    let home = three_routes();
    let row = session(&home, &[]);
    let scrape = metrics_of(&home.path());
    for (field, metric, expected) in [
        ("cost_usd", "dsh_cost_usd_total", 0.435),
        ("list_cost_usd", "dsh_list_cost_usd_total", 0.14),
        ("unpriced_tokens", "dsh_unpriced_tokens_total", 2e6),
        ("uncosted_tokens", "dsh_uncosted_tokens_total", 1e6),
    ] {
        assert_close(row[field].as_f64().unwrap(), expected);
        assert_close(scrape.sum(metric), expected);
    }

    let in_yuan = home.config("currency = { symbol = '¥', per_usd = 8 }");
    assert_eq!(session(&home, &[&in_yuan]), row);
    for (flags, expected) in [(&[][..], "≈¥4.60+"), (&["--by=day"], "≈¥4.60+"), (&["--requests"], "≈¥1.1200")]
    {
        let (table, _) = scan_as_user(&home, &[flags, &[&in_yuan]].concat());
        assert!(table.contains(expected) && !table.contains('$'), "{table}");
    }
}

#[test]
fn the_lines_that_scan_suggests_price_every_route_once_they_are_pasted() {
    let home = three_routes();
    let (printed, _) = scan_as_user(&home, &[]);
    assert!(printed.contains("stands in on: deepseek-v4-flash (relay)."), "{printed}");
    assert!(printed.contains("no price for: a\"b (own)."), "{printed}");
    assert!(!scan_as_user(&home, &["--since=2026-08-11"]).0.contains("[[price]]"));

    let path = write_default_config(&home, &printed[printed.find("[[price]]").unwrap()..]);
    let row = session(&home, &[]);
    assert_close(row["cost_usd"].as_f64().unwrap(), 0.575);
    assert_eq!((&row["list_cost_usd"], &row["unpriced_tokens"]), (&Value::Null, &0.into()));
    let (printed, messages) = scan_as_user(&home, &[]);
    assert!(!printed.contains("[[price]]") && !printed.contains('≈'), "{printed}");
    assert!(messages.contains(path.to_str().unwrap()) && !messages.contains("warning"), "{messages}");
}

#[test]
fn a_named_config_and_a_demo_leave_the_default_file_unread() {
    let home = three_routes();
    write_default_config(&home, "not TOML");
    let found = command().env("HOME", home.beside("user")).args(["scan", "--store"]).arg(home.path()).output().unwrap();
    assert!(!found.status.success());
    assert_eq!(session(&home, &[&home.config("")])["requests"], 3);

    let mut demo = command();
    demo.env("HOME", home.beside("user")).args(["backfill", "--demo", "--demo.agents=1", "--demo.past=10m"]);
    let output = demo.arg("--openmetrics").arg(home.beside("demo.txt")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn each_rule_that_matches_nothing_gets_a_warning_with_its_line() {
    const CONFIG: &str = "[[price]]\nprovider = 'relay'\nmodels = ['*']\nfree = true
        [[price]]\nprovider = 'realy'\nmodels = ['*']\nfree = true
        [[threshold]]\nmodel = 'deepseek-*'\ntokens = 1
        [[threshold]]\nmodel = 'gpt-*'\ntokens = 1
        [[project]]\npattern = '/srv'\nname = 'used'
        [[project]]\npattern = '/opt'\nname = 'unused'";
    let home = three_routes();
    for flags in ["--json", "--by=tool", "--since=2026-08-11"] {
        let (_, messages) = scan_as_user(&home, &[flags, &home.config(CONFIG)]);
        let lines: Vec<_> = messages.lines().map(|warning| warning.split(": ").nth(2).unwrap()).collect();
        assert_eq!(lines, ["line 6", "line 12", "line 18"], "{messages}");
    }
}
