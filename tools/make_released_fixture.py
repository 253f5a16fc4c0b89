#!/usr/bin/env python3
"""Record what a released binary writes and documents, as a fixture for tests/released.

The fixture's folder must hold a config.toml. Everything else in it is replaced.
"""

import argparse
import copy
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

COUNT_FROM = "2026-09-02T00:00:00Z"
COMMANDS = ["", "serve", "scan", "show", "backfill", "dashboards", "metrics", "completions"]
BREAKDOWNS = ["tool", "producer", "model", "project", "day"]
SCANS = ["", "--requests", *(f"--by={by}" for by in BREAKDOWNS)]

# A valid value for each placeholder in the help. Any other placeholder is a path or a name.
EXAMPLES = {
    "ADDR": [":9465", "127.0.0.1:9465"],
    "BOOL": ["true", "false"],
    "BY": BREAKDOWNS,
    "DURATION": ["200ms", "15s"],
    "LEVEL": ["error", "warn", "info", "debug"],
    "LIST": ["metrics", "traces,logs"],
    "N": ["1"],
    "PROTOCOL": ["http/protobuf", "grpc"],
    "SEQ": ["1"],
    "SIZE": ["64KiB", "64MiB", "2GiB"],
    "TIME": ["36h", "7d", "2026-09-14", "2026-09-14T08:00+08:00"],
    "URL": ["http://127.0.0.1:9090/api/v1/write"],
}


def millis(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp() * 1000)


def content(characters: int) -> list[Json]:
    return [{"type": "text", "text": "x" * characters}]


