//! Checks that each destination accepts a push, by sending it an empty one.

use crate::commands::serve::Arguments;
use crate::model::Millis;
use crate::push::client::{Client, SendResult};
use crate::report::Finding;

/// The instance of a probe, unless the user has named one. An empty request stores nothing under it.
const INSTANCE: &str = "check";

pub fn findings(arguments: &Arguments, now: Millis) -> Vec<Finding> {
    let config = arguments.push.config(arguments.push_schedule.interval, false);
    match config.and_then(|config| config.into_clients(INSTANCE)) {
        Ok((_, clients)) if clients.is_empty() => {
            vec![Finding::ok("Nothing is pushed, so Prometheus must scrape /metrics.")]
        }
        Ok((_, clients)) => clients.iter().map(|client| probe(client, now)).collect(),
        Err(error) => vec![Finding::problem(error).advice("Correct that option or variable.")],
    }
}

fn probe(client: &Client, now: Millis) -> Finding {
    let endpoint = &client.endpoint;
    match client.send(&[], None, now) {
        SendResult::Accepted { .. } => Finding::ok(format!("The exporter can push {endpoint}.")),
        SendResult::Retryable { message, .. } => {
            Finding::problem(format!("The exporter cannot push {endpoint}: {message}"))
                .advice("Check that the server runs, and that this host can reach it at that URL.")
        }
        SendResult::Permanent { message, .. } => {
            Finding::problem(format!("The server refused a push of {endpoint}: {message}"))
                .advice("Check the credentials, the URL's path, and that the server takes this signal.")
        }
    }
}
