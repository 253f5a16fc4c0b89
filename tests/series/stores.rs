//! Stores and glob matches that come after the state was created.

use crate::support::Home;
use crate::*;

const HOME: &str = "[[store]]\npath = 'home'\n";

/// Writes a session of the project `shop`, with 290 requests a day before the start, into a home of this name.
fn old_home(exporter: &InProcess, name: &str) -> Log {
    let mut log = Log::at("old", START - DAY);
    turn(&mut log, START - DAY, 290).write(&exporter.home.beside(name).join("sessions"));
    log
}

/// An exporter that counts all of the past, with one request of the project `shop` that a server has seen.
fn counting_all(config: &str) -> (InProcess, Server) {
    let mut exporter = InProcess::start_in(Home::of(&[]), config, START, Some(0));
    let mut server = Server::default();
    work(&mut exporter, &mut Log::at("first", START), 1);
    settle(&mut exporter, &mut server);
    (exporter, server)
}

#[test]
fn the_past_of_a_store_that_is_added_is_no_growth() {
    let (mut exporter, mut server) = counting_all(HOME);
    let mut log = old_home(&exporter, "added");
    settle(exporter.reload(&format!("{HOME}[[store]]\npath = 'added'")), &mut server);
    assert_eq!(server.growth, 1.0);

    turn(&mut log, exporter.now(), 2).write(&exporter.home.beside("added/sessions"));
    settle(exporter.kill().open(), &mut server);
    assert_eq!(server.growth, 3.0);
}

#[test]
fn a_globs_new_match_counts_from_the_last_look_that_lacked_it() {
    for is_down in [false, true] {
        let (mut exporter, mut server) = counting_all("[[store]]\npath = 'home*'");
        if is_down {
            exporter.stop();
        }
        let mut log = old_home(&exporter, "home-2");
        turn(&mut log, exporter.now(), 2).write(&exporter.home.beside("home-2/sessions"));
        if is_down {
            exporter.at(START + HOUR).open();
        }
        settle(&mut exporter, &mut server);
        assert_eq!(server.growth, 3.0);
    }
}

#[test]
fn a_store_that_was_named_at_first_counts_from_the_start_even_if_it_appears_later() {
    let (mut exporter, mut server) = scraped("[[store]]\npath = 'mount'");
    let mut log = old_home(&exporter, "mount");
    turn(&mut log, START + SECOND, 2).write(&exporter.home.beside("mount/sessions"));
    settle(&mut exporter, &mut server);
    assert_eq!(server.growth, 2.0);
}

#[test]
fn a_past_that_a_new_state_is_asked_for_is_no_growth_but_what_follows_is() {
    let mut log = Log::at("old", START - DAY);
    let home = Home::of(&[]);
    turn(&mut log, START - DAY, 500).write(&home.sessions());
    let mut exporter = InProcess::start_in(home, "", START, Some(0));
    let mut server = Server::default();
    work(&mut exporter, &mut log, 1);
    settle(&mut exporter, &mut server);
    assert_eq!((server.growth, exporter.get(Client::Scraper).sum(REQUESTS)), (1.0, 501.0));
}
