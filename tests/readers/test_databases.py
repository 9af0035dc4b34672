"""A query never changes its source, and a value gives the same item name in every type."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from loading import load

from paras_db.errors import DataError, ParasError, UsageError
from paras_db.readers.sources.databases import format_sqlite_uri
from paras_db.readers.sources.sql_validation import check_query

WRITES = [
    "DROP TABLE keep",
    "DROP TABLE keep; SELECT 1",
    "SELECT 1; COMMIT; DROP TABLE keep",
    "DELETE FROM keep RETURNING *",
    "SELECT * INTO other FROM keep",
    "VACUUM INTO 'new.db'",
    "ATTACH 'new.db' AS new; SELECT 1",
    "COPY (SELECT 1) TO 'lines.csv'; SELECT 1",
    "PRAGMA user_version = 3",
]
WRITING_CLAUSES = [
    "WITH gone AS (DELETE FROM keep RETURNING *) SELECT * FROM gone",
    "WITH one AS (SELECT 1) DELETE FROM keep RETURNING *",
    "WITH saved AS (COPY (SELECT 1) TO 'lines.csv') SELECT 1",
    "FROM enable_logging(storage = 'file', storage_path = 'lines.csv')",
]
SOURCES = ["s 1%.db", "sqlite:///s.db", "d.duckdb", "duckdb:///d.duckdb", "lines.csv"]
NOON = datetime(2020, 1, 2, 12, 0, 0, 500_000, UTC)


@pytest.fixture
def original_files(tmp_path, monkeypatch):
    """Create the files of `SOURCES` in the working directory, and return their contents."""
    monkeypatch.chdir(tmp_path)
    Path("lines.csv").write_text("id,item\n1,tea\n")
    for connection in (
        sqlite3.connect("s.db"),
        sqlite3.connect("s 1%.db"),
        duckdb.connect("d.duckdb"),
    ):
        with closing(connection):
            connection.execute("CREATE TABLE keep AS SELECT 1 AS id, 'tea' AS item")
    return read_files()


def read_files():
    return {path: path.read_bytes() for path in Path().iterdir()}


def load_item_names(values):
    """Return the item that each of the Arrow `values` becomes, or "" if it is missing."""
    table = pa.table({"item": values, "other": ["x"] * len(values)})
    baskets = load(table, layout="table", bins=0)
    return ["".join(basket[:-1]).removeprefix("item=") for basket in baskets]


@pytest.mark.parametrize("source", SOURCES)
def test_writing_query_is_rejected_and_changes_no_file(source, original_files):
    for query in WRITES + WRITING_CLAUSES:
        with pytest.raises(ParasError) as exception_info:
            load(source, sql=query, layout="baskets")
        assert exception_info.value.code in ("not_a_query", "query_failed")
        assert exception_info.value.option_names == ["sql"]
    assert read_files() == original_files


@pytest.mark.parametrize("source", SOURCES)
def test_write_keywords_in_comments_and_strings_are_allowed(source, original_files):
    table = "input" if source == "lines.csv" else "keep"
    query = f"/* it's */ SELECT * FROM {table} WHERE item <> '; DROP'; -- into"
    assert load(source, sql=query, id="id", item="item") == [["tea"]]
    assert read_files() == original_files


@pytest.mark.parametrize(
    ("dialect", "reading_query", "writing_query"),
    [
        ("postgresql", r"SELECT $$;$$, 'a\', E'\';', commit", "SELECT $$'$$; DROP TABLE t --'"),
        ("mysql", r"SELECT 'it\'s;', `into` # ;", "SELECT 1 /*! INTO OUTFILE 'a' */"),
        ("mssql", "WITH t AS (SELECT [update]) SELECT * FROM t;", "SELECT 1 DROP TABLE t"),
    ],
)
def test_validation_follows_quoting_rules_of_dialect(dialect, reading_query, writing_query):
    check_query(reading_query, dialect)
    for query in [writing_query, *WRITES]:
        with assert_raises_code(UsageError, "not_a_query"):
            check_query(query, dialect)


def test_postgres_scheme_is_alias_of_postgresql():
    with assert_raises_code(UsageError, "missing_driver", driver="pg8000"):
        load("postgres+pg8000:///shop", sql="SELECT 1")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (PureWindowsPath(r"\\nas\a b\s.db"), "file:////nas/a%20b/s.db?mode=ro"),
        (PureWindowsPath(r"C:\a#\s.db"), "file:///C:/a%23/s.db?mode=ro"),
        (PurePosixPath("/a?/s.db"), "file:///a%3F/s.db?mode=ro"),
    ],
)
def test_sqlite_uri_escapes_path(path, expected):
    assert format_sqlite_uri(path) == expected


@pytest.mark.parametrize(
    "data_type",
    [pa.decimal32(9, 4), pa.decimal64(18, 9), pa.decimal128(38, 10), pa.decimal256(50, 20)],
)
def test_item_name_of_decimal_does_not_depend_on_scale(data_type):
    texts = ["1230", "0", "-0.5", "0.0001", ""]
    decimals = pa.array([Decimal(text) if text else None for text in texts], data_type)
    assert load_item_names(decimals) == texts


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([10, 10.0, Decimal("10.00"), Decimal("1E+1")], "10"),
        ([1e-7, Decimal("0.000000100")], "0.0000001"),
        ([NOON, NOON.astimezone(timezone(timedelta(hours=2)))], "2020-01-02 12:00:00.5Z"),
    ],
)
def test_item_name_does_not_depend_on_other_values_in_batch(values, expected):
    for value in values:
        assert load([[value]]) == [[expected]]
        for other_value in (*values, "word"):
            lines = pd.DataFrame({"id": [1, 2], "item": [other_value, value]}, dtype=object)
            assert load(lines, id="id", item="item")[1] == [expected]


@pytest.fixture
def csv_directory(tmp_path):
    for name in "a1.csv", "a2.csv", "a[1].csv":
        (tmp_path / name).write_text(f"tea,{name}\n")
    return tmp_path


def test_wildcard_matches_files_in_sorted_order(csv_directory):
    assert load(str(csv_directory / "a?.csv")) == [["a1.csv", "tea"], ["a2.csv", "tea"]]


@pytest.mark.parametrize("pattern", ["a[1].csv", "a[1]*"])
def test_brackets_are_not_wildcards(csv_directory, pattern):
    assert load(csv_directory / pattern) == [["a[1].csv", "tea"]]


def test_wildcard_without_match_is_missing_file(csv_directory):
    with assert_raises_code(DataError, "file_not_found", path=csv_directory / "b*.csv"):
        load(csv_directory / "b*.csv")
