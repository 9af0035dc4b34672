"""Replacing or upgrading an index never drops an object that the user added to it."""

import gzip

import duckdb
import pytest
from assertions import assert_raises_code
from formats import write_fixture
from storage_tools import assert_unchanged, execute_sql, read_public_tables

import paras_db
from paras_db.storage.format import FORMAT_VERSION
from paras_db.storage.user_objects import read_catalog

BASKETS = [["a", "b"], ["a", "b", "c"], ["b", "c"]]


def extract_fixture(version, directory):
    path = directory / "paras.duckdb"
    compressed = (write_fixture.FIXTURE_DIRECTORY / f"format_{version}.duckdb.gz").read_bytes()
    path.write_bytes(gzip.decompress(compressed))
    return path


def assert_name_conflict(conflicts):
    return assert_raises_code(paras_db.IndexFileError, "user_object_conflict", conflicts=conflicts)


def create_index(path, **options):
    with paras_db.ingest(BASKETS, path, **options) as index:
        return index.notes


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_unmodified_file_of_each_format_has_no_user_objects(version, tmp_path):
    with duckdb.connect(extract_fixture(version, tmp_path)) as connection:
        assert read_catalog(connection, "paras").user_objects == []


@pytest.mark.parametrize("name", ["findings", "Findings"])
def test_upgrade_does_not_overwrite_user_macro(tmp_path, name):
    path = extract_fixture(1, tmp_path)
    execute_sql(path, f"CREATE MACRO {name}() AS TABLE SELECT 42")
    with assert_unchanged(tmp_path), assert_name_conflict(f"macro {name}"):
        paras_db.upgrade(path)


@pytest.mark.parametrize("kind", ["table", "view"])
def test_upgrade_does_not_overwrite_user_relation(tmp_path, kind):
    path = extract_fixture(2, tmp_path)
    execute_sql(path, f"CREATE {kind} findings AS SELECT 42")
    with assert_unchanged(tmp_path), assert_name_conflict(f"{kind} findings"):
        paras_db.upgrade(path)


def test_force_does_not_overwrite_user_macro_in_older_format(tmp_path):
    path = extract_fixture(1, tmp_path)
    execute_sql(path, "CREATE MACRO findings() AS TABLE SELECT 42")
    with assert_unchanged(tmp_path), assert_name_conflict("macro findings"):
        create_index(path, force=True)


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["upgrade", "force"])
@pytest.mark.parametrize(
    ("definition", "query"),
    [
        ("TABLE shorter_rules AS SELECT 42", "FROM shorter_rules"),
        ("VIEW shorter_rules AS SELECT 42", "FROM shorter_rules"),
        ("MACRO findings() AS 42", "SELECT findings()"),
        ("VIEW baskets AS SELECT 42", "FROM baskets"),
        (
            "SCHEMA custom; CREATE MACRO custom.findings() AS TABLE SELECT 42",
            "FROM custom.findings()",
        ),
    ],
)
def test_user_object_in_another_namespace_is_preserved(tmp_path, operation, definition, query):
    path = extract_fixture(1, tmp_path)
    execute_sql(path, f"CREATE {definition}")
    if operation == "upgrade":
        paras_db.upgrade(path)
    else:
        create_index(path, force=True)
    assert execute_sql(path, query) == [(42,)]
    with paras_db.open(path) as index:
        assert "antecedent" in index.sql("FROM findings()").column_names


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "view"])
def test_keeping_baskets_does_not_overwrite_user_relation(tmp_path, kind):
    path = tmp_path / "paras.duckdb"
    create_index(path)
    execute_sql(path, f"CREATE {kind} items AS SELECT 42")
    with assert_name_conflict(f"{kind} items"):
        create_index(path, force=True, keep_baskets=True)
    assert execute_sql(path, "FROM items") == [(42,)]


@pytest.mark.slow
def test_append_preserves_user_objects(tmp_path):
    path = tmp_path / "paras.duckdb"
    create_index(path, keep_baskets=True)
    execute_sql(path, "CREATE MACRO count_baskets() AS TABLE SELECT count(*) FROM baskets")
    paras_db.ingest([["a", "c"]], path, append=True).close()
    assert execute_sql(path, "FROM count_baskets()") == [(4,)]


@pytest.mark.slow
@pytest.mark.parametrize("old_keeps_baskets", [False, True])
@pytest.mark.parametrize("new_keeps_baskets", [False, True])
def test_force_reports_discarded_baskets(tmp_path, old_keeps_baskets, new_keeps_baskets):
    path = tmp_path / "paras.duckdb"
    create_index(path, keep_baskets=old_keeps_baskets)
    notes = create_index(path, force=True, keep_baskets=new_keeps_baskets)
    is_reported = any("Replaced paras.duckdb, which kept 3 baskets" in note for note in notes)
    assert is_reported == (old_keeps_baskets and not new_keeps_baskets)


@pytest.mark.slow
def test_upgrade_preserves_dependent_user_objects(tmp_path):
    path = extract_fixture(2, tmp_path)
    execute_sql(
        path,
        """CREATE SEQUENCE ids; CREATE TYPE aisle AS ENUM ('a', 'b');
        CREATE TABLE notes (id INT PRIMARY KEY DEFAULT nextval('ids'), aisle aisle);
        INSERT INTO notes (aisle) VALUES ('b');
        CREATE VIEW strong AS FROM q1(0.2, 0.5);
        CREATE MACRO count_strong() AS TABLE SELECT count(*) FROM strong""",
    )
    expected_count = execute_sql(path, "FROM count_strong()")
    paras_db.upgrade(path)
    assert execute_sql(path, "FROM count_strong()") == expected_count
    rows = execute_sql(path, "INSERT INTO notes (aisle) VALUES ('a'); FROM notes")
    assert rows == [(1, "b"), (2, "a")]


def test_force_preserves_every_kind_of_user_object(
    cli, shop, index_path, reingest_arguments, saved
):
    saved("item,price\nmilk,3\n", "prices.csv")
    execute_sql(
        index_path,
        """CREATE SCHEMA custom; CREATE SEQUENCE ids; CREATE TYPE aisle AS ENUM ('a', 'b');
        CREATE TABLE custom."my notes" (id INT PRIMARY KEY DEFAULT nextval('ids'), aisle aisle);
        INSERT INTO custom."my notes" (aisle) VALUES ('b');
        COMMENT ON TABLE custom."my notes" IS 'x';
        CREATE VIEW strong AS FROM q1(0.2, 0.5); CREATE VIEW prices AS FROM 'prices.csv';
        CREATE MACRO twice(x, factor := 2) AS factor * x;
        CREATE MACRO top() AS TABLE FROM strong""",
    )
    outcome = cli(*reingest_arguments)
    assert "Kept what you had added to the file: aisle, ids, my notes, prices" in outcome.err
    with paras_db.open(index_path) as index:
        assert read_public_tables(index) == read_public_tables(shop)
    execute_sql(index_path, """INSERT INTO custom."my notes" (aisle) VALUES ('a')""")
    assert execute_sql(index_path, 'FROM custom."my notes"') == [(1, "b"), (2, "a")]
    assert execute_sql(index_path, "SELECT twice(price) FROM prices") == [(6,)]
    assert len(execute_sql(index_path, "FROM top()")) == shop.count(0.2, 0.5)