class Log:
    """A session log under construction. Each event happens 100 ms after the one before."""

    def __init__(self, name: str, created_at: int, cwd: str, version: int = 4, **header: object) -> None:
        self.header: Json = {"type": "session", "version": version, "id": name, "createdAt": created_at, "cwd": cwd}
        self.header.update(header)
        self.version = version
        self.events: list[Json] = []
        self.time = created_at
        self.turn = 0
        self.step = 0

    def event(self, kind: str, **data: object) -> int:
        self.time += 100
        self.events.append({"type": kind, "seq": len(self.events), "time": self.time, "data": data})
        return len(self.events) - 1

    def message(self, kind: str, replaces: tuple[int, int] | None = None, **data: object) -> int:
        seq = self.event(kind, **data)
        keys = ("start", "end") if self.version == 0 else ("startSeq", "endSeq")
        replace = replaces and {"op": "replace", **dict(zip(keys, replaces, strict=True))}
        self.events[seq]["surfaceOp"] = replace or "append"
        return seq

    def say(self, producer: str, characters: int, replaces: tuple[int, int] | None = None, **source: str) -> int:
        return self.message("user/message", replaces, content=content(characters), source={"kind": producer, **source})

    def route(self, provider: str, model: str) -> None:
        tools = [{"name": name, "description": "A tool."} for name in ["read", "bash", "subagent"]]
        header: Json = {"config": {"provider": provider, "model": model}, "tools": tools}
        if self.version == 0:
            header["system"] = "x" * 200
        self.event("request/header", header=header)
        self.event("request/context", provider=provider, model=model, contextWindow=100_000)

    def ask(self) -> int:
        self.turn += 1
        self.step = 0
        self.event("turn/start", turn=self.turn)
        if self.turn == 1:
            if self.version > 0:
                self.message("system/message", message={"content": content(200)})
            self.route("acme", "large")
        return self.say("user", 40)

    def request(self, uncached: int, cached: int, fails_first: bool = False) -> None:
        self.step += 1
        step = {"turn": self.turn, "step": self.step}
        self.event("step/start", **step)
        if fails_first:
            failure = {"code": "RATE_LIMIT"}
            finish = {"type": "finish", "reason": {"kind": "error", "failure": failure}}
            self.event("assistant/attempt", **step, stream=[{"type": "chunk", "time": self.time, "chunk": finish}])
            self.event("llm/retry", **step, retry=1, failure=failure)
            self.event("llm/retry-started", **step, retry=1)
        first_token = {"type": "chunk", "time": self.time + 40, "chunk": {"type": "text-delta", "text": "x"}}
        usage = {"inputTokens": uncached, "cacheReadTokens": cached, "cacheWriteTokens": 5}
        usage |= {"outputTokens": 20, "reasoningTokens": 8}
        message = {"content": content(48), "source": {"kind": "model"}}
        self.message("assistant/message", None, **step, message=message, usage=usage, stream=[first_token])
        self.event("step/end", **step)

    def call(self, tool: str) -> None:
        self.event("tool/call", turn=self.turn, step=self.step, callId="call", name=tool)

    def result(self, characters: int, failed: bool = False, replaces: tuple[int, int] | None = None) -> int:
        message: Json = {"content": content(characters), "isError": failed}
        if self.version < 4:
            message = {"content": [{"type": "tool-result", "toolCallId": "call", **message}]}
        message["source"] = {"kind": "tool", "callId": "call"}
        return self.message("tool/result", replaces, turn=self.turn, step=self.step, message=message)

    def end_turn(self) -> None:
        self.event("turn/end", turn=self.turn, reason={"kind": "completed"})

    def work(self, requests: int) -> "Log":
        """Add a turn in which each request is followed by a tool call."""
        self.ask()
        for number in range(requests):
            self.request(120, 120 * number)
            self.call("read")
            self.result(300)
        self.end_turn()
        return self

    def fork(self, name: str) -> "Log":
        fork = copy.deepcopy(self)
        fork.time += 1000
        fork.header.update(id=name, createdAt=fork.time, parentSession=self.header["id"], isSeeded=True)
        fork.event("session/end-seed", inherited=True)
        return fork

    def subagent(self, name: str) -> "Log":
        """Launch a subagent from a tool call, which stays open."""
        self.call("subagent")
        child = Log(name, self.time + 1, self.header["cwd"], origin="subagent", parentSession=self.header["id"])
        self.event("subagent/catalog", childId=name, childCreatedAt=child.time)
        self.time = child.work(2).time
        return child

    def write(self, home: Path) -> Path:
        stem = "session" if self.version == 0 else f"session.v{self.version}"
        folder: Path = home / "sessions" / Path(self.header["cwd"]).name / self.header["id"]
        folder.mkdir(parents=True)
        draft = folder / "draft.tmp"
        draft.write_text(
            "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in [self.header, *self.events])
        )
        # The tests give their copy the same time, since the state's record of a finished log depends on it.
        os.utime(draft, ns=(self.events[-1]["time"] * 1_000_000,) * 2)
        return draft.rename(folder / f"{stem}.jsonl")


def eventful_session() -> Log:
    """A session with every kind of event that the release counts."""
    log = Log("eventful", millis("2026-09-03T10:00:00Z"), "/srv/shop")
    question = log.ask()
    log.say("skill-invocation", 120, form="instructions", name="release-notes")
    log.request(3000, 0, fails_first=True)
    log.call("bash")
    result = log.result(800, failed=True)
    log.request(200, 3000)
    log.event("compaction/prune")
    pruned = log.result(80, failed=True, replaces=(result, result))
    log.request(3100, 0)
    log.event("compaction/preparation/planned", preparationId="p", plan={"strategy": "direct"})
    summary_call = {"provider": "acme", "model": "small", "usage": {"inputTokens": 900, "outputTokens": 60}}
    log.event("compaction/preparation/call", preparationId="p", call=summary_call)
    log.event("compaction/preparation/ready", preparationId="p")
    log.event("compaction/start", turn=log.turn)
    log.event("compaction/summary", **summary_call)
    log.say("compact-checkpoint", 60, replaces=(question, pruned))
    log.event("compaction/end", turn=log.turn)
    log.route("lab", "in-house")
    log.request(50, 0)
    log.end_turn()
    question = log.ask()
    edit = log.say("user", 8, replaces=(question, question))
    log.event("context/rewrite", mode="patch", replacementSeq=edit)
    log.event("todo/write", todos=[{"status": "pending"}, {"status": "completed"}])
    snapshot = {"schemaVersion": 1, "graphId": "g", "status": "active", "revision": 1, "closed": False}
    snapshot |= {"work": [{"status": "executing"}], "omitted": {"work": 1, "records": 0, "inputs": 0}}
    log.event("graph/change", graphId="g", revision=1, snapshot={**snapshot, "pendingWake": False})
    log.route("deepseek-official", "deepseek-v4-flash")
    log.request(400, 0)
    log.end_turn()
    return log


