"""The past, into real servers."""

import datetime
import subprocess
import time

import pytest
from support import EXPORTER, ROOT, Lab, clean_environment, run, wait_for
from support.sessions import Session

DAY = 86_400


def backfill(lab, *flags, store=None, state=None):
    command = [EXPORTER, "backfill", "--store", store or lab.store, "--state-dir", state or lab.state, *flags]
    return subprocess.run(command, env=clean_environment(), capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A lab whose store holds ninety days of the demo's fleet."""
    with Lab(tmp_path_factory.mktemp("fleet")) as lab:
        demo = lab.exporter("--demo", "--demo.past", "90d", "--demo.agents", "2", "--count-from", "now")
        demo.stop(9)
        next(lab.folder.glob("dsh-exporter-demo-*")).rename(lab.store)
        yield lab


@pytest.mark.parametrize("kind", ["prometheus", "victoria"])
def test_each_day_adds_up_and_live_following_takes_over(fleet, lab, kind):
    server = lab.prometheus(out_of_order="1y") if kind == "prometheus" else lab.victoria_metrics()
    # Taking over in the middle of a day that is over lets that day be checked like any other.
    today = int(time.time()) // DAY * DAY
    takeover = datetime.datetime.fromtimestamp(today - DAY // 2, datetime.UTC).isoformat()
    push = ["--remote-write.url", server.write_url]
    lab.store.symlink_to(fleet.store)
    done = backfill(lab, *push, "--until", takeover)
    assert done.returncode == 0, done.stderr
    exporter = lab.exporter(*push, "--push.interval", "500ms", "--count-from", "now")

    # This run goes on beside `serve`, up to where that counts, and repeats what the server has.
    done = backfill(lab, *push)
    assert done.returncode == 0, done.stderr
    days = lab.scan("--by", "day")
    assert len(days) > 60
    for row in days:
        end = datetime.datetime.fromisoformat(row["day"]).replace(tzinfo=datetime.UTC).timestamp() + DAY
        for metric, expected in [("dsh_requests_total", row["requests"]), ("dsh_cost_usd_total", row["cost_usd"])]:
            found = server.value(f"sum(increase({metric}[1d]))", time=end)
            assert end > time.time() or found == pytest.approx(expected, rel=0.01), f"{metric} on {row['day']}"

    total = sum(row["requests"] for row in days)
    Session(lab.store / "sessions").request(7)
    wait_for(lambda: server.value("sum(last_over_time(dsh_requests_total[100d]))") == total + 7)
    assert server.value('sum(dsh_requests_total{origin=""})') == 7
    assert server.value("count(count by (instance) (last_over_time(dsh_requests_total[100d])))") == 1
    assert server.value('count(dsh_context_info{origin="backfill"})') is None
    assert server.value("sum(last_over_time(dsh_session_cost_usd[100d]))") > 0.99 * sum(row["cost_usd"] for row in days)
    assert exporter.total("dsh_exporter_push_dropped_total") == 0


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
    otlp = ["--otlp.endpoint", f"{translated.url}/opentelemetry", "--otlp.signals", "metrics"]
    done = backfill(lab, "--openmetrics", file, "--remote-write.url", written.write_url, *otlp, store=store)
    assert done.returncode == 0, done.stderr

    run("promtool", "tsdb", "create-blocks-from", "openmetrics", file, blocks)
    imported = lab.prometheus(out_of_order="100y")
    imported.stop()
    data = next(flag for flag in imported.command if flag.startswith("--storage.tsdb.path")).split("=")[1]
    run("cp", "-r", *blocks.iterdir(), data)
    imported.start()

    def samples(server):
        found = server.samples('{__name__=~"dsh_.*"}[30d]', time=lab.scan(store=store)[0]["last_activity"] / 1000 + DAY)
        return sorted((at, labels["__name__"], round(value, 6)) for at, labels, value in found if value == value)  # noqa: PLR0124

    expected = samples(written)
    assert len(expected) > 1000
    assert samples(imported) == expected
    wait_for(lambda: samples(translated) == expected, 30)


def test_a_pushed_demo_brings_its_past(lab):
    prometheus = lab.prometheus(out_of_order="1y")
    exporter = lab.exporter(
        "--demo", "--demo.past", "3h", "--demo.agents", "2", "--remote-write.url", prometheus.write_url
    )
    wait_for(lambda: "backfilled the demo's past" in exporter.log())
    assert prometheus.value('sum(increase(dsh_requests_total{origin="backfill"}[2h] offset 1h))') > 0
