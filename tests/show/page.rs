//! The page over HTTP: who may read it, and what it gives away.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::story;
use crate::support::{Exporter, Log, append, frame, usage, wait_for};

const STORY: &str = "story@1790000000000";

fn serve(flags: &[&str]) -> (Exporter, TempDir) {
    let folder = tempdir().unwrap();
    story().with("cwd", "/home/alice/shop").write(&folder.path().join("sessions"));
    (Exporter::start(&folder.path().join("sessions"), &folder.path().join("state"), flags), folder)
}

/// The whole response to a request with exactly these headers.
fn ask(exporter: &Exporter, path: &str, headers: &str) -> String {
    let port = exporter.url.rsplit(':').next().unwrap();
    let (mut stream, mut response) = (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn status(exporter: &Exporter, path: &str, headers: &str) -> u16 {
    ask(exporter, path, headers)[9..12].parse().unwrap()
}

fn json(exporter: &Exporter, path: &str) -> Value {
    let (status, body) = exporter.get(path);
    assert_eq!(status, 200, "{path}");
    serde_json::from_str(&body).unwrap()
}

fn listing_when(exporter: &Exporter, since: &Value, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(|| {
        let listing = json(exporter, &format!("/api/sessions?since={since}"));
        if holds(&listing) { Ok(listing) } else { Err(listing.to_string()) }
    })
}

#[test]
fn it_answers_only_under_names_that_nobody_else_can_point_here() {
    let (exporter, _folder) = serve(&["--web.page-host", "dsh.example.com:443"]);
    for path in ["/", "/assets/main.js", "/api/sessions", "/session/story/1"] {
        for host in ["localhost:9465", "127.0.0.1", "[::1]:80", "DSH.example.com"] {
            assert_eq!(status(&exporter, path, &format!("Host: {host}")), 200, "{host}{path}");
        }
        for host in ["other.example.com:9465", "127.0.0.1.example.com", "localhost.example.com", ""] {
            assert_eq!(status(&exporter, path, &format!("Host: {host}")), 403, "{host}{path}");
        }
    }
    assert_eq!(status(&exporter, "/metrics", "Host: host.docker.internal:9465\r\nUser-Agent: Prometheus/3.5.0"), 200);
}

#[test]
fn other_sites_may_link_to_it_but_not_read_or_frame_it() {
    let (exporter, _folder) = serve(&[]);
    for site in ["cross-site", "same-site"] {
        let headers = format!("Host: localhost\r\nSec-Fetch-Site: {site}\r\nOrigin: http://localhost:3000");
        assert_eq!(status(&exporter, "/api/sessions", &headers), 403);
        let shell = ask(&exporter, "/session/story/2", &headers);
        assert!(shell.contains("200 OK") && shell.contains("frame-ancestors 'none'"), "{shell}");
        assert!(shell.contains(r#"src="./../../assets/main.js""#) && !shell.contains("access-control"), "{shell}");
    }
}

#[test]
fn it_can_be_turned_off() {
    let (exporter, _folder) = serve(&["--web.page=false"]);
    assert!(exporter.get("/").1.contains("<a href=metrics>"));
    assert_eq!(exporter.get("/api/sessions").0, 404);
}

#[test]
fn it_carries_no_text_and_no_path() {
    let (exporter, _folder) = serve(&[]);
    let mut served = listing_when(&exporter, &0.into(), |listing| listing["unread"] == 0).to_string();
    for path in ["", "/messages", "/messages?request=2", "/messages?request=4"] {
        served += &json(&exporter, &format!("/api/session/{STORY}{path}")).to_string();
    }
    assert!(served.contains("grep") && served.contains("shop"));
    for private in ["walrus", "pelican", "Second summary", "Friday", "alice", ".jsonl"] {
        assert!(!served.contains(private), "{private}");
    }
    for absent in
        ["/api/session/stor", "/api/session/story/messages?request=7", "/api/session/story/messages?request=0"]
    {
        assert_eq!(exporter.get(absent).0, 404);
    }
}

#[test]
fn the_list_sends_what_changed_and_starts_over_when_a_log_is_gone() {
    let (exporter, folder) = serve(&[]);
    let first = listing_when(&exporter, &0.into(), |listing| listing["unread"] == 0);
    assert_eq!((&first["whole"], &first["past"][0]["label"]), (&true.into(), &STORY.into()));

    let path = Log::at("old", 1000).ask("hi").write(&folder.path().join("sessions"));
    append(&path, &frame(b"not json\n"));
    let added = listing_when(&exporter, &first["version"], |listing| listing["unreadable"] == 1);
    assert_eq!((added["past"].as_array().unwrap().len(), &added["whole"]), (1, &false.into()));
    assert_eq!((&added["past"][0]["label"], &added["past"][0]["incomplete"]), (&"old@1000".into(), &true.into()));

    fs::remove_file(path).unwrap();
    let removed = listing_when(&exporter, &added["version"], |listing| listing["whole"] == true);
    assert_eq!(removed["past"], first["past"]);
}

#[test]
fn a_session_sends_only_new_requests_until_its_log_is_rewritten() {
    let (exporter, folder) = serve(&[]);
    let (sessions, mut log) = (folder.path().join("sessions"), Log::new("growing"));
    let path = log.ask("hi").call(usage(10, 0, 1)).write(&sessions);
    let first = json(&exporter, "/api/session/growing");
    let update = || json(&exporter, &format!("/api/session/growing?fold={}&from=1", first["fold"]));

    let mut shorter = log.unwritten();
    log.call(usage(20, 0, 1)).write(&sessions);
    assert_eq!((&update()["from"], &update()["requests"][0]["request"]), (&1.into(), &2.into()));

    fs::write(path, shorter.take_frames()).unwrap();
    assert_eq!((&update()["from"], &update()["requests"]), (&0.into(), &first["requests"]));
}
