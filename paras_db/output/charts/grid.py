"""Divide the parameter space into cells, and count the rules in each.

The horizontal axis is support. The vertical axis, `y`, is confidence or another measure.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self, TypeAlias

from paras_db.messages import Option
from paras_db.model.measures import list_available_measures
from paras_db.model.thresholds import AXES, Threshold
from paras_db.query.builder import QueryBuilder
from paras_db.query.option_values import validate_choice
from paras_db.query.options import RuleFilters
from paras_db.query.rule_query import RuleQuery
from paras_db.query.summaries import fetch_measure_ranges, fetch_stored_regions
from paras_db.storage.info import IndexInfo

_MAX_EXACT_REGIONS = 30
_SUPPORT_CELL_COUNT = 64
_Y_CELL_COUNT = 40
_MIN_LOG_SCALE_RATIO = 20


def list_y_measures(info: IndexInfo) -> tuple[str, ...]:
    """Return the measures that the vertical axis can show."""
    return tuple(name for name in list_available_measures(info) if name != "support")


def get_threshold(query: RuleQuery, measure: str) -> float:
    """Return the lower bound of `query` on `measure`, from its setting or its filters."""
    if measure in AXES:
        return query.setting[AXES.index(measure)]
    return float(str(query.filters[f"min_{measure}"]))


@dataclass(frozen=True)
class MapQuery:
    """The rules that a map of the parameter space counts.

    Attributes:
        y_measure: The measure on the vertical axis.
        filters: Validated rule filters, as in `RuleQuery.filters`.
        min_confidence: A confidence threshold that applies to every cell.
    """

    y_measure: str
    filters: Mapping[str, Any]
    min_confidence: Threshold | None

    @classmethod
    def create(
        cls,
        builder: QueryBuilder,
        y_measure: str,
        filters: RuleFilters,
        min_confidence: Threshold | None,
    ) -> Self:
        """Validate the arguments against the index. `filters.non_redundant` is not used."""
        validate_choice(y_measure, Option("y"), list_y_measures(builder.info))
        unvalidated = cls(y_measure, filters.values, min_confidence)
        return replace(unvalidated, filters=unvalidated.resolve_at_floors(builder).filters)

    @property
    def is_default(self) -> bool:
        """Whether the map counts all rules by support and confidence."""
        return self.y_measure == "confidence" and not self.to_keywords()

    def to_keywords(self) -> dict[str, Any]:
        """Return the filters and `min_confidence` as the keyword arguments of a query."""
        if self.min_confidence is None:
            return dict(self.filters)
        return {**self.filters, "min_confidence": self.min_confidence}

    def resolve_at_floors(self, builder: QueryBuilder) -> RuleQuery:
        """Return the query for all rules on the map."""
        return self._resolve_with_thresholds(builder, {})

    def resolve_at_point(
        self, builder: QueryBuilder, support: Threshold, y_value: Threshold
    ) -> RuleQuery:
        """Return the query for the rules at one point of the map."""
        thresholds = {"min_support": support, f"min_{self.y_measure}": y_value}
        return self._resolve_with_thresholds(builder, thresholds)

    def _resolve_with_thresholds(
        self, builder: QueryBuilder, thresholds: dict[str, Threshold]
    ) -> RuleQuery:
        info = builder.info
        floors = {"min_support": info.min_support, "min_confidence": info.min_confidence}
        keywords: dict[str, Any] = {**floors, **self.to_keywords(), **thresholds}
        _, query = builder.resolve_rules(**keywords)
        return query


@dataclass(frozen=True)
class Axis:
    """One axis of a grid.

    Attributes:
        edges: Ascending values. Cell i lies between edges i and i + 1.
        thresholds: For each cell, the value at which its rules are counted.
        is_log: Whether the scale is logarithmic.
    """

    edges: Sequence[float]
    thresholds: Sequence[float]
    is_log: bool

    def compute_fraction(self, lower: float, upper: float) -> float:
        """Return the fraction of the axis's length between `lower`, clamped to it, and `upper`."""
        transform: Callable[[float], float] = math.log if self.is_log else float
        start, end = self.edges[0], self.edges[-1]
        length = transform(upper) - transform(max(lower, start))
        return length / (transform(end) - transform(start))


@dataclass(frozen=True)
class Cell:
    """A rectangle of the grid, with the number of rules at the thresholds (`support`, `y`)."""

    lower_support: float
    upper_support: float
    lower_y: float
    upper_y: float
    support: float
    y: float
    rule_count: int


CellColumns: TypeAlias = Sequence[Sequence[Cell]]
"""Columns by ascending support, each by ascending y."""


@dataclass(frozen=True)
class Grid:
    """The axes of a map. If `is_exact`, edges are region bounds, so a cell is in one region."""

    support_axis: Axis
    y_axis: Axis
    is_exact: bool


