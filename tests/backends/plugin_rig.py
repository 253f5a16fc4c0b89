"""Plays a scenario of the real harness with the plugin, into a gateway. Run it in a loopback-only network namespace.

    plugin_rig.py FOLDER RELEASE SCENARIO [FAULT]

It leaves in FOLDER the harness's `store`, all that crossed the `wire`, and the gateway's last `scrape`.
"""

import contextlib
import gzip
import http.client
import http.server
import json
import signal
import sys
import threading
import time
from pathlib import Path

from support import ROOT, Lab, run

TOKEN = "0123456789abcdef"


def relay(gateway, wire, fault):
    """Stands between plugin and gateway, to record the wire and to fail in ways that a gateway will not on demand."""

    class Handler(http.server.BaseHTTPRequestHandler):
        batches = 0

        def log_message(self, *_):
            pass

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            wire.append(str(self.headers).encode() + gzip.decompress(body))
            Handler.batches += 1
            if fault == "slow":
                return time.sleep(600)
            if fault == "down":
                return None
            if fault == "refusing" or (fault == "outage" and Handler.batches == 4):
                return self.send_error(503)
            if fault == "outage" and Handler.batches == 6:
                gateway.stop(signal.SIGKILL)
                gateway.start()
            connection = http.client.HTTPConnection(gateway.address)
            connection.request("POST", self.path, body, dict(self.headers))
            reply = connection.getresponse()
            answer = reply.read()
            # The batch is committed, but the plugin never learns of it.
            if fault == "outage" and Handler.batches == 2:
                return None
            with contextlib.suppress(OSError):
                self.send_response(reply.status)
                self.end_headers()
                self.wfile.write(answer)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def main(folder, release, scenario, fault=None):
    run("ip", "link", "set", "lo", "up")
    folder, wire = Path(folder), []
    (folder / "tokens").write_text(f"ci {TOKEN}\n")
    with Lab(folder) as lab:
        gateway = lab.exporter("--ingest.token-file", folder / "tokens", store=folder / "no-store")
        config = json.dumps({"url": relay(gateway, wire, fault), "token": TOKEN})
        plugin = [] if fault == "no-plugin" else ["--plugin", ROOT / "plugin/index.mjs", "--plugin-config", config]
        lab.harness(scenario, *plugin, release=release, pace=0.1 if fault else 0.02).finish()
        (folder / "wire").write_bytes(b"\n".join(wire))
        # A new series is shown at 0 once.
        gateway.metrics()
        (folder / "scrape").write_text(gateway.metrics())


if __name__ == "__main__":
    main(*sys.argv[1:])
