"""The kinds of panel that the dashboards are made of, each with one look."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TypeVar

import transform
from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, table, timeseries, trend
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import common as kind
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from style import ACCENT, COUNT, Part, Steps

SOURCE = kind.DataSourceRef(type_val="prometheus", uid="${datasource}")

Panel = TypeVar("Panel", bargauge.Panel, stat.Panel, table.Panel, timeseries.Panel, trend.Panel)
Property = model.DynamicConfigValue


def instant(expr: str, legend: str = "") -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expr).instant().legend_format(legend or "__auto")


def rows(expr: str) -> prometheus.Dataquery:
    return instant(expr).format(PromQueryFormat.TABLE)


def over_time(expr: str, legend: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expr).range().legend_format(legend)


def ask(panel: Panel, title: str, about: str, queries: Sequence[prometheus.Dataquery]) -> Panel:
    """Gives a panel its title, its description and its queries, which are named A, B and so on."""
    for name, query in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(query.ref_id(name).datasource(SOURCE))
    return panel.title(title).description(about).datasource(SOURCE)


def fixed(colour: str) -> build.FieldColor:
    return build.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(colour)


def by_steps() -> build.FieldColor:
    return build.FieldColor().mode(model.FieldColorModeId.THRESHOLDS)


def thresholds(steps: Steps) -> build.ThresholdsConfig:
    levels = [model.Threshold(value, colour) for value, colour in steps]
    return build.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def coloured(colour: str) -> Property:
    return Property("color", fixed(colour).build())


def custom(**options: object) -> list[Property]:
    return [Property(f"custom.{name}", value) for name, value in options.items()]


def link(title: str, url: str, new_tab: bool = False) -> Property:
    return Property("links", [{"title": title, "url": url, "targetBlank": new_tab}])


def paint(panel: Panel, *parts: Part) -> Panel:
    for part in parts:
        panel.override_by_name(part.title, [coloured(part.colour)])
    return panel


def when_empty(panel: Panel, message: str) -> Panel:
    """A message for a panel without data, which the override keeps out of single cells and tooltips."""
    return panel.no_value(message).override_by_regexp(".*", [Property("noValue", None)])


def last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"]).values(False)


def number(
    title: str,
    about: str,
    expr: str,
    unit: str = COUNT,
    *,
    decimals: int | None = 0,
    steps: Steps = ((None, "text"),),
    missing: str = "unknown",
    name: str = "",
) -> stat.Panel:
    """One figure. An override can find it by its `name`."""
    panel = (
        ask(stat.Panel(), title, about, [instant(expr, name)])
        .unit(unit)
        .no_value(missing)
        .color_scheme(by_steps())
        .thresholds(thresholds(steps))
        .reduce_options(last_value())
        .graph_mode(kind.BigValueGraphMode.NONE)
        .text_mode(kind.BigValueTextMode.VALUE)
        .text(common.VizTextDisplayOptions().value_size(28))
    )
    return panel if decimals is None else panel.decimals(decimals)


def gauges(
    title: str, about: str, queries: Sequence[prometheus.Dataquery], unit: str, missing: str = "unknown"
) -> bargauge.Panel:
    """A horizontal bar for each series, on the scale of the longest."""
    return (
        ask(bargauge.Panel(), title, about, queries)
        .unit(unit)
        .min(0)
        .no_value(missing)
        .color_scheme(fixed(ACCENT))
        .reduce_options(last_value())
        .orientation(kind.VizOrientation.HORIZONTAL)
        .display_mode(kind.BarGaugeDisplayMode.BASIC)
        .value_mode(kind.BarGaugeValueMode.TEXT)
        .name_placement(kind.BarGaugeNamePlacement.LEFT)
        .sizing(kind.BarGaugeSizing.MANUAL)
        .min_viz_height(16)
        .max_viz_height(28)
        .text(common.VizTextDisplayOptions().title_size(12).value_size(14))
    )


def parts(title: str, about: str, exprs: Mapping[Part, str], unit: str) -> bargauge.Panel:
    """Horizontal bars in a fixed order, each in its own colour."""
    return paint(gauges(title, about, [instant(expr, part.title) for part, expr in exprs.items()], unit), *exprs)


def ranking(title: str, about: str, expr: str, label: str, unit: str, missing: str, top: int = 10) -> bargauge.Panel:
    """Horizontal bars for the largest values of a label."""
    query = instant(f"sort_desc(topk({top}, {expr} > 0))", f"{{{{{label}}}}}")
    # Without a display name, Grafana leaves a single bar unnamed.
    return gauges(title, about, [query], unit, missing).display_name(f"${{__field.labels.{label}}}")


def legend() -> common.VizLegendOptions:
    mode, placement = kind.LegendDisplayMode.LIST, kind.LegendPlacement.BOTTOM
    return common.VizLegendOptions().show_legend(True).display_mode(mode).placement(placement)


def tooltip() -> common.VizTooltipOptions:
    return common.VizTooltipOptions().mode(kind.TooltipDisplayMode.MULTI).sort(kind.SortOrder.NONE)


def stacked() -> common.StackingConfig:
    return common.StackingConfig().mode(kind.StackingMode.NORMAL).group("A")


UNSTACKED = {"mode": "none", "group": "A"}
LINE_OVER_BARS = custom(drawStyle="line", lineWidth=2, fillOpacity=0, stacking=UNSTACKED)


def lines(
    title: str, about: str, unit: str, *queries: prometheus.Dataquery, missing: str = "No data"
) -> timeseries.Panel:
    return (
        when_empty(ask(timeseries.Panel(), title, about, queries), missing)
        .unit(unit)
        .axis_soft_min(0)
        .color_scheme(build.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .line_width(2)
        .point_size(4)
        .legend(legend())
        .tooltip(tooltip())
    )


def stepwise(
    title: str, about: str, unit: str, *queries: prometheus.Dataquery, missing: str = "No data"
) -> timeseries.Panel:
    """Lines for queries over `promql.BAR`. A step is long enough to hold several samples."""
    return lines(title, about, unit, *queries, missing=missing).interval("5m").max_data_points(80)


def bars(
    title: str, about: str, unit: str, *queries: prometheus.Dataquery, missing: str = "No data"
) -> timeseries.Panel:
    """Stacked bars for queries over `promql.BAR`."""
    return (
        stepwise(title, about, unit, *queries, missing=missing)
        .draw_style(kind.GraphDrawStyle.BARS)
        .bar_width_factor(0.8)
        .fill_opacity(90)
        .line_width(0)
        .show_points(kind.VisibilityMode.NEVER)
        .stacking(stacked())
    )


@dataclass(frozen=True)
class Column:
    title: str
    properties: Sequence[Property] = ()


def figure(title: str, unit: str = COUNT, decimals: int | None = 0, width: int = 0) -> Column:
    properties = [Property("unit", unit), *([] if decimals is None else [Property("decimals", decimals)])]
    return Column(title, properties + (custom(width=width) if width else []))


def yes_or_no(title: str) -> Column:
    words = {"0": {"text": "no"}, "1": {"text": "yes"}}
    return Column(title, [Property("mappings", [{"type": "value", "options": words}])])


def marked(column: Column, steps: Steps) -> Column:
    """Colours a column's text by its value."""
    colours = [Property("color", by_steps().build()), Property("thresholds", thresholds(steps).build())]
    return Column(column.title, [*column.properties, *colours, *custom(cellOptions={"type": "color-text"})])


