"""Recommendations against brute force."""

import math
import random
import shlex
from fractions import Fraction

import pyarrow as pa
import pytest
from oracle import Oracle, get_row_key, read_rule_ids

import paras_db

pytestmark = pytest.mark.filterwarnings("ignore:Ignored")


def compute_score(oracle, rule, sort):
    """Return the value of the measure `sort` for `rule`. confidence_low is a Wilson bound."""
    x, a, b = oracle.get_counts(rule)
    z = 1.96 if len(rule.antecedent) == 1 else 7
    margin = z * math.sqrt(x * (a - x) / a + z**2 / 4)
    scores = {
        "confidence": x / a,
        "lift": x * oracle.basket_count / (a * b),
        "confidence_low": (x + z**2 / 2 - margin) / (a + z**2),
    }
    return scores[sort]


def assert_recommendations(oracle, rules, basket, rows, sort="confidence_low", limit=3):
    """Assert that `rows` have the top scores for `basket`, each from an applicable rule.

    Ties may be in any order, so scores are compared and not items.
    """
    applicable_rules = [
        rule
        for rule in rules
        if len(rule.consequent) == 1
        and rule.antecedent <= set(basket)
        and not rule.consequent & set(basket)
    ]
    best_scores = {}
    for rule in applicable_rules:
        (item,) = rule.consequent
        best_scores[item] = max(compute_score(oracle, rule, sort), best_scores.get(item, 0))
    assert [row[sort] for row in rows] == pytest.approx(
        sorted(best_scores.values(), reverse=True)[:limit]
    )
    assert len({row["item"] for row in rows}) == len(rows)
    for row in rows:
        (rule,) = (rule for rule in applicable_rules if rule.key == get_row_key(row))
        assert (
            row[sort]
            == pytest.approx(best_scores[row["item"]])
            == compute_score(oracle, rule, sort)
        )


def select_positive_rules(oracle, rules):
    """Return the `rules` with a lift above 1."""
    return [
        rule
        for rule in rules
        if rule.confidence > Fraction(oracle.counts[rule.consequent], oracle.basket_count)
    ]


@pytest.mark.parametrize("sort", ["confidence_low", "confidence", "lift"])
def test_recommendations_have_the_top_scores(case, sort):
    index, oracle, seed = case
    rng = random.Random(seed)
    baskets = [rng.choices("abcdefz", k=rng.randint(0, 5)) for _ in range(12)]
    support, confidence = rng.choice([oracle.floors, list(oracle.generate_settings(seed, 1))[-1]])
    options = {"min_support": support, "min_confidence": confidence, "sort": sort, "limit": 3}
    rules = select_positive_rules(oracle, oracle.q1(support, confidence))
    if seed % 3 == 1:
        options, rules = options | {"min_lift": 0}, oracle.q1(support, confidence)
    elif seed % 3 == 2:
        options, rules = (
            options | {"antecedent": "a"},
            [rule for rule in rules if "a" in rule.antecedent],
        )
    batch = index.recommend_many(baskets, **options).to_pylist()
    rule_ids = read_rule_ids(index)
    assert all(row["rule_id"] == rule_ids[get_row_key(row)] for row in batch)
    for number, basket in enumerate(baskets, 1):
        assert_recommendations(
            oracle, rules, basket, [row for row in batch if row["basket_id"] == number], sort
        )
    table = index.recommend(baskets[0], **options)
    assert_recommendations(oracle, rules, baskets[0], table.to_pylist(), sort)
    # The first call ran the macro, and a repeated one ranks in memory.
    assert index.recommend(baskets[0], **options) == table


def test_kept_baskets_give_pairs_below_the_floor(kept):
    index, orders = kept
    oracle = Oracle([order.amounts for order in orders])
    rules = [
        rule
        for rule in select_positive_rules(oracle, oracle.rules)
        if rule.support >= Fraction(3, 10)
        or (len(rule.items) == 2 and oracle.counts[rule.items] >= 3)
    ]
    options = {"sort": "confidence_low", "limit": 3}
    for basket in ("ab", "cdf"):
        assert_recommendations(
            oracle, rules, basket, index.recommend(list(basket), **options).to_pylist()
        )
        allowed_rules = [rule for rule in rules if rule.consequent.isdisjoint("cd")]
        rows = index.recommend_many(
            [list(basket)], consequent_none="aisle=y", **options
        ).to_pylist()
        assert_recommendations(oracle, allowed_rules, basket, rows)
    all_rows = index.recommend(every_item=True, limit=2, sort="confidence_low").to_pylist()
    for item in "abcdef":
        assert_recommendations(
            oracle, rules, item, [row for row in all_rows if row["for_item"] == item], limit=2
        )


