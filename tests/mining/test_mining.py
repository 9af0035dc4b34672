"""Tests of frequent itemset mining, against brute force. All baskets are generated."""

import math
import random
from contextlib import closing
from itertools import chain

import numpy as np
import pytest
from basket_stores import open_basket_store
from oracle import count_itemsets, generate_random_baskets

from paras_db.mining.budget import Budget, OverBudgetError
from paras_db.mining.local import LocalMiner
from paras_db.mining.scoped import mine_generators_with_closures
from paras_db.model.basket_store import BasketStore
from paras_db.readers import convert_python_baskets

AMPLE_MEMORY_BYTES = 10**9


def generate_sparse_baskets(seed):
    """Return short baskets over many items, which the kernel mines by copying rows."""
    rng = random.Random(seed)
    weights = [1 / (rank + 5) for rank in range(300)]
    return [rng.choices(range(300), weights, k=rng.randint(0, 7)) for _ in range(3000)]


def generate_dense_baskets(seed):
    """Return long baskets over few items, which the kernel mines with bitsets."""
    return generate_random_baskets(seed, item_count=11, max_baskets=300)


def mine_baskets(
    baskets, min_count, max_length=None, budget=None, threads=2, memory=AMPLE_MEMORY_BYTES
):
    with open_basket_store(baskets, memory, threads) as store:
        return LocalMiner(store, max_length, threads).mine_itemsets(min_count, budget or Budget())


def decode_counts(result):
    """Convert a prefix tree to {frozenset of names: count}, and assert that no itemset repeats."""
    names = result.names.to_pylist()
    itemsets = []
    for parent, item in zip(result.parents, result.items, strict=True):
        prefix = itemsets[parent] if parent >= 0 else frozenset()
        itemsets.append(prefix | {names[item]})
    assert len(set(itemsets)) == len(itemsets)
    return dict(zip(itemsets, result.counts.tolist(), strict=True))


def count_by_brute_force(baskets, min_count, max_length=None):
    counts = count_itemsets([map(str, basket) for basket in baskets], max_length)
    return {itemset: count for itemset, count in counts.items() if count >= min_count}


def is_within_budget(itemsets, budget):
    rule_count = sum(2 ** len(itemset) - 2 for itemset in itemsets)
    return len(itemsets) <= budget.max_itemsets and rule_count <= budget.max_rules


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("min_count", "max_length"), [(1, None), (2, 3), (3, 2), (5, 1)])
@pytest.mark.parametrize("generate_baskets", [generate_sparse_baskets, generate_dense_baskets])
def test_counts_match_brute_force(generate_baskets, min_count, max_length, seed):
    baskets = generate_baskets(seed)
    result = mine_baskets(baskets, min_count, max_length, threads=1 + seed)
    assert decode_counts(result) == count_by_brute_force(baskets, min_count, max_length)


@pytest.mark.parametrize("seed", range(6))
def test_counts_match_brute_force_when_items_imply_other_items(seed):
    """The kernel shares the bitsets of such items instead of intersecting them."""
    rng = random.Random(seed)
    bundles = [rng.sample(range(11), rng.randint(1, 4)) for _ in range(6)]
    universal_item = 11
    baskets = [
        [universal_item, *chain(*rng.sample(bundles, rng.randint(1, 3)))] for _ in range(150)
    ]
    min_count = 1 + 4 * seed
    result = mine_baskets(baskets, min_count)
    assert decode_counts(result) == count_by_brute_force(baskets, min_count)


def test_counts_match_brute_force_when_batches_spill_to_disk():
    baskets = generate_sparse_baskets(9)
    result = mine_baskets(baskets, 2, memory=30_000)
    assert decode_counts(result) == count_by_brute_force(baskets, 2)


@pytest.mark.parametrize("memory", [0, 10_000, AMPLE_MEMORY_BYTES])
def test_store_can_be_mined_after_each_added_batch(memory):
    baskets = generate_sparse_baskets(2)
    with closing(BasketStore(memory)) as store:
        for end in (300, 600, 900):
            store.add_batches([convert_python_baskets(baskets[end - 300 : end])])
            result = LocalMiner(store, None, 1).mine_itemsets(2, Budget())
            assert decode_counts(result) == count_by_brute_force(baskets[:end], 2)


@pytest.mark.slow
@pytest.mark.parametrize("mines_generators", [False, True])
def test_result_is_complete_when_one_task_overflows_its_buffer(mines_generators):
    """The 20 rare items are scheduled as one task, which has over a million itemsets.

    One basket has all of them, and one basket omits each. An itemset of k rare items therefore
    has count 21 - k, and is a generator.
    """
    rare_items = [f"rare {index}" for index in range(20)]
    baskets = [rare_items] + [["frequent"]] * 20_000
    for omitted_item in rare_items:
        baskets.append([item for item in rare_items if item != omitted_item])

    with open_basket_store(baskets) as store:
        miner = LocalMiner(store, None, 1)
        if mines_generators:
            result = mine_generators_with_closures(miner, 1, Budget())
        else:
            result = miner.mine_itemsets(1, Budget())

    is_rare = result.counts < 20_000
    rare_sizes = result.sizes[is_rare]
    assert np.bincount(rare_sizes)[1:].tolist() == [math.comb(20, size) for size in range(1, 21)]
    assert np.array_equal(result.counts[is_rare], 21 - rare_sizes)
    assert result.counts[~is_rare].tolist() == [20_000]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("budget", [Budget(max_itemsets=150), Budget(max_rules=2000)])
@pytest.mark.parametrize("generate_baskets", [generate_sparse_baskets, generate_dense_baskets])
def test_result_is_complete_at_lowest_min_count_within_budget(generate_baskets, budget, seed):
    baskets = generate_baskets(seed)
    result = mine_baskets(baskets, 1, budget=budget)
    actual = decode_counts(result)
    assert actual == count_by_brute_force(baskets, result.min_count)
    assert is_within_budget(actual, budget)
    assert not is_within_budget(count_by_brute_force(baskets, result.min_count - 1), budget)


def test_exceeding_a_strict_budget_raises_over_budget_error():
    with pytest.raises(OverBudgetError):
        mine_baskets(
            generate_dense_baskets(0), 1, budget=Budget(max_itemsets=20, raise_if_exceeded=True)
        )


class LargeStoreStub(BasketStore):
    """An empty store that reports 1,000 items with 5 billion occurrences in total."""

    @property
    def item_counts(self):
        return np.arange(1, 1001) * 10_000


def test_support_search_of_large_input_tries_descending_min_counts():
    with closing(LargeStoreStub(AMPLE_MEMORY_BYTES)) as store:
        min_counts = LocalMiner(store, None, 1).list_candidate_min_counts(3)
    assert len(min_counts) > 2
    assert min_counts == sorted(set(min_counts), reverse=True)
    assert min_counts[-1] == 3


def test_support_search_of_large_input_starts_with_most_frequent_items():
    with closing(LargeStoreStub(AMPLE_MEMORY_BYTES)) as store:
        first_min_count = LocalMiner(store, None, 1).list_candidate_min_counts(3)[0]
        item_counts = store.item_counts
    loaded_occurrences = item_counts[item_counts >= first_min_count].sum()
    assert 0 < loaded_occurrences < item_counts.sum() / 10


def test_support_search_of_small_input_tries_only_lowest_min_count():
    with open_basket_store(generate_sparse_baskets(1)) as store:
        assert LocalMiner(store, None, 1).list_candidate_min_counts(3) == [3]
