"""The customer kernel against a naive count. All baskets are generated."""

import math
import random
from collections import Counter
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from paras_db.model.dataset import BasketBatch
from paras_db.stats import customers
from paras_db.stats.customers import count_customers_of_named_itemsets

ITEMS = list("abcdefgh")


def build_batch(orders):
    """Return a batch of (customer, amount by item), with an item dictionary of its own."""
    names = sorted({item for _, amounts in orders for item in amounts}, reverse=True)
    return BasketBatch(
        np.cumsum([0, *(len(amounts) for _, amounts in orders)]),
        np.array([names.index(item) for _, amounts in orders for item in amounts], np.int32),
        pa.array(names, pa.string()),
        amounts=np.array([value for _, amounts in orders for value in amounts.values()], float),
        customers=pa.array([customer for customer, _ in orders], pa.string()),
    )


def count_customers(orders, itemsets, threads=1):
    batches = [build_batch(orders[start : start + 70]) for start in range(0, len(orders), 70)]
    return count_customers_of_named_itemsets(itemsets, lambda: batches, threads)


def count_naively(orders, itemset):
    basket_counts, revenues = Counter(), Counter()
    for number, (customer, amounts) in enumerate(orders):
        if amounts.keys() >= set(itemset):
            basket_counts[customer or number] += 1
            revenues[customer or number] += sum(amounts[item] for item in itemset)
    if not basket_counts:
        return 0, 0, math.nan
    squares = sum(count**2 for count in basket_counts.values())
    top_share = max(revenues.values()) / revenues.total()
    return len(basket_counts), basket_counts.total() ** 2 / squares, top_share


@pytest.mark.parametrize(("partition_entries", "threads"), [(10**6, 1), (100, 3), (1, 2)])
def test_counts_equal_the_naive_ones_for_any_partition_size(
    monkeypatch, partition_entries, threads
):
    monkeypatch.setattr(customers, "_PARTITION_ENTRIES", partition_entries)
    monkeypatch.setattr(customers, "_TASK_ENTRIES", 30)
    rng = random.Random(0)
    orders = [
        (
            rng.choice([None, "heavy", f"c{rng.randrange(40)}"]),
            {item: rng.randint(1, 999) / 100 for item in rng.sample(ITEMS, rng.randrange(6))},
        )
        for _ in range(300)
    ]
    itemsets = [items for size in (1, 2, 4) for items in combinations(ITEMS[1:], size)]
    itemsets += [("b", "unknown"), ("c", "b")]
    counts = count_customers(orders, itemsets, threads)
    actual = np.column_stack(
        [counts.customer_counts, counts.effective_counts, counts.top_revenue_shares]
    )
    expected = np.array([count_naively(orders, itemset) for itemset in itemsets])
    assert actual == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("basket_counts", "is_passing"), [([7, 7, 7], True), ([7, 7, 8], False), ([9, 1, 1, 1], False)]
)
def test_three_effective_customers_pass(basket_counts, is_passing):
    orders = [(f"c{c}", {"a": 1}) for c, count in enumerate(basket_counts) for _ in range(count)]
    orders += [(None, {"b": 1})] * 100
    assert count_customers(orders, [["a"]]).is_passing.tolist() == [is_passing]


@pytest.mark.parametrize(("customer_count", "is_passing"), [(9, True), (10, False)])
def test_data_with_under_ten_effective_customers_is_exempt(customer_count, is_passing):
    orders = [(f"c{number}", {f"item{number}": 1}) for number in range(customer_count)] * 5
    assert count_customers(orders, [["item0"]]).is_passing.tolist() == [is_passing]


@pytest.mark.parametrize(("amounts", "share"), [([5, -2], 1), ([2, -2], None), ([0, 0], None)])
def test_revenue_share_is_at_most_one_and_needs_positive_revenue(amounts, share):
    orders = [(None, {"a": amount}) for amount in amounts]
    assert count_customers(orders, [["a"]]).to_columns()["top_customer_share"].to_pylist() == [
        share
    ]


def test_repeated_item_counts_once_with_all_its_amounts():
    items, amounts = np.array([0, 0, 0, 1, 0, 1], np.int32), np.ones(6)
    batch = BasketBatch(np.array([0, 4, 6]), items, pa.array(["a", "b"]), amounts=amounts)
    counts = count_customers_of_named_itemsets([["a", "b"]], lambda: [batch], threads=1)
    assert counts.effective_counts.tolist() == [2]
    assert counts.top_revenue_shares.tolist() == [4 / 6]
