"""Rank the columns, and combinations of columns, that may identify an order.

The lines of an order are mostly adjacent, agree on the date and on other columns, and are not
themselves made of runs. A column's name only breaks a tie.
"""

from bisect import insort
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import combinations
from math import log, sqrt

import numpy as np

from paras_db.readers.inference.column_names import ITEM_WORDS, KEY_WORDS, ORDER_WORDS
from paras_db.readers.inference.order_values import is_quantity
from paras_db.readers.inference.row_groups import RowGroups
from paras_db.readers.inference.sampled_column import SampledColumn
from paras_db.readers.sources.headers import has_digits
from paras_db.runtime.arrays import Bools
from paras_db.runtime.sql_quoting import quote_identifier

_MAX_KEY_COLUMNS = 4
_MAX_COMBINED_COLUMNS = 10
_MAX_DATE_COLUMNS = 4
_MIN_ID_COUNT = 20
_BEAM_WIDTH = 4
_MAX_RANKED_KEYS = 20
_MAX_INTERLEAVED_GAP = 20
"""The number of rows of other orders that concurrent tills may write between two lines."""
_MAX_ORDER_DAYS = 0.5
_MAX_MIDNIGHT_SHARE = 0.25
_MAX_SHIPPING_DAYS = 10


class OrderKey:
    """Columns that together may identify an order, among all `columns` of a sample.

    Attributes:
        members: The columns of the key, filled down if they are in `filled_names`.
        filled_names: The names of the members that need the option `fill_down`.
        groups: The rows of each order.
        sample_columns: All columns of the sample, as the input has them.
    """

    def __init__(
        self,
        members: Sequence[SampledColumn],
        columns: Sequence[SampledColumn],
    ) -> None:
        self.members = list(members)
        self.names = [member.name for member in members]
        self.filled_names = [member.name for member in members if member.is_filled_down]
        self.groups = reduce(RowGroups.intersect, (member.groups for member in members))
        self.sample_columns = list(columns)

    def select_rows(self, mask: Bools) -> "OrderKey":
        """Return this key in a sample of only the rows in `mask`."""
        selected = {
            column: column.select_rows(mask) for column in {*self.sample_columns, *self.members}
        }
        return OrderKey(
            [selected[member] for member in self.members],
            [selected[column] for column in self.sample_columns],
        )

    @cached_property
    def other_columns(self) -> list[SampledColumn]:
        return [column for column in self.sample_columns if column.name not in self.names]

    @property
    def query(self) -> str | None:
        """The value of the option `sql` that adds the members which the input does not have."""
        added = [
            f"{m.expression} AS {quote_identifier(m.name)}" for m in self.members if m.expression
        ]
        return f"SELECT *, {', '.join(added)} FROM input" if added else None

    @cached_property
    def is_contiguous(self) -> bool:
        """Whether nearly every order is one run of rows."""
        return bool(self.groups.find_fragmented().sum() <= 0.01 * len(self.groups))

    @cached_property
    def locality(self) -> float:
        """How much more often than by chance the lines of an order are adjacent, from 0 to 1."""
        groups = self.groups
        if not groups.pair_count:
            return 0
        gaps = groups.later_rows - groups.earlier_rows
        observed = float(np.mean(gaps == 1) + np.mean(gaps == 2) / 2)
        # Files are often sorted by date, so the lines of one day are close by chance.
        block_sizes = np.full(len(groups), len(groups.codes))
        for member in self.members:
            if member.is_date and not member.has_times:
                block_sizes = member.groups.sizes[member.groups.codes[groups.first_rows]]
        chance = float((groups.sizes * (groups.sizes - 1) / block_sizes).sum() / groups.pair_count)
        chance += chance * (1 - chance) / 2
        return max(0, (observed - chance) / (1 - chance)) if chance < 0.9 else 0

    def find_multi_day_orders(self, date: SampledColumn) -> Bools:
        """Return which orders have several days in `date`, other than by crossing midnight."""
        groups = self.groups
        is_varying = groups.find_varying(date.groups)
        if not is_varying.any():
            return is_varying
        if date.days is None:
            is_readable = date.is_mostly(lambda value: any(map(str.isalpha, value)))
            return is_varying & (is_readable and not date.has_times)
        spans = groups.reduce_values(np.fmax, date.days) - groups.reduce_values(np.fmin, date.days)
        is_multi_day: Bools = spans > _MAX_ORDER_DAYS
        if not date.has_times:
            crosses_midnight = (spans == 1) & ~groups.find_fragmented()
            if crosses_midnight.sum() <= max(2, _MAX_MIDNIGHT_SHARE * len(groups)):
                is_multi_day &= ~crosses_midnight
        return is_multi_day

    @cached_property
    def multi_day_share(self) -> float:
        """The share of orders with several days, in the date column that fits them best."""
        if any(member.is_date for member in self.members):
            return 0
        dates = [
            column for column in list_date_columns(self.other_columns) if len(column.values) > 1
        ]
        return min(map(self._measure_multi_day_share, dates), default=0)

    def _measure_multi_day_share(self, date: SampledColumn) -> float:
        is_multi_day = self.find_multi_day_orders(date)
        if not is_multi_day.any() or self.has_shipping_dates(date):
            return 0
        return float(is_multi_day.mean())

    def has_shipping_dates(self, date: SampledColumn) -> bool:
        """Return whether each order is one run whose dates lie within a few days of each other."""
        if date.days is None or not self.is_contiguous:
            return False
        latest = self.groups.reduce_values(np.fmax, date.days)
        spans = np.nan_to_num(latest - self.groups.reduce_values(np.fmin, date.days))
        max_span = min(_MAX_SHIPPING_DAYS, (np.nanmax(date.days) - np.nanmin(date.days)) / 2)
        return bool(np.quantile(spans, 0.9) <= max_span)

    @cached_property
    def subdivisions(self) -> dict[SampledColumn, float]:
        """For each column that may be a finer key, the evidence that an order has runs of it."""
        return {
            column: self.groups.measure_subdivision(column.groups)
            for column in self.other_columns
            if not column.is_money and len(column.values) > 1 and column.is_filled.mean() > 0.5
        }

    def measure_subdivision(self, ignored_columns: Iterable[SampledColumn] = ()) -> float:
        """Return the penalty for the strongest of `subdivisions`."""
        columns = self.subdivisions.keys() - ignored_columns
        return 4 * max(0, max(map(self.subdivisions.__getitem__, columns), default=0) - 0.1)

    @cached_property
    def score(self) -> float:
        """The evidence for this key, before `measure_subdivision` and the choice of an item."""
        groups, row_count = self.groups, len(self.groups.codes)
        if len(groups) < (2 if row_count > 3 else 1):
            return -9
        distant_share = groups.find_fragmented(_MAX_INTERLEAVED_GAP).mean()
        adjacency = self.locality * (2 - min(1, 2 * sqrt(distant_share)))
        # In a shuffled file, the only evidence is that an order's lines agree on other columns.
        agreeing_count = sum(
            column.measure_agreement(groups) > 0.9 for column in self.other_columns
        )
        agreement = (1 - self.locality) * min(2, agreeing_count) / 2
        repetition = 0.75 + 0.15 * log(max(0.02, groups.pair_count / row_count))
        return float(
            groups.reliability * (adjacency + agreement + repetition)
            + 0.3 * (not groups.pair_count)
            - 0.6 * max(0, np.average(np.log(groups.sizes), weights=groups.sizes) - log(12))
            - 3 * sqrt(self.multi_day_share)
            - 4 * (1 - groups.sizes.sum() / row_count)
            - self._measure_complexity()
            + self._score_dates_and_times()
            + self._score_identifiers()
        )

    def _measure_complexity(self) -> float:
        """Return the penalty for the options that the key needs besides one `id`."""
        extra_option_count = len(self.members) - 1 + bool(self.filled_names)
        return 0.25 * extra_option_count + 0.4 * bool(self.query)

    def _score_dates_and_times(self) -> float:
        """Return a penalty for a time, which orders share by chance, and for a date on its own."""
        has_day = any(member.is_date for member in self.members)
        has_time = any(member.is_time or member.has_times for member in self.members)
        if all(member.is_measure for member in self.members):
            return -0.7 if has_day and has_time else -3 if has_day else -2
        return 0 if not has_time else -0.3 if has_day else -0.8

    def _score_identifiers(self) -> float:
        """Return a small bonus for members that look like ids, and penalties for unlikely ones."""
        identifiers = [member for member in self.members if not member.is_measure]
        if not identifiers:
            return 0
        # A day and a few countries or stores group any rows, so they need adjacency as evidence.
        has_few_values = max(len(member.values) for member in identifiers) < _MIN_ID_COUNT
        is_arbitrary = has_few_values and len(self.members) > 1 and self.locality < 0.5
        has_quantity = self.locality < 0.9 and any(
            is_quantity(member) and 3 * member.groups.run_count > len(member.cells)
            for member in identifiers
        )
        bonus = max(
            0.15 * (not member.is_words and member.is_mostly(has_digits))
            + 0.08 * member.has_word_prefix(ORDER_WORDS)
            + 0.04 * member.has_word_prefix(rf"(\w*id|{KEY_WORDS})$")
            - 0.12 * member.has_word_prefix(f"{ITEM_WORDS}|line|row")
            for member in identifiers
        )
        return bonus - 0.5 * is_arbitrary - 0.75 * has_quantity

    def fills_rows_without(self, item: SampledColumn) -> bool:
        """Return whether a member is filled down mostly into rows without `item`: subtotals."""
        sparse_columns = (c for c in self.sample_columns if c.name in self.filled_names)
        return any(item.is_filled[~column.is_filled].mean() < 0.5 for column in sparse_columns)

    @cached_property
    def is_sufficient(self) -> bool:
        """Whether another column could only split orders, as their supplier or warehouse would."""
        return (
            self.is_contiguous
            and len(self.groups) >= 30
            and self.groups.sizes.mean() <= 50
            and not self.multi_day_share
            and not any(member.is_date or member.is_time for member in self.members)
        )


