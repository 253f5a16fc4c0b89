"""The growth that real servers hold is the truth, whatever the operator does."""

import contextlib
import copy
import itertools
import math
import pathlib
import re
import shutil
import signal
import socket
import sqlite3
import sys
import time
import uuid

import pytest
from support import EXPORTER, ROOT, clean_environment, free_port, run, wait_for
from support.process import PATIENCE, Process
from support.sessions import Session

HOUR = 3600
FAST = "--web.scrape-interval=1s"

# Longer than a first sample is shown at that interval.
OUTAGE_SECONDS = 7


def growth(server, where='origin=""'):
    """What `increase()` adds up before it extrapolates: a first sample is no growth, and a fall is a reset."""
    total = 0
    for series in server.query(f"dsh_requests_total{{{where}}}[1d]"):
        # VictoriaMetrics gives its stale markers as NaN.
        values = [float(value) for _, value in series["values"] if value != "NaN"]
        total += sum(after - before if after >= before else after for before, after in itertools.pairwise(values))
    return total


def bars(server):
    samples = server.samples("dsh_request_number[1h]")
    return {(labels["session"], time) for time, labels, value in samples if not math.isnan(value)}


def expect(servers, requests):
    for server in servers:
        wait_for(lambda server=server: growth(server) >= requests)
        assert growth(server) == requests


def wait_for_generations(servers, count):
    query = 'count(count by (generation) (last_over_time(dsh_requests_total{generation!=""}[1h])))'
    for server in servers:
        wait_for(lambda server=server: server.value(query) == count)


@contextlib.contextmanager
def away(servers):
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.enter_context(server.paused())
        yield


def back_up(lab):
    backup = lab.path("backup.db")
    with contextlib.closing(sqlite3.connect(lab.state / "state.db")) as database:
        database.execute("VACUUM INTO ?", [str(backup)])
    return backup


def test_three_scrapers_see_every_request_once_through_an_operators_history(lab):
    first, homes = lab.folder / "homes/first", lab.folder / "homes/*"
    first.mkdir(parents=True)
    exporter = lab.exporter(FAST, store=homes)
    prometheus = lab.prometheus(scrape=[exporter], out_of_order="1y")
    servers = [prometheus, lab.prometheus(scrape=[exporter]), lab.victoria_metrics(scrape=[exporter])]
    for server in servers:
        wait_for(lambda server=server: server.value("dsh_exporter_ready"))

    def work(project, requests, **more):
        total = exporter.total("dsh_requests_total") + requests
        session = Session(first, project=project, **more).request(requests)
        wait_for(lambda: exporter.total("dsh_requests_total") == total)
        return session

    # Ten new projects, of which two share a UUID.
    shared_id = str(uuid.uuid4())
    for number in range(10):
        work(f"new-{number}", 1, name=shared_id if number < 2 else None)
    expect(servers, 10)

    # An answer is lost.
    with away(servers):
        work("lost", 5)
        run("curl", "-sf", "--noproxy", "*", "-H", "Accept: text/plain;version=0.0.4", f"{exporter.url}/metrics")
    expect(servers, 15)
    backup = back_up(lab)

    # In one outage there are health checks, a kill with work in the downtime, and a clean restart.
    with away(servers):
        # A scrape that was on its way must not be the first to carry the new project.
        time.sleep(1)
        session = work("killed", 1)
        exporter.stop(signal.SIGKILL)
        session.request(19)
        exporter.start()
        for _ in range(OUTAGE_SECONDS):
            assert exporter.total("dsh_requests_total") == 35
            time.sleep(1)
        exporter.stop()
        exporter.start()
    expect(servers, 35)

    # The glob gains a match with a past, and one turn is stamped eight hours ahead.
    Session(lab.folder / "homes/second", age=HOUR, project="killed").request(290)
    session.age = -8 * HOUR
    session.request()
    session.age = 0
    session.request(20)
    deleted = Session(first, project="killed").request()
    expect(servers, 57)
    for server in servers:
        wait_for(lambda server=server: len(bars(server)) == 56)
        assert len({label for label, _ in bars(server) if label.startswith(shared_id)}) == 2

    # A backup is copied over the database. Later it is restored into an empty folder, after a log was deleted.
    exporter.stop()
    shutil.copyfile(backup, lab.state / "state.db")
    exporter.start()
    wait_for_generations(servers, 1)
    exporter.stop()
    deleted.path.unlink()
    shutil.rmtree(lab.state)
    lab.state.mkdir()
    shutil.copyfile(backup, lab.state / "state.db")
    exporter.start()
    wait_for_generations(servers, 2)
    session.request(3)
    expect(servers, 60)

    command = [EXPORTER, "backfill", "--store", homes, "--state-dir", lab.state]
    command += ["--remote-write.url", prometheus.write_url, "--push.instance", exporter.address]
    for _ in range(2):
        run(*command, env=clean_environment())
    scanned = sum(row["requests"] for row in lab.scan(store=homes))
    wait_for(lambda: growth(prometheus, where='job="dsh-exporter"') == scanned + 1)


