//! TLS, proxies, and ports of the wrong kind.

#![expect(deprecated, reason = "ring is the only provider that is built")]

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::receiver::{Receiver, reply};
use crate::support::recording;
use crate::{Host, until};

/// A server with a self-signed certificate, and the path of that.
fn self_signed(host: &Host, is_ca: IsCa, is_grpc: bool) -> (Receiver, String) {
    let (key, mut subject) = (KeyPair::generate().unwrap(), CertificateParams::new(["127.0.0.1".into()]).unwrap());
    subject.is_ca = is_ca;
    let (certificate, path) = (subject.self_signed(&key).unwrap(), host.path("server.pem"));
    fs::write(&path, certificate.pem()).unwrap();
    let mut tls = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap())
        .unwrap();
    tls.alpn_protocols = vec![if is_grpc { "h2" } else { "http/1.1" }.into()];
    (Receiver::with(is_grpc, Some(Arc::new(tls).into())), path.display().to_string())
}

/// A proxy that leads to this server alone. Returns its address and the heads of the requests that it gets.
fn proxy_to(server: &Receiver) -> (String, mpsc::Receiver<Vec<String>>) {
    let (listener, (seen, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (address, target) = (listener.local_addr().unwrap().to_string(), server.url.replace("https://", ""));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let _ = seen.send(lines.take_while(|line| !line.is_empty()).collect());
            let server = TcpStream::connect(&target).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (address, heads)
}

#[test]
fn headers_and_a_client_certificate_go_with_every_signal_on_both_transports() {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    for protocol in ["http/protobuf", "grpc"] {
        let mut roots = RootCertStore::empty();
        roots.add(own.cert.der().clone()).unwrap();
        let mut tls = ServerConfig::builder()
            .with_client_cert_verifier(WebPkiClientVerifier::builder(Arc::new(roots)).build().unwrap())
            .with_single_cert(
                vec![own.cert.der().clone()],
                PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap(),
            )
            .unwrap();
        tls.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        let (host, server) = (Host::new(), Receiver::with(protocol == "grpc", Some(Arc::new(tls).into())));
        let pem = host.path("own.pem");
        fs::write(&pem, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();

        let output = (host.command("backfill", &recording("v4/compaction")))
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc=, x-tenant=7")
            .envs(
                ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"]
                    .map(|name| (format!("OTEL_EXPORTER_OTLP_{name}"), &pem)),
            )
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let requests = server.all();
        assert!(["metrics", "trace", "logs"].iter().all(|signal| requests.iter().any(|it| it.path.contains(signal))));
        assert!(
            requests.iter().all(|it| it.headers["authorization"] == "Bearer abc=" && it.headers["x-tenant"] == "7")
        );
    }
}

#[test]
fn a_servers_certificate_that_claims_to_be_an_authority_gets_a_hint() {
    let host = Host::new();
    let (server, pem) = self_signed(&host, IsCa::Ca(BasicConstraints::Unconstrained), false);
    let exporter = host.serve(&["--remote-write.url", &server.url, "--remote-write.ca-file", &pem], &[]);
    until(|| exporter.log().contains("-addext basicConstraints=critical,CA:FALSE"));
}

#[test]
fn https_goes_through_the_proxy_unless_the_server_is_exempt() {
    for protocol in ["http/protobuf", "grpc"] {
        let host = Host::new();
        let (server, pem) = self_signed(&host, IsCa::ExplicitNoCa, protocol == "grpc");
        let (proxy, heads) = proxy_to(&server);
        let backfill = |scheme: &str, exempt: &str| {
            (host.command("backfill", &recording("v4/compaction")))
                .args(["--otlp.endpoint", &server.url, "--otlp.protocol", protocol, "--otlp.signals", "traces"])
                .env("OTEL_EXPORTER_OTLP_CERTIFICATE", &pem)
                .env("HTTPS_PROXY", format!("{scheme}://ann:hush@{proxy}"))
                .env("NO_PROXY", exempt)
                .output()
                .unwrap()
        };
        assert!(backfill("http", "").status.success());
        let (head, spans) = (heads.try_iter().last().unwrap(), server.spans().len());
        assert_eq!(head[0], format!("CONNECT {} HTTP/1.1", server.url.replace("https://", "")));
        assert!(head.contains(&"proxy-authorization: Basic YW5uOmh1c2g=".into()), "{head:?}");
        assert!(spans > 0 && server.all().iter().all(|request| !request.headers.contains_key("proxy-authorization")));

        // Without its record, a backfill sends everything again.
        fs::remove_file(host.path("state/backfill.db")).unwrap();
        assert!(backfill("http", "127.0.0.1").status.success());
        assert_eq!(server.spans().len(), 2 * spans);
        let error = String::from_utf8(backfill("socks5", "").stderr).unwrap();
        assert!(error.contains("only an http:// proxy") && !error.contains("hush"), "{error}");
        assert!(heads.try_recv().is_err());
    }
}

#[test]
fn plain_http_needs_no_authorities_uses_no_proxy_and_follows_no_redirect() {
    let (host, server, other) = (Host::new(), Receiver::new(), Receiver::new());
    let location = other.url.clone();
    server.answer(move |_| {
        let mut redirect = reply(307, "")?;
        redirect.headers_mut().insert("location", location.parse().unwrap());
        Some(redirect)
    });
    let no_authorities = host.store().display().to_string();
    let variables = [("HTTP_PROXY", &*other.url), ("ALL_PROXY", &other.url), ("SSL_CERT_DIR", &no_authorities)];
    let exporter = host.serve(&["--remote-write.url", &server.url], &variables);
    until(|| exporter.log().contains("HTTP 307"));
    assert!(other.all().is_empty());
}

#[test]
fn the_systems_authorities_decide_without_a_ca_file_and_a_failure_logs_no_secret() {
    let host = Host::new();
    let (server, pem) = self_signed(&host, IsCa::ExplicitNoCa, false);
    host.serve(&["--remote-write.url", &server.url], &[("SSL_CERT_FILE", &pem)]).terminate();
    assert!(!server.points("dsh_exporter_ready").is_empty());

    let (untrusted, _) = self_signed(&Host::new(), IsCa::ExplicitNoCa, false);
    let (proxy, _heads) = proxy_to(&untrusted);
    let url = format!("{}/hush-path?key=hush-query", untrusted.url);
    let variables = [("SSL_CERT_FILE", &*pem), ("HTTPS_PROXY", &format!("http://ann:hush@{proxy}"))];
    let mut command = host.command("serve", &host.store());
    command.args(["--remote-write.url", &url, "--log.level", "debug"]).envs(variables);
    let exporter = crate::Exporter::spawn(&mut command);
    until(|| exporter.log().contains("invalid peer certificate"));
    assert!(untrusted.all().is_empty() && !exporter.log().contains("hush"), "{}", exporter.log());
}

#[test]
fn a_client_key_that_cannot_be_used_is_named_at_start() {
    let host = Host::new();
    let (server, pem) = self_signed(&host, IsCa::ExplicitNoCa, false);
    let key = host.path("key.pem");
    for content in ["hush".to_owned(), KeyPair::generate().unwrap().serialize_pem()] {
        fs::write(&key, content).unwrap();
        let files = ["--remote-write.ca-file", &pem, "--remote-write.cert-file", &pem, "--remote-write.key-file"];
        let flags = [&files[..], &[key.to_str().unwrap(), "--remote-write.url", &server.url]].concat();
        let error = String::from_utf8(host.backfill(&host.store(), &flags).stderr).unwrap();
        assert!(error.contains(&format!("private key in {}", key.display())) && !error.contains("hush"), "{error}");
    }
}

/// `tests/backends` has the same without TLS, against the Collector.
#[test]
fn a_port_of_the_other_protocol_gets_a_hint() {
    for (used, right) in [("http/protobuf", "grpc"), ("grpc", "http/protobuf")] {
        let host = Host::new();
        let (server, pem) = self_signed(&host, IsCa::NoCa, right == "grpc");
        let flags = ["--otlp.endpoint", &server.url, "--otlp.protocol", used];
        let exporter = host.serve(&flags, &[("OTEL_EXPORTER_OTLP_CERTIFICATE", &pem)]);
        until(|| exporter.log().contains(&format!("use --otlp.protocol {right}")));
    }
}
