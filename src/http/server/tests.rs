//! The server, tested over loopback sockets.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use tempfile::TempDir;
use tokio::sync::{Notify, oneshot};
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{CipherSuite, ClientConfig, ClientConnection, NamedGroup, RootCertStore, StreamOwned};

use super::listen::Peer;
use super::*;

/// How long a test waits for something that should happen at once.
const TIMEOUT: Duration = Duration::from_secs(60);
/// More than the kernel buffers for a client that does not read.
const LARGE_BODY_BYTES: usize = 64 << 20;
const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
const MUTUAL_TLS: &str = "  client_ca_file: ca.crt\n  client_auth_type: RequireAndVerifyClientCert\n";

struct Authority(CertifiedIssuer<'static, KeyPair>);

struct Identity {
    cert: String,
    key: String,
}

impl Authority {
    fn new(name: &str) -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> Identity {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        if name.contains("://") {
            params.subject_alt_names = vec![SanType::URI(name.try_into().unwrap())];
        }
        let key = KeyPair::generate().unwrap();
        Identity { cert: params.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }
}

/// A directory with `web.yml`, `ca.crt`, `server.crt` and `server.key`.
struct Files {
    directory: TempDir,
    authority: Authority,
}

impl Files {
    fn new(yaml: &str) -> Files {
        let files = Files { directory: TempDir::new().unwrap(), authority: Authority::new("test") };
        files.write("web.yml", yaml);
        files.write("ca.crt", &files.authority.0.pem());
        files.install(&files.authority.issue("localhost"));
        files
    }

    fn config(&self) -> PathBuf {
        self.directory.path().join("web.yml")
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.directory.path().join(name), text).unwrap();
    }

    fn install(&self, identity: &Identity) {
        self.write("server.crt", &identity.cert);
        self.write("server.key", &identity.key);
    }

    fn bind(&self) -> Result<Server, Error> {
        Server::bind(&["127.0.0.1:0".into()], Some(&self.config()))
    }

    fn serve(&self) -> Running {
        self.serve_with(Limits { reload_interval: Duration::from_millis(10), ..LIMITS })
    }

    fn serve_with(&self, limits: Limits) -> Running {
        Running::start(Server { limits, ..self.bind().unwrap() })
    }
}

/// A server on a thread of its own, stopped when dropped.
struct Running {
    address: SocketAddr,
    runtime: tokio::runtime::Handle,
    /// Signals that a request has reached `/held`, which answers once `release` is notified.
    held: mpsc::Receiver<()>,
    release: Arc<Notify>,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    fn start(server: Server) -> Running {
        let (arrived, held) = mpsc::channel();
        let release = Arc::new(Notify::new());
        let released = release.clone();
        let hold = async move || {
            arrived.send(()).unwrap();
            released.notified().await;
        };
        let router = axum::Router::new()
            .route("/", get(async |request: Request| request.extensions().get::<Peer>().unwrap().0.to_string()))
            .route("/large", get(async || vec![0u8; LARGE_BODY_BYTES]))
            .route("/held", get(hold));
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
        let (address, handle) = (server.listeners[0].address, runtime.handle().clone());
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || runtime.block_on(server.run(router, async { _ = stopped.await })));
        Running { address, runtime: handle, held, release, stop: Some(stop), thread: Some(thread) }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream
    }

    fn connect_tls(
        &self,
        trusted: &Authority,
        identity: Option<&Identity>,
    ) -> StreamOwned<ClientConnection, TcpStream> {
        let mut roots = RootCertStore::empty();
        roots.add(trusted.0.der().clone()).unwrap();
        #[expect(deprecated, reason = "the same provider as the server's")]
        let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let config = match identity {
            Some(Identity { cert, key }) => {
                let chain = vec![CertificateDer::from_pem_slice(cert.as_bytes()).unwrap()];
                builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        StreamOwned::new(session, self.connect())
    }

    fn status_as(&self, credentials: &str) -> Option<u16> {
        status(&mut self.connect(), &basic(credentials))
    }

    fn hold_a_request(&self) -> TcpStream {
        let mut stream = self.connect();
        send(&mut stream, "/held", "").unwrap();
        self.held.recv_timeout(TIMEOUT).unwrap();
        stream
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop = None;
        self.thread.take().unwrap().join().unwrap();
    }
}

fn send(stream: &mut impl Write, path: &str, headers: &str) -> io::Result<()> {
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").as_bytes())
}

/// One response, head and body. `None` if the connection ends first.
fn receive(stream: &mut impl Read) -> Option<String> {
    let mut reader = BufReader::new(stream);
    let mut response = String::new();
    while !response.ends_with("\r\n\r\n") {
        reader.read_line(&mut response).ok().filter(|&length| length > 0)?;
    }
    let length = response.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(u64::MAX)).read_to_string(&mut response).ok()?;
    Some(response)
}

fn fetch(stream: &mut (impl Read + Write), headers: &str) -> Option<String> {
    send(stream, "/", headers).ok()?;
    receive(stream)
}

fn status(stream: &mut (impl Read + Write), headers: &str) -> Option<u16> {
    fetch(stream, headers)?.split(' ').nth(1)?.parse().ok()
}

fn basic(credentials: &str) -> String {
    format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials))
}

