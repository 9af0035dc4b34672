"""An append gives the same index as one ingest of all the baskets. The orders are generated."""

import random
from itertools import pairwise

import pyarrow as pa
import pytest
from assertions import assert_raises_code
from oracle import ORDER_COLUMNS, build_order_lines, generate_random_baskets, generate_random_orders
from storage_tools import assert_unchanged, read_public_tables

import paras_db
from paras_db import DataError, IndexFileError, UsageError
from paras_db.indexing import rule_miner
from paras_db.model.ingest_counts import IngestCounts

SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))]


@pytest.fixture
def db(tmp_path):
    return tmp_path / "paras.duckdb"


def read_rules_and_baskets(index):
    """Return the public tables and the views of the kept baskets, and close `index`."""
    with index:
        views = [index.sql(f"FROM {view} ORDER BY 1").to_pydict() for view in ("baskets", "items")]
        return read_public_tables(index), views


def split_in_three(rows, seed):
    boundaries = sorted(random.Random(seed).sample(range(1, len(rows)), 2))
    return [rows[start:end] for start, end in pairwise([0, *boundaries, len(rows)])]


def make_labeled_lines(first_id, labels, item="k"):
    ids = range(first_id, first_id + len(labels))
    return pa.table({"id": ids, "item": [item] * len(labels), "name": labels})


@pytest.mark.parametrize("seed", SEEDS)
def test_overlapping_appends_of_orders_equal_one_ingest(db, seed):
    orders = generate_random_orders(seed)
    floors = {"min_support": "3/N", "min_confidence": 0.5} if seed % 2 else {}
    first, second, third = split_in_three(orders, seed)
    paras_db.ingest(build_order_lines(first), db, **ORDER_COLUMNS, **floors).close()
    for part in (second, first):
        paras_db.ingest(build_order_lines(part), db, append=True).close()
    actual = paras_db.ingest(build_order_lines(second[-1:] + third), db, append=True)
    floors["min_support"] = actual.info.min_support
    expected = paras_db.ingest(build_order_lines(orders), ":memory:", **ORDER_COLUMNS, **floors)
    assert actual.ingest_counts.skipped_count == 1
    assert read_rules_and_baskets(actual) == read_rules_and_baskets(expected)


@pytest.mark.parametrize("seed", SEEDS[1:])
def test_baskets_without_ids_are_not_counted_twice(db, seed):
    baskets = generate_random_baskets(seed, max_baskets=90)
    first, second, third = split_in_three(baskets, seed)
    paras_db.ingest(first, db, keep_baskets=True).close()
    for part in (second, [basket[::-1] for basket in first], third, second):
        paras_db.ingest(part, db, append=True).close()
    expected = paras_db.ingest(baskets, ":memory:", keep_baskets=True)
    assert read_rules_and_baskets(paras_db.open(db)) == read_rules_and_baskets(expected)


def test_append_skips_a_file_that_was_ingested_with_others(db, saved):
    first, second = saved("1 2\n1 3\n", "a.dat"), saved("2 3\n", "b.dat")
    paras_db.ingest([first, second], db, keep_baskets=True).close()
    with paras_db.ingest(second, db, append=True) as index:
        assert index.info.baskets == 3
        assert index.ingest_counts.is_unchanged
    with paras_db.ingest([first, saved("1 2 3\n", "c.dat")], db, append=True) as index:
        assert index.info.baskets == 4
        assert "Skipped a.dat" in " ".join(index.notes)
        assert index.ingest_counts.added_count == 1


@pytest.mark.parametrize("change", [{"amounts": {"z": 1.0}}, {"shop": "W"}])
def test_append_of_a_changed_order_fails_and_leaves_the_index_unchanged(db, change):
    orders = generate_random_orders(1)
    paras_db.ingest(build_order_lines(orders), db, **ORDER_COLUMNS).close()
    lines = build_order_lines([orders[0]._replace(id="new"), orders[2]._replace(**change)])
    with assert_unchanged(db.parent), assert_raises_code(DataError, "order_changed", order_id="o2"):
        paras_db.ingest(lines, db, append=True)


def test_append_with_where_drops_stored_and_new_baskets(db):
    orders, predicate = generate_random_orders(2), "date >= '2024-02-01'"
    paras_db.ingest(build_order_lines(orders[:9]), db, **ORDER_COLUMNS).close()
    actual = paras_db.ingest(build_order_lines(orders[9:]), db, append=True, where=predicate)
    recent_orders = [order for order in orders if order.day.month > 1]
    options = ORDER_COLUMNS | {"min_support": actual.info.min_support}
    expected = paras_db.ingest(build_order_lines(recent_orders), ":memory:", **options)
    assert read_rules_and_baskets(actual) == read_rules_and_baskets(expected)
    with assert_unchanged(db.parent):
        paras_db.ingest(build_order_lines(orders), db, append=True, where=predicate).close()


