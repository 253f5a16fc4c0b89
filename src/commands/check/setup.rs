//! Checks the files and addresses that `serve` needs in order to start.

use std::sync::Arc;

use crate::commands::options::default_config_file;
use crate::commands::{ingest, serve};
use crate::config::Config;
use crate::http::server::Server;
use crate::report::Finding;
use crate::report::format::plural;

pub fn config(loaded: &anyhow::Result<Arc<Config>>) -> Finding {
    match loaded.as_ref().map(|config| config.path.as_ref()) {
        Ok(Some(path)) => Finding::ok(format!("The config file {} is valid.", path.display())),
        Ok(None) => {
            let place = default_config_file().map(|path| format!(" at {}", path.display())).unwrap_or_default();
            Finding::ok(format!("There is no config file{place}, so the defaults apply."))
        }
        Err(error) => {
            Finding::problem(error).advice("Correct the file. The stores and logs are checked once it is valid.")
        }
    }
}

pub fn tokens(gateway: &ingest::Arguments) -> Option<Finding> {
    Some(match gateway.tokens().transpose()? {
        Ok(tokens) => Finding::ok(format!("The gateway's token file has {}.", plural(tokens.count(), "token"))),
        Err(error) => Finding::problem(error).advice("Correct the file, or name another with --ingest.token-file."),
    })
}

pub fn server(arguments: &serve::Arguments, is_running: bool) -> Finding {
    if let Err(error) = Server::validate(arguments.web_config.as_deref()) {
        return Finding::problem(error).advice("Correct the file, or name another with --web.config.file.");
    }
    if is_running {
        return Finding::ok("An exporter is running with this state.");
    }
    match Server::bind(&arguments.listen, None) {
        Ok(_) => Finding::note("No exporter is running with this state.")
            .advice(format!("`dsh-exporter serve` can start one on {}.", arguments.listen.join(", "))),
        Err(error) => Finding::problem(error)
            .advice("If an exporter already runs there, give this command that exporter's --state-dir."),
    }
}
