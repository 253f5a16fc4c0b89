"""How long the page takes to draw, in Chromium."""

import http.client
import json
import os
import shutil
import statistics
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import zstandard
from playwright.sync_api import Browser, sync_playwright
from rig import Exporter, growth

RECORDING = Path(__file__).resolve().parents[1] / "tests/recordings/v4/todo/sessions"
LONG_SESSION = f"session-{uuid.UUID(int=0)}"
COMPACT_EVERY = 900

# Resolves, once a frame with the selector's element has been painted, to the milliseconds since navigation began.
DRAWN = """selector => new Promise(resolve => {
    const look = () => document.querySelector(selector)
        ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""


def frame(*lines: object) -> bytes:
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    return zstandard.ZstdCompressor(write_checksum=True).compress(text.encode())


def write_log(store: Path, name: str, project: str, events: bytes) -> None:
    path = store / project / name / "session.v4.jsonl.zstd"
    path.parent.mkdir(parents=True)
    header = {"type": "session", "version": 4, "id": name, "createdAt": 1, "cwd": f"/srv/{project}"}
    path.write_bytes(frame(header) + events)
    os.utime(path, (time.time() - 86400,) * 2)


def write_copies(store: Path, count: int) -> None:
    """Sessions with the events of one that the real harness recorded."""
    after_header = zstandard.ZstdDecompressor().decompressobj()
    after_header.decompress(next(RECORDING.rglob("*.zstd")).read_bytes())
    for index in range(count):
        write_log(store, f"session-{uuid.uuid4()}", f"project-{index % 40}", after_header.unused_data)


def write_long_session(store: Path, requests: int) -> None:
    events: list[dict[str, object]] = []

    def add(kind: str, data: object, **more: object) -> int:
        events.append({"type": kind, "seq": len(events), "time": 1790000000000 + len(events), "data": data, **more})
        return len(events) - 1

    def message(size: int, **source: str) -> dict[str, object]:
        return {"content": [{"type": "text", "text": os.urandom(size // 2).hex()}], "source": source}

    add("request/header", {"header": {"config": {"provider": "deepseek-official", "model": "deepseek-flash"}}})
    add("request/context", {"contextWindow": 1_000_000})
    first = last = add("user/message", message(400, kind="user"), surfaceOp="append")
    for index in range(requests):
        step, age = {"turn": index // 20 + 1, "step": index % 20 + 1}, index % COMPACT_EVERY
        if index and not age:
            add("compaction/summary", {})
            replace = {"op": "replace", "startSeq": first, "endSeq": last}
            first = add("user/message", message(8000, kind="compact-checkpoint"), surfaceOp=replace)
        usage = {"inputTokens": 2500, "cacheReadTokens": age * 850, "outputTokens": 200}
        add("step/start", step)
        add("assistant/message", {**step, "message": message(800, kind="model"), "usage": usage}, surfaceOp="append")
        add("tool/call", {**step, "callId": "c", "name": "bash"})
        last = add("tool/result", {**step, "message": message(2400, kind="tool", callId="c")}, surfaceOp="append")
        add("step/end", step)
    write_log(store, LONG_SESSION, "long", b"".join(frame(*events[at : at + 5]) for at in range(0, len(events), 5)))


def scrapes_during(address: str, work: Callable[[], object]) -> list[float]:
    """The milliseconds that each scrape took, one after the other, while `work` ran."""
    times: list[float] = []
    done = threading.Event()

    def scrape() -> None:
        connection = http.client.HTTPConnection(address)
        while not done.wait(0.02):
            started = time.perf_counter()
            connection.request("GET", "/metrics")
            connection.getresponse().read()
            times.append(1000 * (time.perf_counter() - started))

    scraper = threading.Thread(target=scrape)
    scraper.start()
    try:
        work()
    finally:
        done.set()
        scraper.join()
    return times


def cpu_ms(browser: Browser, exporter: int) -> tuple[float, float]:
    """The CPU time of the exporter and of the browser so far. It means more than the clock on a busy machine."""
    user, system = Path(f"/proc/{exporter}/stat").read_text().split()[13:15]
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return 1000 * (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), 1000 * sum(p["cpuTime"] for p in processes)


def measure(sessions: int, requests: int) -> dict[str, float]:
    """Returns the median milliseconds of each visit."""
    draws: dict[str, list[tuple[float, float, float]]] = {}
    scrapes: dict[str, list[float]] = {"nobody looks": [], "the page is opened": []}

    def open_everything(browser: Browser, address: str, exporter: int) -> None:
        tab = browser.new_page(viewport={"width": 1400, "height": 900})
        tab.goto(f"http://{address}/-/healthy")

        def visit(path: str, goals: dict[str, str]) -> None:
            before = cpu_ms(browser, exporter)
            tab.goto(f"http://{address}{path}", wait_until="commit")
            for name, selector in goals.items():
                elapsed, after = tab.evaluate(DRAWN, selector), cpu_ms(browser, exporter)
                draws.setdefault(name, []).append((elapsed, after[0] - before[0], after[1] - before[1]))

        session = f"main:has(.chart[aria-valuemax='{requests}']) #messages td"
        whole_list = "main:has(.notes:empty) #sessions td"
        visit(f"/session/{LONG_SESSION}", {"session, first visit": session})
        visit(f"/session/{LONG_SESSION}", {"session, later visit": session})
        visit("/", {"list, first visit: newest rows": "#sessions td", "list, first visit: all": whole_list})
        visit("/", {"list, later visit: all": whole_list})
        assert tab.inner_text(".tile .value") == f"{sessions:,}"
        tab.close()

    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        write_copies(folder / "sessions", sessions - 1)
        write_long_session(folder / "sessions", requests)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(3):
            # A new exporter each time, so that the page's caches are empty.
            with Exporter([folder / "sessions"], folder / "state") as running:
                address, exporter = f"127.0.0.1:{running.port}", running.child.pid
                scrapes["nobody looks"] += scrapes_during(address, lambda: time.sleep(2))
                scrapes["the page is opened"] += scrapes_during(
                    address, partial(open_everything, browser, address, exporter)
                )

    print(f"{sessions} sessions, one of {requests} requests; load average {os.getloadavg()[0]:.1f}")
    for title, runs in draws.items():
        clock, exporter_cpu, browser_cpu = map(statistics.median, zip(*runs, strict=True))
        print(f"{title:34} median {clock:6.0f} ms; CPU: exporter {exporter_cpu:.0f} ms, browser {browser_cpu:.0f} ms")
    idle = statistics.median(scrapes["nobody looks"])
    for title, times in scrapes.items():
        median = statistics.median(times)
        print(f"{'scrape, ' + title:34} median {median:6.1f} ms ({median / idle:.2f}x), longest {max(times):.1f}")
    return {title: statistics.median(run[0] for run in runs) for title, runs in draws.items()}


def page(_: Path) -> None:
    """A long session and a long list, and what opening them does to a scrape."""
    growth([measure(1000, 500), measure(10_000, 5000)])
