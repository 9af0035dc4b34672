"""Score the columns that may name the item of an order line.

An item varies within an order, is seldom empty, recurs in other orders and determines the price.
"""

from math import log

import numpy as np

from paras_db.readers.frames import is_list_literal
from paras_db.readers.inference.column_names import ITEM_WORDS, QUANTITY_WORDS
from paras_db.readers.inference.order_keys import OrderKey, list_date_columns
from paras_db.readers.inference.order_values import is_code, is_line_number, is_quantity
from paras_db.readers.inference.sampled_column import SampledColumn

_MAX_NAME_LENGTH = 150


class ItemColumn:
    """A column that may be the item, among all `columns` of a sample.

    Attributes:
        dependents: The other columns that it determines, such as a price or a category.
        price_evidence: How far it determines a price, from 0 to 1.
    """

    def __init__(
        self, column: SampledColumn, columns: list[SampledColumn], best_key: OrderKey | None
    ) -> None:
        self.column = column
        others = [other for other in columns if other is not column]
        self.dependents = [other for other in others if other.is_determined_by(column)]
        prices = [
            other for other in others if other.numbers is not None and other.is_filled.mean() > 0.5
        ]
        if best_key and best_key.locality > 0.9 and not all(m.is_words for m in best_key.members):
            # A customer determines the total of an order, which is no price.
            prices = [price for price in prices if price.measure_agreement(best_key.groups) < 0.95]
        self.price_evidence = column.groups.reliability * max(
            (
                other.measure_agreement(column.groups) * (1 if other.is_money else 0.5)
                for other in prices
            ),
            default=0,
        )
        self._base_score = self._score_values() + self._score_dependencies(others)

    def score_with_key(self, key: OrderKey) -> float:
        """Return the evidence that the lines of each order of `key` have different items here."""
        groups, column = key.groups, self.column
        repeat_share = groups.intersect(column.groups).pair_count / max(1, groups.pair_count)
        # A row with no text at all is a subtotal, and no evidence against one column.
        texts = [other.is_filled for other in key.other_columns if other.is_words]
        has_text = np.any([column.is_filled, *texts], axis=0)
        return float(
            self._base_score
            - 4 * groups.reliability * repeat_share
            - 3 * np.mean(has_text & ~column.is_filled)
            - np.mean(~column.is_filled)
            - (not column.is_words and all(member.is_words for member in key.members))
            - 3 * is_line_number(column, groups)
        )

    def _score_values(self) -> float:
        column = self.column
        first_words = {value.split()[0] for value in column.values}
        is_numbered_option = len(first_words) == 1 and len(column.values) > 1
        return (
            column.is_words
            + 0.25 * log(max(1, min(len(column.values), len(column.cells) / 2)))
            - (0.3 if column.is_words else 1.5) * (not column.groups.pair_count)
            - 5 * column.is_measure
            - 1.5 * (is_quantity(column) or column.is_presence)
            - column.is_mostly(is_list_literal)
            - column.is_mostly(lambda value: "@" in value or "://" in value)
            - 0.5 * column.is_mostly(lambda value: len(value) > _MAX_NAME_LENGTH)
            - 0.2 * is_numbered_option
            + 0.1 * column.has_word_prefix(ITEM_WORDS)
            + 0.05 * column.has_word_prefix("name|descr")
            - 0.1 * column.has_word_prefix(f"{QUANTITY_WORDS}|price|time")
        )

    def _score_dependencies(self, others: list[SampledColumn]) -> float:
        """Return a bonus for determining a price, and penalties for an order id or a category."""
        column = self.column
        dates = list_date_columns(others)
        determines_date = bool(dates) and all(date in self.dependents for date in dates)
        is_category = any(
            len(other.values) >= 2 * len(column.values)
            and not other.is_measure
            and other.groups.pair_count >= 3
            and column.is_determined_by(other)
            for other in others
        )
        return (
            1.5 * self.price_evidence
            - 1.5 * determines_date * column.groups.reliability
            - 0.8 * is_category * (1 - self.price_evidence)
        )


def find_code_and_label(
    item: SampledColumn, columns: list[SampledColumn]
) -> tuple[SampledColumn, SampledColumn] | None:
    """Return the columns of an item's code and its name, if `item` is one and both exist."""
    for other in columns:
        code, label = (other, item) if item.is_words else (item, other)
        if other is item or other.is_measure or code.is_words or not label.is_words:
            continue
        is_complete = not (label.is_filled & ~code.is_filled).any()
        is_one_to_one = len(label.values) >= 0.9 * len(code.values) and label.is_determined_by(code)
        if is_complete and is_one_to_one and code.is_determined_by(label) and is_code(code):
            return code, label
    return None
