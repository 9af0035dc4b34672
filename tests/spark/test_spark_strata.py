"""The stages of the stratified tests, run in this process on generated baskets, without Java."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from stored_test_results import generate_baskets_with_rules

from paras_db.errors import DataError
from paras_db.readers import convert_python_baskets
from paras_db.runtime.arrays import compute_offsets
from paras_db.stats.counting_plan import CountingPlan
from paras_db.stats.rule_tests import make_moment_function
from paras_db.stats.soundness import ItemsetTable

pytest.importorskip("pyspark", reason="install paras-db[spark] to run the Spark tests")

from paras_db.spark import stratified
from paras_db.spark.basket_cache import encode_batch

BASKETS = [*generate_baskets_with_rules(400), [], []]


def build_plan():
    """Return the plan for {tea} => {jam}, and for {gin, lime} => {tonic} against {gin}."""
    names = ["tea", "jam", "gin", "lime", "tonic"]
    itemsets = [[], [0], [1], [2], [2, 3], [2, 4]]
    table = ItemsetTable(
        compute_offsets(np.array(list(map(len, itemsets)))),
        np.array([item for itemset in itemsets for item in itemset], np.int32),
        np.zeros(len(itemsets), np.int64),
    )
    return CountingPlan.from_itemset_ids(
        table, pa.array(names), *np.array([[1, 4], [0, 3], [2, 5]])
    )


def cache_partition(baskets):
    """Return the cache rows of `baskets`, in two batches."""
    batches = map(convert_python_baskets, [baskets[:40], baskets[40:]])
    return [row for batch in batches for row in encode_batch(batch)[1]]


def compute_distributed_moments(plan, partitions):
    """Run the stages on `partitions`, and aggregate between them as Spark would."""
    node_rows, item_counts = [], Counter()
    for cached_rows in map(cache_partition, partitions):
        node_rows += stratified.count_nodes(plan, cached_rows)
        for batch in stratified.count_items(plan, cached_rows):
            for row in batch.to_pylist():
                item_counts[row["size_class"], row["item"]] += row["count"]
    item_totals = {}
    for (size_class, _), count in item_counts.items():
        entry_count, pair_count = item_totals.get(size_class, (0, 0.0))
        item_totals[size_class] = entry_count + count, pair_count + count * (count - 1)
    node_totals = pa.Table.from_batches(stratified.sum_node_counts(plan, node_rows))
    mined_counts = [
        sum(name in basket for basket in BASKETS) for name in plan.item_names.to_pylist()
    ]
    return stratified.sum_moments(plan, node_totals, item_totals, np.array(mined_counts))


def partition_by_size(baskets):
    sizes = {len(set(basket)) for basket in baskets}
    return [[basket for basket in baskets if len(set(basket)) == size] for size in sizes]


def partition_randomly(baskets):
    shuffled = random.Random(0).sample(baskets, len(baskets))
    return [shuffled[:1], [], shuffled[1:150], shuffled[150:]]


@pytest.mark.parametrize("partition_baskets", [partition_by_size, partition_randomly])
def test_any_partitioning_gives_local_moments(partition_baskets):
    plan = build_plan()
    compute_local_moments = make_moment_function(
        lambda: [convert_python_baskets(BASKETS)], is_table=False, threads=1
    )
    (expected,) = compute_local_moments(plan).values()
    assert expected.all()
    actual = compute_distributed_moments(plan, partition_baskets(BASKETS))
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_partition_sends_one_row_of_node_counts_for_each_size_class():
    baskets = [["tea"], ["tea", "jam"], ["gin", "gin"]] * 100
    rows = pa.Table.from_batches(stratified.count_nodes(build_plan(), cache_partition(baskets)))
    assert rows["size_class"].to_pylist() == [1, 2]


def test_input_that_changes_after_mining_is_rejected():
    with assert_raises_code(DataError, "spark_input_changed"):
        compute_distributed_moments(build_plan(), [[*BASKETS, ["tea"]]])
