"""Substitutes, against a naive implementation, and on data without any."""

import gzip
import math
import random
from collections import Counter
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from null_data import NULL_COLUMNS, NULL_GENERATORS, generate_skewed_baskets
from scipy.stats import hypergeom, norm
from stratified_oracle import (
    compute_moments,
    compute_z,
    group_by_stratum,
)

import paras_db
from paras_db.stats.negative_pairs import PairSearch

ITEMS = [f"item{index:02}" for index in range(24)]
AISLES = {item: f"aisle{index // 4}" for index, item in enumerate(ITEMS[:20])}
SKEWED_SIZES = [1, 2, 3, 6, 9, 10, 11, 13]


def generate_orders(seed, sizes, day_count):
    """Return baskets, dates and stores. item00 mostly displaces item01, and item02 item04."""
    rng = random.Random(seed)
    baskets = []
    while len(baskets) < 900:
        basket = set(rng.sample(ITEMS[: max(8, 2 * max(sizes) - 2)], rng.choice(sizes)))
        has_both_substitutes = {"item00", "item01"} <= basket or {"item02", "item04"} <= basket
        if not has_both_substitutes or rng.random() < 0.04:
            baskets.append(basket)
    dates = [datetime(2024, 1, 20) + timedelta(days=rng.randrange(day_count)) for _ in baskets]
    stores = rng.choices(["north", "south", "kiosk", None], [10, 10, 1, 3], k=len(baskets))
    return baskets, dates, stores


def ingest_orders(baskets, dates, stores):
    lines = [
        {"id": index, "item": item, "date": date, "store": store, "aisle": AISLES.get(item)}
        for index, (basket, date, store) in enumerate(zip(baskets, dates, stores, strict=True))
        for item in sorted(basket)
    ]
    return ingest_lines(pa.Table.from_pylist(lines), category="aisle", **NULL_COLUMNS)


def ingest_lines(lines, **options):
    return paras_db.ingest(lines, ":memory:", keep_baskets=True, min_support=0.9, **options)


def list_pairs(table):
    return [(row["item_a"], row["item_b"]) for row in table.to_pylist()]


def build_stratifications(baskets, dates, stores, day_count):
    # Three months from 20 January end on 20 April, the 92nd day.
    periods = [date.month if day_count >= 92 else date.isocalendar().week for date in dates]
    return [group_by_stratum(baskets, values, by_size=True) for values in (None, periods, stores)]


def compute_lower_expected_count(strata, pair):
    """Return the expected count of `pair`, with d summed over the other items."""
    expected_count = 0.0
    for stratum in strata:
        n, counts = len(stratum), Counter(item for basket in stratum for item in basket)
        p, q = (counts.pop(item, 0) / n for item in pair)
        v = p * (1 - p) * q * (1 - q)
        d = sum(count * (n - count) for count in counts.values()) / max(n * (n - 1), 1)
        if v == 0:
            expected_count += n * p * q
        elif d > 0:
            expected_count += n * max(p * q - v / d, 0)
    return expected_count


def run_lower_tail_tests(baskets, stratifications, pair):
    """Return the count of `pair`, its smallest expected count and its largest p-value."""
    x, a, b = (sum({*items} <= basket for basket in baskets) for items in (pair, *zip(pair)))
    results = [(a * b / len(baskets), hypergeom.cdf(x, len(baskets), a, b))]
    for strata in stratifications:
        _, variance = compute_moments(strata, set(), pair[0], {pair[1]}, by_size=True)
        expected_count = compute_lower_expected_count(strata, pair)
        results.append((expected_count, norm.cdf(compute_z(x, expected_count, variance))))
    expected_counts, p_values = zip(*results, strict=True)
    return x, min(expected_counts), max(p_values)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "day_count", "within"),
    [(SKEWED_SIZES, 92, None), (SKEWED_SIZES, 91, "aisle"), ([3], 300, None)],
)
def test_substitutes_equal_the_naive_tests_at_the_layered_bound(sizes, day_count, within):
    baskets, dates, stores = generate_orders(0, sizes, day_count)
    stratifications = build_stratifications(baskets, dates, stores, day_count)
    results = {
        (a, b): run_lower_tail_tests(baskets, stratifications, (a, b))
        for a, b in combinations(sorted(set().union(*baskets)), 2)
        if not within or AISLES.get(a) == AISLES.get(b, "")
    }
    correction = 4 * len(results)
    boundary = max(p * correction for _, _, p in results.values() if p * correction <= 0.9)
    with ingest_orders(baskets, dates, stores) as index:
        for alpha in (boundary * 1.001, boundary * 0.999):
            actual = {
                (row["item_a"], row["item_b"]): (
                    row["support_count"],
                    row["expected_count"],
                    row["p_value"],
                )
                for row in index.substitutes(within, alpha=alpha).to_pylist()
            }
            assert actual == {
                pair: pytest.approx(result, rel=1e-7, abs=0)
                for pair, result in results.items()
                if result[2] * correction <= alpha
            }


