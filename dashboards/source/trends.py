"""Months at a glance. It reads the raw counters, since recording rules never see backfilled samples."""

import board
import panels
import style
from grafana_foundation_sdk.builders import stat, timeseries
from grafana_foundation_sdk.models import dashboard as model
from panels import bars, number, over_time, stepwise
from promql import BAR, COMPLETED, RANGE, Window
from style import CATEGORIES, CUTS, EVENTS, GAP, PROVIDER, SHARE, TOKENS, USD


def compaction_rate(window: Window) -> str:
    completed = window.total("dsh_context_compactions_total", COMPLETED)
    return f"100 * {completed} / {window.requests()}"


def stats() -> list[stat.Panel]:
    cost, requests = RANGE.total("dsh_cost_usd_total"), RANGE.requests()
    return [
        number(
            "Sessions",
            "Started in the time range, subagents included.",
            f"round({RANGE.total('dsh_sessions_started_total')})",
        ),
        number("Requests", "Answered in the time range.", f"round({requests})", missing="0"),
        number("Average prompt", "By the provider's count.", f"{RANGE.counted()} / {requests}", TOKENS, decimals=None),
        number("Compactions per 100 requests", "Completed compactions.", compaction_rate(RANGE), "none", decimals=2),
        board.cache_share(),
        number("Cost", "Of all priced calls, each at the price of its own time.", cost, USD, decimals=2),
    ]


def average_request() -> timeseries.Panel:
    sums = {part: BAR.sent(name) for name, part in CATEGORIES.items()}
    sums |= {GAP: f"clamp_min({BAR.gap()}, 0)", PROVIDER: BAR.counted()}
    about = (
        "The harness's estimate of each part, averaged over the requests of each bar. The line is the provider's "
        "count, and grey is what it counted beyond the estimate."
    )
    queries = [over_time(f"{expr} / {BAR.requests()}", part.title) for part, expr in sums.items()]
    panel = bars("The average request", about, TOKENS, *queries)
    return panels.paint(panel.override_by_name(PROVIDER.title, panels.LINE_OVER_BARS), *sums)


def dashboard() -> model.Dashboard:
    variables = [*board.scope(), board.group_by()]
    page = board.Board("trends", "Trends", "Context, compaction, cache and cost over months.", "90d", "", variables)
    page.line(3, *stats())
    page.line(10, average_request())

    def single(title: str, about: str, unit: str, expr: str, colour: str) -> timeseries.Panel:
        panel = stepwise(title, about, unit, over_time(expr, title)).color_scheme(panels.fixed(colour))
        return panel.fill_opacity(12).span_nulls(True).legend(panels.legend().show_legend(False))

    page.line(
        8,
        bars(
            "Cost by ${by:text}",
            "Of all priced calls.",
            USD,
            board.grouped(BAR.total("dsh_cost_usd_total", by="$by"), "NaN"),
        ),
        bars(
            "Model mix",
            "Each model's share of the requests.",
            SHARE,
            over_time(f"{BAR.requests('model')} / on () group_left () {BAR.requests()}", "{{model}}"),
        ).max(1),
    )
    page.line(
        7,
        single(
            "Compactions per 100 requests, over time",
            "It rises when sessions grow longer or their requests heavier.",
            "none",
            compaction_rate(BAR),
            EVENTS["compaction"].colour,
        ),
        single(
            "Cache hit share, over time",
            "The share of prompt tokens that came from the provider's cache. Savings shows why it breaks.",
            SHARE,
            BAR.cache_share(),
            style.GOOD,
        )
        .axis_soft_min(0.8)
        .axis_soft_max(1),
        single(
            "Cost per 100 requests, over time",
            "It takes the amount of work out of the bill. Requests without a price lower it.",
            USD,
            f"100 * {BAR.total('dsh_cost_usd_total')} / {BAR.requests()}",
            style.ACCENT,
        ),
    )
    reclaimed = [
        over_time(BAR.total("dsh_context_reclaimed_tokens_total", f'by="{name}"'), EVENTS[name].title) for name in CUTS
    ]
    page.line(
        7,
        bars(
            "Requests by ${by:text}",
            "Requests that the model answered.",
            style.COUNT,
            board.grouped(BAR.requests("$by")),
        ),
        panels.paint(
            bars("Tokens reclaimed", "Estimated tokens cut from contexts, by what cut them.", TOKENS, *reclaimed),
            *(EVENTS[name] for name in CUTS),
        ),
        bars(
            "Tokens without a price",
            "These are in no cost. Give their models a price in the exporter's config.",
            TOKENS,
            over_time(f"{BAR.total('dsh_unpriced_tokens_total', by='provider, model')} > 0", "{{provider}}/{{model}}"),
            missing="Every call has a price",
        ),
    )
    return page.build()
