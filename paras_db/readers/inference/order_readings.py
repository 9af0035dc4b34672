"""Rank the readings of a sample as order lines, and find the options of each."""

from typing import NamedTuple

import numpy as np

from paras_db.readers.ambiguity import LayoutCandidate, OptionChanges
from paras_db.readers.inference.column_names import CUSTOMER_WORDS, is_key_name
from paras_db.readers.inference.order_attributes import find_customer_column, find_date_columns
from paras_db.readers.inference.order_items import ItemColumn, find_code_and_label
from paras_db.readers.inference.order_keys import (
    OrderKey,
    add_separating_column,
    list_date_columns,
    rank_order_keys,
)
from paras_db.readers.inference.order_values import find_line_values
from paras_db.readers.inference.sampled_column import SampledColumn
from paras_db.readers.inference.subtotals import SummaryIdDetector, find_subtotal_labels
from paras_db.readers.options import ReadOptions
from paras_db.runtime.arrays import Bools

_MIN_ADJACENT_KEY_SCORE = 1.2
_MAX_ALTERNATIVE_DISTANCE = 1.0
"""An alternative to the best reading is listed if its score is lower by less than this."""


class OrderReading(NamedTuple):
    """A key and an item column. A higher `score` is stronger evidence."""

    score: float
    key: OrderKey
    item: SampledColumn

    @property
    def is_supported(self) -> bool:
        """Whether the rows look more like order lines than like the records of a table."""
        key, item = self.key, self.item
        if key.locality > 0.5 and key.score > _MIN_ADJACENT_KEY_SCORE:
            return True
        has_date = bool(list_date_columns(key.sample_columns))
        has_price = any(
            c.is_money and c.is_determined_by(item) for c in key.other_columns if c is not item
        )
        has_key_names = all(is_key_name(column.name) for column in (key.members[0], item))
        return self.score > 1 and ((item.is_words and has_date) or has_price or has_key_names)


def find_returns(columns: list[SampledColumn]) -> Bools:
    """Return which rows are negative in a column that is mostly positive.

    A return may follow its order by weeks, so it is no evidence about the key.
    """
    is_return = np.zeros(len(columns[0].cells), np.bool_)
    for column in columns:
        has_sign = any(value[0] in "-(\u2212" or value[-1] in "-)" for value in column.values)
        if has_sign and column.numbers is not None and np.mean(column.numbers > 0) > 0.5:
            is_return |= column.numbers < 0
    return is_return


def rank_order_readings(
    columns: list[SampledColumn],
    id_columns: list[SampledColumn],
    item: SampledColumn | None,
    has_query: bool,
) -> list[OrderReading]:
    """Return the best reading, and those with another item or key that come close.

    `id_columns` and `item` are fixed if they are given. With `has_query`, no key may need a query.
    """
    readings = _score_readings(columns, id_columns, item)
    is_summary = _find_summary_rows(readings[0]) if readings else np.zeros(0, np.bool_)
    if is_summary.any() and not is_summary.all():
        lines = {column: column.select_rows(~is_summary) for column in columns}
        line_ids = [lines[column] for column in id_columns]
        readings = _score_readings(list(lines.values()), line_ids, item and lines[item])
    readings = [reading for reading in readings if not (has_query and reading.key.query)]
    return [*readings[:1], *_list_alternatives(readings)]


def _score_readings(
    columns: list[SampledColumn], id_columns: list[SampledColumn], item: SampledColumn | None
) -> list[OrderReading]:
    """Return each pair of a likely key and an item column, the best first."""
    keys = [OrderKey(id_columns, columns)] if id_columns else rank_order_keys(columns)
    keys = [key for key in keys if not item or item.name not in key.names]
    item_columns = [item] if item else [column for column in columns if column.values]
    if len(unmeasured := [column for column in item_columns if not column.is_measure]) > 1:
        item_columns = unmeasured
    orders = keys[0] if keys else None
    readings = []
    for position, column in enumerate(item_columns):
        item_column = ItemColumn(column, columns, orders)
        for key in keys:
            if (
                column.name not in key.names
                and len(key.groups)
                and not key.fills_rows_without(column)
            ):
                # Lines may be sorted by item or category within an order.
                is_finer_key = column.groups.measure_agreement(key.groups) > 0.9
                ignored = [] if is_finer_key else [column, *item_column.dependents]
                score = (
                    key.score - key.measure_subdivision(ignored) + item_column.score_with_key(key)
                )
                readings.append(OrderReading(score - 0.001 * position, key, column))
    return sorted(readings, key=lambda reading: -reading.score)


