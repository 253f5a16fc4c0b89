import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SHARED = Path(os.environ.get("SHARED", ROOT.parent / "shared")).resolve()
EXPORTER = Path(os.environ.get("DSH_EXPORTER_BIN", ROOT / "target/debug/dsh-exporter")).resolve()
