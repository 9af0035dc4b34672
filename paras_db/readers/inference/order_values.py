"""Find the quantity of an order line, and its price or amount."""

import re
from itertools import permutations
from typing import NamedTuple

import numpy as np

from paras_db.readers.inference.column_names import KEY_WORDS, QUANTITY_WORDS
from paras_db.readers.inference.row_groups import RowGroups
from paras_db.readers.inference.sampled_column import SampledColumn
from paras_db.runtime.arrays import Floats

_MAX_MONEY_COLUMNS = 10
_MAX_SURCHARGE_SHARE = 0.35
_CENTS = re.compile(r"[.,]\d\d(?!\d)")
_CURRENCY = re.compile(r"[^-+()\d.,\s]")


class LineValues(NamedTuple):
    """The numeric columns of order lines. At most one of `price` and `amount` is set."""

    quantity: SampledColumn | None = None
    price: SampledColumn | None = None
    amount: SampledColumn | None = None


def is_quantity(column: SampledColumn) -> bool:
    """Return whether the values are mostly positive integers, of which many are 1."""
    values = _get_known_values(column)
    if not len(values) or column.is_mostly(_CURRENCY.search):
        return False
    if np.mean(values > 0) < 0.8 or np.mean(values % 1 == 0) < 0.6:
        return False
    _, counts = np.unique(values, return_counts=True)
    one_count = np.count_nonzero(values == 1)
    return bool(one_count >= 0.1 * len(values) and one_count >= 0.7 * counts.max())


def is_line_number(column: SampledColumn, orders: RowGroups) -> bool:
    """Return whether the values count the lines of each order, or of the whole file."""
    if column.numbers is None or orders.pair_count < 3:
        return False
    steps = column.numbers[orders.later_rows] - column.numbers[orders.earlier_rows]
    first_values = column.numbers[orders.first_rows]
    if np.mean(steps == 1) > 0.9 and (column.is_unique or np.mean(first_values <= 1) > 0.9):
        return True
    # In a shuffled file, the line numbers of an order are still 1 to its size.
    is_complete = orders.reduce_values(np.fmax, column.numbers) == orders.sizes
    return bool(is_complete.mean() > 0.9 and not orders.intersect(column.groups).pair_count)


def is_code(column: SampledColumn) -> bool:
    """Return whether the values are ids: text, or integers of one width or in a dense range."""
    values = np.unique(_get_known_values(column))
    if not len(values) or column.has_word_prefix(rf"(\w*id|{KEY_WORDS})$"):
        return not column.is_measure
    widths = set(map(len, column.values))
    has_fixed_width = len(widths) == 1 and min(widths) >= 4
    is_dense = len(values) > 10 and np.ptp(values) < 3 * len(values)
    return not column.is_money and bool(has_fixed_width or is_dense or values[0] >= 100_000)


def is_order_total(
    column: SampledColumn, orders: RowGroups, quantity: SampledColumn | None = None
) -> bool:
    """Return whether `column` has one value for each order, which grows with the order's size.

    Prices in a shop where everything costs the same, and a total that is divided evenly among the
    lines, are constant within each order too, but do not grow.
    """
    has_pairs = orders.sizes > 1
    if has_pairs.sum() < 2 or len(column.values) < 2:
        return False
    if orders.find_varying(column.groups).sum() > 0.05 * has_pairs.sum() or column.numbers is None:
        return False
    totals = orders.reduce_values(np.fmax, column.numbers)
    if quantity is not None and quantity.numbers is not None:
        unit_prices = np.round(column.numbers / np.where(quantity.numbers, quantity.numbers, 1), 2)
        if len(np.unique(unit_prices)) == 1:
            return False
    is_known = totals > 0
    if len(np.unique(totals[is_known & has_pairs])) < max(2, min(8, has_pairs.sum() / 2)):
        return False
    sizes = orders.sizes[is_known]
    if not np.ptp(sizes):
        return True
    correlation = np.corrcoef(np.log(sizes), np.log(totals[is_known]))[0, 1]
    return bool(correlation > 0.15)


def find_line_values(
    columns: list[SampledColumn],
    orders: RowGroups,
    item: SampledColumn,
    quantity: SampledColumn | None = None,
) -> LineValues:
    """Return the roles among `columns`, which are neither key nor item. `quantity` may be known."""
    numeric = [
        column
        for column in columns
        if np.count_nonzero(_get_known_values(column) > 0) > 0.6 * len(column.cells)
        and not column.has_placeholders
        and not is_line_number(column, orders)
    ]
    if quantity is None:
        quantity = _find_quantity(numeric, orders, item)
    money_columns = [
        column
        for column in numeric
        if column is not quantity and not is_order_total(column, orders, quantity)
    ]
    money_columns.sort(key=lambda column: -_score_as_money(column, item, quantity))
    del money_columns[_MAX_MONEY_COLUMNS:]
    money_columns = [
        column
        for column in money_columns
        if not any(_is_surcharge(column, base, quantity) for base in money_columns)
    ]
    if product := _find_product(money_columns, quantity, item):
        return product
    # Integers could be any code or measurement, so they need a quantity or a name beside them.
    for column in money_columns:
        is_plausible = not is_code(column) and (quantity or column.has_word_prefix("price|amount"))
        if (column.is_money or is_plausible) and not _is_order_attribute(column, orders):
            if _is_unit_price(column, quantity, item):
                return LineValues(quantity, price=column)
            return LineValues(quantity, amount=column)
    return LineValues(quantity)


