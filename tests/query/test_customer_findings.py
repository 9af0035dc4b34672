"""The customer test of findings and substitutes, in each kind of index. All data is generated."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from null_data import generate_skewed_baskets

import paras_db
from paras_db.index import get_session
from paras_db.output.customers import format_customer_sentence
from paras_db.query.builder import QueryBuilder
from paras_db.query.item_pairs import RuleSelection, find_strongest_links

pytestmark = pytest.mark.filterwarnings("ignore::paras_db.errors.DerivedWarning")

COLUMNS = {"id": "id", "item": "item", "amount": "amount", "segment": "shop", "category": "kind"}
HABIT = {"antecedent": "kale", "consequent": "tofu"}
SHARED_RULE = {"antecedent": "gin", "consequent": "tonic"}


@pytest.fixture(scope="module")
def lines():
    """Many customers buy gin with tonic, and `hotel` spends the most on them.

    Two households buy kale with tofu, and never milk. Nobody buys both tea and coffee.
    """
    rng, rows = random.Random(0), []
    for number in range(1500):
        customer = rng.choice([None, *(f"c{index}" for index in range(9))]) and f"c{number % 150}"
        items = {f"other{index}" for index in rng.sample(range(12), rng.randint(1, 5))}
        items |= rng.choice([{"tea"}, {"coffee"}, set()])
        items |= rng.choices([{"gin", "tonic"}, {"gin"}, {"tonic"}, set()], [4, 1, 1, 24])[0]
        if number % 15 == 0:
            customer, items = rng.choice(["vegan1", "vegan2"]), items | {"kale", "tofu"}
        elif rng.random() < 0.5:
            items.add("milk")
        if number == 1:
            customer, items = "hotel", {"gin", "tonic"}
        order = {"id": number, "customer": customer, "shop": rng.choice(["north", "south"])}
        amount = 2000.0 if customer == "hotel" else 2.0
        rows += [order | {"item": i, "kind": i.upper(), "amount": amount} for i in sorted(items)]
    return pa.Table.from_pylist(rows)


@pytest.fixture(scope="module")
def index(lines, tmp_path_factory):
    with ingest_lines(lines, tmp_path_factory.mktemp("customers") / "a.duckdb") as index:
        yield index


def ingest_lines(lines, path=":memory:", **options):
    defaults = {"customer": "customer", "min_support": 0.03}
    return paras_db.ingest(lines, path, **COLUMNS, **defaults | options)


def list_itemsets(rules):
    return [sorted(row["antecedent"] + row["consequent"]) for row in rules.to_pylist()]


def count_naively(lines, items, shop=None):
    """Return the three customer columns of the rule with `items`."""
    orders = lines.group_by(["id", "customer", "shop"]).aggregate(
        [("item", "list"), ("amount", "max")]
    )
    basket_counts, revenues = Counter(), Counter()
    for order in orders.to_pylist():
        if set(order["item_list"]) >= set(items) and shop in (None, order["shop"]):
            basket_counts[order["customer"] or order["id"]] += 1
            revenues[order["customer"] or order["id"]] += order["amount_max"]
    squares = sum(count**2 for count in basket_counts.values())
    return {
        "customer_count": len(basket_counts),
        "effective_customer_count": pytest.approx(basket_counts.total() ** 2 / squares),
        "top_customer_share": pytest.approx(max(revenues.values()) / revenues.total()),
    }


def assert_only_finding_is_the_shared_rule(findings, lines, shop=None):
    (finding,) = findings.to_pylist()
    items = sorted(item.lower() for item in finding["antecedent"] + finding["consequent"])
    assert items == ["gin", "tonic"]
    expected = count_naively(lines, items, shop)
    assert {name: finding[name] for name in expected} == expected


@pytest.mark.slow
def test_habit_is_a_finding_and_a_substitute_without_customers(lines):
    with ingest_lines(lines, customer=None) as index:
        findings, substitutes = index.findings(), index.substitutes()
    assert sorted(list_itemsets(findings)) == [["gin", "tonic"], ["kale", "tofu"]]
    assert findings["customer_count"].null_count == 2
    assert "kale" in substitutes["item_a"].to_pylist()


def test_habit_is_not_a_finding(index, lines):
    assert_only_finding_is_the_shared_rule(index.findings(), lines)


@pytest.mark.slow
@pytest.mark.parametrize("scope", [{"non_redundant": True}, {"target": ["tonic", "tofu"]}])
def test_each_scope_tests_customers(lines, scope):
    with ingest_lines(lines, **scope) as index:
        assert_only_finding_is_the_shared_rule(index.findings(), lines)


@pytest.mark.slow
def test_level_of_a_slice_counts_its_own_customers(index, lines):
    findings = index.findings(0.03, where="shop = 'north'", level="kind")
    assert_only_finding_is_the_shared_rule(findings, lines, shop="north")


@pytest.mark.slow
def test_slice_of_few_customers_is_exempt(index):
    where = "customer IN ('vegan1', 'c1', 'c2', 'c3', 'c4')"
    (finding,) = index.findings(where=where, **HABIT).to_pylist()
    assert finding["customer_count"] == 1
    assert (
        format_customer_sentence(finding, index.info) == "One customer placed all of these orders."
    )


@pytest.mark.slow
def test_copy_without_baskets_has_the_counts_and_no_customer(index, lines, tmp_path):
    path = tmp_path / "copy.duckdb"
    with paras_db.ingest(index.path, path) as copy:
        assert_only_finding_is_the_shared_rule(copy.findings(), lines)
        assert copy.explain(**HABIT)["explained_by"].to_pylist() == ["customer"]
    assert b"vegan" not in path.read_bytes()


@pytest.mark.slow
def test_compare_starts_from_the_findings_that_pass(index):
    assert list_itemsets(index.compare(where="shop = 'north'")) == [["gin", "tonic"]]


@pytest.mark.slow
@pytest.mark.parametrize(("buyer_count", "replicated_count"), [(2, 0), (30, 1)])
def test_finding_holds_only_with_enough_held_out_customers(
    index, lines, buyer_count, replicated_count
):
    rows = lines.to_pylist()
    gin_orders = {row["id"] for row in rows if row["item"] == "gin"}
    for row in rows:
        if row["id"] in gin_orders:
            row["customer"] = f"buyer{row['id'] % buyer_count}"
        row["id"] += 10_000
    held_out = pa.Table.from_pylist(rows)
    with ingest_lines(pa.concat_tables([lines, held_out])) as combined:
        results = [index.evaluate(held_out), combined.evaluate(where="basket_id::INT >= 10000")]
    for result in results:
        assert result.select(["findings", "findings_held"]).to_pylist() == [
            {"findings": 1, "findings_held": replicated_count}
        ]


def test_network_does_not_link_the_habit(index):
    selection = RuleSelection.from_options(QueryBuilder(get_session(index)))
    assert [sorted(pair) for pair in find_strongest_links(selection)] == [["gin", "tonic"]]


def test_explain_names_the_customers_as_the_cause(index, lines):
    (row,) = index.explain(**HABIT).to_pylist()
    assert (row["passes_tests"], row["explained_by"]) == (False, "customer")
    assert "It has 2.0 effective customers, and a finding needs 3." in row["verdict"]
    expected = count_naively(lines, ["kale", "tofu"])
    assert {name: row[name] for name in expected} == expected


def test_verdict_and_finding_have_the_same_customer_sentence(index):
    (row,) = index.explain(**SHARED_RULE).to_pylist()
    sentence = format_customer_sentence(row, index.info)
    assert f"accounts for {row['top_customer_share']:.0%} of the revenue" in sentence
    assert row["verdict"].endswith(sentence)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("antecedent", "consequent"),
    [(["gin"], ["tea"]), (["gin"], ["tea", "tonic"]), (["kale", "gin"], ["other1"])],
)
def test_explain_counts_the_customers_of_a_rule_without_stored_tests(
    index, lines, antecedent, consequent
):
    (row,) = index.explain(antecedent=antecedent, consequent=consequent).to_pylist()
    expected = count_naively(lines, antecedent + consequent)
    assert {name: row[name] for name in expected} == expected
    assert row["verdict"].endswith(format_customer_sentence(row, index.info))


def test_item_of_two_households_is_no_substitute(index, lines):
    (row,) = index.substitutes().to_pylist()
    assert (row["item_a"], row["item_b"]) == ("coffee", "tea")
    assert [row["customer_count_a"], row["customer_count_b"]] == [
        count_naively(lines, [item])["customer_count"] for item in ("coffee", "tea")
    ]


def generate_habit_lines(seed):
    """Return independent items, and 10 households that add two rare items to most baskets."""
    lines, rng = generate_skewed_baskets(seed), np.random.default_rng(seed)
    customers = rng.integers(100, size=3000)
    ids, items = [lines["id"].to_numpy()], [lines["item"].to_numpy()]
    for customer, pair in enumerate(rng.permutation(np.arange(50, 100))[:20].reshape(10, 2)):
        habit_ids = np.flatnonzero((customers == customer) & (rng.random(3000) < 0.8))
        ids += [habit_ids, habit_ids]
        items += [np.full(len(habit_ids), f"item{item}") for item in pair]
    all_ids = np.concatenate(ids)
    return pa.table({"id": all_ids, "item": np.concatenate(items), "customer": customers[all_ids]})


@pytest.mark.slow
def test_at_most_one_of_twenty_datasets_with_habits_has_a_finding():
    statement = """SELECT has_enough_customers FROM _paras_store.sound_rules
        WHERE p_value <= 0.05 * unit_bound"""
    options = {"id": "id", "item": "item", "customer": "customer", "max_length": 2}
    failure_count = 0
    for seed in range(20):
        with paras_db.ingest(generate_habit_lines(seed), ":memory:", **options) as index:
            is_passing = index.sql(statement).column(0).to_pylist()
        assert is_passing, "The habits must pass the other tests."
        failure_count += any(is_passing)
    assert failure_count <= 1