def test_low_count_rule_ranks_below_a_high_count_rule_by_default():
    baskets = [["a", "x"]] * 3 + [["b", "y"]] * 80 + [["b"]] * 20 + [["z"]] * 100
    with paras_db.ingest(baskets, ":memory:") as index:
        assert index.recommend(["a", "b"])["item"].to_pylist() == ["y", "x"]
        assert index.recommend(["a", "b"], sort="confidence")["item"].to_pylist() == ["x", "y"]


def test_basket_ids_are_preserved_in_python_and_sql(shop):
    carts = pa.table({"basket_id": ["x", "y"], "items": [["diapers"], ["charcoal"]]})
    rows = shop.recommend_many(carts, limit=1)
    assert rows.select(["basket_id", "item"]).to_pydict() == {
        "basket_id": ["x", "y"],
        "item": ["baby wipes", "sausages"],
    }
    assert shop.sql(shop.as_sql.recommend_many("carts", limit=1), carts=carts) == rows


def test_every_item_reports_items_without_recommendations(cli, examples):
    cli("ingest", examples / "shop.csv", "--min-support", 0.05)
    stderr = cli("recommend", "--every-item", "-o", "together.csv").err
    assert "frequent items got no recommendation" in stderr
    assert "--keep-baskets" in stderr


def test_every_item_covers_all_items_with_kept_baskets(cli, examples):
    cli("ingest", examples / "shop.csv", "--min-support", 0.05, "--keep-baskets")
    assert cli("recommend", "--every-item").err.startswith("Each of the ")


def test_summary_names_a_dominant_item_and_its_command_excludes_it(cli, saved):
    lines = [
        f"a{number},b{number},-post fee\n" * 3 + f"a{number},-post fee\nb{number},-post fee\n"
        for number in range(10)
    ]
    cli("ingest", saved("".join(lines) + "other\n" * 50), "--keep-baskets", "--layout", "baskets")
    stderr = cli("recommend", "--every-item", "--limit", 1, "--format", "csv").err
    assert "-post fee is the first suggestion for 20 of the 22 items." in stderr
    outcome = cli(*shlex.split(stderr.splitlines()[-1])[1:])
    assert len(outcome.out.splitlines()) == 1 + 20
    assert "post fee" not in outcome.out + outcome.err


def test_suggested_command_omits_a_database_url(cli, saved):
    lines = "".join(f"a{number},fee\n" * 3 for number in range(10)) + "other\n"
    cli("ingest", saved(lines), "--keep-baskets", "--layout", "baskets")
    stderr = cli("recommend", "--every-item", "-o", "sqlite:///shop.db", "--table", "offers").err
    assert stderr.splitlines()[-1] == "  paras-db recommend --every-item --exclude fee"


@pytest.mark.parametrize("items", [[], ["unknown"]])
def test_command_marks_the_best_sellers_that_fill_a_list(cli, shop, items):
    outcome = cli("recommend", *items, "--fill-best-sellers", "--limit", 2, "--db", shop.path)
    assert (outcome.code, outcome.out.count("best seller")) == (0, 2)


@pytest.mark.slow
def test_online_retail_hit_rates_meet_the_reference(real_data):
    columns = {
        "id": "InvoiceNo",
        "item": "StockCode",
        "quantity": "Quantity",
        "date": "InvoiceDate",
    }
    with paras_db.ingest(
        real_data / "online_retail.csv.xz", ":memory:", min_support=0.1, **columns
    ) as index:
        (scores,) = index.evaluate(where="date >= '2011-11-01'").to_pylist()
    assert scores["cart_hit_rate"] >= 0.205
    assert scores["page_hit_rate"] >= 0.55
