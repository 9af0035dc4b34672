"""List the ways in which a frame might be read, the most likely first.

Scores only order the candidates; they never select one.
"""

from collections.abc import Iterator
from typing import NamedTuple

from paras_db.readers import limits
from paras_db.readers.ambiguity import LayoutCandidate, OptionChanges
from paras_db.readers.context import ReadContext, format_names
from paras_db.readers.frames import Frame, is_list_literal
from paras_db.readers.inference.column_names import is_key_name
from paras_db.readers.inference.heuristics import MIN_RELIABLE_ROWS, count_leading_keys
from paras_db.readers.inference.order_keys import OrderKey
from paras_db.readers.inference.order_readings import (
    build_order_candidates,
    find_returns,
    rank_order_readings,
)
from paras_db.readers.inference.sampled_column import (
    SampledColumn,
    has_shared_values,
    sample_frame_columns,
)
from paras_db.readers.inference.separators import find_item_separator
from paras_db.readers.options import ReadOptions

TABLE_DESCRIPTION = "each row is a record, to be read as column=value"

_LIST_CELLS_SCORE = 8
_ONEHOT_SCORE = 7.5
_DELIMITED_CELLS_SCORE = 7
_BASKET_ROWS_SCORE = 6.5
_ORDERS_SCORE = 6
_TABLE_SCORE = 3
_UNLIKELY_ORDERS_SCORE = 2
_UNLIKELY_ONEHOT_SCORE = 1
_IMPLAUSIBLE_SCORE = -9
_MAX_ORDER_COLUMNS = 150


class _ScoredCandidate(NamedTuple):
    score: float
    description: str
    option_changes: OptionChanges


def list_layout_candidates(frame: Frame, context: ReadContext) -> list[LayoutCandidate]:
    """Return the plausible interpretations of `frame`, the most likely first."""
    options = context.options
    rows = frame.get_large_sample_rows()
    columns = sample_frame_columns(frame, range(len(frame.header)), rows)
    if (is_return := find_returns(columns)).any():
        columns = [column.select_rows(~is_return) for column in columns]
    selected_columns = [columns[index] for index in frame.select_item_columns(context)]
    id_columns = [columns[frame.resolve_column(name)] for name in options.get_values("id")]
    item_columns = [columns[frame.resolve_column(name)] for name in options.get_values("item")]
    is_rating_data = not frame.header_line and _is_rating_data(columns)
    if is_rating_data:
        id_columns, item_columns = id_columns or columns[:1], item_columns or columns[1:2]
    scored = list(_iter_onehot_candidates(selected_columns, options))
    is_wide_onehot = bool(scored) and len(columns) > _MAX_ORDER_COLUMNS
    readings = []
    if rows and not is_wide_onehot:
        readings = rank_order_readings(
            columns, id_columns, next(iter(item_columns), None), options.is_set("sql")
        )
    orders = readings[0].key if readings else None
    if not item_columns:
        item_columns = sorted(columns, key=lambda column: -_measure_text_length(column))
    scored += _iter_cell_candidates(orders, item_columns)
    scored += _iter_row_candidates(frame, orders, selected_columns, options)
    if readings:
        is_requested = is_rating_data or options.get_values("id", "item", "quantity")
        is_likely = is_requested or len(columns) == 2 or readings[0].is_supported
        score = _ORDERS_SCORE if is_likely else _UNLIKELY_ORDERS_SCORE
        for reading in readings if is_likely else readings[:1]:
            with_attributes = context.is_ingest and reading is readings[0]
            candidates = build_order_candidates(reading, options, with_attributes)
            scored += (_ScoredCandidate(score, *candidate) for candidate in candidates)
        if is_likely:
            scored = [candidate for candidate in scored if candidate.score > _IMPLAUSIBLE_SCORE]
    scored.sort(key=lambda candidate: -candidate.score)
    return [LayoutCandidate(description, changes) for _, description, changes in scored]


def _measure_text_length(column: SampledColumn) -> float:
    """Return the total length of the cells, or 0 for a column that cannot hold lists of items."""
    return 0 if column.is_measure else sum(map(len, column.cells))


def _has_multi_line_orders(orders: OrderKey | None) -> bool:
    """Return whether a third of the rows continue the order of the row above them."""
    if orders is None:
        return False
    return orders.locality > 0.9 and 3 * orders.groups.pair_count > len(orders.groups.codes)


def _is_rating_data(columns: list[SampledColumn]) -> bool:
    """Return whether these are a few unsorted integer columns, such as user, film and rating."""
    return (
        len(columns) < 5
        and len(columns[0].values) > MIN_RELIABLE_ROWS
        and not any(column.is_grouped for column in columns)
        and all(value.isdecimal() for column in columns for value in column.values)
    )


