//! How the process starts, answers and ends.

use std::io::Read;
use std::net::TcpListener;

use crate::session_with_calls;
use crate::support::*;

#[test]
fn scan_exits_with_0_for_success_1_for_failure_and_2_for_a_wrong_call() {
    let (empty, absent) = (Home::of(&[]), Home::absent());
    assert_eq!(empty.try_scan(&[]).status.code(), Some(0));
    let failed = absent.try_scan(&[]);
    assert_eq!(failed.status.code(), Some(1));
    assert!(String::from_utf8(failed.stderr).unwrap().contains(absent.path().to_str().unwrap()));
    for flags in [&["--no-such-flag"][..], &["--by=colour"], &["--since=soon"], &["--by=day", "--requests"]] {
        let refused = empty.try_scan(flags);
        assert_eq!((refused.status.code(), refused.stdout.len()), (Some(2), 0), "{flags:?}");
    }
}

#[test]
fn a_busy_port_is_a_clear_error() {
    let (home, taken) = (Home::of(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let mut serve = command();
    serve.args(["--web.listen-address", &address, "--store"]).arg(home.path()).arg("--state-dir");
    let output = serve.arg(home.beside("state")).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(error.contains(&address) && error.contains("in use"), "{error}");
}

#[test]
fn it_says_what_it_found_and_stops_cleanly_on_sigterm() {
    let home = Home::of(&[&session_with_calls("running", 1)]);
    let mut exporter = home.serve(&[]);
    assert_eq!(exporter.get("/-/healthy").0, 200);
    assert_eq!(exporter.terminate().code(), Some(0));
    for words in ["found 1 session log, 1 of them active", &format!("{}/metrics", exporter.url), "stopped"] {
        assert!(exporter.log().contains(words), "{}", exporter.log());
    }
}

#[test]
fn a_scrape_is_compressed_only_when_that_is_accepted() {
    let home = Home::of(&[&session_with_calls("zipped", 2)]);
    let exporter = home.serve(&[]);
    for (accepted, zipped) in
        [("gzip", true), ("br, GZIP;q=0.5", true), ("gzip;q=0", false), ("gzip; Q=0.0", false), ("identity", false)]
    {
        let request = ureq::get(format!("{}/metrics", exporter.url)).header("Accept-Encoding", accepted);
        let mut response = request.config().proxy(None).build().call().unwrap();
        assert_eq!(response.headers().get("Content-Encoding").is_some_and(|coding| coding == "gzip"), zipped);
        let (body, mut text) = (response.body_mut().read_to_vec().unwrap(), String::new());
        match zipped {
            true => flate2::read::GzDecoder::new(&body[..]).read_to_string(&mut text).unwrap(),
            false => (&body[..]).read_to_string(&mut text).unwrap(),
        };
        assert_eq!(Scrape::parse(text).sum("dsh_requests_total"), 2.0);
    }
}
