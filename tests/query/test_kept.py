"""Queries on kept baskets, against a separate ingest or brute force. The orders are generated."""

from collections import Counter
from datetime import date
from fractions import Fraction
from math import comb

import pytest
from assertions import assert_raises_code
from oracle import (
    AISLES,
    ORDER_COLUMNS,
    Oracle,
    build_order_lines,
    collect_row_keys,
    collect_rule_keys,
    get_row_key,
)
from scipy.stats import fisher_exact
from storage_tools import read_public_tables

import paras_db

SLICES = {
    "shop = 'N'": lambda order: order.shop == "N",
    "date >= '2024-01-20' -- late": lambda order: order.day >= date(2024, 1, 20),
    "list_contains(items, 'a') OR amount > 12": lambda order: (
        "a" in order.amounts or round(sum(order.amounts.values()), 2) > 12
    ),
    "basket_id IN (SELECT basket_id FROM baskets WHERE shop = 'S')": lambda order: (
        order.shop == "S"
    ),
}


def ingest_orders(orders, **options):
    """Return an in-memory index of `orders`."""
    return paras_db.ingest(build_order_lines(orders), ":memory:", **ORDER_COLUMNS, **options)


def replace_items_with_aisles(orders):
    """Return the set of aisles of each order."""
    return [{AISLES[item] for item in order.amounts if item in AISLES} for order in orders]


def sum_revenue(orders, items):
    """Return the total amount of `items` in the orders that contain all of them."""
    return sum(
        order.amounts[item] for order in orders if items <= order.amounts.keys() for item in items
    )


@pytest.mark.parametrize("where", SLICES)
@pytest.mark.slow
def test_slice_equals_a_separate_ingest(kept, where):
    index, orders = kept
    selected_orders = list(filter(SLICES[where], orders))
    inherited = {"min_support": index.info.min_support}
    with index.slice(where) as sliced, ingest_orders(selected_orders, **inherited) as expected:
        assert read_public_tables(sliced) == read_public_tables(expected)
        assert sliced.sql("FROM baskets") == expected.sql("FROM baskets")


@pytest.mark.slow
@pytest.mark.parametrize("where", SLICES)
def test_queries_with_where_equal_those_on_a_separate_ingest(kept, where):
    index, orders = kept
    with ingest_orders(list(filter(SLICES[where], orders))) as expected:
        for query in ("rules", "region", "neighbors", "dominators"):
            sort = {"sort": "lift"} if query == "rules" else {}
            actual = getattr(index, query)("2/N", 0.4, where=where, **sort).to_pylist()
            assert sorted(actual, key=str) == sorted(
                getattr(expected, query)("2/N", 0.4, **sort).to_pylist(), key=str
            )
        assert index.suggest(9, where=where) == expected.suggest(9)


def test_level_replaces_items_with_their_categories(kept):
    index, orders = kept
    baskets = replace_items_with_aisles(orders)
    with (
        index.slice(level="aisle") as level,
        paras_db.ingest(baskets, ":memory:", min_support=index.info.min_support) as expected,
    ):
        rules = level.sql("SELECT * EXCLUDE (revenue) FROM rules ORDER BY rule_id")
        assert rules == expected.sql("FROM rules ORDER BY rule_id")


def test_level_revenue_sums_the_items_of_each_category(kept):
    index, orders = kept
    baskets = replace_items_with_aisles(orders)
    with pytest.warns(paras_db.DerivedWarning, match="Left out 1 item with no aisle"):
        rules = index.rules(0, 0, level="AISLE").to_pylist()
    for rule in rules:
        aisles = {*rule["antecedent"], *rule["consequent"]}
        matching_orders = [
            order for order, basket in zip(orders, baskets, strict=True) if aisles <= basket
        ]
        amounts = [
            amount
            for order in matching_orders
            for item, amount in order.amounts.items()
            if AISLES.get(item) in aisles
        ]
        assert rule["revenue"] == pytest.approx(sum(amounts))


