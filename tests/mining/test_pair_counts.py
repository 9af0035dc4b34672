"""The pair-counting kernel, against a naive count."""

from collections import Counter
from itertools import chain, permutations

import numpy as np
import pytest

from paras_db.mining import pair_counts
from paras_db.mining.pair_counts import BasketMatrix, map_pair_counts
from paras_db.model.recommendation_constants import WEIGHT_SCALE
from paras_db.runtime.arrays import compute_offsets

ITEM_COUNT = 30


def generate_baskets():
    generator = np.random.default_rng(1)
    sizes = generator.integers(0, 8, 300)
    return [generator.choice(ITEM_COUNT - 1, size, replace=False).tolist() for size in sizes]


def build_matrix(baskets):
    batches = [
        (compute_offsets([len(basket) for basket in batch]), np.fromiter(chain(*batch), np.int32))
        for batch in (baskets[:100], baskets[100:])
    ]
    return BasketMatrix.from_batches(batches, ITEM_COUNT)


def collect_pairs(matrix, field, antecedents=range(ITEM_COUNT), min_count=1):
    def list_pairs(block):
        pairs = zip(
            block.antecedents.repeat(np.diff(block.offsets)), block.consequents, strict=True
        )
        return zip(pairs, getattr(block, field), strict=True)

    return dict(chain(*map_pair_counts(list_pairs, matrix, np.array(antecedents), min_count, 2)))


def count_pairs_naively(baskets):
    return Counter(pair for basket in baskets for pair in permutations(basket, 2))


@pytest.mark.parametrize("min_count", [1, 6])
def test_counts_equal_naive_counts(min_count):
    baskets = generate_baskets()
    expected = {pair: n for pair, n in count_pairs_naively(baskets).items() if n >= min_count}
    assert collect_pairs(build_matrix(baskets), "counts", min_count=min_count) == expected


def test_weights_fall_with_basket_size():
    weights = collect_pairs(build_matrix([[0, 1], [0], [0, 1, 2]]), "weights")
    assert weights[0, 1] / WEIGHT_SCALE == pytest.approx(1 + 2**-0.75)
    assert weights[2, 0] / WEIGHT_SCALE == pytest.approx(2**-0.75)


def test_only_requested_antecedents_are_counted():
    pairs = collect_pairs(build_matrix(generate_baskets()), "counts", antecedents=[7, 3])
    assert {antecedent for antecedent, _ in pairs} == {3, 7}


def test_select_items_drops_the_pairs_of_other_items():
    baskets = generate_baskets()
    matrix = build_matrix(baskets).select_items(np.arange(ITEM_COUNT) % 2 == 0)
    expected = count_pairs_naively(
        [[item for item in basket if item % 2 == 0] for basket in baskets]
    )
    assert collect_pairs(matrix, "counts") == expected


def test_block_size_is_bounded(monkeypatch):
    monkeypatch.setattr(pair_counts, "_MAX_BLOCK_PAIRS", 100)
    matrix = build_matrix([list(range(ITEM_COUNT))])
    sizes = list(map_pair_counts(lambda block: len(block.counts), matrix, np.arange(30), 1, 2))
    assert sum(sizes) == ITEM_COUNT * (ITEM_COUNT - 1)
    assert max(sizes) <= 100 + ITEM_COUNT
