"""`group_by="customer"` against baskets that are merged naively. All data is generated."""

import csv
import json
import random
import re
import shlex
from collections import Counter, defaultdict
from itertools import combinations

import pytest
from assertions import assert_raises_code

import paras_db

pytestmark = pytest.mark.filterwarnings("ignore::paras_db.DerivedWarning")

AISLES = {"tea": "drinks", "milk": "drinks", "jam": "food", "ham": "food", "pen": "office"}
AISLES |= {"ink": "supplies"}
COLUMNS = {"id": "order", "item": "item", "amount": "amount", "date": "date"}
COLUMNS |= {"segment": "store", "category": "aisle"}
MARCH = "date >= '2024-03-01'"


def generate_lines():
    """A third of 150 customers buy a pen and ink, in different orders. 20 orders are anonymous."""
    rng = random.Random(0)
    groceries = ["tea", "milk", "jam", "ham"]
    orders = [("", rng.choice("ab"), rng.sample(groceries, 2)) for _ in range(20)]
    for customer in range(150):
        baskets = [rng.sample(groceries, rng.randint(1, 2)) for _ in range(rng.randint(1, 3))]
        baskets += [["pen"], ["ink"]] if customer % 3 == 0 else []
        stores = rng.choice(["a", "b", "ab"])
        orders += [(str(customer), rng.choice(stores), items) for items in baskets]
    rng.shuffle(orders)
    return [
        {
            "order": order,
            "buyer": customer,
            "store": store,
            "date": f"2024-0{1 + order % 4}-15",
            "item": item,
            "aisle": AISLES[item],
            "amount": rng.randint(1, 9),
        }
        for order, (customer, store, items) in enumerate(orders)
        for item in items
    ]


LINES = generate_lines()


def merge_lines(lines, item_column="item"):
    """Return the amount of each item, for each customer and each anonymous order."""
    baskets = defaultdict(Counter)
    for line in lines:
        baskets[line["buyer"] or ("anonymous", line["order"])][line[item_column]] += line["amount"]
    return list(baskets.values())


def count_rules(baskets):
    """Return the support count, the antecedent count and the revenue of every rule."""
    items = sorted({item for basket in baskets for item in basket})
    rules = {}
    for size in range(2, len(items) + 1):
        for itemset in combinations(items, size):
            matches = [basket for basket in baskets if set(itemset) <= set(basket)]
            revenue = sum(basket[item] for basket in matches for item in itemset)
            for antecedent_size in range(1, size if matches else 0):
                for antecedent in combinations(itemset, antecedent_size):
                    consequent = tuple(item for item in itemset if item not in antecedent)
                    antecedent_count = sum(set(antecedent) <= set(basket) for basket in baskets)
                    rules[antecedent, consequent] = len(matches), antecedent_count, revenue
    return rules


def read_rules(table):
    return {
        (tuple(row["antecedent"]), tuple(row["consequent"])): (
            row["support_count"],
            row["antecedent_count"],
            row["revenue"],
        )
        for row in table.to_pylist()
    }


@pytest.fixture(scope="module")
def lines_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("group_by") / "lines.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(LINES[0]))
        writer.writeheader()
        writer.writerows(LINES)
    return path


@pytest.fixture(scope="module")
def index(lines_path):
    path = lines_path.with_suffix(".duckdb")
    with paras_db.ingest(lines_path, path, customer="buyer", min_support=0, **COLUMNS) as index:
        yield index


@pytest.fixture(scope="module")
def grouped(index):
    """A saved index of the customers, which keeps their baskets."""
    path = index.path.with_name("grouped.duckdb")
    with index.slice(group_by="customer", db=path, keep_baskets=True) as grouped:
        yield grouped


@pytest.mark.parametrize(("where", "level"), [(None, None), (MARCH, None), (MARCH, "aisle")])
def test_rules_match_naive_merging(index, where, level):
    lines = [line for line in LINES if where is None or line["date"] >= "2024-03-01"]
    actual = index.rules(0, 0, where=where, level=level, group_by="customer")
    assert read_rules(actual) == count_rules(merge_lines(lines, level or "item"))


def test_saved_index_matches_naive_merging(grouped):
    assert read_rules(grouped.rules(0, 0)) == count_rules(merge_lines(LINES))
    assert (grouped.info.baskets, grouped.info.group_by) == (170, "customer")


