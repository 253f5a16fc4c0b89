"""The PromQL that several dashboards share."""

from collections.abc import Callable
from dataclasses import dataclass, replace

HOST = 'instance=~"$host"'
STORE = f'{HOST}, team=~"$team"'
SCOPE = f'{STORE}, project=~"$project"'
COMPLETED = 'outcome="completed"'


def select(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(matcher for matcher in matchers if matcher)}}}"


@dataclass(frozen=True)
class Cost:
    """An amount of money in its two parts: at the routes' own prices, and at the makers' list prices."""

    known: str
    listed: str

    def total(self, by: str = "") -> str:
        """Their sum. Either part may be absent."""
        known, listed = labelled(self.known, "price", "known"), labelled(self.listed, "price", "list")
        return f"sum by ({by}) ({known} or {listed})" if by else f"sum({known} or {listed})"

    @property
    def list_part(self) -> str:
        """The list cost, or 0 where the whole cost is known."""
        return f"({self.listed} or 0 * ({self.known}))"


def labelled(expr: str, label: str, value: str) -> str:
    return f'label_replace({expr}, "{label}", "{value}", "", "")'


def session_cost(read: Callable[[str], str]) -> Cost:
    """`read` makes a query from a gauge's name."""
    return Cost(read("dsh_session_cost_usd"), read("dsh_session_list_cost_usd"))


@dataclass(frozen=True)
class Window:
    """A stretch of time over which counters are summed."""

    length: str
    # Offsets of its start and its end from the time of the query.
    start: str
    end: str
    scope: str = SCOPE

    @property
    def within(self) -> str:
        """What makes a selector cover the window."""
        return f"[{self.length}]{self.end}"

    def growth(self, metric: str, where: str = "") -> str:
        """What each series of a counter gained.

        increase() would extrapolate the sparse samples of a backfill. There each change follows a sample of the old
        value within five minutes, so a plain difference is exact, unless an earlier version's backfill restarted at 0.
        """
        past, within = select(metric, self.scope, where, 'origin="backfill"'), self.within
        before = f"last_over_time({past}[10m]{self.start}) or min_over_time({past}{within})"
        exact = f"last_over_time({past}{within}) - ({before}) >= 0 unless resets({past}{within}) > 0"
        return f"({exact}) or increase({select(metric, self.scope, where)}{within})"

    def total(self, metric: str, where: str = "", by: str = "") -> str:
        return f"sum{f' by ({by}) ' if by else ''}({self.growth(metric, where)})"

    def requests(self, by: str = "") -> str:
        """A divisor: absent where there were none."""
        return f"({self.total('dsh_requests_total', by=by)} > 0)"

    def cache_share(self, by: str = "") -> str:
        cached = self.total("dsh_usage_tokens_total", 'type="cache_read"', by)
        prompts = self.total("dsh_usage_tokens_total", 'type!="output"', by)
        return f"{cached} / ({prompts} > 0)"

    def sent(self, category: str = "") -> str:
        """Tokens of all requests."""
        return self.total("dsh_context_sent_tokens_total", category and f'category="{category}"')

    def cost(self, by: str = "") -> Cost:
        return Cost(self.total("dsh_cost_usd_total", by=by), self.total("dsh_list_cost_usd_total", by=by))

    def break_cost(self, by: str = "") -> Cost:
        known = self.total("dsh_cache_break_cost_usd_total", by=by)
        return Cost(known, self.total("dsh_cache_break_list_cost_usd_total", by=by))


RANGE = Window("$__range", start=" offset $__range", end="")
# For metrics that have no project.
STORE_RANGE = replace(RANGE, scope=STORE)
# A bar covers the time after its timestamp, so it stands on its own day, and the unfinished day has one too.
BAR = Window("$__interval", start="", end=" offset -$__interval")
