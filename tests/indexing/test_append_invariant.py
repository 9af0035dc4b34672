"""After any changes, an index equals one ingest of the surviving orders, which are generated."""

import random
from collections import Counter
from itertools import chain

import pyarrow.parquet as pq
import pytest
from order_oracle import (
    LINE_COLUMNS,
    OrderGenerator,
    build_line_table,
    compute_baskets,
    compute_most_frequent,
    get_header,
    list_unique_values,
)
from storage_tools import dump_stored_tables, read_public_tables

import paras_db
from paras_db.indexing.baskets import store
from paras_db.readers import limits

OPTIONS = {**LINE_COLUMNS, "min_support": "2/N"}


def list_lines(orders):
    return list(chain.from_iterable(orders.values()))


def generate_orders(generator, order_count):
    orders = [generator.generate_order() for _ in range(order_count)]
    return {order[0].id: order for order in orders}


def generate_append(generator, orders):
    """Return the lines and keywords of a random append, and apply it to `orders`."""
    rng = generator.rng
    policy = rng.choice([None, "replace", "replace", "merge"])
    incoming = generate_orders(generator, rng.randrange(5))
    stored_ids = rng.sample(sorted(orders), min(len(orders), 8))
    orders.update(incoming)
    for order_id in stored_ids:
        order, action = orders[order_id], rng.choice(["repeat", "return", "change"])
        if action == "return":
            incoming[order_id] = generator.generate_returns(order)
            orders[order_id] = order + incoming[order_id]
        elif action == "change" and policy == "replace":
            incoming[order_id] = orders[order_id] = generator.generate_order(order_id)
        elif action == "change" and policy == "merge":
            header = get_header(order)
            incoming[order_id] = [
                line._replace(day=header.day, shop=header.shop, customer=header.customer)
                for line in generator.generate_order(order_id)
            ]
            orders[order_id] = order + incoming[order_id]
        else:
            incoming[order_id] = rng.sample(order, len(order))

    where = None
    if rng.random() < 0.6:
        deleted_ids = rng.sample(sorted(orders), 3)
        customer = rng.choice(["ann", "nobody", "nobody"])
        where = f"basket_id NOT IN {tuple(deleted_ids)} AND customer <> '{customer}'"
        for order_id, order in list(orders.items()):
            if order_id in deleted_ids or get_header(order).customer == customer:
                del orders[order_id]
    return list_lines(incoming), {"on_conflict": policy, "where": where}


def read_contents(index):
    """Return the public relations of `index`, without the numbering of items."""
    baskets = index.sql("FROM baskets ORDER BY basket_id").to_pylist()
    items = index.sql("SELECT * EXCLUDE (item_id) FROM items ORDER BY item").to_pylist()
    return read_public_tables(index), baskets, items


def assert_matches_oracle(index, orders):
    expected_baskets, unmatched_total = compute_baskets(orders)
    _, baskets, items = read_contents(index)
    assert {row["basket_id"]: (row["items"], row["amount"], row["date"]) for row in baskets} == {
        order_id: (sorted(basket), sum(basket.values()), get_header(orders[order_id]).day)
        for order_id, basket in expected_baskets.items()
    }
    revenues = Counter()
    for basket in expected_baskets.values():
        revenues.update(basket)
    labels, aisles = (compute_most_frequent(orders, field) for field in ("name", "aisle"))
    assert {row["item"]: (row["label"], row["aisle"], row["revenue"]) for row in items} == {
        item: (labels.get(item, item), aisles.get(item), revenues[item]) for item in revenues
    }
    assert not unmatched_total or f" {unmatched_total:,.2f} " in " ".join(index.notes)


