//! The config file: what it changes, and how a wrong one is refused.

use serde_json::json;

use crate::support::*;

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    const PRICE: &str = "[[price]]\nprovider = 'p'\nmodels = ['m']\noutput = 1";
    const RATES: &str = "input = 1\ncache_read = 0";
    let home = Home::of(&[]);
    for (text, line, cause) in [
        ("\n[limits\n", 2, "]"),
        ("\n\n[limit]", 3, "unknown field `limit`"),
        ("[limits]\nsessions = 1\nslots = -1", 3, "-1"),
        ("[[threshold]]\nmodel = 'm'\nratio = 80", 3, "at most 1"),
        ("[[threshold]]\nratio = nan", 2, "at most 1"),
        ("[[threshold]]\ntokens = 0", 2, "nonzero"),
        ("[[threshold]]\ntokens = 1\n\n[[threshold]]\ntokens = 1\nratio = 0.5", 4, "give one of"),
        ("[[project]]\nname = 'a'\npattern = '/srv/['", 3, "invalid range"),
        ("[[project]]\npattern = '*'\nname = ''", 3, "1 to 128 characters"),
        ("[[store]]\npath = 'a'\nlabels.model = 'x'", 3, "`model` is taken"),
        ("[[store]]\npath = 'a'\nlabels.cost-centre = 'x'", 3, "only letters"),
        (&format!("{PRICE}\ninput = -1"), 5, "-1"),
        (&format!("{PRICE}\ninput = 1\nfrom = 'soon'"), 6, "soon"),
        (&format!("{PRICE}\n{RATES}\n\n{PRICE}"), 8, "missing field `input`"),
        (&format!("{PRICE}\ninput = 1"), 1, "missing field `cache_read`"),
        (&format!("{PRICE}\n{RATES}\n{PRICE}\n{RATES}"), 9, "an earlier price for m on p has the same `from`"),
        (
            &format!("{PRICE}\n{RATES}\npeak.hours = ['01:00-02:00']\npeak.factor = 2\npeak.days_off = 'us'"),
            9,
            "\"us\" is not in",
        ),
        ("[days_off]\nchina = []\nChina = [2028-01-03]", 3, "no price uses the calendar \"China\""),
        ("\n[threshold]\nratio = 0.5", 2, "write [[threshold]]"),
        ("[project]", 1, "write [[project]]"),
        ("[store]", 1, "write [[store]]"),
        ("[price]", 1, "write [[price]]"),
        ("[[limits]]\nslots = 1", 1, "write [limits]"),
        ("[[days_off]]", 1, "write [days_off]"),
    ] {
        let output = home.try_scan(&[&home.config(text)]);
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{text}");
        let names_line = [',', ':'].iter().any(|end| error.contains(&format!("line {line}{end}")));
        assert!(error.contains("config.toml") && names_line && error.contains(cause), "{text}\n{error}");
    }
}

#[test]
fn a_missing_file_is_an_error() {
    let home = Home::of(&[]);
    let output = home.try_scan(&["--config", home.beside("absent.toml").to_str().unwrap()]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("absent.toml"));
}

#[test]
fn projects_are_mapped_and_stores_labelled() {
    let home = Home::of(&[]);
    for (id, cwd) in [("a", "/ci/job-17/src"), ("b", "/home/ann"), ("c", "/home/ann/blog")] {
        Log::new(id).with("cwd", cwd).ask("hello").call(usage(1, 0, 1)).write(&home.sessions());
    }
    let config = "[[project]]\npattern = '/ci/job-*'\nname = 'ci'\n[[store]]\npath = 'home'\nlabels.team = 'web'";
    let scrape = home.serve(&[&home.config(config)]).scrape();
    for name in ["dsh_requests_total", "dsh_context_info"] {
        assert_eq!(scrape.sums_by(name, &["team", "project"]), json!({"web/ci": 1, "web/~": 1, "web/blog": 1}));
    }
}

#[test]
fn values_beyond_a_cap_add_up_under_other() {
    let mut log = Log::new("capped");
    ["a", "b", "c", "d"].iter().for_each(|tool| _ = log.use_tool(tool, 10, false));
    let home = Home::of(&[&log]);
    let scrape = home.serve(&[&home.config("limits.tools = 2")]).scrape();
    assert_eq!(scrape.select("dsh_tool_executions_total").len(), 3);
    assert_eq!(scrape.sum(r#"dsh_tool_executions_total{tool="other"}"#), 2.0);
    assert!(scrape.sum(r#"dsh_exporter_label_overflows_total{label="tool"}"#) > 0.0);
}