def test_victoria_metrics_does_not_count_small_totals_again_after_a_restore(lab):
    port = free_port()
    scraped, pushed = servers = [lab.victoria_metrics(scrape=[f"127.0.0.1:{port}"]), lab.victoria_metrics()]
    exporter = lab.exporter(FAST, "--push.interval=1s", "--remote-write.url", pushed.write_url, port=port)
    wait_for(lambda: scraped.value("dsh_exporter_ready"))
    session = Session(lab.store).request(5)
    expect(servers, 5)
    backup = back_up(lab)
    exporter.stop()
    shutil.copyfile(backup, lab.state / "state.db")
    exporter.start()
    wait_for_generations(servers, 1)
    session.request(2)
    expect(servers, 7)

    cost = sum(row["cost_usd"] for row in lab.scan())
    truths = {"dsh_requests_total": 7, "dsh_cost_usd_total": cost, "dsh_model_latency_seconds_count": 7}
    for server, (metric, truth) in itertools.product(servers, truths.items()):
        query = f"sum(increase({metric}[1h]))"
        wait_for(lambda server=server, query=query, truth=truth: (server.value(query) or 0) > truth * 0.999)
        assert server.value(query) == pytest.approx(truth), metric


def test_a_pushed_past_and_a_copied_state_add_no_growth(lab):
    Session(lab.store, age=600).request(500)
    prometheus, victoria = servers = [lab.prometheus(out_of_order="1h"), lab.victoria_metrics()]
    push = ["--count-from=all", "--push.interval=1s", "--remote-write.url", prometheus.write_url]
    push += ["--otlp.endpoint", f"{victoria.url}/opentelemetry", "--otlp.signals", "metrics"]
    original = lab.exporter(*push)
    session = Session(lab.store).request(100)
    expect(servers, 100)

    original.stop()
    copied = shutil.copytree(lab.state, lab.folder / "copy")
    original.start()
    lab.exporter(*push, state=copied, store=lab.folder / "elsewhere")
    wait_for_generations(servers, 1)
    session.request()
    expect(servers, 101)
    assert prometheus.value("count(count by (instance) (dsh_requests_total))") == 2
    assert prometheus.value("sum(resets(dsh_requests_total[1h]))") == 0


def test_throwaway_projects_in_an_outage_all_count(lab):
    config = lab.folder / "config.toml"
    config.write_text("[limits]\nprojects = 10")
    exporter = lab.exporter(FAST, "--config", config)
    prometheus = lab.prometheus(scrape=[exporter])
    wait_for(lambda: prometheus.value("count_over_time(dsh_exporter_ready[1m]) > 2"))

    def work(numbers):
        for number in numbers:
            Session(lab.store, project=f"ci-{number}").request()
        wait_for(lambda: exporter.total("dsh_requests_total") == numbers.stop)

    with away([prometheus]):
        # A scrape that was on its way must not be the first to carry the new projects.
        time.sleep(1)
        work(range(100))
        # Twenty minutes pass for the projects, so they have been idle for long enough to lose their places.
        exporter.stop()
        with contextlib.closing(sqlite3.connect(lab.state / "state.db")) as database, database:
            age = "UPDATE label_values SET first_used = first_used - :outage, last_used = last_used - :outage"
            database.execute(age, {"outage": 20 * 60 * 1000})
        exporter.start()
        work(range(100, 200))
    expect([prometheus], 200)
    assert prometheus.value("count(dsh_requests_total)") == 11


def test_clients_that_read_nothing_of_a_large_answer_leave_memory_bounded(lab):
    clients, mib = 120, 1 << 20
    # Long labels make the answer large with few series, which a debug build renders sooner.
    labels = ", ".join(f"label_{number} = '{'x' * 120}'" for number in range(10))
    config = lab.folder / "config.toml"
    config.write_text(f"[[store]]\npath = '{lab.store}'\nlabels = {{ {labels} }}")
    for number in range(50):
        Session(lab.store, project=f"project-{number}").request()
    exporter = lab.exporter("--config", config, "--count-from=all")
    assert exporter.total("dsh_requests_total") == 50
    assert len(exporter.metrics()) * clients > 400 * mib

    def peak_memory():
        status = pathlib.Path(f"/proc/{exporter.child.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024

    before = peak_memory()
    host, port = exporter.address.split(":")
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection((host, port), PATIENCE)) for _ in range(clients)]
        for connection in connections:
            connection.sendall(f"GET /metrics HTTP/1.1\r\nHost: {exporter.address}\r\n\r\n".encode())
        for connection in connections:
            assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        assert exporter.total("dsh_requests_total") == 50
        assert peak_memory() - before < 250 * mib