def list_date_columns(columns: Iterable[SampledColumn]) -> list[SampledColumn]:
    """Return the columns of dates that have a value in most rows."""
    return [column for column in columns if column.is_date and column.is_filled.mean() > 0.5]


def rank_order_keys(
    columns: list[SampledColumn], required: Sequence[SampledColumn] = ()
) -> list[OrderKey]:
    """Return keys that include the columns `required`, the most likely first.

    Compound keys are found by a beam search, which adds one column at a time.
    """
    required_names = [column.name for column in required]
    members = [member for member in _list_members(columns) if member.name not in required_names]
    keys = [OrderKey([*required, member], columns) for member in members]
    combined = _choose_combined_members(keys)
    if required:
        keys.append(OrderKey(required, columns))
    member_sets = list(map(frozenset, combinations(combined, 2)))
    for _ in range(_MAX_KEY_COLUMNS - 1):
        sufficient_names = [set(key.names) for key in keys if key.is_sufficient]
        compound_keys = []
        for member_set in member_sets:
            key_members = [*required, *(member for member in combined if member in member_set)]
            names = {member.name for member in key_members}
            is_needless = any(subset < names for subset in sufficient_names)
            if len(names) == len(key_members) and not is_needless:
                compound_keys.append(OrderKey(key_members, columns))
        keys += compound_keys
        extended_sets = (
            frozenset([*key.members[len(required) :], member])
            for key in _select_best_keys(compound_keys, _BEAM_WIDTH)
            for member in combined
            if member not in key.members
        )
        member_sets = list(dict.fromkeys(extended_sets))
    return _select_best_keys(keys, _MAX_RANKED_KEYS)


