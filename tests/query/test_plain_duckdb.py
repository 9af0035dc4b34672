"""The stored views and macros, as used from DuckDB without paras-db.

PARAS_DB_OTHER_DUCKDB lists other DuckDBs to compare with, separated as in PATH. Each is the
`duckdb` program, or a directory that `pip install --target` put the Python package in.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from oracle import ORDER_COLUMNS, build_order_lines, generate_random_baskets, generate_random_orders

import paras_db
from paras_db.storage.format import PUBLIC_TABLES

OTHER_DUCKDBS = [
    path for path in os.environ.get("PARAS_DB_OTHER_DUCKDB", "").split(os.pathsep) if path
]
RUN_STATEMENTS = """
import duckdb, sys
connection = duckdb.connect(sys.argv[1], read_only=True)
connection.execute("SET enable_progress_bar = false")
for statement in sys.stdin:
    print(connection.execute(statement).fetchall()[0][0])
"""
REPORT_ERRORS = """
import duckdb, json, sys
connection = duckdb.connect()
connection.execute("SET enable_progress_bar = false")
for statement in json.load(sys.stdin):
    try:
        connection.execute(statement).fetchall()
        print(json.dumps(None))
    except duckdb.Error as error:
        print(json.dumps(str(error)))
"""
PROJECT_DIRECTORY = Path(__file__).parents[2]
PYTHON_PACKAGES = ["", *(path for path in OTHER_DUCKDBS if Path(path).is_dir())]
"""The installed DuckDB, and each other one that is a Python package."""
REQUIRED_ARGUMENTS = {
    **dict.fromkeys(("s", "s1", "s2"), "0.1"),
    **dict.fromkeys(("c", "c1", "c2"), "0.5"),
    **dict.fromkeys(("supports", "confidences"), "[0.1, 0.5]"),
    **dict.fromkeys(("basket", "antecedent", "text"), "'milk'"),
    "consequent": "'bread'",
    "per": "'month'",
    "requested_count": "20",
    "id": "1",
    "baskets": "'baskets'",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """97 baskets, so that few thresholds are short decimals."""
    baskets = generate_random_baskets(11, item_count=7, max_baskets=400)[:97]
    path = tmp_path_factory.mktemp("plain") / "first.duckdb"
    with paras_db.ingest(baskets, path, min_support="3/97", min_confidence="1/7") as index:
        yield index


def fetch_rows(index, statement):
    return index.sql(statement).to_pylist()


def generate_statements(index):
    """Yield statements that cover each macro of an index without baskets."""
    yield from (f"FROM {name}" for name in (*PUBLIC_TABLES, "info", "help", "findings"))
    yield from (row["example"] for row in fetch_rows(index, "FROM help"))
    for number, row in enumerate(fetch_rows(index, "FROM regions")[::7]):
        setting = f"{row['upper_support']!r}, {row['upper_confidence']!r}"
        yield from (f"FROM {macro}({setting})" for macro in ("q1", "q2", "q3"))
        if number % 6 == 0:
            yield f"FROM q1_by_neighbors({setting}, non_redundant := true)"
            yield f"FROM q4({setting}, depth := NULL)"
            yield f"FROM q5({setting})"
            yield f"FROM diff({setting}, 0.1, 0.5, non_redundant := true)"
    yield "FROM q4(0.11, 0.61)"
    yield "FROM suggest(20, non_redundant := true)"
    yield "FROM rule_counts([0.1, 0.2], [0.5, 2/3], non_redundant := true)"
    yield "FROM dominating_rules(20)"
    yield "FROM frequent_itemsets(0.1, closed := true, maximal := true)"
    yield "FROM recommend(['a', 'c'], sort := 'lift')"
    yield "FROM recommendations"
    yield "FROM find_rules(0.1, 0.3, antecedent := 'a', item_none := ['b'], max_consequent := 1)"
    yield "FROM find_rules(0.1, 0.3, item_any := ['A*'], patterns := true, top := 5, skip := 2)"
    yield "FROM find_rules(0.1, 0.3, non_redundant := true, min_antecedent := 2, max_lift := 1.1)"
    yield "FROM diff(0.2, 0.5, 0.1, 0.3, non_redundant := true, productive := true, top := 9)"
    yield "FROM find_rules(0.1, 0.3, sound := 1, non_redundant := true)"
    yield "FROM q2(0.1, 0.3, min_lift := 1.05, min_jaccard := 0.1, item_none := 'b')"
    yield "FROM q2(0.1, 0.3, non_redundant := true, consequent := 'a')"
    yield "FROM q2_steps(0.1, 0.3, min_lift := 1.05)"
    yield "FROM q4_rules(0.11, 0.61)"
    yield "FROM suggest(20, measure := 'lift', productive := true)"
    yield "FROM rule_counts([0.1, 0.2], [1, 1.2], measure := 'lift', c := 0.3)"
    yield "FROM frequent_itemsets(0.1, item := 'a', min_size := 2)"
    yield "SELECT rule_id, round(p_value, 9) FROM find_rules(0.3, 0.3, significant := 1)"


def build_json_query(statement):
    """Return a query for the sorted rows of `statement` as one JSON value."""
    rows = "coalesce(list(to_json(t)::VARCHAR ORDER BY to_json(t)::VARCHAR), [])"
    return f"SELECT to_json({rows}) FROM ({statement}) AS t;"


def generate_basket_statements():
    """Yield statements that need kept baskets, labels, categories or amounts."""
    yield from (f"FROM {name}" for name in ("rules", "itemsets", "baskets", "items", "help"))
    yield "FROM find_rules(0.1, 0.3, antecedent := 'aisle=x', item_none := 'FF', sort := 'revenue')"
    yield from (f"FROM rule_by('AA', ['b'], '{per}')" for per in ("shop", "week", "quarter"))
    yield "FROM rule_baskets('a', 'b', top := 3)"
    yield "SELECT item_a, item_b, round(p_value, 9) FROM substitutes(alpha := 1)"
    yield "FROM recommend('AA', consequent_none := 'y')"
    yield "FROM bought_together()"
    yield "FROM recommendations"
    yield "FROM recommend(['a', 'b'], sort := 'confidence_low', fill_best_sellers := true)"
    yield "FROM shorter_rules(9)"


@pytest.fixture(scope="module")
def order_index(tmp_path_factory):
    path, orders = (
        tmp_path_factory.mktemp("plain") / "orders.duckdb",
        generate_random_orders(5, 200),
    )
    with paras_db.ingest(
        build_order_lines(orders), path, min_support=0.1, **ORDER_COLUMNS
    ) as index:
        yield index


@pytest.mark.slow
@pytest.mark.parametrize("keeps_baskets", [False, True])
@pytest.mark.parametrize("other", OTHER_DUCKDBS or [None])
def test_other_duckdbs_return_the_same_rows(index, order_index, other, keeps_baskets):
    if other is None:
        pytest.skip("set PARAS_DB_OTHER_DUCKDB to compare with other versions of DuckDB")
    program = [sys.executable, "-c", RUN_STATEMENTS]
    if Path(other).is_file():
        program = [other, "-readonly", "-bail", "-list", "-noheader"]
    if keeps_baskets:
        index, statements = order_index, list(generate_basket_statements())
    else:
        statements = list(generate_statements(index))
    # Each runs as a top-level query, because an old optimizer can treat a subquery differently.
    script_lines = [
        f"CREATE OR REPLACE TEMP TABLE result AS {statement}; {build_json_query('FROM result')}"
        for statement in statements
    ]
    process = subprocess.run(
        [*program, index.path],
        input="\n".join(script_lines),
        env=os.environ | {"PYTHONPATH": other},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    for statement, actual in zip(statements, process.stdout.splitlines(), strict=True):
        (expected,) = fetch_rows(index, build_json_query(statement))[0].values()
        assert json.loads(actual) == json.loads(expected), statement


def fetch_columns(index, schema):
    """Return the rows of duckdb_columns() for the five public relations in `schema`."""
    return fetch_rows(
        index,
        f"""SELECT table_name, column_name, data_type, comment FROM duckdb_columns()
            WHERE schema_name = '{schema}' AND list_contains({list(PUBLIC_TABLES)}, table_name)""",
    )


def test_the_five_relations_are_stored_as_integers(index):
    columns = fetch_columns(index, "_paras_store")
    data_types = {column["data_type"] for column in columns if column["column_name"] != "revenue"}
    assert {column["table_name"] for column in columns} == set(PUBLIC_TABLES)
    assert data_types <= {"INTEGER", "INTEGER[]", "BIGINT", "BOOLEAN"}


def test_every_column_of_the_five_views_has_a_comment(index):
    columns = fetch_columns(index, "main")
    assert {column["table_name"] for column in columns} == set(PUBLIC_TABLES)
    assert all(column["comment"] for column in columns)


@pytest.mark.parametrize("name", ["copy.duckdb", "rules.db", "store.duckdb", "it's 2.duckdb"])
def test_a_renamed_file_works(index, tmp_path, name):
    shutil.copy(index.path, tmp_path / name)
    with duckdb.connect(tmp_path / name, read_only=True) as connection:
        assert len(connection.sql("FROM q1(0.1, 0.5)").fetchall()) == len(index.rules(0.1, 0.5)) > 0


@pytest.mark.parametrize("macro", ["q1", "q1_by_neighbors", "q2", "q3", "q4", "q5", "find_rules"])
@pytest.mark.parametrize("setting", ["0.03, 0.5", "0.5, 0.14", "1.5, 0.5", "NULL, 0.5", "1, 0"])
def test_below_a_floor_is_an_error_in_sql(index, macro, setting):
    with pytest.raises(paras_db.UsageError, match=f"floor of {3 / 97}"):
        index.sql(f"SELECT count(*) FROM {macro}({setting})")


def test_a_threshold_can_be_a_subquery(index):
    next_support = index.region(0.3, 0.5)["next_support"][0].as_py()
    sql = "FROM q1((SELECT next_support FROM q2(0.3, 0.5)), 0.5)"
    assert len(index.sql(sql)) == len(index.rules(next_support, 0.5)) > len(index.rules(0.3, 0.5))


def attach_indexes(**indexes):
    """Return a new connection with each index attached under its keyword."""
    connection = duckdb.connect()
    for alias, index in indexes.items():
        connection.execute(f"ATTACH '{index.path}' AS {alias} (READ_ONLY)")
    return connection


@pytest.mark.slow
def test_an_attached_macro_never_reads_another_index(index, paper):
    with attach_indexes(own=paper, other=index) as connection:
        for row in fetch_rows(index, "FROM help"):
            connection.execute("USE own")
            aliased = row["example"].replace(f"{row['macro']}(", f"other.{row['macro']}(")
            with pytest.raises(duckdb.Error, match="another attached index"):
                connection.sql(aliased).fetchall()


def test_views_of_an_attached_index_work_while_another_is_in_use(index, paper):
    with attach_indexes(own=paper, other=index) as connection:
        connection.execute("USE own")
        for name in PUBLIC_TABLES:
            actual = connection.sql(f"FROM other.{name} ORDER BY ALL").to_arrow_table()
            assert actual == index.sql(f"FROM {name} ORDER BY ALL")


def test_findings_view_works_while_another_index_is_in_use(shop, paper):
    with attach_indexes(own=paper, other=shop) as connection:
        connection.execute("USE own")
        rows = connection.sql("FROM other.findings ORDER BY rank").to_arrow_table().to_pylist()
    expected = [
        {
            "rank": rank,
            "antecedent_text": ", ".join(finding["antecedent"]),
            "consequent_text": ", ".join(finding["consequent"]),
            **finding,
        }
        for rank, finding in enumerate(shop.findings().to_pylist(), 1)
    ]
    assert rows == expected != []


def test_macros_of_an_attached_index_work_after_use(index, paper):
    with attach_indexes(own=paper, other=index) as connection:
        connection.execute("USE other")
        assert len(connection.sql("FROM q1(0.1, 0.5)").fetchall()) == len(index.rules(0.1, 0.5))


def collect_errors(package_directory, index, statements):
    """Return each statement's error message or None, with `index` attached as `other`."""
    attach = f"ATTACH '{index.path}' AS other (READ_ONLY)"
    process = subprocess.run(
        [sys.executable, "-c", REPORT_ERRORS],
        input=json.dumps([attach, *statements]),
        env=os.environ | {"PYTHONPATH": package_directory},
        capture_output=True,
        text=True,
        timeout=300,
        check=True,
    )
    attach_error, *errors = map(json.loads, process.stdout.splitlines())
    assert attach_error is None
    return dict(zip(statements, errors, strict=True))


