"""All sessions now: who is compacted next, what they cost, and where things go wrong."""

import board
import panels
import style
from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as kind
from grafana_foundation_sdk.models import dashboard as model
from panels import Column, bars, figure, marked, metered, number
from promql import BAR, COMPLETED, RANGE, SCOPE, STORE_RANGE, select, session_cost
from style import COUNT, SHARE, TOKENS, USD

ROWS = 50


def now(metric: str) -> str:
    return select(metric, SCOPE, 'origin=""')


ACTIVE = now("dsh_session_last_activity_timestamp_seconds")
PRESSURE = now("dsh_context_pressure_ratio")
# Where a path has no stale markers, the series of a former model lingers for a few minutes.
LATEST_ROUTE = f"topk by (session) (1, timestamp({now('dsh_context_info')}))"
# VictoriaMetrics' timestamp() also finds a session that has just ended.
ROUTE = f"group by (session, model) ({LATEST_ROUTE} and on (session) {ACTIVE})"


def stats() -> list[stat.Panel]:
    return [
        number("Active sessions", "Sessions with an event in the last 15 minutes.", f"count({ROUTE})", missing="0"),
        number("At work", "Active sessions in mid-turn.", f"sum({now('dsh_session_turn_open')})", missing="0"),
        number(
            "Near compaction",
            "Active sessions above 90% of their compaction threshold.",
            f"sum({PRESSURE} > bool 0.9)",
            steps=((None, "text"), (1, style.NEAR)),
            missing="0",
        ),
        number("Requests", "Answered in the time range.", f"round({RANGE.total('dsh_requests_total')})", missing="0"),
        number(
            "Compactions",
            "Completed in the time range.",
            RANGE.total("dsh_context_compactions_total", COMPLETED),
            missing="0",
        ),
        number(
            "Failed attempts",
            "Model calls that ended in an error in the time range, retried or not.",
            RANGE.total("dsh_model_failed_attempts_total"),
            missing="0",
        ),
        board.cache_share(),
        board.cost_number("Cost", "Of all calls in the time range.", RANGE.cost()),
    ]


def next_to_compact() -> table.Panel:
    forecast = f"min by (session) ({now('dsh_context_requests_until_compaction')})"
    resting = f"(time() - {ACTIVE} > 120 and {now('dsh_session_turn_open')} == 0)"
    # Sessions at rest come after those at work, and those without a forecast come last, by their pressure.
    rank = (
        f"(({forecast} + 1e9 and on (session) {resting}) or {forecast}"
        f" or 1e12 - max by (session) ({PRESSURE}) or 2e12 * group by (session) ({ROUTE}))"
    )
    first = f"bottomk({ROWS}, {rank})"

    def column(expr: str) -> str:
        return f"{expr} and on (session) {first}"

    def gauge(metric: str) -> str:
        return column(f"max by (session) ({now(metric)})")

    cost = session_cost(gauge)
    context = f"sum by (session) (max by (session, category) ({now('dsh_context_tokens')}))"
    activity = f"max by (session, project, instance) ({ACTIVE})"
    return panels.listing(
        "Next to be compacted",
        f"The {ROWS} active sessions nearest to compaction, by a forecast of their requests left. Those at rest "
        "come last. Context is in measured tokens, and pressure follows the harness's own measure.",
        {
            "session": board.session_column("Session", 385),
            "project": Column("Project"),
            "model": Column("Model", panels.custom(width=150)),
            "instance": Column("Host"),
        },
        [
            (marked(figure("Requests left", width=115), style.REQUESTS_LEFT), column(forecast)),
            (metered(figure("Pressure", SHARE, width=210), style.PRESSURE, 1), gauge("dsh_context_pressure_ratio")),
            (figure("Context", TOKENS, None, 90), column(context)),
            (figure("Cost", USD, 2, 80), cost.total("session")),
            (board.list_column(), cost.list_part),
            (figure("Quiet for", "s", 0, 90), column(f"clamp_min(round(time() - {activity}), 0)")),
            (None, f"{first} * on (session) group_right () {ROUTE}"),
        ],
        "No active session",
        order=(6, False),
    )


