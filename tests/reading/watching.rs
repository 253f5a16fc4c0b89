//! Changes count even when file notifications do not tell of them.

use crate::session_with_calls;
use crate::support::*;

#[test]
fn polling_alone_finds_growth_and_new_sessions() {
    let (home, mut log) = (Home::absent(), session_with_calls("polled", 1));
    log.write(&home.sessions());
    let exporter = home.serve(&["--no-watch"]);
    log.call(usage(100, 0, 5)).write(&home.sessions());
    session_with_calls("new", 1).with("cwd", "/srv/other").write(&home.sessions());
    assert_eq!(exporter.wait_until("dsh_requests_total", 3.0).sum("dsh_exporter_watch_failures_total"), 0.0);
}

#[cfg(target_os = "linux")]
mod inotify {
    use std::fs::{self, File};
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;
    use std::process::Command;

    use super::*;

    fn assert_failure_shows(exporter: &Exporter) {
        wait_for(|| {
            (exporter.look().sum("dsh_exporter_watch_failures_total") > 0.0).then_some(()).ok_or(exporter.log())
        });
    }

    /// Waits until the kernel lists a watch on the log's folder and on the two above it.
    fn wait_for_watches(exporter: &Exporter, log: &Path) {
        wait_for(|| {
            let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", exporter.pid())).unwrap().flatten();
            let watches: String = descriptors.flat_map(|entry| fs::read_to_string(entry.path())).collect();
            let is_watched = |folder: &Path| watches.contains(&format!(" ino:{:x} ", folder.metadata().unwrap().ino()));
            log.ancestors().skip(1).take(3).all(is_watched).then_some(()).ok_or(watches.clone())
        });
    }

    #[test]
    fn folders_that_take_the_names_of_moved_ones_are_watched() {
        let (home, mut log) = (Home::absent(), session_with_calls("moved", 1));
        let path = log.write(&home.sessions());
        let exporter = home.serve(&[]);
        for (folder, aside) in path.ancestors().skip(2).zip(["old-project", "old-sessions", "old-home"]) {
            wait_for_watches(&exporter, &path);
            fs::rename(folder, home.beside(aside)).unwrap();
            log.unwritten().write(&home.sessions());
        }
        wait_for_watches(&exporter, &path);
    }

    #[test]
    fn an_overflow_of_the_kernels_queue_shows_and_loses_nothing() {
        let (home, mut log) = (Home::absent(), session_with_calls("flooded", 1));
        let path = log.write(&home.sessions());
        let exporter = home.serve(&[]);
        let signal = |name| {
            let sent = Command::new("sh").args(["-c", &format!("kill -{name} {}", exporter.pid())]).status();
            assert!(sent.unwrap().success());
        };
        let queue: usize =
            fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();

        signal("STOP");
        // The kernel merges repeats of one event, so two files take turns.
        let mut files = ["a.tmp", "b.tmp"].map(|name| File::create(path.with_file_name(name)).unwrap());
        (0..queue + 4096).for_each(|event| files[event % 2].write_all(b".").unwrap());
        fs::rename(path.parent().unwrap(), home.beside("moved-unnoticed")).unwrap();
        log.call(usage(100, 0, 5)).unwritten().write(&home.sessions());
        signal("CONT");

        exporter.wait_until("dsh_requests_total", 2.0);
        assert_failure_shows(&exporter);
        wait_for_watches(&exporter, &path);
    }

    #[test]
    #[ignore = "needs unprivileged user namespaces, which many containers forbid"]
    fn running_out_of_watches_or_instances_shows_and_loses_nothing() {
        for limit in ["max_inotify_watches", "max_inotify_instances"] {
            let (home, mut log) = (Home::absent(), session_with_calls("unwatched", 1));
            log.write(&home.sessions());
            // The limit is that of the new namespace alone.
            let script = format!(r#"echo 0 > /proc/sys/user/{limit} && exec "$0" "$@""#);
            let mut confined = Command::new("unshare");
            confined.args(["--user", "--map-root-user", "sh", "-c", &script]).arg(command().get_program());
            confined
                .arg("--count-from=all")
                .arg("--store")
                .arg(home.path())
                .arg("--state-dir")
                .arg(home.beside("state"));
            let exporter = Exporter::spawn(confined.env_clear()).ready();
            log.call(usage(100, 0, 5)).write(&home.sessions());
            exporter.wait_until("dsh_requests_total", 2.0);
            assert_failure_shows(&exporter);
            assert!(exporter.log().contains("file notifications failed"), "{}", exporter.log());
        }
    }
}