def list_manual_calls(macros):
    """Return the manual's example calls, and a call for each signature in its table of macros."""
    pages = [PROJECT_DIRECTORY / "README.md", *(PROJECT_DIRECTORY / "docs").glob("*.md")]
    manual = "\n".join(page.read_text("utf-8") for page in pages)
    macro_pattern = "|".join(macros)
    calls = set(re.findall(rf'FROM (?:{macro_pattern})\([^;`"\n]*', manual))
    signatures = dict(re.findall(rf"(?m)^\| `({macro_pattern})\((.*?)\)` \|", manual))
    assert signatures.keys() == set(macros)
    for macro, parameters in signatures.items():
        arguments = [
            parameter if ":=" in parameter else REQUIRED_ARGUMENTS[parameter]
            for parameter in parameters.split(", ")
            if parameter != "..."
        ]
        calls.add(f"FROM {macro}({', '.join(arguments)})")
    return sorted(calls)


@pytest.mark.slow
@pytest.mark.parametrize("package_directory", PYTHON_PACKAGES)
def test_every_call_in_the_manual_and_help_runs(index_with_every_macro, package_directory):
    rows = fetch_rows(index_with_every_macro, "FROM help")
    calls = list_manual_calls([row["macro"] for row in rows]) + [row["example"] for row in rows]
    errors = collect_errors(package_directory, index_with_every_macro, ["USE other", *calls])
    assert {call: error for call, error in errors.items() if error} == {}


@pytest.mark.slow
@pytest.mark.parametrize("package_directory", PYTHON_PACKAGES)
def test_macro_called_through_an_alias_requires_use(index_with_every_macro, package_directory):
    calls = [
        row["example"].replace(f"{row['macro']}(", f"other.{row['macro']}(")
        for row in fetch_rows(index_with_every_macro, "FROM help")
    ]
    errors = collect_errors(package_directory, index_with_every_macro, calls)
    assert [call for call, error in errors.items() if "Run_USE" not in str(error)] == []


def test_help_examples_quote_the_names_of_items_and_segments():
    lines = pa.table({"id": [1, 1, 2], "item": ["it's", "b", "b"], "o'clock": list("xxy")})
    with paras_db.ingest(lines, ":memory:", id="id", item="item", segment="o'clock") as index:
        (row,) = fetch_rows(index, "FROM help WHERE macro = 'rule_by'")
        assert row["example"] == "FROM rule_by(['b'], ['it''s'], 'o''clock')"
        assert index.sql(row["example"])["support_count"].to_pylist() == [1, 0]