def _find_quantity(
    columns: list[SampledColumn], orders: RowGroups, item: SampledColumn
) -> SampledColumn | None:
    def score_as_quantity(column: SampledColumn) -> float:
        has_name = column.has_word_prefix(QUANTITY_WORDS)
        if not (is_quantity(column) or has_name):
            return 0
        # A small code, such as that of a store or an aisle, belongs to the order or to the item.
        dependency = max(column.measure_agreement(item.groups), column.measure_agreement(orders))
        return (
            1 + has_name + 0.5 * (len(column.values) > 1) - 2 * (dependency > 0.9 and not has_name)
        )

    best_column = max(columns, key=score_as_quantity, default=None)
    return best_column if best_column and score_as_quantity(best_column) > 0 else None


def _score_as_money(
    column: SampledColumn, item: SampledColumn, quantity: SampledColumn | None
) -> float:
    """Return a score that is high for what a customer pays, unlike a rate or a weight.

    It is rounded, so that the position decides between a price and a cost or a list price.
    """
    values = _get_known_values(column)
    has_cents = column.is_mostly(_CENTS.search, 0.2)
    has_currency = column.is_mostly(_CURRENCY.search)
    is_rate = (len(column.values) <= 3 and len(item.values) > 10) or values.max() < 1
    repeat_share = max(_count_unit_price_repeats(column, quantity, item)) / (
        item.groups.pair_count + 1
    )
    return float(
        2 * column.is_money
        + 0.5 * has_cents
        + 0.5 * has_currency
        + 2 * round(np.count_nonzero(values > 0) / len(column.cells), 1)
        + 0.3 * (repeat_share > 0.3)
        - 1.5 * is_rate
        + 0.25 * column.has_word_prefix("price|amount")
    )


def _is_surcharge(
    column: SampledColumn, base: SampledColumn, quantity: SampledColumn | None
) -> bool:
    """Return whether `column` is a small share of `base` on most lines, as a tax or a fee is."""
    assert column.numbers is not None and base.numbers is not None
    is_known = (column.numbers > 0) & (base.numbers > 0)
    if column is base or not base.is_money or is_known.sum() < 3:
        return False
    shares = column.numbers[is_known] / base.numbers[is_known]
    units = _get_units(quantity, len(is_known))[is_known]
    if (
        np.median(shares) > _MAX_SURCHARGE_SHARE
        or np.mean(np.isclose(shares * units, 1, 0.01)) > 0.5
    ):
        return False
    # There may be a few tax rates, and `base` may be the price of one unit.
    spread = min(np.std(np.log(shares)), np.std(np.log(shares / units)))
    return bool(spread < 0.7 * np.std(np.log(base.numbers[is_known])))


def _find_product(
    columns: list[SampledColumn], quantity: SampledColumn | None, item: SampledColumn
) -> LineValues | None:
    """Return the roles if one of `columns` is another times a quantity, which may be among them."""
    products = []
    for factor in [quantity] if quantity else columns:
        for price, amount in permutations([c for c in columns if c is not factor], 2):
            assert (
                factor.numbers is not None
                and price.numbers is not None
                and amount.numbers is not None
            )
            is_informative = factor.numbers != 1
            is_equal = np.isclose(factor.numbers * price.numbers, amount.numbers, 0.005, 0.011)
            if is_informative.sum() < 2 or is_equal[is_informative].mean() < 0.6:
                continue
            # Of two factors, the price is the one that depends on the item. A rate is below 1.
            is_price = price.measure_agreement(item.groups) >= factor.measure_agreement(item.groups)
            if quantity or (is_price and np.nanmedian(factor.numbers) >= 1):
                products.append((np.nansum(amount.numbers), LineValues(factor, amount=amount)))
    return max(products, key=lambda product: product[0])[1] if products else None


def _is_order_attribute(column: SampledColumn, orders: RowGroups) -> bool:
    """Return whether `column` varies between orders only, as a fee or a postal code does."""
    return orders.pair_count >= 3 and column.measure_agreement(orders) > 0.95


def _is_unit_price(
    column: SampledColumn, quantity: SampledColumn | None, item: SampledColumn
) -> bool:
    """Return whether `column` is for one unit. If not, it is the total of the line."""
    assert column.numbers is not None
    if quantity is None or quantity.numbers is None or (quantity.numbers == 1).all():
        return not column.has_word_prefix("amount|total")
    price_repeats, amount_repeats = _count_unit_price_repeats(column, quantity, item)
    if price_repeats != amount_repeats:
        return price_repeats > amount_repeats
    # The total of several units is a multiple of their number.
    units = _get_units(quantity, len(column.cells))
    unit_cents = (100 * column.numbers / units)[units > 1]
    are_multiples = np.allclose(unit_cents, np.round(unit_cents), 0, 1e-6, equal_nan=True)
    return not are_multiples or (column.has_word_prefix("price") and len(unit_cents) < 10)


def _count_unit_price_repeats(
    column: SampledColumn, quantity: SampledColumn | None, item: SampledColumn
) -> tuple[int, int]:
    """Return how many lines repeat their item's unit price, if `column` is a price or an amount."""
    assert column.numbers is not None
    earlier, later = item.groups.earlier_rows, item.groups.later_rows
    as_price, as_amount = (
        int(np.isclose(values[earlier], values[later], 0.005).sum())
        for values in (column.numbers, column.numbers / _get_units(quantity, len(column.cells)))
    )
    return as_price, as_amount


def _get_units(quantity: SampledColumn | None, row_count: int) -> Floats:
    """Return each line's quantity, or 1 if it has no positive one."""
    if quantity is None or quantity.numbers is None:
        return np.ones(row_count)
    return np.where(quantity.numbers > 0, quantity.numbers, 1)


def _get_known_values(column: SampledColumn) -> Floats:
    """Return the numbers of the rows that have one."""
    return np.zeros(0) if column.numbers is None else column.numbers[~np.isnan(column.numbers)]
