"""What each way of pushing costs, in items per CPU-second, and in CPU time as a multiple of `scan`.

    python3 benches/push.py target/release/dsh-exporter STORE

Needs `vmagent` and `otelcol` on PATH, and $SHARED. Only the exporter's own CPU time is counted.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 5
WRITE_BUDGET = 2.0
SUPPORT = Path(__file__).resolve().parents[1] / "tests/backends"

# Prints the URLs of real receivers, and stops them when its input ends.
RECEIVERS = """
import pathlib, sys
from support import Lab
with Lab(pathlib.Path(sys.argv[1])) as lab:
    agent = lab.vmagent(lab.victoria_metrics("-retentionPeriod=100y"))
    collector = lab.otelcol("--set=exporters.debug.verbosity=basic")
    print(agent.url, collector.url, collector.grpc_url, flush=True)
    sys.stdin.read()
"""


def measure(command: list[str]) -> tuple[float, float, int]:
    """The least CPU seconds and the most megabytes of some runs, and the items that one sends."""
    seconds, megabytes, items = [], [], 0
    for _ in range(ROUNDS):
        with tempfile.TemporaryFile("w+") as output:
            child = subprocess.Popen(command, stdout=output, stderr=output, env={})
            _, status, usage = os.wait4(child.pid, 0)
            output.seek(0)
            text = output.read()
        if status != 0:
            sys.exit(text)
        seconds.append(usage.ru_utime + usage.ru_stime)
        megabytes.append(usage.ru_maxrss / 1024)
        items = sum(int(count.replace(",", "")) for count in re.findall(r": ([\d,]+) (?:sample|span|record)", text))
    return min(seconds), max(megabytes), items


def compare(exporter: str, store: str, work: Path, urls: list[str]) -> float:
    """Prints the table, and returns the ratio for remote write."""
    agent, http, grpc = urls
    paths = {
        "samples by remote write": ["--remote-write.url", f"{agent}/api/v1/write"],
        "samples to OpenMetrics": ["--openmetrics", str(work / "past.txt")],
    }
    for items_name, signal in [("samples", "metrics"), ("spans", "traces")]:
        for protocol, url in [("http/protobuf", http), ("grpc", grpc)]:
            flags = ["--otlp.endpoint", url, "--otlp.protocol", protocol, "--otlp.signals", signal]
            paths[f"{items_name} by {protocol}"] = flags

    scan, megabytes, _ = measure([exporter, "scan", "--json", "--store", store])
    print(f"{'':26}{'items':>10}{'CPU s':>8}{'items/CPU s':>13}{'x scan':>8}{'MB':>6}")
    print(f"{'scan':26}{'':10}{scan:8.2f}{'':13}{1:8.2f}{megabytes:6.0f}")
    ratios = []
    for name, flags in paths.items():
        command = [exporter, "backfill", "--store", store, "--state-dir", str(work / "state"), *flags]
        seconds, megabytes, items = measure(command)
        ratios.append(seconds / scan)
        print(f"{name:26}{items:10}{seconds:8.2f}{items / seconds:13.0f}{ratios[-1]:8.2f}{megabytes:6.0f}", flush=True)
    return ratios[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exporter")
    parser.add_argument("store")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        command = [sys.executable, "-c", RECEIVERS, work]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=SUPPORT, stdin=pipe, stdout=pipe, text=True) as receivers:
            assert receivers.stdout
            try:
                ratio = compare(arguments.exporter, arguments.store, Path(work), receivers.stdout.readline().split())
            finally:
                receivers.communicate()
    if ratio > WRITE_BUDGET:
        sys.exit(f"remote write takes more than {WRITE_BUDGET} times the CPU of scan")


if __name__ == "__main__":
    main()
