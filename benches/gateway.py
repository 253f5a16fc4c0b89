"""A gateway under 5,000 live sessions, each with a request every five seconds over a connection of its own.

cargo build --release && python3 benches/gateway.py [SECONDS]
"""

import asyncio
import gzip
import json
import os
import sys
import tempfile
import time
import uuid
from pathlib import Path

from rig import Exporter, series, total

SESSIONS, PERIOD, EARLIER_REQUESTS, SENDERS = 5000, 5.0, 100, 10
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


async def measure(gateway: Exporter, seconds: float) -> None:
    sessions: list[Session] = []
    for first in range(0, SESSIONS, 10):
        sessions += [Session(number, gateway.port) for number in range(first, first + 10)]
        await asyncio.gather(*(session.send() for session in sessions[first:]))
    waits: list[float] = []
    started, cpu = time.perf_counter(), gateway.cpu()

    async def live(number: int, session: Session) -> None:
        for round_ in range(int(seconds / PERIOD)):
            await asyncio.sleep(started + (round_ + number / SESSIONS) * PERIOD - time.perf_counter())
            session.request()
            waits.append(await session.send())

    async def scrape() -> None:
        for _ in range(int(seconds / 15)):
            await asyncio.sleep(14)
            gateway.connection.close()
            await asyncio.to_thread(gateway.get)

    await asyncio.gather(scrape(), *(live(number, session) for number, session in enumerate(sessions)))
    took, body = time.perf_counter() - started, gateway.get()
    waits.sort()
    print(f"{len(waits) / took:.0f} batches a second: {100 * (gateway.cpu() - cpu) / took:.0f}% of a core, ", end="")
    print(f"{gateway.megabytes('VmHWM'):.0f} MB at most, {series(body):,} series")
    print(f"acknowledged in {waits[len(waits) // 2] * 1000:.0f} ms, 99 in 100 within ", end="")
    print(f"{waits[len(waits) * 99 // 100] * 1000:.0f} ms")
    print(f"requests counted: {total(body, 'dsh_requests_total'):.0f} of {sum(each.step for each in sessions)}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, cores = Path(name), sorted(os.sched_getaffinity(0))
        (folder / "tokens").write_text(TOKEN)
        os.sched_setaffinity(0, cores[:1])
        flags = ["--count-from", "all", "--ingest.token-file", str(folder / "tokens")]
        with Exporter([folder / "none"], folder / "state", *flags) as gateway:
            os.sched_setaffinity(0, cores[1:] or cores)
            asyncio.run(measure(gateway, float(sys.argv[1]) if sys.argv[1:] else 60))


if __name__ == "__main__":
    main()
