"""The Session dashboard's panels that show single requests.

They ask for raw samples, with instant queries on range selectors: a range query would resample them, dropping some
requests and repeating others. All samples of a request have one timestamp, which joins them.
"""

import json
import re
from urllib.parse import quote

import panels
import transform
from grafana_foundation_sdk.builders import prometheus, table, trend
from grafana_foundation_sdk.models import common as kind
from panels import Column, Property, coloured, custom, link
from style import CATEGORIES, CUTS, EVENTS, PROVIDER, TOKENS

SESSION = 'session="$session"'
PAGE = "${page:raw}/session/${session:percentencode}"
MARKED = (*CUTS, "model_switch")


def samples(names: str) -> prometheus.Dataquery:
    return panels.rows(f'{{__name__=~"dsh_request_({names})", {SESSION}}}[$__range]')


def chart() -> trend.Panel:
    x, prompt = "Number", "dsh_request_prompt_tokens"
    categories = {f"{name} (last)": part.title for name, part in CATEGORIES.items()}
    markers = {f"{name} (max)": EVENTS[name].title for name in MARKED}
    counted = f"{prompt} (last)"
    steps = [
        transform.pivot("A", "category"),
        transform.pivot("B", "__name__"),
        transform.pivot("C", "event"),
        transform.join("outer"),
        transform.rename("dsh_request_(number|turn)", x),
        # VictoriaMetrics stores a NaN where a series ends.
        transform.keep_positive(x),
        transform.group(x, {**dict.fromkeys([*CATEGORIES, prompt], "last"), **dict.fromkeys(MARKED, "max")}),
        transform.sort(x),
        transform.columns({x: x, **categories, counted: PROVIDER.title, **markers}),
    ]
    about = (
        "What the model saw in each request, in measured tokens. The parts add up to the provider's count of the "
        "prompt, which is the line. A dot marks the first request after a compaction, "
        "prune or edit, at the height of the tokens cut, or after a model switch, at the tokens lost from the cache. "
        "Per turn, a bar is the turn's last request and a dot its largest event. Widen the time range for earlier bars."
    )
    queries = [samples("context_tokens"), samples("${per}|prompt_tokens"), samples("event_tokens")]
    panel = (
        panels.ask(trend.Panel(), "Context history, per ${per:text}", about, queries)
        .transformations(steps)
        .x_field(x)
        .unit(TOKENS)
        .draw_style(kind.GraphDrawStyle.BARS)
        .bar_width_factor(0.85)
        .fill_opacity(100)
        .line_width(0)
        .show_points(kind.VisibilityMode.NEVER)
        .stacking(panels.stacked())
        .legend(panels.legend())
        .tooltip(panels.tooltip())
        .override_by_name(x, [Property("unit", "none"), Property("decimals", 0), *custom(axisSoftMax=12)])
        .override_by_name(PROVIDER.title, panels.LINE_OVER_BARS)
    )
    panels.when_empty(panel, "No request in this time range")
    dot = custom(drawStyle="points", showPoints="always", pointSize=11, stacking=panels.UNSTACKED)
    for title in markers.values():
        panel.override_by_name(title, dot)
    return panels.paint(panel, *CATEGORIES.values(), PROVIDER, *(EVENTS[name] for name in MARKED))


def switch_traces() -> str:
    """Explore, searching the chosen trace source for this session's model switches."""
    # Grafana decodes a link before it follows it, so `&&` would end the parameter.
    search = '{ name = "model_switch" } | { span.dsh.session = "${session:percentencode}" }'
    query = {"refId": "A", "queryType": "traceql", "query": search}
    pane = {"datasource": "${traces}", "queries": [query], "range": {"from": "${__from}", "to": "${__to}"}}
    pieces = re.split(r"(\$\{.*?\})", json.dumps({"a": pane}, separators=(",", ":")))
    return "/explore?schemaVersion=1&panes=" + "".join(p if p.startswith("${") else quote(p) for p in pieces)


def events() -> table.Panel:
    number = "dsh_request_number"
    page = link("Open the request on the exporter's page", PAGE + "/${__value.raw}", new_tab=True)
    columns = {
        "Time\\event": Column("Time", custom(width=170)),
        number: Column("Before request", [Property("unit", "none"), page]),
        "dsh_request_turn": panels.figure("Turn", width=70),
    }
    for name, part in EVENTS.items():
        # Samples carry no sign, so the unit does.
        sign = "−" if name in CUTS else "+" if name == "injection" else "↻ "
        look = [
            Property("unit", f"currency:{sign}"),
            coloured(part.colour),
            *custom(cellOptions={"type": "color-text"}),
        ]
        traces = [link("Find the switch in traces", switch_traces(), new_tab=True)] if name == "model_switch" else []
        columns[name] = Column(part.title, look + traces)
    steps = [
        transform.pivot("A", "event"),
        transform.pivot("B", "__name__"),
        transform.join("inner"),
        transform.keep_positive(number),
        transform.sort(number, descending=True),
    ]
    about = (
        "What changed the context between two requests, newest first: tokens cut (−), injected (+), or sent "
        "again in full after a model switch (↻). A switch links to its trace once a trace source is chosen above."
    )
    queries = [samples("event_tokens"), samples("number|turn")]
    return panels.grid("Context events", about, queries, steps, columns, "No event in this time range")
