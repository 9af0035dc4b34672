"""Find the point of the map that is nearest to a setting without rules, and has some."""

import math

from paras_db.explorer.serialization import JsonObject, serialize_threshold
from paras_db.output.charts.grid import Axis, MapQuery, build_grid, get_threshold
from paras_db.query.builder import QueryBuilder
from paras_db.query.rule_query import RuleQuery
from paras_db.query.summaries import fetch_frontier


def find_nearest_rules(
    builder: QueryBuilder, query: RuleQuery, y_measure: str
) -> dict[str, JsonObject] | None:
    """Return by measure the thresholds of `query` to lower, or None if no rule passes its filters.

    If confidence is not on the map, it is lowered only when the whole map is empty.
    """
    session, confidence = builder.session, query.setting[1]
    filters = {name: value for name, value in query.filters.items() if name != f"min_{y_measure}"}
    thresholds, map_confidence = {}, None
    if y_measure == "confidence":
        frontier = fetch_frontier(session, filters, y_measure)
    else:
        frontier = fetch_frontier(session, filters, y_measure, confidence)
        map_confidence = confidence
        if not frontier and (corners := fetch_frontier(session, filters, "confidence")):
            thresholds["confidence"] = map_confidence = max(value for _, value in corners)
            frontier = fetch_frontier(session, filters, y_measure, map_confidence)
    if not frontier:
        return None

    grid = build_grid(builder, MapQuery(y_measure, filters, map_confidence), log_support=None)
    support, y_value = query.setting[0], get_threshold(query, y_measure)
    thresholds["support"], thresholds[y_measure] = min(
        ((min(support, point[0]), min(y_value, point[1])) for point in frontier),
        key=lambda point: math.hypot(
            _compute_distance(grid.support_axis, point[0], support),
            _compute_distance(grid.y_axis, point[1], y_value),
        ),
    )
    return {
        measure: serialize_threshold(measure, value, builder.info.baskets, current)
        for measure, value in thresholds.items()
        if value != (current := get_threshold(query, measure))
    }


def _compute_distance(axis: Axis, lower: float, upper: float) -> float:
    """Return the distance between two values, as a fraction of the length of `axis`."""
    return axis.compute_fraction(lower, upper) if lower < upper > axis.edges[0] else 0.0