def test_setting_below_the_floor_is_mined_with_a_warning(kept):
    index, orders = kept
    oracle = Oracle([order.amounts for order in orders])
    with pytest.warns(paras_db.DerivedWarning, match="mined from its baskets") as warnings:
        actual = index.rules(0.05, 0.5, non_redundant=True)
    assert warnings[0].filename == __file__
    assert collect_row_keys(actual) == collect_rule_keys(
        oracle.q1(Fraction(1, 20), Fraction(1, 2), non_redundant=True)
    )


def test_sql_rejects_a_setting_below_the_floor(kept):
    index, _ = kept
    with assert_raises_code(paras_db.UsageError, "query_failed") as error_info:
        index.sql("FROM q1(0.05, 0.5)")
    assert "floor of 0.3" in error_info.value.fields["reason"]


def test_as_sql_below_the_floor_suggests_an_ingest_that_keeps_baskets(kept):
    index, _ = kept
    with assert_raises_code(paras_db.BelowFloorError, "below_floor", axis="support") as error_info:
        index.as_sql.rules(0.05, 0.5)
    assert "--keep-baskets --min-support 0.05" in error_info.value.message


def test_as_sql_rejects_where(kept):
    index, _ = kept
    with assert_raises_code(paras_db.UsageError, "mining_in_sql"):
        index.as_sql.rules(0.5, 0.5, where="true")


