//! A disk that fills up under the state.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::site::{MINUTE, REQUESTS, Site, ago, reach};
use crate::support::{Exporter, Log};

const WRITABLE: &str = "dsh_exporter_state_writable";

/// A small tmpfs, in a mount namespace that lasts as long as its keeper.
struct Disk {
    keeper: Child,
    filler: PathBuf,
}

impl Disk {
    fn under_the_state_of(site: &Site) -> Self {
        fs::create_dir(&site.state).unwrap();
        let mut command = Command::new("unshare");
        command.args(["-rm", "sh", "-c", r#"mount -t tmpfs -o size=2m tmpfs "$0" && echo && exec cat"#]);
        let mut keeper = command.arg(&site.state).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        keeper.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("user namespaces are allowed");
        Self { filler: format!("/proc/{}/root{}/filler", keeper.id(), site.state.display()).into(), keeper }
    }

    fn start(&self, site: &Site) -> Exporter {
        site.start_under(&["nsenter", "-U", "-m", "--preserve-credentials", "-t", &self.keeper.id().to_string()])
    }

    fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(&self.filler).unwrap();
        assert_eq!(io::copy(&mut io::repeat(0), &mut filler).unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Waiting closes the keeper's input, which ends it.
        let _ = self.keeper.wait();
    }
}

#[test]
#[ignore = "needs unprivileged user namespaces, which many containers forbid"]
fn the_last_totals_are_served_across_restarts_and_catch_up_afterwards() {
    let site = Site::new();
    let disk = Disk::under_the_state_of(&site);
    let mut log = Log::at("busy", ago(MINUTE));
    site.work(&mut log, 3);
    let mut exporter = disk.start(&site);

    for (turns, is_killed) in [(2.0, true), (3.0, false)] {
        disk.fill();
        site.work(&mut log, 2);
        exporter.wait_until("dsh_session_turns", turns);
        assert_eq!(exporter.wait_until(WRITABLE, 0.0).sum(REQUESTS), 3.0);
        assert_eq!(exporter.log().matches("cannot write the state").count(), 1);
        assert!(is_killed || exporter.terminate().success());
        drop(exporter);
        disk.fill();
        exporter = disk.start(&site);
        assert_eq!(exporter.wait_until(WRITABLE, 0.0).sum(REQUESTS), 3.0);
    }

    fs::remove_file(&disk.filler).unwrap();
    reach(&exporter, REQUESTS, 7);
    exporter.wait_until(WRITABLE, 1.0);
    drop(exporter);
    assert_eq!(disk.start(&site).look().sum(REQUESTS), 7.0);
}

#[test]
fn it_goes_on_when_its_own_log_cannot_be_written_either() {
    let site = Site::new();
    let exporter = site.start_under(&["sh", "-c", r#"trap '' XFSZ; exec "$@""#, "sh"]);
    let limit_files = |size: &str| {
        let arguments = [format!("--pid={}", exporter.pid()), format!("--fsize={size}:")];
        assert!(Command::new("prlimit").args(arguments).status().unwrap().success());
    };
    limit_files("0");
    site.work(&mut Log::new("busy"), 3);
    assert_eq!(exporter.wait_until(WRITABLE, 0.0).sum(REQUESTS), 0.0);
    limit_files("unlimited");
    reach(&exporter, REQUESTS, 3);
}
