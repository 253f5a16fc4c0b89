//! Clocks that are ahead, and are put right.

use crate::support::Home;
use crate::*;

#[test]
fn requests_after_a_turn_that_is_stamped_ahead_keep_their_times() {
    let (mut exporter, mut server) = scraped("");
    let mut log = project("shop", START);
    exporter.write_at(exporter.now(), turn(&mut log, START + 8 * HOUR, 1));
    work(&mut exporter, &mut log, 20);
    settle(&mut exporter, &mut server);
    assert_eq!(server.seen(), (21.0, 20));
    assert!(server.requests.iter().all(|(_, time)| *time < exporter.now()));
}

#[test]
fn a_state_that_was_created_while_the_clock_was_ahead_counts_once_it_is_right() {
    for is_restarted in [false, true] {
        let mut exporter = InProcess::start_in(Home::of(&[]), "", START + 8 * HOUR, None);
        let mut log = project("shop", START - HOUR);
        exporter.write_at(exporter.now(), turn(&mut log, START - HOUR, 7));
        if is_restarted {
            exporter.stop().at(START).open();
        }
        let mut server = Server::default();
        work(exporter.at(START), &mut log, 2);
        work(exporter.kill().open(), &mut project("new", START), 3);
        settle(&mut exporter, &mut server);
        assert_eq!(server.seen(), (5.0, 5));
    }
}

#[test]
fn a_start_that_was_asked_to_be_in_the_future_stays_there() {
    let mut exporter = InProcess::start_in(Home::of(&[]), "", START + HOUR, Some(START + DAY));
    work(exporter.at(START), &mut project("shop", START), 2);
    assert_eq!(exporter.get(Client::Curl).sum(REQUESTS), 0.0);
}
