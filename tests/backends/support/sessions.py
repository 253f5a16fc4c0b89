"""Small session logs, for tests that must decide when each request happens and who owns the files."""

import json
import os
import time
import uuid


def private_folder(path, owner=None):
    """Makes the folder and its missing parents 0700, as the harness does."""
    if not path.exists():
        private_folder(path.parent, owner)
        path.mkdir(mode=0o700)
        if owner is not None:
            os.chown(path, owner, owner)
    return path


class Session:
    """A plain v4 log of mode 0600 below a `sessions` folder. Its events happen now, or `age` seconds ago."""

    def __init__(self, sessions, owner=None, age=0, project="shop", name=None):
        name = name or f"session-{uuid.uuid4()}"
        self.path = private_folder(sessions / f"--srv-{project}--" / name, owner) / "session.v4.jsonl"
        self.path.touch(mode=0o600)
        if owner is not None:
            os.chown(self.path, owner, owner)
        self.age, self.seq, self.step, self.model = age, 0, 0, None
        self.write(type="session", version=4, id=name, createdAt=self.now(), cwd=f"/srv/{project}")
        self.event("turn/start", {"turn": 1})

    def now(self):
        return time.time_ns() // 1_000_000 - self.age * 1000

    def write(self, **line):
        with self.path.open("a") as log:
            log.write(json.dumps(line, separators=(",", ":")) + "\n")

    def event(self, kind, data, **more):
        self.write(type=kind, seq=self.seq, time=self.now(), data=data, **more)
        self.seq += 1

    def request(self, count=1, model="deepseek-v4-flash", provider="deepseek-official", input_tokens=1000, cached=0):
        """Each has 10 output tokens."""
        if model != self.model:
            self.model, route = model, {"provider": provider, "model": model}
            self.event("request/header", {"header": {"config": route}})
            self.event("request/context", {**route, "contextWindow": 1_000_000})
        message = {"content": [{"type": "text", "text": "ok"}], "source": {"kind": "model"}}
        usage = {"inputTokens": input_tokens, "cacheReadTokens": cached, "outputTokens": 10}
        for _ in range(count):
            self.step += 1
            place = {"turn": 1, "step": self.step}
            self.event("step/start", place)
            self.event("assistant/message", {**place, "message": message, "usage": usage}, surfaceOp="append")
            self.event("step/end", place)
        return self
