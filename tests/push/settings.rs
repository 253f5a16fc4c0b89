//! Credentials, variables, and settings that are wrong.

use std::fs;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;

use crate::receiver::{Receiver, attribute, reply};
use crate::support::{Exporter, Log, command, decoded, logs_under, recording};
use crate::{Host, until};

#[test]
fn a_token_can_be_replaced_and_is_never_logged_even_if_the_server_quotes_it() {
    let (host, server) = (Host::new(), Receiver::new());
    server.answer(|request| match request.headers["authorization"].to_str().unwrap() {
        "Bearer hush-new" => reply(200, ""),
        wrong => reply(401, &format!("{wrong}, hush-path and hush-query are wrong\x1b[2J")),
    });
    let (token, url) = (host.path("token"), format!("{}/api/v1/hush-path/write?key=hush-query", server.url));
    fs::write(&token, "hush-old\n").unwrap();
    let flags = ["--remote-write.url", &url, "--remote-write.bearer-token-file", token.to_str().unwrap()];
    let exporter = host.serve(&flags, &[("DSH_EXPORTER_LOG_LEVEL", "debug")]);
    until(|| exporter.log().contains("Bearer <secret>, <secret> and <secret> are wrong"));
    assert!(exporter.log().contains(&format!("to {}/api/v1/***/write, and will keep trying", server.url)));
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
        ("DSH_EXPORTER_OTLP_PROTOCOL", "http/json", "use http/protobuf or grpc"),
        ("DSH_EXPORTER_REMOTE_WRITE_HEADERS", "Bearer hush", "not of the form name=value"),
        ("DSH_EXPORTER_REMOTE_WRITE_HEADERS", "a=hush%0d%0ab: c", "control character"),
        ("DSH_EXPORTER_REMOTE_WRITE_HEADERS", "Content-Type=hush", "belongs to the protocol"),
        ("DSH_EXPORTER_REMOTE_WRITE_URL", "http://ann:hush@127.0.0.1/", "cannot hold a user or password"),
        ("DSH_EXPORTER_REMOTE_WRITE_URL", "127.0.0.1:9090", "starts with http"),
        ("DSH_EXPORTER_OTLP_HEADERS_FILE", "/nonexistent", "cannot read /nonexistent"),
    ] {
        let (host, server) = (Host::new(), Receiver::new());
        let mut command = host.command("serve", &host.store());
        command.args(["--web.listen-address", "127.0.0.1:0", "--otlp.endpoint", &server.url]);
        let output = command.env("DSH_EXPORTER_REMOTE_WRITE_URL", &server.url).env(name, value).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(complaint) && !error.contains("hush"), "{name}: {error}");
    }
}

#[test]
fn the_resource_takes_what_it_can_use_and_names_the_job_only_to_victoria_metrics() {
    for (path, job) in [("", None), ("/opentelemetry", Some("dsh-exporter"))] {
        let (host, server) = (Host::new(), Receiver::new());
        let file = host.path("headers");
        fs::write(&file, "X-Tenant: file").unwrap();
        let url = format!("{}{path}", server.url);
        let flags = ["--otlp.endpoint", &url, "--otlp.signals=metrics", "--otlp.headers-file", file.to_str().unwrap()];
        let variables = [
            ("OTEL_RESOURCE_ATTRIBUTES", "team=a,job=x,team=b"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "User-Agent=mine,X-Tenant=variable"),
        ];
        let mut exporter = host.serve(&flags, &variables);
        assert!(exporter.terminate().success() && exporter.log().contains("set it with --push.job"));

        let request = &server.all()[0];
        let sent = |name| request.headers.get_all(name).iter().collect::<Vec<_>>();
        assert_eq!([sent("user-agent"), sent("x-tenant")], [["mine"], ["file"]]);
        let mut all = ExportMetricsServiceRequest::decode(&request.body[..]).unwrap().resource_metrics;
        let resource = all.remove(0).resource.unwrap().attributes;
        assert_eq!(attribute(&resource, "team"), "b");
        assert_eq!(attribute(&resource, "job").as_str(), job);
        assert_eq!(attribute(&resource, "instance").is_null(), job.is_none());
    }
}

