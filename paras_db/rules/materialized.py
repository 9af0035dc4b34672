"""The materialized rule set of a scope: explicit arrays of rules and of the itemsets they use.

A full index enumerates its rules from a lattice. A scope stores only some rules, and its itemsets
need not be closed under subsets, so both are listed explicitly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from paras_db.model.item_dictionary import ItemDictionary
from paras_db.model.prefix_tree import build_prefix_tree
from paras_db.rules.lattice import Columns, assign_item_ids
from paras_db.rules.regions import Regions, build_regions, encode_region_keys
from paras_db.rules.rule_set import PrefixTree
from paras_db.runtime.arrays import (
    Int32s,
    Int64s,
    compute_offsets,
    ensure_capacity,
    to_arrow,
    to_numpy,
)

ITEMSET_COLUMNS = ("itemset", "antecedent_id", "consequent_id")
"""The rule columns that refer to an itemset. `itemset` is the union of the other two."""


class ScopeLimitError(Exception):
    """A scope exceeded its limit on rules or on itemsets."""

    def __init__(self, feasible_min_count: int, is_rule_limit: bool) -> None:
        # The minimum count to retry with.
        self.feasible_min_count = feasible_min_count
        # True for the limit on rules, and False for the limit on itemsets.
        self.is_rule_limit = is_rule_limit


class ItemsetPool:
    """Interns itemsets: each distinct one gets an index, from 0 in order of first insertion.

    An itemset is a list of ascending ranks. Its key in the hash table is the bytes of those ranks,
    which are big-endian so that comparing keys compares itemsets lexicographically.
    """

    def __init__(self, names: pa.Array) -> None:
        """`names` is the item names, by rank."""
        self.names = names
        self._table = ItemDictionary()
        self._rank_dtype = np.min_scalar_type(len(names)).newbyteorder(">")
        self._counts = np.zeros(0, np.int64)

    def __len__(self) -> int:
        """Return the number of distinct itemsets."""
        return len(self._table)

    @property
    def entry_count(self) -> int:
        """The sum of the sizes of all itemsets."""
        _, offset_buffer, _ = self._table.get_names().buffers()
        byte_offsets = np.frombuffer(offset_buffer, np.int64)
        return int(byte_offsets[len(self)]) // self._rank_dtype.itemsize

    @property
    def counts(self) -> Int64s:
        """By pool index: the itemset's count."""
        return self._counts[: len(self)]

    def add_itemsets(self, offsets: Int64s, items: NDArray[Any], counts: Int64s) -> Int32s:
        """Intern the itemsets `items[offsets[i]:offsets[i + 1]]`, and return their pool indexes."""
        offset_buffer = pa.py_buffer(offsets * self._rank_dtype.itemsize)
        data_buffer = pa.py_buffer(items.astype(self._rank_dtype))
        keys = pa.Array.from_buffers(
            pa.large_string(), len(counts), [None, offset_buffer, data_buffer]
        )
        indexes = self._table.assign_ids(keys)
        self._counts = ensure_capacity(self._counts, len(self))
        self._counts[indexes] = counts
        return indexes

    def get_itemsets(self) -> tuple[Int64s, NDArray[Any]]:
        """Return the offsets and ranks of all itemsets, in pool order."""
        _, offset_buffer, data_buffer = self._table.get_names().buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(self) + 1) // self._rank_dtype.itemsize
        return offsets, np.frombuffer(data_buffer, self._rank_dtype, offsets[-1]).astype(np.uint32)

    def sort_indexes(self, keys: Int64s) -> Int64s:
        """Return the pool indexes in ascending order of `keys`, with ties ordered by items."""
        table = pa.Table.from_arrays([to_arrow(keys), self._table.get_names()], ["key", "items"])
        order = pc.sort_indices(table, [("key", "ascending"), ("items", "ascending")])
        return to_numpy(order).view(np.int64)


@dataclass(frozen=True)
class MaterializedRuleSet:
    """The `RuleSet` of the non-redundant or the target scope, as explicit arrays."""

    names: pa.Array
    """The item names, sorted."""
    offsets: Int64s
    """The itemset with id i >= 1 is `item_ids[offsets[i - 1]:offsets[i]]`."""
    item_ids: Int32s
    """1-based indexes into `names`, ascending within each itemset."""
    counts: Int64s
    """By itemset id: its count."""
    superset_counts: Int64s
    """By itemset id: the count of its strict dominating location, or 0 if it has none."""
    level_counts: Int64s
    """The distinct counts, in descending order."""
    regions: Regions
    rules: Columns
    """In rule id order: `ITEMSET_COLUMNS`, `simple_count` and `productive`."""
    single_rules: Columns | None
    """`ITEMSET_COLUMNS` and `region_id` of the productive rules with a one-item consequent.

    None if `rules` includes all of them.
    """
    queryable_itemset_count: int = 0
    """The number of closed itemsets in the non-redundant scope. The target scope lists none."""
    max_truncated_count: int = 0
    """The greatest count of an itemset at which `max_length` stopped the search, or 0."""

    @property
    def basket_count(self) -> int:
        """The number of baskets."""
        return int(self.counts[0])

    def get_max_truncated_count(self, max_length: int | None) -> int:
        return self.max_truncated_count

    def get_sorted_items(self) -> tuple[pa.Array, Int64s, Int32s]:
        """Return the sorted item names, and the offsets and item ids of the itemsets from id 1."""
        return self.names, self.offsets, self.item_ids

    def get_itemset_columns(self) -> Columns:
        """Return the scalar columns of the stored itemsets, in id order from id 1."""
        return {
            "itemset_id": np.arange(1, len(self.counts), dtype=np.int32),
            "size": np.diff(self.offsets),
            "support_count": self.counts[1:],
            "superset_count": self.superset_counts[1:],
        }

    def get_itemset_counts(self) -> Int64s:
        return self.counts

    def get_prefix_tree(self) -> PrefixTree:
        """Build the tree. It includes prefixes that are not itemsets here."""
        items, child_offsets, nodes = build_prefix_tree(
            self.offsets, self.item_ids - 1, len(self.names)
        )
        return PrefixTree(items, child_offsets, np.append(0, nodes))

    def get_rule_itemset_ids(self, threads: int) -> Int32s:
        return self.rules["itemset"]

    def iterate_rules(self, batch_size: int, threads: int) -> Iterator[Columns]:
        for batch in self._iterate_with_counts(self.rules, batch_size):
            region_ids = np.searchsorted(self.regions.rule_offsets, batch["rule_id"])
            strict_counts = self.superset_counts[batch["itemset"]]
            yield batch | {"region_id": region_ids.astype(np.int32), "strict_count": strict_counts}

    def iterate_single_rules(self, batch_size: int) -> Iterator[Columns]:
        if self.single_rules is not None:
            yield from self._iterate_with_counts(self.single_rules, batch_size)

    def _iterate_with_counts(self, rules: Columns, batch_size: int) -> Iterator[Columns]:
        """Yield `rules` in batches, adding `rule_id` and the counts of each rule's itemsets."""
        rule_count = len(rules["itemset"])
        for start in range(0, rule_count, batch_size):
            end = min(start + batch_size, rule_count)
            batch = {name: column[start:end] for name, column in rules.items()}
            yield batch | {
                "rule_id": np.arange(start + 1, end + 1, dtype=np.int32),
                "support_count": self.counts[batch["itemset"]],
                "antecedent_count": self.counts[batch["antecedent_id"]],
                "consequent_count": self.counts[batch["consequent_id"]],
            }


