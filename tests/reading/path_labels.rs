//! Labels that a store takes from its path.

use serde_json::json;

use crate::session_with_calls;
use crate::support::*;

const REQUESTS: &str = "dsh_requests_total";

/// Writes a session of one request into the dsh home in each of these folders.
fn serve_homes(config: &str, folders: &[String]) -> InProcess {
    let mut exporter = InProcess::start("", now());
    for folder in folders {
        let sessions = exporter.home.beside(folder).join(".dsh/sessions");
        std::fs::create_dir_all(&sessions).unwrap();
    }
    exporter.reload(config);
    for (index, folder) in folders.iter().enumerate() {
        session_with_calls(&format!("s{index}"), 1).write(&exporter.home.beside(folder).join(".dsh/sessions"));
    }
    exporter.at(now()).at(now());
    exporter
}

#[test]
fn one_table_gives_two_hundred_homes_their_user() {
    let homes: Vec<_> = (0..200).map(|user| format!("homes/u{user}")).collect();
    let scrape =
        serve_homes("[[store]]\npath = 'homes/{user}/.dsh'\nlabels = { team = 'a' }", &homes).get(Client::Curl);
    for user in 0..200 {
        assert_eq!(scrape.sum(&format!(r#"{REQUESTS}{{user="u{user}",team="a"}}"#)), 1.0);
    }
}

#[cfg(unix)]
#[test]
fn a_folders_name_stays_text_and_is_cut() {
    let homes = ["t/a\"b\\{user}*".to_owned(), format!("t/{}", "x".repeat(200))];
    let scrape = serve_homes("[[store]]\npath = './{team}/{user}/**/.dsh'", &homes).get(Client::Curl);
    assert!(scrape.text.contains(r#"user="a\"b\\{user}*""#), "{}", scrape.text);
    assert_eq!(scrape.sum(&format!(r#"{REQUESTS}{{team="t",user="{}"}}"#, "x".repeat(128))), 1.0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_home_with_brackets_above_it_and_no_utf_8_in_its_name_gets_its_label_and_gauges() {
    use std::os::unix::ffi::OsStrExt;
    let mut exporter = InProcess::start("", now());
    let home = exporter.home.beside("[old]").join(std::ffi::OsStr::from_bytes(b"j\xf6rg"));
    exporter.reload("[[store]]\npath = '[old]/{user}'");
    session_with_calls("main", 1).write(&home.join("sessions"));
    let scrape = exporter.at(now()).get(Client::Curl);
    assert_eq!(scrape.sum("dsh_session_turns{user=\"j\u{fffd}rg\"}"), 1.0);
}

#[test]
fn values_beyond_the_limit_become_other_and_fixed_labels_stay() {
    let homes: Vec<_> = (0..5).map(|user| format!("homes/u{user}")).collect();
    let config = "[limits]\npath_values = 2\n[[store]]\npath = 'homes/{user}/.dsh'\nlabels = { team = 'a' }";
    let scrape = serve_homes(config, &homes).get(Client::Curl);
    assert_eq!(scrape.sum(&format!(r#"{REQUESTS}{{user="other"}}"#)), 3.0);
    assert_eq!(scrape.sums_by(REQUESTS, &["team"]), json!({"a": 5}));
}

#[test]
fn a_label_that_cannot_be_used_is_an_error_with_its_line() {
    for (rest, problem) in [
        ("'/home/{model}'", "line 2: the label `model` is taken"),
        ("'/home/{user}'\nlabels = { user = 'a' }", "line 3: the label `user` is given twice"),
        ("'/home/{}'", "line 2: a label name starts with a letter"),
        ("'/home/dsh-{user}'", "line 2: a label stands for a folder's whole name"),
        ("'/home/**/{user}'", "line 2: a label cannot come after `**`"),
    ] {
        let home = Home::of(&[]);
        let output = home.try_scan(&[&home.config(&format!("[[store]]\npath = {rest}"))]);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(error.contains(problem), "{error}");
    }
}