def old_logs() -> Iterator[Log]:
    """The logs that the fixture keeps."""
    yield Log("backfilled-first", millis("2026-08-29T10:00:00Z"), "/srv/shop").work(3)
    yield Log("backfilled-second", millis("2026-08-31T10:00:00Z"), "/srv/shop").work(2)

    eventful = eventful_session()
    yield eventful
    yield eventful.fork("fork").work(1)
    yield Log("format-0", millis("2026-09-03T11:00:00Z"), "/builds/17", version=0).work(4)
    yield Log("format-3", millis("2026-09-03T12:00:00Z"), "/builds/18", version=3).work(2)

    abandoned = Log("abandoned-compaction", millis("2026-09-03T13:00:00Z"), "/srv/shop").work(1)
    abandoned.event("compaction/start", turn=None)
    yield abandoned

    parent = Log("parent", millis("2026-09-04T10:00:00Z"), "/srv/blog")
    parent.ask()
    parent.request(150, 0)
    yield parent.subagent("finished-subagent")
    parent.result(100)
    parent.request(60, 150)
    yield parent.subagent("waiting-subagent")
    yield parent


class Receiver(BaseHTTPRequestHandler):
    """Accepts what is sent to /accept, and is unavailable at every other path."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204 if self.path == "/accept" else 503)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def wait_for(attempt: Callable[[], str | None]) -> str:
    for _ in range(600):
        if value := attempt():
            return value
        time.sleep(0.1)
    raise TimeoutError("the exporter did not get there within a minute")


def read_metrics(url: str) -> str:
    """Read the metrics as curl, which the exporter does not take for a scraper, so that all stays unseen."""
    request = urllib.request.Request(f"{url}/metrics", headers={"User-Agent": "curl/8", "Accept": "*/*"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return str(response.read().decode())


def totals_in(scrape: str) -> str:
    names = "|".join(re.findall(r"^# TYPE (dsh_\w+) (?:counter|histogram)$", scrape, re.MULTILINE))
    return "".join(sorted(re.findall(rf"^(?:{names})(?:_bucket|_sum|_count)?[{{ ].*\n", scrape, re.MULTILINE)))


def field_types(value: object, pointer: str = "") -> Iterator[tuple[str, str]]:
    """The JSON pointer and type of each field that has a value. An array stands for its first element."""
    if isinstance(value, dict):
        for key, field in value.items():
            yield from field_types(field, f"{pointer}/{key}")
    elif isinstance(value, list):
        yield from field_types(value[0] if value else None, f"{pointer}/0")
    elif value is not None:
        yield pointer, {bool: "boolean", str: "string"}.get(type(value), "number")


class Release:
    """The released binary, at work in a temporary folder."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary
        self.folder = folder
        self.config = f"--config={folder / 'config.toml'}"
        self.state = f"--state-dir={folder / 'state'}"

    def run(self, *arguments: str) -> str:
        command = [str(self.binary), *filter(None, arguments)]
        return subprocess.run(command, env={}, check=True, text=True, stdout=subprocess.PIPE).stdout

    def serve(self, unavailable: str) -> str:
        """Count the old logs and one new log while pushes fail, and stop cleanly. Return the totals."""
        command = [str(self.binary), self.config, self.state, f"--count-from={COUNT_FROM}"]
        command += ["--web.listen-address=127.0.0.1:0", f"--remote-write.url={unavailable}"]
        command += [f"--otlp.endpoint={unavailable}"]
        messages = self.folder / "serve.log"
        with messages.open("w") as stderr, subprocess.Popen(command, env={}, stderr=stderr) as exporter:
            try:
                url = wait_for(lambda: "".join(re.findall(r"listens on (\S+)\n", messages.read_text())))
                wait_for(lambda: "".join(re.findall("dsh_exporter_ready 1", read_metrics(url))))
                # The fixture leaves this log out, so that only the state knows of its requests.
                recent = Log("recent", int(time.time() * 1000) - 5000, "/srv/recent").work(3)
                path = recent.write(self.folder / "home")
                wait_for(lambda: "".join(re.findall(r'dsh_requests_total\{.*"recent".* 3\n', read_metrics(url))))
                totals = totals_in(read_metrics(url))
            finally:
                exporter.terminate()
        shutil.rmtree(path.parent.parent)
        return totals

    def backfill(self, url: str) -> str:
        """Send the time before the state's start. Return the samples of the counter of requests."""
        samples = self.folder / "past.txt"
        self.run("backfill", self.config, self.state, f"--remote-write.url={url}", f"--openmetrics={samples}")
        return "".join(line for line in samples.read_text().splitlines(True) if line.startswith("dsh_requests_total"))

    def options(self, command: str) -> Iterator[Json]:
        for entry in re.split(r"\n(?= +(?:-\w, )?(?:--[\w.-]+(?: <|\[=|\n|  )|<[A-Z]+>))", self.run("help", command)):
            head = re.match(r" +(?:-\w, )?(--[\w.-]+|<[A-Z]+>)(?:(?: |\[=)<(\w+)>)?", entry)
            variable = re.search(r"\[env:\s+(\w+)", entry)
            if head and variable:
                values = EXAMPLES.get(head[2], ["text"]) if head[2] else []
                yield {"command": command, "option": head[1], "variable": variable[1], "values": values}

    def metrics(self) -> Iterator[Json]:
        for section in self.run("metrics").split("\n## "):
            shared = "".join(re.findall(r"^Labelled .*", section, re.MULTILINE))
            for name, kind, own in re.findall(r"^\| `(\w+)`<br>(\w+)(.*?) \|", section, re.MULTILINE):
                yield {"metric": name, "kind": kind, "labels": re.findall(r"`(\w+)`", shared + own)}

    def fields(self, flag: str) -> Iterator[Json]:
        rows = [json.loads(line) for line in self.run("scan", "--json", self.config, flag).splitlines()]
        for pointer, kind in sorted({field for row in rows for field in field_types(row)}):
            yield {"flag": flag, "field": pointer, "type": kind}


def write_lines(path: Path, rows: list[Json]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def record(release: Release, fixture: Path) -> None:
    shutil.copy(fixture / "config.toml", release.folder)
    for log in old_logs():
        log.write(release.folder / "home")
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        (fixture / "totals.txt").write_text(release.serve(f"{url}/unavailable"))
        (fixture / "backfilled.txt").write_text(release.backfill(f"{url}/accept"))
        server.shutdown()

    for name in ["home", "state"]:
        shutil.rmtree(fixture / name, ignore_errors=True)
        # After a clean stop, the journal and the lock are empty.
        shutil.copytree(release.folder / name, fixture / name, ignore=shutil.ignore_patterns("state.db-*", "lock"))
    write_lines(fixture / "options.jsonl", [row for command in COMMANDS for row in release.options(command)])
    write_lines(fixture / "metrics.jsonl", list(release.metrics()))
    write_lines(fixture / "fields.jsonl", [row for flag in SCANS for row in release.fields(flag)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the released dsh-exporter")
    parser.add_argument("fixture", type=Path, help="a folder such as tests/released/635ab82")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        record(Release(arguments.binary.resolve(), Path(folder)), arguments.fixture)


if __name__ == "__main__":
    main()
