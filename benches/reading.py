"""The commands that read stored logs."""

import tempfile
from functools import partial
from pathlib import Path

from rig import BINARY, Cost, Exporter, Word, growth, in_turns, once
from stores import chinese, reframed, sessions


def scan(store: Path) -> Cost:
    return once(BINARY, "scan", "--json", "--store", store)


def cold_start(store: Path, *flags: Word) -> Cost:
    with tempfile.TemporaryDirectory() as state, Exporter([store], Path(state), *flags) as exporter:
        return exporter.start


def reading(work: Path) -> None:
    """`scan` beside a cold start of `serve` that counts everything."""
    long = sessions(work, 40, 500)
    families = [
        {"10 sessions of 50 requests": sessions(work, 10, 50)},
        {"40 sessions of 500": long, "400 sessions of 500": sessions(work, 400, 500)},
        {"40 of 500, a frame for each line": reframed(long, "lines", lambda text: text.splitlines(True))},
        {"40 of 500, each one frame": reframed(long, "whole", lambda text: [text])},
        {"48 hours of Chinese": chinese(work, 48)},
        {f"1 session of {requests:,}": sessions(work, 1, requests) for requests in (15_000, 150_000)},
        {f"{count:,} sessions of 3": sessions(work, count, 3) for count in (10_000, 100_000)},
    ]
    for family in families:
        rows = []
        for name, store in family.items():
            scanned, cold = in_turns(partial(scan, store), partial(cold_start, store))
            print(f"{name}: scan {scanned}; cold start {cold}; {cold.cpu / scanned.cpu:.2f}x", flush=True)
            rows.append({"scan": scanned.cpu, "cold start": cold.cpu})
        growth(rows)


def showing(work: Path) -> None:
    """`show` on one long session, against `scan`."""
    rows = []
    for requests in (15_000, 150_000):
        store = sessions(work, 1, requests)
        show = partial(once, BINARY, "show", "latest", "--store", store)
        scanned, shown, searched = in_turns(partial(scan, store), show, partial(show, "--search", "a stale ledger"))
        print(f"{requests:,} requests: show {shown}, {shown.cpu / scanned.cpu:.2f}x; ", end="")
        print(f"search {searched}, {searched.cpu / scanned.cpu:.2f}x", flush=True)
        rows.append({"show": shown.cpu, "search": searched.cpu})
    growth(rows)