def _iter_cell_candidates(
    orders: OrderKey | None, item_columns: list[SampledColumn]
) -> Iterator[_ScoredCandidate]:
    """Yield the candidates in which one cell contains all items of a basket."""
    is_likely = orders is None or orders.locality < 0.5 or orders.groups.pair_count < 2
    for column in item_columns:
        cells = list(filter(None, column.cells[: limits.SAMPLE_ROWS]))
        description = f"each cell of {column.name!r} is a basket"
        changes: OptionChanges = {"keep": None, "drop": None, "item": column.name}
        separator = find_item_separator(cells) if column is item_columns[0] else None
        if cells and all(map(is_list_literal, cells)):
            is_option = _has_multi_line_orders(orders) and len(item_columns) > 2
            yield _ScoredCandidate(0 if is_option else _LIST_CELLS_SCORE, description, changes)
        elif separator and (is_likely or separator != " "):
            changes["item_separator"] = separator
            is_list = is_likely and _has_recombined_parts(cells, separator)
            yield _ScoredCandidate(_DELIMITED_CELLS_SCORE if is_list else 0, description, changes)


def _has_recombined_parts(cells: list[str], separator: str) -> bool:
    """Return whether the parts of `cells` vary in number or position, unlike those of addresses."""
    part_lists = [list(map(str.strip, cell.split(separator))) for cell in set(cells)]
    positioned_parts = {pair for parts in part_lists for pair in enumerate(parts)}
    distinct_parts = {part for _, part in positioned_parts}
    return len(cells) < MIN_RELIABLE_ROWS or len(positioned_parts) > 1.1 * len(distinct_parts)


def _iter_onehot_candidates(
    columns: list[SampledColumn], options: ReadOptions
) -> Iterator[_ScoredCandidate]:
    """Yield the onehot candidate, if most of `columns` contain flags or counts."""
    other_columns = [column for column in columns if not column.is_presence]
    flag_count = len(columns) - len(other_columns)
    if flag_count > max(1, len(other_columns)):
        is_likely = len(other_columns) < 4 or len(columns) >= 3 * len(other_columns)
        score = _ONEHOT_SCORE if is_likely else _UNLIKELY_ONEHOT_SCORE
        # A popular item has a count in most rows.
        uncounted_columns = [column for column in other_columns if not _is_count(column)]
        changes = _build_drop_changes("onehot", uncounted_columns, len(columns), options)
        yield _ScoredCandidate(score, "each column is an item", changes)
        if count_names := [column.name for column in other_columns if _is_count(column)]:
            changes = _build_drop_changes("onehot", other_columns, len(columns), options)
            description = f"each column but {format_names(count_names)} is an item"
            yield _ScoredCandidate(score, description, changes)


def _is_count(column: SampledColumn) -> bool:
    """Return whether the values are integers from 0 or 1 up that repeat in no order, unlike ids."""
    if not all(value.removesuffix(".0").isdecimal() for value in column.values):
        return False
    is_id = column.is_unique or column.is_grouped or is_key_name(column.name)
    return not is_id and min(map(float, column.values)) <= 1


def _iter_row_candidates(
    frame: Frame, orders: OrderKey | None, columns: list[SampledColumn], options: ReadOptions
) -> Iterator[_ScoredCandidate]:
    """Yield the candidates in which a row is a list of items, and a record."""
    rows = list(
        map(list, zip(*(column.cells[: limits.SAMPLE_ROWS] for column in columns), strict=True))
    )
    key_count = min(count_leading_keys(rows), len(columns) - 1)
    key_columns, item_columns = columns[:key_count], columns[key_count:]
    changes = _build_drop_changes("baskets", key_columns, len(columns), options)
    if frame.header_line:
        changes["header"] = True
        changes["skip"] = frame.header_line - 1 or None
    is_likely = (
        has_shared_values(item_columns)
        and (len(item_columns) > 1 or any(column.is_unique for column in columns))
        and not _has_multi_line_orders(orders)
    )
    score = _BASKET_ROWS_SCORE if is_likely else _IMPLAUSIBLE_SCORE
    yield _ScoredCandidate(score, "each row is a basket", changes)
    id_columns = [
        column
        for column in columns
        if column.is_unique
        and not column.is_measure
        and (column in key_columns or is_key_name(column.name))
    ]
    changes = _build_drop_changes("table", id_columns, len(columns), options)
    yield _ScoredCandidate(_TABLE_SCORE, TABLE_DESCRIPTION, changes)


def _build_drop_changes(
    layout: str, dropped_columns: list[SampledColumn], column_count: int, options: ReadOptions
) -> OptionChanges:
    """Return changes that set `layout` and drop columns, leaving at least one of `column_count`."""
    dropped_names = options.get_values("drop")
    if not options.is_set("keep"):
        dropped_names += [column.name for column in dropped_columns[: column_count - 1]]
    return {"layout": layout, "drop": dropped_names}
