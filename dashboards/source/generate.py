"""Writes the dashboards as JSON: `python dashboards/source/generate.py [DIR]`."""

import argparse
import json
from pathlib import Path

import fleet
import health
import savings
import trends
from grafana_foundation_sdk.cog.encoder import JSONEncoder

import session


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the dashboards as JSON.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent.parent)
    folder: Path = parser.parse_args().folder
    for module in (session, fleet, trends, savings, health):
        text = json.dumps(module.dashboard(), cls=JSONEncoder, indent=1, sort_keys=True, ensure_ascii=False)
        (folder / f"{module.__name__}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
