"""Filters, measures, diff, suggest, explain, itemsets and recommend against brute force."""

import math
import random
from fractions import Fraction
from statistics import median_low

import pytest
from assertions import assert_raises_code
from null_data import generate_independent_items
from oracle import (
    Oracle,
    collect_row_keys,
    collect_rule_keys,
    generate_random_baskets,
    get_row_key,
    iter_subsets,
    read_rule_ids,
)
from scipy.stats import hypergeom

import paras_db
from paras_db.model.filters import INHERITED_FILTERS, ITEM_FILTERS, MEASURE_BOUNDS
from paras_db.model.measures import MEASURES

COUNT_MEASURES = [name for name in MEASURES if name != "revenue"]


def get_measure_name(bound_name):
    """Return "lift" for "min_lift" or "max_lift"."""
    return bound_name.partition("_")[2]


def compute_exact_measures(oracle, rule):
    """Return the rational measures of `rule`, computed from their definitions."""
    support, confidence = rule.location
    antecedent_support, consequent_support = (
        Fraction(oracle.counts[side], oracle.basket_count) for side in rule.key
    )
    zhang_denominator = max(
        support * (1 - antecedent_support), antecedent_support * (consequent_support - support)
    )
    return {
        "support": support,
        "confidence": confidence,
        "lift": confidence / consequent_support,
        "leverage": support - antecedent_support * consequent_support,
        "conviction": math.inf if confidence == 1 else (1 - consequent_support) / (1 - confidence),
        "jaccard": support / (antecedent_support + consequent_support - support),
        "kulczynski": (confidence + support / consequent_support) / 2,
        "certainty": 0
        if consequent_support == 1
        else (confidence - consequent_support) / (1 - consequent_support),
        "zhangs_metric": (support - antecedent_support * consequent_support) / zhang_denominator
        if zhang_denominator
        else 0,
        "antecedent_support": antecedent_support,
        "consequent_support": consequent_support,
    }


def meets_filters(rule, filters):
    """Return whether `rule` passes all item and size `filters`."""
    sides_by_name = {
        "antecedent": rule.antecedent,
        "consequent": rule.consequent,
        "item": rule.items,
    }
    predicates = {"": set.issubset, "any": set.intersection, "none": set.isdisjoint}
    for name, value in filters.items():
        prefix, _, suffix = name.partition("_")
        if prefix == "min":
            is_met = len(sides_by_name[suffix]) >= value
        elif prefix == "max":
            is_met = len(sides_by_name[suffix]) <= value
        else:
            is_met = predicates[suffix](set(value), sides_by_name[prefix])
        if not is_met:
            return False
    return True


def generate_filters(rng, oracle):
    """Return up to two random item filters and at most one size filter."""
    names = sorted(frozenset().union(*oracle.itemsets))
    options = {
        name: rng.sample(names, rng.randint(1, min(2, len(names))))
        for name in rng.sample(ITEM_FILTERS, rng.randint(0, 2))
    }
    size_filter = rng.choice(["min", "max"]) + rng.choice(["_antecedent", "_consequent"])
    return options | ({size_filter: rng.randint(1, 2)} if rng.random() < 0.5 else {})


def test_measures_are_correctly_rounded(case):
    index, oracle, _ = case
    rules = {rule.key: rule for rule in oracle.rules}
    for row in index.sql("FROM rules").to_pylist():
        rule = rules.pop(get_row_key(row))
        expected = compute_exact_measures(oracle, rule)
        assert {name: row[name] for name in expected} == {k: float(v) for k, v in expected.items()}
        assert row["cosine"] == pytest.approx(math.sqrt(expected["lift"] * rule.support))
        assert row["productive"] == oracle.is_productive(rule)
    assert not rules


def generate_bounds(rng, oracle):
    """Return up to two measure bounds, each equal to the measure of a random rule."""
    if not oracle.rules:
        return {}
    names = [name for name in MEASURE_BOUNDS if get_measure_name(name) not in ("cosine", "revenue")]
    return {
        name: float(
            compute_exact_measures(oracle, rng.choice(oracle.rules))[get_measure_name(name)]
        )
        for name in rng.sample(names, rng.choice([0, 1, 1, 2]))
    }


