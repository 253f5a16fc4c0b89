//! Every name that the release documents still works. New names are allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::installation::{Installation, fixture, resume, true_totals};
use crate::receiver::Receiver;
use crate::support::*;

fn rows<T: DeserializeOwned>(file: &str) -> Vec<T> {
    let rows = json_lines(&fs::read(fixture(file)).unwrap());
    assert!(rows.len() > 50);
    rows.into_iter().map(|row| serde_json::from_value(row).unwrap()).collect()
}

#[derive(Debug, Deserialize)]
struct ReleasedOption {
    /// Empty for the binary without a command.
    command: String,
    option: String,
    variable: String,
    /// Examples of each form that the value can take. A switch has none.
    values: Vec<String>,
}

fn help(command_name: &str, arguments: &[String]) -> String {
    let output = command().args(command_name.split_whitespace()).args(arguments).arg("--help").output().unwrap();
    assert!(output.status.success(), "{command_name} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_option_takes_its_values_and_has_its_variable() {
    for ReleasedOption { command, option, variable, values } in rows("options.jsonl") {
        // A wrong option or value before `--help` is an error.
        for value in &values {
            help(&command, &[format!("{option}={value}")]);
        }
        let text = help(&command, values.is_empty().then_some(option.clone()).as_slice());
        let words: Vec<_> = text.split([' ', '\n', '[', ']', '=']).filter(|word| !word.is_empty()).collect();
        let starts_entry = |line: &&str| line.trim_start().split([' ', '[']).next() == Some(&option);
        assert!(text.lines().any(|line| starts_entry(&line)), "{command} {option} is not in the help");
        let place = words.windows(2).position(|pair| pair == ["env:", &variable]);
        let before = &words[..place.unwrap_or_else(|| panic!("{command} has no {variable}"))];
        let entry = before.rsplit(|word| *word == "env:").next().unwrap();
        assert!(entry.contains(&option.as_str()), "{variable} does not belong to {command} {option}");
    }
}

#[test]
fn the_variables_for_secrets_reach_the_server() {
    for (variables, header, expected) in [
        (&[("BEARER_TOKEN", "secret")][..], "authorization", "Bearer secret"),
        (&[("USERNAME", "ann"), ("PASSWORD", "secret")], "authorization", "Basic YW5uOnNlY3JldA=="),
        (&[("HEADERS", "X-Scope-OrgID=web")], "x-scope-orgid", "web"),
    ] {
        let (installation, receiver) = (Installation::upgraded(), Receiver::accepting());
        let mut serve = installation.command("serve");
        serve.env("DSH_EXPORTER_REMOTE_WRITE_URL", receiver.remote_write_url());
        serve.envs(variables.iter().map(|(name, value)| (format!("DSH_EXPORTER_REMOTE_WRITE_{name}"), value)));
        let exporter = Exporter::spawn(&mut serve);
        assert_eq!(wait_for(|| receiver.header(header).ok_or(exporter.log())), expected);
    }
}

fn scan(flag: &str) -> Vec<Value> {
    let config = format!("--config={}", fixture("config.toml").display());
    scan_json(&fixture("home"), &[config.as_str(), flag].into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>())
}

/// An unknown key is an error, so the other keys of the file are held too.
#[test]
fn the_config_file_means_what_it_meant() {
    let sessions = scan("");
    let session = sessions.iter().find(|row| row["session"] == "format-3").unwrap();
    assert_fields(session, &json!({"project": "ci", "threshold": 50_000, "threshold_source": "configured"}));
    // Two requests in the peak hours of a Thursday, and two on a day off.
    let list_cost = (240.0 * 3.0 + 120.0 * 0.3 + 10.0 * 3.75 + 40.0 * 15.0) / 1e6;
    assert_close(session["cost_usd"].as_f64().unwrap(), 2.0 * list_cost);
    let subagent = sessions.iter().find(|row| row["session"] == "finished-subagent").unwrap();
    assert_close(subagent["cost_usd"].as_f64().unwrap(), list_cost);
}

#[test]
fn every_key_of_the_web_config_is_accepted() {
    let home = Home::of(&[]);
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    fs::write(home.beside("cert.pem"), &cert).unwrap();
    fs::write(home.beside("key.pem"), &key).unwrap();
    let in_files = json!({"cert_file": "cert.pem", "key_file": "key.pem", "client_ca_file": "cert.pem"});
    for mut tls in [in_files, json!({"cert": cert, "key": key, "client_ca": cert})] {
        let settings = json!({
            "client_auth_type": "RequireAndVerifyClientCert", "client_allowed_sans": ["localhost"],
            "min_version": "TLS12", "max_version": "TLS13", "prefer_server_cipher_suites": true,
            "cipher_suites": ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"], "curve_preferences": ["X25519"],
        });
        tls.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let config = json!({
            "tls_server_config": tls,
            "basic_auth_users": {"prometheus": bcrypt::hash("secret", 4).unwrap()},
            "http_server_config": {"http2": false, "headers": {"X-Frame-Options": "deny"}},
            "rate_limit": {"interval": "0s"},
        });
        // JSON is YAML.
        fs::write(home.beside("web.yml"), config.to_string()).unwrap();
        let mut serve = command();
        serve.arg("--store").arg(home.path()).arg("--state-dir").arg(home.beside("state"));
        let exporter = Exporter::spawn(serve.arg("--web.config.file").arg(home.beside("web.yml")));
        assert!(exporter.url.starts_with("https://"), "{}", exporter.log());
    }
}

#[derive(Debug, Deserialize)]
struct ReleasedField {
    flag: String,
    field: String,
    r#type: String,
}

#[test]
fn every_json_field_is_printed_with_its_type() {
    let mut outputs = BTreeMap::new();
    for ReleasedField { flag, field, r#type } in rows("fields.jsonl") {
        let output = outputs.entry(flag.clone()).or_insert_with(|| scan(&flag));
        let types = output.iter().filter_map(|row| match row.pointer(&field)? {
            Value::Null => None,
            Value::Bool(_) => Some("boolean"),
            Value::Number(_) => Some("number"),
            Value::String(_) => Some("string"),
            Value::Array(_) | Value::Object(_) => Some("nested"),
        });
        assert_eq!(BTreeSet::from_iter(types), BTreeSet::from([r#type.as_str()]), "{field} of `scan {flag}`");
    }
}

#[derive(Debug, Deserialize)]
struct ReleasedMetric {
    metric: String,
    kind: String,
    labels: BTreeSet<String>,
}

#[test]
fn every_metric_is_documented_with_its_type_and_labels() {
    for ReleasedMetric { metric, kind, labels } in rows("metrics.jsonl") {
        let current = METRICS.get(&metric).unwrap_or_else(|| panic!("{metric} is gone"));
        assert!(current.kind == kind && current.labels.is_superset(&labels), "{metric} is now {current:?}");
    }
}

#[test]
fn every_metric_is_exported_with_its_labels() {
    let (installation, receiver) = (Installation::upgraded(), Receiver::accepting());
    // Only an active session has gauges. A fifth project is over the limit, and a token file makes a gateway.
    for path in installation.logs() {
        resume(&path, |log| {
            log.ask("go on").message("user/message", json!({"content": [], "source": {"kind": "goal"}}));
            (1..=5).for_each(|number| _ = log.call(usage(1000 * number, 0, 9)));
        });
    }
    Log::new("newcomer").with("cwd", "/srv/fifth").write(&installation.sessions());
    fs::write(installation.beside("tokens"), "0123456789abcdef").unwrap();
    let gateway = format!("--ingest.token-file={}", installation.beside("tokens").display());
    let exporter = installation.serve_with(receiver.options().into_iter().chain([gateway]));
    let unauthorized = ureq::post(format!("{}/ingest", exporter.url)).config().proxy(None).build().send("");
    assert!(matches!(unauthorized, Err(ureq::Error::StatusCode(401))));

    let released: Vec<ReleasedMetric> = rows("metrics.jsonl");
    wait_for(|| {
        // The heartbeat is only pushed.
        let points = [true_totals(&exporter).points, receiver.points()].concat();
        let is_missing = |ReleasedMetric { metric, kind, labels }: &&ReleasedMetric| {
            let name = if kind == "histogram" { format!("{metric}_bucket") } else { metric.clone() };
            !points.iter().any(|point| point.name == name && labels.iter().all(|it| point.labels.contains_key(it)))
        };
        let missing: Vec<_> = released.iter().filter(is_missing).collect();
        if missing.is_empty() { Ok(()) } else { Err(format!("{missing:?} are not exported")) }
    });
}
