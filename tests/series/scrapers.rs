//! Scrapers that come in pairs, lose answers or stay away.

use crate::*;

#[test]
fn two_scrapers_both_get_every_new_project() {
    let (mut exporter, first) = scraped("");
    let mut servers = [first, Server::default()];
    for round in 0..18 {
        if round < 10 {
            work(&mut exporter, &mut project(&format!("new-{round}"), START), 1);
        }
        servers[round % 2].store(&exporter.at(exporter.now() + 28 * SECOND).get(Client::Scraper));
    }
    assert_eq!(servers.map(|server| server.seen()), [(10.0, 10); 2]);
}

#[test]
fn a_lost_answer_costs_nothing_even_if_a_kill_follows() {
    for is_killed in [false, true] {
        let (mut exporter, mut server) = scraped("");
        work(&mut exporter, &mut project("new", START), 5);
        exporter.get(Client::Scraper);
        if is_killed {
            let later = exporter.now() + 10 * MINUTE;
            exporter.at(exporter.now() + 2 * SECOND).kill().at(later).open();
        }
        settle(&mut exporter, &mut server);
        assert_eq!(server.seen(), (5.0, 5));
    }
}

#[test]
fn health_checks_in_an_outage_use_nothing_up() {
    let (mut exporter, mut server) = scraped("");
    work(&mut exporter, &mut project("new", START), 20);
    for _ in 0..20 {
        assert_eq!(exporter.at(exporter.now() + 10 * SECOND).get(Client::Curl).sum(REQUESTS), 20.0);
    }
    settle(&mut exporter, &mut server);
    assert_eq!(server.seen(), (20.0, 20));
}

#[test]
fn a_kill_after_a_new_projects_first_request_loses_none() {
    let (mut exporter, mut server) = scraped("");
    let mut log = project("new", START);
    work(&mut exporter, &mut log, 1);
    work(exporter.kill(), &mut log, 19);
    settle(exporter.open(), &mut server);
    assert_eq!(server.seen(), (20.0, 20));
}

#[test]
fn a_restart_in_an_outage_loses_nothing() {
    let (mut exporter, mut server) = scraped("");
    work(&mut exporter, &mut project("new", START), 20);
    let later = exporter.now() + 160 * SECOND;
    settle(exporter.restart().at(later), &mut server);
    assert_eq!(server.seen(), (20.0, 20));
}

#[test]
fn a_total_that_was_scraped_never_returns_to_its_first_sample() {
    let (mut exporter, mut server) = scraped("");
    work(&mut exporter, &mut project("new", START), 3);
    settle(&mut exporter, &mut server);
    let scrape = exporter.kill().open().get(Client::Scraper);
    assert_eq!((scrape.sum(REQUESTS), scrape.select("dsh_request_number").len()), (3.0, 0));
}

#[test]
fn throwaway_projects_in_an_outage_all_count_and_make_room_afterwards() {
    let (mut exporter, mut server) = scraped("");
    for run in 0..200 {
        let time = exporter.now() + if run == 100 { 17 * MINUTE } else { SECOND };
        turn(&mut project(&format!("ci-{run}"), time), time - SECOND, 1).write(&exporter.home.sessions());
        if run % 10 == 0 || run % 100 == 99 {
            exporter.at(time);
        }
    }
    for _ in 0..2 {
        settle(&mut exporter, &mut server);
    }
    assert_eq!(server.growth, 200.0);
    assert_eq!(exporter.get(Client::Curl).select(REQUESTS).len(), 101);

    work(&mut exporter, &mut project("real", START), 1);
    assert_eq!(exporter.get(Client::Curl).sum(r#"dsh_requests_total{project="real"}"#), 1.0);
}

#[test]
fn requests_that_grow_too_old_while_the_exporter_is_down_are_counted_once() {
    let (mut exporter, _) = scraped("");
    work(&mut exporter, &mut project("new", START), 20);
    exporter.kill().at(START + 2 * HOUR).open();
    assert_eq!(exporter.get(Client::Curl).sum(DROPPED), 20.0);
    assert_eq!(exporter.kill().open().get(Client::Curl).sum(DROPPED), 20.0);
}

#[test]
fn one_uuid_in_two_projects_gives_two_session_labels() {
    const UUID: &str = "7f3a9c52-1b4e-4d08-9a67-0c5e2f8b31d4";
    let (mut exporter, mut server) = scraped("");
    for (name, created) in [("a", START), ("b", START + 1)] {
        work(&mut exporter, &mut Log::at(UUID, created).with("cwd", name), 5);
    }
    let labels = [UUID.to_owned(), format!("{UUID}@{}", START + 1)];
    settle(exporter.kill().open(), &mut server);
    for label in labels {
        assert_eq!(server.requests.iter().filter(|(session, _)| *session == label).count(), 5);
        assert_eq!(exporter.get(Client::Curl).sum(&format!(r#"dsh_session_steps{{session="{label}"}}"#)), 5.0);
    }
}
