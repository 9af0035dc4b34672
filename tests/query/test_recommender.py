"""The score ranking in memory and in SQL, against a naive implementation. All data is generated."""

import json
import math
import os
import pickle
import random
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from test_plain_duckdb import OTHER_DUCKDBS

import paras_db
from paras_db.query import basket_ranker, recommend

pytestmark = pytest.mark.filterwarnings("ignore:Ignored")

ITEMS = [f"i{number:03}" for number in range(140)]
FAMILY = ITEMS[:120]
"""Each of these has more pair rules than an index stores or a recommender loads."""


def generate_baskets():
    generator = random.Random(0)
    small = [generator.sample(ITEMS[100:], generator.randint(1, 5)) for _ in range(400)]
    large = [generator.sample(FAMILY, generator.randint(30, 90)) for _ in range(25)]
    return small + large


BASKETS = generate_baskets()
ITEM_COUNTS = Counter(item for basket in BASKETS for item in basket)
CARTS = [[], ["unknown"], ITEMS[:1], ITEMS[130:133], ITEMS[97:104], FAMILY[:60], FAMILY[:-3]]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    path = tmp_path_factory.mktemp("recommender") / "families.duckdb"
    options = {"keep_baskets": True, "min_support": 0.03, "max_length": 2}
    with paras_db.ingest(BASKETS, path, **options) as index:
        yield index


@pytest.fixture(autouse=True)
def rank_in_memory(monkeypatch):
    """Make the first call of `Index.recommend` rank in memory too, so that SQL is a second path."""
    monkeypatch.setattr(recommend, "_MAX_MACRO_BASKET_SIZE", -1)


@pytest.fixture(scope="module")
def rule_scores():
    """The score of each pair rule, by antecedent and then the best first."""
    counts, weights, total_weight = Counter(), Counter(), 0
    for basket in BASKETS:
        weight = (len(basket) - 1) ** -0.75 if len(basket) > 1 else 0
        total_weight += weight
        counts.update(permutations(basket, 2))
        for key in (*basket, *permutations(basket, 2)):
            weights[key] += weight
    rules = defaultdict(list)
    for (first, second), count in counts.items():
        lift = count * len(BASKETS) / (ITEM_COUNTS[first] * ITEM_COUNTS[second])
        if count >= 3 and lift > 1:
            score = weights[first, second] / (weights[first] + 5 * total_weight / len(BASKETS))
            rules[first].append((round(score, 6), lift, second))
    return {
        item: {second: score for score, _, second in sorted(rules[item], reverse=True)}
        for item in rules
    }


def score_items(rule_scores, cart):
    """Return each item's best rule score, or the 4-norm of its top-20 rules if that is higher."""
    best_scores, power_sums = Counter(), Counter()
    for antecedent in cart:
        for rank, (item, score) in enumerate(rule_scores.get(antecedent, {}).items(), 1):
            if item not in cart:
                best_scores[item] = max(best_scores[item], score)
                power_sums[item] += score**4 * (rank <= 20)
    return {item: max(score, power_sums[item] ** 0.25) for item, score in best_scores.items()}


def recommend_in_sql(index, carts, **options):
    table = pa.table({"basket_id": range(1, len(carts) + 1), "items": carts})
    return index.sql(index.as_sql.recommend_many("carts", **options), carts=table)


@pytest.mark.parametrize("limit", [1, 10, 70, None])
def test_scores_equal_naive_scores(index, rule_scores, limit):
    for cart in CARTS:
        expected = score_items(rule_scores, cart)
        rows = index.recommend(cart, limit=limit).to_pylist()
        scores = [row["score"] for row in rows]
        assert scores == pytest.approx(sorted(expected.values(), reverse=True)[:limit], abs=2e-6)
        assert scores == pytest.approx([expected[row["item"]] for row in rows], abs=2e-6)


def test_supporting_rule_has_true_counts(index):
    cart = ITEMS[97:104]
    for row in index.recommend(cart).to_pylist():
        (antecedent,) = row["antecedent"]
        assert antecedent in cart
        assert row["antecedent_count"] == ITEM_COUNTS[antecedent]
        assert row["support_count"] == sum({antecedent, row["item"]} <= set(b) for b in BASKETS)


