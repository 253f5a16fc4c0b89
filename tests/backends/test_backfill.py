"""The past, into real servers."""

import datetime
import json
import math
import signal
import subprocess
import time

import pytest
import zstandard
from support import EXPORTER, ROOT, clean_environment, run, wait_for
from support.sessions import Session

HOUR, DAY = 3600, 86_400
KEEP_ONE_IN = 8


def backfill(lab, *flags, store=None, state=None):
    command = [EXPORTER, "backfill", "--store", store or lab.store, "--state-dir", state or lab.state, *flags]
    return subprocess.run(command, env=clean_environment(), capture_output=True, text=True, check=False)


def created_at(log):
    with zstandard.open(log, "rt", encoding="utf-8") as lines:
        return json.loads(lines.readline())["createdAt"]


def test_each_day_adds_up_on_both_servers_and_live_following_takes_over(lab):
    began = time.time()
    lab.exporter("--demo", "--demo.past", "90d", "--demo.agents", "1", "--count-from", "now").stop(signal.SIGKILL)
    next(lab.folder.glob("dsh-exporter-demo-*")).rename(lab.store)
    # A debug build takes minutes for them all. Fewer sessions also make sparser series, which is the harder case.
    # Which sessions there are depends on the clock. Thinned in order of time, they always spread over many days.
    for number, log in enumerate(sorted(lab.store.glob("sessions/*/*/session*.zstd"), key=created_at)):
        if number % KEEP_ONE_IN:
            log.unlink()
    days = lab.scan("--by", "day")
    assert len(days) > 15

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
    # Counters are sampled each midnight up to the end, so an end of now would add samples as the recording ages.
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
