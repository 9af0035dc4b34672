"""An index stores baskets only on request. The orders are generated."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from assertions import assert_raises_code
from oracle import ORDER_COLUMNS, build_order_lines, generate_random_orders
from storage_tools import dump_stored_tables, read_public_tables

import paras_db
from paras_db import UsageError

NORTH_PREDICATE = "shop = 'N' AND basket_id <> 'secret-x'"


@pytest.fixture(scope="module")
def private_orders():
    """Orders with confidential ids, and one item that only the shop S sells."""
    orders = [order._replace(id=f"secret-{order.id}") for order in generate_random_orders(3)]
    return [*orders, orders[1]._replace(id="secret-last", amounts={"southern-thing": 1.0})]


@pytest.fixture(scope="module")
def parent_path(private_orders, tmp_path_factory):
    path = tmp_path_factory.mktemp("parent") / "parent.duckdb"
    paras_db.ingest(build_order_lines(private_orders), path, **ORDER_COLUMNS).close()
    return path


@pytest.fixture(scope="module")
def north_index(private_orders):
    orders = [order for order in private_orders if order.shop == "N"]
    with paras_db.ingest(build_order_lines(orders), ":memory:", **ORDER_COLUMNS) as index:
        yield index


def test_saved_slice_has_the_rules_and_no_order_ids(parent_path, north_index, tmp_path):
    with paras_db.ingest(parent_path, tmp_path / "north.duckdb", where=NORTH_PREDICATE) as index:
        assert read_public_tables(index) == read_public_tables(north_index)
        assert "secret" not in dump_stored_tables(index)


def test_saved_slice_keeps_only_its_own_baskets_and_items(parent_path, north_index, tmp_path):
    path, query = tmp_path / "north.duckdb", "FROM baskets ORDER BY 1"
    with paras_db.ingest(parent_path, path, where=NORTH_PREDICATE, keep_baskets=True) as index:
        assert read_public_tables(index) == read_public_tables(north_index)
        assert index.sql(query).to_pydict() == north_index.sql(query).to_pydict()
        assert "southern" not in dump_stored_tables(index)


@pytest.mark.parametrize("arguments", [[], ["--keep-baskets"]])
def test_commands_report_whether_a_slice_has_baskets(cli, parent_path, arguments):
    summary = cli("ingest", parent_path, "--where", NORTH_PREDICATE, *arguments).err
    assert ("The file holds" in summary) == bool(arguments)
    assert ("no baskets" in cli("info").out) != bool(arguments)


def test_index_is_not_replaced_by_its_copy_without_baskets(parent_path):
    with assert_raises_code(UsageError, "would_discard_baskets"):
        paras_db.ingest(parent_path, parent_path, force=True)


def test_labels_alone_keep_no_baskets():
    lines = build_order_lines(generate_random_orders(0))
    with paras_db.ingest(lines, ":memory:", id="id", item="item", label="name") as index:
        assert not index.info.keeps_baskets
        assert len(index.sql("FROM _paras_store.catalog")) == 0
        assert index.count(0.1, 0, item="AA") == index.count(0.1, 0, item="a") > 0


def test_export_omits_the_baskets_by_default(kept, tmp_path):
    index, _ = kept
    assert len(index.export(tmp_path)) == 5


def test_export_includes_the_baskets_and_items_on_request(kept, tmp_path):
    index, orders = kept
    *_, baskets_path, items_path = index.export(tmp_path, baskets=True)
    assert pq.read_table(baskets_path)["basket_id"].to_pylist() == [order.id for order in orders]
    expected_items = index.sql("FROM items ORDER BY item_id").to_pylist()
    assert pq.read_table(items_path).to_pylist() == expected_items


def test_every_public_column_has_a_comment(parent_path):
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{parent_path}' AS other (READ_ONLY)")
        rows = connection.sql(
            "SELECT comment FROM duckdb_columns() WHERE database_name = 'other' "
            "AND schema_name = 'main' AND table_name <> 'help'"
        ).fetchall()
    assert rows and all(comment for (comment,) in rows)


def test_column_names_with_sql_syntax_are_not_interpreted():
    name = """a"b' $rules\n;--"""
    lines = pa.table({"id": [1, 1, 2], "item": list("aba"), name: list("xxy"), "date": list("ppq")})
    options = {"id": "id", "item": "item", "segment": [name, "date"], "category": "date"}
    with paras_db.ingest(lines, ":memory:", **options) as index:
        assert index.explain(1, by=index.info.segments[0])["slice"].to_pylist() == ["x", "y"]
        assert index.count(1, 1, where="date = 'p'") == 2
