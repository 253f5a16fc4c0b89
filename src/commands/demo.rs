//! `--demo`: a made-up fleet that writes to a temporary store.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;

use super::time;
use crate::demo::{Fleet, Plan};
use crate::model::{Clock, DAY, Millis};

/// As often as the harness writes its batches.
const WRITE_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(next_help_heading = "Demo")]
#[group(id = "demo-options")]
pub struct Arguments {
    /// Play a made-up fleet, in a temporary store with a temporary state
    #[arg(long = "demo", env = "DSH_EXPORTER_DEMO", value_parser = clap::builder::BoolishValueParser::new())]
    pub is_on: bool,

    /// When the fleet's past starts: an age such as 90d, or a date
    #[arg(long = "demo.past", env = "DSH_EXPORTER_DEMO_PAST", value_name = "TIME", default_value = "6h", value_parser = start)]
    start: Millis,

    /// How many agents are at work
    #[arg(long = "demo.agents", env = "DSH_EXPORTER_DEMO_AGENTS", value_name = "N", default_value_t = 8)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=5000))]
    agents: u16,

    /// The same seed plays the same fleet
    #[arg(long = "demo.seed", env = "DSH_EXPORTER_DEMO_SEED", value_name = "N", default_value_t = 1)]
    seed: u64,
}

fn start(text: &str) -> Result<Millis, String> {
    const TEN_YEARS: Millis = 3653 * DAY;
    let start = time::parse(text)?;
    (0..=TEN_YEARS)
        .contains(&(Clock::System.now() - start))
        .then_some(start)
        .ok_or("expected a time in the last ten years".into())
}

/// A fleet at play. Dropping it stops the fleet and removes its files.
pub struct Demo {
    folder: TempDir,
    player: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Arguments {
    /// Writes the past and starts playing, if a demo was asked for.
    pub fn play(&self) -> anyhow::Result<Option<Demo>> {
        if !self.is_on {
            return Ok(None);
        }
        let folder = tempfile::Builder::new()
            .prefix("dsh-exporter-demo-")
            .tempdir()
            .context("cannot make a folder for the demo")?;
        let plan = Plan {
            seed: self.seed,
            agents: self.agents.into(),
            start_ms: self.start,
            now_ms: Clock::System.now(),
            chinese: false,
        };
        tracing::info!("writing the past of a made-up fleet to {}", folder.path().display());
        let mut fleet = Fleet::new(&folder.path().join("sessions"), plan);
        fleet.advance_to(Clock::System.now()).context("cannot write the demo's logs")?;

        let (stop, stopped) = mpsc::channel();
        let player = std::thread::spawn(move || {
            while stopped.recv_timeout(WRITE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = fleet.advance_to(Clock::System.now()) {
                    return tracing::error!("the demo's fleet has stopped: {error}");
                }
            }
        });
        Ok(Some(Demo { folder, player: Some((stop, player)) }))
    }
}

impl Demo {
    pub fn store(&self) -> PathBuf {
        self.folder.path().join("sessions")
    }

    pub fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        if let Some((stop, player)) = self.player.take() {
            drop(stop);
            let _ = player.join();
        }
    }
}
