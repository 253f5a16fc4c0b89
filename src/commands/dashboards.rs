//! `dashboards`: writes the Grafana dashboards and the alerting rules that the binary carries.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::terminal::print;

/// Each file's name and content.
const FILES: [(&str, &str); 7] = [
    ("session.json", include_str!("../../dashboards/session.json")),
    ("fleet.json", include_str!("../../dashboards/fleet.json")),
    ("trends.json", include_str!("../../dashboards/trends.json")),
    ("savings.json", include_str!("../../dashboards/savings.json")),
    ("health.json", include_str!("../../dashboards/health.json")),
    ("alerts.yml", include_str!("../../dashboards/alerts.yml")),
    ("runbook.md", include_str!("../../docs/runbook.md")),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for five dashboards, alerts.yml and runbook.md. It is made if need be, and files of those names in
    /// it are replaced
    #[arg(long, env = "DSH_EXPORTER_OUT", value_name = "DIR")]
    out: PathBuf,
}

pub fn run(Arguments { out }: Arguments) -> anyhow::Result<ExitCode> {
    fs::create_dir_all(&out).with_context(|| format!("cannot make the folder {}", out.display()))?;
    let mut written = String::new();
    for (name, content) in FILES {
        let path = out.join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        written += &format!("{}\n", path.display());
    }
    print(&written)
}
