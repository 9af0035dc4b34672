"""`compare` and the report's segment differences, on generated data with and without a change."""

import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from assertions import assert_raises_code
from null_data import NULL_COLUMNS, NULL_GENERATORS, plant_itemset
from scipy.stats import fisher_exact

import paras_db
from paras_db.index import get_session
from paras_db.query.segments import fetch_segment_differences

ORDERS_PATH = Path(__file__).parents[2] / "examples" / "orders.csv"
FIRST_STORE = "store = 'store00'"
OTHER_STORES = "store <> 'store00'"
WEB = "channel = 'web'"


def build_store_lines(*presence_by_store):
    """Return order lines from a Boolean (basket, item) matrix for each store."""
    ids, items = np.nonzero(np.vstack(presence_by_store))
    stores = np.arange(len(presence_by_store)).repeat(list(map(len, presence_by_store)))[ids]
    return pa.table(
        {
            "id": ids,
            "item": [f"item{item:02}" for item in items],
            "date": np.full(len(ids), np.datetime64("2024-01-01")),
            "store": [f"store{store:02}" for store in stores],
        }
    )


def generate_stores_by_size(seed, sizes_by_store, item_count):
    """Draw equally popular items into baskets whose sizes depend on the store."""
    rng = np.random.default_rng(seed)
    return build_store_lines(
        *(
            rng.random((1500, item_count)).argsort(axis=1) < rng.choice(sizes, (1500, 1))
            for sizes in sizes_by_store
        )
    )


def generate_popular_item(seed):
    """Draw independent items, of which item00 sells five times as often in the first store."""
    rng = np.random.default_rng(seed)
    shares = np.full((2, 10), 0.2)
    shares[:, 0] = 0.5, 0.1
    return build_store_lines(*(rng.random((3000, 10)) < row for row in shares))


def ingest_lines(lines, **options):
    """Return an index that keeps `lines` and stores few rules, as `compare` mines its own."""
    options = {"min_support": 0.5, "max_length": 3} | options
    return paras_db.ingest(lines, ":memory:", **NULL_COLUMNS, **options)


def list_real_changes(table):
    """Return (antecedent, consequent, change) for each rule that is stronger or weaker."""
    return [
        (row["antecedent"], row["consequent"], row["change"])
        for row in table.to_pylist()
        if row["change"] in ("stronger", "weaker")
    ]


NULL_CASES = {
    **{
        kind: (NULL_GENERATORS[kind], FIRST_STORE)
        for kind in ("independent", "skewed", "small", "store")
    },
    "seasonal": (NULL_GENERATORS["seasonal"], "month(date) <= 6"),
    "larger_baskets": (partial(generate_stores_by_size, sizes_by_store=[[2], [8]]), FIRST_STORE),
    "more_varied_baskets": (
        partial(generate_stores_by_size, sizes_by_store=[[2, 2, 12], [4, 5]]),
        FIRST_STORE,
    ),
}


@pytest.fixture(scope="module")
def planted_lines():
    """Items a and b go together in the first store only, and c and d in all stores."""
    lines = NULL_GENERATORS["independent"](0, item_count=12, store_count=2)
    is_first_store = pc.field("store") == "store00"
    lines = plant_itemset(lines, ["a", "b"], 1, joint_share=0.2, where=is_first_store)
    return plant_itemset(lines, ["c", "d"], 2, joint_share=0.2)


@pytest.fixture(scope="module")
def planted_index(planted_lines):
    with ingest_lines(planted_lines) as index:
        yield index


@pytest.fixture(scope="module")
def orders_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("compare") / "orders.duckdb"
    columns = {"id": "order", "item": "product", "quantity": "quantity", "date": "date"}
    paras_db.ingest(ORDERS_PATH, path, segment="channel", min_support=0.05, **columns).close()
    return path