def compute_layered_correction(oracle, rule, support):
    """Return the factor by which alpha is divided, for the items that reach `support`."""
    item_count = sum(
        len(itemset) == 1 and Fraction(count, oracle.basket_count) >= support
        for itemset, count in oracle.counts.items()
    )
    size = len(rule.items)
    split_count = size if len(rule.consequent) == 1 else 2**size - 2
    return 2 ** (size - 1) * split_count * math.comb(item_count, size)


def is_significant(oracle, rule, support, alpha):
    return oracle.compute_p_value(rule) * compute_layered_correction(oracle, rule, support) <= alpha


def compute_expected_keys(oracle, setting, filters, bounds, productive, significant, non_redundant):
    """Return the keys of the rules that a query with these options must return."""

    def meets_bound(rule, name, bound):
        value = float(compute_exact_measures(oracle, rule)[get_measure_name(name)])
        return value >= bound if name.startswith("min") else value <= bound

    matching = {
        rule
        for rule in oracle.q1(*setting)
        if meets_filters(rule, filters)
        and all(meets_bound(rule, *bound) for bound in bounds.items())
        and (not productive or oracle.is_productive(rule))
        and (not significant or is_significant(oracle, rule, setting[0], significant))
    }
    if non_redundant:
        return collect_rule_keys(
            rule for rule in matching if matching.isdisjoint(oracle.dominators[rule.key])
        )
    return collect_rule_keys(matching)


@pytest.mark.slow
def test_rule_is_redundant_only_if_a_dominator_passes_the_filters(case):
    index, oracle, seed = case
    rng = random.Random(seed)
    for setting in [oracle.floors] * 8 + list(oracle.generate_settings(seed, 4)):
        filters = generate_filters(rng, oracle) if rng.random() < 0.6 else {}
        bounds = generate_bounds(rng, oracle)
        flags = {
            "productive": rng.random() < 0.3,
            "significant": 1 if rng.random() < 0.15 else None,
            "non_redundant": rng.random() < 0.8,
        }
        options = filters | bounds | flags
        expected = compute_expected_keys(oracle, setting, filters, bounds, **flags)
        via = rng.choice(["ranges", "neighbors"])
        assert collect_row_keys(index.rules(*setting, via=via, **options)) == expected, options
        if rng.random() < 0.5:
            region_keys = collect_rule_keys(oracle.q3(*setting))
            assert (
                collect_row_keys(index.region_rules(*setting, **options)) == expected & region_keys
            )
        else:
            previous_setting = list(oracle.generate_settings(rng.random(), 1))[-1]
            before = compute_expected_keys(oracle, previous_setting, filters, bounds, **flags)
            changes = index.diff(*previous_setting, *setting, **options).to_pylist()
            assert (
                collect_row_keys([row for row in changes if row["change"] == "gained"])
                == expected - before
            )
            assert (
                collect_row_keys([row for row in changes if row["change"] == "lost"])
                == before - expected
            )


@pytest.mark.parametrize("name", sorted(set(INHERITED_FILTERS) - {"patterns"}))
def test_dominator_passes_each_inherited_filter_that_the_rule_passes(name):
    oracle, rng = Oracle(generate_random_baskets(3, item_count=5)), random.Random(name)
    for rule in oracle.rules:
        for dominator in oracle.dominators[rule.key]:
            if name in MEASURE_BOUNDS:
                rule_value, dominator_value = (
                    compute_exact_measures(oracle, r)[get_measure_name(name)]
                    for r in (rule, dominator)
                )
                assert (
                    dominator_value >= rule_value
                    if name.startswith("min")
                    else dominator_value <= rule_value
                )
            else:
                value = rng.sample("abcde", 1) if name in ITEM_FILTERS else rng.randint(1, 3)
                assert meets_filters(dominator, {name: value}) or not meets_filters(
                    rule, {name: value}
                )


@pytest.mark.slow
def test_titanic_keeps_rules_whose_dominators_fail_the_filter(real_data):
    with paras_db.ingest(real_data / "titanic.csv", ":memory:", min_support=0.01) as index:
        assert index.count("1%", 0, min_conviction=3) == 36
        assert index.count("1%", 0, min_conviction=3, non_redundant=True) == 18


def test_itemsets_take_item_and_size_filters(case):
    index, oracle, _ = case
    actual = index.itemsets(oracle.floors[0], item="a", min_size=2, max_size=3)
    assert set(map(frozenset, actual["items"].to_pylist())) == {
        itemset for itemset in oracle.itemsets if "a" in itemset and 2 <= len(itemset) <= 3
    }


