//! Keeps another web site from reading the exporter through the user's browser.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT_LANGUAGE, HOST, USER_AGENT};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};

const SECURITY_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

const UNKNOWN_HOST: &str = "dsh-exporter does not answer browsers under this host name. Use localhost or an IP \
                            address, or allow the name with --web.page-host.\n";

/// The names under which a browser may read the exporter.
///
/// Anyone can point a name of their own at this machine (DNS rebinding), and the browser then takes the exporter for
/// part of their site. That cannot be done with an IP address or with `localhost`.
#[derive(Debug, Clone)]
pub struct Hosts {
    names: Arc<[String]>,
    on_loopback: bool,
}

impl Hosts {
    pub fn new(names: &[String], on_loopback: bool) -> Self {
        Self { names: names.into(), on_loopback }
    }

    fn allows(&self, headers: &HeaderMap) -> bool {
        let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        authority.is_some_and(|authority| {
            let host = authority.host().trim_end_matches('.');
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || host.eq_ignore_ascii_case("localhost")
                || self.names.iter().any(|name| name.eq_ignore_ascii_case(host))
        })
    }

    /// Rejects a browser that uses an unknown host name. Other clients, such as scrapers, may use any name.
    ///
    /// The check applies only on loopback, where the user expects that nobody else can read the metrics.
    pub fn restrict_browsers(self, router: Router) -> Router {
        let check = async |State(hosts): State<Self>, request: Request, next: Next| {
            let headers = request.headers();
            let is_browser = headers.contains_key(ACCEPT_LANGUAGE)
                || headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"));
            if hosts.on_loopback && is_browser && !hosts.allows(headers) {
                return (StatusCode::FORBIDDEN, UNKNOWN_HOST).into_response();
            }
            next.run(request).await
        };
        router.route_layer(from_fn_with_state(self, check))
    }
}

/// Rejects every client that uses an unknown host name, and adds the security headers.
pub async fn protect_page(State(hosts): State<Hosts>, request: Request, next: Next) -> Response {
    if !hosts.allows(request.headers()) {
        return (StatusCode::FORBIDDEN, SECURITY_HEADERS, UNKNOWN_HOST).into_response();
    }
    (SECURITY_HEADERS, next.run(request).await).into_response()
}

/// Rejects requests for data from other sites. They may still link to the page, since its HTML holds no data.
pub async fn same_origin_only(request: Request, next: Next) -> Response {
    if request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return (StatusCode::FORBIDDEN, "Only the page itself may read this.\n").into_response();
    }
    next.run(request).await
}
