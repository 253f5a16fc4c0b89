"""The same recordings by scrape, remote write and OTLP, into real servers."""

import re
import shutil
import signal
import time

import pytest
from support import EXPORTER, ROOT, SHARED, Lab, clean_environment, run, wait_for
from support.sessions import Session

RECORDINGS = ROOT / "tests/recordings"
FAST = ("--push.interval", "2s")
PATHS = [f"{path} into {server}" for server in ("prometheus", "victoria") for path in ("scrape", "write", "otlp")]
ADDED_ON_THE_WAY = "job, instance, slot, service_name, service_instance_id, scope_name, scope_version"


def otlp_metrics(server):
    return {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{server.url}/opentelemetry/v1/metrics"}


def replay(scenarios, store):
    """Copies recordings with their times moved, so that each ends now."""
    for scenario in scenarios:
        logs = {path: run("zstd", "-dcf", path) for path in (RECORDINGS / scenario).glob("sessions/*/*/session*")}
        times = re.compile(r'("(?:time|time0|createdAt)":)(\d{13})')
        shift = time.time_ns() // 1_000_000 - max(
            int(found[2]) for text in logs.values() for found in times.finditer(text)
        )
        for path, text in logs.items():
            copy = store / str(path.relative_to(RECORDINGS / scenario)).removesuffix(".zstd")
            copy.parent.mkdir(parents=True)
            copy.write_text(times.sub(lambda found, shift=shift: f"{found[1]}{int(found[2]) + shift}", text))


@pytest.fixture(scope="module")
def everywhere(tmp_path_factory):
    """For each path, its server and the selector of its series. Last comes the lab."""
    with Lab(tmp_path_factory.mktemp("push")) as lab:
        lab.store.mkdir()
        scraped = [lab.exporter("--count-from", "all", state=lab.folder / name) for name in ("a", "b")]
        prometheus = lab.prometheus(scrape=scraped[:1], interval="3s")
        victoria = lab.victoria_metrics(scrape=scraped[1:], interval="3s")
        servers = {"prometheus": (prometheus, lab.vmagent(prometheus)), "victoria": (victoria, victoria)}
        instances = {f"scrape into {name}": exporter.address for name, exporter in zip(servers, scraped, strict=True)}
        for name, (server, receiver) in servers.items():
            for path, flags, env in [
                ("write", ["--remote-write.url", server.write_url], {}),
                ("otlp", [], otlp_metrics(receiver)),
            ]:
                instances[f"{path} into {name}"] = path
                lab.exporter(
                    *FAST, *flags, "--count-from", "all", "--push.instance", path, state=lab.path("state"), env=env
                )

        staging = lab.folder / "staging"
        replay(["v4/compaction", "v4/model-switch", "v4/subagent", "v4/errors", "v0/prune", "v3/inject"], staging)
        (staging / "sessions").rename(lab.store / "sessions")
        places = {
            path: (servers[path.split()[-1]][0], f'job="dsh-exporter",instance="{instances[path]}"') for path in PATHS
        }
        yield places, lab


def answers(server, own):
    """Every request's samples, and all other series but the exporter's own and one that depends on reading order."""

    def key(labels):
        kept = {
            name: value for name, value in labels.items() if name.replace(".", "_") not in ADDED_ON_THE_WAY.split(", ")
        }
        return tuple(sorted(kept.items()))

    now = server.query(f'{{__name__=~"dsh_.*",__name__!~"dsh_exporter_.*|dsh_request_.*",{own}}}')
    bars = server.samples(f'{{__name__=~"dsh_request_.*",{own}}}[1h]')
    return (
        {key(series["metric"]): float(series["value"][1]) for series in now},
        {(time, key(labels), value) for time, labels, value in bars if value >= 0},
    )


@pytest.mark.parametrize("path", PATHS)
def test_every_path_gives_the_same_answers(everywhere, path):
    places, lab = everywhere
    (server, own), requests = places[path], lab.scan("--requests")

    def agrees():
        assert server.value(f"sum(dsh_requests_total{{{own}}})") == len(requests)
        (now, bars), (expected_now, expected_bars) = answers(server, own), answers(*places[PATHS[0]])
        assert len(now) > 500
        assert now == pytest.approx(expected_now, rel=1e-9)
        assert len([bar for bar in bars if ("__name__", "dsh_request_number") in bar[1]]) == len(requests)
        assert bars == expected_bars
        # Each series arrived at 0 first. A scrape that times out on a busy machine may miss that.
        assert (
            path.startswith("scrape") or server.value(f"sum(min_over_time(dsh_usage_tokens_total{{{own}}}[1h]))") == 0
        )
        return True

    wait_for(agrees)