def test_itemsets_take_case_insensitive_patterns(case):
    index, oracle, _ = case
    actual = index.itemsets(oracle.floors[0], item_none="A", patterns=True)
    assert len(actual) == sum("a" not in itemset for itemset in oracle.itemsets)


@pytest.mark.parametrize("measure", COUNT_MEASURES)
def test_sort_and_limit_order_by_measure_then_rule_id(shop, measure):
    rows = shop.rules(0.03, 0.2).to_pylist()
    rows.sort(key=lambda row: (-row[measure], row["rule_id"]))
    assert shop.rules(0.03, 0.2, sort=measure).to_pylist() == rows
    assert shop.rules(0.03, 0.2, sort=measure, limit=7).to_pylist() == rows[:7]


@pytest.mark.parametrize("measure", COUNT_MEASURES)
def test_measure_bounds_are_inclusive(shop, measure):
    rows = shop.rules(0.03, 0.2).to_pylist()
    bound = median_low(row[measure] for row in rows)
    below = shop.rules(0.03, 0.2, **{f"max_{measure}": bound})
    assert collect_row_keys(below) == collect_row_keys(
        [row for row in rows if row[measure] <= bound]
    )
    if measure not in ("support", "confidence"):
        above = shop.rules(0.03, 0.2, **{f"min_{measure}": bound})
        assert collect_row_keys(above) == collect_row_keys(
            [row for row in rows if row[measure] >= bound]
        )


def test_patterns_equal_the_names_that_they_match(shop):
    by_pattern = shop.rules(0.02, 0.3, antecedent="COFFEE*", item_none="*e?s", patterns=True)
    by_name = shop.rules(
        0.02,
        0.3,
        antecedent_any=["coffee", "coffee filters"],
        item_none=["diapers", "coffee filters"],
    )
    assert collect_row_keys(by_pattern) == collect_row_keys(by_name) != set()


def test_unknown_item_error_suggests_a_close_match(shop):
    with assert_raises_code(paras_db.UsageError, "query_failed") as error_info:
        shop.rules(0.02, 0.3, consequent="Cofee")
    assert '"coffee"' in error_info.value.fields["reason"]


def test_recommend_ignores_an_unknown_item_with_a_warning(shop):
    with pytest.warns(UserWarning, match='"pasta"'):
        assert shop.recommend(["pastaa", "diapers"], limit=1)["item"].to_pylist() == ["baby wipes"]


def test_unknown_option_error_suggests_a_close_match(shop):
    with assert_raises_code(paras_db.UsageError, "unknown_option", suggestion="min_lift"):
        shop.rules(0.02, 0.3, minlift=2)


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=pytest.mark.slow if seed else ()) for seed in range(3)]
)
def test_significance_is_tested_at_the_layered_bound_whatever_the_filters(seed):
    rng = random.Random(seed)
    baskets = [
        {*rng.sample("abcde", 2), *("xyz" if rng.random() < 0.2 else rng.choice("xyz"))}
        for _ in range(150)
    ]
    baskets += [{"rare", "a"}] * 6
    oracle = Oracle(baskets, max_length=3)
    with paras_db.ingest(baskets, ":memory:", min_support=0.02, max_length=3) as index:
        for support in (Fraction(1, 50), Fraction(1, 10)):
            rules = [rule for rule in oracle.q1(support, Fraction(1, 10)) if "b" not in rule.items]
            p_values = {rule.key: oracle.compute_p_value(rule) for rule in rules}
            corrected_p_values = {
                rule.key: p_values[rule.key] * compute_layered_correction(oracle, rule, support)
                for rule in rules
            }
            # Each level is exactly the bound of some rule, and then just below it.
            levels = sorted({value for value in corrected_p_values.values() if value <= 1})
            assert levels
            for alpha in (levels[0], levels[-1], levels[-1] * Fraction(999, 1000)):
                rows = index.rules(support, 0.1, significant=float(alpha), item_none="b")
                assert {get_row_key(row): row["p_value"] for row in rows.to_pylist()} == {
                    key: pytest.approx(float(p_values[key]), rel=1e-9, abs=0)
                    for key, value in corrected_p_values.items()
                    if value <= alpha
                }


@pytest.mark.slow
def test_no_rule_of_independent_items_is_significant():
    lines = generate_independent_items(0, basket_count=20_000).select(["id", "item"])
    options = {"id": "id", "item": "item", "min_support": 0.0005, "min_confidence": 0.5}
    with paras_db.ingest(lines, ":memory:", **options) as index:
        assert index.count(0.0005, 0.5) > 0
        assert len(index.rules(0.0005, 0.5, significant=0.05)) == 0


