"""The PromQL that several dashboards share."""

from dataclasses import dataclass, replace

HOST = 'instance=~"$host"'
STORE = f'{HOST}, team=~"$team"'
SCOPE = f'{STORE}, project=~"$project"'
COMPLETED = 'outcome="completed"'


def select(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(matcher for matcher in matchers if matcher)}}}"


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
        """Estimated tokens of all requests."""
        return self.total("dsh_context_sent_tokens_total", category and f'category="{category}"')

    def gap(self) -> str:
        """What the provider counted beyond the estimate. Negative where the estimate was higher."""
        low, high = (self.total("dsh_context_sent_gap_tokens_total", f'estimate="{side}"') for side in ("low", "high"))
        return f"(({low} or vector(0)) - ({high} or vector(0)))"

    def counted(self) -> str:
        """The provider's count of all requests. One without a count enters with its estimate."""
        return f"({self.sent()} + {self.gap()})"


RANGE = Window("$__range", start=" offset $__range", end="")
# For metrics that have no project.
STORE_RANGE = replace(RANGE, scope=STORE)
# A bar covers the time after its timestamp, so it stands on its own day, and the unfinished day has one too.
BAR = Window("$__interval", start="", end=" offset -$__interval")