def _select_best_keys(keys: list[OrderKey], count: int) -> list[OrderKey]:
    """Return the best `count` of `keys`. The costly subdivision is measured only if it matters."""

    def get_negated_score(key: OrderKey) -> float:
        return key.measure_subdivision() - key.score

    best_keys: list[OrderKey] = []
    for key in sorted(keys, key=lambda key: -key.score):
        if len(best_keys) == count and -key.score >= get_negated_score(best_keys[-1]):
            break
        insort(best_keys, key, key=get_negated_score)
        del best_keys[count:]
    return best_keys


def add_separating_column(key: OrderKey) -> OrderKey:
    """Add to a compound key a column such as the store, if only a few orders disagree on it.

    With a timestamp in the key, the receipts of two stores collide too rarely to lower its score.
    """
    if len(key.members) < 2 or not any(m.is_time or m.has_times for m in key.members):
        return key
    for column in sorted(key.other_columns, key=lambda column: len(column.values)):
        if column.is_measure or not column.is_filled.all():
            continue
        if 0.95 < column.measure_agreement(key.groups) < 1:
            return add_separating_column(OrderKey([*key.members, column], key.sample_columns))
    return key


def _list_members(columns: list[SampledColumn]) -> list[SampledColumn]:
    """Return the columns that may be part of a key, and those filled down or cut to days."""
    first_line_masks = {
        column.is_filled.tobytes() for column in columns if column.is_first_line_only
    }
    members = []
    for column in columns:
        if column.is_money or not column.values:
            continue
        if column.is_filled.mean() > 0.5 or len(columns) < 3:
            members.append(column)
        if column.has_times and not column.name.isdecimal() and ":" in column.values[0]:
            members.append(column.extract_days())
        if column.is_filled.tobytes() in first_line_masks and not column.has_placeholders:
            members.append(column.fill_down())
    return members


def _choose_combined_members(keys: list[OrderKey]) -> list[SampledColumn]:
    """Return the last members of the `keys` that are worth combining, in their given order."""
    varying = [key.members[-1] for key in keys if len(key.members[-1].values) > 1]
    varying = [member for member in varying if not member.is_unique]
    dates = [member for member in varying if member.is_date or member.is_time]

    def measure_runs(member: SampledColumn) -> float:
        codes = member.groups.codes
        chance = member.groups.collision_probability
        repeats = np.mean((codes[1:] == codes[:-1]) & member.is_filled[1:])
        return float((repeats - chance) / (1.01 - chance)) + 0.01 * log(len(member.values))

    others = sorted((m for m in varying if m not in dates), key=measure_runs, reverse=True)
    chosen = {*dates[:_MAX_DATE_COLUMNS], *others[:_MAX_COMBINED_COLUMNS]}
    return [member for member in varying if member in chosen]
