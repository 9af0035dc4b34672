"""`--output URL --table NAME`, on database files and on real servers. All data is generated."""

import json
import sqlite3
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import pytest
import sqlalchemy
from database_servers import execute_statements, fetch_rows, list_tables, reserve_closed_port

RETRY_EXIT_CODE = 75
SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgresql", "mariadb")]
POSTGRESQL = SERVERS[:1]


@pytest.fixture(params=["sqlite", "duckdb", *SERVERS])
def url(request, tmp_path):
    """The URL of a database without tables or views."""
    if request.param in ("sqlite", "duckdb"):
        yield f"{request.param}:///{tmp_path / 'output.db'}"
        return
    server_url = request.getfixturevalue(f"{request.param}_url")
    execute_statements(server_url, "DROP DATABASE IF EXISTS output", "CREATE DATABASE output")
    yield f"{server_url.rpartition('/')[0]}/output"


@pytest.fixture
def write_table(cli, shop, url):
    """Writes the result of a statement to a table at `url`, and returns the outcome."""

    def run_command(statement, *options, table="result"):
        return cli("sql", statement, "--db", shop.path, "-o", url, "--table", table, *options)

    return run_command


@pytest.fixture
def inject_insert_failure(monkeypatch):
    """Call the result to make the insert of each later command fail after a successful batch."""
    from paras_db.output.database import inserts, writer

    def insert_then_fail(connection, table, batch):
        inserts.insert_batch(connection, table, batch)
        connection.exec_driver_sql("SELECT * FROM no_such_table")

    return lambda: monkeypatch.setattr(writer, "insert_batch", insert_then_fail)


def test_table_has_the_rows_of_the_json_format(cli, shop, url):
    command = ["query", "q1", "2%", "30%", "--db", shop.path]
    expected = json.loads(cli(*command, "--format", "json").out)
    outcome = cli(*command, "--output", url, "--table", "rules")
    assert (outcome.code, outcome.out) == (0, "")
    rows = fetch_rows(url, "SELECT rule_id, antecedent, consequent, lift FROM rules")
    assert len(expected) > 10
    assert {row[0]: (json.loads(row[1]), json.loads(row[2]), row[3]) for row in rows} == {
        row["rule_id"]: (row["antecedent"], row["consequent"], row["lift"]) for row in expected
    }


def test_values_keep_their_types(write_table, url):
    statement = """SELECT true AS a, sum(2) AS b, 0.1::DOUBLE AS c, 1.25 AS d,
        DATE '2024-02-29' AS e, TIMESTAMPTZ '2024-03-01 01:02:03.5+02' AS f, '' AS g,
        NULL::VARCHAR AS h, E'=1,"x"\\n\\\\.\\n茶🍵' AS i, [1, 'nan'::DOUBLE] AS j"""
    assert write_table(statement).code == 0
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        table = sqlalchemy.Table("result", sqlalchemy.MetaData(), autoload_with=connection)
        (row,) = connection.execute(table.select())
    assert (row.a, row.b, float(row.c), row.d) == (True, 2, 0.1, Decimal("1.25"))
    assert (row.e, row.f) == (date(2024, 2, 29), datetime(2024, 2, 29, 23, 2, 3, 500_000))
    assert (row.g, row.h, row.i, row.j) == ("", None, '=1,"x"\n\\.\n茶🍵', "[1.0, null]")


def test_infinity_is_null_only_where_it_cannot_be_stored(write_table, url):
    assert write_table("SELECT 'inf'::DOUBLE AS conviction").code == 0
    expected = None if url.startswith("mysql") else float("inf")
    assert fetch_rows(url, "SELECT * FROM result") == [(expected,)]


def test_empty_result_gives_an_empty_table(write_table, url):
    assert write_table("SELECT 1 AS a WHERE false").code == 0
    assert fetch_rows(url, "SELECT a FROM result") == []


