"""Real servers, the real harness and the exporter, for tests.

    def test_something(lab):
        exporter = lab.exporter("--demo")
        prometheus = lab.prometheus(scrape=[exporter])
        wait_for(lambda: prometheus.value("sum(dsh_requests_total)"))

Servers come from PATH, the exporter from $DSH_EXPORTER_BIN, and the recorder and other test data from $SHARED.
"""

from .lab import HARNESS, Lab
from .paths import EXPORTER, ROOT, SHARED
from .process import Process, clean_environment, free_port, json_lines, run, wait_for
from .servers import Alertmanager, Collector, Database, Exporter, Harness, Server

__all__ = [
    "EXPORTER",
    "HARNESS",
    "ROOT",
    "SHARED",
    "Alertmanager",
    "Collector",
    "Database",
    "Exporter",
    "Harness",
    "Lab",
    "Process",
    "Server",
    "clean_environment",
    "free_port",
    "json_lines",
    "run",
    "wait_for",
]
