"""Ten billion baskets, given as itemset counts, against exact fractions. The data is generated."""

import math
import random
from collections import Counter
from fractions import Fraction

import pyarrow as pa
import pytest
from oracle import (
    Oracle,
    collect_row_keys,
    collect_rule_keys,
    convert_fractions_to_floats,
    get_row_key,
    iter_subsets,
)

import paras_db

BASKET_COUNT = 10_000_000_000


def generate_basket_counts(seed):
    """Return the count of each distinct basket. Seed 0 is within a few baskets of independence."""
    rng = random.Random(seed)
    baskets = list(iter_subsets("abcd", 0))
    if seed == 0:
        weights = [
            3 ** len(basket) * BASKET_COUNT // 256 + rng.randint(-9, 9) for basket in baskets
        ]
    else:
        shares = [rng.choice([0, 1, rng.random()]) * (1 + len(basket)) for basket in baskets]
        weights = [int(BASKET_COUNT * share / (sum(shares) + 1)) for share in shares]
    weights[-1] += BASKET_COUNT - sum(weights)
    return dict(zip(baskets, weights, strict=True))


@pytest.fixture(
    scope="module", params=[0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]
)
def large(request, tmp_path_factory):
    """An index of BASKET_COUNT baskets, and its oracle."""
    counts = Counter()
    for basket, weight in generate_basket_counts(request.param).items():
        counts.update(dict.fromkeys(iter_subsets(basket), weight))
    assert max(counts.values()) > 2**32
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oracle.count_itemsets", lambda *_: counts)
        oracle = Oracle(range(BASKET_COUNT))
    table = pa.table({"items": list(map(sorted, counts)), "count": list(counts.values())})
    path = tmp_path_factory.mktemp("large") / "large.duckdb"
    with paras_db.ingest(
        table, path, layout="itemsets", baskets=BASKET_COUNT, min_support=0
    ) as index:
        yield index, oracle


def get_rows_by_key(rows):
    """Return the rows of a result table by rule key."""
    return {get_row_key(row): row for row in rows.to_pylist()}


def test_stored_itemsets_have_exact_counts(large):
    index, oracle = large
    assert (index.info.baskets, index.info.rules) == (BASKET_COUNT, 50)
    itemsets = index.sql("FROM itemsets").to_pylist()
    assert {frozenset(row["items"]): row["support_count"] for row in itemsets} == oracle.counts
    assert all(row["support"] == row["support_count"] / BASKET_COUNT for row in itemsets)


def test_neighbor_edges_link_direct_lenders(large):
    index, oracle = large
    corners = {
        row["region_id"]: (row["upper_support"], row["upper_confidence"])
        for row in index.sql("FROM regions").to_pylist()
    }
    edges = {
        tuple(map(corners.get, row.values()))
        for row in index.sql("FROM neighbor_edges").to_pylist()
    }
    assert edges == {
        (tuple(map(float, corner)), tuple(map(float, lender)))
        for corner in oracle.rule_locations
        for lender in oracle.find_direct_lenders(corner)
    }


def test_measures_are_accurate(large):
    index, oracle = large
    rows = get_rows_by_key(index.sql("FROM rules"))
    for rule in oracle.rules:
        row, (x, a, b) = rows[rule.key], oracle.get_counts(rule)
        assert [row[f"{part}_count"] for part in ("support", "antecedent", "consequent")] == [
            x,
            a,
            b,
        ]
        assert (row["support"], row["confidence"]) == tuple(map(float, rule.location))
        assert row["productive"] == oracle.is_productive(rule)
        excess = x * BASKET_COUNT - a * b
        for name, value in {
            "antecedent_support": a / BASKET_COUNT,
            "consequent_support": b / BASKET_COUNT,
            "lift": x * BASKET_COUNT / (a * b),
            "leverage": excess / BASKET_COUNT**2,
            "conviction": a * (BASKET_COUNT - b) / (BASKET_COUNT * (a - x)) if x < a else math.inf,
            "jaccard": x / (a + b - x),
            "cosine": math.sqrt(x * x / (a * b)),
            "kulczynski": x * (a + b) / (2 * a * b),
            "certainty": excess / max(a * (BASKET_COUNT - b), 1),
            "zhangs_metric": excess / max(x * (BASKET_COUNT - a), a * (b - x), 1),
        }.items():
            assert row[name] == pytest.approx(value, rel=1e-15, abs=0), name


def test_q1_matches_the_oracle(large):
    index, oracle = large
    for support, confidence in oracle.generate_settings(seed=1, count=5):
        for non_redundant in (False, True):
            expected = collect_rule_keys(oracle.q1(support, confidence, non_redundant))
            assert (
                collect_row_keys(index.rules(support, confidence, non_redundant=non_redundant))
                == expected
            )
            option = f"non_redundant := {non_redundant}"
            call = f"q1_by_neighbors('{float(support)}', '{float(confidence)}', {option})"
            assert collect_row_keys(index.sql(f"FROM {call}")) == expected


def test_q2_matches_the_oracle(large):
    index, oracle = large
    for support, confidence in oracle.generate_settings(seed=1, count=5):
        [region] = index.region(support, confidence).to_pylist()
        assert region.items() >= convert_fractions_to_floats(oracle.q2(support, confidence)).items()


def test_q3_matches_the_oracle(large):
    index, oracle = large
    for support, confidence in oracle.generate_settings(seed=1, count=5):
        assert collect_row_keys(index.region_rules(support, confidence)) == collect_rule_keys(
            oracle.q3(support, confidence)
        )


