"""What could be cut: rent, idle tools and cache breaks."""

import board
import panels
import style
from grafana_foundation_sdk.builders import bargauge, stat, table
from grafana_foundation_sdk.models import dashboard as model
from panels import Column, figure, metered, number, over_time
from promql import BAR, RANGE
from style import CATEGORIES, SHARE, TOKENS, USD

SCHEMAS = RANGE.total("dsh_tool_schema_sent_tokens_total", by="tool")
CALLS = RANGE.total("dsh_tool_executions_total", by="tool")
NEVER_CALLED = f"({SCHEMAS} > 0 unless {CALLS} > 0)"


def share(tokens: str) -> str:
    """Of all tokens sent."""
    return f"{tokens} / on () group_left () ({RANGE.sent()} > 0)"


def rent(title: str, tokens: str, category: str) -> list[tuple[Column | None, str]]:
    bar = metered(figure(title, TOKENS, None, 240), ((None, CATEGORIES[category].colour),))
    return [(bar, tokens), (figure("Of all sent", SHARE, 1), share(tokens))]


def stats() -> list[stat.Panel]:
    cost, breaks = RANGE.cost(), RANGE.break_cost()

    def of_all(title: str, about: str, tokens: str) -> stat.Panel:
        return number(title, f"{about}, as a share of all tokens sent.", share(tokens), SHARE, decimals=1)

    return [
        board.cost_number("Cost", "Of all calls in the time range.", cost),
        board.list_part(cost),
        board.cost_number("Lost to cache breaks", "Paid beyond the price of a cache read.", breaks, "None"),
        number(
            "Breaks' share of cost",
            "What an unbroken cache would save.",
            f"{breaks.total()} / ({cost.total()} > 0)",
            SHARE,
            decimals=1,
            missing="None",
        ),
        of_all(
            "Tokens in tool results",
            "Results, each counted in every request that carried it",
            RANGE.sent("tool_results"),
        ),
        of_all("Tokens in injections", "Injected messages, counted likewise", RANGE.sent("injected")),
        of_all(
            "Tokens in unused schemas", "Schemas of tools that nobody called", f"(sum({NEVER_CALLED}) or vector(0))"
        ),
    ]


def tool_rent() -> table.Panel:
    tokens = f"({RANGE.total('dsh_tool_rent_tokens_total', by='tool')} > 0)"
    results = RANGE.total("dsh_tool_result_tokens_total", by="tool")
    return panels.listing(
        "Rent by tool",
        "A result is sent again with every later request, until it is pruned or compacted. Rent is its "
        "tokens times those requests. Shorten the results of the tools at the top.",
        {"tool": Column("Tool", panels.custom(width=210))},
        [
            *rent("Rent", tokens, "tool_results"),
            (figure("Calls"), f"round({CALLS}) and {tokens}"),
            (figure("Per result", TOKENS, None), f"round({results} / ({CALLS} > 0)) and {tokens}"),
        ],
        "No tool results",
    )


def producer_rent() -> table.Panel:
    tokens = f"({RANGE.total('dsh_injection_rent_tokens_total', by='producer')} > 0)"
    count = RANGE.total("dsh_injections_total", by="producer")
    size = RANGE.total("dsh_injection_tokens_total", by="producer")
    return panels.listing(
        "Rent by producer",
        "Tokens that the harness and its plugins injected, times the requests that carried them.",
        {"producer": Column("Producer", panels.custom(width=210))},
        [
            *rent("Rent", tokens, "injected"),
            (figure("Injections"), f"round({count}) and {tokens}"),
            (figure("Per injection", TOKENS, None), f"round({size} / ({count} > 0)) and {tokens}"),
        ],
        "No injections",
    )


def never_called() -> table.Panel:
    return panels.listing(
        "Tools sent and never called",
        "Their schemas went with every request, and no call to them ended in the time range. Choose a project to see "
        "what it could turn off.",
        {"tool": Column("Tool")},
        rent("Schema tokens sent", NEVER_CALLED, "tool_schemas"),
        "Every tool was called",
    )


def cache_breaks() -> table.Panel:
    by = "cause, provider, model"
    breaks = f"({RANGE.total('dsh_cache_breaks_total', by=by)} > 0)"
    cost = RANGE.break_cost(by)
    return panels.listing(
        "Cache breaks by cause and route",
        "Requests that read much less from the cache than they could have, by what changed before them. The cause "
        "provider means that nothing had. The extra cost is what the lost tokens cost beyond a cache read.",
        {
            "cause": Column("Cause", panels.custom(width=145)),
            "provider": Column("Provider", panels.custom(width=135)),
            "model": Column("Model"),
        },
        [
            (metered(figure("Extra cost", USD, 2, 150), ((None, style.NEAR),)), f"{cost.total(by)} and {breaks}"),
            (board.list_column(), f"{cost.list_part} and {breaks}"),
            (figure("Breaks", width=70), f"round({breaks})"),
            (
                figure("Tokens lost", TOKENS, None, 105),
                f"{RANGE.total('dsh_cache_lost_tokens_total', by=by)} and {breaks}",
            ),
        ],
        "No cache breaks",
    )


def skills() -> table.Panel:
    uses = f"({RANGE.total('dsh_skill_invocations_total', by='skill')} > 0)"
    tokens = f"({RANGE.total('dsh_skill_tokens_total', by='skill')} and {uses})"
    return panels.listing(
        "Skills",
        "Tokens that each skill put into contexts. Shorten those that are both heavy and often used.",
        {"skill": Column("Skill")},
        [
            (metered(figure("Injected", TOKENS, None, 240), ((None, CATEGORIES["injected"].colour),)), tokens),
            (figure("Uses"), f"round({uses})"),
            (figure("Per use", TOKENS, None), f"round({tokens} / {uses})"),
        ],
        "No skills",
    )


def edits(title: str, about: str, metric: str, label: str) -> bargauge.Panel:
    counts = f"round({RANGE.total(metric, by=label)})"
    panel = panels.ranking(
        title, f"{about} It takes a plugin for editing contexts.", counts, label, style.COUNT, "None"
    )
    return panel.color_scheme(panels.fixed(style.EVENTS["rewrite"].colour))


def dashboard() -> model.Dashboard:
    page = board.Board("savings", "Savings", "What is paid for and could be cut.", "7d", "", board.scope())
    sent = {part: RANGE.sent(name) for name, part in CATEGORIES.items()}
    page.line(3, *stats(), widths=[3, 3, 3, 3, 4, 4, 4])
    page.line(8, tool_rent(), producer_rent())
    page.line(
        8,
        never_called(),
        panels.parts(
            "All that was sent",
            "Measured tokens, summed over all requests. They add up to the provider's counts of the prompts.",
            sent,
            TOKENS,
        ),
    )
    by_cause = BAR.break_cost("cause")
    page.line(
        8,
        cache_breaks(),
        board.cost_bars(
            "Cost of cache breaks",
            "A cause that starts on one day points to a change in a prompt, a plugin or a route.",
            over_time(f"{by_cause.known} > 0", "{{cause}}"),
            f"{by_cause.listed} > 0",
            "{{cause}}",
        ),
        widths=[15, 9],
    )
    page.line(
        6,
        skills(),
        edits("Edits by users", "How users cut their contexts by hand.", "dsh_context_rewrites_total", "mode"),
        edits(
            "Prepared summaries",
            "What became of summaries prepared for review. Those discarded were paid for in vain.",
            "dsh_context_preparations_total",
            "outcome",
        ),
        widths=[12, 6, 6],
    )
    return page.build()
