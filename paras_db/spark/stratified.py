"""The `MomentFunction` for baskets that are cached on Spark, whose strata are size classes.

A count in a size class is a sum over batches, so executors count and only totals reach the driver.
One job counts the itemsets of the plan, and another counts all items, for Hajek's term.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions

from paras_db.runtime.arrays import Floats, Int64s, to_arrow, to_numpy
from paras_db.runtime.spill import pack_arrays, unpack_arrays
from paras_db.spark.basket_cache import (
    SparkBasketCache,
    iter_basket_batches,
    make_input_changed_error,
)
from paras_db.spark.batches import make_batch
from paras_db.spark.stage_runner import FAILURE_COLUMN, collect_table, make_stage_schema, run_stage
from paras_db.stats.counting_plan import CountingPlan
from paras_db.stats.strata import Stratification, build_stratifications, compute_size_classes
from paras_db.stats.stratified import add_stratum_moments, compute_free_item_count
from paras_db.stats.stratified_baskets import StratifiedBaskets
from paras_db.stats.stratum_counts import StratumCounts, count_stratum

NODE_COUNT_SCHEMA = make_stage_schema({"size_class": pa.int64(), "node_counts": pa.binary()})
"""A row has the packed non-zero counts of the plan's nodes in some baskets of one size class."""
ITEM_COUNT_SCHEMA = make_stage_schema(
    {"size_class": pa.int64(), "item": pa.string(), "count": pa.int64()}
)
"""A row has the count of an item in one batch's baskets of one size class."""


def compute_moments(cache: SparkBasketCache, plan: CountingPlan) -> dict[Stratification, Floats]:
    """Return the moments of `plan.tests` by size, or nothing if all baskets have one size."""
    distinct_sizes = np.flatnonzero(cache.stats.size_histogram)
    stratifications = build_stratifications(distinct_sizes, None, is_table=False)
    if not stratifications:
        return {}
    (stratification,) = stratifications
    rows = run_stage(cache.select_batches(), partial(count_nodes, plan), NODE_COUNT_SCHEMA)
    rows = run_stage(
        rows.repartition("size_class"), partial(sum_node_counts, plan), NODE_COUNT_SCHEMA
    )
    node_totals, item_totals = collect_table(rows), _aggregate_item_counts(cache, plan)
    item_indexes = to_numpy(pc.index_in(plan.item_names, value_set=cache.names))
    moments = sum_moments(plan, node_totals, item_totals, cache.item_counts[item_indexes])
    return {stratification: moments}