def diverge(homes, ages):
    """Two copies of a session that share 5 requests, and then make 20 and 30. Each of the three has an age."""
    early = Session(homes / "early/sessions", age=ages[0]).request(5)
    late = copy.copy(early)
    late.path = homes / "late" / early.path.relative_to(homes / "early")
    shutil.copytree(early.path.parent, late.path.parent)
    early.age, late.age = ages[1:]
    early.request(20)
    late.request(30)


def test_each_branch_counts_once_before_and_after_the_first_serve(lab):
    homes = lab.folder / "homes"
    diverge(homes, ages=(5 * HOUR, 4 * HOUR, HOUR))
    prometheus = lab.prometheus(out_of_order="1y")
    push = ["--remote-write.url", prometheus.write_url]
    backfill = [EXPORTER, "backfill", "--store", homes / "*", "--state-dir", lab.state, *push]
    run(*backfill, env=clean_environment())
    Session(homes / "early/sessions").request(2)

    exporter = lab.exporter(*push, "--push.interval=1s", store=homes / "*")
    wait_for(lambda: exporter.total("dsh_exporter_ready"))
    diverge(homes, ages=(0, -HOUR, -4 * HOUR))
    expect([prometheus], 55)
    run(*backfill, env=clean_environment())
    wait_for(lambda: growth(prometheus, where='origin="backfill"') == 57)


def test_a_state_that_was_created_while_the_clock_was_ahead_counts_once_it_is_right(lab):
    exporter = lab.exporter(FAST)
    wait_for(lambda: exporter.total("dsh_exporter_ready"))
    exporter.stop()
    with contextlib.closing(sqlite3.connect(lab.state / "state.db")) as database, database:
        for table, column in [
            ("meta", "count_from"),
            ("meta", "created"),
            ("meta", "last_look"),
            ("roots", "count_from"),
        ]:
            database.execute(f"UPDATE {table} SET {column} = {column} + ?", [8 * HOUR * 1000])
    prometheus = lab.prometheus(scrape=[exporter.start()])
    wait_for(lambda: prometheus.value("dsh_exporter_ready"))
    Session(lab.store).request(5)
    expect([prometheus], 5)


def test_the_requests_that_a_gateway_acknowledged_arrive_after_a_kill(lab):
    token, tokens, port = "0123456789abcdef", lab.path("tokens"), free_port()
    tokens.write_text(token)
    gateway = lab.exporter(FAST, "--ingest.token-file", tokens, port=port)
    batch = Session(lab.folder / "sender").request(20).path.read_bytes()
    assert gateway.post("/ingest", batch, Authorization=f"Bearer {token}") == 200
    gateway.stop(signal.SIGKILL)
    prometheus = lab.prometheus(scrape=[gateway.start()])
    expect([prometheus], 20)
    assert len(bars(prometheus)) == 20


def test_a_released_state_goes_on_where_a_server_has_its_samples(lab):
    release = shutil.copytree(ROOT / "tests/released/635ab82", lab.folder / "release")
    # The release knew its database by the file's time of birth, so this is an upgrade in place.
    born = run("stat", "--format=%.9W", release / "state/state.db").strip().replace(".", "")
    with contextlib.closing(sqlite3.connect(release / "state/state.db")) as database, database:
        database.execute("UPDATE meta SET born = ?", [int(born)])

    # A file server stands in for the release. No scraper had seen the three requests of the project `recent`.
    seen = [line for line in (release / "totals.txt").read_text().splitlines() if 'project="recent"' not in line]
    (release / "metrics").write_text("\n".join(seen) + "\n")
    port = free_port()
    stand_in = lab.start(Process, [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", release, port])
    job = {"job_name": "dsh-exporter", "scrape_interval": "1s", "fallback_scrape_protocol": "PrometheusText0.0.4"}
    prometheus = lab.prometheus(scrape_configs=[{**job, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}])
    before = wait_for(lambda: prometheus.value("sum(dsh_requests_total)"))
    stand_in.stop()

    Session(release / "home/sessions").request(2)
    command = [EXPORTER, "serve", FAST, "--config", release / "config.toml", "--state-dir", release / "state"]
    lab.start(Process, [*command, "--web.listen-address", f"127.0.0.1:{port}"])
    expect([prometheus], 5)
    assert prometheus.value("sum(dsh_requests_total)") == before + 5
    assert prometheus.value("sum(resets(dsh_usage_tokens_total[1h]))") == 0
