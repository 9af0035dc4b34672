"""Find the rules that are significantly more confident than each parent, by Fisher's exact test.

A parent of A => {b} is the rule with one item of A removed. The level of each test is divided by
Webb's layered correction (Machine Learning 71, 2008), which counts the whole search space.
"""

import math
from collections.abc import Collection
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from paras_db.runtime.arrays import Floats, Int32s, Int64s, UInt64s, compute_offsets
from paras_db.runtime.jit import compile_helper, compile_kernel
from paras_db.stats.fisher import can_reach_level, compute_upper_tail

_ITEM_KEY_SEED = 0


class ItemsetTable(NamedTuple):
    """Itemset `i` has the items `items[offsets[i]:offsets[i + 1]]`, and occurs `counts[i]` times.

    Items are numbered from 0. Itemset 0 is the empty one, whose count is the number of baskets.
    """

    offsets: Int64s
    items: Int32s
    counts: Int64s

    @classmethod
    def from_named_itemsets(cls, itemsets: Collection[Collection[str]]) -> tuple[Self, pa.Array]:
        """Return `itemsets`, the first of which is empty, with counts of 0, and the item names."""
        names = sorted(set(chain.from_iterable(itemsets)))
        item_ids = {name: index for index, name in enumerate(names)}
        table = cls(
            compute_offsets(np.array(list(map(len, itemsets)))),
            np.array([item_ids[name] for name in chain.from_iterable(itemsets)], np.int32),
            np.zeros(len(itemsets), np.int64),
        )
        return table, pa.array(names)

    def append_rules(
        self, antecedent_ids: Int64s, consequent_ids: Int64s, support_counts: Int64s
    ) -> Self:
        """Return the table followed by the itemset of both sides of each rule."""
        side_ids = np.column_stack([antecedent_ids, consequent_ids]).ravel()
        side_sizes = np.diff(self.offsets)[side_ids]
        side_offsets = compute_offsets(side_sizes)
        shifts = (self.offsets[side_ids] - side_offsets[:-1]).repeat(side_sizes)
        return type(self)(
            np.append(self.offsets, self.offsets[-1] + side_offsets[2::2]),
            np.append(self.items, self.items[shifts + np.arange(len(shifts))]),
            np.append(self.counts, support_counts),
        )


class ParentRows(NamedTuple):
    """A row for each parent of each sound rule, with a rule's rows adjacent.

    Attributes:
        rules: The index of the rule in the arguments of `find_sound_rules`.
        parent_ids: The itemset of the parent's antecedent.
        parent_rule_ids: The itemset of both sides of the parent.
        p_values: The result of the one-sided Fisher test.
    """

    rules: Int64s
    parent_ids: Int64s
    parent_rule_ids: Int64s
    p_values: Floats


def compute_log_corrections(
    item_count: int, max_rule_size: int, *, has_long_consequent: bool = False
) -> Floats:
    """Return ln(2^(k-1) r C(m, k)) by rule size k, among m items.

    r is the number of rules of one itemset: k with a one-item consequent, and otherwise 2^k - 2.
    """
    corrections = np.zeros(max_rule_size + 1)
    for size in range(1, min(max_rule_size, item_count) + 1):
        rule_count = max(2**size - 2, 1) if has_long_consequent else size
        corrections[size] = math.log(2 ** (size - 1) * rule_count * math.comb(item_count, size))
    return corrections


def find_sound_rules(
    itemsets: ItemsetTable,
    item_count: int,
    antecedent_ids: Int64s,
    consequent_ids: Int64s,
    support_counts: Int64s,
) -> ParentRows:
    """Return the parents of those rules that are sound at some level up to 1.

    The rules must be productive, with one item in the consequent. `itemsets` must contain both
    the antecedent and the whole itemset of each of their parents.
    """
    sizes = np.diff(itemsets.offsets)
    log_corrections = compute_log_corrections(item_count, int(sizes.max()) + 1)
    # An itemset's key is the XOR of its items' random keys, so removing an item is one operation.
    item_keys = np.random.PCG64(_ITEM_KEY_SEED).random_raw(item_count)
    slots = np.zeros(1 << (2 * len(sizes)).bit_length(), np.int32)
    keys = _index_itemsets(itemsets, item_keys, slots)
    capacity = int(sizes[antecedent_ids].sum())
    rules, parent_ids, parent_rule_ids = np.empty((3, capacity), np.int64)
    rows = ParentRows(rules, parent_ids, parent_rule_ids, np.empty(capacity))
    row_count = _test_parents(
        itemsets,
        item_keys,
        keys,
        slots,
        antecedent_ids,
        consequent_ids,
        support_counts,
        log_corrections,
        rows,
    )
    return ParentRows._make(column[:row_count] for column in rows)


@compile_helper
def _find_slot(key: np.uint64, keys: UInt64s, slots: Int32s) -> int:
    """Return the slot of the itemset with this key, or a free one, which has the empty itemset."""
    slot = np.int64(key & np.uint64(len(slots) - 1))
    while slots[slot] and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@compile_kernel
def _index_itemsets(itemsets: ItemsetTable, item_keys: UInt64s, slots: Int32s) -> UInt64s:
    """Fill the hash table `slots` with itemset ids, and return the key of each itemset."""
    keys = np.zeros(len(itemsets.counts), np.uint64)
    for itemset in range(1, len(keys)):
        for entry in range(itemsets.offsets[itemset], itemsets.offsets[itemset + 1]):
            keys[itemset] ^= item_keys[itemsets.items[entry]]
        slots[_find_slot(keys[itemset], keys, slots)] = itemset
    return keys


@compile_kernel
def _test_parents(
    itemsets: ItemsetTable,
    item_keys: UInt64s,
    keys: UInt64s,
    slots: Int32s,
    antecedent_ids: Int64s,
    consequent_ids: Int64s,
    support_counts: Int64s,
    log_corrections: Floats,
    rows: ParentRows,
) -> int:
    """Fill `rows` for the rules that pass against every parent, and return the number of rows."""
    offsets, items, counts = itemsets
    row_count = 0
    for rule in range(len(antecedent_ids)):
        antecedent, first_row = antecedent_ids[rule], row_count
        x, a = support_counts[rule], counts[antecedent]
        log_correction = log_corrections[offsets[antecedent + 1] - offsets[antecedent] + 1]
        for entry in range(offsets[antecedent], offsets[antecedent + 1]):
            parent_key = keys[antecedent] ^ item_keys[items[entry]]
            parent = slots[_find_slot(parent_key, keys, slots)]
            parent_rule = slots[_find_slot(parent_key ^ keys[consequent_ids[rule]], keys, slots)]
            b, n = counts[parent_rule], counts[parent]
            p_value = 1.0
            if can_reach_level(x, a, b, n, log_correction):
                p_value = compute_upper_tail(x, a, b, n)
            if p_value > 0 and math.log(p_value) + log_correction > 0:
                row_count = first_row
                break
            rows.rules[row_count], rows.p_values[row_count] = rule, p_value
            rows.parent_ids[row_count], rows.parent_rule_ids[row_count] = parent, parent_rule
            row_count += 1
    return row_count
