"""What each way of pushing costs, into real receivers. Only the exporter's own CPU time is counted."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from reading import scan
from rig import BINARY, Cost, Exporter, growth, in_turns, once, total
from stores import sessions

SUPPORT = Path(__file__).resolve().parents[1] / "tests/backends"

# Prints the URLs of real receivers, and stops them when its input ends.
RECEIVERS = """
import pathlib, sys
from support import Lab
with Lab(pathlib.Path(sys.argv[1])) as lab:
    agent = lab.vmagent(lab.victoria_metrics("-retentionPeriod=100y"))
    collector = lab.otelcol("--set=exporters.debug.verbosity=basic")
    print(agent.url, collector.url, collector.grpc_url, flush=True)
    sys.stdin.read()
"""


@contextmanager
def push_paths() -> Iterator[dict[str, list[str]]]:
    """The flags of each path, while its receiver runs."""
    with tempfile.TemporaryDirectory() as folder:
        command, pipe = [sys.executable, "-c", RECEIVERS, folder], subprocess.PIPE
        with subprocess.Popen(command, cwd=SUPPORT, stdin=pipe, stdout=pipe, text=True) as receivers:
            assert receivers.stdout
            agent, http, grpc = receivers.stdout.readline().split()
            paths = {"remote write": ["--remote-write.url", f"{agent}/api/v1/write"]}
            for signal in ("metrics", "traces", "logs"):
                for protocol, url in [("http/protobuf", http), ("grpc", grpc)]:
                    flags = ["--otlp.endpoint", url, "--otlp.protocol", protocol, "--otlp.signals", signal]
                    paths[f"{signal} by {protocol}"] = flags
            try:
                yield paths
            finally:
                receivers.communicate()


def backfilled(store: Path, flags: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as state:
        return once(BINARY, "backfill", "--store", store, "--state-dir", state, *flags)


def drained(store: Path, flags: list[str]) -> Cost:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as state, Exporter([store], Path(state), *flags) as exporter:
        while total(scrape := exporter.get(), "dsh_exporter_push_backlog_bytes") > 0:
            time.sleep(0.5)
        if total(scrape, "dsh_exporter_push_dropped_total") > 0:
            raise RuntimeError("items were dropped")
        return Cost(exporter.cpu(), time.perf_counter() - started, exporter.megabytes("VmHWM"))


def compare(work: Path, paths: dict[str, list[str]], send: Callable[[Path, list[str]], Cost]) -> None:
    rows = []
    for count in (40, 400):
        store = sessions(work, count, 500)
        scanned, *costs = in_turns(partial(scan, store), *(partial(send, store, flags) for flags in paths.values()))
        by_path = dict(zip(paths, costs, strict=True))
        for name, cost in by_path.items():
            print(f"{count} sessions of 500, {name}: {cost}; {cost.cpu / scanned.cpu:.2f}x", flush=True)
        rows.append({name: cost.cpu for name, cost in by_path.items()})
    growth(rows)


def backfill(work: Path) -> None:
    """`backfill` on each path, against `scan`."""
    with push_paths() as paths, tempfile.TemporaryDirectory() as folder:
        compare(work, {**paths, "OpenMetrics": ["--openmetrics", f"{folder}/past.txt"]}, backfilled)


def pushing(work: Path) -> None:
    """`serve` on each path, from a cold start until its outbox is empty, against `scan`."""
    with push_paths() as paths:
        compare(work, paths, drained)