def most_expensive() -> table.Panel:
    def highest(metric: str) -> str:
        return f"max by (session, project) (max_over_time({select(metric, SCOPE)}[$__range]))"

    cost = session_cost(highest)
    dearest = f"topk({ROWS}, {cost.total('session, project')})"

    def column(metric: str) -> str:
        return f"{highest(metric)} and {dearest}"

    return panels.listing(
        "Most expensive sessions",
        "Sessions that were active in the time range, by what they have cost since they began.",
        {"session": board.session_column("Session", 385), "project": Column("Project")},
        [
            (metered(figure("Cost", USD, 2, 320), ((None, style.ACCENT),)), dearest),
            (board.list_column(), f"{cost.list_part} and {dearest}"),
            (figure("Turns"), column("dsh_session_turns")),
            (figure("Steps"), column("dsh_session_steps")),
            (figure("Compactions"), column("dsh_session_compactions")),
            (figure("Tokens reclaimed", TOKENS, None), column("dsh_session_reclaimed_tokens")),
        ],
        "No session with a cost",
    )


def durations(metric: str, by: str) -> list[tuple[Column | None, str]]:
    """Columns for a histogram of seconds."""
    count = f"({STORE_RANGE.total(f'{metric}_count', by=by)} > 0)"
    time = f"({STORE_RANGE.total(f'{metric}_sum', by=by)} and {count})"
    slow = f"histogram_quantile(0.95, {STORE_RANGE.total(f'{metric}_bucket', by=f'le, {by}')}) and {count}"
    return [
        (metered(figure("In all", "s", None, 220), ((None, style.ACCENT),)), time),
        (figure("Average", "s", None), f"{time} / {count}"),
        (figure("95th percentile", "s", None), slow),
    ]


def tool_time() -> table.Panel:
    return panels.listing(
        "Time in tools",
        "Which tools keep agents waiting, from a call to its result. The project filter does not apply.",
        {"tool": Column("Tool", panels.custom(width=210))},
        durations("dsh_tool_execution_duration_seconds", "tool"),
        "No tool calls",
    )


def compaction_time() -> table.Panel:
    by = "trigger, outcome"
    started = f"round({STORE_RANGE.total('dsh_context_compaction_triggers_total', by=by)}) > 0"
    return panels.listing(
        "Compactions by trigger",
        "What started them, and how long they held their agents up. One by overflow came too late: the provider had "
        "refused the request. The project filter does not apply.",
        {"trigger": Column("Trigger"), "outcome": Column("Outcome")},
        [(figure("Count", width=70), started), *durations("dsh_context_compaction_duration_seconds", by)],
        "No compactions",
    )


def unexplained() -> bargauge.Panel:
    sums = {
        "In contexts now": f"sum({now('dsh_context_estimate_gap_tokens')})",
        "Sent": RANGE.total("dsh_context_sent_gap_tokens_total"),
    }
    about = (
        "Tokens that belong to no category. They are 0 unless a provider counts several times more than the log holds."
    )
    queries = [panels.instant(f"{expr} or vector(0)", name) for name, expr in sums.items()]
    return panels.gauges("Unexplained tokens", about, queries, TOKENS).color_scheme(panels.fixed(style.NEAR))


