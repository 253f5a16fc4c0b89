//! The options of the built-in page.

use axum::http::uri::Authority;

use crate::http::metrics::landing_page;
use crate::http::page::{Hosts, Page};
use crate::http::server::Server;

#[derive(clap::Args)]
#[group(id = "page-options")]
pub struct Arguments {
    /// Serve the page of sessions at `/`. `--web.page=false` turns it off
    ///
    /// [default: only when listening on loopback]
    #[arg(long = "web.page", env = "DSH_EXPORTER_WEB_PAGE", value_name = "BOOL", hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    page: Option<bool>,

    /// A host name under which browsers may open the page, besides localhost and IP addresses. Can be repeated
    #[arg(long = "web.page-host", env = "DSH_EXPORTER_WEB_PAGE_HOST", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = host_name)]
    page_hosts: Vec<String>,
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let authority = text.trim().parse::<Authority>().ok().filter(|authority| !authority.host().contains('*'));
    Ok(authority.ok_or("expected a name such as dsh.example.com")?.host().trim_end_matches('.').to_owned())
}

impl Arguments {
    pub fn hosts(&self, server: &Server) -> Hosts {
        Hosts::new(&self.page_hosts, server.is_loopback())
    }

    /// Everything that is served besides the metrics and the health checks.
    pub fn router(&self, server: &Server, page: &Page) -> axum::Router {
        if !self.page.unwrap_or(server.is_loopback()) {
            return landing_page();
        }
        tracing::info!("the page of sessions is at {}/", server.urls()[0]);
        page.router(self.hosts(server))
    }
}
