"""Runs the dashboards with Grafana's own libraries. `npm install` in this folder fetches them."""

import json
from pathlib import Path

from support import ROOT, run

NAMES = ["session", "fleet", "trends", "savings", "health"]
CATEGORIES = {
    "system": "System",
    "tool_schemas": "Tool schemas",
    "user": "User",
    "injected": "Injected",
    "assistant": "Assistant",
    "tool_results": "Tool results",
}


def path(name):
    return ROOT / "dashboards" / f"{name}.json"


def job(name, database, variables=None, **more):
    """`render.mjs` lists what else a job can say."""
    return {"dashboard": str(path(name)), "prometheus": database.url, "variables": variables or {}, **more}


class Panel:
    def __init__(self, report):
        self.error, self.unanswered, self.fields = report.get("error"), report["unanswered"], report["fields"]
        self.columns = {field["name"]: field["values"] for field in self.fields}
        self.links = {field["name"]: field.get("link") for field in self.fields}

    @property
    def figures(self):
        """The last value of each number field."""
        return {field["name"]: field["values"][-1] for field in self.fields if field["type"] == "number"}

    @property
    def figure(self):
        (value,) = self.figures.values()
        return value

    @property
    def is_empty(self):
        numbers = [field for field in self.fields if field["type"] == "number"]
        return all(value is None for field in numbers for value in field["values"])


def render(jobs):
    """For each key of `jobs`, what its panels show, by their titles."""
    output = run("node", Path(__file__).parent / "render.mjs", input=json.dumps(list(jobs.values())))
    return {
        key: {panel["title"]: Panel(panel) for panel in report["panels"]}
        for key, report in zip(jobs, json.loads(output), strict=True)
    }
