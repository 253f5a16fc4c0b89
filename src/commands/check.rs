//! `check`: says why `serve` would have no data or wrong data with these options. It changes nothing.

mod destinations;
mod logs;
mod rules;
mod setup;
mod state;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::ensure;

use super::serve::Arguments;
use crate::model::Clock;
use crate::report::format::plural;
use crate::report::{Finding, Screen, write_findings};
use crate::state::is_locked;
use crate::tail::logs_in;

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    ensure!(
        !arguments.demo.is_on,
        "a demo makes its own store and state, so there is nothing to check; leave out --demo"
    );
    let now = Clock::System.now();
    let mut out = io::stdout().lock();
    let mut problems = 0;
    // Each section is printed once it is known, since reading the logs and waiting for servers take time.
    let mut print = |title: &str, findings: Vec<Finding>| {
        problems += findings.iter().filter(|finding| finding.is_problem()).count();
        write_findings(&mut out, title, &findings, Screen::of_stdout())
    };

    let config = arguments.input.config();
    print("Configuration", [setup::config(&config)].into_iter().chain(setup::tokens(&arguments.ingest)).collect())?;
    if let Ok(config) = &config {
        let stores = arguments.ingest.stores(&arguments.input, config)?;
        print("Stores", stores.iter().map(logs::store).collect())?;
        let (logs, _) = logs_in(&stores);
        let unused_tables = rules::unused_store_tables(config, &stores, &logs);
        let (findings, advice) = logs::read(logs, config, now);
        print("Logs", findings)?;
        print("Rules and prices", unused_tables.into_iter().chain(rules::findings(&advice, config)).collect())?;
    }

    let folder = arguments.state.path()?;
    let is_running = is_locked(&folder);
    print("State", state::findings(&folder, is_running, now))?;
    print("Serving", vec![setup::server(&arguments, is_running)])?;
    print("Pushing", destinations::findings(&arguments, now))?;

    if problems == 0 {
        writeln!(out, "Found no problems.")?;
        return Ok(ExitCode::SUCCESS);
    }
    writeln!(out, "Found {}.", plural(problems, "problem"))?;
    Ok(ExitCode::FAILURE)
}