def assert_has_no_trace(index, values):
    stored_text, raw_bytes = dump_stored_tables(index), index.path.read_bytes()
    assert [value for value in values if value in stored_text or value.encode() in raw_bytes] == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_random_appends_equal_one_ingest_of_the_survivors(tmp_path, monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(limits, "BATCH_CELLS", 25)
        monkeypatch.setattr(store, "_BATCH_ROWS", 7)
    path, generator = tmp_path / "paras.duckdb", OrderGenerator(random.Random(seed))
    orders = generate_orders(generator, 40)
    seen_values = list_unique_values(list_lines(orders))
    paras_db.ingest(build_line_table(list_lines(orders)), path, **OPTIONS).close()
    for _ in range(4):
        lines, keywords = generate_append(generator, orders)
        seen_values |= list_unique_values(lines)
        with paras_db.ingest(build_line_table(lines), path, append=True, **keywords) as index:
            assert_matches_oracle(index, orders)

    survivors = list_lines(orders)
    with (
        paras_db.ingest(build_line_table(survivors), path, append=True) as actual,
        paras_db.ingest(build_line_table(survivors), ":memory:", **OPTIONS) as expected,
    ):
        assert actual.ingest_counts.is_unchanged
        assert read_contents(actual) == read_contents(expected)
        removed_values = seen_values - list_unique_values(survivors)
        assert removed_values
        assert_has_no_trace(actual, removed_values)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """The path of an index that was read with a catalogue and an exclusion, and its orders."""
    orders = generate_orders(OrderGenerator(random.Random(5)), 60)
    lines = build_line_table(list_lines(orders))
    items = lines["item"].unique().to_pylist()
    catalog = [{"item": item, "brand": f"brand of {item}"} for item in items]
    options = OPTIONS | {"category": ["aisle", "brand"], "exclude": "pattern~*"}
    path = tmp_path_factory.mktemp("parent") / "parent.duckdb"
    paras_db.ingest(lines, path, **options, catalog=lines.from_pylist(catalog)).close()
    return path, orders


@pytest.mark.parametrize("keep_baskets", [False, True])
def test_saved_slice_has_nothing_from_other_baskets(parent, tmp_path, keep_baskets):
    parent_path, orders = parent
    baskets, _ = compute_baskets(orders)
    selected = {key: orders[key] for key in baskets if get_header(orders[key]).customer == "ann"}
    where = "customer IN ('ann', 'predicate~')"
    with paras_db.ingest(
        parent_path, tmp_path / "slice.duckdb", where=where, keep_baskets=keep_baskets
    ) as index:
        other_values = list_unique_values(list_lines(orders)) - list_unique_values(
            list_lines(selected)
        )
        assert_has_no_trace(index, {*other_values, "predicate~", "pattern~"})
        labels = compute_most_frequent(selected, "name")
        rows = index.sql("SELECT name, label FROM _paras_store.items").to_pylist()
        assert rows and all(row["label"] == labels.get(row["name"], row["name"]) for row in rows)


def test_saved_slice_has_the_amounts_of_its_source(parent, tmp_path):
    parent_path, _ = parent
    where, path = "date < '2024-02-15'", tmp_path / "slice.duckdb"
    with (
        paras_db.open(parent_path) as source,
        paras_db.ingest(parent_path, path, where=where, keep_baskets=True) as index,
    ):
        assert index.sql("FROM baskets") == source.sql(f"FROM baskets WHERE {where}")


def test_append_to_a_copy_needs_the_exclusions_again(parent, tmp_path):
    parent_path, orders = parent
    path = tmp_path / "copy.duckdb"
    paras_db.ingest(parent_path, path, keep_baskets=True).close()
    lines = build_line_table(list_lines(orders))
    with pytest.raises(paras_db.UsageError) as error:
        paras_db.ingest(lines, path, append=True)
    assert error.value.code == "append_needs_exclusions"
    with paras_db.ingest(lines, path, append=True, exclude="pattern~*") as index:
        assert index.ingest_counts.is_unchanged


@pytest.mark.slow
def test_shared_outputs_have_no_customers(tmp_path):
    generator = OrderGenerator(random.Random(6))
    lines = [
        line._replace(customer=f"client~{index % 12}")
        for index in range(60)
        for line in generator.generate_order()
    ]
    with paras_db.ingest(build_line_table(lines), tmp_path / "paras.duckdb", **OPTIONS) as index:
        assert "client~" in dump_stored_tables(index)
        index.report(tmp_path / "report.html")
        exported_paths = index.export(tmp_path / "export")
        with paras_db.ingest(index, tmp_path / "copy.duckdb") as copy:
            assert not copy.info.has_customers
            assert_has_no_trace(copy, ["client~"])
    assert "client~" not in (tmp_path / "report.html").read_text()
    assert all("client~" not in repr(pq.read_table(path).to_pydict()) for path in exported_paths)
