"""`findings` against brute force. All baskets but Groceries are generated."""

import random
from datetime import date, timedelta
from functools import cache

import pyarrow as pa
import pytest
from assertions import assert_raises_code
from findings_oracle import list_passing_rules, select_disjoint_rules
from oracle import ORDER_COLUMNS, Order, get_row_key

import paras_db

pytestmark = pytest.mark.filterwarnings("ignore::paras_db.errors.DerivedWarning")

FLOOR = 0.02
NAMES = "abcdefghijkl"
AISLES = {name: name.upper() for name in NAMES} | {"b": "A", "e": "C"}
PRICES = {name: 1 + position**2 for position, name in enumerate(NAMES)}
SCOPES = {"full": {}, "non_redundant": {"non_redundant": True}, "target": {"target": list("beh")}}
FILTERS = {
    "none": ({}, lambda rule: True),
    "strict": ({"sound": 1e-12}, lambda rule: True),
    "long": ({"min_antecedent": 2, "sound": 1}, lambda rule: len(rule.antecedent) > 1),
    "item": ({"item": "a"}, lambda rule: "a" in rule.items),
    "thresholds": (
        {"item_none": "b", "min_confidence": 0.6, "min_support": 0.05},
        lambda rule: "b" not in rule.items and rule.confidence >= 0.6 and rule.count >= 45,
    ),
    "cross_category": (
        {"cross_category": "aisle"},
        lambda rule: len({AISLES[item] for item in rule.items}) == len(rule.items),
    ),
}


def generate_confounded_orders():
    """Plant rules of two and three items, and a pair each that only the month or shop explains."""
    rng, orders = random.Random(0), []
    planted_rules = [("a", "b", 0.9), ("a", "h", 0.6), ("cd", "e", 0.95), ("f", "g", 0.7)]
    for number in range(900):
        day, shop = date(2024, 1, 1) + timedelta(rng.randrange(120)), rng.choice("NS")
        probabilities = dict.fromkeys(NAMES, rng.choice([0.12, 0.2])) | {"c": 0.35, "d": 0.35}
        probabilities |= dict.fromkeys("ij", 0.7 if day.month == 1 else 0.01)
        probabilities |= dict.fromkeys("kl", 0.6 if shop == "N" else 0.01)
        items = {name for name in NAMES if rng.random() < probabilities[name]} or {"c"}
        for antecedent, consequent, probability in planted_rules:
            if items >= set(antecedent) and rng.random() < probability:
                items.add(consequent)
        orders.append(Order(number, day, shop, {item: PRICES[item] for item in items}))
    return orders


ORDERS = generate_confounded_orders()


@cache
def compute_passing_rules(alpha=0.05, shop=None, by_aisle=False):
    orders = [order for order in ORDERS if shop in (None, order.shop)]
    baskets = [{AISLES[item] if by_aisle else item for item in o.amounts} for o in orders]
    attributes = [[order.day.month for order in orders], [order.shop for order in orders]]
    return list_passing_rules(baskets, FLOOR, attributes, alpha, max_length=3)


@pytest.fixture(scope="module")
def get_index():
    lines = pa.Table.from_pylist(
        [
            {"id": order.id, "item": item, "day": order.day, "shop": order.shop, "amount": amount}
            | {"aisle": AISLES[item]}
            for order in ORDERS
            for item, amount in order.amounts.items()
        ]
    )
    columns = {key: value for key, value in ORDER_COLUMNS.items() if key != "label"}
    indexes = {}

    def get_index(scope="full"):
        if scope not in indexes:
            limits = {"min_support": FLOOR, "max_length": None if scope == "non_redundant" else 3}
            indexes[scope] = paras_db.ingest(
                lines, ":memory:", **limits, **columns, **SCOPES[scope]
            )
        return indexes[scope]

    yield get_index
    for index in indexes.values():
        index.close()


def assert_findings(table, expected_rules):
    rows = table.to_pylist()
    assert [get_row_key(row) for row in rows] == [rule.key for rule in expected_rules] != []
    for row, rule in zip(rows, expected_rules, strict=True):
        assert row["expected_count"] == pytest.approx(rule.expected_count)
        assert row["excess"] == pytest.approx(rule.excess)
        assert row["adjusted_lift"] == pytest.approx(rule.count / rule.expected_count)
        assert row["p_value"] == pytest.approx(rule.p_value, rel=1e-6, abs=0)


