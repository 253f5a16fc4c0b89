//! Configures the HTTP client for an endpoint: the HTTP version, TLS and the proxy.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Certificate, ClientBuilder, Identity, redirect};
use tokio_rustls::rustls::crypto::ring;

use super::endpoint::{Endpoint, Protocol, TlsFiles};

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub fn http_client(endpoint: &Endpoint) -> anyhow::Result<reqwest::Client> {
    // This fails only if an earlier client has installed the provider.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds everywhere")]
    let _ = ring::default_provider().install_default();

    let builder = ClientBuilder::new().user_agent(USER_AGENT).redirect(redirect::Policy::none());
    let builder = match endpoint.protocol {
        Protocol::RemoteWrite | Protocol::Http => builder.http1_only(),
        Protocol::Grpc => builder
            .http2_prior_knowledge()
            // Without pings, requests would go on using a connection that died while the host slept.
            .http2_keep_alive_interval(endpoint.timeout / 2)
            .http2_keep_alive_timeout(endpoint.timeout / 2),
    };
    if !endpoint.uses_tls() {
        // A proxy could read the credentials of plain HTTP. The empty list lets a host without authorities start.
        return Ok(builder.no_proxy().tls_certs_only([]).build()?);
    }
    if let Some(proxy) = Matcher::from_env().intercept(&endpoint.url) {
        ensure!(
            proxy.uri().scheme_str() == Some("http"),
            "only an http:// proxy is supported; name one in HTTPS_PROXY, or this server in NO_PROXY"
        );
    }
    build_with_tls(builder, &endpoint.tls)
}

fn build_with_tls(mut builder: ClientBuilder, files: &TlsFiles) -> anyhow::Result<reqwest::Client> {
    let mut sources = "the system's certificate authorities".to_owned();
    if let Some(path) = &files.ca {
        let authorities = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
        ensure!(!authorities.is_empty(), "{} holds no certificate in PEM form", path.display());
        builder = builder.tls_certs_only(authorities);
        sources = format!("the certificate authorities in {}", path.display());
    }
    match (&files.certificate, &files.key) {
        (None, None) => {}
        (Some(certificate), Some(key)) => {
            let pair = format!("the certificate in {} and the private key in {}", certificate.display(), key.display());
            // One file may hold both, and its certificates must not appear twice in the chain.
            let pem = if certificate == key { read(key)? } else { [read(certificate)?, read(key)?].join(&b'\n') };
            builder = builder.identity(Identity::from_pem(&pem).with_context(|| format!("cannot use {pair}"))?);
            sources = format!("{sources}, {pair}");
        }
        _ => bail!("a client certificate and its key go together; only one is set"),
    }
    builder.build().with_context(|| format!("cannot set up TLS with {sources}"))
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
