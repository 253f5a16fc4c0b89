//! Backtests the forecast of the requests left until compaction, on plain or compressed logs.
//!
//! `cargo run --release --example backtest_forecast -- [--config FILE] STORE...`

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use dsh_exporter::{Config, Cursor, Detail, FactKind, LogFile, Origin, SessionReader, Store, read_lines};

#[derive(Parser)]
struct Arguments {
    /// The thresholds that the harness ran with
    #[arg(long)]
    config: Option<PathBuf>,
    stores: Vec<Store>,
}

/// Each forecast, with the number of requests that really came before the harness next cut the context.
fn forecasts(log: &LogFile, config: &Arc<Config>) -> anyhow::Result<Vec<(u64, u64)>> {
    let mut reader = SessionReader::new(config.clone(), Origin::Log(log.path.clone()), Detail::Counts);
    let (mut open, mut closed) = (Vec::new(), Vec::new());
    read_lines(&mut File::open(&log.path)?, log.compressed, &mut Cursor::default(), log.size, |line| {
        let mut facts = Vec::new();
        let mut keep = |batch: dsh_exporter::FactBatch| facts.extend(batch.facts);
        reader.push_line(line?, &mut keep)?;
        reader.flush(&mut keep);
        for fact in facts {
            match fact.kind {
                FactKind::Request(_) => {
                    open.iter_mut().for_each(|(_, actual)| *actual += 1);
                    let forecast = reader.summary().and_then(|summary| summary.requests_until_compaction);
                    open.extend(forecast.map(|forecast| (forecast, 0)));
                }
                FactKind::Cut(_) => closed.append(&mut open),
                // Another model has another threshold, so the forecasts before it never come due.
                FactKind::ModelSwitch(_) => open.clear(),
                _ => {}
            }
        }
        Ok(())
    })?;
    Ok(closed)
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let config = arguments.config.as_deref().map(|path| Config::load(path, |_| false)).transpose()?.unwrap_or_default();
    let config = Arc::new(config);
    let mut all = Vec::new();
    for log in arguments.stores.iter().flat_map(Store::logs) {
        all.extend(forecasts(&log?, &config)?);
    }

    println!("| Forecast | Forecasts | Median error | 9 in 10 within | Median bias |\n|---|---|---|---|---|");
    for (name, range) in [("up to 5", 0..=5), ("6 to 20", 6..=20), ("over 20", 21..=u64::MAX)] {
        let chosen = all.iter().filter(|(forecast, _)| range.contains(forecast));
        let mut errors: Vec<_> = chosen.map(|&(forecast, actual)| forecast as i64 - actual as i64).collect();
        errors.sort_unstable();
        let Some(&bias) = errors.get(errors.len() / 2) else { continue };
        errors.sort_unstable_by_key(|error| error.abs());
        let (count, percentile) = (errors.len(), |percent: usize| errors[errors.len() * percent / 100].abs());
        println!("| {name} | {count} | {} | {} | {bias:+} |", percentile(50), percentile(90));
    }
    Ok(())
}
