"""Grafana's transformations. The SDK leaves their options untyped."""

from collections.abc import Mapping

from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, MatcherConfig

Step = DataTransformerConfig


def pivot(query: str, label: str) -> Step:
    """One row for each time and one column for each value of the label. It also drops repeated samples."""
    options = {"rowField": "Time", "columnField": label, "valueField": f"Value #{query}", "emptyValue": "null"}
    return Step("groupingToMatrix", filter_val=MatcherConfig("byRefId", query), options=options)


def join(mode: str) -> Step:
    """Joins all frames on their time."""
    return Step("joinByField", options={"mode": mode})


def merge() -> Step:
    return Step("merge", options={})


def rename(pattern: str, name: str) -> Step:
    return Step("renameByRegex", options={"regex": pattern, "renamePattern": name})


def keep_positive(field: str) -> Step:
    condition = {"fieldName": field, "config": {"id": "greater", "options": {"value": 0}}}
    return Step("filterByValue", options={"type": "include", "match": "all", "filters": [condition]})


def group(key: str, reducers: Mapping[str, str]) -> Step:
    """One row for each value of the key. A reduced field is then called `name (reducer)`."""
    fields = {name: {"operation": "aggregate", "aggregations": [reducer]} for name, reducer in reducers.items()}
    return Step("groupBy", options={"fields": {key: {"operation": "groupby", "aggregations": []}, **fields}})


def sort(field: str, descending: bool = False) -> Step:
    return Step("sortBy", options={"sort": [{"field": field, "desc": descending}]})


def columns(titles: Mapping[str, str]) -> Step:
    """Keeps these fields alone, in this order and under these titles."""
    options = {
        "includeByName": dict.fromkeys(titles, True),
        "indexByName": {name: index for index, name in enumerate(titles)},
        "renameByName": dict(titles),
    }
    return Step("organize", options=options)