def test_filter_keeps_the_order_of_items_beyond_the_stored_rules(index):
    all_rows = index.recommend(ITEMS[:2], limit=None)
    last_items = all_rows["item"].to_pylist()[-5:]
    filtered = index.recommend(ITEMS[:2], consequent_any=last_items)
    assert len(all_rows) > 100
    assert filtered.drop_columns("rank") == all_rows[-5:].drop_columns("rank")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"limit": None},
        {"limit": 60, "fill_best_sellers": True, "item_none": "i13*", "patterns": True},
        {"consequent_any": ITEMS[5:8], "antecedent_none": ITEMS[1]},
        {"item_any": ITEMS[0], "min_confidence": 0.5},
        {"min_lift": 0, "limit": 30},
        {"min_support": 0.03, "min_lift": 12},
        {"sort": "confidence_low"},
        {"sort": "lift", "min_support": 0.03},
    ],
    ids=str,
)
def test_sql_macro_equals_ranking_in_memory(index, options):
    assert recommend_in_sql(index, CARTS, **options) == index.recommend_many(CARTS, **options)


@pytest.mark.parametrize("arguments", [{"items": FAMILY[:-3]}, {"every_item": True}])
def test_sql_of_a_query_gives_its_table(index, arguments):
    assert index.sql(index.as_sql.recommend(**arguments)) == index.recommend(**arguments)


def test_short_list_needs_no_recount(index, monkeypatch):
    monkeypatch.setattr(basket_ranker, "read_matrix_by_item_id", None)
    with paras_db.open(index.path) as reopened:
        assert len(reopened.recommend(ITEMS[:5])) == 10


def test_slice_equals_index_of_its_baskets(index):
    columns = ["item", "score", "support_count"]
    with paras_db.ingest(BASKETS[200:], ":memory:", keep_baskets=True, min_support=0.5) as other:
        expected = other.recommend(ITEMS[130:133]).select(columns)
    with index.slice("basket_id > 200", min_support=0.5) as sliced:
        assert sliced.recommend(ITEMS[130:133]).select(columns) == expected


def test_best_sellers_complete_a_short_list(index):
    count = len(index.recommend(ITEMS[139], limit=None))
    rows = index.recommend(ITEMS[139], limit=count + 2, fill_best_sellers=True).to_pylist()
    used_items = {ITEMS[139], *(row["item"] for row in rows[:count])}
    counts = sorted((n for item, n in ITEM_COUNTS.items() if item not in used_items), reverse=True)
    assert [row["is_best_seller"] for row in rows] == [False] * count + [True] * 2
    assert [row["support_count"] for row in rows[count:]] == counts[:2]


@pytest.mark.parametrize("cart", [[], ["unknown"]])
def test_basket_without_known_items_gets_allowed_best_sellers(index, cart):
    (first, _), (_, second_count) = ITEM_COUNTS.most_common(2)
    recommender = index.build_recommender(fill_best_sellers=True, consequent_none=first)
    (result,) = recommender.recommend_items(cart, limit=1)
    assert result.item != first
    assert (result.support_count, result.antecedent, result.score) == (second_count, (), 0)
    assert result.is_best_seller


def test_recommender_equals_index(index):
    recommender = index.build_recommender()
    for cart in CARTS[:-1]:
        rows = index.recommend(cart).to_pylist()
        expected = [
            paras_db.Recommendation(
                **{name: row.get(name) for name in paras_db.Recommendation._fields}
                | {"antecedent": tuple(row["antecedent"])}
            )
            for row in rows
        ]
        assert recommender.recommend_items(cart) == expected


def test_pickled_recommender_outlives_its_index():
    with paras_db.ingest([["a", "b", "c"], ["a"], ["b"], ["d"]], ":memory:") as index:
        pickled = pickle.dumps(index.build_recommender(sort="confidence"))
    (result,) = pickle.loads(pickled).recommend_items(["a", "b", "b", "new"])
    assert (result.item, result.antecedent, result.confidence) == ("c", ("a", "b"), 1)


def test_threads_share_a_recommender(index):
    recommend_items = index.build_recommender().recommend_items
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(recommend_items, BASKETS[:400])) == list(
            map(recommend_items, BASKETS[:400])
        )