def test_q4_matches_the_oracle(large):
    index, oracle = large
    for support, confidence in oracle.generate_settings(seed=1, count=5):
        assert {
            (row["upper_support"], row["upper_confidence"]): (row["depth"], row["adjacent"])
            for row in index.neighbors(support, confidence, depth=None).to_pylist()[1:]
        } == {
            tuple(map(float, corner)): depth_and_adjacency
            for corner, depth_and_adjacency in oracle.q4(support, confidence, None).items()
        }


def test_q5_matches_the_oracle(large):
    index, oracle = large
    for support, confidence in oracle.generate_settings(seed=1, count=5):
        dominated = get_rows_by_key(index.dominators(support, confidence))
        for rule in oracle.q3(support, confidence):
            for kind, location in zip(
                ("simple", "strict"), oracle.find_dominating_locations(rule), strict=True
            ):
                stored = [
                    dominated[rule.key][f"{kind}_{axis}"] for axis in ("support", "confidence")
                ]
                assert stored == [value and float(value) for value in location]


def test_thresholds_one_basket_apart_are_distinguished(large):
    index, oracle = large
    support = max(rule.support for rule in oracle.rules)
    above = support + Fraction(1, BASKET_COUNT)
    assert (
        collect_row_keys(index.diff(support, 0, above, 0))
        == collect_rule_keys(oracle.q1(support, 0))
        != set()
    )
    assert index.rules(f"{above * BASKET_COUNT}/N", 0).num_rows == 0
    assert index.rule_counts([support, above], [0])["rules"].to_pylist() == [
        len(oracle.q1(support, 0)),
        0,
    ]


def test_lift_and_productive_filters_are_exact(large):
    index, oracle = large
    positive_rules = [
        rule
        for rule in oracle.rules
        if rule.confidence * BASKET_COUNT >= oracle.counts[rule.consequent]
    ]
    assert collect_row_keys(index.rules(0, 0, min_lift=1)) == collect_rule_keys(positive_rules)
    assert collect_row_keys(index.rules(0, 0, productive=True)) == collect_rule_keys(
        filter(oracle.is_productive, oracle.rules)
    )


def test_suggest_reports_exact_rule_counts(large):
    index, oracle = large
    for non_redundant in (False, True):
        suggested = index.suggest(10, non_redundant=non_redundant).to_pylist()
        assert suggested
        for row in suggested:
            setting = row["min_support"], row["min_confidence"]
            location = [
                next(
                    location[axis]
                    for location in oracle.rule_locations
                    if float(location[axis]) == setting[axis]
                )
                for axis in (0, 1)
            ]
            assert row["rules"] == len(oracle.q1(*location, non_redundant))


def test_closed_and_maximal_itemsets_match_the_oracle(large):
    index, oracle = large
    counts = oracle.counts
    closed = {
        itemset
        for itemset in counts
        if not any(
            itemset < superset and counts[itemset] == counts[superset] for superset in counts
        )
    }
    assert set(map(frozenset, index.itemsets(0, closed=True)["items"].to_pylist())) == closed
    assert index.itemsets(0, maximal=True)["items"].to_pylist() == [list("abcd")]


def test_explain_reports_exact_counts(large):
    index, oracle = large
    rows = get_rows_by_key(index.sql("FROM rules"))
    for rule in oracle.rules[::12]:
        (x, a, b), rule_id = oracle.get_counts(rule), rows[rule.key]["rule_id"]
        [row] = index.explain(rule_id).to_pylist()
        cells = [
            row[n] for n in ("both_sides", "antecedent_only", "consequent_only", "neither_side")
        ]
        assert cells == [x, a - x, b - x, BASKET_COUNT - a - b + x]
        assert f"Of the {a:,} baskets" in row["sentence"]
        assert collect_row_keys(index.dominating_rules(rule_id)) == collect_rule_keys(
            oracle.dominators[rule.key]
        )


def test_recommendations_have_exact_confidences(large):
    index, oracle = large
    expected = {
        item: max(oracle.counts[a | {item}] / oracle.counts[a] for a in iter_subsets("ab"))
        for item in "cd"
    }
    options = {"min_lift": 0, "sort": "confidence"}
    for recommendations in (
        index.recommend(["a", "b"], **options),
        index.recommend_many([["a", "b"]], **options),
    ):
        assert {row["item"]: row["confidence"] for row in recommendations.to_pylist()} == expected


def compute_reference_p_value(x, a, b):
    """Return Fisher's p-value from ratios of consecutive terms, accurate for large counts."""
    mode = (a + 1) * (b + 1) // (BASKET_COUNT + 2)
    terms = {mode: 1.0}
    for step in (1, -1):
        k = mode
        while terms[k] > 1e-40:
            low = min(k, k + step)
            ratio = (a - low) * (b - low) / ((low + 1) * (BASKET_COUNT - a - b + low + 1))
            terms[k + step] = terms[k] * ratio**step
            k += step
    return math.fsum(term for k, term in terms.items() if k >= x) / math.fsum(terms.values())


def test_p_value_is_accurate(tmp_path):
    a, b = 6 * 10**9, 5 * 10**9
    x = 3 * 10**9 + 75_000
    table = pa.table({"items": [["a"], ["b"], ["a", "b"]], "count": [a, b, x]})
    with paras_db.ingest(
        table, tmp_path / "two.duckdb", layout="itemsets", baskets=BASKET_COUNT
    ) as index:
        p_value = compute_reference_p_value(x, a, b)
        actual = index.rules(x / BASKET_COUNT, 0, significant=0.01)["p_value"].to_pylist()
        assert actual == pytest.approx([p_value] * 2, rel=1e-9)
        assert index.rules(x / BASKET_COUNT, 0, significant=3.99 * p_value).num_rows == 0