def test_p_values_match_scipy_on_large_counts(shop):
    columns = shop.sql(
        """WITH contingency_tables(x, a, b, n) AS (
            SELECT support_count, antecedent_count, consequent_count, 2000 FROM rules
        ) FROM _paras_store.compute_p_values('contingency_tables')"""
    ).columns
    x, a, b, n, p_values = (column.to_pylist() for column in columns)
    expected = hypergeom.sf([count - 1 for count in x], n, a, b)
    assert p_values == pytest.approx(expected, rel=1e-8, abs=1e-300)


@pytest.mark.parametrize("non_redundant", [False, True])
def test_diff_lists_gained_and_lost_rules(case, non_redundant):
    index, oracle, seed = case
    settings = list(oracle.generate_settings(seed, 5))
    for first, second in zip(settings, settings[2:] + settings[:2], strict=True):
        before, after = (
            collect_rule_keys(oracle.q1(*setting, non_redundant)) for setting in (first, second)
        )
        rows = index.diff(*first, *second, non_redundant=non_redundant).to_pylist()
        assert (
            collect_row_keys([row for row in rows if row["change"] == "gained"]) == after - before
        )
        assert collect_row_keys([row for row in rows if row["change"] == "lost"]) == before - after


@pytest.mark.parametrize("non_redundant", [False, True])
def test_suggest_finds_the_closest_rule_count(case, non_redundant):
    index, oracle, _ = case
    supports, confidences = (
        {location[axis] for location in oracle.rule_locations} for axis in (0, 1)
    )
    rule_counts = {
        (float(support), float(confidence)): rule_count
        for support in supports
        for confidence in confidences
        if (rule_count := len(oracle.q1(support, confidence, non_redundant)))
    }
    for target_count in (1, 7, 30, 100_000):
        rows = index.suggest(target_count, non_redundant=non_redundant).to_pylist()
        assert all(
            rule_counts[row["min_support"], row["min_confidence"]] == row["rules"] for row in rows
        )
        assert min((abs(row["rules"] - target_count) for row in rows), default=None) == min(
            (abs(rule_count - target_count) for rule_count in rule_counts.values()), default=None
        )


@pytest.mark.parametrize("non_redundant", [False, True])
def test_suggestions_span_the_trade_off(shop, non_redundant):
    rows = shop.suggest(100, non_redundant=non_redundant, settings=5).to_pylist()
    assert len(rows) == 5
    assert rows[0]["min_support"] > 2 * rows[-1]["min_support"]
    assert rows[0]["min_confidence"] < rows[-1]["min_confidence"]
    for support, confidence, rule_count in map(dict.values, rows):
        assert len(shop.rules(support, confidence, non_redundant=non_redundant)) == rule_count
        assert abs(rule_count - 100) <= 10


def sample_rules(case):
    """Return (rule_id, rule) for up to five random rules of `case`."""
    index, oracle, seed = case
    rule_ids = read_rule_ids(index)
    rules = sorted(oracle.rules, key=lambda rule: rule_ids[rule.key])
    sample = random.Random(seed).sample(rules, min(5, len(rules)))
    return [(rule_ids[rule.key], rule) for rule in sample]


def test_explain_returns_the_contingency_table(case):
    index, oracle, _ = case
    for rule_id, rule in sample_rules(case):
        (row,) = index.explain(rule_id).to_pylist()
        x, a, b = oracle.get_counts(rule)
        cells = [row[name] for name in ("both_sides", "antecedent_only", "consequent_only")]
        assert get_row_key(row) == rule.key
        assert cells == [x, a - x, b - x]
        assert sum(cells) + row["neither_side"] == oracle.basket_count


def test_dominating_rules_are_listed_with_their_kind(case):
    index, oracle, _ = case
    for rule_id, rule in sample_rules(case):
        rows = index.dominating_rules(rule_id).to_pylist()
        assert {(get_row_key(row), row["kind"]) for row in rows} == {
            (dominator.key, "simple" if dominator.items == rule.items else "strict")
            for dominator in oracle.dominators[rule.key]
        }


