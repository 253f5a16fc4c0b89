"""One session in depth, whether it is at work, finished or backfilled."""

import board
import history
import panels
import style
from grafana_foundation_sdk.builders import bargauge, common, stat, table, timeseries
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import common as kind
from grafana_foundation_sdk.models import dashboard as model
from history import SESSION
from panels import figure, number, over_time
from promql import select, session_cost
from style import CATEGORIES, SHARE, TOKENS, USD, Part

EXPORTER = "http://127.0.0.1:9465"
CONTEXT = Part("Context", style.ACCENT)
THRESHOLD = Part("Compaction threshold", style.EVENTS["compaction"].colour)
WINDOW = Part("Window", style.NEUTRAL)


def last(metric: str, *matchers: str) -> str:
    return f"last_over_time({select(metric, *matchers)}[$__range])"


def latest(metric: str, where: str = "", by: str = "") -> str:
    """A gauge as it is, or else as it was when the session went quiet, by the source that saw the session last."""
    newest = f"topk(1, {last('dsh_session_last_activity_timestamp_seconds', SESSION)})"
    then = f"{last(metric, SESSION, where)} and on (job, instance, origin) {newest}"
    now = select(metric, SESSION, where)
    if not by:
        return f"(max({now}) or max({then}))"
    # A former model or tool is still in the range, so keep the series that were seen last. Steps miss a backfilled
    # gauge, which lasts a millisecond, but that has no former series.
    seen = f"max_over_time(timestamp({now})[$__range:5m])"
    choices = [now, f"{then} and {seen} == scalar(max({seen}))", then]
    return f"({' or on () '.join(f'max by ({by}) ({choice})' for choice in choices)})"


def last_request(metric: str, where: str = "") -> str:
    """A figure of the newest request. Scraped, each slot ends with another request."""
    newest = f"topk(1, {last('dsh_request_number', SESSION)})"
    return f"max({last(metric, SESSION, where)} and on (job, instance, origin, slot) {newest})"


def tokens(category: str) -> str:
    where = f'category="{category}"'
    return f"({latest('dsh_context_tokens', where)} or {last_request('dsh_request_context_tokens', where)})"


CONTEXT_TOKENS = (
    f"(sum({latest('dsh_context_tokens', by='category')})"
    f" or {' + '.join(last_request('dsh_request_context_tokens', f'category={name!r}') for name in CATEGORIES)})"
)


def identity() -> stat.Panel:
    about = "The session's project and the model of its latest request."
    query = panels.instant(latest("dsh_context_info", by="project, model"), "{{project}} · {{model}}")
    return (
        panels.ask(stat.Panel(), "Project and model", about, [query])
        .no_value("unknown")
        .color_mode(kind.BigValueColorMode.NONE)
        .graph_mode(kind.BigValueGraphMode.NONE)
        .text_mode(kind.BigValueTextMode.NAME)
        .reduce_options(panels.last_value())
        .text(common.VizTextDisplayOptions().value_size(17))
    )


def stats() -> list[stat.Panel]:
    turns = f"{latest('dsh_session_turns')} or {last_request('dsh_request_turn')}"
    return [
        number("Turns", "Turns that the session has started.", turns),
        number("Steps", "Steps that it has started. Each makes one request.", latest("dsh_session_steps")),
        number(
            "Tokens reclaimed",
            "Tokens that compaction, pruning and edits have cut from its context.",
            latest("dsh_session_reclaimed_tokens"),
            TOKENS,
            decimals=None,
        ),
        number("Injections", "Messages added by the harness and its plugins.", latest("dsh_session_injections")),
        number("Switches", "Changes of provider or model.", latest("dsh_session_model_switches")),
        board.cost_number("Cost", "What its calls have cost, without its subagents.", session_cost(latest)),
        number(
            "Pressure",
            "The harness's own measure of the context over its compaction threshold. It compacts at 100%.",
            latest("dsh_context_pressure_ratio"),
            SHARE,
            steps=style.PRESSURE,
        ),
        number(
            "Requests left",
            "Until compaction, at the recent rate of growth. Only an active session that grows has a forecast.",
            f"min({select('dsh_context_requests_until_compaction', SESSION)})",
            steps=style.REQUESTS_LEFT,
            missing="no forecast",
        ),
    ]


def occupancy() -> timeseries.Panel:
    curves = {
        CONTEXT: f"sum(max by (category) ({select('dsh_context_tokens', SESSION)}))",
        THRESHOLD: f"max({select('dsh_context_compaction_threshold_tokens', SESSION)})",
    }
    about = "The context against the clock, for as long as an exporter followed the session."
    queries = [over_time(expr, part.title) for part, expr in curves.items()]
    panel = panels.lines("Context over time", about, TOKENS, *queries, missing="Not followed live")
    panel.override_by_name(THRESHOLD.title, panels.custom(lineStyle={"fill": "dash", "dash": [8, 6]}, lineWidth=1))
    return panels.paint(panel, *curves)


