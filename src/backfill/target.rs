//! One server of a backfill: which runs it lacks, and whether it is safe to send them.

use std::ops::Range;

use anyhow::{bail, ensure};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::record::{Record, Run};
use super::released::{ReleasedFiles, SenderName, ServerKey};
use super::server_api::{AgeLimit, HeldRun, ServerApi};
use crate::model::{DAY, HOUR, MINUTE, Millis, Signal};
use crate::push::client::Client;

/// What a user must know to delete series.
pub const DELETION_NOTES: &str = "Add your credentials to curl if the server needs them. Prometheus needs \
    --web.enable-admin-api, and deletes a backfill only once it has written it to a block, within three hours.";

/// A server's limit moves on while a backfill sends, so the oldest samples keep this far from it.
const MARGIN: Millis = 15 * MINUTE;

/// The query that names runs must fit in a URL.
const MAX_LABELS_IN_QUERY: usize = 100;

pub struct Target {
    pub client: Client,
    pub key: ServerKey,
    /// Runs that the server lacks.
    pub lacking: Vec<Run>,
    /// The server keeps samples from this time on. `None` if it did not say.
    pub oldest_kept: Option<Millis>,
    /// It is a Prometheus without any recent sample.
    pub is_empty: bool,
}

/// What a target is checked against.
pub struct Check<'a> {
    pub record: &'a Record,
    pub released: &'a ReleasedFiles,
    pub sender: &'a SenderName,
    pub runs: &'a [Run],
    pub times: &'a Range<Millis>,
    /// Where the requests start that are sent although `serve` counts them.
    pub gap_start: Option<Millis>,
    pub now: Millis,
}

/// The times of a run that are also among `times`.
pub fn overlap(run: &Run, times: &Range<Millis>) -> Range<Millis> {
    run.times.start.max(times.start)..run.times.end.min(times.end)
}

impl Target {
    pub fn new(client: Client) -> Self {
        // With gRPC, all signals share one URL.
        let key = xxh3_64_with_seed(client.endpoint.url.to_string().as_bytes(), client.queue().signal as u64);
        Self { client, key: key as ServerKey, lacking: Vec::new(), oldest_kept: None, is_empty: false }
    }

    pub fn takes_metrics(&self) -> bool {
        self.client.queue().signal == Signal::Metrics
    }

    /// Whether it holds runs that the record has dropped, since the user started over with another server.
    pub fn is_outdated(&self, record: &Record) -> rusqlite::Result<bool> {
        let generation = record.generation()?;
        Ok(record.server(self.key)?.is_some_and(|(_, known)| known != generation))
    }

    /// As whom counters went to it.
    pub fn earlier_sender(&self, record: &Record, released: &ReleasedFiles) -> rusqlite::Result<Option<SenderName>> {
        let recorded = record.server(self.key)?.map(|(sender, _)| sender);
        Ok(recorded.or_else(|| released.0.get(&self.key).map(|file| file.sender.clone())))
    }

    pub fn delete_command(&self, sender: &SenderName) -> String {
        ServerApi(&self.client).delete_command(sender, None)
    }

    /// Finds the runs that it lacks. Fails if they would count twice there, or would not be kept.
    pub fn check(&mut self, check: &Check) -> anyhow::Result<()> {
        let Check { record, runs, times, .. } = *check;
        let has_answered = self.takes_metrics() && self.check_counters(check)?;
        for run in runs.iter().filter(|run| !overlap(run, times).is_empty()) {
            if !record.is_delivered(self.key, run.id, &overlap(run, times))? {
                self.lacking.push(run.clone());
            }
        }
        if has_answered { self.check_settings(check) } else { Ok(()) }
    }

