//! The number of series does not grow with the number of projects or sessions.

use crate::site::{DAY, MINUTE, REQUESTS, Site, ago, counters, reach};
use crate::support::{Log, Scrape, wait_for};

fn work_in(site: &Site, project: &str, session: &str) {
    site.work(&mut Log::at(session, ago(DAY)).with("cwd", format!("/ci/{project}")), 1);
}

/// The requests of each project.
fn projects(scrape: &Scrape) -> Vec<(&str, f64)> {
    scrape.select(REQUESTS).into_iter().map(|point| (point.labels["project"].as_str(), point.value)).collect()
}

/// Lets 16 minutes pass for the places under the caps.
fn let_time_pass(site: &Site) {
    let statement = "UPDATE label_values SET first_used = first_used - ?1, last_used = last_used - ?1";
    site.database().execute(statement, [16 * MINUTE]).unwrap();
    // Otherwise a value would keep its place until the scraper has come back.
    site.database().execute("UPDATE meta SET last_scrape = NULL", []).unwrap();
}

#[test]
fn a_thousand_throwaway_projects_do_not_keep_a_real_one_in_other() {
    let site = Site::new();
    (0..1000).for_each(|run| work_in(&site, &format!("run-{run}"), &format!("session-{run}")));
    let flooded = reach(&site.start(), REQUESTS, 1000);
    assert_eq!(projects(&flooded).len(), 101);
    assert!(projects(&flooded).contains(&("other", 900.0)));
    assert!(flooded.sum(r#"dsh_exporter_label_overflows_total{label="project"}"#) >= 900.0);

    let_time_pass(&site);
    work_in(&site, "shop", "real");
    let later = reach(&site.start(), r#"dsh_requests_total{project="shop"}"#, 1);
    assert_eq!(later.points.len(), flooded.points.len());
}

#[test]
fn a_project_that_lost_its_place_returns_with_its_total() {
    let site = Site::new();
    site.configure("limits.projects = 1");
    for (session, (project, total)) in [("shop", 1), ("billing", 1), ("shop", 2), ("billing", 2)].iter().enumerate() {
        let exporter = site.start();
        work_in(&site, project, &format!("session-{session}"));
        site.wait_for_commit(session as u32 + 1);
        let selector = format!(r#"{REQUESTS}{{project="{project}"}}"#);
        assert_eq!(exporter.scrape().sum(&selector), *total as f64 - 1.0);
        assert_eq!(projects(&reach(&exporter, &selector, *total)), [(*project, *total as f64)]);
        drop(exporter);
        let_time_pass(&site);
    }
}

#[test]
fn a_lower_cap_takes_effect_at_the_next_start() {
    let site = Site::new();
    ["a", "b", "c"].into_iter().for_each(|project| work_in(&site, project, project));
    reach(&site.start(), REQUESTS, 3);
    site.configure("limits.projects = 1");
    assert_eq!(projects(&site.start().scrape()).len(), 1);
}

#[test]
fn a_thousand_sessions_come_and_go_within_the_budgets() {
    let site = Site::new();
    site.configure("limits.sessions = 10\nlimits.slots = 20");
    let exporter = site.start();
    exporter.scrape();
    let mut sizes = Vec::new();
    for wave in 0..4 {
        // The first three waves have a second left of their 15 active minutes.
        let age = if wave < 3 { 15 * MINUTE - 1000 } else { MINUTE };
        (0..250).for_each(|number| drop(site.work(&mut Log::at(&format!("s{wave}-{number}"), ago(age)), 1)));
        let scrape = reach(&exporter, REQUESTS, 250 * (wave + 1));
        assert!(scrape.select("dsh_context_info").len() <= 10);
        assert!(scrape.select("dsh_request_number").len() <= 20);
        let active = if wave < 3 { 0.0 } else { 250.0 };
        let scrape = exporter.wait_until("dsh_exporter_active_sessions", active);
        assert_eq!(scrape.select("dsh_context_info").len() as f64, active.min(10.0));
        sizes.push(counters(&scrape).len());
    }
    assert_eq!(sizes, [sizes[0]; 4]);
    let dropped = || exporter.look().sum("dsh_exporter_dropped_requests_total");
    wait_for(|| (dropped() >= 500.0).then_some(()).ok_or("dropped bars are not counted".into()));
}
