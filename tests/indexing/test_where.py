"""`ingest --where` applies once, and a deletion keeps baskets with an unknown predicate."""

import gzip
import json

import duckdb
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from formats import write_fixture

import paras_db

COLUMNS = {"id": "id", "item": "item", "segment": "customer"}
PREDICATE = "customer <> 'private@example.com'"


def make_order_lines(customers, first_id=0):
    ids = range(first_id, first_id + len(customers))
    customers = pa.array(customers, pa.string())
    return pa.table({"id": ids, "item": ["a"] * len(ids), "customer": customers})


def get_customers(index):
    return index.sql("FROM baskets ORDER BY basket_id")["customer"].to_pylist()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "paras.duckdb"


@pytest.mark.parametrize("is_append", [False, True])
def test_predicate_does_not_apply_to_later_appends(path, is_append):
    lines = make_order_lines(["x", "y"])
    if is_append:
        paras_db.ingest(lines, path, **COLUMNS).close()
    paras_db.ingest(lines, path, where=PREDICATE, append=is_append, **COLUMNS).close()
    assert b"private@" not in path.read_bytes()
    with paras_db.ingest(make_order_lines(["private@example.com"], 2), path, append=True) as index:
        assert get_customers(index) == ["x", "y", "private@example.com"]


def test_deletion_keeps_baskets_with_null_predicate(path):
    paras_db.ingest(make_order_lines(["private@example.com", None, "x"]), path, **COLUMNS).close()
    with paras_db.ingest(make_order_lines([None], 3), path, append=True, where=PREDICATE) as index:
        assert get_customers(index) == [None, "x", None]
        assert any(note.startswith("Kept 2 baskets for which") for note in index.notes)


def test_selection_excludes_baskets_with_null_predicate():
    lines = make_order_lines(["private@example.com", None, "x"])
    with paras_db.ingest(lines, ":memory:", where=PREDICATE, **COLUMNS) as index:
        assert get_customers(index) == ["x"]


def test_empty_selection_error_lists_the_most_frequent_segment_values():
    with assert_raises_code(paras_db.DataError, "empty_selection", where="customer = 'z'") as error:
        paras_db.ingest(
            make_order_lines(["x", "y", "y"]), ":memory:", where="customer = 'z'", **COLUMNS
        )
    assert "'y', 'x'" in error.value.fields["available_values"]


@pytest.mark.slow
def test_upgrade_removes_stored_predicates(path):
    path.write_bytes(
        gzip.decompress((write_fixture.FIXTURE_DIRECTORY / "format_2.duckdb.gz").read_bytes())
    )
    manifest = {"reading": {"id": ["id"]}, "predicates": [PREDICATE]}
    with duckdb.connect(path) as connection:
        connection.execute("UPDATE _paras_store.metadata SET recipe = ?", [json.dumps(manifest)])
    paras_db.upgrade(path)
    with paras_db.open(path) as index:
        (row,) = index.sql("SELECT manifest FROM _paras_store.metadata").to_pylist()
    assert json.loads(row["manifest"]) == {"reading": {"id": ["id"]}, "input_options": []}
    assert b"private@" not in path.read_bytes()
