//! Following edits to the configuration file and the certificates.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::config::Problem;
use super::settings::Settings;
use super::tls::Tls;

/// Publishes each acceptable edit to `current`. Never returns.
pub async fn follow(path: Option<PathBuf>, current: &watch::Sender<Arc<Settings>>, interval: Duration) {
    let Some(path) = path else { return std::future::pending().await };
    let mut last_complaint = None;
    loop {
        tokio::time::sleep(interval).await;
        let (file, old) = (path.clone(), current.borrow().clone());
        let Ok(outcome) = tokio::task::spawn_blocking(move || load_if_changed(&file, &old)).await else { continue };
        match outcome {
            Ok(edited) => {
                last_complaint = None;
                if let Some(settings) = edited {
                    current.send_replace(Arc::new(settings));
                    tracing::info!("reloaded web config {}", path.display());
                }
            }
            Err(problem) => {
                let complaint = problem.in_file(&path).to_string();
                if last_complaint.as_ref() != Some(&complaint) {
                    tracing::error!("keeping the previous settings: {complaint}");
                    last_complaint = Some(complaint);
                }
            }
        }
    }
}

/// The edited settings, or `None` if the files are as they were.
pub fn load_if_changed(path: &Path, old: &Settings) -> Result<Option<Settings>, Problem> {
    if !old.sources.changed() {
        return Ok(None);
    }
    let new = Settings::load(path)?;
    // A file that is empty or half written is valid YAML, and must not unlock the server.
    for (name, applies) in PROTECTIONS {
        if applies(old) && !applies(&new) {
            return Err(Problem::new(format!("the edit switches off {name}; restart the exporter if you mean that")));
        }
    }
    Ok(Some(new))
}

type Protection = (&'static str, fn(&Settings) -> bool);

const PROTECTIONS: [Protection; 4] = [
    ("TLS", |settings| settings.tls.is_some()),
    ("basic authentication", |settings| !settings.users.is_empty()),
    ("required client certificates", |settings| settings.tls.as_ref().is_some_and(Tls::requires_certificate)),
    ("client_allowed_sans", |settings| settings.tls.as_ref().is_some_and(Tls::restricts_names)),
];