def build_grid(builder: QueryBuilder, map_query: MapQuery, log_support: bool | None) -> Grid:
    """Return an exact grid for a small, unfiltered index, and otherwise an evenly spaced one.

    If `log_support` is None, the scale depends on the range of the rules' supports.
    """
    info = builder.info
    query = None if map_query.is_default else map_query.resolve_at_floors(builder)
    ranges = fetch_measure_ranges(builder.session, query, map_query.y_measure)
    min_support, max_support = ranges["min_support"], ranges["max_support"]
    is_exact = map_query.is_default and info.regions <= _MAX_EXACT_REGIONS
    if log_support is None:
        log_support = max_support / min_support >= _MIN_LOG_SCALE_RATIO

    start = info.min_support
    if is_exact and min_support == start:
        # Regions on the floor would have zero width. Their lower bound is one basket less.
        start = (round(start * info.baskets) - 1) / info.baskets
    if log_support:
        # A log scale cannot start at 0, and all supports up to 1/N give the same rules.
        start = max(start, 0.8 / info.baskets)
    if log_support or max_support == start:
        end = min(1.0, max_support * 1.25)
    else:
        end = min(1.0, max_support + (max_support - start) / 10)

    if is_exact:
        regions = fetch_stored_regions(builder.session)
        supports = [region["upper_support"] for region in regions]
        confidences = [region["upper_confidence"] for region in regions]
        support_axis = _build_exact_axis(start, end, supports, log_support)
        y_axis = _build_exact_axis(info.min_confidence, 1.0, confidences, is_log=False)
        return Grid(support_axis, y_axis, is_exact)
    support_axis = _build_uniform_axis(start, end, _SUPPORT_CELL_COUNT, log_support)
    if map_query.y_measure == "confidence":
        y_axis = _build_uniform_axis(info.min_confidence, 1.0, _Y_CELL_COUNT, is_log=False)
    else:
        y_axis = _build_measure_axis(ranges["min_value"], ranges["max_value"])
    return Grid(support_axis, y_axis, is_exact)


def fetch_cells(
    builder: QueryBuilder, map_query: MapQuery, grid: Grid, non_redundant: bool
) -> CellColumns:
    """Return the cells of `grid`, whose rules are counted in one query."""
    supports, y_values = grid.support_axis.thresholds, grid.y_axis.thresholds
    keywords: dict[str, Any] = {"by": map_query.y_measure, **map_query.to_keywords()}
    query = builder.rule_counts(supports, y_values, non_redundant=non_redundant, **keywords)
    y_column = f"min_{map_query.y_measure}"
    rule_counts = {(row["min_support"], row[y_column]): row["rules"] for row in query.fetch_rows()}
    y_intervals = list(zip(pairwise(grid.y_axis.edges), y_values, strict=True))
    return [
        [
            Cell(*support_bounds, *y_bounds, support, y_value, rule_counts[support, y_value])
            for y_bounds, y_value in y_intervals
        ]
        for support_bounds, support in zip(pairwise(grid.support_axis.edges), supports, strict=True)
    ]


def find_borders(
    columns: CellColumns, classify_count: Callable[[int], int]
) -> Iterator[dict[str, float]]:
    """Yield the line, as a flat rectangle, between adjacent cells whose counts differ in class."""
    for cell, right_count, above_count in _iter_cells_with_neighbor_counts(columns):
        cell_class = classify_count(cell.rule_count)
        if cell_class != classify_count(right_count):
            yield vars(cell) | {"lower_support": cell.upper_support}
        if cell_class != classify_count(above_count):
            yield vars(cell) | {"lower_y": cell.upper_y}


def find_corner_cells(columns: CellColumns) -> Iterator[Cell]:
    """Yield each region's upper corner in an exact grid: raising either threshold loses a rule."""
    for cell, right_count, above_count in _iter_cells_with_neighbor_counts(columns):
        if cell.rule_count > max(right_count, above_count):
            yield cell


def _iter_cells_with_neighbor_counts(columns: CellColumns) -> Iterator[tuple[Cell, int, int]]:
    """Yield each cell, and the rule counts to its right and above it, which are 0 off the grid."""
    for column_index, column in enumerate(columns):
        is_last_column = column_index == len(columns) - 1
        for row_index, cell in enumerate(column):
            right_count = 0 if is_last_column else columns[column_index + 1][row_index].rule_count
            above_count = 0 if row_index == len(column) - 1 else column[row_index + 1].rule_count
            yield cell, right_count, above_count


def _build_exact_axis(start: float, end: float, bounds: Sequence[float], is_log: bool) -> Axis:
    """Return an axis with an edge at each of `bounds`. A cell is counted at its upper edge."""
    edges = sorted({start, *bounds, end})
    return _create_axis(edges, edges[1:], is_log)


def _build_measure_axis(min_value: float, max_value: float) -> Axis:
    """Return a uniform axis over the range of a measure, with a margin at the top."""
    is_log = min_value > 0 and max_value / min_value >= _MIN_LOG_SCALE_RATIO
    margin = max_value * 0.25 if is_log else (max_value - min_value or 1) / 10
    return _build_uniform_axis(min_value, max_value + margin, _Y_CELL_COUNT, is_log)


def _build_uniform_axis(start: float, end: float, cell_count: int, is_log: bool) -> Axis:
    """Return an axis of about equal cells. A cell is counted at its lower edge.

    Inner edges are rounded, so that the thresholds in a tooltip are exact.
    """
    fractions = [index / cell_count for index in range(cell_count)]
    if is_log:
        values = [start * (end / start) ** fraction for fraction in fractions]
    else:
        values = [start + (end - start) * fraction for fraction in fractions]
    inner_edges = [
        round(value, 1 - math.floor(math.log10(value - previous)))
        for previous, value in pairwise(values)
        if value > previous
    ]
    edges = sorted({start, *inner_edges, end})
    return _create_axis(edges, edges[:-1], is_log)


def _create_axis(edges: Sequence[float], thresholds: Sequence[float], is_log: bool) -> Axis:
    """Return the axis, or one narrow cell if it has none, as happens for a floor of 1."""
    return Axis(edges, thresholds, is_log) if thresholds else Axis([0.99, 1.0], [1.0], is_log)
