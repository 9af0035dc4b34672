"""Find the columns that describe a whole order: its date, its time and its customer."""

import numpy as np

from paras_db.readers.inference.column_names import CUSTOMER_WORDS
from paras_db.readers.inference.order_keys import OrderKey
from paras_db.readers.inference.order_values import is_order_total
from paras_db.readers.inference.row_groups import RowGroups
from paras_db.readers.inference.sampled_column import SampledColumn

_MIN_DATE_COVERAGE = 0.8
_MIN_CUSTOMER_COUNT = 10
_MIN_CUSTOMERS_PER_ORDER = 0.2
"""Stores, cashiers and countries are fewer."""


def find_date_columns(columns: list[SampledColumn], key: OrderKey) -> list[SampledColumn]:
    """Return the column of the order's date, then that of its time if it is separate."""
    orders = key.groups
    order_days = {
        column: orders.reduce_values(np.fmin, column.days)[np.argsort(orders.first_rows)]
        for column in columns
        if column.days is not None and _measure_coverage(column, orders) >= _MIN_DATE_COVERAGE
    }
    if not order_days:
        return []
    earliest_days = np.fmin.reduce(list(order_days.values()))

    def score_as_date(column: SampledColumn) -> float:
        """An export is sorted by the date of the order, which precedes payment and shipping."""
        days = order_days[column]
        steps = np.sign(np.diff(days))
        steps = steps[np.abs(steps) == 1]
        return float(
            4 * np.mean(~np.isnan(days))
            - 4 * key.find_multi_day_orders(column).mean()
            + (abs(steps.mean()) if len(steps) else -0.5)
            + (column.name in key.names)
            + 0.2 * np.mean(np.floor(days) == np.floor(earliest_days))
            + 0.05 * column.is_filled.mean()
            + 0.01 * column.has_times
        )

    date = max(order_days, key=score_as_date)
    times = [
        column
        for column in columns
        if column.is_time
        and not column.has_placeholders
        and (column.is_filled >= date.is_filled).all()
    ]
    if not times or np.nanmax(order_days[date] % 1) > 0:
        return [date]
    # A time usually follows its day.
    return [date, min(times, key=lambda time: abs(columns.index(time) - columns.index(date) - 0.6))]


def find_customer_column(
    columns: list[SampledColumn], key: OrderKey, dates: list[SampledColumn]
) -> SampledColumn | None:
    """Return the column that is constant in each order and has the most recurring values."""
    orders = key.groups
    scores = {}
    for column in columns:
        if column.is_measure or column.has_placeholders or [column.name] == key.names:
            continue
        if _measure_coverage(column, orders) < 0.2 or orders.find_varying(column.groups).any():
            continue
        value_count = len(column.values)
        is_email = column.is_mostly(lambda value: "@" in value)
        has_name = column.has_word_prefix(CUSTOMER_WORDS)
        has_many_values = value_count >= max(
            _MIN_CUSTOMER_COUNT, _MIN_CUSTOMERS_PER_ORDER * len(orders)
        )
        recurs = column.groups.find_varying(dates[0].groups if dates else orders).mean() >= 0.03
        if is_email or has_name:
            is_plausible = (
                value_count >= min(_MIN_CUSTOMER_COUNT, len(orders) / 3) and value_count > 1
            )
        else:
            is_plausible = has_many_values and recurs and not is_order_total(column, orders)
        if is_plausible and not _is_order_counter(column, orders, has_name or is_email):
            # Columns that identify the same customers differ by little more than these bonuses.
            scores[column] = (
                np.log(value_count)
                + 0.3 * is_email
                + 0.4 * has_name
                + 0.1 * (column.numbers is None)
            )
    return max(scores, key=scores.__getitem__, default=None)


def _measure_coverage(column: SampledColumn, orders: RowGroups) -> float:
    """Return the share of `orders` in which some line has a value."""
    return float(orders.reduce_values(np.fmax, column.is_filled.astype(np.float64)).mean())


def _is_order_counter(column: SampledColumn, orders: RowGroups, has_name: bool) -> bool:
    """Return whether the values count the orders of a day, as receipt numbers do."""
    if has_name or len(orders) < 3:
        return False
    # Codes follow the order of first appearance, so a counter's codes rise by 1 in every cycle.
    codes = column.codes[np.sort(orders.first_rows)]
    is_repeat = codes[1:] <= np.maximum.accumulate(codes)[:-1]
    return bool(is_repeat.any() and np.mean(np.diff(codes)[is_repeat] == 1) > 0.5)