def test_shorter_rules_cover_every_proper_subset_of_the_antecedent(case):
    index, oracle, _ = case
    for rule_id, rule in sample_rules(case):
        assert {
            frozenset(row["antecedent"]): (row["support_count"], row["antecedent_count"])
            for row in index.shorter_rules(rule_id).to_pylist()
        } == {
            subset: (
                oracle.counts[subset | rule.consequent],
                oracle.counts[subset] or oracle.basket_count,
            )
            for subset in iter_subsets(rule.antecedent, 0, len(rule.antecedent) - 1)
        }


def test_explain_rejects_an_unknown_rule_id(case):
    index, _, _ = case
    with assert_raises_code(paras_db.UsageError, "query_failed") as error_info:
        index.explain(99999)
    assert "no rule 99999" in error_info.value.fields["reason"]


def test_closed_and_maximal_itemsets_match_the_oracle(case):
    index, oracle, seed = case
    for support, _ in oracle.generate_settings(seed, 3):
        frequent = {
            itemset: count
            for itemset, count in oracle.itemsets.items()
            if Fraction(count, oracle.basket_count) >= support
        }
        if any(len(itemset) == index.info.max_length for itemset in frequent):
            with assert_raises_code(paras_db.UsageError, "query_failed") as error_info:
                index.itemsets(support, closed=True)
            assert "length cap" in error_info.value.fields["reason"]
            continue
        for options, is_subsumed in [
            ({}, lambda itemset, superset: False),
            (
                {"closed": True},
                lambda itemset, superset: oracle.counts[itemset] == oracle.counts[superset],
            ),
            ({"maximal": True}, lambda itemset, superset: True),
        ]:
            actual = set(map(frozenset, index.itemsets(support, **options)["items"].to_pylist()))
            assert actual == {
                itemset
                for itemset in frequent
                if not any(
                    itemset < superset and is_subsumed(itemset, superset) for superset in frequent
                )
            }


def test_mlxtend_rules_have_the_mlxtend_columns(paper):
    frame = paper.mlxtend_rules(0.4, 0.6)
    assert frame.to_dict("records") == [
        {
            "antecedents": frozenset("Y"),
            "consequents": frozenset("X"),
            "antecedent support": 0.6,
            "consequent support": 0.8,
            "support": 0.4,
            "confidence": 2 / 3,
            "lift": 5 / 6,
            "representativity": 1.0,
            "leverage": -0.08,
            "conviction": 0.6,
            "zhangs_metric": -1 / 3,
            "jaccard": 0.4,
            "certainty": -2 / 3,
            "kulczynski": 7 / 12,
        }
    ]
    assert list(paper.mlxtend_rules(1, 1)) == list(frame)


@pytest.mark.parametrize(
    ("keywords", "column", "bound"),
    [
        ({"metric": "lift", "min_threshold": 0.7}, "lift", 0.7),
        ({"metric": "leverage", "min_threshold": -0.1}, "leverage", -0.1),
        ({"metric": "support", "min_threshold": 0.2}, "support", 0.2),
        ({"metric": "antecedent support", "min_threshold": 0.5}, "antecedent support", 0.5),
        ({"min_threshold": 0.5}, "confidence", 0.5),
        ({"metric": "lift"}, "lift", 0.8),
    ],
)
def test_mlxtend_metric_is_a_lower_bound(paper, keywords, column, bound):
    all_values = paper.mlxtend_rules()[column]
    expected = sorted(all_values[all_values >= bound])
    assert 0 < len(expected) < len(all_values)
    assert sorted(paper.mlxtend_rules(**keywords)[column]) == expected


def test_mlxtend_metric_is_refused_if_the_confidence_floor_could_hide_rules():
    with paras_db.ingest([["a", "b"], ["a"]], ":memory:", min_confidence=0.6) as index:
        with assert_raises_code(paras_db.BelowFloorError, "below_floor", axis="confidence"):
            index.mlxtend_rules(metric="lift", min_threshold=1)
        assert len(index.mlxtend_rules(confidence=0.6, metric="lift", min_threshold=1)) == 1


def test_mlxtend_metric_conflicts_with_its_own_keyword(paper):
    with assert_raises_code(paras_db.UsageError, "duplicate_threshold"):
        paper.mlxtend_rules(metric="lift", min_threshold=1, min_lift=2)


def test_mlxtend_itemsets_have_the_mlxtend_columns(paper):
    assert paper.mlxtend_itemsets(0.7).to_dict("records") == [
        {"support": 0.8, "itemsets": frozenset("X")}
    ]
