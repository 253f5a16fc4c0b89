//! The state is private, has one owner, and is never overwritten when it cannot be used.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::process::Stdio;

use crate::site::{REQUESTS, Site, reach};
use crate::support::{Exporter, Log, wait_for};

/// A state that has counted three requests, left by `kill -9`.
fn used_site() -> Site {
    let site = Site::new();
    site.work(&mut Log::new("first"), 3);
    reach(&site.start(), REQUESTS, 3);
    site
}

/// Runs some SQL, and leaves everything in the database file.
fn edit(site: &Site, sql: &str) {
    site.database().execute_batch(&format!("{sql}; PRAGMA wal_checkpoint(TRUNCATE)")).unwrap();
}

#[track_caller]
fn assert_refused(site: &Site, phrases: &[&str]) {
    let contents = || ["state.db", "state.db-wal"].map(|name| fs::read(site.state.join(name)).unwrap_or_default());
    let before = contents();
    let mut command = site.command(&["timeout", "60"]);
    let output = command.args(["--web.listen-address", "127.0.0.1:0"]).stdin(Stdio::null()).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    for phrase in phrases.iter().chain([&site.state.to_str().unwrap()]) {
        assert!(message.contains(phrase), "`{phrase}` is not in: {message}");
    }
    assert!(contents() == before, "the state was changed");
}

#[test]
fn a_second_exporter_is_refused_and_the_first_goes_on() {
    let site = used_site();
    let first = site.start();
    assert_refused(&site, &["another dsh-exporter is using it", "--state-dir"]);
    site.work(&mut Log::new("second"), 1);
    reach(&first, REQUESTS, 4);
}

#[test]
fn a_newer_state_is_refused() {
    let site = used_site();
    edit(&site, "PRAGMA user_version = 999");
    assert_refused(&site, &["format 999", "newer dsh-exporter", "Run the newer version"]);
}

#[test]
fn another_programs_database_is_refused() {
    let site = Site::new();
    fs::create_dir(&site.state).unwrap();
    edit(&site, "CREATE TABLE orders (id)");
    assert_refused(&site, &["not a dsh-exporter state"]);
}

#[test]
fn a_damaged_state_is_refused() {
    let faults: [fn(&Site, fs::File); 5] = [
        |_, file| file.write_all_at(&[b'?'; 100], 0).unwrap(),
        |_, file| file.write_all_at(&[b'?'; 4096], 2 * 4096).unwrap(),
        |_, file| file.set_len(5000).unwrap(),
        |site, _| edit(site, "UPDATE totals SET amount = 'many'"),
        |site, _| edit(site, "DROP TABLE finished_logs"),
    ];
    for fault in faults {
        let site = used_site();
        edit(&site, "SELECT 1");
        fault(&site, fs::File::options().write(true).open(site.state.join("state.db")).unwrap());
        assert_refused(&site, &["it is damaged", "Restore the folder from a backup"]);
    }
}

#[test]
fn an_emptied_database_beside_its_journal_is_refused() {
    let site = used_site();
    fs::write(site.state.join("state.db"), "").unwrap();
    assert_refused(&site, &["it is damaged"]);
}

#[test]
fn only_its_owner_can_read_the_state_whatever_the_umask() {
    let site = Site::new();
    let _exporter = site.start_under(&["sh", "-c", r#"umask 0; exec "$@""#, "sh"]);
    let mode = |metadata: fs::Metadata| metadata.permissions().mode() & 0o777;
    assert_eq!(mode(site.state.metadata().unwrap()), 0o700);
    let modes: Vec<_> = site.state.read_dir().unwrap().map(|file| mode(file.unwrap().metadata().unwrap())).collect();
    assert_eq!(modes, [0o600; 6]);
}

#[test]
fn after_a_clean_stop_the_database_file_alone_holds_the_totals() {
    let site = Site::new();
    let mut exporter = site.start();
    let log = site.work(&mut Log::new("first"), 3);
    reach(&exporter, REQUESTS, 3);
    assert!(exporter.terminate().success());
    fs::remove_file(log).unwrap();
    fs::remove_file(site.state.join("state.db-wal")).unwrap();
    assert_eq!(site.start().look().sum(REQUESTS), 3.0);
}

#[test]
fn a_restored_backup_never_shows_its_old_totals() {
    let (site, backup) = (used_site(), Site::new());
    fs::create_dir(&backup.state).unwrap();
    let exporter = site.start();
    site.database().execute("VACUUM INTO ?", [backup.state.join("state.db").to_str()]).unwrap();
    site.work(&mut Log::new("long"), 3000);
    reach(&exporter, REQUESTS, 3003);

    let restored = Site { store: site.store.clone(), ..backup };
    let exporter = Exporter::spawn(&mut restored.command(&[]));
    let first_shown = wait_for(|| exporter.look().select(REQUESTS).first().map(|total| total.value).ok_or("".into()));
    assert_eq!(first_shown, 3003.0);
}

#[test]
fn a_series_from_after_the_backup_and_a_later_one_start_at_0_in_the_new_generation() {
    let (site, backup) = (used_site(), Site::new());
    fs::create_dir(&backup.state).unwrap();
    site.database().execute("VACUUM INTO ?", [backup.state.join("state.db").to_str()]).unwrap();
    let restored = Site { store: site.store.clone(), ..backup };
    for project in ["since", "later"] {
        site.work(&mut Log::new(project).with("cwd", project), 2);
        let (mut exporter, series) = (restored.start(), format!(r#"{REQUESTS}{{project="{project}"}}"#));
        let scrape = exporter.scrape();
        let first = scrape.select(&series)[0];
        assert_eq!((first.value, first.labels.contains_key("generation")), (0.0, true));
        assert_eq!(exporter.look().sum(&series), 2.0);
        assert!(exporter.terminate().success());
    }
}

#[test]
fn a_live_backup_restores_the_identity_in_its_own_folder_and_is_private_again() {
    let site = used_site();
    let id = |site: &Site| site.start().scrape().sums_by("dsh_exporter_identity_info", &["id"]);
    let (original, backup) = (id(&site), site.folder.path().join("backup.db"));
    site.database().execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
    // In another folder it is a copy, which may run beside the original.
    for (restored, keeps_id) in [(site, true), (used_site(), false)].iter() {
        let database = restored.state.join("state.db");
        fs::create_dir_all(&restored.state).unwrap();
        ["state.db", "state.db-wal"].iter().for_each(|name| _ = fs::remove_file(restored.state.join(name)));
        fs::copy(&backup, &database).unwrap();
        fs::set_permissions(database, fs::Permissions::from_mode(0o644)).unwrap();

        let first = id(restored);
        assert_eq!((first == original, id(restored)), (*keeps_id, first));
        for file in restored.state.read_dir().unwrap().map(Result::unwrap) {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        }
    }
}

#[test]
fn a_clean_stop_leaves_no_journal_to_spoil_a_backup_that_is_copied_back() {
    let site = used_site();
    let (database, backup) = (site.state.join("state.db"), site.folder.path().join("backup.db"));
    site.database().execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
    let mut exporter = site.start();
    let log = site.work(&mut Log::new("later"), 2);
    reach(&exporter, REQUESTS, 5);
    assert!(exporter.terminate().success());

    fs::remove_file(log).unwrap();
    fs::copy(backup, database).unwrap();
    assert_eq!(site.start().look().sum(REQUESTS), 3.0);
}