def test_all_batches_are_written(write_table, url, monkeypatch):
    monkeypatch.setattr("paras_db.query.lazy_query._BATCH_ROWS", 7)
    assert write_table("SELECT range AS a FROM range(20)").code == 0
    assert fetch_rows(url, "SELECT a FROM result ORDER BY a") == [(a,) for a in range(20)]


def test_names_with_sql_syntax_stay_names(write_table, url):
    table = 'A.b"; `c` 5% {0} :d'
    for column in ("Order", "%(x)s; ?"):
        assert write_table(f'SELECT 1 AS "{column}"', "--force", table=table).code == 0
    assert list_tables(url) == [table]
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    assert [column["name"] for column in sqlalchemy.inspect(engine).get_columns(table)] == [column]


def test_existing_table_needs_force(write_table, url):
    write_table("SELECT 1 AS a")
    outcome = write_table("SELECT 2 AS a")
    assert (outcome.code, "--force" in outcome.err) == (1, True)
    assert fetch_rows(url, "SELECT * FROM result") == [(1,)]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [("SELECT 2 AS a", (2,)), ("SELECT 'x' AS a", ("x",)), ("SELECT 2 AS b, 3 AS c", (2, 3))],
)
def test_force_replaces_rows_and_columns(write_table, url, statement, expected):
    write_table("SELECT 1 AS a")
    assert write_table(statement, "--force").code == 0
    assert (fetch_rows(url, "SELECT * FROM result"), list_tables(url)) == ([expected], ["result"])


@pytest.mark.parametrize("statement", ["SELECT 2 AS a", "SELECT 2 AS b"])
def test_failure_leaves_the_old_table(write_table, url, inject_insert_failure, statement):
    write_table("SELECT 1 AS a")
    inject_insert_failure()
    assert write_table(statement, "--force").code == 1
    assert (fetch_rows(url, "SELECT a FROM result"), list_tables(url)) == ([(1,)], ["result"])


def test_failure_leaves_no_new_table(write_table, url, inject_insert_failure):
    inject_insert_failure()
    assert write_table("SELECT 1 AS a").code == 1
    assert list_tables(url) == []


def test_force_keeps_constraints_and_columns_with_defaults(write_table, url):
    execute_statements(url, "CREATE TABLE result (a INT CHECK (a < 5), b INT DEFAULT 9)")
    assert write_table("SELECT 1 AS a", "--force").code == 0
    assert write_table("SELECT 7 AS a", "--force").code == 1
    assert fetch_rows(url, "SELECT * FROM result") == [(1, 9)]


@pytest.mark.parametrize("statement", ["SELECT 2 AS a", "SELECT 2 AS a, 3 AS b"])
def test_dependent_view_shows_the_new_rows(write_table, url, statement):
    write_table("SELECT 1 AS a")
    execute_statements(url, "CREATE VIEW dependent AS SELECT a FROM result")
    assert write_table(statement, "--force").code == 0
    assert fetch_rows(url, "SELECT * FROM dependent") == [(2,)]


def test_view_is_never_replaced(write_table, url):
    write_table("SELECT 1 AS a")
    execute_statements(url, "CREATE VIEW dependent AS SELECT a FROM result")
    assert "is a view" in write_table("SELECT 2 AS a", "--force", table="dependent").err
    assert fetch_rows(url, "SELECT * FROM dependent") == [(1,)]


@pytest.mark.parametrize("url", POSTGRESQL, indirect=True)
def test_postgresql_grants_survive_a_change_of_columns(write_table, url):
    write_table("SELECT 1 AS a")
    execute_statements(url, "CREATE ROLE reader", "GRANT SELECT ON result TO reader")
    assert write_table("SELECT 'x' AS b", "--force").code == 0
    assert fetch_rows(url, "SELECT has_table_privilege('reader', 'result', 'SELECT')") == [(True,)]


@pytest.mark.parametrize("url", SERVERS[1:], indirect=True)
def test_mariadb_failure_leaves_a_table_without_transactions(
    write_table, url, inject_insert_failure
):
    execute_statements(url, "CREATE TABLE result ENGINE = MyISAM SELECT 1 AS a")
    inject_insert_failure()
    assert write_table("SELECT 2 AS a", "--force").code == 1
    assert fetch_rows(url, "SELECT * FROM result") == [(1,)]