def test_stored_pairs_answer_each_support_and_category_at_alpha_one():
    rng = random.Random(0)
    weights = [1 / (rank + 1) for rank in range(len(ITEMS))]
    baskets = [set(rng.choices(ITEMS, weights, k=rng.choice([2, 5]))) for _ in range(900)]
    for basket in baskets:  # Weak substitutes, which pass only if few pairs are examined.
        for item, substitute in ("item00", "item01"), ("item04", "item05"), ("item02", "item09"):
            if {item, substitute} <= basket and rng.random() < 0.6:
                basket.remove(substitute)
                basket.add("extra")
    counts = Counter(item for basket in baskets for item in basket)
    stratifications = [group_by_stratum(baskets, None, by_size=True)]
    p_values = {
        pair: run_lower_tail_tests(baskets, stratifications, pair)[2]
        for pair in combinations(sorted(counts), 2)
    }
    lines = [
        {"id": number, "item": item, "aisle": AISLES.get(item)}
        for number, basket in enumerate(baskets)
        for item in basket
    ]
    answers = set()
    with ingest_lines(pa.Table.from_pylist(lines), id="id", item="item", category="aisle") as index:
        for min_count, within in product(sorted(counts.values())[::2], [None, "aisle"]):
            examined = [
                (a, b)
                for a, b in p_values
                if min(counts[a], counts[b]) >= min_count
                and (not within or AISLES.get(a) == AISLES.get(b, ""))
            ]
            expected = [pair for pair in examined if p_values[pair] * 4 * len(examined) <= 1]
            actual = index.substitutes(within, min_support=Fraction(min_count, 900), alpha=1)
            assert sorted(list_pairs(actual)) == expected
            answers.add(tuple(expected))
    assert not all(set(answer) <= set(max(answers, key=len)) for answer in answers)


def test_three_baskets_of_many_items_have_no_pair_to_count():
    item_counts = np.random.default_rng(0).integers(1, 4, 15_000)
    search = PairSearch.from_item_counts(3, item_counts, np.arange(len(item_counts)), [])
    assert len(search.list_ranks_with_partners()) == 0


@pytest.mark.parametrize("arguments", ["alpha := 2", "category := 'shelf'"])
def test_bad_argument_is_an_error_although_no_pair_is_stored(arguments):
    with ingest_lines([["a"], ["b"]]) as index, pytest.raises(paras_db.UsageError):
        index.sql(f"FROM substitutes({arguments})")


def generate_fixed_size_lines(seed, basket_count, item_count, sizes):
    """Draw each basket's items without replacement, with popularity by Zipf's law."""
    rng = np.random.default_rng(seed)
    sort_keys = rng.exponential(size=(basket_count, item_count)) * np.arange(1, item_count + 1)
    ranks = sort_keys.argsort(axis=1).argsort(axis=1)
    ids, items = np.nonzero(ranks < rng.choice(sizes, (basket_count, 1)))
    return pa.table({"id": ids, "item": items})


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*NULL_GENERATORS, "two_items"])
def test_at_most_one_of_twenty_null_datasets_has_substitutes(kind):
    failure_count = 0
    for seed in range(20):
        if kind == "two_items":
            lines = generate_fixed_size_lines(seed, 3000, item_count=8, sizes=[2])
            options = {"id": "id", "item": "item"}
        else:
            lines, options = NULL_GENERATORS[kind](seed), NULL_COLUMNS
        with ingest_lines(lines, **options) as index:
            failure_count += len(index.substitutes()) > 0
    assert failure_count <= 1


@pytest.mark.slow
@pytest.mark.parametrize(("item_count", "sizes"), [(30, [2]), (10, [1, 2, 3]), (4, [2]), (5, [1])])
def test_many_small_baskets_of_few_independent_items_have_no_substitutes(item_count, sizes):
    lines = generate_fixed_size_lines(0, 100_000, item_count, sizes)
    with ingest_lines(lines, id="id", item="item") as index:
        assert list_pairs(index.substitutes()) == []


