"""A gateway under live sessions, each with a request every five seconds over a connection of its own."""

import asyncio
import gzip
import json
import os
import tempfile
import time
import uuid
from pathlib import Path

from rig import Exporter, growth, series, total

SECONDS, PERIOD, EARLIER_REQUESTS, SENDERS = 30, 5.0, 100, 10
TOKEN = "0123456789abcdef"
TOOLS = [{"name": f"tool_{number}", "d": "x" * 900} for number in range(20)]


class Session:
    """Sends what the plugin would: a reply, a tool call and its result for each request."""

    def __init__(self, number: int, port: int) -> None:
        header = {"type": "session", "version": 4, "id": str(uuid.uuid4()), "cwd": f"./project-{number % SENDERS}"}
        self.header = json.dumps({**header, "createdAt": int(time.time() * 1000) - 7_200_000}) + "\n"
        self.port, self.sender, self.seq, self.step, self.lines = port, number % SENDERS, 0, 0, ""
        # The earlier requests are too old to take slots.
        self.age = 7_000_000
        config = {"provider": "deepseek-official", "model": "deepseek-flash"}
        self.add("turn/start", {"turn": 1})
        self.add("request/header", {"header": {"config": config, "tools": TOOLS}})
        self.add("request/context", {"contextWindow": 1_000_000})
        for _ in range(EARLIER_REQUESTS):
            self.request()
        self.age = 0

    def add(self, kind: str, data: object) -> None:
        now = int(time.time() * 1000) - self.age
        self.lines += json.dumps({"type": kind, "seq": self.seq, "time": now, "data": data}) + "\n"
        self.seq += 1

    def request(self) -> None:
        self.step += 1
        step, call = {"turn": 1, "step": self.step}, f"call_{self.step}"
        usage = {"inputTokens": 900, "cacheReadTokens": 900 * self.step, "outputTokens": 150}
        result = {"content": [{"type": "text", "text": "x" * 3000}], "source": {"kind": "tool", "callId": call}}
        self.add("step/start", step)
        self.add(
            "assistant/message", {**step, "message": {"content": [{"type": "text", "text": "x" * 600}]}, "usage": usage}
        )
        self.add("tool/call", {"callId": call, "name": f"tool_{self.step % 5}"})
        self.add("tool/result", {"message": result})
        self.add("step/end", step)

    async def send(self) -> float:
        """Returns how long the acknowledgement took."""
        body, self.lines = gzip.compress((self.header + self.lines).encode(), 1), ""
        started = time.perf_counter()
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        head = (
            f"POST /ingest HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {TOKEN}\r\ndsh-host: d{self.sender}\r\n"
        )
        head += f"content-encoding: gzip\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        writer.write(head.encode() + body)
        answer = await reader.read()
        writer.close()
        if not answer.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(answer)
        return time.perf_counter() - started


async def measure(gateway: Exporter, count: int) -> float:
    """Returns the share of a core that the gateway took."""
    sessions: list[Session] = []
    for first in range(0, count, 10):
        sessions += [Session(number, gateway.port) for number in range(first, first + 10)]
        await asyncio.gather(*(session.send() for session in sessions[first:]))
    waits: list[float] = []
    started, cpu = time.perf_counter(), gateway.cpu()

    async def live(number: int, session: Session) -> None:
        for round_ in range(int(SECONDS / PERIOD)):
            await asyncio.sleep(started + (round_ + number / count) * PERIOD - time.perf_counter())
            session.request()
            waits.append(await session.send())

    async def scrape() -> None:
        for _ in range(int(SECONDS / 15)):
            await asyncio.sleep(14)
            gateway.connection.close()
            await asyncio.to_thread(gateway.get)

    await asyncio.gather(scrape(), *(live(number, session) for number, session in enumerate(sessions)))
    took, body = time.perf_counter() - started, gateway.get()
    share = (gateway.cpu() - cpu) / took
    waits.sort()
    print(f"{count:,} sessions: {100 * share:.0f}% of a core, ", end="")
    print(f"{gateway.megabytes('VmHWM'):.0f} MB at most, {series(body):,} series")
    print(f"acknowledged in {waits[len(waits) // 2] * 1000:.0f} ms, 99 in 100 within ", end="")
    print(f"{waits[len(waits) * 99 // 100] * 1000:.0f} ms")
    print(f"requests counted: {total(body, 'dsh_requests_total'):.0f} of {sum(each.step for each in sessions)}")
    return share


def gateway(_: Path) -> None:
    """Ingest, with the gateway held to one core."""
    rows, cores = [], sorted(os.sched_getaffinity(0))
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "tokens").write_text(TOKEN)
            os.sched_setaffinity(0, cores[:1])
            with Exporter([folder / "none"], folder / "state", "--ingest.token-file", folder / "tokens") as exporter:
                os.sched_setaffinity(0, cores[1:] or cores)
                rows.append({"ingest": asyncio.run(measure(exporter, count))})
    os.sched_setaffinity(0, cores)
    growth(rows)
