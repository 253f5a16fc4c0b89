#!/usr/bin/env python3
"""Write the embedded price catalog, src/price/catalog.tsv, from genai-prices and pi-ai.

Install the genai-prices package first. A row is a provider's model: its names, a tab, and its prices as JSON. The JSON
has the structure of genai-prices' data.json with arrays in place of objects, so the exporter reads both with one parser.
"""

import argparse
import importlib
import importlib.metadata
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OUTPUT = Path(__file__).parent.parent / "src/price/catalog.tsv"
# The order of the fields of `TokenPrices` in src/price/catalog_format.rs.
RATE_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
# The exporter has its own table for DeepSeek. No route has the id of a host behind Hugging Face's router.
SKIPPED_PROVIDERS = re.compile(r"deepseek|huggingface_.*")
SNAPSHOT_DATE = re.compile(r"[-@]\d{4}-?\d\d-?\d\d$")
# The pi-ai package names its licence but does not include the text.
PI_AI_COPYRIGHT = "Copyright (c) 2025 Mario Zechner"

Number = int | float
# A flat rate, or a base rate with the prompt size and the rate of each tier.
Rate = Number | tuple[Number, list[tuple[int, Number]]]
# The rates in the order of RATE_KEYS, and the date on which they start.
Period = tuple[list[Rate | None], str | None]


@dataclass
class Model:
    provider: str
    names: list[str]
    periods: list[Period]


def number(value: Any) -> Number:
    """Drop the noise of floating point, and the decimals of a whole number."""
    rounded = round(float(value), 8)
    return int(rounded) if rounded.is_integer() else rounded


def free_model(provider: str, names: list[str]) -> Iterator[Model]:
    """Both sources leave out prices that they do not know, so a model is free only if its name says so."""
    if names[0].endswith(("-free", ":free")):
        yield Model(provider, names, [([0, 0], None)])


def literal_names(clause: Any) -> Iterator[str]:
    """Yield the names that a match rule spells out. The exporter matches whole names, never parts of them."""
    for alternative in getattr(clause, "or_", []):
        yield from literal_names(alternative)
    for kind in ("equals", "starts_with", "ends_with", "contains"):
        if hasattr(clause, kind):
            yield getattr(clause, kind)


def genai_rate(price: Any) -> Rate | None:
    if hasattr(price, "tiers"):
        return number(price.base), [(tier.start, number(tier.price)) for tier in price.tiers]
    return None if price is None else number(price)


def genai_period(prices: Any, constraint: Any) -> Period:
    start = None if constraint is None else constraint.start_date.isoformat()
    return [genai_rate(getattr(prices, key, None)) for key in RATE_KEYS], start


def genai_models() -> Iterator[Model]:
    for provider in importlib.import_module("genai_prices.data").providers:
        if SKIPPED_PROVIDERS.fullmatch(provider.id):
            continue
        for model in provider.models:
            names = [model.id, *literal_names(model.match)]
            if isinstance(model.prices, list):
                periods = [genai_period(dated.prices, dated.constraint) for dated in model.prices]
            else:
                periods = [genai_period(model.prices, None)]
            if any(rates[0] and rates[1] for rates, _ in periods):
                yield Model(provider.id, names, periods)
            else:
                yield from free_model(provider.id, names)


def pi_rate(cost: dict[str, Any], key: str, factor: int = 1) -> Rate | None:
    """pi-ai writes 0 for a rate that the provider does not list."""
    if not cost[key]:
        return None
    base = number(cost[key] * factor)
    tiers = [(tier["inputTokensAbove"], number(tier[key] * factor)) for tier in cost.get("tiers", []) if tier[key]]
    return (base, tiers) if tiers else base


def pi_models(package: Path) -> Iterator[Model]:
    files = sorted(package.glob("dist/providers/data/[!.]*.json"))
    if not files:
        raise SystemExit(f"{package} has no prices in dist/providers/data")
    for file in files:
        if SKIPPED_PROVIDERS.fullmatch(file.stem):
            continue
        by_api = json.loads(file.read_text(encoding="utf-8"))
        for model in (model for models in by_api.values() for model in models.values()):
            if model.get("type", "chat") != "chat":
                continue
            cost = model["cost"]
            if cost["input"] <= 0 or cost["output"] <= 0:
                yield from free_model(file.stem, [model["id"]])
                continue
            rates = [pi_rate(cost, key) for key in ("input", "output", "cacheRead", "cacheWrite")]
            if "claude" in model["id"] and cost["cacheWrite"]:
                # pi-ai lists no rate for one-hour writes. It bills them at twice the input rate, as Anthropic does.
                rates.append(pi_rate(cost, "input", factor=2))
            yield Model(file.stem, [model["id"]], [(rates, None)])


def period_json(period: Period) -> list[object]:
    rates, start = period
    while rates and rates[-1] is None:
        rates = rates[:-1]
    return [rates] if start is None else [rates, [start]]


def without_known(models: Sequence[Model], known: Sequence[Model]) -> Iterator[Model]:
    """Leave out other spellings and snapshots of known models. As exact matches, they would hide the known prices."""

    def key(provider: str, name: str) -> tuple[str, str]:
        return provider, re.sub(r"[._ ]", "-", name.lower())

    keys = {key(model.provider, name) for model in known for name in model.names}
    for model in models:
        name = model.names[0]
        if keys.isdisjoint(key(model.provider, spelling) for spelling in (name, SNAPSHOT_DATE.sub("", name))):
            yield model


def sections(models: Sequence[Model]) -> Iterator[str]:
    """Yield each provider's heading and rows. A name belongs to the first model that has it."""
    for provider in sorted({model.provider for model in models}):
        yield f"[{provider}]"
        taken: set[str] = set()
        for model in (model for model in models if model.provider == provider):
            names = [name for name in dict.fromkeys(map(str.lower, model.names)) if name not in taken]
            taken.update(names)
            if names:
                prices = json.dumps([period_json(period) for period in model.periods], separators=(",", ":"))
                yield f"{','.join(names)}\t{prices}"


def header(pi_packages: Sequence[Path]) -> Iterator[str]:
    """Yield the credits and the licence, which thereby reach every binary."""
    genai = importlib.metadata.distribution("genai-prices")
    pi_versions = [json.loads((package / "package.json").read_bytes())["version"] for package in pi_packages]
    licence = genai.read_text("licenses/LICENSE")
    if licence is None:
        raise SystemExit("the genai-prices package has no licence file")
    lines = [
        "Generated by tools/price_catalog.py. Do not edit. The prices come from:",
        f"- genai-prices {genai.version}, https://github.com/pydantic/genai-prices",
        f"- @earendil-works/pi-ai {' and '.join(pi_versions)}, https://github.com/earendil-works/pi",
        "",
        *re.sub(r"(?m)^Copyright .*", rf"\g<0> (genai-prices)\n{PI_AI_COPYRIGHT} (pi-ai)", licence).splitlines(),
    ]
    return (f"# {line}".rstrip() for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pi_ai", type=Path, nargs="+", help="unpacked @earendil-works/pi-ai packages, newest first")
    packages: list[Path] = parser.parse_args().pi_ai
    # genai-prices goes first, because its prices have dates.
    models = list(genai_models())
    for package in packages:
        models += list(without_known(list(pi_models(package)), models))
    OUTPUT.write_text("\n".join([*header(packages), *sections(models), ""]), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