def get_excess(rule):
    return rule.excess


def get_excess_revenue(rule):
    return rule.excess * sum(PRICES[item] for item in rule.items)


@pytest.mark.slow
@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("filter_name", FILTERS)
def test_findings_are_disjoint_passing_rules_by_excess(get_index, scope, filter_name):
    options, predicate = FILTERS[filter_name]
    targets = set(SCOPES[scope].get("target", ()))
    rules = [
        rule
        for rule in compute_passing_rules(options.get("sound", 0.05))
        if predicate(rule) and (not targets or rule.items & targets == rule.consequent)
    ]
    expected = select_disjoint_rules(rules, get_excess, targets | set(options.get("item", "")))
    assert_findings(get_index(scope).findings(**options), expected)


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["full", "non_redundant"])
def test_revenue_order_ranks_by_excess_revenue(get_index, scope):
    expected = select_disjoint_rules(compute_passing_rules(), get_excess_revenue)
    assert expected != select_disjoint_rules(compute_passing_rules(), get_excess)
    table = get_index(scope).findings(sort="revenue")
    assert_findings(table, expected)
    revenues = [get_excess_revenue(rule) for rule in expected]
    assert table["excess_revenue"].to_pylist() == pytest.approx(revenues)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("selection", "oracle_options"),
    [({"where": "shop = 'N'"}, {"shop": "N"}), ({"level": "aisle"}, {"by_aisle": True})],
)
def test_selection_is_tested_on_its_own_baskets(get_index, selection, oracle_options):
    expected = select_disjoint_rules(compute_passing_rules(**oracle_options), get_excess)
    assert_findings(get_index().findings(FLOOR, **selection), expected)


def test_limit_and_sql_text_select_the_same_findings(get_index):
    index = get_index()
    rows = index.findings(cross_category="aisle").to_pylist()
    assert index.findings(cross_category="aisle", limit=1).to_pylist() == rows[:1] != rows
    assert index.sql(index.as_sql.findings(cross_category="aisle")).to_pylist() == rows


@pytest.mark.parametrize("pair", ["ij", "kl"])
def test_sound_pair_that_a_month_or_shop_explains_is_no_finding(get_index, pair):
    index = get_index()
    assert index.count(FLOOR, 0, sound=0.05, item=list(pair), max_antecedent=1, max_consequent=1)
    assert not index.findings(item=list(pair))


@pytest.mark.slow
def test_network_links_only_pairs_that_pass(get_index):
    pytest.importorskip("paras_db.output.charts", reason="install paras-db[explore]")
    links = get_index().plot(kind="network").spec["datasets"]["links"]
    linked_pairs = {frozenset(link["rule"]) & set(NAMES) for link in links}
    assert linked_pairs == {rule.items for rule in compute_passing_rules() if len(rule.items) == 2}


def test_unknown_cross_category_lists_the_categories(get_index):
    with pytest.raises(paras_db.UsageError, match="aisle"):
        get_index().findings(cross_category="brand")


@pytest.mark.slow
def test_cross_category_conflicts_with_a_level(get_index):
    with assert_raises_code(paras_db.UsageError, "conflicting_options"):
        get_index().findings(cross_category="aisle", level="aisle")


def test_shop_findings_match_the_generated_associations(shop):
    first, *_, last = rows = shop.findings(related=2).to_pylist()
    assert (len(rows), first["antecedent"], first["consequent"]) == (
        11,
        ["tomato sauce"],
        ["pasta"],
    )
    assert last["related"] == ["sausages", "charcoal"]


def test_shop_keeps_only_the_bundle_that_size_does_not_explain(shop):
    keys = [get_row_key(row) for row in shop.findings(min_antecedent=2).to_pylist()]
    assert keys == [({"eggs", "sugar"}, {"flour"})]
    assert shop.count(0.01, 0, sound=0.05, antecedent=["butter", "milk"], consequent="bread")


@pytest.mark.slow
def test_groceries_has_14_findings_from_10_baskets(real_data):
    with paras_db.ingest(real_data / "groceries.csv", ":memory:", min_support="10/N") as index:
        assert len(index.findings()) == 14
