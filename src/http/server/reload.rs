//! Reloads the settings when the configuration file or a certificate changes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::error::ConfigError;
use super::settings::Settings;
use super::tls::Tls;

/// Publishes each acceptable edit to `current`. Never returns.
pub async fn watch_files(path: Option<PathBuf>, current: &watch::Sender<Arc<Settings>>, interval: Duration) {
    let Some(path) = path else { return std::future::pending().await };
    let mut last_error = None;
    loop {
        tokio::time::sleep(interval).await;
        let file = path.clone();
        let old = current.borrow().clone();
        let Ok(outcome) = tokio::task::spawn_blocking(move || load_if_changed(&file, &old)).await else { continue };
        match outcome {
            Ok(edited) => {
                last_error = None;
                if let Some(settings) = edited {
                    current.send_replace(Arc::new(settings));
                    tracing::info!("reloaded web config {}", path.display());
                }
            }
            Err(error) => {
                let message = error.in_file(&path).to_string();
                if last_error.as_ref() != Some(&message) {
                    tracing::error!("keeping the previous settings: {message}");
                    last_error = Some(message);
                }
            }
        }
    }
}

/// The edited settings, or `None` if the files are as they were.
pub fn load_if_changed(path: &Path, old: &Settings) -> Result<Option<Settings>, ConfigError> {
    if !old.files.changed() {
        return Ok(None);
    }
    let new = Settings::load(path)?;
    // A file that is empty or half written is valid YAML, and must not unlock the server.
    for (name, is_on) in PROTECTIONS {
        if is_on(old) && !is_on(&new) {
            return Err(ConfigError::new(format!(
                "the edit switches off {name}; restart the exporter if you mean that"
            )));
        }
    }
    Ok(Some(new))
}

/// The name of a protection, and a test of whether it is on.
type Protection = (&'static str, fn(&Settings) -> bool);

const PROTECTIONS: [Protection; 4] = [
    ("TLS", |settings| settings.tls.is_some()),
    ("basic authentication", |settings| !settings.users.is_empty()),
    ("required client certificates", |settings| settings.tls.as_ref().is_some_and(Tls::requires_certificate)),
    ("client_allowed_sans", |settings| settings.tls.as_ref().is_some_and(Tls::restricts_names)),
];
