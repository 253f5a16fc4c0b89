//! Credentials, TLS and settings that are wrong.

use std::fs;
use std::sync::Arc;

use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::receiver::{Receiver, reply};
use crate::support::{Log, decoded, logs_under, recording};
use crate::{Host, until};

#[test]
#[expect(deprecated, reason = "ring is the only provider that is built")]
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
fn a_token_can_be_replaced_and_is_never_logged_even_if_the_server_quotes_it() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|request| match request.headers["authorization"].to_str().unwrap() {
        "Bearer hush-new" => reply(200, ""),
        wrong => reply(401, &format!("{wrong} and hush-query are wrong\x1b[2J")),
    });
    let (token, url) = (host.path("token"), format!("{}/write?key=hush-query", server.url));
    fs::write(&token, "hush-old\n").unwrap();
    let flags = ["--remote-write.url", &url, "--remote-write.bearer-token-file", token.to_str().unwrap()];
    let exporter = host.serve(&flags, &[("DSH_EXPORTER_LOG_LEVEL", "debug")]);
    until(|| exporter.log().contains("Bearer <secret> and <secret> are wrong"));
    fs::write(&token, "hush-new\n").unwrap();
    until(|| !server.points("dsh_exporter_ready").is_empty());
    assert!(!exporter.log().contains("hush") && !exporter.log().contains("\x1b[2J"));
}

#[test]
fn remote_write_has_its_own_headers_beside_the_users() {
    let (host, server) = (Host::new(), Receiver::new());
    let variables =
        [("DSH_EXPORTER_REMOTE_WRITE_PASSWORD", "b"), ("DSH_EXPORTER_REMOTE_WRITE_HEADERS", "X-Scope-OrgID=7")];
    host.serve(&["--remote-write.url", &server.url, "--remote-write.username", "a"], &variables).terminate();
    let headers = &server.all()[0].headers;
    let sent = ["authorization", "x-scope-orgid", "x-prometheus-remote-write-version"].map(|name| &headers[name]);
    assert_eq!(sent, ["Basic YTpi", "7", "0.1.0"]);
}

#[test]
fn a_bad_setting_is_refused_at_start_without_quoting_a_secret() {
    for (name, value, complaint) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "OTEL_EXPORTER_OTLP_PROTOCOL"),
        ("OTEL_EXPORTER_OTLP_LOGS_COMPRESSION", "zstd", "use gzip or none"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta", "use cumulative"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hush", "not of the form name=value"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=hush%0d%0ab: c", "control character"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Content-Type=hush", "belongs to the protocol"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0", "expected milliseconds"),
        ("DSH_EXPORTER_REMOTE_WRITE_URL", "http://ann:hush@127.0.0.1/", "cannot hold a user or password"),
        ("DSH_EXPORTER_REMOTE_WRITE_URL", "127.0.0.1:9090", "starts with http"),
        ("DSH_EXPORTER_OTLP_HEADERS_FILE", "/nonexistent", "cannot read /nonexistent"),
    ] {
        let (host, server) = (Host::new(), Receiver::new());
        let mut command = host.command("serve", &host.store());
        command.args(["--web.listen-address", "127.0.0.1:0", "--otlp.endpoint", &server.url]);
        let output = command.env(name, value).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(complaint) && !error.contains("hush"), "{name}: {error}");
    }
}

/// The recordings have filler for all their text: prompts, replies, arguments, results, titles and errors.
#[test]
fn no_text_or_path_is_pushed() {
    let (host, server) = (Host::new(), Receiver::new());
    for (number, log) in logs_under(&recording("")).iter().enumerate() {
        let text = String::from_utf8_lossy(&decoded(log)).replace("xxxx", "hush");
        assert!(text.contains("hush"));
        let folder = ["/srv/hush-client/shop", "/home/hush-user"][number % 2];
        let name = log.file_name().unwrap().to_str().unwrap().trim_end_matches(".zstd");
        let path = host.store().join(format!("--hush--/hush-{number}/{name}"));
        crate::support::append(&path, text.replace("/home/dev/project", folder).as_bytes());
    }
    host.work(Log::new("live").with("cwd", "/home/hush-user"), 1);
    let flags = ["--remote-write.url", &server.url, "--otlp.endpoint", &server.url];
    assert!(host.backfill(&host.store(), &flags).status.success());
    let mut exporter = host.serve(&[&flags[..], &["--count-from", "all"]].concat(), &[]);
    exporter.wait_until("dsh_exporter_push_backlog_bytes", 0.0);
    exporter.terminate();

    let requests = server.all();
    for expected in ["dsh.context.user_tokens", "dsh.context.injection", "dsh_context_info", "backfill", "shop"] {
        assert!(requests.iter().any(|request| request.holds(expected)), "{expected}");
    }
    assert!(!requests.iter().any(|request| request.holds("hush")));
}