def _list_alternatives(readings: list[OrderReading]) -> list[OrderReading]:
    """Return the best of the sorted `readings` with another item, and with other orders."""
    if not readings:
        return []
    best, *others = readings
    close = [other for other in others if best.score - other.score < _MAX_ALTERNATIVE_DISTANCE]
    other_items = [
        other
        for other in close
        if other.key is best.key
        and not (other.item.is_determined_by(best.item) and best.item.is_determined_by(other.item))
    ]
    other_keys = [
        other
        for other in close
        if other.item is best.item
        and not other.key.query
        and len(other.key.groups) != len(best.key.groups)
        and len(other.key.members) <= len(best.key.members)
    ]
    return sorted([*other_items[:1], *other_keys[:1]], key=lambda reading: -reading.score)


def build_order_candidates(
    reading: OrderReading, options: ReadOptions, with_attributes: bool
) -> list[LayoutCandidate]:
    """Return the candidate for `reading`, after one with its attributes if those are requested."""
    key = reading.key if options.is_set("id") else add_separating_column(reading.key)
    item = reading.item
    by_name = {
        column.name: column
        for column in [*key.sample_columns, *key.members]
        if not column.expression
    }
    columns = list(by_name.values())
    line_columns = [column for column in key.other_columns if column is not item]
    values = find_line_values(line_columns, key.groups, item, by_name.get(options.quantity or ""))
    changes: OptionChanges = {
        "keep": None,
        "drop": None,
        "layout": None if key.groups.pair_count else "orders",
        "id": key.names if options.is_set("id") else _add_date_to_customer(key),
        "item": item.name,
    }
    if values.quantity and not options.is_set("quantity"):
        changes["quantity"] = values.quantity.name
    if key.filled_names:
        changes["fill_down"] = list(
            dict.fromkeys(options.get_values("fill_down") + key.filled_names)
        )
    if key.query:
        changes["sql"] = key.query
    description = f"each row is one {item.name!r} of an order"
    plain_candidate = LayoutCandidate(description, changes)
    if not with_attributes:
        return [plain_candidate]

    attributes: OptionChanges = {}
    dates = find_date_columns(columns, key)
    if dates and not options.is_set("date"):
        attributes["date"] = [date.name for date in dates]
    if not options.get_values("price", "amount"):
        if values.price:
            attributes["price"] = values.price.name
        if values.amount:
            attributes["amount"] = values.amount.name
    unused_columns = [column for column in line_columns if column not in values]
    code_and_label = find_code_and_label(item, unused_columns)
    if code_and_label and not options.get_values("label", "catalog"):
        code, label = code_and_label
        if code is item or not options.is_set("item"):
            attributes |= {"item": code.name, "label": label.name}
    customer = find_customer_column([*_list_customer_members(key), *unused_columns], key, dates)
    if customer and not options.is_set("customer"):
        attributes["customer"] = customer.name
    if not attributes:
        return [plain_candidate]
    if dates and key.find_multi_day_orders(dates[0]).any() and key.has_shipping_dates(dates[0]):
        attributes["on_conflict"] = "merge"
    return [
        LayoutCandidate(description, changes | attributes),
        LayoutCandidate("so, and only the rules are needed", changes),
    ]


def _find_summary_rows(reading: OrderReading) -> Bools:
    """Return which rows are subtotals or footers under `reading`."""
    key, item = reading.key, reading.item
    _, is_summary = find_subtotal_labels(key.sample_columns, key.members[0], item)
    for member in key.members:
        detector = SummaryIdDetector(member, item)
        for row in np.flatnonzero(~item.is_filled):
            is_summary[row] |= not member.cells[row] or detector.is_label(
                member.cells[row], member.cells[row - 1]
            )
    return is_summary


def _list_customer_members(key: OrderKey) -> list[SampledColumn]:
    """Return the member of `key` beside its dates, if there is only one. It may be a customer."""
    identifiers = [member for member in key.members if not member.is_measure]
    return identifiers if len(identifiers) == 1 else []


def _add_date_to_customer(key: OrderKey) -> list[str]:
    """Return the names of `key`, with a date if it is a customer who has one day in the sample."""
    dates = list_date_columns(key.other_columns)
    if len(key.members) == 1 and key.members[0].has_word_prefix(CUSTOMER_WORDS) and dates:
        return [*key.names, dates[0].name]
    return key.names
