"""The endpoint for the stable region of a setting, and the nearest thresholds outside it."""

import math
from dataclasses import replace

from paras_db.explorer.nearest_rules import find_nearest_rules
from paras_db.explorer.request_parameters import RequestParameters
from paras_db.explorer.serialization import JsonObject, serialize_setting, serialize_threshold
from paras_db.model.thresholds import (
    AXES,
    Setting,
    describe_region_bounds,
)
from paras_db.output.charts.grid import get_threshold
from paras_db.output.charts.parameter_space import clamp_coordinate, get_region_rectangle
from paras_db.output.region import can_raise_threshold
from paras_db.query.builder import QueryBuilder
from paras_db.query.rule_query import RuleQuery
from paras_db.query.summaries import fetch_next_higher_values
from paras_db.storage.session import Row


def get_region(parameters: RequestParameters) -> JsonObject:
    """Return the region of the filtered rules. `point` and `rectangle` are overlays of the map."""
    builder, session = parameters.setting_builder, parameters.setting_builder.session
    query, y_measure = parameters.parse_rule_query(), parameters.parse_y_measure()
    region = _fetch_region(builder, query)
    thresholds = {measure: get_threshold(query, measure) for measure in (*AXES, y_measure)}
    bounds = describe_region_bounds(region, builder.info.baskets, thresholds)
    map_axes = ("support", y_measure)
    return {
        "region_id": region["region_id"],
        "own_rules": region["own_rules"],
        "total_rules": region["total_rules"],
        "setting": serialize_setting(session, query.setting),
        "point": {"support": thresholds["support"], "y": clamp_coordinate(thresholds[y_measure])},
        "rectangle": get_region_rectangle(region, y_measure),
        "bounds": {axis: bounds[axis] for axis in map_axes},
        "steps": _find_steps(builder, query, region, map_axes),
        "lenders": None if query.filters else _fetch_lenders(builder, query.setting),
        "nearest": None if region["total_rules"] else find_nearest_rules(builder, query, y_measure),
        "is_below_floors": session is not parameters.builder.session,
    }


def _fetch_region(builder: QueryBuilder, query: RuleQuery) -> Row:
    """Return the Q2 row for the setting and the filters of `query`."""
    filter_keywords = RuleQuery(query.setting, query.filters).to_options()
    (region,) = builder.region(*query.setting, **filter_keywords).fetch_rows()
    return region


def _fetch_lenders(builder: QueryBuilder, setting: Setting) -> list[JsonObject]:
    """Return the upper corner, id and rule count of each direct lender."""
    return [
        serialize_setting(builder.session, (row["upper_support"], row["upper_confidence"]))
        | {"region_id": row["region_id"], "own_rules": row["own_rules"]}
        for row in builder.neighbors(*setting).fetch_rows()
        if row["depth"] and row["own_rules"]
    ]


def _find_steps(
    builder: QueryBuilder, query: RuleQuery, region: Row, axes: tuple[str, str]
) -> JsonObject:
    """Return for each of `axes` the nearest thresholds that give `more` and `fewer` rules."""

    def serialize_step(axis: str, value: float | None) -> JsonObject | None:
        if value is None:
            return None
        return serialize_threshold(axis, value, builder.info.baskets, get_threshold(query, axis))

    higher_thresholds = _find_higher_thresholds(builder, query, region, axes)
    return {
        axis: {
            "more": serialize_step(axis, region[f"next_{axis}"]),
            "fewer": serialize_step(axis, higher_thresholds.get(axis)),
        }
        for axis in axes
    }


def _find_higher_thresholds(
    builder: QueryBuilder, query: RuleQuery, region: Row, axes: tuple[str, str]
) -> dict[str, float]:
    """Return by axis the upper bound of the next region, or a value just past the last one."""
    bounds = {
        axis: region[f"upper_{axis}"]
        for axis in axes
        if region["total_rules"] and can_raise_threshold(axis, region[f"upper_{axis}"])
    }
    just_above = {axis: math.nextafter(bound, math.inf) for axis, bound in bounds.items()}
    if query.filters and bounds:  # One scan of the matching rules is faster than two more regions.
        next_bounds = fetch_next_higher_values(builder.session, query, bounds)
    else:
        next_bounds = {
            axis: _fetch_region(builder, _replace_threshold(query, axis, value))[f"upper_{axis}"]
            for axis, value in just_above.items()
        }
    return {
        axis: value if next_bounds[axis] is None else next_bounds[axis]
        for axis, value in just_above.items()
    }


def _replace_threshold(query: RuleQuery, axis: str, value: float) -> RuleQuery:
    support, confidence = query.setting
    return replace(query, setting=(value, confidence) if axis == "support" else (support, value))
