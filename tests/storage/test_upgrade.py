"""Upgrading an index file to the current format."""

import gzip
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from alembic.script import ScriptDirectory
from assertions import assert_raises_code
from formats import write_fixture
from storage_tools import (
    assert_error_line,
    assert_unchanged,
    build_file_size_limit,
    copy_index_file,
    execute_sql,
    read_public_tables,
    run_command,
    start_paused_command,
)
from stored_test_results import ORDER_OPTIONS, generate_order_lines, read_test_results

import paras_db
from paras_db import IndexFileError
from paras_db.index import get_session
from paras_db.indexing import upgrade
from paras_db.indexing.manifest import IngestManifest
from paras_db.storage import format as file_format
from paras_db.storage.connection import CATALOG

CURRENT_VERSION = file_format.FORMAT_VERSION
NEXT_VERSION = CURRENT_VERSION + 1
SEASONAL_PAIR = {"gloves", "scarf"}
ADD_COLUMN = 'op.execute("ALTER TABLE _paras_store.items ADD COLUMN aisle INTEGER DEFAULT 7")'
CREATE_USER_OBJECTS = """CREATE TABLE prices AS SELECT 'X' AS item, 3 AS price;
    CREATE VIEW strong AS FROM q1(0.2, 0.5); CREATE MACRO twice(x) AS 2 * x"""


@pytest.fixture
def add_format(tmp_path_factory, monkeypatch):
    """Generates one more Alembic revision with a given body, and makes it the current format."""

    def add_revision(body):
        directory = tmp_path_factory.mktemp("migrations") / "copy"
        shutil.copytree(upgrade.MIGRATIONS_DIRECTORY, directory)
        revision = ScriptDirectory(directory).generate_revision(str(NEXT_VERSION), "Aisles.")
        revision_path = Path(revision.path)
        revision_path.write_text(revision_path.read_text().replace('op.execute("")', body))
        monkeypatch.setattr(upgrade, "MIGRATIONS_DIRECTORY", directory)
        monkeypatch.setattr(file_format, "FORMAT_VERSION", NEXT_VERSION)

    return add_revision


def extract_fixture(name, directory):
    """Decompress the saved index `name` into `directory`, and return its path."""
    compressed = (write_fixture.FIXTURE_DIRECTORY / f"{name}.duckdb.gz").read_bytes()
    path = directory / f"{name}.duckdb"
    path.write_bytes(gzip.decompress(compressed))
    return path


def ingest_fixture_orders():
    """Ingest the generated orders as version 0.2 did for `format_2_with_baskets`.

    `format_2_without_baskets` is that version's copy of it, with the same floors.
    """
    options = {"exclude": "i29*", "min_support": 0.03, "max_length": 3, **ORDER_OPTIONS}
    return paras_db.ingest(generate_order_lines(), ":memory:", **options)


def read_stored_tables(path):
    """Return the rows of every table in the private schema of the file `path`."""
    with paras_db.open(path) as index:
        tables = index.sql("FROM duckdb_tables() WHERE schema_name = '_paras_store'")
        return {
            name: index.sql(f"FROM _paras_store.{name} ORDER BY ALL").to_pylist()
            for name in tables["table_name"].to_pylist()
        }


def assert_only_unstratified_tests(index, stratified_index):
    """Assert that `index` has the sound rules of `stratified_index`, tested without strata."""
    actual, stratified = read_test_results(index), read_test_results(stratified_index)
    assert (actual.is_stratified, actual.stratifications) == (False, [])
    assert actual.sound_rules == [
        row
        | {"expected_counts": row["expected_counts"][:1], "p_values": row["p_values"][:1]}
        | {"expected_count": row["expected_counts"][0], "p_value": row["p_values"][0]}
        for row in stratified.sound_rules
    ]
    assert set(index.findings()["expected_for"].to_pylist()) == {None}
    assert SEASONAL_PAIR in list_finding_items(index)
    assert SEASONAL_PAIR not in list_finding_items(stratified_index)


def list_finding_items(index):
    return [{*row["antecedent"], *row["consequent"]} for row in index.findings().to_pylist()]


def describe_schema(create_schema):
    """Return the tables, indexes, sequences and format version that `create_schema` creates."""
    queries = (
        "SELECT schema_name, sql FROM duckdb_tables() ORDER BY ALL",
        "SELECT sql FROM duckdb_indexes() UNION ALL SELECT sql FROM duckdb_sequences()",
        "FROM _paras_store.format",
    )
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH ':memory:' AS {CATALOG}; USE {CATALOG}")
        create_schema(connection)
        return [connection.execute(query).fetchall() for query in queries]


