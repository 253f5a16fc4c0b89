//! Connections: plain or TLS, direct or through the proxy that the environment names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use http_body_util::Full;
use hyper::Request;
use hyper::body::Bytes;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::{Endpoint, Protocol};

/// PEM files.
#[derive(Debug, Clone, Default)]
pub struct TlsFiles {
    /// Trusted in place of the system's authorities.
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

pub type Transport = Box<dyn Fn(Request<Full<Bytes>>) -> ResponseFuture + Send + Sync>;

pub fn transport(endpoint: &Endpoint) -> anyhow::Result<Transport> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    if endpoint.url.scheme_str() != Some("https") {
        return Ok(over(tcp, endpoint));
    }

    let mut config = tls_config(&endpoint.tls)?;
    config.alpn_protocols = vec![if endpoint.protocol == Protocol::Grpc { "h2" } else { "http/1.1" }.into()];
    Ok(match Matcher::from_env().intercept(&endpoint.url) {
        None => over(HttpsConnector::from((tcp, config)), endpoint),
        Some(proxy) => {
            ensure!(
                proxy.uri().scheme_str() == Some("http"),
                "only an http:// proxy is supported; name one in HTTPS_PROXY, or this server in NO_PROXY"
            );
            let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
            over(HttpsConnector::from((tunnel, config)), endpoint)
        }
    })
}

fn over(connector: impl Connect + Clone + Send + Sync + 'static, endpoint: &Endpoint) -> Transport {
    let client = Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_only(endpoint.protocol == Protocol::Grpc)
        // Without pings, requests would go on using a connection that died while the host slept.
        .http2_keep_alive_interval(endpoint.timeout / 2)
        .http2_keep_alive_timeout(endpoint.timeout / 2)
        .build(connector);
    Box::new(move |request| client.request(request))
}

fn tls_config(files: &TlsFiles) -> anyhow::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &files.authority {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    ensure!(!roots.is_empty(), "no certificate authority is trusted; install the system's, or name a file with one");
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds everywhere")]
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    match (&files.certificate, &files.key) {
        (None, None) => Ok(config.with_no_client_auth()),
        (Some(certificate), Some(path)) => {
            let unusable = || format!("cannot use the private key in {}", path.display());
            // The parser's error may quote the key.
            let key = PrivateKeyDer::from_pem_slice(&std::fs::read(path).with_context(unusable)?).ok();
            config.with_client_auth_cert(certificates(certificate)?, key.with_context(unusable)?).with_context(unusable)
        }
        _ => bail!("a client certificate and its key go together; only one is set"),
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let found = CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(found)
}