def test_append_with_only_where_deletes_baskets(db):
    paras_db.ingest([["a"], ["a", "b"], ["c"]], db, keep_baskets=True).close()
    with paras_db.ingest(None, db, append=True, where="len(items) = 1") as index:
        assert index.sql("FROM baskets")["items"].to_pylist() == [["a"], ["c"]]
        assert index.ingest_counts == IngestCounts(deleted_count=1)


@pytest.mark.parametrize("text", ["id,item\n", "", "id,item\n1,a\n"])
def test_append_of_nothing_new_leaves_the_file_untouched(db, saved, text):
    options = {"id": "id", "item": "item", "append": True, "min_support": "50%"}
    paras_db.ingest(saved("id,item\n1,a\n2,b\n", "first.csv"), db, **options).close()
    later = saved(text, "later.csv")
    with assert_unchanged(db.parent), paras_db.ingest(later, db, **options) as index:
        assert index.ingest_counts.is_unchanged


def test_append_of_nothing_new_applies_a_new_floor_or_catalog(db):
    def make_catalog(aisle):
        return pa.table({"item": ["a"], "aisle": [aisle]})

    paras_db.ingest([["a"], ["b"]], db, catalog=make_catalog("x"), category="aisle").close()
    with paras_db.ingest([], db, append=True, min_support=1) as index:
        assert index.info.min_support == 1
    with paras_db.ingest([["a"], ["b"]], db, append=True, catalog=make_catalog("y")) as index:
        assert index.sql("FROM items ORDER BY item")["aisle"].to_pylist() == ["y", None]


def test_append_skips_known_files_that_a_pattern_matches(db, saved, tmp_path):
    paras_db.ingest(saved("1 2\n1 3\n", "jan.dat"), db, keep_baskets=True).close()
    saved("2 3\n", "feb.dat")
    with paras_db.ingest(tmp_path / "*.dat", db, append=True) as index:
        assert index.sql("FROM baskets")["basket_id"].to_pylist() == [1, 2, 3]


def test_append_of_a_grown_file_adds_only_its_new_baskets(db, saved):
    other = saved("7 8\n", "other.dat")
    paras_db.ingest([other, saved("1 2\n1 3\n", "log.dat")], db, keep_baskets=True).close()
    with paras_db.ingest(saved("1 2\n1 3\n2 1\n", "log.dat"), db, append=True) as index:
        assert index.sql("FROM baskets WHERE basket_id > 3").to_pylist() == [
            {"basket_id": 4, "items": ["1", "2"]}
        ]


def test_append_of_a_file_whose_last_line_has_grown_fails(db, saved):
    paras_db.ingest(saved("1 2\n1 3", "log.dat"), db, keep_baskets=True).close()
    with assert_raises_code(DataError, "grown_file"):
        paras_db.ingest(saved("1 2\n1 35\n", "log.dat"), db, append=True)


def test_grown_list_of_baskets_is_recognized_after_a_deletion(db):
    baskets = [["first"], *(["a", f"item {number % 7}"] for number in range(40))]
    paras_db.ingest(baskets[:30], db, keep_baskets=True).close()
    paras_db.ingest(None, db, append=True, where="basket_id > 1").close()
    with paras_db.ingest(baskets, db, append=True) as index:
        assert index.sql("FROM baskets")["items"].to_pylist() == baskets[1:]


@pytest.mark.parametrize(("max_rules", "is_kept"), [(200, True), (20, False)])
def test_automatic_floor_stays_while_the_rules_fit(db, monkeypatch, max_rules, is_kept):
    monkeypatch.setattr(rule_miner, "_DEFAULT_MAX_RULES_AT_AUTOMATIC_FLOOR", 20)
    monkeypatch.setattr(rule_miner, "_DEFAULT_MAX_RULES_AT_PREVIOUS_FLOOR", max_rules)
    baskets = [list("ab")] * 85 + [list("cdefg")] * 15
    with paras_db.ingest(baskets, db, keep_baskets=True) as index:
        assert index.info.min_support == 0.16
    with paras_db.ingest([list("cdefg")] * 10, db, append=True) as index:
        assert index.info.min_support == (0.16 if is_kept else 26 / 110)
        assert ("Raised the support floor from 0.16" in " ".join(index.notes)) != is_kept
        with paras_db.ingest(index, ":memory:") as copy:
            assert copy.info.rules == index.info.rules