    /// Brings the record in line with the counters that the server holds. Returns whether the server could be asked.
    fn check_counters(&self, check: &Check) -> anyhow::Result<bool> {
        let Check { record, released, sender, runs, now, .. } = *check;
        if let Some(earlier) = self.earlier_sender(record, released)? {
            self.ensure_same_sender(&earlier, sender)?;
        }
        ensure!(
            !self.is_outdated(record)?,
            "nothing was sent, because the backfill was started over since it last sent {}. Delete the old series \
             there, and run this again with --start-over:\n\n  {}\n\n{DELETION_NOTES}",
            self.client.endpoint,
            self.delete_command(sender)
        );

        let api = ServerApi(&self.client);
        let labels = Vec::from_iter(runs.iter().take(MAX_LABELS_IN_QUERY).map(|run| run.label.as_str()));
        let since = runs.iter().map(|run| run.times.start).min().unwrap_or(now);
        let held = api.runs(sender, &labels, since.min(now), now);
        let mut released_keys = Vec::from_iter(released.0.keys().filter(|key| **key == self.key));
        match &held {
            // The server was emptied, or replaced. If it only hides what it holds, the same samples again do no harm.
            Some(held) if held.is_empty() => record.forget_server(self.key)?,
            Some(held) => {
                // An earlier version may have reached this server under another URL.
                if released_keys.is_empty() && held.iter().any(|run| run.label.is_empty()) {
                    let files = released.0.iter().filter(|(_, file)| file.sender == *sender);
                    released_keys.extend(files.map(|(key, _)| key));
                }
                self.ensure_known(held, !released_keys.is_empty(), check)?;
            }
            None if released_keys.is_empty() && !released.0.is_empty() && record.server(self.key)?.is_none() => {
                tracing::warn!("an earlier version sent its backfill to another URL, so this counts as a new server");
            }
            None => {}
        }
        for run in runs.iter().filter(|run| run.held_by.iter().any(|key| released_keys.contains(&key))) {
            record.add_delivery(self.key, run.id, &run.times)?;
        }
        record.add_server(self.key, sender)?;
        Ok(held.is_some())
    }

    fn ensure_same_sender(&self, earlier: &SenderName, sender: &SenderName) -> anyhow::Result<()> {
        let (job, instance) = earlier;
        ensure!(
            earlier == sender,
            "nothing was sent, because the past went to this server as job {job:?}, instance {instance:?}. Under other \
             names it would count twice. Give those names as --push.job and --push.instance. Or delete the old series, \
             and run this again with --start-over:\n\n  {}\n\n{DELETION_NOTES}",
            self.delete_command(earlier)
        );
        Ok(())
    }

    /// Fails if the server holds series of which nobody can say which facts they count.
    fn ensure_known(&self, held: &[HeldRun], has_released_file: bool, check: &Check) -> anyhow::Result<()> {
        held.iter().try_for_each(|run| self.ensure_same_sender(&run.sender, check.sender))?;
        let is_known = |held: &HeldRun| match held.label.as_str() {
            "" => has_released_file,
            label => check.runs.iter().any(|run| run.label == label),
        };
        let unknown = Vec::from_iter(held.iter().filter(|run| !is_known(run)));
        let run = match unknown[..] {
            [] => return Ok(()),
            _ if unknown.len() < held.len() => Some(unknown[0].label.as_str()),
            _ => None,
        };
        bail!(
            "nothing was sent, because the server for {} holds backfilled series that this state has no record of. The \
             past could count twice. If you have just deleted them, wait until the server has dropped them. Otherwise \
             delete those series, and run this again:\n\n  {}\n\n{DELETION_NOTES}",
            self.client.endpoint,
            ServerApi(&self.client).delete_command(check.sender, run)
        )
    }

    fn check_settings(&mut self, check: &Check) -> anyhow::Result<()> {
        let settings = ServerApi(&self.client).settings();
        self.is_empty = settings.is_empty;
        let Some(AgeLimit { setting, age }) = settings.limit else { return Ok(()) };
        let oldest_kept = check.now - age + MARGIN;
        let starts = self.lacking.iter().map(|run| overlap(run, check.times).start);
        let earliest = starts.chain(check.gap_start).min().unwrap_or(check.now);
        ensure!(
            earliest >= oldest_kept,
            "nothing was sent, because the server for {} would not keep all of it. The past goes back {}, and its \
             {setting} allows {}. Raise that setting, or send less with --since {}",
            self.client.endpoint,
            rounded_down(check.now - earliest),
            rounded_down(age),
            rounded_down(age - 2 * MARGIN)
        );
        self.oldest_kept = Some(oldest_kept);
        Ok(())
    }
}

/// An age as `--since` takes it.
fn rounded_down(age: Millis) -> String {
    match age {
        ..HOUR => format!("{}m", age / MINUTE),
        _ if age < 2 * DAY => format!("{}h", age / HOUR),
        _ => format!("{}d", age / DAY),
    }
}
