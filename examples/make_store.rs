//! Writes a store of made-up, finished sessions, for benchmarks and for trying things out.

use std::path::PathBuf;

use clap::Parser;
use dsh_exporter::demo::{Fleet, Plan, write_finished};

const HOUR: i64 = 3_600_000;

#[derive(Parser)]
struct Arguments {
    /// The `sessions` folder to write to
    folder: PathBuf,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 100)]
    sessions: usize,
    /// Requests in each session
    #[arg(long, default_value_t = 50)]
    requests: usize,
    /// Write this many hours of a fleet that works in Chinese instead
    #[arg(long)]
    chinese_hours: Option<i64>,
}

fn main() -> std::io::Result<()> {
    let Arguments { folder, seed, sessions, requests, chinese_hours } = Arguments::parse();
    let end = dsh_exporter::Clock::System.now() - 24 * HOUR;
    match chinese_hours {
        None => write_finished(&folder, seed, sessions, requests, end).map(drop),
        Some(hours) => {
            let plan = Plan { seed, agents: 8, start_ms: end - hours * HOUR, now_ms: end, chinese: true };
            Fleet::new(&folder, plan).advance_to(end)
        }
    }
}