@pytest.mark.parametrize("path", [path for path in PATHS if path.startswith("otlp")])
def test_the_conventions_count_cached_tokens_as_input(everywhere, path):
    server, own = everywhere[0][path]

    def agrees():
        prompts = server.value(f'sum(dsh_usage_tokens_total{{type!="output",{own}}})')
        assert server.value(f"sum(gen_ai_client_inference_usage_input_tokens_total{{{own}}})") == prompts
        return prompts and server.value(f"sum(gen_ai_client_inference_duration_seconds_count{{{own}}})")

    wait_for(agrees)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_collector_takes_all_three_signals_and_no_text(lab, protocol):
    corpus = SHARED / "corpus/0.2.1rc2"
    for scenario in ("subagent", "compaction", "model-switch", "inject"):
        shutil.copytree(corpus / scenario / "sessions", lab.store / "sessions", dirs_exist_ok=True)
    collector, requests = lab.otelcol(), len(lab.scan("--requests"))
    url = collector.grpc_url if protocol == "grpc" else collector.url
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
    exporter = lab.exporter("--count-from", "all", env=env)
    # A stop has only a few seconds for what is left to push.
    wait_for(lambda: len(re.findall(r"Name +: chat ", collector.log())) >= requests)
    wait_for(lambda: exporter.total("dsh_exporter_push_backlog_bytes") == 0)
    assert exporter.stop() == 0

    log = collector.log()
    assert len(re.findall(r"Name +: chat ", log)) == requests
    for expected in [
        "Name: dsh_requests_total",
        "Name: gen_ai.client.inference.duration",
        ": model_switch",
        "dsh.context.compaction",
    ]:
        assert expected in log
    assert "/home/dev" not in log
    assert "ERROR" not in exporter.log()

    spans = set(re.findall(r"^ +ID +: (\w+)", log, re.MULTILINE))
    assert set(re.findall(r"Parent ID +: (\w+)", log)) | set(re.findall(r"^Span ID: (\w+)", log, re.MULTILINE)) <= spans

    # A backfill of the same logs gives the same spans.
    run(
        EXPORTER,
        "backfill",
        "--store",
        lab.store,
        "--state-dir",
        lab.path("state"),
        "--otlp.signals",
        "traces",
        env=clean_environment(env),
    )
    places = re.compile(r"Trace ID +: (\w+)\n +Parent ID +: ?(\w*)\n +ID +: (\w+)")
    assert sorted(places.findall(collector.log()[len(log) :])) == sorted(places.findall(log)) != []


def test_job_and_instance_reach_victoria_metrics_through_a_collector(lab):
    rules = lab.path("relabel.yml")
    rules.write_text(
        re.search(r"-relabelConfig`:\n\n```yaml\n(.*?)```", (ROOT / "docs/push.md").read_text(), re.DOTALL)[1]
    )
    victoria = lab.victoria_metrics(f"-relabelConfig={rules}")
    collector = lab.otelcol(
        f"--set=exporters.otlp_http.endpoint={victoria.url}/opentelemetry",
        "--set=service.pipelines.metrics.exporters=[debug,otlp_http]",
    )
    lab.exporter(*FAST, "--otlp.endpoint", collector.url, "--push.instance", "relayed")
    lab.exporter(*FAST, "--remote-write.url", victoria.write_url, "--push.instance", "direct", state=lab.path("state"))
    ready = 'dsh_exporter_ready{job="dsh-exporter"}'
    wait_for(lambda: victoria.values(ready, "instance").keys() == {"relayed", "direct"})
    assert "-> service.instance.id: Str(relayed)" in collector.log()
    assert not re.search("-> (job|instance):", collector.log())


def test_the_collectors_other_port_gets_a_hint(lab):
    collector = lab.otelcol()
    for url, used, right in [(collector.grpc_url, "http/protobuf", "grpc"), (collector.url, "grpc", "http/protobuf")]:
        exporter = lab.exporter("--otlp.endpoint", url, "--otlp.protocol", used, state=lab.path("state"))
        wait_for(lambda exporter=exporter: "cannot push" in exporter.log())
        assert f"use --otlp.protocol {right}" in exporter.log()


