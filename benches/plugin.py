"""What the plugin costs the real harness."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import BINARY

RIG = Path(__file__).resolve().parents[1] / "tests/backends/plugin_rig.py"
ROUNDS = 3


def seconds(fault: str) -> float:
    """From the creation of the first session to the last event of any."""
    with tempfile.TemporaryDirectory() as folder:
        play = ["unshare", "--map-root-user", "--net", sys.executable, str(RIG), folder, "0.2.1rc2", "prune", fault]
        subprocess.run(play, check=True, stdout=subprocess.DEVNULL, env={**os.environ, "DSH_EXPORTER_BIN": str(BINARY)})
        scan = subprocess.check_output([BINARY, "scan", "--json", "--store", f"{folder}/store"])
    rows = [json.loads(line) for line in scan.splitlines()]
    return float(max(row["last_activity"] for row in rows) - min(row["created_at"] for row in rows)) / 1000


def plugin(_: Path) -> None:
    """A scenario without the plugin, with it, and while the gateway fails."""
    faults = ["no-plugin", "none", "down", "slow", "refusing"]
    rounds = [[seconds(fault) for fault in faults] for _round in range(ROUNDS)]
    for fault, times in zip(faults, zip(*rounds, strict=True), strict=True):
        print(f"{fault}: median {statistics.median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}")
