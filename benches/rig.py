"""Runs the release binary and measures it. Linux only."""

import http.client
import itertools
import json
import os
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

RELEASE = Path(__file__).resolve().parents[1] / "target/release"
BINARY = RELEASE / "dsh-exporter"
Word = str | Path


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu:.2f} s CPU, {self.wall:.2f} s wall, {self.megabytes:.0f} MB"


def once(*command: Word) -> Cost:
    """The cost of a command that must succeed. GNU time keeps this process's memory out of the figure."""
    started = time.perf_counter()
    timed = ["/usr/bin/time", "--format", "%M", *command]
    child = subprocess.Popen(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert child.stderr
    errors = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise RuntimeError(errors)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, int(errors.split()[-1]) / 1024)


def in_turns(*measures: Callable[[], Cost]) -> list[Cost]:
    """The median of three for each. They take turns, so that a machine's slow minute is shared."""
    rounds = [[measure() for measure in measures] for _ in range(3)]
    return [sorted(costs, key=lambda cost: cost.cpu)[1] for costs in zip(*rounds, strict=True)]


def growth(rows: Sequence[Mapping[str, float]]) -> None:
    """Prints how each cost grew from one input to the next, which is ten times as large."""
    for small, large in itertools.pairwise(rows):
        print("  at ten times the input:", ", ".join(f"{name} {large[name] / small[name]:.1f}x" for name in small))


class Exporter:
    """A `serve` that is ready. A new state counts everything, except for a demo's past."""

    def __init__(self, stores: Sequence[Path], state: Path, *flags: Word) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port: int = probe.getsockname()[1]
        places = [word for store in stores for word in ("--store", str(store))]
        command = [BINARY, *places, "--state-dir", state, "--web.listen-address", f"127.0.0.1:{self.port}", *flags]
        command += [] if "--demo" in flags else ["--count-from", "all"]
        started = time.perf_counter()
        self.child = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert self.child.stderr
        if not any("ready: " in line for line in self.child.stderr):
            raise RuntimeError("the exporter ended before it was ready")
        self.start = Cost(self.cpu(), time.perf_counter() - started, self.megabytes("VmHWM"))
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, __: BaseException | None, ___: TracebackType | None) -> None:
        self.child.terminate()
        self.child.wait()

    def cpu(self) -> float:
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str = "VmRSS") -> float:
        return int(Path(f"/proc/{self.child.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.child.pid}/fd"))

    def get(self, path: str = "/metrics") -> bytes:
        self.connection.request("GET", path, headers={"Accept": "text/plain;version=0.0.4"})
        return self.connection.getresponse().read()

    def timed_scrape(self) -> tuple[float, str]:
        """The median's seconds, and a description."""
        times = []
        for _ in range(25):
            started = time.perf_counter()
            body = self.get()
            times.append(time.perf_counter() - started)
        median = statistics.median(times)
        return median, f"{series(body):,} series, {len(body) / 1024:,.0f} KiB, {median * 1000:.1f} ms"


def series(scrape: bytes) -> int:
    return scrape.count(b"\n") - scrape.count(b"\n#") - 1


def total(scrape: bytes, metric: str) -> float:
    starts = (f"{metric}{{".encode(), f"{metric} ".encode())
    return sum(float(line.rsplit(b" ", 1)[1]) for line in scrape.split(b"\n") if line.startswith(starts))


class LiveSession:
    """A plain log that grows by a request at a time. Its events are dated `age` seconds ago."""

    def __init__(self, store: Path, name: str, project: str = "shop", age: float = 0) -> None:
        self.path = store / project / name / "session.v4.jsonl"
        self.seq, self.step, self.age = 0, 0, age
        header = {"type": "session", "version": 4, "id": name, "createdAt": self.now(), "cwd": f"/srv/{project}"}
        config = {"provider": "deepseek-official", "model": "deepseek-flash"}
        self.unwritten = json.dumps(header) + "\n"
        self.add("turn/start", {"turn": 1})
        self.add("request/header", {"header": {"config": config}})
        self.add("request/context", {"contextWindow": 1_000_000})
        self.path.parent.mkdir(parents=True)
        self.request()

    def now(self) -> int:
        return int((time.time() - self.age) * 1000)

    def add(self, kind: str, data: object) -> None:
        self.unwritten += json.dumps({"type": kind, "seq": self.seq, "time": self.now(), "data": data}) + "\n"
        self.seq += 1

    def request(self) -> None:
        self.step += 1
        step = {"turn": 1, "step": self.step}
        message = {"content": [{"type": "text", "text": "word " * 200}], "source": {"kind": "model"}}
        self.add("step/start", step)
        self.add("assistant/message", {**step, "message": message, "usage": {"inputTokens": 300 * self.step}})
        self.add("step/end", step)
        with self.path.open("a") as log:
            log.write(self.unwritten)
        self.unwritten = ""