def test_append_reuses_the_bins_of_the_first_input(db):
    table = pa.table({"age": list(range(40)), "kind": ["p", "q"] * 20})
    with paras_db.ingest(table, db, layout="table", keep_baskets=True) as index:
        expected_items = index.sql("SELECT item FROM items ORDER BY item")
    with paras_db.ingest(table[3:6], db, append=True) as index:
        assert index.sql("SELECT item FROM items ORDER BY item") == expected_items
        assert index.info.baskets == 43


def test_append_chooses_the_most_frequent_label_over_all_inputs(db):
    options = {"id": "id", "item": "item", "label": "name", "keep_baskets": True}
    paras_db.ingest(make_labeled_lines(0, ["old", "old", "kale"]), db, **options).close()
    lines = make_labeled_lines(3, ["kale", "kale", "old", "kale"])
    with paras_db.ingest(lines, db, append=True) as index:
        assert index.sql("FROM items")["label"].to_pylist() == ["kale"]


def test_append_takes_the_category_of_a_new_item_from_the_first_catalog(db):
    catalog = pa.table({"item": ["k", "new"], "aisle": ["x", "y"]})
    options = {"id": "id", "item": "item", "label": "name", "catalog": catalog, "category": "aisle"}
    paras_db.ingest(make_labeled_lines(0, ["kale"]), db, **options).close()
    with paras_db.ingest(make_labeled_lines(9, ["nuts"], item="new"), db, append=True) as index:
        actual = index.sql("SELECT label, aisle FROM items ORDER BY item_id").to_pydict()
    assert actual == {"label": ["kale", "nuts"], "aisle": ["x", "y"]}


@pytest.mark.parametrize("target", [None, "age=50..59"])
def test_append_widens_the_name_of_an_outer_bin(db, target):
    def make_table(ages):
        return pa.table({"age": ages, "group": ["p" if age < 50 else "q" for age in ages]})

    options = {"layout": "table", "keep_baskets": True, "target": target}
    paras_db.ingest(make_table(range(20, 60)), db, **options).close()
    for _ in range(2):
        with paras_db.ingest(make_table(range(90, 100)), db, append=True) as index:
            rows = index.sql("FROM items WHERE item LIKE 'age=%'").to_pylist()
            assert index.info.targets == (["age=50..99"] if target else [])
        counts = {row["item"]: row["support_count"] for row in rows}
        assert counts == {"age=20..29": 10, "age=30..39": 10, "age=40..49": 10, "age=50..99": 20}


def test_append_uses_the_detected_decimal_mark(db, saved):
    first = saved("id;item;price\n1;a;1.299,50\n", "first.csv")
    paras_db.ingest(first, db, id="id", item="item", price="price").close()
    later = saved("id;item;price\n2;a;1.299\n", "later.csv")
    with paras_db.ingest(later, db, append=True) as index:
        assert index.sql("FROM baskets ORDER BY basket_id")["amount"].to_pylist() == [1299.5, 1299]


def test_append_creates_a_missing_index(db):
    with paras_db.ingest([["a"]], db, append=True) as index:
        assert index.info.keeps_baskets


def test_error_for_an_existing_index_suggests_append_before_force(db):
    paras_db.ingest([["a"]], db).close()
    with pytest.raises(IndexFileError) as error:
        paras_db.ingest([["a"]], db)
    assert error.value.option_names[:2] == ["append", "force"]


def test_append_needs_an_index_that_keeps_its_baskets(db):
    paras_db.ingest([["a"]], db).close()
    with assert_raises_code(UsageError, "baskets_not_kept"):
        paras_db.ingest([["a"]], db, append=True)


def test_append_accepts_only_the_read_options_of_the_first_ingest(db, examples):
    path, columns = examples / "orders.csv", {"id": "order", "item": "product"}
    paras_db.ingest(path, db, keep_baskets=True, min_support=0.2, **columns).close()
    paras_db.ingest(path, db, append=True, **columns).close()
    with assert_raises_code(UsageError, "append_option_differs") as error:
        paras_db.ingest(path, db, append=True, quantity="quantity")
    assert "quantity" in error.value.option_names


@pytest.mark.parametrize("options", [{"force": True}, {"level": "aisle"}])
def test_append_rejects_options_that_replace_the_index(db, options):
    with assert_raises_code(UsageError, "invalid_append_options"):
        paras_db.ingest([["a"]], db, append=True, **options)
