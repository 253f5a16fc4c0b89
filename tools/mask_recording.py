#!/usr/bin/env python3
"""Copy a recording, replacing all prose in its session logs with filler that costs the same tokens."""

import argparse
import json
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import zstandard

# Keys whose values are structure. Every other string is masked.
IDENTIFIER_KEYS = re.compile(r"id|\w+Id|parentSession|owner|cwd")
# A word has no white space, which guards against prose under a key as general as `reason`.
WORD_KEYS = re.compile(
    r"action|agentModel|agentPreset|agentProvider|agentReasoningEffort|api|blockType|cause|code|form|kind|mediaType"
    r"|mode|model|name|op|origin|outcome|path|plugin|policy|preset|provider|reason|reasoningEffort|responseModel|role"
    r"|source|status|stopReason|surfaceOp|systemPromptUpdate|target|toolName|type"
)
# Tools choose the keys inside these, so none of them means structure.
OPAQUE_KEYS = {"arguments", "meta", "parameters"}
SKILL_ARGUMENTS = re.compile(r'\{"name": ?"[\w-]+"\}')

# Characters of one alphabet have the same length in UTF-8, in UTF-16 and in JSON.stringify's output.
# Those in none (quotes, backslashes, controls, line separators, the byte order mark) stay as they are.
ALPHABETS: dict[str, Sequence[int]] = {
    "x": [ord("x"), *(code for code in range(0x20, 0x7F) if chr(code) not in 'x"\\')],
    "\u00e0": [*range(0xE0, 0x800), *range(0xA0, 0xE0)],
    "\u4e00": [*range(0x4E00, 0xD800), *range(0x800, 0x2028), *range(0x202A, 0x4E00), *range(0xE000, 0xFEFF)],
    "\U0001f600": [*range(0x1F600, 0x110000), *range(0x10000, 0x1F600)],
    chr(0xD800): range(0xD800, 0xDC00),
    chr(0xDC00): range(0xDC00, 0xE000),
}
TO_SHAPE = {code: first for first, alphabet in ALPHABETS.items() for code in alphabet}
LOG_NAME = re.compile(r"session(\.v\d+)?\.jsonl(\.zstd)?")
EXPECTED_NAMES = {"sessions.jsonl", "requests.jsonl"}


@dataclass
class Number:
    """A number as it was spelt, since Python and JavaScript spell some differently."""

    text: str


Json = dict[str, "Json"] | list["Json"] | str | Number | bool | None


def stringify(value: Json) -> str:
    """Serialise as JavaScript's JSON.stringify does."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{stringify(key)}:{stringify(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(stringify, value)) + "]"
    if isinstance(value, Number):
        return value.text
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def is_structure(key: str, text: str) -> bool:
    """Tell whether a string under this key stays."""
    return bool(IDENTIFIER_KEYS.fullmatch(key) or (WORD_KEYS.fullmatch(key) and not re.search(r"\s", text)))


class Masker:
    """Masks the logs of one recording. Equal texts get equal filler and different texts different filler."""

    def __init__(self) -> None:
        self.fillers: dict[str, str] = {}
        self.texts_by_shape: Counter[str] = Counter()

    def filler(self, text: str) -> str:
        """Replace each character with the first of its alphabet, then number the texts that come out alike."""
        if text not in self.fillers:
            shape = text.translate(TO_SHAPE)
            serial = self.texts_by_shape[shape]
            self.texts_by_shape[shape] += 1
            # The number always fits: a shape has as many fillers as it has possible texts.
            characters = list(shape)
            for at, character in enumerate(shape):
                if not serial:
                    break
                if alphabet := ALPHABETS.get(character):
                    serial, digit = divmod(serial, len(alphabet))
                    characters[at] = chr(alphabet[digit])
            self.fillers[text] = "".join(characters)
        return self.fillers[text]

    def value(self, value: Json, key: str = "", *, opaque: bool = False) -> Json:
        """Mask the value found under a key."""
        if isinstance(value, str):
            names_skill = key == "arguments" and SKILL_ARGUMENTS.fullmatch(value)
            return value if not opaque and (names_skill or is_structure(key, value)) else self.filler(value)
        opaque = opaque or key in OPAQUE_KEYS
        if isinstance(value, dict):
            return {name: self.value(item, name, opaque=opaque) for name, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, key, opaque=opaque) for item in value]
        return value

    def line(self, line: str) -> str:
        """Mask one event."""
        event: Json = json.loads(line, parse_int=Number, parse_float=Number)
        if stringify(event) != line:
            raise ValueError("a line is not JSON.stringify output, so masking would change its length")
        return stringify(self.value(event))

    def plain(self, data: bytes) -> bytes:
        """Mask JSON lines. An unfinished last line stays unfinished."""
        *lines, torn = data.split(b"\n")
        masked = "".join(self.line(line.decode()) + "\n" for line in lines)
        return masked.encode() + (b'{"type":"' + b"x" * len(torn))[: len(torn)]

    def compressed(self, data: bytes) -> bytes:
        """Mask a zstd log frame by frame."""
        output: list[bytes] = []
        frame = b""
        while data:
            decoder = zstandard.ZstdDecompressor().decompressobj()
            content = decoder.decompress(data)
            if not decoder.eof:
                # A torn frame can hold prose that cannot be decoded, so it is made anew the way the recorder made it.
                if not frame.startswith(data):
                    raise ValueError("the torn tail is not the start of a copy of the last frame")
                output.append(output[-1][: max(1, len(output[-1]) * len(data) // len(frame))])
                break
            frame, data = data[: len(data) - len(decoder.unused_data)], decoder.unused_data
            header = zstandard.get_frame_parameters(frame)
            has_size = header.content_size != zstandard.CONTENTSIZE_UNKNOWN
            encoder = zstandard.ZstdCompressor(19, write_checksum=header.has_checksum, write_content_size=has_size)
            output.append(encoder.compress(self.plain(content)))
        return b"".join(output)


def main() -> None:
    """Mask the logs, copy the expected figures and leave out everything else."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="one scenario as the recorder wrote it")
    parser.add_argument("target", type=Path, help="the directory to create")
    args = parser.parse_args()
    if not args.source.is_dir() or args.target.exists():
        parser.error("the source must be a directory and the target must not exist")

    # One masker for the whole scenario keeps `after` an extension of `before`, and forks copies of their parents.
    masker = Masker()
    for source in sorted(args.source.rglob("*.jsonl*")):
        target = args.target / source.relative_to(args.source)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.name in EXPECTED_NAMES:
            shutil.copyfile(source, target)
        elif LOG_NAME.fullmatch(source.name):
            mask = masker.compressed if source.suffix == ".zstd" else masker.plain
            try:
                target.write_bytes(mask(source.read_bytes()))
            except (ValueError, zstandard.ZstdError) as error:
                parser.exit(1, f"{source}: {error}\n")


if __name__ == "__main__":
    main()
