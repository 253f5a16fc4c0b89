//! Writes to the terminal.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

pub fn print(text: &str) -> anyhow::Result<ExitCode> {
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

pub fn print_error(error: impl std::fmt::Display) {
    let style = anstyle::AnsiColor::Red.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {error:#}");
}

pub fn print_warning(warning: impl std::fmt::Display) {
    let style = anstyle::AnsiColor::Yellow.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{style}warning:{style:#} {warning}");
}

/// A bar on a terminal's standard error. It stays hidden while the work may yet prove short.
pub fn progress_bar(bytes: u64) -> impl Fn(u64) + Sync {
    let style = indicatif::ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    let bar = indicatif::ProgressBar::hidden().with_finish(indicatif::ProgressFinish::AndClear);
    bar.set_style(style.expect("the template is valid"));
    bar.set_length(bytes);
    let is_terminal = io::stderr().is_terminal();
    let reveal = std::sync::Once::new();
    move |done| {
        if is_terminal {
            if bar.elapsed().as_millis() > 500 {
                reveal.call_once(|| bar.set_draw_target(indicatif::ProgressDrawTarget::stderr()));
            }
            bar.inc(done);
        }
    }
}
