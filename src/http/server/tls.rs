//! Builds the TLS acceptor from `tls_server_config`.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use serde_saphyr::Spanned;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};
use tokio_rustls::server::TlsStream;

use super::error::ConfigError;
use super::file_format::{TlsConfig, TlsVersion};
use super::files::WatchedFiles;
use super::socket::Socket;

/// The server's certificate, and the rules for client certificates.
pub struct Tls {
    acceptor: TlsAcceptor,
    requires_certificate: bool,
    allowed_names: Option<Vec<String>>,
}

impl Tls {
    /// Checks the section and reads its files, which are relative to `directory`.
    pub fn new(config: &TlsConfig, directory: &Path, files: &mut WatchedFiles) -> Result<Tls, ConfigError> {
        let mut read = |name, inline, file| Pem::read(name, inline, file, directory, files);
        let missing = |name| ConfigError::new(format!("tls_server_config has no {name}; set {name}_file or {name}"));
        let cert = read("cert", &config.cert, &config.cert_file)?.ok_or_else(|| missing("cert"))?;
        let key = read("key", &config.key, &config.key_file)?.ok_or_else(|| missing("key"))?;
        let client_ca = read("client_ca", &config.client_ca, &config.client_ca_file)?;

        let versions = versions(config)?;
        let provider = Arc::new(provider(config, versions.contains(&&TLS12))?);
        let verifier = client_verifier(config, client_ca, &provider)?;
        let requires_certificate = verifier.client_auth_mandatory();
        let allowed_names = allowed_names(config, requires_certificate)?;
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(|error| ConfigError::new(format!("{error}; allow more cipher_suites or curve_preferences")))?
            .with_client_cert_verifier(verifier)
            .with_single_cert(cert.certificates()?, key.private_key()?)
            .map_err(|error| {
                let fix =
                    "use an X.509 v3 certificate and its own RSA (2048 to 4096 bits), P-256, P-384 or Ed25519 key";
                key.error(&format!("cannot be used with {} ({error}); {fix}", cert.label))
            })?;
        server.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(Tls { acceptor: Arc::new(server).into(), requires_certificate, allowed_names })
    }

    /// Whether a client must present a certificate signed by the configured authority.
    pub fn requires_certificate(&self) -> bool {
        self.requires_certificate
    }

    /// Whether that certificate must also have one of a list of names.
    pub fn restricts_names(&self) -> bool {
        self.allowed_names.is_some()
    }

    /// Completes the handshake with a client, and fails if its certificate breaks the rules.
    pub async fn accept(&self, socket: Socket) -> io::Result<TlsStream<Socket>> {
        let stream = self.acceptor.accept(socket).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        if let Some(names) = &self.allowed_names
            && !certificate.is_some_and(|certificate| has_any_name(certificate, names))
        {
            return Err(io::Error::other("the client certificate has none of client_allowed_sans"));
        }
        Ok(stream)
    }
}

/// Names are compared literally, so a wildcard certificate cannot pass for a listed host.
fn has_any_name(certificate: &CertificateDer<'_>, names: &[String]) -> bool {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return false };
    names.iter().any(|name| match name.parse::<IpAddr>() {
        Ok(ip) => certificate.verify_is_valid_for_subject_name(&ServerName::from(ip)).is_ok(),
        Err(_) => certificate.valid_dns_names().chain(certificate.valid_uri_names()).any(|found| found == name),
    })
}

fn allowed_names(config: &TlsConfig, requires_certificate: bool) -> Result<Option<Vec<String>>, ConfigError> {
    let Some(names) = &config.client_allowed_sans else { return Ok(None) };
    if !requires_certificate {
        return Err(ConfigError::at(names, "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert"));
    }
    if names.value.iter().any(|name| name.contains('@') && !name.contains(':')) {
        return Err(ConfigError::at(names, "e-mail addresses are not supported; list DNS names, IP addresses or URIs"));
    }
    Ok(Some(names.value.clone()))
}