@pytest.mark.slow
def test_planted_substitutes_are_found_with_their_unadjusted_lift():
    lines = generate_skewed_baskets(0).to_pylist()
    rng = random.Random(0)
    for line in {line["id"]: line for line in lines}.values():
        items = rng.choices([["tea"], ["coffee"], ["tea", "coffee"], []], [15, 15, 0.5, 70])[0]
        lines += [line | {"item": item} for item in items]
    lines.sort(key=lambda line: line["id"])
    with ingest_lines(pa.Table.from_pylist(lines), **NULL_COLUMNS) as index:
        (row,) = index.substitutes().to_pylist()
    assert (row["item_a"], row["item_b"]) == ("coffee", "tea")
    assert row["support_count"] > 0
    assert math.isclose(row["lift"], row["support_count"] * 3000 / row["count_a"] / row["count_b"])


def generate_table(seed):
    """Return rows in which `size` depends on `color`, and `coat` and `hat` on `store` alone."""
    rng = random.Random(seed)
    rows = []
    for store in ["north", "south"] * 300:
        color = rng.choice(["red", "green", "blue"])
        size = "small" if color == "red" else rng.choice(["small", "medium", "large"])
        north_values = {"coat": "wool", "hat": "cap"} if store == "north" else {}
        rows.append({"color": color, "size": size, "store": store, "coat": "linen", "hat": "straw"})
        rows[-1] |= {name: value for name, value in north_values.items() if rng.random() < 0.9}
    return pa.Table.from_pylist(rows)


@pytest.mark.slow
def test_values_of_one_column_are_not_substitutes():
    with ingest_lines(generate_table(0).select(["color", "size"]), layout="table") as index:
        rows = index.substitutes()
    assert {("color=red", "size=large"), ("color=red", "size=medium")} <= set(list_pairs(rows))
    assert all(a.startswith("color=") and b.startswith("size=") for a, b in list_pairs(rows))
    for row in rows.to_pylist():
        assert row["expected_count"] == pytest.approx(row["count_a"] * row["count_b"] / 600)


@pytest.mark.slow
def test_segment_of_a_table_explains_pairs_that_fisher_reports():
    table = generate_table(0)
    with (
        ingest_lines(table.drop_columns("store"), layout="table") as unsegmented,
        ingest_lines(table, layout="table", segment="store") as segmented,
    ):
        assert ("coat=wool", "hat=straw") in list_pairs(unsegmented.substitutes())
        pairs = list_pairs(segmented.substitutes())
    assert ("coat=wool", "hat=straw") not in pairs
    assert ("color=red", "size=large") in pairs


@pytest.mark.slow
def test_command_prints_the_count_and_the_smallest_expected_count(cli, saved):
    baskets, _, _ = generate_orders(0, [3], day_count=1)
    path = saved("\n".join(" ".join(sorted(basket)) for basket in baskets), "baskets.txt")
    assert cli("ingest", path, "--layout", "baskets", "--keep-baskets").code == 0
    rows = [
        line.split() for line in cli("substitutes").out.splitlines() if line.startswith("item0")
    ]
    assert sorted(row[:2] for row in rows) == [["item00", "item01"], ["item02", "item04"]]
    strata = group_by_stratum(baskets, None, by_size=True)
    for item_a, item_b, printed_count, printed_expected_count, *_ in rows:
        count, expected_count, _ = run_lower_tail_tests(baskets, [strata], (item_a, item_b))
        assert int(printed_count) == count
        assert float(printed_expected_count) == pytest.approx(expected_count, abs=0.05)


@pytest.mark.slow
def test_upgrade_stores_the_pairs_of_an_ingest(tmp_path):
    fixture_path = Path(__file__).parents[1] / "formats" / "format_2_with_baskets.duckdb.gz"
    path = tmp_path / "old.duckdb"
    path.write_bytes(gzip.decompress(fixture_path.read_bytes()))
    paras_db.upgrade(path)
    statement = "FROM _paras_store.substitute_pairs ORDER BY ALL"
    with paras_db.open(path) as upgraded, ingest_lines(path) as ingested:
        assert upgraded.sql(statement).num_rows
        assert upgraded.sql(statement) == ingested.sql(statement)
        assert upgraded.substitutes(alpha=1) == ingested.substitutes(alpha=1)