def test_migrations_and_schema_sql_create_the_same_tables():
    migrated_schema = describe_schema(upgrade.apply_migrations)
    assert migrated_schema == describe_schema(file_format.create_tables)
    assert migrated_schema[-1] == [(str(CURRENT_VERSION),)]


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, NEXT_VERSION))
def test_fixture_of_each_format_upgrades_to_a_new_index(version, tmp_path):
    path = extract_fixture(f"format_{version}", tmp_path)
    assert paras_db.upgrade(path) == version
    with paras_db.open(path) as upgraded, write_fixture.build_index(":memory:") as expected:
        assert read_public_tables(upgraded) == read_public_tables(expected)
        assert upgraded.region(0.2, 0.5) == expected.region(0.2, 0.5)


@pytest.mark.slow
def test_format_2_with_baskets_gets_the_recommendations_of_a_new_ingest(tmp_path):
    path = extract_fixture("format_2_with_baskets", tmp_path)
    paras_db.upgrade(path)
    with paras_db.open(path) as upgraded, ingest_fixture_orders() as expected:
        rows = upgraded.sql("FROM recommendations").to_pylist()
        assert rows == expected.sql("FROM recommendations").to_pylist() != []


@pytest.mark.slow
def test_format_2_with_baskets_gets_the_findings_of_a_new_ingest(tmp_path):
    path = extract_fixture("format_2_with_baskets", tmp_path)
    paras_db.upgrade(path)
    with paras_db.open(path) as upgraded, ingest_fixture_orders() as expected:
        assert read_test_results(upgraded).stratification_names == ["size", "period", "store"]
        assert read_test_results(upgraded) == read_test_results(expected)
        assert upgraded.findings().to_pylist() == expected.findings().to_pylist() != []


@pytest.mark.slow
def test_format_2_with_baskets_can_be_appended_to(tmp_path):
    path = extract_fixture("format_2_with_baskets", tmp_path)
    paras_db.upgrade(path)
    lines = generate_order_lines()
    with paras_db.ingest(
        None, path, append=True, where="store <> (SELECT min(store) FROM baskets)"
    ) as index:
        deleted_count = index.ingest_counts.deleted_count
    with paras_db.ingest(lines, path, append=True) as actual, ingest_fixture_orders() as expected:
        assert actual.ingest_counts.added_count == deleted_count > 0
        assert read_public_tables(actual) == read_public_tables(expected)


@pytest.mark.slow
def test_format_2_without_baskets_gets_unstratified_findings(tmp_path):
    path = extract_fixture("format_2_without_baskets", tmp_path)
    paras_db.upgrade(path)
    with paras_db.open(path) as upgraded, ingest_fixture_orders() as stratified:
        assert_only_unstratified_tests(upgraded, stratified)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format_2_with_baskets", "format_2_without_baskets"])
def test_upgrade_stores_the_input_options_of_a_new_ingest(tmp_path, name):
    path = extract_fixture(name, tmp_path)
    paras_db.upgrade(path)
    with paras_db.open(path) as upgraded, ingest_fixture_orders() as new:
        actual, expected = (
            IngestManifest.from_session(get_session(index)) for index in (upgraded, new)
        )
    assert actual.input_options == expected.input_options
    assert actual.read_options == expected.read_options


@pytest.mark.slow
def test_exported_itemsets_get_unstratified_findings(tmp_path):
    path = tmp_path / "rebuilt.duckdb"
    with ingest_fixture_orders() as stratified:
        stratified.export(tmp_path / "export")
        paras_db.ingest(tmp_path / "export" / "itemsets.parquet", path, layout="itemsets").close()
        paras_db.upgrade(path)
        with paras_db.open(path) as rebuilt:
            assert_only_unstratified_tests(rebuilt, stratified)


@pytest.mark.slow
@pytest.mark.parametrize("keep_baskets", [True, False])
def test_upgrade_of_current_format_changes_no_row(tmp_path, keep_baskets):
    path = tmp_path / "current.duckdb"
    with ingest_fixture_orders() as parent:
        paras_db.ingest(parent, path, keep_baskets=keep_baskets).close()
    initial_tables = read_stored_tables(path)
    assert len(initial_tables["stratifications"]) == 3
    assert paras_db.upgrade(path) == CURRENT_VERSION
    assert read_stored_tables(path) == initial_tables


def test_fixture_script_does_not_replace_a_fixture(tmp_path):
    assert gzip.decompress(write_fixture.write_fixture(tmp_path).read_bytes())[8:12] == b"DUCK"
    with pytest.raises(SystemExit, match="exists"):
        write_fixture.write_fixture(tmp_path)


def test_older_format_error_suggests_the_upgrade_command(cli, index_path, add_format):
    add_format(ADD_COLUMN)
    assert_error_line(cli("info").err, "`paras-db upgrade --db paras.duckdb`")


