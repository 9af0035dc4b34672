"""The interface to the mined rules of any scope, for the writer, revenue and comparisons."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import pyarrow as pa

from paras_db.rules.lattice import Columns
from paras_db.rules.regions import Regions
from paras_db.runtime.arrays import Int32s, Int64s, UInt32s


class PrefixTree(NamedTuple):
    """A breadth-first prefix tree that contains all itemsets of a rule set."""

    items: UInt32s
    """By node: the itemset's last item, as an index into `RuleSet.names`."""
    child_offsets: UInt32s
    """The children of v, in item order, are nodes `child_offsets[v]:child_offsets[v + 1]`."""
    node_by_id: UInt32s | Int64s
    """By itemset id: its node."""


class RuleSet(Protocol):
    """The rules of an index, their regions and the itemsets that they use.

    Itemset ids are assigned by descending count, then ascending size, then items. Id 0 is the
    empty itemset. Rule ids start at 1, and are in the order of the regions.
    """

    @property
    def names(self) -> pa.Array:
        """The names of the frequent items."""

    @property
    def basket_count(self) -> int:
        """The number of baskets."""

    @property
    def regions(self) -> Regions:
        """The regions that own rules."""

    @property
    def level_counts(self) -> Int64s:
        """The distinct itemset counts, in descending order, which `regions` indexes."""

    @property
    def queryable_itemset_count(self) -> int:
        """The number of itemsets that queries list. The others are only parts of rules."""

    def get_max_truncated_count(self, max_length: int | None) -> int:
        """Return the greatest count of an itemset at which `max_length` stopped mining, or 0."""

    def get_sorted_items(self) -> tuple[pa.Array, Int64s, Int32s]:
        """Return the sorted item names, and the offsets and item ids of the itemsets from id 1.

        An item id is a 1-based index into the sorted names. Ids ascend within each itemset.
        """

    def get_itemset_columns(self) -> Columns:
        """Return the scalar columns of the stored itemsets, in id order from id 1."""

    def get_itemset_counts(self) -> Int64s:
        """Return the count of each itemset id."""

    def get_prefix_tree(self) -> PrefixTree:
        """Return the itemsets as a prefix tree, to count them in other baskets."""

    def get_rule_itemset_ids(self, threads: int) -> Int32s:
        """Return the id of each rule's full itemset, in rule id order."""

    def iterate_rules(self, batch_size: int, threads: int) -> Iterator[Columns]:
        """Yield the rules in id order, at most `batch_size` at a time.

        A batch has the columns of the `rules` table, the counts of the two dominating locations
        (`simple_count` and `strict_count`), and the id of each rule's full itemset (`itemset`).
        """

    def iterate_single_rules(self, batch_size: int) -> Iterator[Columns]:
        """Yield the productive rules with a one-item consequent, unless the rules include all.

        A batch has the columns of the `single_rules` table, and `itemset`.
        """