fn user(name: &str, password: &str) -> String {
    format!("basic_auth_users:\n  {name}: {}\n", bcrypt::hash(password, 4).unwrap())
}

#[track_caller]
fn assert_closed(mut stream: TcpStream) {
    if let Err(error) = io::copy(&mut stream, &mut io::sink()) {
        assert!(matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::ConnectionAborted), "{error}");
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIMEOUT, "the condition never held");
        thread::sleep(Duration::from_millis(5));
    }
}

fn bind(addresses: &[&str]) -> Result<Server, Error> {
    Server::bind(&addresses.iter().map(ToString::to_string).collect::<Vec<_>>(), None)
}

#[test]
fn serves_every_address_with_keep_alive_and_the_peer() {
    let server = bind(&["127.0.0.1:0", "localhost:0"]).unwrap();
    assert!(server.is_loopback());
    let urls = server.urls();
    let _running = Running::start(server);
    for url in urls {
        let mut stream = TcpStream::connect(url.strip_prefix("http://").unwrap()).unwrap();
        for _ in 0..2 {
            assert!(fetch(&mut stream, "").unwrap().ends_with(&stream.local_addr().unwrap().to_string()));
        }
    }
}

#[test]
fn a_bare_port_means_all_interfaces() {
    let server = bind(&[":0"]).unwrap();
    assert!(!server.is_loopback());
    let running = Running::start(server);
    let mut stream = TcpStream::connect(("127.0.0.1", running.address.port())).unwrap();
    assert!(fetch(&mut stream, "").unwrap().contains("\r\n\r\n127.0.0.1:"));
}

#[test]
fn unusable_addresses_are_named_with_a_fix() {
    let holder = bind(&["127.0.0.1:0"]).unwrap();
    let busy = holder.listeners[0].address;
    for (address, fix) in [
        (&*busy.to_string(), "choose another"),
        (&format!("localhost:{}", busy.port()), "choose another"),
        ("9465", "HOST:PORT"),
        (":99999", "HOST:PORT"),
    ] {
        let message = bind(&[address]).err().unwrap().to_string();
        assert!(message.contains(address) && message.contains(fix), "{message}");
    }
    assert!(bind(&[]).is_err());
}

#[test]
fn files_that_configure_nothing_serve_plain_http() {
    let blank_sections = "tls_server_config:\nhttp_server_config:\nbasic_auth_users:\n";
    let inert = "tls_server_config: {}\nhttp_server_config: {http2: true}\nrate_limit: {interval: 0, burst: 5}\n";
    for yaml in ["", "\u{feff}", "# nothing\r\n", "---\n", blank_sections, inert] {
        assert_eq!(status(&mut Files::new(yaml).serve().connect(), ""), Some(200), "{yaml:?}");
    }
}