@pytest.mark.slow
@pytest.mark.parametrize("kind", NULL_CASES)
def test_null_data_has_no_change_in_19_of_20_datasets(kind):
    """Odd seeds compare at thresholds, and even ones compare the findings."""
    generate, where = NULL_CASES[kind]
    failure_count = 0
    for seed in range(20):
        thresholds = (0.01, 0.1) if seed % 2 else ()
        lines = generate(seed, item_count=8 if kind == "small" else 20)
        if not thresholds:  # Null data has no findings, so add some that are equal in both slices.
            for number, pair in enumerate(("ab", "cd", "ef")):
                lines = plant_itemset(lines, list(pair), 3 * seed + number, joint_share=0.2)
        with ingest_lines(lines) as index:
            table = index.compare(*thresholds, where=where)
        assert len(table)
        failure_count += bool(list_real_changes(table))
    assert failure_count <= 1


@pytest.mark.slow
def test_at_most_2_of_40_random_segments_differ():
    lines = NULL_GENERATORS["independent"](0, basket_count=20_000, store_count=40)
    with ingest_lines(lines) as index:
        tables = [index.compare("1%", "50%", where=f"store = 'store{n:02}'") for n in range(40)]
    assert all(len(table) for table in tables)
    assert sum(pc.min(table["adjusted_p_value"]).as_py() <= 0.05 for table in tables) <= 2


@pytest.mark.slow
def test_consequent_that_sells_more_is_base_rate():
    with ingest_lines(generate_popular_item(0), max_length=2) as index:
        table = index.compare(0.02, 0.3, where=FIRST_STORE, consequent="item00")
    assert Counter(table["change"].to_pylist()) == {"base_rate": 9}


def test_consequent_of_an_item_in_every_basket_is_base_rate():
    baskets = [["a", "b"]] * 90 + [["a"]] * 10 + [["a", "b"]] * 30 + [["a"]] * 70
    with paras_db.ingest(baskets, ":memory:", keep_baskets=True) as index:
        (row,) = index.compare(0.1, 0.8, where="basket_id <= 100", consequent="b").to_pylist()
    assert (row["change"], row["confidence_a"], row["confidence_b"]) == ("base_rate", 0.9, 0.3)
    assert row["p_value"] == pytest.approx(fisher_exact([[90, 10], [30, 70]]).pvalue, rel=1e-9)


@pytest.mark.slow
def test_consequent_that_sells_only_with_the_antecedent_can_change():
    rng = np.random.default_rng(0)
    stores = [rng.random((2000, 12)) < 0.2 for _ in range(2)]
    for is_present, confidence in zip(stores, (0.8, 0.3), strict=True):
        is_present[:, 1] = is_present[:, 0] & (rng.random(2000) < confidence)
    with ingest_lines(build_store_lines(*stores), max_length=2) as index:
        table = index.compare(0.02, 0.5, where=FIRST_STORE)
    assert list_real_changes(table) == [(["item00"], ["item01"], "stronger")]


@pytest.mark.slow
@pytest.mark.parametrize(("where", "change"), [(FIRST_STORE, "stronger"), (OTHER_STORES, "weaker")])
def test_planted_change_is_listed_first(planted_index, where, change):
    table = planted_index.compare(0.05, 0.5, where=where, max_antecedent=1, max_consequent=1)
    expected = [(["a"], ["b"], change), (["b"], ["a"], change)]
    assert sorted(list_real_changes(table[:2])) == sorted(list_real_changes(table)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("where", "change"), [(FIRST_STORE, "stronger"), (OTHER_STORES, "weaker")])
def test_without_thresholds_each_finding_is_listed_once(planted_index, where, change):
    rows = planted_index.compare(where=where).to_pylist()
    changes = [(sorted(row["antecedent"] + row["consequent"]), row["change"]) for row in rows]
    assert changes == [(["a", "b"], change), (["c", "d"], "same")]


