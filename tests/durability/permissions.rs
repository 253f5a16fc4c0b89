//! Logs that the exporter may not read never look like a quiet host.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::site::{REQUESTS, Site, for_each, reach};
use crate::support::{Exporter, Log, wait_for};

const DENIED: &str = r#"dsh_exporter_unreadable_logs{cause="permission"}"#;

/// Root obeys modes like any user once it has no capabilities.
fn start_unprivileged(site: &Site) -> Exporter {
    let is_root = site.folder.path().metadata().unwrap().uid() == 0;
    site.start_under(if is_root { &["setpriv", "--bounding-set=-all", "--inh-caps=-all"] } else { &[] })
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn each_level_from_the_log_to_the_home_is_reported_and_read_once_it_is_opened() {
    // The log, its folder, the project, `sessions`, `.dsh` and the home.
    for_each(0..6, |level| {
        let mut site = Site::new();
        let homes = site.folder.path().join("homes");
        let [closed, _] = ["ann", "bob"].map(|user| {
            site.store = homes.join(user).join(".dsh/sessions");
            site.work(&mut Log::new(user), 2).ancestors().nth(level).unwrap().to_owned()
        });
        site.store = homes.join("*/.dsh");
        chmod(&closed, 0);

        let exporter = start_unprivileged(&site);
        assert_eq!(reach(&exporter, REQUESTS, 2).sum(DENIED), 1.0, "level {level}");
        chmod(&closed, 0o700);
        reach(&exporter, REQUESTS, 4);
        exporter.wait_until(DENIED, 0.0);

        let log = exporter.log();
        let errors: Vec<_> = log.lines().filter(|line| line.contains("permission denied")).collect();
        let is_helpful =
            |error: &str| error.contains(closed.to_str().unwrap()) && error.contains("CAP_DAC_READ_SEARCH");
        assert!(matches!(errors[..], [error] if is_helpful(error)), "{log}");
    });
}

#[test]
fn a_store_that_is_closed_for_a_while_is_not_counted_again() {
    let site = Site::new();
    let mut log = Log::new("busy");
    site.work(&mut log, 2);
    let exporter = start_unprivileged(&site);
    chmod(&site.store, 0);
    wait_for(|| (exporter.look().sum(DENIED) > 0.0).then_some(()).ok_or(exporter.log()));
    assert_eq!(exporter.look().sum(REQUESTS), 2.0);
    chmod(&site.store, 0o700);
    site.work(&mut log, 1);
    exporter.wait_until(DENIED, 0.0);
    reach(&exporter, REQUESTS, 3);
}