fn client_verifier(
    config: &TlsConfig,
    client_ca: Option<Pem<'_>>,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, ConfigError> {
    let policy = config.client_auth_type.as_ref();
    let Some(policy) = policy.filter(|policy| !matches!(&*policy.value, "" | "NoClientCert" | "RequestClientCert"))
    else {
        return match client_ca {
            Some(ca) => Err(ca.error("would not be checked; set client_auth_type: RequireAndVerifyClientCert")),
            None => Ok(WebPkiClientVerifier::no_client_auth()),
        };
    };
    let required = match &*policy.value {
        "RequireAndVerifyClientCert" => true,
        "VerifyClientCertIfGiven" => false,
        _ => {
            let supported = "RequireAndVerifyClientCert, VerifyClientCertIfGiven or NoClientCert";
            return Err(ConfigError::at(policy, format!("this client_auth_type is not supported; use {supported}")));
        }
    };
    let ca =
        client_ca.ok_or_else(|| ConfigError::at(policy, "no authority to verify clients with; set client_ca_file"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(ca.certificates()?);
    let builder = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone());
    let builder = if required { builder } else { builder.allow_unauthenticated() };
    builder.build().map_err(|_| ca.error("holds no usable certificate; supply the authority's certificate"))
}

fn versions(config: &TlsConfig) -> Result<Vec<&'static SupportedProtocolVersion>, ConfigError> {
    let min = config.min_version.as_ref().map_or(TlsVersion::Tls12, |min| min.value);
    let max = config.max_version.as_ref();
    if let Some(max) = max.filter(|max| max.value < min || max.value < TlsVersion::Tls12) {
        return Err(ConfigError::at(
            max,
            "max_version leaves no version; use TLS12 or TLS13, and no less than min_version",
        ));
    }
    let allowed = min..=max.map_or(TlsVersion::Tls13, |max| max.value);
    let supported = [(TlsVersion::Tls13, &TLS13), (TlsVersion::Tls12, &TLS12)];
    Ok(supported.into_iter().filter(|(name, _)| allowed.contains(name)).map(|(_, version)| version).collect())
}

/// Keeps the listed algorithms. Names that rustls lacks are skipped, which only narrows the choice.
fn provider(config: &TlsConfig, offers_tls12: bool) -> Result<CryptoProvider, ConfigError> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds everywhere")]
    let mut provider = ring::default_provider();
    if let Some(listed) = config.cipher_suites.as_ref().filter(|listed| offers_tls12 && !listed.value.is_empty()) {
        // As in Go, the list does not apply to TLS 1.3.
        provider.cipher_suites.retain(|suite| {
            suite.tls13().is_some() || listed.value.iter().any(|name| suite.suite().as_str() == Some(name))
        });
        if provider.cipher_suites.iter().all(|suite| suite.tls13().is_some()) {
            return Err(ConfigError::at(
                listed,
                "no supported cipher suite; list TLS_ECDHE suites with GCM or CHACHA20",
            ));
        }
    }
    if let Some(listed) = config.curve_preferences.as_ref().filter(|listed| !listed.value.is_empty()) {
        let group = |name: &String| match name.as_str() {
            "X25519" => Some(ring::kx_group::X25519),
            "CurveP256" => Some(ring::kx_group::SECP256R1),
            "CurveP384" => Some(ring::kx_group::SECP384R1),
            _ => None,
        };
        provider.kx_groups = listed.value.iter().filter_map(group).collect();
        if provider.kx_groups.is_empty() {
            return Err(ConfigError::at(listed, "no supported curve; list X25519, CurveP256 or CurveP384"));
        }
    }
    Ok(provider)
}

/// PEM text, given inline or as a file. Its errors never quote it.
struct Pem<'a> {
    bytes: Vec<u8>,
    label: String,
    setting: &'a Spanned<String>,
}

impl<'a> Pem<'a> {
    /// Reads the setting `name` or `name_file`. As in the toolkit, the file wins and an empty value is no value.
    fn read(
        name: &str,
        inline: &'a Option<Spanned<String>>,
        file: &'a Option<Spanned<String>>,
        directory: &Path,
        files: &mut WatchedFiles,
    ) -> Result<Option<Pem<'a>>, ConfigError> {
        let non_empty = |setting: &'a Option<Spanned<String>>| setting.as_ref().filter(|text| !text.value.is_empty());
        let Some(setting) = non_empty(file) else {
            return Ok(non_empty(inline).map(|setting| Pem {
                bytes: setting.value.clone().into(),
                label: name.into(),
                setting,
            }));
        };
        if setting.value.contains("-----BEGIN") {
            return Err(ConfigError::at(setting, format!("{name}_file takes a path; put PEM text under {name}")));
        }
        let path = directory.join(&setting.value);
        let label = format!("{name}_file {}", path.display());
        let bytes = files.read(&path).map_err(|error| {
            ConfigError::at(setting, format!("cannot read {label}: {error}; check the path and its permissions"))
        })?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
        Ok(Some(Pem { bytes, label, setting }))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
        let chain = CertificateDer::pem_slice_iter(&self.bytes).collect::<Result<Vec<_>, _>>().ok();
        chain.filter(|chain| !chain.is_empty()).ok_or_else(|| self.error("holds no certificate; supply one as PEM"))
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, ConfigError> {
        PrivateKeyDer::from_pem_slice(&self.bytes)
            .map_err(|_| self.error("holds no private key; supply one as PEM, without a passphrase"))
    }

    fn error(&self, message: &str) -> ConfigError {
        ConfigError::at(self.setting, format!("{} {message}", self.label))
    }
}