@pytest.mark.parametrize("url", SERVERS, indirect=True)
def test_column_that_a_foreign_key_refers_to_is_not_dropped(write_table, url):
    execute_statements(
        url,
        "CREATE TABLE result (a INT PRIMARY KEY)",
        "CREATE TABLE child (a INT, FOREIGN KEY (a) REFERENCES result (a))",
        "INSERT INTO result VALUES (1)",
    )
    assert write_table("SELECT 2 AS b", "--force").code == 1
    assert fetch_rows(url, "SELECT a FROM result") == [(1,)]
    assert list_tables(url) == ["child", "result"]


@pytest.mark.parametrize("url", SERVERS, indirect=True)
def test_rejected_login_is_not_retryable_and_prints_no_password(cli, shop, url):
    login_url = sqlalchemy.make_url(url).set(username="unknown", password="hunter2")
    login_text = login_url.render_as_string(hide_password=False)
    for outcome in (
        cli("info", "--db", shop.path, "-o", login_text, "--table", "result"),
        cli("ingest", login_text, "--sql", "SELECT 1"),
    ):
        assert (outcome.code, "hunter2" in outcome.err) == (1, False)


@pytest.mark.parametrize("driver", ["postgresql+psycopg", "mysql+pymysql"])
def test_stopped_server_is_retryable_and_prints_no_password(cli, shop, driver):
    pytest.importorskip(driver.partition("+")[2])
    with reserve_closed_port() as port:
        url = f"{driver}://user:hunter2@127.0.0.1:{port}/shop"
        for outcome in (
            cli("info", "--db", shop.path, "-o", url, "--table", "result"),
            cli("ingest", url, "--sql", "SELECT 1"),
        ):
            assert (outcome.code, "hunter2" in outcome.err) == (RETRY_EXIT_CODE, False)


def test_locked_sqlite_output_is_retryable(cli, shop):
    with closing(sqlite3.connect("output.db")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        outcome = cli("info", "--db", shop.path, "-o", "sqlite:///output.db?timeout=0", "--table=t")
    assert outcome.code == RETRY_EXIT_CODE


@pytest.mark.parametrize("url", POSTGRESQL, indirect=True)
def test_postgresql_lock_timeout_is_retryable(write_table, url, monkeypatch):
    write_table("SELECT 1 AS a")
    monkeypatch.setenv("PGOPTIONS", "-c lock_timeout=1")
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql("LOCK TABLE result IN ROW EXCLUSIVE MODE")
        assert write_table("SELECT 2 AS a", "--force").code == RETRY_EXIT_CODE


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-o", "postgresql://user:hunter2@/shop"], "--table NAME"),
        (["-o", "postgresql:/user:hunter2 x@/shop"], "Cannot infer a format"),
        (["-o", "postgresql://user:a@hunter2@/shop", "--table=t"], "%40"),
        (["-o", "unknown://user:hunter2@/shop", "--table=t"], "not a SQLAlchemy URL"),
        (["-o", "rules.csv", "--table=t"], "--output URL"),
        (["-o", "sqlite://", "--table=t"], "in memory"),
        (["-o", "sqlite:///output.db", "--table=t", "--format=csv"], "--format"),
        (["-o", "sqlite:///output.db", "--table", "t" * 10_000], "shorter name"),
    ],
)
def test_invalid_output_is_a_usage_error(cli, shop, options, expected):
    outcome = cli("info", "--db", shop.path, *options)
    assert (outcome.code, expected in outcome.err, "hunter2" in outcome.err) == (2, True, False)


def test_index_is_not_its_own_output(cli, shop):
    outcome = cli("info", "--db", shop.path, "-o", f"duckdb:///{shop.path}", "--table", "t")
    assert (outcome.code, "index that is being read" in outcome.err) == (2, True)