def count_nodes(
    plan: CountingPlan, cached_rows: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield a row of `NODE_COUNT_SCHEMA` for each size class of a partition."""
    totals = _allocate_node_totals(plan)
    for baskets, size_classes in _iter_classified_baskets(plan, cached_rows):
        counts = StratumCounts.allocate_for(plan.tree, len(baskets.item_names))
        for size_class in np.unique(size_classes).tolist():
            members = np.flatnonzero(size_classes == size_class)
            count_stratum(baskets.baskets, members, plan.tree, counts)
            totals[size_class] += counts.node_counts
    yield from _pack_node_totals(totals)


def sum_node_counts(plan: CountingPlan, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Merge the rows of `count_nodes` that have the same size class."""
    totals = _allocate_node_totals(plan)
    for batch in rows:
        for size_class, nodes, counts in _unpack_node_totals(batch):
            totals[size_class][nodes] += counts
    yield from _pack_node_totals(totals)


def count_items(
    plan: CountingPlan, cached_rows: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of `ITEM_COUNT_SCHEMA` for a partition, for frequent and rare items alike."""
    for baskets, size_classes in _iter_classified_baskets(plan, cached_rows):
        offsets, items = baskets.baskets
        item_count = len(baskets.item_names)
        cells, counts = np.unique(
            size_classes.repeat(np.diff(offsets)) * item_count + items, return_counts=True
        )
        yield make_batch(
            ITEM_COUNT_SCHEMA,
            size_class=to_arrow(cells // item_count),
            item=baskets.item_names.take(to_arrow(cells % item_count)).cast(pa.string()),
            count=to_arrow(counts),
        )


def sum_moments(
    plan: CountingPlan,
    node_totals: pa.Table,
    item_totals: Mapping[int, tuple[int, float]],
    mined_item_counts: Int64s,
) -> Floats:
    """Return the expected count and the variance of each of `plan.tests`.

    Args:
        plan: The itemsets that were counted.
        node_totals: The rows of `sum_node_counts`, one for each size class.
        item_totals: By size class, the sums of c and of c (c - 1) over the counts c of all items.
        mined_item_counts: The count that mining used for each of `plan.item_names`.
    """
    moments = np.zeros((len(plan.tests.parent_nodes), 2))
    item_counts = np.zeros_like(mined_item_counts)
    # A fixed order makes the rounding independent of the partitioning.
    for size_class, nodes, counts in _unpack_node_totals(node_totals.sort_by("size_class")):
        node_counts = np.zeros(len(plan.tree.items), np.int64)
        node_counts[nodes] = counts
        item_counts += node_counts[1 : len(item_counts) + 1]
        # The class of the empty baskets has no items.
        entry_count, shared_pair_count = item_totals.get(size_class, (0, 0.0))
        free_item_count = compute_free_item_count(node_counts[0], entry_count, shared_pair_count)
        add_stratum_moments(node_counts, nodes, free_item_count, plan.tests, moments)
    if not np.array_equal(item_counts, mined_item_counts):
        raise make_input_changed_error()
    return moments


def _aggregate_item_counts(
    cache: SparkBasketCache, plan: CountingPlan
) -> dict[int, tuple[int, float]]:
    """Return the `item_totals` of `sum_moments`. The counts of single items stay on Spark."""
    rows = run_stage(cache.select_batches(), partial(count_items, plan), ITEM_COUNT_SCHEMA)
    count = functions.col("count")
    totals = collect_table(
        rows.groupBy("size_class", "item", FAILURE_COLUMN)
        .agg(functions.sum(count).alias("count"))
        .groupBy("size_class", FAILURE_COLUMN)
        .agg(
            functions.sum(count).alias("entry_count"),
            # A decimal sum is exact in any order, and does not overflow as a bigint would.
            functions.sum(count.cast("decimal(19, 0)") * (count - 1)).alias("shared_pair_count"),
        )
    )
    return {
        row["size_class"]: (row["entry_count"], float(row["shared_pair_count"]))
        for row in totals.to_pylist()
    }


def _iter_classified_baskets(
    plan: CountingPlan, cached_rows: Iterable[pa.RecordBatch]
) -> Iterator[tuple[StratifiedBaskets, Int64s]]:
    """Yield each cached batch in the numbering of `plan`, with the size class of each basket.

    `StratifiedBaskets.strata` is numbered within the batch, so it cannot be summed over batches.
    """
    for batch in filter(len, iter_basket_batches(cached_rows)):
        baskets = StratifiedBaskets.from_batches([batch], plan, is_table=False, threads=1)
        yield baskets, compute_size_classes(np.diff(baskets.baskets.offsets))


def _allocate_node_totals(plan: CountingPlan) -> defaultdict[int, Int64s]:
    """Return a count of 0 for each node of `plan`, for any size class."""
    return defaultdict(lambda: np.zeros(len(plan.tree.items), np.int64))


def _pack_node_totals(totals: Mapping[int, Int64s]) -> Iterator[pa.RecordBatch]:
    """Yield a row of `NODE_COUNT_SCHEMA` for each size class in `totals`."""
    for size_class, node_counts in totals.items():
        nodes = np.flatnonzero(node_counts)
        packed = pack_arrays([nodes.astype(np.uint32), node_counts[nodes]])
        yield make_batch(NODE_COUNT_SCHEMA, size_class=[size_class], node_counts=[packed])


def _unpack_node_totals(rows: pa.RecordBatch | pa.Table) -> Iterator[tuple[int, Int64s, Int64s]]:
    """Yield the size class of each row, its nodes with a non-zero count, and their counts."""
    for size_class, packed in zip(rows["size_class"], rows["node_counts"], strict=True):
        nodes, counts = unpack_arrays(packed.as_py())
        yield size_class.as_py(), nodes.astype(np.int64), counts
