"""Q2, `suggest` and `rule_counts` under filters and on other measures, against brute force."""

import itertools
import math
import random

from assertions import assert_raises_code
from oracle import collect_row_keys, collect_rule_keys

import paras_db

OTHER_AXES = ("lift", "leverage", "conviction", "jaccard", "kulczynski", "consequent_support")


def get_frequent_items(index):
    """Return the names of the items at or above the support floor."""
    return [row["items"][0] for row in index.sql("FROM itemsets WHERE size = 1").to_pylist()]


def generate_queries(case, query_count):
    """Yield (filters, the rows that pass them at the floors, thresholds on two to four axes)."""
    index, _, seed = case
    rng = random.Random(seed)
    floors = index.info.min_support, index.info.min_confidence
    items = get_frequent_items(index) or [None]
    for _ in range(query_count):
        filters = rng.choice(
            [{}, {"productive": True}, {"max_consequent": 1}, {"item_none": rng.choice(items)}]
        )
        rules = index.rules(*floors, **filters).to_pylist()
        setting = {}
        for axis in ("support", "confidence", *rng.sample(OTHER_AXES, rng.randrange(3))):
            values = sorted(rule[axis] for rule in rules if math.isfinite(rule[axis])) or [1.0]
            setting[axis] = values[int(rng.random() ** 2 * len(values))] + rng.choice([0, 1e-4])
        setting |= {axis: min(setting[axis], 1.0) for axis in ("support", "confidence")}
        yield filters, rules, setting


def to_keywords(setting):
    """Return the query keywords for the thresholds in `setting`."""
    return {f"min_{axis}": value for axis, value in setting.items()}


def select_rule_ids(rules, setting):
    """Return the ids of the `rules` that meet every threshold in `setting`."""
    return {
        rule["rule_id"]
        for rule in rules
        if all(rule[axis] >= value for axis, value in setting.items())
    }


def test_result_is_constant_inside_the_region_and_changes_outside(case):
    index, _, _ = case
    for filters, rules, setting in generate_queries(case, 3):
        (region,) = index.region(**to_keywords(setting), **filters).to_pylist()
        expected_ids = select_rule_ids(rules, setting)
        assert region["total_rules"] == len(expected_ids)
        intervals = {}
        for axis, threshold in setting.items():
            lower, upper, next_value = (
                region[f"{prefix}_{axis}"] for prefix in ("lower", "upper", "next")
            )
            inclusive_lower = -math.inf if lower is None else lower
            if lower is not None and not region.get(f"lower_{axis}_included"):
                inclusive_lower = math.nextafter(lower, math.inf)
            intervals[axis] = inclusive_lower, math.inf if upper is None else upper
            assert intervals[axis][0] <= threshold <= intervals[axis][1]
            lower_values = [
                rule[axis]
                for rule in rules
                if rule[axis] < threshold and select_rule_ids([rule], setting | {axis: -math.inf})
            ]
            assert next_value == max(lower_values, default=None)
            if expected_ids and math.isfinite(upper):
                assert (
                    select_rule_ids(rules, setting | {axis: math.nextafter(upper, math.inf)})
                    < expected_ids
                )
        for corner in itertools.product(*intervals.values()):
            assert select_rule_ids(rules, dict(zip(intervals, corner, strict=True))) == expected_ids
        lower_corner = {axis: low for axis, (low, _) in intervals.items()}
        for axis in setting:  # Each exclusive lower bound is tight.
            if region[f"lower_{axis}"] is not None and not region.get(f"lower_{axis}_included"):
                assert (
                    select_rule_ids(rules, lower_corner | {axis: region[f"lower_{axis}"]})
                    > expected_ids
                )


