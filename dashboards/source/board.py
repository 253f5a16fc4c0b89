"""What every dashboard has: a data source, links to the others, variables and a layout."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.builders import prometheus, stat, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model
from panels import SOURCE, Column, Property, bars, custom, figure, link, number, over_time
from promql import BAR, RANGE, Cost, labelled
from style import APPROXIMATE_USD, CACHE_SHARE, SHARE, USD

TAG = "dsh-exporter"
LIST_PRICE = "≈ marks the maker's list price, which stands in where a route has no price of its own."

Variable = Builder[model.VariableModel]


class Board:
    def __init__(self, uid: str, title: str, about: str, since: str, refresh: str, variables: Sequence[Variable]):
        others = build.DashboardLink("dsh").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
        source = build.DatasourceVariable("datasource").label("Data source").type("prometheus")
        self.builder = (
            build.Dashboard(f"dsh / {title}")
            .uid(f"dsh-{uid}")
            .description(about)
            .tags([TAG])
            .time(f"now-{since}", "now")
            .refresh(refresh)
            .tooltip(model.DashboardCursorSync.CROSSHAIR)
            .link(others)
            .variables([source, *variables])
        )

    def section(self, title: str) -> None:
        self.builder.with_row(build.Row(title))

    def line(self, height: int, *panels: Builder[model.Panel], widths: Sequence[int] = ()) -> None:
        """Fills the 24 columns with these panels, evenly unless told otherwise."""
        widths = widths or [24 // len(panels)] * len(panels)
        assert sum(widths) == 24
        for panel, width in zip(panels, widths, strict=True):
            panel.build().grid_pos = model.GridPos(h=height, w=width)
            self.builder.with_panel(panel)

    def build(self) -> model.Dashboard:
        dashboard = self.builder.build()
        for place, panel in enumerate(dashboard.panels or [], start=1):
            panel.id_val = place
        return dashboard


def query_variable(name: str, query: str) -> build.QueryVariable:
    return (
        build.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def any_of(name: str, metric: str, label: str) -> build.QueryVariable:
    """A filter whose "All" also takes in series without the label."""
    everything = model.VariableOption(selected=True, text="All", value="$__all")
    variable = query_variable(name, f"label_values({metric}, {label})").sort(model.VariableSort.ALPHABETICAL_ASC)
    return variable.multi(True).include_all(True).all_value(".*").current(everything)


def one_of(name: str, title: str, choices: Mapping[str, str]) -> build.CustomVariable:
    """A choice among texts, each standing for a value. The first is the default."""
    options = [model.VariableOption(index == 0, *choice) for index, choice in enumerate(choices.items())]
    query = ",".join(f"{text} : {value}" for text, value in choices.items())
    return build.CustomVariable(name).label(title).values(query).options(options).current(options[0])


def scope() -> list[Variable]:
    """The variables of `promql.SCOPE`, and free filters for a store's other labels."""
    labels = {"host": "instance", "team": "team", "project": "project"}
    filters = build.AdHocVariable("filters").label("Filters").datasource(SOURCE)
    return [*(any_of(name, "dsh_requests_total", label) for name, label in labels.items()), filters]


def group_by() -> Variable:
    labels = {"project": "project", "model": "model", "host": "instance", "team": "team", "user": "user"}
    return one_of("by", "Group by", labels).description("Team and user are labels that the config gives to a store.")


def grouped(expr: str, idle: str = "0") -> prometheus.Dataquery:
    """Names each series by the label that `group_by` chose. Series without that label are `(none)`.

    A group with requests but no value gets the `idle` one, so that it has the same colour in all panels.
    """
    every_group = f"({expr}) or {idle} * {BAR.total('dsh_requests_total', by='$by')}"
    return over_time(named_by_group(every_group), "{{name}}")


def named_by_group(expr: str) -> str:
    return f'label_replace({labelled(expr, "name", "(none)")}, "name", "$1", "$by", "(.+)")'


def cost_bars(title: str, about: str, known: prometheus.Dataquery, listed: str, name: str) -> timeseries.Panel:
    """Stacks list costs on known costs, in paler bars whose names start with ≈."""
    queries = known, over_time(listed, f"≈ {name}")
    panel = bars(title, f"{about} {LIST_PRICE}", USD, *queries, missing="No cost")
    return panel.override_by_regexp("≈.*", custom(fillOpacity=45))


def cost_by_group(title: str) -> timeseries.Panel:
    cost = BAR.cost("$by")
    about = "Each call at the price of its own time."
    return cost_bars(title, about, grouped(cost.known, "NaN"), named_by_group(cost.listed), "{{name}}")


def cost_number(title: str, about: str, cost: Cost, missing: str = "unknown") -> stat.Panel:
    """The sum of both parts, with ≈ if it holds a list price."""
    approximate = labelled(f"{cost.total()} and on () ({cost.listed} > 0)", "price", "list")
    expr = f"{approximate} or on () {labelled(cost.total(), 'price', 'known')}"
    panel = number(title, f"{about} {LIST_PRICE}", expr, USD, decimals=2, missing=missing, name="{{price}}")
    return panel.override_by_name("list", [Property("unit", APPROXIMATE_USD)])


def list_part(cost: Cost) -> stat.Panel:
    about = "The part of the cost that rests on the makers' list prices. Those routes may bill otherwise."
    return number("Of it at list price", about, cost.list_part, USD, decimals=2)


def list_column(decimals: int = 2) -> Column:
    """The part of the column before it that rests on list prices."""
    return figure("Of it at list price", USD, decimals, 135)


def session_column(title: str, width: int) -> Column:
    """Session labels, each a link to its own dashboard."""
    url = "/d/dsh-session?var-session=${__value.raw:percentencode}&${datasource:queryparam}&${__url_time_range}"
    return Column(title, [link("Open the session", url), *custom(width=width)])


def cache_share() -> stat.Panel:
    return number(
        "Cache hit share",
        "The share of prompt tokens that came from the provider's cache.",
        RANGE.cache_share(),
        SHARE,
        decimals=1,
        steps=CACHE_SHARE,
    )
