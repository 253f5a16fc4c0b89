"""What one host gives a metrics backend."""

import gzip
import http.server
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from rig import Exporter, series, total

INTERVAL, SETTLE, MEASURE = 15, 240, 120
received: Counter[str] = Counter()


class Scale(http.server.BaseHTTPRequestHandler):
    """Weighs what is pushed."""

    def do_POST(self) -> None:
        received[self.path] += len(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def kind(line: bytes) -> str:
    if b'slot="' in line:
        return "slots"
    if b'session="' in line:
        return "session gauges"
    return "exporter" if line.startswith((b"dsh_exporter_", b"process_")) else "counters"


def footprint(_: Path) -> None:
    """The demo fleet's series, samples and bytes, scraped and pushed."""
    scale = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Scale)
    threading.Thread(target=scale.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{scale.server_port}"
    flags = ["--demo", "--remote-write.url", f"{url}/remote-write", "--otlp.endpoint", url]
    with tempfile.TemporaryDirectory() as state, Exporter([], Path(state), *flags) as exporter:
        for _scrape in range(SETTLE // INTERVAL):
            time.sleep(INTERVAL)
            first = exporter.get()
        received.clear()
        cpu = exporter.cpu()
        for _scrape in range(MEASURE // INTERVAL):
            time.sleep(INTERVAL)
            last = exporter.get()
            received["scrape"] += len(gzip.compress(last, 1))
        print(f"{100 * (exporter.cpu() - cpu) / MEASURE:.1f}% of a core with the fleet, {exporter.megabytes():.0f} MB")

    def per_minute(metric: str) -> float:
        return (total(last, metric) - total(first, metric)) * 60 / MEASURE

    print(f"{total(last, 'dsh_exporter_active_sessions'):.0f} active sessions, ", end="")
    print(f"{per_minute('dsh_requests_total'):.0f} requests a minute")
    kinds = Counter(kind(line) for line in last.splitlines() if not line.startswith(b"#"))
    print(f"{series(last):,} series in a scrape: {dict(kinds)}")
    print("KiB a minute:", {path: round(size * 60 / MEASURE / 1024) for path, size in sorted(received.items())})
