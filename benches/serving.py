"""What a running `serve` costs, and how soon it shows a change."""

import random
import shutil
import tempfile
import time
from pathlib import Path

from rig import Exporter, LiveSession, growth, series, total
from stores import sessions


def stored(work: Path) -> None:
    """What stored sessions cost an exporter that has 50 active ones."""
    rows = []
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            stores, state = [sessions(work, count, 3), Path(folder, "live")], Path(folder, "state")
            for number in range(50):
                LiveSession(stores[1], f"live-{number}")
            with Exporter(stores, state) as exporter:
                cold, after_cold = exporter.start, idle(exporter)
            with Exporter(stores, state) as exporter:
                warm, after_warm, scrape = exporter.start, idle(exporter), exporter.timed_scrape()[1]
        print(f"{count:,} stored: cold {cold}; warm {warm}; warm/cold {warm.wall / cold.wall:.2f}")
        print(f"  idle after cold: {after_cold}; after warm: {after_warm}; scrape: {scrape}")
        rows.append({"warm start": warm.wall})
    growth(rows)


def idle(exporter: Exporter, seconds: int = 30) -> str:
    time.sleep(5)
    before = exporter.cpu()
    time.sleep(seconds)
    return f"{100 * (exporter.cpu() - before) / seconds:.2f}% of a core, {exporter.megabytes():.0f} MB"


def scraping(_: Path) -> None:
    """A scrape, with one recent request in each active session."""
    rows = []
    for count in (10, 100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                LiveSession(Path(folder, "live"), f"live-{number}")
            with Exporter([Path(folder, "live")], Path(folder, "state")) as exporter:
                seconds, scrape = exporter.timed_scrape()
                print(f"{count} active: {scrape}, {exporter.megabytes():.0f} MB")
        rows.append({"scrape": seconds})
    growth(rows)


def latency(_: Path) -> None:
    """From an append to the scrape that shows it, with ten sessions taking turns."""
    with tempfile.TemporaryDirectory() as folder:
        live = [LiveSession(Path(folder, "live"), f"live-{number}") for number in range(10)]
        with Exporter([Path(folder, "live")], Path(folder, "state")) as exporter:
            waits: list[float] = []
            for requests in range(11, 511):
                time.sleep(random.uniform(0, 0.05))
                started = time.perf_counter()
                random.choice(live).request()
                while total(exporter.get(), "dsh_requests_total") < requests:
                    pass
                waits.append(1000 * (time.perf_counter() - started))
    waits.sort()
    print(f"append to visible: median {waits[250]:.0f} ms, 99th percentile {waits[495]:.0f} ms")


def soak(_: Path) -> None:
    """100,000 sessions come and go, each batch in a new project. They are dated so as to go idle within seconds."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "live")
        with Exporter([store], Path(folder, "state")) as exporter:
            for batch in range(1, 201):
                for number in range(500):
                    LiveSession(store, f"run-{batch}-{number}", f"ci-{batch}", age=15 * 60 - 3)
                while total(scrape := exporter.get(), "dsh_sessions_started_total") < 500 * batch:
                    time.sleep(0.2)
                shutil.rmtree(store / f"ci-{batch}")
                if batch % 40 == 0:
                    usage = f"{exporter.megabytes():.0f} MB, {exporter.descriptors()} descriptors"
                    print(f"after {500 * batch:,} sessions: {usage}, {series(scrape):,} series")