def subagents() -> table.Panel:
    direct = last("dsh_context_info", 'parent="$session"')
    descendants = last("dsh_subagent_info", 'root="$session"')
    children = f"({descendants} or ({direct} and on (session) {last('dsh_subagent_info')}))"

    def of_children(metric: str) -> str:
        return f"max by (session) ({last(metric)} and on (session) {children})"

    cost = session_cost(of_children)
    context = (
        f"sum by (session) (max by (session, category) ({last('dsh_context_tokens')} and on (session) {children}))"
    )
    return panels.listing(
        "Subagents",
        "The sessions that this one delegated to, with their latest figures.",
        {"session": board.session_column("Subagent", 320)},
        [
            (figure("Steps"), of_children("dsh_session_steps")),
            (figure("Context", TOKENS, None), context),
            (panels.marked(figure("Pressure", SHARE), style.PRESSURE), of_children("dsh_context_pressure_ratio")),
            (figure("Cost", USD, 3), cost.total("session")),
            (board.list_column(3), cost.list_part),
        ],
        "No subagents",
    )


def graph() -> table.Panel:
    status = latest("dsh_graph_info", by="status")

    def beside_status(value: str) -> str:
        return f"{status} * on () group_left () {value}"

    return panels.listing(
        "Agent graph",
        "Is the graph moving? A revision that stands still while a wake-up is pending means that it is stuck. Items "
        "that its snapshot leaves out are not in Graph work.",
        {"status": panels.Column("Status")},
        [
            (figure("Revision"), beside_status(latest("dsh_graph_revision"))),
            (panels.yes_or_no("Wake-up pending"), beside_status(latest("dsh_graph_pending_wake"))),
            (figure("Items left out"), beside_status(f"sum({latest('dsh_graph_omitted_items', by='kind')})")),
        ],
        "No agent graph",
    )


def sessions() -> build.QueryVariable:
    longest_first = "sort_desc(max by (session) (max_over_time(dsh_request_number[$__range])))"
    variable = board.query_variable("session", f"query_result({longest_first})").regex('/session="(.+)"/')
    return variable.description("The sessions with a request in the time range, longest first.")


def dashboard() -> model.Dashboard:
    variables: list[board.Variable] = [
        sessions(),
        board.one_of("per", "One bar per", {"request": "number", "turn": "turn"}),
        build.DatasourceVariable("traces").label("Traces").type("tempo").description("Where model switches link to."),
        build.TextBoxVariable("page")
        .label("Exporter's page")
        .default_value(EXPORTER)
        .current(model.VariableOption(text=EXPORTER, value=EXPORTER))
        .description("Where your browser reaches the exporter of this session."),
    ]
    page = board.Board("session", "Session", "What fills one session's context window.", "6h", "30s", variables)
    own_page = build.DashboardLink("On the exporter's page").type(model.DashboardLinkType.LINK).icon("external link")
    page.builder.link(own_page.url(history.PAGE).target_blank(True))

    page.line(3, identity(), *stats(), widths=[5, 2, 2, 3, 2, 2, 3, 2, 3])
    page.line(12, history.chart())
    composition = {part: tokens(name) for name, part in CATEGORIES.items()}
    threshold, pressure = latest("dsh_context_compaction_threshold_tokens"), latest("dsh_context_pressure_ratio")
    page.line(
        7,
        panels.parts(
            "Composition now",
            "Each part in tokens, measured from the provider's counts. For a finished session, as it ended.",
            composition,
            TOKENS,
        ),
        panels.parts(
            "Against the window",
            "The context is the provider's count of the last prompt, plus what has come since. Headroom is what is "
            "left, by the harness's own measure, until it compacts. Its threshold is assumed unless the exporter's "
            "config gives it.",
            {
                CONTEXT: CONTEXT_TOKENS,
                THRESHOLD: threshold,
                Part("Headroom", style.GOOD): f"round({threshold} * clamp_min(1 - {pressure}, 0))",
                WINDOW: latest("dsh_context_window_tokens"),
            },
            TOKENS,
        ),
        panels.ranking(
            "Largest tool schemas",
            "Tokens of the five largest schemas. Every request sends them again.",
            latest("dsh_context_tool_schema_tokens", by="tool"),
            "tool",
            TOKENS,
            "unknown",
            top=5,
        ).color_scheme(panels.fixed(CATEGORIES["tool_schemas"].colour)),
    )
    page.line(9, history.events(), occupancy(), widths=[14, 10])

    def by_status(title: str, about: str, metric: str, missing: str) -> bargauge.Panel:
        query = panels.instant(latest(metric, by="status"), "{{status}}")
        return panels.gauges(title, about, [query], style.COUNT, missing)

    page.line(
        6,
        subagents(),
        by_status("Todos", "The items of the session's todo list.", "dsh_session_todos", "No todo list"),
        by_status("Graph work", "The work items of its agent graph.", "dsh_graph_work_items", "No agent graph"),
        widths=[14, 5, 5],
    )
    messages = latest("dsh_context_messages")
    page.line(
        4,
        number("Messages", "Messages in the context now.", messages),
        number(
            "Tokens per message",
            "The context over its messages. Pruning helps with a few large ones, compaction with many small ones.",
            f"round({CONTEXT_TOKENS} / ({messages} > 0))",
            TOKENS,
            decimals=None,
        ),
        number(
            "Times cut",
            "How often compaction, pruning or an edit has replaced part of the conversation.",
            latest("dsh_context_version"),
        ),
        graph(),
        widths=[4, 6, 4, 10],
    )
    return page.build()
