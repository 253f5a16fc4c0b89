"""Times the exporter through every interface, on small and large stores from a fresh seed.

    cargo build --release --bins --examples && python3 benches/run.py WORKDIR [PART...]

WORKDIR keeps the stores, about 3 GB, for the next run. Needs Linux, GNU time and what `.ci/install.sh` installs.
"""

import sys
from pathlib import Path

from footprint import footprint
from gateway import gateway
from page import page
from reading import reading, showing
from serving import latency, scraping, soak, stored

from plugin import plugin
from push import backfill, pushing

ALL = (reading, showing, stored, scraping, latency, soak, backfill, pushing, gateway, page, plugin, footprint)
PARTS = {part.__name__: part for part in ALL}


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= PARTS.keys():
        sys.exit(f"{__doc__}\nParts: {', '.join(PARTS)}")
    work = Path(sys.argv[1]).resolve()
    work.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or PARTS:
        print(f"\n## {name}: {PARTS[name].__doc__}", flush=True)
        PARTS[name](work)


if __name__ == "__main__":
    main()
