"""Terms that match no item or several items. All data is generated."""

import re

import pyarrow as pa
import pytest

import paras_db

SHARED_LABEL_ERROR = (
    '"LAMP" matches 2 items: "L1" (20 baskets), "l1" (5 baskets). Give the name of one of them.'
)
CATEGORY_ITEMS = 'matches 2 items: "P" (POSTAGE, 35 baskets), "B" (BULB, 15 baskets).'
ITEM_ATTRIBUTES = {
    "L1": ("LAMP", "lights"),
    "l1": ("LAMP", "lights"),
    "B": ("BULB", "extras"),
    "P": ("POSTAGE", "extras"),
    "S": ("SOFA", "seats"),
}
BASKETS = [["L1", "B"]] * 15 + [["L1"]] * 5 + [["l1", "P"]] * 5 + [["S", "P"]] * 30 + [["S"]] * 45
ORDER_LINES = pa.Table.from_pylist(
    [
        {"id": number, "item": item, "label": ITEM_ATTRIBUTES[item][0], "shop": "north"}
        | {"amount": 1}
        | dict.fromkeys(("aisle", "shelf"), ITEM_ATTRIBUTES[item][1])
        for number, basket in enumerate(BASKETS)
        for item in basket
    ]
)
READ_OPTIONS = {"id": "id", "item": "item", "label": "label"}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """The item l1 is below the support floor."""
    path = tmp_path_factory.mktemp("terms") / "terms.duckdb"
    options = {"segment": "shop", "category": ["aisle", "shelf"], "min_support": 0.1}
    with paras_db.ingest(ORDER_LINES, path, amount="amount", **READ_OPTIONS, **options) as index:
        yield index


def assert_usage_error(message):
    return pytest.raises(paras_db.UsageError, match=re.escape(message))


@pytest.mark.parametrize(
    "statement",
    [
        "FROM recommend('LAMP')",
        "FROM recommend(['S', 'LAMP']) WHERE lift > 1",
        "FROM recommend('LAMP', s := 1)",
        "WITH carts AS (SELECT 1 AS basket_id, ['LAMP'] AS items) FROM recommend_for('carts')",
        "FROM rule_by('LAMP', 'P', 'shop')",
        "FROM rule_baskets('P', 'LAMP')",
    ],
)
def test_macro_lists_the_items_of_a_shared_label(index, statement):
    with assert_usage_error(SHARED_LABEL_ERROR):
        index.sql(statement)


@pytest.mark.parametrize(
    "arguments",
    [
        ["recommend", "LAMP"],
        ["recommend", "LAMP", "--where", "shop = 'north'"],
        ["recommend", "--for", "carts.txt", "--layout", "baskets"],
        ["explain", "--antecedent", "LAMP", "--consequent", "P"],
    ],
)
def test_command_lists_the_items_of_a_shared_label(index, cli, saved, arguments):
    saved("S\nLAMP\n", "carts.txt")
    outcome = cli(*arguments, "--db", index.path)
    assert (outcome.code, outcome.out) == (2, "")
    assert SHARED_LABEL_ERROR in outcome.err


@pytest.mark.parametrize("term", ["extras", "aisle=extras"])
def test_recommend_lists_the_items_of_a_category(index, term):
    with assert_usage_error(f'"{term}" {CATEGORY_ITEMS}'):
        index.recommend(term)


def test_index_without_baskets_lists_the_items_of_a_shared_label():
    with (
        paras_db.ingest(ORDER_LINES, ":memory:", min_support=0.01, **READ_OPTIONS) as index,
        assert_usage_error(SHARED_LABEL_ERROR),
    ):
        index.recommend("LAMP")


def test_error_lists_ten_items_and_counts_the_rest():
    lines = pa.table({"id": range(12), "item": list("abcdefghijkl"), "label": ["X"] * 12})
    with (
        paras_db.ingest(lines, ":memory:", min_support=0, **READ_OPTIONS) as index,
        assert_usage_error('"j" (1 basket) and 2 more.'),
    ):
        index.recommend("X")


@pytest.mark.parametrize(("name", "expected"), [("L1", ("B", 15, 20)), ("l1", ("P", 5, 5))])
def test_each_listed_name_gets_its_own_recommendation(index, name, expected):
    (row,) = index.recommend(name).to_pylist()
    assert (row["item"], row["support_count"], row["antecedent_count"]) == expected


def test_value_of_two_categories_matches_its_one_item_once(index):
    assert index.recommend("seats") == index.recommend("S")
    assert index.explain(antecedent="seats", consequent="P")["support_count"].to_pylist() == [30]


def test_recommend_many_accepts_a_unique_label(index):
    assert index.recommend_many([["BULB"]])["item"].to_pylist() == ["L1"]


def test_recommend_many_ignores_a_new_item_with_the_name_of_a_category(index):
    assert index.recommend_many([["B", "extras"]])["item"].to_pylist() == ["L1"]


def test_rule_by_counts_an_item_once_for_its_name_and_its_label(index):
    (row,) = index.sql("FROM rule_by(['B', 'BULB'], 'L1', 'shop')").to_pylist()
    assert (row["support_count"], row["revenue"]) == (15, 30)


def test_item_filter_matches_any_item_of_a_shared_label(index):
    with pytest.warns(paras_db.DerivedWarning):
        rules = index.rules(0.01, 0, antecedent="LAMP").to_pylist()
    counts = {(*rule["antecedent"], *rule["consequent"]): rule["support_count"] for rule in rules}
    assert counts == {("L1", "B"): 15, ("l1", "P"): 5}


@pytest.mark.parametrize("support", [0.3, 1])
@pytest.mark.parametrize(
    "call",
    [
        "find_rules({s}, 1, {filter})",
        "find_rules({s}, 1, {filter}) WHERE lift > 1",
        "find_rules({s}, 1, {filter}, max_antecedent := 1, sound := 0.05)",
        "find_rules({s}, 1, {filter}, non_redundant := true, top := 3)",
        "findings(s := {s}, c := 1, {filter})",
        "diff({s}, 1, {s}, 0.99, {filter})",
        "q2({s}, 1, {filter})",
        "rule_counts([{s}], [1], {filter})",
        "frequent_itemsets({s}, {filter})",
        "bought_together(s := {s}, {filter})",
    ],
)
def test_unknown_item_is_an_error_at_a_setting_without_rules(index, call, support):
    with assert_usage_error('No item matches "zzz"'):
        index.sql("FROM " + call.format(s=support, filter="item_any := 'zzz'"))
