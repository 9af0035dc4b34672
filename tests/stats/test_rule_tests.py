"""The kernels of the statistical tests, against SciPy and a naive implementation."""

import random
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import hypergeom
from stratified_oracle import get_size_class, run_rule_tests

from paras_db.model.dataset import BasketBatch
from paras_db.stats.fisher import compute_upper_tail_p_values
from paras_db.stats.rule_tests import run_tests_on_named_rules
from paras_db.stats.strata import choose_period, compute_size_classes

ITEMS = [f"item{index:02}" for index in range(30)]


def make_batch(baskets, attributes):
    names = sorted({item for basket in baskets for item in basket}, reverse=True)
    offsets = np.cumsum([0, *map(len, baskets)])
    items = np.array([names.index(item) for basket in baskets for item in basket], np.int32)
    return BasketBatch(offsets, items, pa.array(names), attributes=attributes)


def generate_baskets(rng, basket_count):
    """Return baskets of skewed sizes that may repeat items, each with a date and a store."""
    weights = [1 / (rank + 2) for rank in range(len(ITEMS))]
    sizes = rng.choices([0, 1, 2, 3, 6, 12, 30], k=basket_count)
    baskets = [rng.choices(ITEMS, weights, k=size) for size in sizes]
    dates = [datetime(2024, 1, 1) + timedelta(days=rng.randrange(150)) for _ in baskets]
    stores = rng.choices(["north", "south", "kiosk", None], [10, 10, 1, 3], k=basket_count)
    return baskets, dates, stores


@pytest.mark.parametrize(
    ("seed", "basket_count", "is_table"),
    [
        (0, 40, False),
        (1, 700, False),
        (2, 700, True),
        pytest.param(3, 35_000, False, marks=pytest.mark.slow),
    ],
)
def test_results_equal_the_naive_formulas(seed, basket_count, is_table):
    rng = random.Random(seed)
    baskets, dates, stores = generate_baskets(rng, basket_count)
    attributes = pa.table({"date": dates, "store": stores})
    half = basket_count // 2
    batches = [
        make_batch(baskets[:half], attributes[:half]),
        make_batch(baskets[half:], attributes[half:]),
    ]
    itemsets = [rng.sample(ITEMS[:12], size) for size in (2, 2, 3, 3, 4)] + [["unsold", ITEMS[0]]]
    rules = [(items[:-1], items[-1:]) for items in itemsets]

    _, results = run_tests_on_named_rules(rules, batches, is_table=is_table, threads=2)

    names = [stratification.name for stratification in results.stratifications]
    assert names == ["size", "period", "store"][is_table:]
    values = [[date.month for date in dates], stores]
    for index, rule in enumerate(rules):
        expected = np.array(run_rule_tests(list(map(set, baskets)), *rule, values, is_table))
        assert results.expected_counts[index] == pytest.approx(expected[:, 0], rel=1e-9)
        assert results.p_values[index] == pytest.approx(expected[:, 1], rel=1e-6, abs=1e-300)


def test_size_classes_follow_the_formula_at_every_boundary():
    sizes = np.arange(20_000)
    assert compute_size_classes(sizes).tolist() == list(map(get_size_class, sizes.tolist()))


@pytest.mark.parametrize(
    ("last_date", "unit"), [(datetime(2024, 4, 14), "week"), (datetime(2024, 4, 15), "month")]
)
def test_period_is_a_week_for_data_of_under_three_months(last_date, unit):
    assert choose_period(pa.chunked_array([[datetime(2024, 1, 15), None, last_date]])) == unit


def test_upper_tail_equals_scipy():
    rng = random.Random(0)
    tables = []
    for _ in range(300):
        n = rng.randint(1, 10 ** rng.randint(1, 5))
        a, b = rng.randint(0, n), rng.randint(0, n)
        x = round(a * b / n + rng.gauss(0, 3) * (a * b / n) ** 0.5)
        tables.append((min(max(x, a + b - n, 0), a, b), a, b, n))
    x, a, b, n = np.array(tables).T.copy()
    expected = hypergeom.sf(x - 1, n, b, a)
    assert compute_upper_tail_p_values(x, a, b, n) == pytest.approx(expected, rel=1e-8, abs=1e-300)