def test_a_wrong_path_loses_nothing(lab):
    prometheus = lab.prometheus()
    Session(lab.store / "sessions").request(3)
    exporter = lab.exporter(*FAST, "--count-from", "1d", "--remote-write.url", f"{prometheus.url}/api/v1/push")
    wait_for(lambda: exporter.total("dsh_exporter_push_failures_total") >= 3)
    assert "/api/v1/push, and will keep trying: HTTP 40" in exporter.log()
    assert exporter.stop() == 0
    lab.exporter(*FAST, "--remote-write.url", prometheus.write_url)
    wait_for(lambda: len(prometheus.samples("dsh_request_number[1d]")) == 3)


def test_a_replaced_password_brings_the_backlog(lab):
    victoria, password = lab.victoria_metrics(), lab.path("password")
    agent = lab.vmagent(victoria, "-httpAuth.username=ann", "-httpAuth.password=right")
    password.write_text("wrong")
    Session(lab.store / "sessions", age=8 * 3600).request(3)
    flags = ["--remote-write.url", f"{agent.url}/api/v1/write", "--remote-write.username", "ann"]
    exporter = lab.exporter(*FAST, *flags, "--remote-write.password-file", password, "--count-from", "1d")
    wait_for(lambda: exporter.total("dsh_exporter_push_failures_total") >= 3)
    password.write_text("right")
    wait_for(lambda: len(victoria.samples("dsh_request_number[1d]")) == 3)
    assert exporter.total("dsh_exporter_push_dropped_total") == 0


def test_nothing_is_lost_or_doubled_by_an_outage_and_a_kill(lab):
    prometheus = lab.prometheus(out_of_order="1y")
    exporter = lab.exporter(*FAST, "--count-from", "1d", "--remote-write.url", prometheus.write_url)
    live = Session(lab.store / "sessions").request(3)
    wait_for(lambda: prometheus.value("sum(dsh_requests_total)") == 3)

    prometheus.stop()
    Session(lab.store / "sessions", age=8 * 3600).request(20, model="deepseek-v4-pro")
    live.request(4)
    wait_for(lambda: exporter.total("dsh_requests_total") == 27 and exporter.total("dsh_exporter_push_backlog_bytes"))
    exporter.stop(signal.SIGKILL)
    live.request(5)
    exporter.start()
    prometheus.start()

    wait_for(lambda: prometheus.value("sum(dsh_requests_total)") == 32)
    wait_for(lambda: exporter.total("dsh_exporter_push_backlog_bytes") == 0)
    bars = prometheus.samples("dsh_request_number[1d]")
    assert [value for _, _, value in bars] == [*range(1, 21), *range(1, 13)]
    assert bars[0][0] == pytest.approx((time.time() - 8 * 3600) * 1000, abs=600_000)
    assert len({labels["instance"] for _, labels, _ in bars}) == 1
    assert prometheus.value("sum(max_over_time(dsh_requests_total[1d]) - min_over_time(dsh_requests_total[1d]))") == 32
    assert prometheus.value("sum(resets(dsh_requests_total[1d]))") == 0
    assert exporter.total("dsh_exporter_push_dropped_total") == 0


def test_fresh_samples_pass_those_that_are_too_old_and_a_stop_ends_the_gauges(lab):
    prometheus = lab.prometheus()
    exporter = lab.exporter(*FAST, "--count-from", "1d", "--remote-write.url", prometheus.write_url)
    wait_for(lambda: prometheus.value("dsh_exporter_heartbeat_timestamp_seconds"))
    exporter.stop(signal.SIGKILL)
    Session(lab.store / "sessions", age=8 * 3600).request(20)
    Session(lab.store / "sessions").request(3)
    exporter.start()

    wait_for(lambda: prometheus.value('dsh_exporter_push_dropped_total{cause="too_old"}') == 20 * 9)
    wait_for(lambda: len(prometheus.samples("dsh_request_number[1d]")) == 3)
    wait_for(lambda: prometheus.value("sum(dsh_requests_total)") == 23)
    assert "out_of_order_time_window" in exporter.log()

    assert prometheus.value("dsh_context_info") == 1
    assert exporter.stop() == 0
    # Without a stale marker it would stay for five minutes, which is longer than this waits.
    wait_for(lambda: prometheus.value("dsh_context_info") is None)
    wait_for(lambda: prometheus.value("dsh_exporter_heartbeat_timestamp_seconds") == 0)
