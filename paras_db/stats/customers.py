"""Count the customers of itemsets, so that one customer's repeated orders are one observation.

If customer c has n_c of an itemset's baskets, its effective customer count is Kish's effective
sample size, (sum of n_c)^2 / (sum of n_c^2). An anonymous basket is a customer of its own.

The baskets are copied in customer order, one partition of a bounded size at a time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.model.customer_constants import (
    MIN_EFFECTIVE_CUSTOMERS,
    MIN_TOTAL_EFFECTIVE_CUSTOMERS,
)
from paras_db.model.dataset import BasketBatch
from paras_db.model.tree_walk import TreeBaskets, TreeWalk, find_basket_nodes
from paras_db.runtime.arrays import Bools, Floats, Int64s, compute_offsets, to_arrow
from paras_db.runtime.jit import compile_kernel
from paras_db.runtime.parallel import map_in_order
from paras_db.stats.counting_plan import CountingPlan
from paras_db.stats.soundness import ItemsetTable
from paras_db.stats.strata import encode_values
from paras_db.stats.stratified import group_baskets

BatchFunction: TypeAlias = Callable[[], Iterable[BasketBatch]]
"""Returns the same batches on each call."""

_PARTITION_ENTRIES = 16_000_000
"""At 12 bytes each. A partition exceeds this by at most the entries of one customer."""
_TASK_ENTRIES = 500_000

_CUSTOMERS, _BASKETS, _SQUARES, _REVENUE, _MAX_REVENUE = range(5)
"""The column indexes of a totals array. `_SQUARES` is the sum of n_c^2."""


@dataclass(frozen=True)
class CustomerCounts:
    """Aggregates over the customers of some itemsets. They identify no customer.

    Attributes:
        customer_counts: The number of customers with a basket that contains each itemset.
        effective_counts: The effective number of them.
        top_revenue_shares: The largest share of one customer in the itemset's revenue, at most 1.
            It is NaN unless the revenue is positive.
        is_passing: Whether the itemset has enough effective customers, or the data is exempt.
    """

    customer_counts: Int64s
    effective_counts: Floats
    top_revenue_shares: Floats
    is_passing: Bools

    def to_columns(self) -> dict[str, pa.Array]:
        """Return the fields by their names in `_paras_store.sound_rules`, with null for NaN."""
        shares = to_arrow(self.top_revenue_shares)
        null_share = pa.nulls(1, shares.type)[0]
        return {
            "customer_count": to_arrow(self.customer_counts),
            "effective_customer_count": to_arrow(self.effective_counts),
            "top_customer_share": pc.if_else(pc.is_nan(shares), null_share, shares),
            "has_enough_customers": to_arrow(self.is_passing),
        }


CustomerFunction: TypeAlias = Callable[[ItemsetTable, pa.Array, Int64s], CustomerCounts]
"""`count_customers` with its baskets and threads bound."""


@dataclass(frozen=True)
class _CustomerOrder:
    """The baskets sorted by customer.

    Attributes:
        customer_offsets: Customer `c` has the sorted baskets from this index to the next one.
        basket_offsets: Sorted basket `b` has the entries from this index to the next one.
        entry_starts: For each basket in input order, its value of `basket_offsets`.
    """

    customer_offsets: Int64s
    basket_offsets: Int64s
    entry_starts: Int64s

    @classmethod
    def from_batches(cls, batches: Iterable[BasketBatch]) -> Self:
        customers, sizes = [], []
        for batch in batches:
            customers.append(_get_customers(batch))
            sizes.append(np.diff(batch.offsets))
        customer_ids = _assign_customer_ids(pa.concat_arrays(customers))
        customer_offsets = compute_offsets(np.bincount(customer_ids))
        order = group_baskets(customer_ids, customer_offsets)
        basket_offsets = compute_offsets(np.concatenate(sizes)[order])
        entry_starts = np.empty_like(order)
        entry_starts[order] = basket_offsets[:-1]
        return cls(customer_offsets, basket_offsets, entry_starts)

    def compute_effective_count(self) -> float:
        """Return the effective number of customers of all baskets."""
        basket_counts = np.diff(self.customer_offsets).astype(np.float64)
        return float(basket_counts.sum() ** 2 / (basket_counts**2).sum())

    def split_customers(self, customer_offsets: Int64s, entry_count: int) -> Iterator[Int64s]:
        """Split a slice of `customer_offsets` into slices of about `entry_count` entries."""
        chunk_ids = self.basket_offsets[customer_offsets[:-1]] // entry_count
        bounds = [0, *(np.flatnonzero(np.diff(chunk_ids)) + 1).tolist(), len(chunk_ids)]
        return (customer_offsets[start : end + 1] for start, end in pairwise(bounds))


def count_customers(
    itemsets: ItemsetTable,
    item_names: pa.Array,
    itemset_ids: Int64s,
    iterate_batches: BatchFunction,
    threads: int,
) -> CustomerCounts:
    """Return the customers of one or more non-empty `itemset_ids`."""
    no_ids = np.zeros(0, np.int64)
    plan = CountingPlan.from_itemset_ids(itemsets, item_names, no_ids, no_ids, no_ids, itemset_ids)
    order = _CustomerOrder.from_batches(iterate_batches())
    totals = np.zeros((len(plan.tree.items), _MAX_REVENUE + 1))
    for partition in order.split_customers(order.customer_offsets, _PARTITION_ENTRIES):
        for task_totals in _sum_partition(plan, order, partition, iterate_batches(), threads):
            totals[:, :_MAX_REVENUE] += task_totals[:, :_MAX_REVENUE]
            totals[:, _MAX_REVENUE] = np.maximum(
                totals[:, _MAX_REVENUE], task_totals[:, _MAX_REVENUE]
            )

    columns = totals[plan.node_by_id[itemset_ids]].T
    effective_counts = columns[_BASKETS] ** 2 / np.maximum(columns[_SQUARES], 1)
    revenues = np.where(columns[_REVENUE] > 0, columns[_REVENUE], np.nan)
    is_exempt = order.compute_effective_count() < MIN_TOTAL_EFFECTIVE_CUSTOMERS
    return CustomerCounts(
        customer_counts=columns[_CUSTOMERS].astype(np.int64),
        effective_counts=effective_counts,
        top_revenue_shares=np.minimum(columns[_MAX_REVENUE] / revenues, 1),
        is_passing=(effective_counts >= MIN_EFFECTIVE_CUSTOMERS) | is_exempt,
    )


def make_customer_function(iterate_batches: BatchFunction, threads: int) -> CustomerFunction:
    """Return `count_customers` for these baskets."""
    return partial(count_customers, iterate_batches=iterate_batches, threads=threads)


def count_customers_of_named_itemsets(
    itemsets: Sequence[Sequence[str]], iterate_batches: BatchFunction, threads: int
) -> CustomerCounts:
    """Like `count_customers`, for itemsets that are lists of item names."""
    table, names = ItemsetTable.from_named_itemsets([[], *itemsets])
    return count_customers(table, names, np.arange(len(itemsets)) + 1, iterate_batches, threads)


def _get_customers(batch: BasketBatch) -> pa.Array:
    """Return the customer of each basket. A batch without that column is anonymous."""
    if batch.customers is None:
        return pa.nulls(len(batch), pa.large_string())
    return batch.customers.cast(pa.large_string())


def _assign_customer_ids(customers: pa.Array) -> Int64s:
    """Number the distinct `customers` from 0, and give each null a further number."""
    customer_ids = encode_values(customers)
    customer_ids[customer_ids < 0] = customer_ids.max() + 1 + np.arange(customers.null_count)
    return customer_ids


def _sum_partition(
    plan: CountingPlan,
    order: _CustomerOrder,
    customer_offsets: Int64s,
    batches: Iterable[BasketBatch],
    threads: int,
) -> Iterator[Floats]:
    """Copy the baskets of the customers in `customer_offsets`, and yield totals over them."""
    first_entry, end_entry = order.basket_offsets[customer_offsets[[0, -1]]].tolist()
    entry_count = end_entry - first_entry
    baskets = TreeBaskets(
        order.basket_offsets - first_entry, np.empty(entry_count, np.int32), np.empty(entry_count)
    )

    def iterate_copy_tasks() -> Iterator[tuple[BasketBatch, Int64s]]:
        first_basket = 0
        for batch in batches:
            yield batch, order.entry_starts[first_basket : first_basket + len(batch)] - first_entry
            first_basket += len(batch)

    def copy_batch(task: tuple[BasketBatch, Int64s]) -> None:
        batch, entry_starts = task
        _copy_baskets(TreeBaskets.from_batch(batch, plan.item_names), entry_starts, baskets)

    list(map_in_order(copy_batch, iterate_copy_tasks(), threads))
    allocate_walk = partial(TreeWalk.allocate_for, plan.tree.items, plan.tree.children)
    yield from map_in_order(
        lambda task_offsets: _sum_customers(allocate_walk(), baskets, task_offsets),
        order.split_customers(customer_offsets, _TASK_ENTRIES),
        threads,
    )


@compile_kernel
def _copy_baskets(source: TreeBaskets, entry_starts: Int64s, target: TreeBaskets) -> None:
    """Copy each basket of `source` to its index in `entry_starts`, if that is within `target`."""
    for basket in range(len(entry_starts)):
        slot = entry_starts[basket]
        if 0 <= slot < len(target.ranks):
            for entry in range(source.offsets[basket], source.offsets[basket + 1]):
                target.ranks[slot] = source.ranks[entry]
                target.amounts[slot] = source.amounts[entry]
                slot += 1


@compile_kernel
def _sum_customers(walk: TreeWalk, baskets: TreeBaskets, customer_offsets: Int64s) -> Floats:
    """Return a totals array with a row for each node, over the customers of `customer_offsets`."""
    nodes, node_amounts = walk.nodes, walk.node_amounts
    totals = np.zeros((len(nodes), _MAX_REVENUE + 1))
    # The current customer's totals by node, and the nodes where they are not 0.
    basket_counts, revenues = np.zeros(len(nodes)), np.zeros(len(nodes))
    customer_nodes = np.empty(len(nodes), np.uint32)
    for customer in range(len(customer_offsets) - 1):
        node_count = 0
        for basket in range(customer_offsets[customer], customer_offsets[customer + 1]):
            for index in range(find_basket_nodes(walk, baskets, basket)):
                node = nodes[index]
                if basket_counts[node] == 0:
                    customer_nodes[node_count] = node
                    node_count += 1
                basket_counts[node] += 1
                revenues[node] += node_amounts[index]
        for index in range(node_count):
            node = customer_nodes[index]
            totals[node, _CUSTOMERS] += 1
            totals[node, _BASKETS] += basket_counts[node]
            totals[node, _SQUARES] += basket_counts[node] * basket_counts[node]
            totals[node, _REVENUE] += revenues[node]
            totals[node, _MAX_REVENUE] = max(totals[node, _MAX_REVENUE], revenues[node])
            basket_counts[node] = revenues[node] = 0
    return totals