#[test]
fn bad_configs_name_the_file_and_line_but_no_secret() {
    let tls = |rest: &str| format!("{TLS}{rest}");
    for (yaml, expected) in [
        ("\nbasic_auth_user:\n  scraper: s3cret\n".into(), "line 2: unknown key `basic_auth_user`"),
        ("s3cret: 1\n".into(), "line 1: unknown key;"),
        ("basic_auth_users:\n  scraper: s3cret\n".into(), "line 2: this is not a bcrypt hash"),
        ("basic_auth_users:\n  scraper:\n".into(), "line 2: "),
        ("basic_auth_users:\n  scraper:s3cret\n".into(), "line 2: "),
        ("basic_auth_users:\n  scraper: [s3cret\n".into(), "line 2: "),
        ("basic_auth_users:\n  scraper: *s3cret\n".into(), "line 2: "),
        ("basic_auth_users:\n  scraper: !s3cret\n".into(), "line 2: "),
        (user("a", "x") + &user("b", "x"), "line 3: "),
        (format!("{{}}\n---\n{}", user("a", "x")), "line 3: "),
        ("rate_limit:\n  interval: 1s\n".into(), "line 2: rate_limit is not supported"),
        ("http_server_config:\n  headers:\n    Content-Length: 1\n".into(), "line 3: this header cannot be set"),
        ("tls_server_config:\n  min_version: TLS13\n".into(), "has no cert"),
        ("tls_server_config:\n  cert_file: server.crt\n".into(), "has no key"),
        (TLS.replace("server.key", "absent.key"), "line 3: cannot read key_file"),
        (TLS.replace("server.key", "ca.crt"), "holds no private key"),
        (TLS.replace("server.key", "'-----BEGIN s3cret'"), "line 3: key_file takes a path"),
        (TLS.replace("key_file: server.key", "key: '-----BEGIN s3cret'"), "line 3: key holds no private key"),
        (TLS.replace("server.crt", "server.key"), "holds no certificate"),
        (TLS.replace("server.crt", "ca.crt"), "cannot be used with cert_file"),
        (tls("  cert_fil: x\n"), "line 4: unknown key `cert_fil`"),
        (tls("  min_version: s3cret\n"), "line 4: unknown value; use one of TLS10"),
        (tls("  max_version: TLS11\n"), "line 4: max_version leaves no version"),
        (tls("  cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA]\n"), "line 4: no supported cipher suite"),
        (tls("  curve_preferences: [CurveP521]\n"), "line 4: no supported curve"),
        (tls("  client_ca_file: ca.crt\n"), "would not be checked"),
        (tls("  client_auth_type: RequireAnyClientCert\n"), "line 4: this client_auth_type is not supported"),
        (tls("  client_auth_type: RequireAndVerifyClientCert\n"), "line 4: no authority"),
        (tls("  client_allowed_sans: [a]\n"), "line 4: client_allowed_sans needs"),
        (tls(MUTUAL_TLS) + "  client_allowed_sans: [a@b.test]\n", "line 6: e-mail addresses"),
    ] {
        let message = Files::new(&yaml).bind().err().expect(&yaml).to_string();
        assert!(message.contains("web.yml") && message.contains(expected) && !message.contains("s3cret"), "{message}");
    }
}

#[test]
fn passwords_are_checked_and_headers_are_set() {
    let headers = "http_server_config:\n  headers:\n    X-Frame-Options: deny\n";
    let files = Files::new(&format!("\u{feff}{}{headers}", user("scraper", "pä:ss")).replace('\n', "\r\n"));
    let server = files.serve();
    // The second round is answered from the cache.
    for _ in 0..2 {
        assert_eq!(server.status_as("scraper:pä:ss"), Some(200));
        for wrong in ["scraper:other", "scraper:", "scraper", "stranger:pä:ss", ""] {
            assert_eq!(server.status_as(wrong), Some(401), "{wrong}");
        }
    }
    for malformed in ["", "Authorization: Basic !\r\n", &basic("scraper:pä:ss").replace("Basic", "Bearer")] {
        let response = fetch(&mut server.connect(), malformed).unwrap();
        assert!(response.contains("www-authenticate: Basic") && response.contains("x-frame-options: deny"));
    }
    assert!(fetch(&mut server.connect(), &basic("scraper:pä:ss")).unwrap().contains("x-frame-options: deny"));
}

#[test]
fn a_known_password_does_not_wait_for_bcrypt() {
    let files = Files::new(&user("scraper", "right"));
    let server = files.serve();
    assert_eq!(server.status_as("scraper:right"), Some(200));
    // Occupies the only blocking thread, as a very slow bcrypt would.
    let (unblock, blocked) = mpsc::channel::<()>();
    server.runtime.spawn_blocking(move || blocked.recv());
    let mut wrong: Vec<_> = (0..20).map(|_| server.connect()).collect();
    for (attempt, stream) in wrong.iter_mut().enumerate() {
        send(stream, "/", &basic(&format!("scraper:{attempt}"))).unwrap();
    }
    assert_eq!(server.status_as("scraper:right"), Some(200));
    drop(unblock);
    assert!(wrong.iter_mut().all(|stream| receive(stream).unwrap().contains(" 401 ")));
}

