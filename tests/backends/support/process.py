"""Running programs, and waiting for them."""

import contextlib
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import time

# Only a hang takes this long. No test depends on how fast the machine is.
PATIENCE = 180


def wait_for(attempt, timeout=PATIENCE):
    """Calls `attempt` until it returns something true. A failed assertion or connection in it means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = attempt()
            assert result, f"gave up waiting; the last result was {result!r}"
            return result
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def own_ports():
    """Ports that no other pytest worker has, below the ephemeral range so that no outgoing connection takes one."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = list(range(12_000 + worker, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))))
    random.SystemRandom().shuffle(ports)
    return itertools.cycle(ports)


_ports = own_ports()


def free_port():
    """A port that no other test gets, even while its server is starting or stopped."""
    while True:
        port = next(_ports)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def clean_environment(extra=None):
    """Nothing of the caller's settings, such as a proxy or a real store."""
    return {"PATH": os.environ["PATH"], "HOME": "/nonexistent", **(extra or {})}


def run(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run([str(word) for word in command], check=False, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]} ended with {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


class Process:
    """A program in the background, with its output in a file."""

    def __init__(self, command, log_file, env):
        self.command, self.log_file, self.env = [str(word) for word in command], log_file, env
        self.child = None

    def start(self):
        """Starts it; after `stop`, starts it again with the same port and data."""
        with self.log_file.open("ab") as log:
            self.child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.env, process_group=0
            )
        return self

    def running(self):
        return self.child.poll() is None

    def finish(self):
        """Waits until it has ended well by itself."""
        assert self.child.wait(3 * PATIENCE) == 0, self.log()
        return self

    @contextlib.contextmanager
    def paused(self):
        """Holds it and its children still."""
        os.killpg(self.child.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.child.pid, signal.SIGCONT)

    def stop(self, how=signal.SIGTERM):
        """Signals it and its children, and returns its exit status."""
        if self.running():
            os.killpg(self.child.pid, how)
        return self.child.wait(PATIENCE)

    def log(self):
        return self.log_file.read_text(errors="replace")
