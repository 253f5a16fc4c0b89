"""Times the exporter through each interface, on stores from a fresh seed.

    cargo build --release --bins --examples && python3 benches/interfaces.py WORKDIR [PART...]

WORKDIR keeps the stores, about 3 GB, for the next run. Needs `pip install zstandard` and GNU time.
"""

import io
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import zstandard
from rig import BINARY, Cost, Exporter, LiveSession, make_store, median_of_three, once, series, total

SEED = random.SystemRandom().randrange(1 << 32)


def sessions(work: Path, count: int, requests: int) -> Path:
    return make_store(work / f"{count}x{requests}", SEED, "--sessions", str(count), "--requests", str(requests))


def reframed(work: Path, source: Path, name: str, frames: Callable[[bytes], list[bytes]]) -> Path:
    """The same logs, cut into other frames."""
    target = work / f"{source.name}-{name}"
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    for log in [] if target.exists() else source.glob("*/*/*.zstd"):
        text = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(log.read_bytes()), read_across_frames=True).read()
        copy = target / log.relative_to(source)
        copy.parent.mkdir(parents=True)
        copy.write_bytes(b"".join(map(compressor.compress, frames(text))))
    return target


def cold_start(store: Path) -> Cost:
    with tempfile.TemporaryDirectory() as state, Exporter([store], Path(state), "--count-from", "all") as exporter:
        return exporter.start


def reading(work: Path) -> None:
    """`scan` beside a cold start of `serve` that counts everything."""
    long = sessions(work, 40, 500)
    stores = {
        "10 sessions of 50 requests": sessions(work, 10, 50),
        "40 sessions of 500": long,
        "400 sessions of 500": sessions(work, 400, 500),
        "40 of 500, a frame for each line": reframed(work, long, "lines", lambda text: text.splitlines(True)),
        "40 of 500, each one frame": reframed(work, long, "whole", lambda text: [text]),
        "48 hours of Chinese": make_store(work / "chinese", SEED, "--chinese-hours", "48"),
        "1 session of 15,000": sessions(work, 1, 15_000),
        "1 session of 150,000": sessions(work, 1, 150_000),
        "10,000 sessions of 3": sessions(work, 10_000, 3),
        "100,000 sessions of 3": sessions(work, 100_000, 3),
    }
    for name, store in stores.items():
        scan = median_of_three(partial(once, BINARY, "scan", "--json", "--store", store))
        cold = median_of_three(partial(cold_start, store))
        print(f"{name}: scan {scan}; cold start {cold}; {cold.cpu / scan.cpu:.2f}x")


def stored(work: Path) -> None:
    """What stored sessions cost an exporter that has 50 active ones."""
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            stores, state = [sessions(work, count, 3), Path(folder, "live")], Path(folder, "state")
            for number in range(50):
                LiveSession(stores[1], f"live-{number}")
            with Exporter(stores, state, "--count-from", "all") as exporter:
                cold, after_cold = exporter.start, idle(exporter)
            with Exporter(stores, state) as exporter:
                warm, after_warm, scrape = exporter.start, idle(exporter), exporter.timed_scrape()
        print(f"{count:,} stored: cold {cold}; warm {warm}; warm/cold {warm.wall / cold.wall:.2f}")
        print(f"  idle after cold: {after_cold}; after warm: {after_warm}; scrape: {scrape}")


def idle(exporter: Exporter, seconds: int = 30) -> str:
    time.sleep(5)
    before = exporter.cpu()
    time.sleep(seconds)
    return f"{100 * (exporter.cpu() - before) / seconds:.2f}% of a core, {exporter.megabytes():.0f} MB"


def scraping(_: Path) -> None:
    """A scrape, with one recent request in each active session."""
    for count in (10, 100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                LiveSession(Path(folder, "live"), f"live-{number}")
            with Exporter([Path(folder, "live")], Path(folder, "state"), "--count-from", "all") as exporter:
                print(f"{count} active: {exporter.timed_scrape()}, {exporter.megabytes():.0f} MB")


def latency(_: Path) -> None:
    """From an append to the scrape that shows it, with ten sessions taking turns."""
    with tempfile.TemporaryDirectory() as folder:
        live = [LiveSession(Path(folder, "live"), f"live-{number}") for number in range(10)]
        with Exporter([Path(folder, "live")], Path(folder, "state"), "--count-from", "all") as exporter:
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
        with Exporter([store], Path(folder, "state"), "--count-from", "all") as exporter:
            for batch in range(1, 201):
                for number in range(500):
                    LiveSession(store, f"run-{batch}-{number}", f"ci-{batch}", age=15 * 60 - 3)
                while total(scrape := exporter.get(), "dsh_sessions_started_total") < 500 * batch:
                    time.sleep(0.2)
                shutil.rmtree(store / f"ci-{batch}")
                if batch % 40 == 0:
                    usage = f"{exporter.megabytes():.0f} MB, {exporter.descriptors()} descriptors"
                    print(f"after {500 * batch:,} sessions: {usage}, {series(scrape):,} series")


PARTS = {part.__name__: part for part in (reading, stored, scraping, latency, soak)}


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= PARTS.keys():
        sys.exit(f"{__doc__}\nParts: {', '.join(PARTS)}")
    work = Path(sys.argv[1])
    work.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or PARTS:
        print(f"\n## {name}: {PARTS[name].__doc__}", flush=True)
        PARTS[name](work)


if __name__ == "__main__":
    main()