#[test]
fn tls_is_served_and_plain_http_is_told_so() {
    let files = Files::new(TLS);
    assert!(files.bind().unwrap().urls()[0].starts_with("https://127.0.0.1:"));
    let server = files.serve();
    assert_eq!(status(&mut server.connect_tls(&files.authority, None), ""), Some(200));
    assert!(fetch(&mut server.connect(), "").unwrap().contains("use https://"));
}

#[test]
fn inline_keys_versions_ciphers_and_curves_are_honoured() {
    let authority = Authority::new("inline");
    let Identity { cert, key } = authority.issue("localhost");
    let files = Files::new(&format!(
        "tls_server_config:\n  cert: {cert:?}\n  key: {key:?}\n  min_version: TLS10\n  max_version: TLS12\n  \
         cipher_suites: [TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256]\n  curve_preferences: [CurveP521, CurveP256]\n"
    ));
    let server = files.serve();
    let mut stream = server.connect_tls(&authority, None);
    assert_eq!(status(&mut stream, ""), Some(200));
    let suite = stream.conn.negotiated_cipher_suite().unwrap().suite();
    assert_eq!(suite, CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256);
    assert_eq!(stream.conn.negotiated_key_exchange_group().unwrap().name(), NamedGroup::secp256r1);
}

#[test]
fn client_certificates_are_verified() {
    for (policy, anonymous) in [("RequireAndVerifyClientCert", None), ("VerifyClientCertIfGiven", Some(200))] {
        let files = Files::new(&format!("{TLS}  client_ca_file: ca.crt\n  client_auth_type: {policy}\n"));
        let server = files.serve();
        let status_with = |identity| status(&mut server.connect_tls(&files.authority, identity), "");
        let (trusted, foreign) = (files.authority.issue("scraper"), Authority::new("other").issue("scraper"));
        assert_eq!([Some(&trusted), Some(&foreign), None].map(status_with), [Some(200), None, anonymous], "{policy}");
    }
}

#[test]
fn client_names_must_match_exactly() {
    let files =
        Files::new(&format!("{TLS}{MUTUAL_TLS}  client_allowed_sans: [a.b.test, '::1', 'spiffe://b.test/a']\n"));
    let server = files.serve();
    let admitted = |name| status(&mut server.connect_tls(&files.authority, Some(&files.authority.issue(name))), "");
    assert_eq!(["a.b.test", "::1", "spiffe://b.test/a"].map(admitted), [Some(200); 3]);
    assert_eq!(["c.b.test", "*.b.test", "127.0.0.1", "spiffe://b.test/c"].map(admitted), [None; 4]);
}

#[test]
fn a_changed_password_takes_effect_on_open_connections_too() {
    let files = Files::new(&user("scraper", "old"));
    let server = files.serve();
    let mut open = server.connect();
    assert_eq!(status(&mut open, &basic("scraper:old")), Some(200));
    assert_eq!(server.status_as("scraper:new"), Some(401));
    files.write("web.yml", &user("scraper", "new"));
    eventually(|| server.status_as("scraper:new") == Some(200));
    assert_eq!(server.status_as("scraper:old"), Some(401));
    assert_closed(open);
}

#[test]
fn a_renewed_certificate_is_picked_up() {
    let files = Files::new(TLS);
    let server = files.serve();
    let successor = Authority::new("successor");
    assert_eq!(status(&mut server.connect_tls(&successor, None), ""), None);
    files.install(&successor.issue("localhost"));
    eventually(|| status(&mut server.connect_tls(&successor, None), "") == Some(200));
}

#[test]
fn no_truncation_or_loss_of_the_file_removes_a_protection() {
    let tls = format!("{TLS}{MUTUAL_TLS}  client_allowed_sans: [a]\n");
    for yaml in [user("scraper", "right") + &tls, tls + &user("scraper", "right")] {
        let files = Files::new(&yaml);
        let settings = files.bind().unwrap().settings;
        assert!(matches!(reload::load_if_changed(&files.config(), &settings), Ok(None)));
        for length in 0..yaml.trim_end().len() {
            files.write("web.yml", &yaml[..length]);
            assert!(reload::load_if_changed(&files.config(), &settings).is_err(), "{}", &yaml[..length]);
        }
        fs::remove_file(files.config()).unwrap();
        assert!(reload::load_if_changed(&files.config(), &settings).is_err());
    }
}

