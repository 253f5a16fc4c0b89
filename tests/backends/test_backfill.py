"""The past, into real servers."""

import datetime
import json
import math
import random
import re
import shutil
import signal
import subprocess
import time

import pytest
import zstandard
from support import EXPORTER, ROOT, clean_environment, run, wait_for
from support.sessions import Session

HOUR, DAY = 3600, 86_400
KEEP_ONE_IN = 8
PAST = "7d"


def backfill(lab, *flags, store=None, state=None):
    command = [EXPORTER, "backfill", "--store", store or lab.store, "--state-dir", state or lab.state, *flags]
    return subprocess.run(command, env=clean_environment(), capture_output=True, text=True, check=False)


def succeeds(lab, server, *flags):
    done = backfill(lab, "--remote-write.url", server.write_url, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_refused(lab, server, *flags):
    done = backfill(lab, "--remote-write.url", server.write_url, *flags)
    assert done.returncode == 1 and "nothing was sent" in done.stderr, done
    return done.stderr


def growth(server, metric="dsh_requests_total", where=""):
    """What increase() makes of the last week. Sessions in these tests are at least two days old."""
    return server.value(f"sum(increase({metric}{{{where}}}[7d]))") or 0


def arrives(server, expected, **what):
    wait_for(lambda: growth(server, **what) == pytest.approx(expected, rel=0.02))


def run_the_printed_command(refusal):
    (command,) = re.findall(r"^  (curl .*)$", refusal, re.MULTILINE)
    run("sh", "-c", command)


def send_sample(lab, prometheus, age):
    file = lab.folder / "sample.txt"
    file.write_text(f"other 1 {round((time.time() - age) * 1000)}\n")
    run("promtool", "push", "metrics", prometheus.write_url, file)


def created_at(log):
    with zstandard.open(log, "rt", encoding="utf-8") as lines:
        return json.loads(lines.readline())["createdAt"]


def test_each_day_adds_up_on_both_servers_and_live_following_takes_over(lab):
    began = time.time()
    lab.exporter("--demo", "--demo.past", PAST, "--demo.agents", "1", "--count-from", "now").stop(signal.SIGKILL)
    next(lab.folder.glob("dsh-exporter-demo-*")).rename(lab.store)
    # A debug build takes minutes for them all. Fewer sessions also make sparser series, which is the harder case.
    # Which sessions there are depends on the clock. Thinned in order of time, they always spread over many days.
    for number, log in enumerate(sorted(lab.store.glob("sessions/*/*/session*.zstd"), key=created_at)):
        if number % KEEP_ONE_IN:
            log.unlink()
    days = lab.scan("--by", "day")
    assert len(days) > 2

    prometheus, victoria = lab.prometheus(out_of_order="1y"), lab.victoria_metrics()
    push = ["--remote-write.url", prometheus.write_url]
    push += ["--otlp.endpoint", f"{victoria.url}/opentelemetry", "--otlp.signals", "metrics"]
    lab.exporter(*push, "--push.interval", "2s")
    done = backfill(lab, *push)
    assert done.returncode == 0, done.stderr
    Session(lab.store / "sessions").request(7)

    def agrees(server):
        assert server.value("sum(last_over_time(dsh_requests_total[100d]))") == sum(day["requests"] for day in days) + 7
        for day in days:
            end = datetime.datetime.fromisoformat(day["day"]).replace(tzinfo=datetime.UTC).timestamp() + DAY
            for metric, field in [("dsh_requests_total", "requests"), ("dsh_cost_usd_total", "cost_usd")]:
                found = server.value(f"sum(increase({metric}[1d]))", time=end) or 0
                assert end > began or found == pytest.approx(day[field] or 0, rel=0.01), f"{metric} on {day['day']}"
        assert server.value('sum(dsh_requests_total{origin=""})') == 7
        assert server.value("count(count by (instance) (last_over_time(dsh_requests_total[100d])))") == 1
        assert server.value('count(dsh_context_info{origin="backfill"})') is None
        assert server.value('sum(last_over_time(dsh_session_cost_usd{origin="backfill"}[100d]))') > 0
        return True

    wait_for(lambda: agrees(prometheus))
    wait_for(lambda: agrees(victoria))


@pytest.mark.parametrize("name", ["prometheus", "victoria"])
def test_later_runs_add_what_is_missing_and_nothing_else(lab, name):
    server = lab.victoria_metrics() if name == "victoria" else lab.prometheus(out_of_order="1y")
    config = lab.folder / "config.toml"
    first = Session(lab.store / "sessions", age=3 * DAY).request(200, model="in-house")
    succeeds(lab, server)
    arrives(server, 200)
    assert "Nothing to send" in succeeds(lab, server)

    Session(lab.folder / "added/sessions", age=3 * DAY + 600).request(38, model="in-house")
    flags = ["--store", lab.folder / "added"]
    assert "38 requests" in succeeds(lab, server, *flags)
    arrives(server, 238)

    config.write_text(
        "[[price]]\nprovider = 'deepseek-official'\nmodels = ['in-house']\ninput = 100\ncache_read = 0\noutput = 0"
    )
    flags += ["--config", config]
    succeeds(lab, server, *flags)
    arrives(server, 23.8, metric="dsh_cost_usd_total")

    shutil.rmtree(first.path.parent)
    assert "Nothing to send" in succeeds(lab, server, *flags)
    done = backfill(lab, *flags, "--remote-write.url", server.write_url + "?spelled=differently")
    assert done.returncode == 0, done.stderr
    assert growth(server) == pytest.approx(238, rel=0.02)
    assert growth(server, "dsh_cost_usd_total") == pytest.approx(23.8, rel=0.02)

    # Without its record, a backfill cannot know which requests the server has.
    (lab.state / "backfill.db").unlink()
    assert "no record" in is_refused(lab, server, *flags)


@pytest.mark.parametrize("name", ["prometheus", "victoria"])
@pytest.mark.parametrize(
    ("change", "label"),
    [
        ("[[project]]\npattern = '/srv/shop'\nname = 'retail'", 'project="retail"'),
        ("[[store]]\npath = 'store'\nlabels = { team = 'payments' }", 'team="payments"'),
    ],
    ids=["project", "store"],
)
def test_after_a_changed_label_the_printed_command_lets_it_start_over(lab, name, change, label):
    if name == "victoria":
        server = lab.victoria_metrics()
    else:
        server = lab.prometheus("--web.enable-admin-api", storage={"tsdb": {"out_of_order_time_window": "1y"}})
        send_sample(lab, server, age=4 * HOUR)
    config = lab.folder / "config.toml"
    Session(lab.store / "sessions", age=3 * DAY).request(60)
    succeeds(lab, server)
    arrives(server, 60)

    config.write_text(change)
    refusal = is_refused(lab, server, "--config", config)
    assert re.search(rf"now {{[^}}]*{label}", refusal), refusal
    assert growth(server) == pytest.approx(60, rel=0.02)
    assert "no record" in is_refused(lab, server, "--config", config, "--start-over")

    if name == "prometheus":
        # It deletes out-of-order samples only from blocks, and writes those once it has three hours of other samples.
        send_sample(lab, server, age=0)

    def is_deleted():
        run_the_printed_command(refusal)
        return growth(server) == 0

    wait_for(is_deleted)
    succeeds(lab, server, "--config", config, "--start-over")
    arrives(server, 60, where=label)
    assert growth(server) == pytest.approx(60, rel=0.02)


def test_increase_is_within_two_percent_over_any_hour_day_or_week(lab):
    chance, now = random.Random(1), time.time()
    for number in range(12):
        session = Session(lab.store / "sessions", age=chance.randrange(8 * DAY, 14 * DAY))
        # Some series stay small, which VictoriaMetrics treats differently.
        for model in ["deepseek-v4-flash"] * 150 + [f"rare-{number % 4}"] * 2:
            session.age -= chance.choice([1, 5, 20, 90])
            session.request(model=model)
    requests = lab.scan("--requests")
    for server in (lab.prometheus(out_of_order="1y"), lab.victoria_metrics()):
        succeeds(lab, server)
        wait_for(lambda server=server: server.value("sum(last_over_time(dsh_requests_total[30d]))") == len(requests))
        checked = 0
        for length in [HOUR, DAY, 7 * DAY] * 50:
            end = round(min(now, chance.choice(requests)["time"] / 1000 + chance.uniform(0, length)), 3)
            inside = [request for request in requests if end - length < request["time"] / 1000 < end]
            if len(inside) >= 50:
                checked += 1
                cost = sum(request["cost_usd"] or 0 for request in inside)
                for metric, truth in [("dsh_requests_total", len(inside)), ("dsh_cost_usd_total", cost)]:
                    found = server.value(f"sum(increase({metric}[{length}s]))", time=end)
                    assert found == pytest.approx(truth, rel=0.02), f"{metric} in the {length} s before {end}"
        assert checked > 100


@pytest.mark.parametrize("setting", ["--storage.tsdb.retention.time", "-retentionPeriod"])
def test_a_short_retention_is_named_with_a_start_that_fits(lab, setting):
    if setting == "-retentionPeriod":
        server = lab.victoria_metrics("-retentionPeriod=5d")
    else:
        server = lab.prometheus(out_of_order="1y", retention="5d")
    Session(lab.store / "sessions", age=6 * DAY).request(5)
    Session(lab.store / "sessions", age=2 * DAY).request(60)
    refusal = is_refused(lab, server)
    assert setting in refusal and "--since 4d" in refusal
    succeeds(lab, server, "--since", "4d")
    arrives(server, 60)


def test_a_prometheus_without_any_sample_keeps_the_past(lab):
    prometheus = lab.prometheus(storage={"tsdb": {"out_of_order_time_window": "1y"}})
    for days in (2, 4, 6):
        Session(lab.store / "sessions", age=days * DAY).request(20)
    succeeds(lab, prometheus)
    assert prometheus.api("status/tsdb")["headStats"]["minTime"] > (time.time() - 2 * HOUR) * 1000
    arrives(prometheus, 60)


def test_a_refusal_names_the_setting_to_change(lab):
    prometheus = lab.prometheus()
    lab.exporter("--remote-write.url", prometheus.write_url)
    wait_for(lambda: prometheus.value("dsh_exporter_ready"))
    Session(lab.store / "sessions", age=DAY).request(2)
    done = backfill(lab, "--remote-write.url", prometheus.write_url)
    assert done.returncode == 1
    assert "storage.tsdb.out_of_order_time_window" in done.stderr


def test_a_file_for_promtool_and_otlp_hold_what_remote_write_sends(lab):
    store, file, blocks = ROOT / "tests/recordings/v4/compaction", lab.folder / "past.txt", lab.folder / "blocks"
    written, translated = lab.prometheus(out_of_order="100y"), lab.victoria_metrics("-retentionPeriod=100y")
    end = lab.scan(store=store)[0]["last_activity"] / 1000 + HOUR
    until = datetime.datetime.fromtimestamp(end, datetime.UTC).isoformat()
    otlp = ["--otlp.endpoint", f"{translated.url}/opentelemetry", "--otlp.signals", "metrics"]
    done = backfill(
        lab, "--openmetrics", file, "--remote-write.url", written.write_url, *otlp, "--until", until, store=store
    )
    assert done.returncode == 0, done.stderr

    # A second run must change nothing.
    done = backfill(lab, "--remote-write.url", written.write_url, "--until", until, store=store)
    assert done.returncode == 0, done.stderr

    run("promtool", "tsdb", "create-blocks-from", "--max-block-duration=240h", "openmetrics", file, blocks)
    imported = lab.prometheus(out_of_order="100y")
    imported.stop()
    data = next(flag for flag in imported.command if flag.startswith("--storage.tsdb.path")).split("=")[1]
    run("cp", "-r", *blocks.iterdir(), data)
    imported.start()

    def samples(server):
        found = server.samples('{__name__=~"dsh_.*"}[30d]', time=end + HOUR)
        return sorted(
            (at, labels["__name__"], labels.get("le", ""), round(value, 6))
            for at, labels, value in found
            if not math.isnan(value)
        )

    expected = samples(written)
    assert len(expected) > 1000
    assert samples(imported) == expected
    wait_for(lambda: samples(translated) == expected)


def test_a_pushed_demo_brings_its_past(lab):
    prometheus = lab.prometheus(out_of_order="1y")
    exporter = lab.exporter(
        "--demo", "--demo.past", "3h", "--demo.agents", "2", "--remote-write.url", prometheus.write_url
    )
    wait_for(lambda: "backfilled the demo's past" in exporter.log())
    assert prometheus.value('sum(increase(dsh_requests_total{origin="backfill"}[2h] offset 1h))') > 0