@pytest.mark.slow
def test_upgrade_command_reports_the_formats(cli, index_path, add_format):
    add_format(ADD_COLUMN)
    expected_message = f"Upgraded paras.duckdb from format {CURRENT_VERSION} to {NEXT_VERSION}.\n"
    exit_code, stdout, stderr = cli("upgrade")
    assert (exit_code, stdout) == (0, "")
    assert stderr.startswith(expected_message)
    assert f"already had format {NEXT_VERSION}" in cli("upgrade").err


@pytest.mark.slow
def test_upgrade_applies_a_revision_and_preserves_user_objects(paper, tmp_path, add_format):
    path = copy_index_file(paper, tmp_path, CREATE_USER_OBJECTS)
    add_format(ADD_COLUMN)
    paras_db.upgrade(path)
    assert execute_sql(path, "SELECT DISTINCT aisle FROM _paras_store.items") == [(7,)]
    assert execute_sql(path, "SELECT twice(price) FROM prices") == [(6,)]
    assert len(execute_sql(path, "FROM strong")) == len(paper.rules(0.2, 0.5)) > 1


@pytest.mark.slow
def test_upgrade_recreates_builtin_views_and_macros(paper, tmp_path, add_format):
    make_stale = """CREATE OR REPLACE MACRO q1(s, c) AS TABLE SELECT 1;
        CREATE MACRO _paras_store."re""tired"() AS 1; DROP VIEW regions"""
    path = copy_index_file(paper, tmp_path, make_stale)
    add_format(ADD_COLUMN)
    paras_db.upgrade(path)
    with paras_db.open(path) as index:
        assert read_public_tables(index) == read_public_tables(paper)
        assert index.rules(0.2, 0.5) == paper.rules(0.2, 0.5)
        assert not index.sql("""FROM duckdb_functions() WHERE function_name = 're"tired'""")


@pytest.mark.slow
def test_upgrade_preserves_file_mode_and_storage_version(paper, index_path, add_format):
    index_path.chmod(0o640)
    add_format(ADD_COLUMN)
    paras_db.upgrade(index_path)
    assert os.listdir(index_path.parent) == [index_path.name]
    assert stat.S_IMODE(index_path.stat().st_mode) == 0o640
    storage_query = f"SELECT tags FROM duckdb_databases() WHERE database_name = '{CATALOG}'"
    with paras_db.open(index_path) as index:
        assert index.sql(storage_query) == paper.sql(storage_query)


@pytest.mark.parametrize("failure", ['op.execute("FROM missing")', 'raise ValueError("missing")'])
def test_revision_that_fails_after_a_commit_changes_nothing(paper, tmp_path, add_format, failure):
    path = copy_index_file(paper, tmp_path, CREATE_USER_OBJECTS)
    add_format(f'{ADD_COLUMN}; op.execute("COMMIT; BEGIN"); {failure}')
    with assert_unchanged(tmp_path), assert_raises_code(IndexFileError, "upgrade_failed") as raised:
        paras_db.upgrade(path)
    assert "missing" in raised.value.fields["reason"]


@pytest.mark.parametrize("command_name", ["info", "upgrade"])
def test_newer_format_is_rejected(cli, paper, tmp_path, command_name):
    copy_index_file(paper, tmp_path, "UPDATE _paras_store.format SET version_num = '99'")
    assert_error_line(cli(command_name).err, "Install a newer paras-db")


@pytest.mark.slow
def test_upgrade_preserves_changes_in_the_write_ahead_log(index_path):
    program = f"""import duckdb, os; connection = duckdb.connect({str(index_path)!r})
connection.execute("CREATE TABLE uncheckpointed AS SELECT 5"); os._exit(0)"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert index_path.with_name("paras.duckdb.wal").exists()
    paras_db.upgrade(index_path)
    assert os.listdir(index_path.parent) == ["paras.duckdb"]
    assert execute_sql(index_path, "FROM uncheckpointed") == [(5,)]


@pytest.mark.slow
def test_concurrent_change_aborts_the_upgrade(index_path):
    function_path = f"{upgrade.__name__}.{upgrade.apply_migrations.__name__}"
    with start_paused_command(function_path, "upgrade", "--db", index_path) as process:
        execute_sql(index_path, CREATE_USER_OBJECTS)
        _, stderr = process.communicate("\n")
    assert_error_line(stderr, "Run the upgrade again")
    assert execute_sql(index_path, "FROM prices") == [("X", 3)]


@pytest.mark.slow
@pytest.mark.parametrize("spare_bytes", [-1000, 0])
def test_full_disk_changes_nothing(index_path, spare_bytes):
    setup = build_file_size_limit(index_path.stat().st_size + spare_bytes)
    with assert_unchanged(index_path.parent):
        process = run_command("upgrade", "--db", index_path, setup=setup)
    assert_error_line(process.stderr, "File too large")
