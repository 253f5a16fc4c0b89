//! The options of the built-in page.

use std::sync::{Arc, Mutex};

use crate::config::Config;
use crate::metrics::Board;
use crate::source::Store;
use crate::web::Server;

#[derive(clap::Args)]
#[group(id = "page-options")]
pub struct Arguments {}

impl Arguments {
    /// Everything that is served besides the metrics and the health checks.
    pub fn router(&self, _: &Server, _: Vec<Store>, _: Arc<Config>, _: Arc<Mutex<Board>>) -> axum::Router {
        crate::export::routes::landing_page()
    }
}
