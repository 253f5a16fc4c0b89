"""What can be asked of each running program."""

import json
import re
import urllib.error
import urllib.parse
import urllib.request

from .process import PATIENCE, Process, json_lines, wait_for

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# As curl, a test only looks at /metrics, and takes nothing from the servers that scrape it.
_direct.addheaders = [("User-Agent", "curl/8")]


class Server(Process):
    ready_path = "/-/ready"

    def __init__(self, command, log_file, env, port):
        super().__init__(command, log_file, env)
        self.address = f"127.0.0.1:{port}"
        self.url = f"http://{self.address}"

    def start(self):
        super().start()
        wait_for(lambda: not self.running() or self.ready())
        assert self.running(), self.log()
        return self

    def ready(self):
        self.get(self.ready_path)
        return True

    def get(self, path, **parameters):
        """The body of a reply that must be a success."""
        query = f"?{urllib.parse.urlencode(parameters)}" if parameters else ""
        try:
            with _direct.open(f"{self.url}{path}{query}", timeout=PATIENCE) as reply:
                return reply.read().decode()
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{path} {parameters}: {error.code} {error.read().decode()}") from None

    def post(self, path, body, **headers):
        """The status of the reply."""
        try:
            with _direct.open(urllib.request.Request(f"{self.url}{path}", body, headers), timeout=PATIENCE) as reply:
                return reply.status
        except urllib.error.HTTPError as error:
            return error.code


class Exporter(Server):
    def metrics(self):
        return self.get("/metrics")

    def total(self, metric):
        """The sum of a metric's series in one scrape."""
        return sum(float(value) for value in re.findall(rf"^{metric}(?:{{.*}})? (\S+)", self.metrics(), re.MULTILINE))


class Database(Server):
    """Prometheus's query API. Times are in seconds, but those of samples are in milliseconds, as in the logs."""

    @property
    def write_url(self):
        return f"{self.url}/api/v1/write"

    def api(self, path, **parameters):
        return json.loads(self.get(f"/api/v1/{path}", **parameters))["data"]

    def query(self, query, **parameters):
        """An instant query's result, as the API gives it."""
        return self.api("query", query=query, **parameters)["result"]

    def value(self, query, **parameters):
        """The value of a query's only series, or None if it has none."""
        result = self.query(query, **parameters)
        assert len(result) <= 1, f"{query} has {len(result)} series"
        return float(result[0]["value"][1]) if result else None

    def values(self, query, by, **parameters):
        """Each series' value, by one of its labels."""
        return {series["metric"][by]: float(series["value"][1]) for series in self.query(query, **parameters)}

    def samples(self, selector, **parameters):
        """The raw (time, labels, value) of a range selector such as `m[1h]`, oldest first."""
        samples = [
            (round(time * 1000), series["metric"], float(value))
            for series in self.query(selector, **parameters)
            for time, value in series["values"]
        ]
        return sorted(samples, key=lambda sample: sample[0])


class VictoriaMetrics(Database):
    ready_path = "/health"

    def api(self, path, **parameters):
        # New samples are not searchable at once.
        self.get("/internal/force_flush")
        return super().api(path, **parameters)


class Agent(Server):
    ready_path = "/health"


class Alertmanager(Server):
    def alerts(self):
        return json.loads(self.get("/api/v2/alerts"))


class Collector(Server):
    """Takes OTLP at `url` and `grpc_url`, and prints every item in its `log()`."""

    def __init__(self, command, log_file, env, port):
        self.grpc_url = f"http://127.0.0.1:{env['OTLP_GRPC_PORT']}"
        super().__init__(command, log_file, {**env, "OTLP_HTTP_PORT": str(port)}, port)

    def start(self):
        self.log_file.write_bytes(b"")
        return super().start()

    def ready(self):
        return "Everything is ready" in self.log()


class Harness(Process):
    """The real harness, playing one of the recorder's scenarios."""

    def __init__(self, command, log_file, env, out):
        super().__init__(command, log_file, env)
        self.out = out

    def expected(self, name):
        """The rows of `sessions` or `requests` by the harness's own estimator, once it has finished."""
        return json_lines((self.out / f"{name}.jsonl").read_text())