def test_revenue_and_labels_are_the_same_in_python_and_sql(kept):
    index, orders = kept
    rules = index.rules(0.3, 0, sort="revenue")
    assert len(rules) and rules == index.sql(index.as_sql.rules(0.3, 0, sort="revenue"))
    for rule in rules.to_pylist():
        items = {*rule["antecedent"], *rule["consequent"]}
        assert rule["revenue"] == pytest.approx(sum_revenue(orders, items))
        assert rule["antecedent_labels"] == [item.upper() * 2 for item in rule["antecedent"]]
    revenues = rules["revenue"].to_pylist()
    assert revenues == sorted(revenues, reverse=True)
    median = revenues[len(revenues) // 2]
    assert index.count(0.3, 0, min_revenue=median) == sum(revenue >= median for revenue in revenues)


def test_filters_take_labels_categories_and_rare_items(kept):
    index, _ = kept
    by_name = index.rules(0.3, 0, antecedent_any=["a", "b"], item_none="f", sort="lift")
    for filters in (
        {"antecedent": "aisle=x"},
        {"antecedent": "x"},
        {"antecedent_any": ["AA", "b"]},
    ):
        assert index.rules(0.3, 0, **filters, item_none="FF", sort="lift") == by_name
    assert index.count(0.3, 0, item="a*a", patterns=True) == index.count(0.3, 0, item="a")
    assert index.count(0.1, 0, where="NOT list_contains(items, 'b')", item="BB") == 0


def test_unknown_item_error_suggests_a_label(kept):
    index, _ = kept
    with assert_raises_code(paras_db.UsageError, "query_failed") as error_info:
        index.rules(0.3, 0, item="AAA")
    assert '"AA"' in error_info.value.fields["reason"]


@pytest.mark.parametrize(
    ("where", "versus", "predicate"),
    [
        ("shop = 'N'", None, lambda order: order.shop == "N"),
        ("list_contains(items, 'b')", None, lambda order: "b" in order.amounts),
        ("shop = 'S'", "true", lambda order: order.shop == "S"),
    ],
)
def test_compare_counts_every_rule_in_both_slices(kept, where, versus, predicate):
    index, orders = kept
    slices = [
        [order.amounts for order in orders if predicate(order)],
        [order.amounts for order in orders if versus or not predicate(order)],
    ]
    oracles = [Oracle(baskets, Fraction(1, 5), Fraction(3, 5)) for baskets in slices]
    rows = index.compare(0.2, 0.6, where=where, versus=versus).to_pylist()
    assert collect_row_keys(rows) == collect_rule_keys(oracles[0].rules) | collect_rule_keys(
        oracles[1].rules
    )
    item_count = len(
        {
            item
            for baskets in slices
            for item, count in Counter(item for basket in baskets for item in basket).items()
            if 5 * count >= len(baskets)
        }
    )
    for row in rows:
        antecedent, consequent = get_row_key(row)
        table = [
            [
                oracle.counts[antecedent | consequent],
                oracle.counts[antecedent] - oracle.counts[antecedent | consequent],
            ]
            for oracle in oracles
        ]
        for suffix, oracle in zip("ab", oracles, strict=True):
            support_count, antecedent_count = (
                oracle.counts[antecedent | consequent],
                oracle.counts[antecedent],
            )
            assert (row[f"support_count_{suffix}"], row[f"antecedent_count_{suffix}"]) == (
                support_count,
                antecedent_count,
            )
            lift_denominator = antecedent_count * oracle.counts[consequent]
            assert row[f"lift_{suffix}"] == (
                support_count * oracle.basket_count / lift_denominator if lift_denominator else None
            )
        assert row["p_value"] == pytest.approx(fisher_exact(table).pvalue)
        size = len(antecedent | consequent)
        rules_per_itemset = size if len(consequent) == 1 else 2**size - 2
        correction = 2 ** (size - 1) * rules_per_itemset * comb(item_count, size)
        assert row["adjusted_p_value"] == pytest.approx(min(row["p_value"] * correction, 1))
        if not all(
            oracle.counts[frozenset([item])]
            for oracle in oracles
            for item in antecedent | consequent
        ):
            assert row["change"] == "not_sold"
        elif row["adjusted_p_value"] <= 0.05:
            direction = "stronger" if row["confidence_a"] > row["confidence_b"] else "weaker"
            assert row["change"] in (direction, "base_rate")
        else:
            assert row["change"] == "same"


@pytest.mark.parametrize(
    ("by", "get_group"),
    [
        ("shop", lambda order: order.shop),
        ("month", lambda order: f"{order.day:%Y-%m}"),
        ("week", lambda order: str(date.fromisocalendar(*order.day.isocalendar()[:2], 1))),
    ],
)
def test_explain_breaks_a_rule_down_by_segment_or_period(kept, by, get_group):
    index, orders = kept
    antecedent, consequent, *_ = max((order.amounts for order in orders), key=len)
    rows = index.explain(
        antecedent=antecedent.upper() * 2, consequent=consequent, by=by
    ).to_pylist()
    assert {row["slice"]: row["baskets"] for row in rows} == Counter(map(get_group, orders))
    for row in rows:
        group_orders = [order for order in orders if get_group(order) == row["slice"]]
        assert row["antecedent_count"] == sum(antecedent in order.amounts for order in group_orders)
        assert row["support_count"] == sum(
            {antecedent, consequent} <= order.amounts.keys() for order in group_orders
        )
        assert row["revenue"] == pytest.approx(sum_revenue(group_orders, {antecedent, consequent}))


def test_rule_below_the_floor_is_explained_from_kept_baskets(kept):
    index, orders = kept
    *antecedent, consequent = max((order.amounts for order in orders), key=len)
    matching_orders = [
        order for order in orders if {*antecedent, consequent} <= order.amounts.keys()
    ]
    (rule,) = index.explain(antecedent=antecedent, consequent=consequent).to_pylist()
    assert (rule["support_count"], rule["rule_id"] is None) == (
        len(matching_orders),
        len(matching_orders) < 0.3 * len(orders),
    )
    latest = sorted(matching_orders, key=lambda order: order.day)[::-1][:2]
    actual = index.explain(antecedent=antecedent, consequent=consequent, baskets=2)
    assert actual["basket_id"].to_pylist() == [order.id for order in latest]


@pytest.mark.parametrize(
    ("where", "code"),
    [
        ("shop = N", "invalid_predicate"),
        ("shop = ", "invalid_predicate"),
        ("", "empty_predicate"),
        ("true; DROP VIEW rules", "invalid_predicate"),
        ("date > 'soon'", "invalid_predicate"),
        ("count(*) > 1", "invalid_predicate"),
        ("shop IN (FROM read_text('pyproject.toml') SELECT content)", "external_access_denied"),
    ],
)
def test_invalid_predicate_raises_a_one_line_error(kept, where, code):
    index, _ = kept
    with assert_raises_code(paras_db.UsageError, code) as error_info:
        index.rules(0.5, 0.5, where=where)
    assert "\n" not in error_info.value.message


def test_unknown_column_error_lists_the_columns(kept):
    index, _ = kept
    columns = "basket_id, items, date, amount, shop"
    with assert_raises_code(paras_db.UsageError, "invalid_predicate", columns=columns):
        index.rules(0.5, 0.5, where="shop = N")


def test_predicate_syntax_error_gives_the_reason(kept):
    index, _ = kept
    with assert_raises_code(paras_db.UsageError, "invalid_predicate") as error_info:
        index.rules(0.5, 0.5, where="shop = ")
    assert "syntax error" in error_info.value.fields["reason"]


def test_empty_selection_error_lists_the_segment_values(kept):
    index, _ = kept
    with assert_raises_code(paras_db.DataError, "empty_selection") as error_info:
        index.rules(0.5, 0.5, where="shop = 'n'")
    available_values = error_info.value.fields["available_values"]
    assert "'N'" in available_values
    assert "'S'" in available_values
    assert "\n" not in error_info.value.message


@pytest.mark.parametrize(
    "run_query",
    [
        lambda index: index.rules(0.5, 0.5, where="true"),
        lambda index: index.itemsets(0.5, level="aisle"),
        lambda index: index.compare(0.5, 0.5, where="true"),
        lambda index: index.substitutes(),
        lambda index: index.explain(1, by="month"),
        lambda index: index.slice("true"),
    ],
)
def test_query_without_kept_baskets_names_the_required_option(paper, run_query):
    with assert_raises_code(paras_db.UsageError, "baskets_not_kept") as error_info:
        run_query(paper)
    assert "keep_baskets" in error_info.value.option_names


@pytest.mark.slow
def test_online_retail_slices_have_the_reference_counts(real_data, tmp_path):
    columns = {
        "id": "InvoiceNo",
        "item": "StockCode",
        "label": "Description",
        "date": "InvoiceDate",
    }
    columns |= {"quantity": "Quantity", "price": "UnitPrice", "segment": "Country"}
    source = real_data / "online_retail.csv.xz"
    with paras_db.ingest(source, tmp_path / "a.duckdb", min_support=0.01, **columns) as index:
        for where, support, counts in [
            (None, "1%", (768, 542, 825)),
            ("Country = 'France'", "3%", (3, 2, 1309)),
            ("date < '2011-06-01'", "2%", (380, 240, 59)),
        ]:
            (rule,) = index.explain(
                antecedent=[22697, 22699], consequent=22698, where=where
            ).to_pylist()
            rules = index.count(support, 0.5, where=where)
            assert (rule["antecedent_count"], rule["support_count"], rules) == counts
            assert where or rule["revenue"] == 41_880.69
        assert index.sql("SELECT label FROM items WHERE item = '22197'").to_pylist() == [
            {"label": "POPCORN HOLDER"}
        ]


@pytest.mark.slow
def test_groceries_levels_have_the_reference_counts(real_data):
    read_options = {
        "catalog": real_data / "groceries_categories.csv",
        "category": ["group", "department"],
    }
    with paras_db.ingest(
        real_data / "groceries.csv", ":memory:", min_support=0.1, **read_options
    ) as index:
        assert index.count(0.01, 0.5, level="group", max_consequent=1) == 533
        assert index.count(0.01, 0.5, level="department", max_consequent=1) == 493
        assert index.substitutes("group").num_rows == 0
        assert index.substitutes()["item_a"].to_pylist() == ["UHT-milk", "liquor", "canned beer"]