def test_recommender_refuses_a_list_beyond_its_rules_and_names_a_limit_that_works(index):
    with paras_db.open(index.path) as reopened:
        with pytest.raises(paras_db.LimitError, match=r"build_recommender\(limit=111\)"):
            reopened.build_recommender().recommend_items(ITEMS[:1], limit=110)
        results = reopened.build_recommender(limit=111).recommend_items(ITEMS[:1], limit=110)
    assert [result.item for result in results] == (
        index.recommend(ITEMS[:1], limit=110)["item"].to_pylist()
    )


def test_recommender_accepts_a_label_unless_it_is_shared():
    lines = pa.table({"id": [1, 1, 2], "item": list("abc"), "label": ["A", "X", "X"]})
    with paras_db.ingest(lines, ":memory:", id="id", item="item", label="label") as index:
        recommender = index.build_recommender()
    assert [(result.item, result.label) for result in recommender.recommend_items("A")] == [
        ("b", "X")
    ]
    with pytest.raises(paras_db.UsageError, match='"X" matches 2 items: b, c'):
        recommender.recommend_items("X")


def test_table_uses_longer_rules_by_default():
    rows = [{"p": p, "q": q, "same": p == q} for p in "xy" for q in "xy"] * 10
    options = {"layout": "table", "keep_baskets": True}
    with paras_db.ingest(pa.Table.from_pylist(rows), ":memory:", **options) as index:
        table = index.recommend(["p=x", "q=x"])
        assert table["antecedent"].to_pylist() == [["p=x", "q=x"]]
        assert index.sql("FROM recommend(['p=x', 'q=x'])") == table


def test_index_without_baskets_scores_by_confidence_low(shop):
    table = shop.recommend(["pasta", "basil"], sort="score")
    assert table["score"] == table["confidence_low"]
    assert shop.sql("FROM recommend(['pasta', 'basil'])") == table


@pytest.mark.parametrize("fixture_name", ["index", "shop"])
def test_view_equals_every_item_through_an_alias(request, fixture_name):
    index = request.getfixturevalue(fixture_name)
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{index.path}' AS other (READ_ONLY)")
        table = connection.sql("FROM other.recommendations").to_arrow_table()
    assert table == index.recommend(every_item=True).select(table.column_names)
    assert not any(pa.types.is_list(field.type) for field in table.schema)


@pytest.mark.slow
@pytest.mark.parametrize("directory", [path for path in OTHER_DUCKDBS if Path(path).is_dir()])
def test_other_duckdb_gives_the_same_ranking(index, directory):
    expected_by_source = {
        "other.recommendations": index.recommend(every_item=True),
        f"recommend({ITEMS[97:104]})": index.recommend(ITEMS[97:104]),
        f"recommend({FAMILY[:-3]}, top := 30)": index.recommend(FAMILY[:-3], limit=30),
        "bought_together(top := 60)": index.recommend(every_item=True, limit=60),
    }
    program = f"""import duckdb, json, sys
connection = duckdb.connect()
connection.execute("ATTACH '{index.path.as_posix()}' AS other (READ_ONLY)")
for source in sys.argv[1:]:
    print(json.dumps(connection.sql("SELECT item, score FROM " + source).fetchall()))
    connection.execute("USE other")"""
    output = subprocess.check_output(
        [sys.executable, "-c", program, *expected_by_source],
        env=os.environ | {"PYTHONPATH": directory},
        timeout=300,
    )
    for line, table in zip(output.splitlines(), expected_by_source.values(), strict=True):
        assert json.loads(line) == [[row["item"], row["score"]] for row in table.to_pylist()]


def test_view_of_a_scoped_index_without_baskets_is_refused():
    with (
        paras_db.ingest([["a", "b"], ["c"]], ":memory:", non_redundant=True) as index,
        pytest.raises(paras_db.ParasError, match="scope"),
    ):
        index.sql("FROM recommendations")


def test_score_weighs_large_baskets_less():
    large = [["a", "x", *(f"f{row}.{n}" for n in range(30))] for row in range(6)]
    baskets = large + [["a", "y"]] * 4 + [["z"]] * 10
    with paras_db.ingest(baskets, ":memory:", keep_baskets=True, min_support=0.2) as index:
        table = index.recommend("a")
        assert index.recommend("a", sort="confidence_low")["item"].to_pylist() == ["x", "y"]
    total_weight = 4 + 6 * 31**-0.75
    assert table["item"].to_pylist() == ["y", "x"]
    assert math.isclose(table["score"][0].as_py(), 4 / (total_weight * 1.25), abs_tol=1e-6)