def test_region_steps_find_where_the_rule_count_halves_and_doubles(case):
    index, _, _ = case
    for filters, rules, setting in generate_queries(case, 2):
        rule_count = len(select_rule_ids(rules, setting))
        for step in index.region_steps(**to_keywords(setting), **filters).to_pylist():
            axis = step["axis"]
            values = {
                rule[axis] for rule in rules if select_rule_ids([rule], setting | {axis: -math.inf})
            }
            counts = {
                value: len(select_rule_ids(rules, setting | {axis: value})) for value in values
            }
            halves = [
                value
                for value in values
                if value >= setting[axis] and 2 * counts[value] <= rule_count
            ]
            doubles = [
                value
                for value in values
                if value < setting[axis] and counts[value] >= 2 * rule_count
            ]
            assert step["half_at"] == min(halves, default=None)
            assert step["double_at"] == max(doubles, default=None)
            for prefix in ("half", "double", "cliff"):
                assert step[f"{prefix}_rules"] == counts.get(step[f"{prefix}_at"])


def test_cliff_is_the_step_that_adds_many_rules(tmp_path):
    baskets = [["a", "b"]] * 10 + [list("cdef")] * 3
    with paras_db.ingest(baskets, tmp_path / "i.duckdb", min_support="1/13") as index:
        step = index.region_steps(0.5, 0.5).to_pylist()[0]
    assert (step["cliff_at"], step["cliff_rules"], step["past_cliff_rules"]) == (3 / 13, 52, 2)


def test_suggest_and_rule_counts_accept_any_axis(case):
    index, _, _ = case
    for filters, rules, setting in generate_queries(case, 2):
        axis = list(setting)[-1]
        counts = {
            (support, value): len(select_rule_ids(rules, {"support": support, axis: value}))
            for support in {rule["support"] for rule in rules}
            for value in {rule[axis] for rule in rules}
        }
        target_count = len(rules) // 3 + 1
        suggestions = index.suggest(target_count, by=axis, **filters).to_pylist()
        assert all(
            row["rules"] == counts[row["min_support"], row[f"min_{axis}"]] for row in suggestions
        )
        min_distance = min(
            (abs(count - target_count) for count in counts.values() if count), default=None
        )
        assert (
            min((abs(row["rules"] - target_count) for row in suggestions), default=None)
            == min_distance
        )
        point = {"support": setting["support"], axis: setting[axis]}
        (cell,) = index.rule_counts(
            *([value] for value in point.values()), by=axis, **filters
        ).to_pylist()
        assert cell["rules"] == len(select_rule_ids(rules, point))


def make_item_filter(index, seed):
    """Return keywords for the non-redundant rules with one item, or without it for an even seed."""
    return {
        "non_redundant": True,
        "item" if seed % 2 else "item_none": get_frequent_items(index)[:1],
    }


def test_suggest_counts_non_redundant_rules_under_a_filter(case):
    index, _, seed = case
    filters = make_item_filter(index, seed)
    for row in index.suggest(5, settings=2, **filters).to_pylist():
        setting = row["min_support"], row["min_confidence"]
        assert row["rules"] == index.count(*setting, **filters)


def test_region_counts_non_redundant_rules_under_a_filter(case):
    index, oracle, seed = case
    filters = make_item_filter(index, seed) | {"min_lift": 1}
    for support, confidence in oracle.generate_settings(seed, 1):
        assert index.region(support, confidence, **filters)["total_rules"][
            0
        ].as_py() == index.count(support, confidence, **filters)


def test_rules_of_all_neighbors_equal_q1(case):
    index, oracle, seed = case
    for support, confidence in oracle.generate_settings(seed, 2):
        rows = index.neighbors(support, confidence, depth=None, rules=True).to_pylist()
        assert collect_row_keys([row for row in rows if row["rule_id"]]) == collect_rule_keys(
            oracle.q1(support, confidence)
        )


def test_suggest_rejects_an_unknown_axis(shop):
    with assert_raises_code(paras_db.UsageError, "invalid_choice", value="size") as error_info:
        shop.suggest(5, by="size")
    assert "lift" in error_info.value.fields["choices"]


def test_suggest_rejects_a_statistical_test(shop):
    with assert_raises_code(paras_db.UsageError, "query_failed") as error_info:
        shop.suggest(5, significant=0.05)
    assert "significant" in error_info.value.fields["reason"]
