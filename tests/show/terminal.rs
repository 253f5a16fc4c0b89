//! What `show` prints.

use std::fs;

use dsh_exporter::show::{self, Show};
use dsh_exporter::{Config, Family, Screen};
use serde_json::json;
use tempfile::{TempDir, tempdir};
use unicode_width::UnicodeWidthStr;

use crate::model::read;
use crate::support::{Log, command, logs_under, recording, usage};
use crate::{show, shown, story, tool_result};

fn story_store() -> TempDir {
    let store = tempdir().unwrap();
    story().write(store.path());
    store
}

/// The overview, a search and a recall, on a terminal of this width.
fn on_terminal(log: &std::path::Path, width: usize, request: Option<u64>) -> String {
    let (log, history, summary) = read(log);
    let (screen, family) = (Screen { width: Some(width), colour: false }, &Family::default());
    let show = Show {
        log: &log,
        history: &history,
        summary: &summary,
        family,
        currency: &Config::default().currency,
        screen,
        request,
        all: false,
        full: false,
    };
    let mut out = Vec::new();
    show::overview(&show, &mut out, 0).unwrap();
    show::search(&show, &mut out, "xx").unwrap();
    show::recall(&show, &mut out, history.transcript.messages().last().unwrap().seq).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_past_request_shows_what_the_model_saw_and_what_had_changed() {
    let out = shown(story_store().path(), &["story", "--request", "3"]);
    // The second line has the session's age.
    insta::assert_snapshot!(out.splitn(3, '\n').last().unwrap());
}

#[test]
fn recall_goes_through_nested_checkpoints_and_prunes() {
    insta::assert_snapshot!(shown(story_store().path(), &["story", "--recall", "28"]));
}

#[test]
fn recall_prints_what_a_pruned_or_edited_message_was() {
    let store = story_store();
    let pruned = shown(store.path(), &["story", "--recall", "13"]);
    assert!(pruned.contains("│ head … tail\n") && pruned.contains("│ the pelican is in the middle\n"), "{pruned}");
    let edited = shown(store.path(), &["story", "--recall", "35"]);
    let (now, before) = edited.split_once("What it was").unwrap();
    assert!(now.contains("Friday") && before.contains("Fryday"), "{edited}");
    assert!(shown(store.path(), &["story", "--recall", "28", "--full"]).contains("│ the pelican is in the middle\n"));
}

#[test]
fn search_says_whether_the_model_can_see_the_text_or_which_cut_removed_it() {
    let store = story_store();
    let search = |arguments: &[&str]| shown(store.path(), &[&["story", "--search"], arguments].concat());
    insta::assert_snapshot!(search(&["walrus"]) + &search(&["pelican"]) + &search(&["Fryday"]));
    assert!(search(&["pelican", "--request", "2"]).contains("visible at request 2"));
    assert!(search(&["pelican", "--request", "1"]).contains("not yet written at request 1"));
    assert!(search(&["middle\ntail"]).contains("Found in 1 message"));
    // Neither patterns, nor the log's syntax, nor the labels of blocks match.
    assert!(shown(&recording("v4/prune"), &["latest"]).contains("[reasoning]"));
    assert_eq!(show(&recording("v4/prune"), &["latest", "--search", "reasoning"]).0, 1);
    for absent in ["wal.us", "surfaceOp", "\\n"] {
        assert_eq!(show(store.path(), &["story", "--search", absent]).0, 1);
    }
}

#[test]
fn text_is_found_in_every_format_and_in_the_oldest_one_s_system_prompt() {
    for format in ["v0", "v3", "v4"] {
        let out = shown(&recording(&format!("{format}/prune")), &["latest", "--search", "xxxx"]);
        for expected in ["· system ·", "· user ·", "· assistant ·", "· tool ·", "removed by the prune"] {
            assert!(out.contains(expected), "{expected} in {format}");
        }
    }
}

#[test]
fn what_the_session_does_not_have_is_a_clear_error() {
    let store = story_store();
    let error = |arguments: &[&str]| show(store.path(), arguments).2;
    assert_eq!(
        error(&["story", "--request", "7"]),
        "error: there is no request 7: this session has 6 requests, counted from 1\n"
    );
    assert_eq!(error(&["story", "--recall", "0"]), "error: this session has no message with seq 0\n");
}

#[test]
fn escapes_and_lone_surrogates_stay_text() {
    const NASTY: &str = "\u{1b}[2J\u{1b}]0;x\u{7}\u{9b}1m\u{202e}\u{8}\rLONE!";
    let mut log =
        Log::at(&format!("id{NASTY}"), 1000).with("cwd", format!("/srv/{NASTY}")).with("parentSession", NASTY);
    log.route(NASTY, NASTY, 1000).ask(NASTY).call(usage(10, 0, 1));
    log.event("request/header", json!({"header": {"config": {"model": "other"}, "tools": [{"name": NASTY}]}}));
    log.message("user/message", json!({"content": [{"type": NASTY}], "source": {"kind": NASTY, "form": NASTY}}));
    log.event("subagent/catalog", json!({"childId": NASTY})).event("tool/call", json!({"callId": "c", "name": NASTY}));
    let seq = tool_result(&mut log, NASTY).last_seq().to_string();
    let store = tempdir().unwrap();
    let path = store.path().join("session.v4.jsonl");
    fs::write(&path, log.text().replace("LONE", "\\ud83d")).unwrap();

    for flags in [&[][..], &["--full"], &["--request", "1"], &["--search", "\u{1b}[2J"], &["--recall", &seq]] {
        let out = shown(&path, &[&["id"], flags].concat());
        assert!(out.contains("\u{fffd}[2J") && out.contains("\u{fffd}!"), "{out}");
        assert!(!out.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{out:?}");
    }
}

#[test]
fn no_line_is_wider_than_the_terminal() {
    let logs = ["v4/compaction", "v4/unicode", "v0/prune"].map(|name| logs_under(&recording(name))).concat();
    for (log, width) in logs.iter().flat_map(|log| [40, 80, 140].map(|width| (log, width))) {
        for request in [None, Some(1)] {
            let out = on_terminal(log, width, request);
            assert_eq!(out.lines().find(|line| line.width() > width), None, "{log:?} at {width}");
        }
    }
}

#[test]
fn a_pipe_gets_every_message_and_no_colour_unless_it_is_forced() {
    let store = recording("v4/compaction");
    assert!(on_terminal(&logs_under(&store)[0], 100, Some(15)).contains("--all lists them"));
    let run = |variables: &[(&str, &str)]| {
        let mut show = command();
        show.args(["show", "latest", "--request", "15", "--store"]).arg(&store).envs(variables.iter().copied());
        String::from_utf8(show.output().unwrap().stdout).unwrap()
    };
    let piped = run(&[]);
    assert!(piped.contains("Visible: ") && !piped.contains('\u{1b}') && !piped.contains("--all lists them"));
    assert!(run(&[("CLICOLOR_FORCE", "1")]).contains("\u{1b}[38;2;20;184;166m"));
    assert!(!run(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\u{1b}'));
}

#[test]
fn scan_lists_subagents_below_their_parents() {
    let store = tempdir().unwrap();
    let subagent = |id, created, parent| Log::at(id, created).with("origin", "subagent").with("parentSession", parent);
    let (parent, other) = (Log::at("parent", 1000), Log::at("other", 1500));
    for mut log in [
        parent,
        other,
        subagent("child", 2000, "parent"),
        subagent("grandchild", 3000, "child"),
        subagent("orphan", 4000, "gone"),
    ] {
        log.ask("hi").write(store.path());
    }
    let table =
        String::from_utf8(command().args(["scan", "--store"]).arg(store.path()).output().unwrap().stdout).unwrap();
    let ids: Vec<_> = table.lines().skip(1).take(5).flat_map(|line| line.split(' ').next()).collect();
    assert_eq!(ids, ["orphan", "other", "parent", "↳child", "↳grandchild"]);
}