@pytest.mark.slow
@pytest.mark.parametrize(("antecedent", "consequent"), ["ab", "ba"])
def test_filter_fixes_the_direction_of_a_finding(planted_index, antecedent, consequent):
    (row,) = planted_index.compare(where=FIRST_STORE, consequent=consequent).to_pylist()
    assert (row["antecedent"], row["consequent"]) == ([antecedent], [consequent])


@pytest.mark.slow
def test_findings_have_the_counts_of_the_same_rules_at_thresholds(planted_index):
    rules = planted_index.compare(0.05, 0.1, where=FIRST_STORE).drop_columns("adjusted_p_value")
    findings = planted_index.compare(where=FIRST_STORE).drop_columns("adjusted_p_value")
    assert [row in rules.to_pylist() for row in findings.to_pylist()] == [True, True]


@pytest.mark.slow
def test_non_redundant_index_compares_the_same_findings(planted_index, planted_lines):
    with ingest_lines(planted_lines, non_redundant=True, max_length=None) as index:
        assert index.compare(where=FIRST_STORE) == planted_index.compare(where=FIRST_STORE)


@pytest.mark.slow
def test_launch_is_listed_after_real_changes(planted_lines):
    is_first_store = pc.field("store") == "store00"
    lines = plant_itemset(planted_lines, ["x", "y"], 3, background_share=0, where=is_first_store)
    with ingest_lines(lines) as index:
        changes = index.compare(where=FIRST_STORE)["change"].to_pylist()
    assert changes == ["stronger", "not_sold", "same"]


@pytest.mark.parametrize("keyword", ["min_support", "min_confidence"])
def test_one_threshold_is_a_usage_error(planted_index, keyword):
    with assert_raises_code(paras_db.UsageError, "missing_threshold"):
        planted_index.compare(where=FIRST_STORE, **{keyword: 0.1})


@pytest.mark.slow
@pytest.mark.parametrize("thresholds", [(), ("5%", "50%")])
def test_pasta_with_parmesan_is_stronger_on_the_web(orders_path, thresholds):
    with paras_db.open(orders_path) as index:
        table = index.compare(*thresholds, where=WEB)
    assert list_real_changes(table) == [(["pasta"], ["parmesan"], "stronger")]


@pytest.mark.slow
def test_table_shows_the_p_value_that_decides(cli, orders_path):
    out = cli("compare", "5%", "50%", "--where", WEB, "--limit", 999, "--db", orders_path).out
    headings, *rows = (re.split(r" {2,}", line) for line in out.splitlines() if "  " in line[2:])
    assert headings[-3:] == ["lift A", "lift B", "adjusted p"]
    assert {(row[0], float(row[-1]) <= 0.05) for row in rows} == {
        ("stronger", True),
        ("base_rate", True),
        ("same", False),
    }


@pytest.mark.slow
def test_summary_counts_all_rules_by_change(cli, orders_path):
    with paras_db.open(orders_path) as index:
        counts = Counter(index.compare("5%", "50%", where=WEB)["change"].to_pylist())
    out = cli("compare", "5%", "50%", "--where", WEB, "--limit", 1, "--db", orders_path).out
    total, base_rate, same = out.splitlines()[-3:]
    assert total == f"{counts.total()} rules: 1 stronger in A."
    assert base_rate.startswith(f"  base_rate: {counts['base_rate']} ")
    assert same.startswith(f"  same: {counts['same']} ")


def test_segment_differences_omit_a_consequent_that_sells_more():
    rules = [{"antecedent": ["item01"], "consequent": ["item00"]}]
    with ingest_lines(generate_popular_item(0)) as index:
        assert fetch_segment_differences(get_session(index), "store", rules) == []


def test_segment_differences_list_a_changed_rule_once(planted_index):
    rules = [{"antecedent": [a], "consequent": [b]} for a, b in ("cd", "ab")]
    rows = fetch_segment_differences(get_session(planted_index), "store", rules)
    assert [row["rule_index"] for row in rows] == [1]
