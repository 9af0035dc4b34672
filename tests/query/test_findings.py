"""Sound rules, findings and their evaluation. All baskets but the mushrooms are generated."""

import csv
import json
import random
import shlex
from fractions import Fraction

import pytest
from assertions import assert_raises_code
from oracle import (
    Oracle,
    collect_row_keys,
    collect_rule_keys,
    compute_upper_tail,
    generate_planted_baskets,
    is_sound,
    read_rule_ids,
)

import paras_db


@pytest.fixture(
    scope="module",
    params=[0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3, 4))],
)
def planted(request):
    """An index and its oracle. Even seeds have a confidence floor, which omits some parents."""
    seed = request.param
    baskets = generate_planted_baskets(seed)
    floors = {"min_support": Fraction(1, 50), "min_confidence": 0 if seed % 2 else Fraction(1, 2)}
    with paras_db.ingest(baskets, ":memory:", **floors) as index:
        yield index, Oracle(baskets, **floors)


@pytest.mark.parametrize("alpha", [0.05, 1])
@pytest.mark.parametrize("support", [Fraction(1, 50), Fraction(7, 20)])
def test_sound_rules_match_the_oracle(planted, support, alpha):
    index, oracle = planted
    expected = {rule for rule in oracle.q1(support, 0.5) if is_sound(oracle, rule, support, alpha)}
    assert collect_row_keys(index.rules(support, 0.5, sound=alpha)) == collect_rule_keys(expected)
    assert expected or support > 0.1
    undominated = [rule for rule in expected if expected.isdisjoint(oracle.dominators[rule.key])]
    assert collect_row_keys(
        index.rules(support, 0.5, sound=alpha, non_redundant=True)
    ) == collect_rule_keys(undominated)


@pytest.mark.slow
def test_false_finding_rate_on_independent_items_is_at_most_alpha():
    def has_findings(seed):
        rng = random.Random(seed)
        probabilities = [rng.uniform(0.05, 0.5) for _ in range(8)]
        baskets = [
            [item for item, probability in enumerate(probabilities) if rng.random() < probability]
            for _ in range(300)
        ]
        with paras_db.ingest(baskets, ":memory:", min_support=0.01) as index:
            return len(index.findings()) > 0

    assert sum(map(has_findings, range(200))) <= 10


@pytest.mark.slow
def test_random_column_is_in_no_sound_rule(real_data):
    rng = random.Random(0)
    with (real_data / "mushrooms.csv").open() as file:
        rows = [row | {"coin": rng.choice("ht")} for row in csv.DictReader(file)]
    baskets = [[f"{column}={value}" for column, value in row.items()] for row in rows]
    with paras_db.ingest(baskets, ":memory:", max_length=3, min_support=0.02) as index:
        assert len(index.findings()) > 10
        assert index.count(0.02, 0, sound=0.05, item="coin=*", patterns=True, max_consequent=1) == 0


def test_shorter_rules_give_the_p_value_against_each_parent(planted):
    index, oracle = planted
    rule_ids = read_rule_ids(index)
    for rule in random.Random(0).sample(oracle.rules, 5):
        rows = [
            row for row in index.shorter_rules(rule_ids[rule.key]).to_pylist() if row["is_parent"]
        ]
        expected = sorted(
            float(compute_upper_tail(*table)) for table in oracle.get_parent_tables(rule)
        )
        assert sorted(row["p_value"] for row in rows) == pytest.approx(expected, rel=1e-8)
        passes_all_tests = oracle.is_productive(rule) and all(
            row["p_value"] <= row["sound_bound"] for row in rows
        )
        assert passes_all_tests == is_sound(oracle, rule, oracle.floors[0], 0.05)


def test_evaluate_returns_the_expected_scores():
    single_item_baskets = [[f"staple{n}"] for n in range(5) for _ in range(60)]
    training_baskets = (
        [["a", "b"]] * 30 + [["c", "d"]] * 30 + [["e", "f"]] * 30 + single_item_baskets
    )
    test_baskets = (
        [["a", "b"]] * 20 + [["c", "x"], ["d", "x"]] * 5 + [["y", "z"]] * 10 + single_item_baskets
    )
    with paras_db.ingest(training_baskets, ":memory:") as index:
        (scores,) = index.evaluate(test_baskets).to_pylist()
    assert (scores["tested_on"], scores["held_out"], scores["trials"]) == (340, None, 40)
    assert scores["cart_hit_rate"] == scores["page_hit_rate"] == 0.5
    assert scores["cart_best_sellers"] == scores["page_best_sellers"] == 0
    assert 0.5 <= scores["cart_coverage"] < 0.75
    assert [scores[f"findings{suffix}"] for suffix in ("", "_tested", "_held")] == [3, 2, 1]
    with paras_db.ingest(training_baskets + test_baskets, ":memory:", keep_baskets=True) as index:
        assert index.evaluate(where=f"basket_id > {len(training_baskets)}").to_pylist() == [
            scores | {"held_out": 340, "known_count": 0}
        ]


def test_findings_command_prints_sentences_and_the_total(cli, shop):
    outcome = cli("findings", "--db", shop.path, "--limit", 2)
    assert outcome.out.splitlines()[:2] == [
        "1. tomato sauce goes with pasta, and also with parmesan, red wine, basil.",
        "   In 304 of the 336 baskets with tomato sauce (90%), "
        "where 91 are expected for baskets of that size.",
    ]
    assert outcome.out.endswith("11 findings; these are the top 2.\n")


def test_findings_command_suggests_a_valid_explain_command(cli, shop):
    hint = cli("findings", "--db", shop.path, "--limit", 2).err
    assert (
        "It passes every test of a finding"
        in cli(*shlex.split(hint.partition(": paras-db ")[2])).out
    )


@pytest.mark.slow
def test_cross_category_option_drops_findings_within_an_aisle(cli, examples):
    cli(
        "ingest",
        examples / "orders.csv",
        "--id",
        "order",
        "--item",
        "product",
        "--category",
        "aisle",
        "--min-support",
        "2%",
    )
    with (examples / "orders.csv").open() as file:
        aisles = {row["product"]: row["aisle"] for row in csv.DictReader(file)}

    def count_aisles(*options):
        rows = json.loads(cli("findings", "--max-antecedent", 1, "--format", "json", *options).out)
        return {len({aisles[item] for item in r["antecedent"] + r["consequent"]}) for r in rows}

    assert (count_aisles(), count_aisles("--cross-category", "aisle")) == ({1, 2}, {2})


def test_findings_command_suggests_q1_for_an_empty_result(cli, shop):
    hint = cli("findings", "--db", shop.path, "--min-lift", 99).err
    assert "without that test: paras-db query q1" in hint


def test_sorting_by_revenue_requires_amounts(shop):
    with assert_raises_code(paras_db.UsageError, "no_amounts") as error_info:
        shop.findings(sort="revenue")
    assert error_info.value.option_names == ["price", "amount"]


def test_evaluate_command_counts_the_confirmed_findings(cli, shop, examples):
    outcome = cli("evaluate", examples / "shop.csv", "--db", shop.path)
    assert "11 of 11 findings held up" in outcome.out


def test_evaluate_requires_test_baskets(shop):
    with assert_raises_code(paras_db.UsageError, "test_baskets_ambiguous"):
        shop.evaluate()