def test_ingest_of_a_file_in_several_passes_matches_naive_merging(lines_path, monkeypatch):
    monkeypatch.setattr("paras_db.indexing.baskets_by_customer._ENTRIES_PER_PASS", 7)
    options = {"customer": "buyer", "group_by": "customer", "min_support": 0, **COLUMNS}
    with paras_db.ingest(lines_path, ":memory:", **options) as index:
        assert read_rules(index.rules(0, 0)) == count_rules(merge_lines(LINES))


def test_segment_is_null_where_the_baskets_of_a_customer_differ(grouped):
    stores = defaultdict(set)
    for line in LINES:
        stores[line["buyer"]].add(line["store"])
    del stores[""]
    rows = grouped.sql("FROM baskets WHERE customer IS NOT NULL").to_pylist()
    assert {row["customer"]: row["store"] for row in rows} == {
        customer: values.pop() if len(values) == 1 else None for customer, values in stores.items()
    }
    assert "date" not in rows[0]


def test_items_of_different_orders_become_a_finding(index):
    assert index.count(0, 0, item=["pen", "ink"]) == 0
    finding = index.findings(group_by="customer").to_pylist()[0]
    assert (sorted(finding["antecedent"] + finding["consequent"]), finding["support_count"]) == (
        ["ink", "pen"],
        50,
    )


def test_compare_groups_each_slice(index):
    row = index.compare(0.05, 0, where=MARCH, group_by="customer").to_pylist()[0]
    assert [row["baskets_a"], row["baskets_b"]] == [
        len(merge_lines(line for line in LINES if (line["date"] >= "2024-03-01") == is_selected))
        for is_selected in (True, False)
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["findings"],
        ["query", "q1", "20%", "90%"],
        ["itemsets", "20%"],
        ["recommend", "pen"],
        ["explain", "--antecedent", "pen", "--consequent", "ink", "--by", "store"],
        ["explain", "--antecedent", "pen", "--consequent", "ink"],
    ],
    ids=" ".join,
)
def test_output_says_customers(cli, index, arguments):
    outcome = cli(*arguments, "--db", index.path, "--group-by", "customer")
    assert re.search(r"\bcustomers\b", outcome.out), outcome
    assert not re.search(r"(?i)\b(baskets|orders)\b", outcome.out), outcome.out


def test_evaluate_groups_the_training_baskets(cli, index):
    outcome = cli("evaluate", "--where", MARCH, "--db", index.path, "--group-by", "customer")
    training_count = len(merge_lines(line for line in LINES if line["date"] < "2024-03-01"))
    assert outcome.out.startswith(f"Mined from {training_count} customers")


def test_report_says_customers(cli, index, tmp_path):
    assert cli("report", "-o", "page.html", "--db", index.path, "--group-by", "customer").code == 0
    page = (tmp_path / "page.html").read_text()
    assert "<dt>Customers</dt><dd>170</dd>" in page
    assert "For 50 of the 50 customers" in page


def test_suggested_command_keeps_the_grouping(cli, index):
    outcome = cli("query", "q1", "99%", "99%", "--db", index.path, "--group-by", "customer")
    command = re.search(r"paras-db (.*)", outcome.err)[1]
    assert "--group-by customer" in command


def test_error_without_customers_gives_a_command_that_works(cli, lines_path, tmp_path):
    (tmp_path / "lines.csv").write_bytes(lines_path.read_bytes())
    cli("ingest", "lines.csv", "--id", "order", "--item", "item")
    outcome = cli("info", "--group-by", "customer")
    assert outcome.code == 2
    command = re.search(r"paras-db (ingest .*)", outcome.err)[1]
    assert cli(*shlex.split(command.replace("COLUMN", "buyer"))).code == 0
    assert json.loads(cli("info", "--group-by", "customer", "--format=json").out)["baskets"] == 170


def test_other_groupings_are_rejected(index):
    with assert_raises_code(paras_db.UsageError, "invalid_group_by"):
        index.rules(group_by="buyer")


def test_grouped_index_cannot_be_appended_to(grouped, lines_path):
    with assert_raises_code(paras_db.UsageError, "append_to_grouped"):
        paras_db.ingest(lines_path, grouped.path, append=True)
