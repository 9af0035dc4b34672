"""The executors' stages, run in this process on generated baskets, without Java."""

import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from assertions import assert_raises_code
from oracle import count_itemsets

from paras_db.errors import DataError, LimitError
from paras_db.mining.budget import Budget
from paras_db.mining.eclat import END
from paras_db.mining.local import LocalMiner
from paras_db.model.basket_store import BasketStore
from paras_db.model.itemset_counts import rank_items
from paras_db.readers import convert_python_baskets
from paras_db.runtime.arrays import to_arrow

pytest.importorskip("pyspark", reason="install paras-db[spark] to run the Spark tests")

from paras_db.spark import stages
from paras_db.spark.basket_cache import encode_batch
from paras_db.spark.batches import make_batch
from paras_db.spark.plan import MAX_GROUP_ENTRIES, MiningPlan, partition_ranks
from paras_db.spark.suffixes import pack_suffixes, unpack_suffixes


def build_plan(baskets, min_count=1, budget=None, core_count=3, max_length=None, copy_count=1):
    """Return the plan for `copy_count` copies of `baskets`."""
    batch = convert_python_baskets(baskets)
    occurrences = Counter(item for basket in baskets for item in set(basket))
    counts = np.array([occurrences[name] for name in batch.names.to_pylist()], np.int64)
    items_by_rank = rank_items(batch.names, counts, min_count)
    item_counts = counts[items_by_rank] * copy_count
    basket_count = len(baskets) * copy_count
    return MiningPlan(
        basket_count=basket_count,
        names=batch.names.take(to_arrow(items_by_rank)),
        item_counts=item_counts,
        min_count=min_count,
        max_length=max_length,
        budget=budget or Budget(),
        groups=partition_ranks(item_counts, basket_count, core_count),
    )


def build_suffix_rows(plan, partitions):
    """Return the output of the first stage for `partitions`, each a list of baskets."""
    rows = []
    for baskets in partitions:
        _, cached_rows = encode_batch(convert_python_baskets(baskets))
        rows += stages.partition_suffixes(plan, cached_rows)
    return rows


def mine_suffix_rows(plan, rows):
    """Shuffle `rows` by group as Spark would, and run the remaining stages."""
    results = []
    for group_index in range(len(plan.groups)):
        group_rows = [row for row in rows if row["group"][0].as_py() == group_index]
        results += stages.mine_group(plan, group_rows)
    return stages.merge_itemsets(plan, results)


def mine_locally(baskets, min_count, budget, max_length):
    with closing(BasketStore(10**9)) as store:
        store.add_batches([convert_python_baskets(baskets)], 1)
        return LocalMiner(store, max_length, 1).mine_itemsets(min_count, budget)


def decode_itemsets(itemsets):
    """Return a dictionary from each set of names to its count."""
    names_by_row = {-1: frozenset()}
    for row in np.argsort(itemsets.sizes, kind="stable"):
        last_name = itemsets.names[itemsets.items[row]].as_py()
        names_by_row[row] = names_by_row[itemsets.parents[row]] | {last_name}
    counts = {names_by_row[row]: int(itemsets.counts[row]) for row in range(len(itemsets))}
    assert len(counts) == len(itemsets)
    return counts


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))]
)
def test_any_partitioning_gives_local_min_count_and_exact_counts(seed):
    rng = random.Random(seed)
    names = [f"i{index}" for index in range(rng.choice([5, 13, 30, 300]))]
    weights = [1 / (index + 1) for index in range(len(names))]
    baskets = sorted(rng.choices(names, weights, k=rng.randint(0, 9)) for _ in range(200))
    min_count, max_length = rng.randint(1, 3), rng.choice([None, None, 1, 2, 3])
    budget = rng.choice([Budget(), Budget(max_itemsets=rng.randint(5, 500)), Budget(max_rules=900)])
    plan = build_plan(baskets, min_count, budget, rng.randint(1, 9), max_length)
    partitions = [baskets[:3], baskets[3:120], baskets[120:]]

    itemsets = mine_suffix_rows(plan, build_suffix_rows(plan, partitions))

    assert itemsets.min_count == mine_locally(baskets, min_count, budget, max_length).min_count
    assert decode_itemsets(itemsets) == {
        itemset: count
        for itemset, count in count_itemsets(baskets, max_length).items()
        if count >= itemsets.min_count
    }


@pytest.mark.slow
def test_first_item_that_overflows_kernel_buffer_is_mined_completely():
    names = [f"i{index}" for index in range(21)]
    baskets = [names, *([name] for name in names[1:])]
    plan = build_plan(baskets, core_count=1)
    itemsets = mine_suffix_rows(plan, build_suffix_rows(plan, [baskets]))
    assert Counter(itemsets.counts.tolist()) == {2: 20, 1: 2**21 - 21}


def test_dense_group_counts_exceed_32_bits():
    baskets, copy_count = [["a", "b", "c"], ["a", "b"], ["a"]], 3 * 10**9
    plan = build_plan(baskets, copy_count=copy_count)
    [row] = build_suffix_rows(plan, [baskets])
    half_counts = np.frombuffer(row["packed"][0].as_py(), np.int64) * (copy_count // 2)
    half_row = make_batch(stages.SUFFIX_SCHEMA, group=[0], packed=[half_counts.tobytes()])
    expected = {itemset: count * copy_count for itemset, count in count_itemsets(baskets).items()}
    assert decode_itemsets(mine_suffix_rows(plan, [half_row, half_row])) == expected


def test_groups_of_ten_billion_baskets_stay_within_entry_limit():
    basket_count = 10**10
    counts = np.append(np.full(50_000, 2 * 10**6), [basket_count // 2, basket_count])
    groups = partition_ranks(counts, basket_count, core_count=8)
    assert [rank for group in groups for rank in group] == list(range(len(counts)))
    assert max(counts[group].sum() for group in groups[:-1]) <= MAX_GROUP_ENTRIES


def test_group_over_kernel_limit_is_rejected(monkeypatch):
    baskets = [[f"i{index}" for index in range(13)]] * 9
    plan = build_plan(baskets)
    monkeypatch.setattr(stages, "END", 100)
    with assert_raises_code(LimitError, "spark_group_too_large", item="'i0'"):
        mine_suffix_rows(plan, build_suffix_rows(plan, [baskets]))


def test_input_that_changes_between_passes_is_rejected():
    plan = build_plan([["a", "b"], ["a"]])
    with assert_raises_code(DataError, "spark_input_changed"):
        mine_suffix_rows(plan, build_suffix_rows(plan, [[["a", "b"], ["b"]]]))


def test_suffix_with_multibyte_gaps_round_trips():
    ranks = [5, 6, 134, 16_518, 2**31 - 1]
    rows = np.array([2, *ranks, END, 6, END], np.uint32)
    packed = pack_suffixes(rows, np.array([2, 3, 8], np.uint32), 5)
    offsets, unpacked_ranks = unpack_suffixes(packed, 5)
    assert (offsets.tolist(), unpacked_ranks.tolist(), len(packed)) == ([0, 5], ranks, 13)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "expected_hint"),
    [("sys.modules['pyspark'] = None", ".[spark]"), ("pass", "Install Java 17")],
)
def test_missing_dependency_prints_one_line(setup, expected_hint, examples, tmp_path):
    script = f"import sys; {setup}; from paras_db.cli import main; main()"
    command = [sys.executable, "-c", script, "ingest", examples / "shop.csv", "--spark", "local"]
    environment = os.environ | {"JAVA_HOME": str(tmp_path)}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert expected_hint in line
