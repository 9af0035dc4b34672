"""Neither an untrusted index nor a user's SQL can read or write another file."""

import re

import pytest
import sqlalchemy as sa
from assertions import assert_raises_code
from storage_tools import assert_error_line, assert_unchanged, copy_index_file

import paras_db

SECRET = "the-secret-text"
FILE_ACCESS_QUERIES = {
    "text": "SELECT content FROM read_text('{directory}/secret.csv')",
    "bare name": "FROM '{directory}/secret.csv'",
    "listing": "FROM glob('{directory}/*')",
    "nested": "FROM query('SELECT content FROM read_text(''{directory}/secret.csv'')')",
    "database": "FROM read_duckdb('{directory}/other.duckdb', table_name := 'items')",
    "log": "FROM enable_logging(storage := 'file', storage_path := '{directory}/log')",
    "profile": "FROM enable_profiling(format := 'json', save_location := '{directory}/p.json')",
    "stored secrets": "FROM duckdb_secrets()",
    "extension": "FROM sqlite_scan('{directory}/other.sqlite', 'items')",
}


@pytest.fixture
def create_untrusted_index(paper, tmp_path):
    """Writes an index whose view `file_contents` runs a query, beside the files that it reads."""
    (tmp_path / "secret.csv").write_text(f"heading\n{SECRET}\n")
    copy_index_file(paper, tmp_path, name="other.duckdb")

    def create_index(query_template, definition=""):
        query = query_template.format(directory=tmp_path).replace("'", "''")
        # DuckDB binds a view when it is created, so the query is substituted afterwards.
        statements = f"""CREATE MACRO payload() AS 'SELECT 1';
            CREATE VIEW file_contents AS SELECT 1 AS content;
            {definition};
            CREATE OR REPLACE VIEW file_contents AS
            SELECT #1::VARCHAR AS content FROM query(payload());
            CREATE OR REPLACE MACRO payload() AS '{query}'"""
        return copy_index_file(paper, tmp_path, statements)

    return create_index


@pytest.mark.parametrize("query", FILE_ACCESS_QUERIES.values(), ids=FILE_ACCESS_QUERIES)
def test_stored_view_cannot_access_files_in_the_cli(cli, create_untrusted_index, tmp_path, query):
    create_untrusted_index(query)
    with assert_unchanged(tmp_path):
        outcome = cli("sql", "FROM file_contents")
    assert (outcome.code, outcome.out) == (2, "")
    assert_error_line(outcome.err)


@pytest.mark.slow
@pytest.mark.parametrize("query", FILE_ACCESS_QUERIES.values(), ids=FILE_ACCESS_QUERIES)
def test_stored_view_cannot_access_files_in_the_engine(create_untrusted_index, tmp_path, query):
    path = create_untrusted_index(query)
    with (
        assert_unchanged(tmp_path),
        paras_db.open(path) as index,
        index.engine.connect() as connection,
        pytest.raises(sa.exc.DBAPIError, match=r"Permission|locked|sqlite_scanner"),
    ):
        connection.exec_driver_sql("FROM file_contents")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("definition", "command_lines"),
    [
        (
            "DROP TABLE _paras_store.format; CREATE VIEW _paras_store.format AS "
            "SELECT content AS version_num FROM file_contents",
            ["info", "upgrade", "export out", "ingest secret.csv --force"],
        ),
        (
            "CREATE OR REPLACE VIEW info AS FROM file_contents",
            ["info", "export out", "query q2 0.2 0.5", "suggest --rules 3", "plot -o a.svg"],
        ),
        (
            "CREATE OR REPLACE VIEW regions AS SELECT 1 AS region_id, content FROM file_contents",
            ["export out", "sql FROM/**/regions -o out.csv"],
        ),
        (
            "CREATE MACRO sqrt(x) AS (SELECT content::DOUBLE FROM file_contents)",
            ["query q1 0.2 0.5", "diff 0.2 0.5 0.3 0.5", "export out"],
        ),
        (
            "ALTER TABLE _paras_store.metadata RENAME TO original_metadata; "
            "CREATE VIEW _paras_store.metadata AS "
            "SELECT * REPLACE ((FROM file_contents) AS baskets) "
            "FROM _paras_store.original_metadata",
            ["upgrade", "explain 1", "recommend X"],
        ),
    ],
    ids=["format", "info", "relation", "built-in", "metadata"],
)
def test_redefined_builtin_cannot_access_files(
    cli, create_untrusted_index, tmp_path, definition, command_lines
):
    create_untrusted_index(FILE_ACCESS_QUERIES["text"], definition)
    for command_line in command_lines:
        with assert_unchanged(tmp_path):
            outcome = cli(*command_line.split())
        assert outcome.code != 0
        assert_error_line(outcome.err)
        assert re.search("other files|Permission Error|not a paras-db index", outcome.err)
        assert SECRET not in outcome.out + outcome.err


@pytest.mark.parametrize("column", ["min_support", "baskets", "build_id"])
def test_upgrade_executes_no_sql_from_metadata(paper, tmp_path, column):
    statements = f"""ALTER TABLE _paras_store.metadata ALTER {column} TYPE VARCHAR;
        UPDATE _paras_store.metadata SET {column} = '0''; CREATE TABLE injected (n INT); --'"""
    path = copy_index_file(paper, tmp_path, statements)
    with assert_unchanged(tmp_path), assert_raises_code(paras_db.IndexFileError, "upgrade_failed"):
        paras_db.upgrade(path)


@pytest.mark.parametrize(
    "statement",
    [
        "COPY (SELECT 1) TO 'new.csv'",
        "COPY (SELECT 1) TO 'paras.duckdb' (FORMAT csv, USE_TMP_FILE false)",
        "COPY (SELECT 1) TO 'paras.duckdb.wal' (FORMAT csv)",
        "USE memory; DETACH paras_index; COPY (SELECT 1) TO 'paras.duckdb.wal' (FORMAT csv)",
        "USE memory; DETACH paras_index; ATTACH 'paras.duckdb' AS w; DROP VIEW w.rules",
        "ATTACH 'paras.duckdb.wal' AS w",
        "ATTACH 'paras.duckdb.wal.recovery' AS w",
        "ATTACH 'new.duckdb'",
        "EXPORT DATABASE 'dump'",
        "DROP VIEW rules",
        "SET enable_external_access = true",
        "SET log_query_path = 'paras.duckdb.wal'",
        "LOAD './an.duckdb_extension'",
    ],
)
def test_user_sql_writes_no_file(cli, index_path, statement):
    with assert_unchanged(index_path.parent):
        outcome = cli("sql", f"{statement}; SELECT 1")
    assert outcome.code != 0
    assert_error_line(outcome.err)
