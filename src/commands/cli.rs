//! Parses the command line, and runs the command.

use std::ffi::OsStr;
use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use super::terminal::{print, print_error};
use super::{backfill, check, dashboards, env, push, scan, serve, show};

/// Shows what fills the context window of DeepSeek Harness agents, request by request.
///
/// Without a command it serves. A command comes before its options. It only ever reads the harness's files.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    serve: serve::Arguments,

    /// How much to log on standard error: error, warn, info or debug
    #[arg(
        long = "log.level",
        env = "DSH_EXPORTER_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info",
        global = true,
        help_heading = "Logging"
    )]
    log_level: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Follow the stores and serve metrics (the default)
    Serve(Box<serve::Arguments>),
    /// Find out why `serve` has no data, and whether the config is right. Takes its options, and changes nothing
    Check(Box<serve::Arguments>),
    /// Read the stores once and print a table or JSON. Touches no state
    Scan(scan::Arguments),
    /// Show one session in depth, conversation text included
    Show(show::Arguments),
    /// Send the past, with its own timestamps
    Backfill(Box<backfill::Arguments>),
    /// Write the Grafana dashboards and the alerting rules
    Dashboards(dashboards::Arguments),
    /// Print the metric reference
    Metrics,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    /// An empty variable is unset, as templates leave them. So are those that are `hidden`.
    fn parse_without(hidden: fn(&str) -> bool) -> Self {
        fn strip(command: clap::Command, hidden: fn(&str) -> bool) -> clap::Command {
            let is_unset = |name: &OsStr| {
                name.to_str().is_some_and(hidden) || (std::env::var_os(name).is_some() && env::variable(name).is_none())
            };
            command
                .mut_args(|option| if option.get_env().is_some_and(is_unset) { option.env(None) } else { option })
                .mut_subcommands(|command| strip(command, hidden))
        }
        Self::from_arg_matches(&strip(Self::command(), hidden).get_matches()).unwrap_or_else(|error| error.exit())
    }

    fn is_demo(&self) -> bool {
        match &self.command {
            None => self.serve.demo.is_on,
            Some(Command::Serve(arguments)) => arguments.demo.is_on,
            Some(Command::Backfill(arguments)) => arguments.demo.is_on,
            Some(_) => false,
        }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::parse_without(|_| false);
    let cli = if cli.is_demo() { Cli::parse_without(push::is_for_real_data) } else { cli };
    // A log that cannot be written, as on a full disk, must not stop the exporter.
    let log = tracing_subscriber::fmt().log_internal_errors(false).with_writer(io::stderr);
    log.with_max_level(cli.log_level).with_target(false).init();
    let outcome = match cli.command.unwrap_or(Command::Serve(Box::new(cli.serve))) {
        Command::Serve(arguments) => serve::run(*arguments),
        Command::Check(arguments) => check::run(*arguments),
        Command::Scan(arguments) => scan::run(arguments),
        Command::Show(arguments) => show::run(arguments),
        Command::Backfill(arguments) => backfill::run(*arguments),
        Command::Dashboards(arguments) => dashboards::run(arguments),
        Command::Completions { shell } => print(&completions(shell)),
        Command::Metrics => print(&crate::metrics::reference()),
    };
    outcome.unwrap_or_else(|error| {
        // Whoever closed the pipe, as `head` does, has all that they want.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        print_error(error);
        ExitCode::FAILURE
    })
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
