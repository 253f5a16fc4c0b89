"""Made-up finished sessions. A store that is there already is kept."""

import io
import random
import subprocess
from collections.abc import Callable
from pathlib import Path

import zstandard
from rig import RELEASE

SEED = random.SystemRandom().randrange(1 << 32)


def make_store(folder: Path, *flags: str) -> Path:
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        subprocess.run([RELEASE / "examples/make_store", partial, "--seed", str(SEED), *flags], check=True)
        partial.rename(folder)
    return folder


def sessions(work: Path, count: int, requests: int) -> Path:
    return make_store(work / f"{count}x{requests}", "--sessions", str(count), "--requests", str(requests))


def chinese(work: Path, hours: int) -> Path:
    return make_store(work / f"chinese-{hours}", "--chinese-hours", str(hours))


def reframed(source: Path, name: str, frames: Callable[[bytes], list[bytes]]) -> Path:
    """The same logs, cut into other frames."""
    target = source.with_name(f"{source.name}-{name}")
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    for log in [] if target.exists() else source.glob("*/*/*.zstd"):
        text = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(log.read_bytes()), read_across_frames=True).read()
        copy = target / log.relative_to(source)
        copy.parent.mkdir(parents=True)
        copy.write_bytes(b"".join(map(compressor.compress, frames(text))))
    return target
