"""Queries against real PostgreSQL and MariaDB servers. All data is generated."""

from datetime import datetime

import pytest
from assertions import assert_raises_code
from database_servers import execute_statements
from loading import load, load_dates

from paras_db.errors import DataError, ParasError

pytestmark = pytest.mark.slow

ORDER_OPTIONS = {"id": "id", "item": "item"}
UNREADABLE_VALUES = [
    "'Infinity'::numeric",
    """'{"a": [1, "x", {"b": null}]}'::jsonb""",
    """'[[1], {"b": 2}]'::jsonb""",
    "'infinity'::timestamptz",
    "'0044-03-15 BC'::date",
    "'24:00'::time",
    r"'\xff'::bytea",
]


@pytest.mark.parametrize("value", UNREADABLE_VALUES)
def test_postgresql_unused_column_is_not_read(postgresql_url, value):
    query = f"SELECT 1 AS id, 'tea' AS item, {value} AS extra"
    assert load(postgresql_url, sql=query, **ORDER_OPTIONS) == [["tea"]]


@pytest.mark.parametrize("value", UNREADABLE_VALUES)
def test_postgresql_dropped_column_does_not_fail_inference(postgresql_url, value):
    query = f"SELECT true AS tea, false AS jam, {value} AS extra"
    assert load(postgresql_url, sql=query, drop="extra") == [["tea"]]


@pytest.mark.parametrize("value", UNREADABLE_VALUES)
def test_postgresql_error_names_used_column(postgresql_url, value):
    query = f"SELECT 1 AS id, 'tea' AS item, {value} AS extra"
    with pytest.raises(DataError) as exception_info:
        load(postgresql_url, sql=query, price="extra", **ORDER_OPTIONS)
    assert exception_info.value.fields["column"] == "'extra'"


def test_postgresql_query_keeps_order_comments_and_quoted_semicolons(postgresql_url):
    query = "SELECT n AS id, n || ';%' AS item FROM generate_series(1, 3) n ORDER BY n DESC; -- x"
    assert load(postgresql_url, sql=query, layout="orders", **ORDER_OPTIONS) == [
        ["3;%"],
        ["2;%"],
        ["1;%"],
    ]


def test_postgresql_transaction_is_read_only(postgresql_url):
    execute_statements(postgresql_url, "CREATE SEQUENCE counter")
    with assert_raises_code(DataError, "query_failed") as exception_info:
        load(postgresql_url, sql="SELECT nextval('counter') AS id, 'a' AS item", **ORDER_OPTIONS)
    assert "read-only" in exception_info.value.fields["reason"]


@pytest.mark.parametrize(("cast", "hour", "minute"), [("", 3, 30), ("::date", 0, 0)])
def test_postgresql_timestamps_are_in_utc(postgresql_url, monkeypatch, cast, hour, minute):
    monkeypatch.setenv("PGTZ", "America/Chicago")
    query = f"SELECT 1 AS id, 'a' AS item, '2024-03-31 23:30-04'::timestamptz{cast} AS day"
    dates = load_dates(postgresql_url, sql=query, **ORDER_OPTIONS)
    assert dates == [datetime(2024, 4, 1, hour, minute)]


@pytest.mark.parametrize(
    ("column_type", "expected"),
    [
        ("TIMESTAMP", datetime(2024, 4, 1, 3, 30)),
        ("DATETIME", datetime(2024, 3, 31, 23, 30)),
    ],
)
def test_mariadb_reads_timestamp_in_utc_and_datetime_unchanged(mariadb_url, column_type, expected):
    execute_statements(
        mariadb_url,
        f"CREATE OR REPLACE TABLE sales (id INT, item TEXT, day {column_type})",
        "INSERT INTO sales VALUES (1, 'tea', '2024-03-31 23:30:00')",
    )
    assert load_dates(mariadb_url, sql="SELECT * FROM sales", **ORDER_OPTIONS) == [expected]


@pytest.mark.parametrize("suffix", ["", "?unknown_option=1"])
def test_mariadb_connection_error_has_no_password(mariadb_url, suffix):
    with pytest.raises(ParasError) as exception_info:
        load(mariadb_url.replace("root@", "root:hunter2@") + suffix, sql="SELECT 1")
    assert "hunter2" not in str(exception_info.value)