def build_rule_set(
    basket_count: int,
    pool: ItemsetPool,
    superset_counts: Int64s,
    rules: Columns,
    single_rules: Columns | None = None,
) -> MaterializedRuleSet:
    """Sort a scope's itemsets and rules as a full index would, and group the rules into regions.

    Args:
        basket_count: The number of baskets.
        pool: All itemsets to store.
        superset_counts: By pool index: the count of the strict dominating location, or 0.
        rules: `ITEMSET_COLUMNS` as pool indexes, `simple_count` and `productive`, in any order.
        single_rules: `ITEMSET_COLUMNS`, as pool indexes, of the productive rules with a one-item
            consequent. Each must be in a region that owns one of `rules`.
    """
    offsets, ranks = pool.get_itemsets()
    sizes = np.diff(offsets)
    # Ids are assigned by descending count, then ascending size, then items.
    order = pool.sort_indexes((basket_count - pool.counts) * (len(pool.names) + 1) + sizes)
    id_by_pool_index = np.empty(len(order), np.int32)
    id_by_pool_index[order] = np.arange(1, len(order) + 1)
    count_by_id = np.append(basket_count, pool.counts[order])
    is_level_start = np.append(True, count_by_id[1:] != count_by_id[:-1])
    level_by_id = np.cumsum(is_level_start) - 1
    level_counts = count_by_id[is_level_start]

    def sort_rules(columns: Columns) -> tuple[Columns, Int64s]:
        """Return the rules with itemset ids, in rule id order, and their region keys."""
        columns = columns | {name: id_by_pool_index[columns[name]] for name in ITEMSET_COLUMNS}
        itemset_ids = columns["itemset"]
        antecedent_ids = columns["antecedent_id"]
        keys = encode_region_keys(
            level_by_id[itemset_ids], level_by_id[antecedent_ids], len(level_counts)
        )
        # Sort by region, then ascending itemset id, then descending antecedent id.
        rule_order = np.argsort((itemset_ids.astype(np.int64) << 32) - antecedent_ids)
        rule_order = rule_order[np.argsort(keys[rule_order], kind="stable")]
        return {name: column[rule_order] for name, column in columns.items()}, keys[rule_order]

    rules, rule_keys = sort_rules(rules)
    regions = build_regions(rule_keys, np.arange(len(rule_keys) + 1), len(level_counts))
    if single_rules is not None:
        single_rules, single_rule_keys = sort_rules(single_rules)
        region_keys = rule_keys[regions.rule_offsets[:-1]]
        single_rules["region_id"] = np.searchsorted(region_keys, single_rule_keys) + 1

    # One sort of packed (itemset id, item id) keys orders the itemsets and the items within each.
    sorted_names, item_id_by_rank = assign_item_ids(pool.names)
    item_bits = len(sorted_names).bit_length()
    key_dtype = np.min_scalar_type(max((len(pool) + 1) << item_bits, 1 << 16))
    entries = (id_by_pool_index.astype(key_dtype) << item_bits).repeat(sizes)
    entries |= item_id_by_rank.astype(key_dtype)[ranks]
    entries.sort()
    entries &= (1 << item_bits) - 1
    return MaterializedRuleSet(
        names=sorted_names,
        offsets=compute_offsets(sizes[order]),
        item_ids=entries.astype(np.int32),
        counts=count_by_id,
        superset_counts=np.append(0, superset_counts[order]),
        level_counts=level_counts,
        regions=regions,
        rules=rules,
        single_rules=single_rules,
    )


def concatenate_columns(batches: list[Columns]) -> Columns:
    """Concatenate one or more batches that have the same columns."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def select_lists(
    offsets: Int64s, values: NDArray[Any], indexes: NDArray[Any]
) -> tuple[Int64s, NDArray[Any]]:
    """Return the offsets and values of the lists at `indexes` in a list array."""
    lists = pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(values))
    selected = lists.take(to_arrow(indexes))
    return to_numpy(selected.offsets), to_numpy(selected.values)