#[test]
fn a_store_label_cannot_take_the_name_of_a_genai_attribute() {
    let host = Host::new();
    let config = host.path("config.toml");
    for (label, is_taken) in [("team", true), ("operation", false), ("modality", false)] {
        fs::write(&config, format!("[[store]]\npath = '/srv'\nlabels = {{ {label} = 'a' }}")).unwrap();
        let output = command().arg("scan").arg("--store").arg(host.store()).arg("--config").arg(&config).output();
        assert_eq!(output.unwrap().status.success(), is_taken, "{label}");
    }
}

#[test]
fn an_empty_variable_is_unset_for_every_option_of_every_command() {
    let (host, mut names) = (Host::new(), Vec::new());
    for name in ["serve", "scan", "show", "backfill", "dashboards"] {
        let help = String::from_utf8(command().args([name, "--help"]).output().unwrap().stdout).unwrap();
        let words = help.split(|letter: char| !letter.is_ascii_uppercase() && letter != '_');
        names.extend(words.filter(|word| word.starts_with("DSH_EXPORTER_")).map(String::from));
    }
    assert!(names.len() > 50);
    let empty: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    host.work(Log::new("a"), 1);
    let (store, out) = (format!("--store={}", host.store().display()), host.path("out").display().to_string());
    let (state, past) = (format!("--state-dir={out}/state"), format!("--openmetrics={out}/past"));
    for call in [
        &["dashboards", "--out", &out][..],
        &["scan", &store],
        &["show", "a", &store],
        &["backfill", &store, &state, &past],
    ] {
        let output = command().args(call).envs(empty.iter().copied()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert!(host.serve(&[], &empty).terminate().success());
    assert!(Exporter::spawn(command().args([&store, &state]).envs(empty)).ready().terminate().success());
}

#[test]
fn a_demo_goes_only_where_the_command_line_says_and_under_its_own_job() {
    let (host, real, named) = (Host::new(), Receiver::new(), Receiver::new());
    let demo = |flags: &[&str]| {
        let mut command = command();
        command.args(flags).args(["--demo", "--demo.past=10m", "--demo.agents=1"]).env("TMPDIR", host.path(""));
        for name in ["DSH_EXPORTER_REMOTE_WRITE_URL", "DSH_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"] {
            command.env(name, &real.url);
        }
        command.env("OTEL_SERVICE_NAME", "real").env("DSH_EXPORTER_PUSH_JOB", "real");
        command
    };
    assert_eq!(demo(&["backfill"]).output().unwrap().status.code(), Some(2));
    for flags in [&[][..], &["serve", "--remote-write.url", &named.url]] {
        let mut exporter = Exporter::spawn(&mut demo(flags)).ready();
        assert!(
            exporter.terminate().success() && exporter.log().contains("a demo ignores OTEL_EXPORTER_OTLP_ENDPOINT")
        );
    }
    assert!(real.all().is_empty());
    assert_eq!(named.points("dsh_exporter_ready")[0].labels["job"], "dsh-exporter-demo");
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
    assert!(Host::new().backfill(&host.store(), &flags).status.success());
    let mut exporter = host.serve(&[&flags[..], &["--count-from", "all"]].concat(), &[]);
    exporter.wait_until("dsh_exporter_push_backlog_bytes", 0.0);
    exporter.terminate();

    let requests = server.all();
    for expected in ["dsh.context.user_tokens", "dsh.context.injection", "dsh_context_info", "backfill", "shop"] {
        assert!(requests.iter().any(|request| request.holds(expected)), "{expected}");
    }
    assert!(!requests.iter().any(|request| request.holds("hush")));
}
