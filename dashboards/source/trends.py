"""Months at a glance. It reads the raw counters, since recording rules never see backfilled samples."""

import board
import panels
import style
from grafana_foundation_sdk.builders import stat, timeseries
from grafana_foundation_sdk.models import dashboard as model
from panels import bars, number, over_time, stepwise
from promql import BAR, COMPLETED, RANGE, Window, labelled
from style import CATEGORIES, CUTS, EVENTS, SHARE, TOKENS, USD


def compaction_rate(window: Window) -> str:
    completed = window.total("dsh_context_compactions_total", COMPLETED)
    return f"100 * {completed} / {window.requests()}"


def stats() -> list[stat.Panel]:
    cost, requests = RANGE.cost(), RANGE.requests()
    return [
        number(
            "Sessions",
            "Started in the time range, subagents included.",
            f"round({RANGE.total('dsh_sessions_started_total')})",
        ),
        number("Requests", "Answered in the time range.", f"round({requests})", missing="0"),
        number("Average prompt", "In measured tokens.", f"{RANGE.sent()} / {requests}", TOKENS, decimals=None),
        number("Compactions per 100 requests", "Completed compactions.", compaction_rate(RANGE), "none", decimals=2),
        board.cache_share(),
        board.cost_number("Cost", "Of all calls, each at the price of its own time.", cost),
        board.list_part(cost),
    ]


def average_request() -> timeseries.Panel:
    sums = {part: BAR.sent(name) for name, part in CATEGORIES.items()}
    about = "The measured tokens of each part, averaged over the requests of each bar."
    queries = [over_time(f"{expr} / {BAR.requests()}", part.title) for part, expr in sums.items()]
    return panels.paint(bars("The average request", about, TOKENS, *queries), *sums)


def without_price() -> timeseries.Panel:
    unpriced = BAR.total("dsh_unpriced_tokens_total", by="provider, model")
    uncosted = f"({BAR.total('dsh_uncosted_tokens_total', by='provider, model')} > 0)"
    listed = f"round({unpriced} - {uncosted} or {unpriced}) > 0"
    expr = f"{labelled(listed, 'cost', 'list price')} or {labelled(uncosted, 'cost', 'in no cost')}"
    return bars(
        "Tokens without a price",
        "Their routes have only a list price, or none. Give them a price in the exporter's config.",
        TOKENS,
        over_time(expr, "{{provider}}/{{model}} ({{cost}})"),
        missing="Every call has a price",
    )


def dashboard() -> model.Dashboard:
    variables = [*board.scope(), board.group_by()]
    page = board.Board("trends", "Trends", "Context, compaction, cache and cost over months.", "90d", "", variables)
    page.line(3, *stats(), widths=[3, 3, 3, 5, 4, 3, 3])
    page.line(10, average_request())

    def single(title: str, about: str, unit: str, expr: str, colour: str) -> timeseries.Panel:
        panel = stepwise(title, about, unit, over_time(expr, title)).color_scheme(panels.fixed(colour))
        return panel.fill_opacity(12).span_nulls(True).legend(panels.legend().show_legend(False))

    page.line(
        8,
        board.cost_by_group("Cost by ${by:text}"),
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
            "It takes the amount of work out of the bill. It includes list costs. Requests without any price lower it.",
            USD,
            f"100 * {BAR.cost().total()} / {BAR.requests()}",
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
            bars("Tokens reclaimed", "Tokens cut from contexts, by what cut them.", TOKENS, *reclaimed),
            *(EVENTS[name] for name in CUTS),
        ),
        without_price(),
    )
    return page.build()
