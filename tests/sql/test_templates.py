"""The SQL templates, and the creation of their macros on demand."""

import gzip
import re
import subprocess
import sys
from pathlib import Path
from uuid import UUID

import duckdb
import pytest

import paras_db
from paras_db.model.index_features import IndexFeatures
from paras_db.model.ranges import RangeMetadata
from paras_db.model.scope import Scope
from paras_db.sql.render import IndexParameters, render_index_definitions
from paras_db.storage.format import FORMAT_VERSION, create_tables
from paras_db.storage.macro_installer import MacroInstaller

ALL_FEATURES = IndexFeatures(
    keeps_baskets=True,
    has_ids=True,
    has_dates=True,
    segments=["shop"],
    has_labels=True,
    has_amounts=True,
    categories=["aisle"],
)
METADATA = {
    **dict.fromkeys(("baskets", "items", "rules", "regions"), 7),
    "cap_count": 0,
    "min_support": 0.1,
    "min_confidence": 0.1,
    "build_id": str(UUID(int=1)),
    **vars(ALL_FEATURES),
    **vars(Scope()),
    **vars(RangeMetadata()),
}


@pytest.fixture
def connection():
    """A database with the stored tables and no rows."""
    with duckdb.connect() as connection:
        create_tables(connection)
        yield connection


def list_macro_names(connection):
    rows = connection.sql("SELECT function_name FROM duckdb_functions() WHERE NOT internal")
    return {name for (name,) in rows.fetchall()}


@pytest.mark.parametrize("features", [IndexFeatures(), ALL_FEATURES])
@pytest.mark.parametrize("scope", [Scope(), Scope(non_redundant=True), Scope(targets=["milk"])])
def test_each_private_name_is_a_declared_reference_to_an_earlier_object(
    connection, features, scope
):
    tables = connection.sql("SELECT schema_name || '.' || table_name FROM duckdb_tables()")
    existing_names = {name for (name,) in tables.fetchall()}
    definitions = render_index_definitions(IndexParameters(features=features, scope=scope))
    for name, definition in definitions.items():
        used_names = set(re.findall(r"_paras_store\.\w+", definition.sql)) - {name}
        assert used_names <= definition.references <= existing_names, name
        existing_names.add(name)


@pytest.mark.parametrize(
    "statement",
    [
        "FROM q1(0.1, 0.1)",
        "SELECT 'é' AS items FROM -- q2()\n \"Q1\" (0.1, 0.1)",
        "FROM query('SELECT ''q2()'' FROM q1(0.1, 0.1)')",
    ],
)
def test_only_the_macros_that_a_statement_needs_are_created(connection, statement):
    MacroInstaller(METADATA).install_required(connection, statement)
    assert connection.sql(statement).fetchall() == []
    assert list_macro_names(connection).isdisjoint({"q2", "find_rules", "p_values"})


def test_a_table_is_loaded_once_when_a_statement_first_needs_it(connection):
    calls = []
    installer = MacroInstaller(METADATA, {"_paras_store.baskets": calls.append})
    installer.install_required(connection, "SELECT baskets, items FROM info")
    assert calls == []
    installer.install_required(connection, "FROM items")
    assert calls == [connection]
    installer.install_required(connection, "FROM baskets")
    assert calls == [connection]


@pytest.mark.parametrize("name", ["it's", 'a "b"', "two\nlines", "{{ 1 + 1 }}", "$text$ -- x"])
def test_a_column_name_is_rendered_as_text(connection, name):
    metadata = METADATA | {"segments": [name], "categories": [name]}
    MacroInstaller(metadata).install_required(connection, "FROM baskets JOIN items JOIN help")
    assert connection.sql("FROM baskets").columns[-1] == name
    assert connection.sql("FROM items").columns[-1] == name


@pytest.mark.parametrize("column", ["baskets", "min_support", "build_id"])
def test_malformed_metadata_is_rejected_before_rendering(column):
    with pytest.raises(ValueError, match=r"invalid literal|could not convert|badly formed"):
        IndexParameters.from_metadata(METADATA | {column: "1 + 1"})


def test_compute_lift_equals_the_column_of_the_view():
    baskets = [["a", "b"], ["a"], ["b", "c"], ["a", "b", "c"], ["c"], ["a", "c"], ["a", "b"]]
    with paras_db.ingest(baskets, ":memory:", min_support=0.1, min_confidence=0.1) as index:
        rows = index.sql(
            """SELECT lift, _paras_store.compute_lift(
                support_count, antecedent_count, consequent_count, 7
            ) AS computed_lift FROM rules"""
        )
    assert len(rows) == 12
    assert rows["computed_lift"] == rows["lift"]


def test_baskets_are_matched_to_each_side_of_several_rules(connection):
    statement = """
        WITH
        rule_items(rule_id, item, is_antecedent) AS (VALUES
            (1, 'a', true), (1, 'b', true), (1, 'c', false), (2, 'c', true), (2, 'a', false)
        ),
        basket_items(basket_id, item, amount) AS (VALUES
            (1, 'a', 1), (1, 'b', 2), (1, 'c', 4), (2, 'a', 8), (2, 'd', 16), (3, 'd', 32)
        )
        FROM _paras_store.match_baskets_to_rules('rule_items', 'basket_items') ORDER BY ALL"""
    MacroInstaller(METADATA).install_required(connection, statement)
    assert connection.sql(statement).fetchall() == [
        (1, 1, True, True, 7),
        (1, 2, False, False, 8),
        (2, 1, True, True, 5),
        (2, 2, False, True, 8),
    ]


@pytest.mark.slow
def test_querying_a_file_does_not_import_jinja(tmp_path):
    fixture_path = Path(__file__).parents[1] / "formats" / f"format_{FORMAT_VERSION}.duckdb.gz"
    index_path = tmp_path / "index.duckdb"
    index_path.write_bytes(gzip.decompress(fixture_path.read_bytes()))
    program = """
import sys, paras_db
with paras_db.open(sys.argv[1]) as index:
    assert len(index.rules(0.2, 0.5, item="bread")) > 0
    assert len(index.recommend(["butter"])) > 0
assert "jinja2" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, index_path], check=True, timeout=120)