def dashboard() -> model.Dashboard:
    variables = [*board.scope(), board.group_by()]
    page = board.Board("fleet", "Fleet", "All sessions: pressure, cost and faults.", "6h", "1m", variables)
    page.line(3, *stats())
    page.line(10, next_to_compact())
    page.line(8, most_expensive())

    def counts(title: str, about: str, growth: str) -> timeseries.Panel:
        return bars(title, about, COUNT, board.grouped(f"sum by ($by) (round({growth}))")).decimals(0).axis_soft_max(4)

    def quantile(metric: str) -> prometheus.Dataquery:
        return board.grouped(f"histogram_quantile(0.95, {BAR.total(f'{metric}_bucket', by='le, $by')}) >= 0", "NaN")

    switches = f'label_replace({BAR.growth("dsh_model_switches_total")}, "model", "$1", "to_model", "(.*)")'
    peak, route = (f"max_over_time({gauge}{BAR.within})" for gauge in (PRESSURE, now("dsh_context_info")))
    pressure = board.grouped(
        f"max by ($by) ({peak} * on (session) group_left (model) topk by (session) (1, {route}))", "NaN"
    )
    page.section("By ${by:text}")
    page.line(
        8,
        panels.stepwise("Highest pressure", "The session nearest to its compaction threshold.", SHARE, pressure)
        .axis_soft_max(1)
        .thresholds(panels.thresholds(((None, "transparent"), (1, style.BAD))))
        .thresholds_style(common.GraphThresholdsStyleConfig().mode(kind.GraphThresholdsStyleMode.DASHED)),
        counts("Requests over time", "Requests that the model answered.", BAR.growth("dsh_requests_total")),
        board.cost_by_group("Cost over time"),
    )
    page.line(
        7,
        counts(
            "Compactions over time", "Completed compactions.", BAR.growth("dsh_context_compactions_total", COMPLETED)
        ),
        counts("Prunes over time", "Tool results that the harness shortened.", BAR.growth("dsh_context_prunes_total")),
        counts(
            "Model switches over time", "Changes of route within a session. By model, the one switched to.", switches
        ),
    )
    written, writing = (BAR.total(f"dsh_model_decode_{unit}_total", by="$by") for unit in ("tokens", "seconds"))
    page.line(
        7,
        counts(
            "Failed attempts over time",
            "Model calls that ended in an error.",
            BAR.growth("dsh_model_failed_attempts_total"),
        ),
        panels.stepwise(
            "Reply time, 95th percentile",
            "From a step's start to its reply, retries included.",
            "s",
            quantile("dsh_model_latency_seconds"),
        ),
        panels.stepwise(
            "First token, 95th percentile",
            "From a step's start to its first token.",
            "s",
            quantile("dsh_model_first_token_seconds"),
        ),
        panels.stepwise(
            "Output tokens a second",
            "From the first token to the end of the reply. If it holds while replies slow down, they have grown longer.",
            COUNT,
            board.grouped(f"{written} / ({writing} > 0)", "NaN"),
        ),
    )
    page.section("Waiting")
    page.line(7, tool_time(), compaction_time())

    def faults(title: str, about: str, metric: str, where: str, label: str) -> bargauge.Panel:
        expr = f"round({RANGE.total(metric, where, label)})"
        return panels.ranking(title, about, expr, label, COUNT, "None", top=6).color_scheme(panels.fixed(style.NEAR))

    page.section("Faults")
    page.line(
        6,
        faults("Model errors", "Failed attempts by error code.", "dsh_model_failed_attempts_total", "", "code"),
        faults("Tool errors", "Tool calls that failed.", "dsh_tool_executions_total", 'outcome="error"', "tool"),
        faults(
            "Unfinished turns",
            "Turns that did not complete, by the harness's reason.",
            "dsh_turn_ends_total",
            'reason!="completed"',
            "reason",
        ),
    )
    page.line(
        5,
        faults("Retries", "The model errors that the harness tried again.", "dsh_model_retries_total", "", "code"),
        faults(
            "Calls with unknown figures",
            "Calls without a known usage, window or price. One without a price may still have a list cost.",
            "dsh_missing_values_total",
            "",
            "value",
        ),
        faults(
            "Unanswered steps",
            "Steps whose request got no full answer, even after retries.",
            "dsh_step_ends_total",
            'outcome!="completed"',
            "outcome",
        ),
        unexplained(),
    )
    return page.build()
