"""The names and colours that mean the same on every dashboard."""

from typing import NamedTuple


class Part(NamedTuple):
    """How a label value is shown."""

    title: str
    colour: str


CATEGORIES = {
    "system": Part("System", "#6366f1"),
    "tool_schemas": Part("Tool schemas", "#f59e0b"),
    "user": Part("User", "#22c55e"),
    "injected": Part("Injected", "#a855f7"),
    "assistant": Part("Assistant", "#3b82f6"),
    "tool_results": Part("Tool results", "#14b8a6"),
}
PROVIDER = Part("Provider's count", "text")

EVENTS = {
    "compaction": Part("Compaction", "#ef4444"),
    "prune": Part("Prune", "#fde047"),
    "rewrite": Part("Edit", "#a3e635"),
    "injection": Part("Injection", CATEGORIES["injected"].colour),
    "model_switch": Part("Model switch", "#f472b6"),
}
CUTS = ("compaction", "prune", "rewrite")

NEUTRAL = "#94a3b8"
ACCENT = "#38bdf8"
GOOD, NEAR, BAD = "green", "orange", "red"

# Where a colour starts. The first has no lower bound.
Steps = tuple[tuple[float | None, str], ...]
PRESSURE: Steps = ((None, GOOD), (0.75, "yellow"), (0.9, NEAR), (1, BAD))
REQUESTS_LEFT: Steps = ((None, NEAR), (20, "text"))
ANY_IS_BAD: Steps = ((None, GOOD), (0.5, BAD))
CACHE_SHARE: Steps = ((None, BAD), (0.5, NEAR), (0.7, GOOD))

# Grafana's names for units.
TOKENS = "currency:"  # A currency without a sign: 12.3K, 1M, 4B.
COUNT = "locale"
USD = "currencyUSD"
APPROXIMATE_USD = "currency:≈$"
SHARE = "percentunit"