def metered(column: Column, steps: Steps, full: float | None = None) -> Column:
    """Draws a column as bars, which are full at the given value or else at the largest."""
    scale = [Property("min", 0), Property("fieldMinMax", True) if full is None else Property("max", full)]
    cell = custom(cellOptions={"type": "gauge", "mode": "basic", "valueDisplayMode": "text"})
    return Column(column.title, [*marked(column, steps).properties[:-1], *scale, *cell])


def grid(
    title: str,
    about: str,
    queries: Sequence[prometheus.Dataquery],
    steps: Sequence[transform.Step],
    columns: Mapping[str, Column],
    missing: str,
) -> table.Panel:
    """A table of the given fields, as the steps leave them."""
    titles = {name: column.title for name, column in columns.items()}
    panel = (
        ask(table.Panel(), title, about, queries)
        .transformations([*steps, transform.columns(titles)])
        .cell_height(kind.TableCellHeight.SM)
        .min_width(70)
    )
    when_empty(panel, missing)
    for column in columns.values():
        if column.properties:
            panel.override_by_name(column.title, list(column.properties))
    return panel


def listing(
    title: str,
    about: str,
    labels: Mapping[str, Column],
    values: Sequence[tuple[Column | None, str]],
    missing: str,
    order: tuple[int, bool] = (0, True),
) -> table.Panel:
    """A table with a query for each column of values, merged on the labels that they share.

    `order` is the query to sort by, which needs no column, and whether it descends.
    """
    names = [f"Value #{name}" for name in ascii_uppercase[: len(values)]]
    columns = {**labels, **{name: column for name, (column, _) in zip(names, values, strict=True) if column}}
    steps = [transform.merge(), transform.sort(names[order[0]], descending=order[1])]
    return grid(title, about, [rows(expr) for _, expr in values], steps, columns, missing)
