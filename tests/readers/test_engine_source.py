"""A SQLAlchemy Engine as the source of an ingest. All data is generated."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy
from assertions import assert_raises_code
from database_servers import execute_statements
from loading import load

import paras_db

ORDER_OPTIONS = {"id": "id", "item": "item"}


@pytest.fixture
def engine():
    """An engine whose database in memory would end with its one connection."""
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE sales (id INT, item TEXT)")
        connection.exec_driver_sql("INSERT INTO sales VALUES (1, 'tea'), (1, 'jam'), (2, 'tea')")
    yield engine
    engine.dispose()


def test_engine_is_ingested_and_stays_writable(engine):
    with paras_db.ingest(engine, ":memory:", sql="SELECT * FROM sales", **ORDER_OPTIONS) as index:
        assert (index.info.baskets, index.info.sources) == (2, ["sqlite query"])
    with engine.begin() as connection:
        assert connection.exec_driver_sql("DELETE FROM sales").rowcount == 3


def test_engine_is_appended_from(engine, tmp_path):
    options = {"db": tmp_path / "index.duckdb", "append": True, **ORDER_OPTIONS}
    paras_db.ingest(engine, sql="SELECT * FROM sales WHERE id = 1", **options).close()
    with paras_db.ingest(engine, sql="SELECT * FROM sales", **options) as index:
        assert (index.ingest_counts.added_count, index.ingest_counts.skipped_count) == (1, 1)


def test_query_on_an_engine_cannot_write(engine):
    with assert_raises_code(paras_db.DataError, "query_failed"):
        load(engine, sql="WITH one AS (SELECT 1) DELETE FROM sales RETURNING *", **ORDER_OPTIONS)
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM sales").scalar() == 3


def test_engine_needs_a_query(engine):
    with assert_raises_code(paras_db.UsageError, "engine_without_query"):
        load(engine)


def test_invalid_sql_is_not_retryable(engine):
    with pytest.raises(paras_db.DataError) as exception_info:
        load(engine, sql="SELECT * FROM missing")
    assert not exception_info.value.is_retryable


def test_locked_source_is_retryable(tmp_path):
    path = tmp_path / "shop.db"
    engine = sqlalchemy.create_engine(f"sqlite:///{path}?timeout=0", poolclass=sqlalchemy.NullPool)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("CREATE TABLE sales (item TEXT); BEGIN EXCLUSIVE")
        with pytest.raises(paras_db.DataError) as exception_info:
            load(engine, sql="SELECT * FROM sales")
    assert exception_info.value.is_retryable


@pytest.mark.slow
def test_postgresql_engine_in_autocommit_mode_is_read_only(postgresql_url):
    execute_statements(postgresql_url, "CREATE SEQUENCE engine_counter")
    engine = sqlalchemy.create_engine(postgresql_url, isolation_level="AUTOCOMMIT")
    assert load(engine, sql="SELECT 1 AS id, 'tea' AS item", **ORDER_OPTIONS) == [["tea"]]
    with pytest.raises(paras_db.DataError, match="read-only"):
        load(engine, sql="SELECT nextval('engine_counter') AS id, 'a' AS item", **ORDER_OPTIONS)
    engine.dispose()


@pytest.mark.slow
def test_mariadb_engine_keeps_its_time_zone(mariadb_url):
    engine = sqlalchemy.create_engine(mariadb_url)
    assert load(engine, sql="SELECT 1 AS id, 'tea' AS item", **ORDER_OPTIONS) == [["tea"]]
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT @@time_zone").scalar() == "-04:00"
    engine.dispose()
