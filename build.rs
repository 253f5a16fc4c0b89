//! Gives `dsh_exporter_build_info` its labels.

use std::path::Path;
use std::process::Command;

fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    // A package unpacked inside some other checkout must not take that one's revision.
    let in_checkout = Path::new(".git").exists();
    let git = |arguments: &[&str]| in_checkout.then(|| output("git", arguments)).flatten();
    let rustc = output(&std::env::var("RUSTC").unwrap_or("rustc".into()), &["--version"]);
    for (name, value) in [
        ("REVISION", git(&["rev-parse", "--short=12", "HEAD"])),
        ("BRANCH", git(&["rev-parse", "--abbrev-ref", "HEAD"])),
        ("RUSTC", rustc.and_then(|version| Some(version.split(' ').nth(1)?.to_owned()))),
    ] {
        println!("cargo::rustc-env=BUILD_{name}={}", value.as_deref().unwrap_or("unknown"));
    }
    let history = git(&["rev-parse", "--git-path", "logs/HEAD"]).filter(|path| Path::new(path).exists());
    println!("cargo::rerun-if-changed={}", history.as_deref().unwrap_or("build.rs"));
}