#[test]
fn the_old_settings_serve_until_a_broken_edit_is_repaired() {
    let files = Files::new(&user("scraper", "old"));
    let server = files.serve();
    for broken in ["", "basic_auth_users: ["] {
        files.write("web.yml", broken);
        thread::sleep(Duration::from_millis(50));
        assert_eq!((server.status_as("scraper:old"), server.status_as("")), (Some(200), Some(401)));
    }
    files.write("web.yml", &user("scraper", "new"));
    eventually(|| server.status_as("scraper:new") == Some(200));
}

#[test]
fn hundreds_of_stalled_clients_do_not_keep_a_scrape_out() {
    let files = Files::new("");
    let server = files.serve_with(Limits { connections: 16, ..LIMITS });
    let mut in_flight = server.hold_a_request();
    let mut stalled = std::collections::VecDeque::new();
    for count in 0..400 {
        let mut stream = server.connect();
        stream.write_all(&b"GET / HTTP/1.1\r\nHost"[..count % 20]).unwrap();
        stalled.push_back(stream);
        // The test shares its descriptor limit with the others, so it lets go of those that must have been evicted.
        if stalled.len() > 32 {
            assert_closed(stalled.pop_front().unwrap());
        }
    }
    assert_eq!(status(&mut server.connect(), ""), Some(200));
    server.release.notify_one();
    assert!(receive(&mut in_flight).unwrap().contains(" 200 "));
}

#[tokio::test]
async fn a_crowd_from_one_address_evicts_only_its_own() {
    let mut pool = Pool::new(4);
    let (alive, watcher) = oneshot::channel::<()>();
    pool.spawn([127, 0, 0, 1].into(), async |_| _ = watcher.await);
    for _ in 0..20 {
        pool.spawn([127, 0, 0, 2].into(), |_| std::future::pending());
        tokio::task::yield_now().await;
    }
    assert!(!alive.is_closed());
}

#[test]
fn slow_handshakes_and_headers_are_cut_off() {
    let brief = Duration::from_millis(20);
    for (yaml, opening) in [(TLS, ""), (TLS, "\x16\x03"), ("", ""), ("", "GET / HTTP/1.1\r\n")] {
        let files = Files::new(yaml);
        let server = files.serve_with(Limits { handshake: brief, headers: brief, ..LIMITS });
        let mut stream = server.connect();
        let _ = stream.write_all(opening.as_bytes());
        assert_closed(stream);
    }
}

#[test]
fn a_client_that_stops_reading_is_cut_off() {
    let files = Files::new("");
    let server = files.serve_with(Limits { stalled_write: Duration::from_millis(20), ..LIMITS });
    let mut stream = server.connect();
    send(&mut stream, "/large", "").unwrap();
    eventually(|| stream.write_all(b"\n").is_err());
}

#[test]
fn a_large_response_arrives_whole_over_tls() {
    let files = Files::new(TLS);
    let server = files.serve();
    let mut stream = server.connect_tls(&files.authority, None);
    send(&mut stream, "/large", "Connection: close\r\n").unwrap();
    assert!(io::copy(&mut stream, &mut io::sink()).unwrap() > LARGE_BODY_BYTES as u64);
}

#[test]
fn oversized_headers_are_refused() {
    let server = Running::start(bind(&["127.0.0.1:0"]).unwrap());
    let with_cookie = |bytes| status(&mut server.connect(), &format!("Cookie: {}\r\n", "x".repeat(bytes)));
    assert_eq!(with_cookie(LIMITS.header_bytes / 2), Some(200));
    // A reset may overtake the answer.
    assert!(matches!(with_cookie(LIMITS.header_bytes + 1), Some(431) | None));
}

#[test]
fn shutdown_closes_idle_connections_and_finishes_requests() {
    let files = Files::new("");
    let mut server = files.serve_with(Limits { shutdown: 2 * TIMEOUT, ..LIMITS });
    let idle = server.connect();
    let mut in_flight = server.hold_a_request();
    server.stop = None;
    assert_closed(idle);
    server.release.notify_one();
    assert!(receive(&mut in_flight).unwrap().contains(" 200 "));
}

#[test]
fn shutdown_abandons_a_request_that_never_ends() {
    let files = Files::new("");
    let server = files.serve_with(Limits { shutdown: Duration::from_millis(20), ..LIMITS });
    let in_flight = server.hold_a_request();
    drop(server);
    assert_closed(in_flight);
}
