"""Row formatters, which select the cells that a table shows for each kind of result."""

from collections.abc import Callable
from typing import TypeAlias

from paras_db.model.filters import MEASURE_BOUNDS, SIDES
from paras_db.model.measures import MAIN_MEASURES
from paras_db.model.ranges import merge_bounds
from paras_db.model.thresholds import AXES, format_rounded, format_threshold
from paras_db.query.rule_query import RuleQuery
from paras_db.runtime.formatting import format_itemset
from paras_db.storage.session import Row

RowFormatter: TypeAlias = Callable[[Row], Row]
"""Converts a result row to table cells by heading."""


def get_display_sides(row: Row) -> list[list[str]]:
    """Return the labels of each side of the rule `row`, or its item names if it has no labels.

    The two bounds of a column are one element, such as `28<=age<65`.
    """
    return [merge_bounds(row.get(f"{side}_labels") or row[side]) for side in SIDES]


def format_rule(row: Row) -> str:
    """Return the rule `row` as `{a, b} => {c}`."""
    return " => ".join(map(format_itemset, get_display_sides(row)))


def make_rule_formatter(query: RuleQuery) -> RowFormatter:
    """Return a formatter with the main measures and any that `query` sorts or filters by."""
    measures = [*MAIN_MEASURES, query.sort or "lift"]
    measures += [name.partition("_")[2] for name in query.filters if name in MEASURE_BOUNDS]
    if "significant" in query.filters:
        measures.append("p_value")

    def format_row(row: Row) -> Row:
        cells = {"change": row["change"]} if query.since else {}
        cells |= {"id": row["rule_id"], "rule": format_rule(row), "baskets": row["support_count"]}
        return cells | {name: row[name] for name in measures}

    return format_row


def make_region_formatter(basket_count: int) -> RowFormatter:
    """Return a formatter for Q4. If rows have rules, only a region's first row has its cells."""
    seen_region_ids = set()

    def format_range(row: Row, axis: str) -> str:
        lower, upper = row[f"lower_{axis}"], row[f"upper_{axis}"]
        upper_text = format_threshold(upper, basket_count, lower)
        if lower == upper:
            return f"exactly {upper_text}"
        return f"{format_rounded(lower, upper)} to {upper_text}"

    def format_row(row: Row) -> Row:
        region_id = row["region_id"]
        cells = {
            "depth": row["depth"],
            "region": region_id,
            **{axis: format_range(row, axis) for axis in AXES},
            "own rules": row["own_rules"],
            "adjacent": row["adjacent"] if row["depth"] else None,
        }
        if "rule_id" not in row:
            return cells
        if region_id is not None and region_id in seen_region_ids:
            cells = dict.fromkeys(cells)
        seen_region_ids.add(region_id)
        rule_text = format_rule(row) if row["own_rules"] else None
        return cells | {"id": row["rule_id"], "rule": rule_text}

    return format_row


def make_location_formatter(basket_count: int) -> RowFormatter:
    """Return a formatter for Q5, with a rule's simple and strict dominating locations."""

    def format_location(support: float | None, confidence: float) -> str:
        if support is None:
            return "none"
        return ", ".join(format_threshold(value, basket_count) for value in (support, confidence))

    def format_row(row: Row) -> Row:
        cells = {"id": row["rule_id"], "rule": format_rule(row)}
        for kind in ("simple", "strict"):
            cells[f"{kind} location"] = format_location(
                row[f"{kind}_support"], row[f"{kind}_confidence"]
            )
            cells[f"{kind} region"] = row[f"{kind}_region_id"]
        return cells

    return format_row
