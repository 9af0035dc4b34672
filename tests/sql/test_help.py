"""The view `help`, the comments of the macros, and the signatures that the manual shows."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import paras_db

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
PAIRED_BASKETS = [["a", "b"], ["a", "b", "c"], ["a"], ["c"]]
BASKETS_AND_OPTIONS = {
    "length_cap": (PAIRED_BASKETS, {"max_length": 2}),
    "non_redundant": (PAIRED_BASKETS, {"non_redundant": True}),
    "target": (PAIRED_BASKETS, {"target": "b"}),
    "target_with_baskets": (PAIRED_BASKETS, {"target": "b", "keep_baskets": True}),
    "no_rules": ([["a"]], {"keep_baskets": True}),
    "no_items": ([["a"], ["b"]], {"min_support": 1}),
}


@pytest.fixture(scope="module")
def help_rows(index_with_every_macro):
    return index_with_every_macro.sql("FROM help").to_pylist()


def read_table_calls(page, table_header):
    """Return the name and the parameter text of each call in the first column of a table."""
    text = (DOCS_DIRECTORY / page).read_text("utf-8")
    table = text.split(f"\n| {table_header} |")[1].split("\n\n")[0]
    first_cells = [row.split("|")[1] for row in table.splitlines()[2:]]
    return [call for cell in first_cells for call in re.findall(r"`(\w+)\((.*?)\)`", cell)]


def test_help_has_the_comment_and_parameters_of_every_macro(index_with_every_macro, help_rows):
    macros = index_with_every_macro.sql(
        """SELECT function_name, comment, parameters FROM duckdb_functions()
           WHERE database_name = current_database() AND schema_name = 'main' AND NOT internal"""
    )
    actual = {
        row["macro"]: (row["purpose"], re.findall(r"(?:^|, )(\w+)", row["parameters"]))
        for row in help_rows
    }
    assert actual == {
        macro["function_name"]: (macro["comment"], macro["parameters"])
        for macro in macros.to_pylist()
    }


def test_help_starts_with_findings(help_rows):
    assert help_rows[0]["macro"] == "findings"


@pytest.mark.slow
@pytest.mark.parametrize("kind", BASKETS_AND_OPTIONS)
def test_each_help_example_calls_its_macro_and_runs(kind):
    baskets, options = BASKETS_AND_OPTIONS[kind]
    with paras_db.ingest(baskets, ":memory:", **options) as index:
        for row in index.sql("FROM help").to_pylist():
            assert f"{row['macro']}(" in row["example"]
            assert index.sql(row["example"]).column_names


def test_manual_has_the_real_signature_of_each_macro(help_rows):
    documented_by_macro = dict(read_table_calls("sql.md", "Macro"))
    assert documented_by_macro.keys() == {row["macro"] for row in help_rows}
    for row in help_rows:
        actual = row["parameters"].split(", ")
        documented = documented_by_macro[row["macro"]].removesuffix("...").strip(", ").split(", ")
        required = [parameter for parameter in actual if ":=" not in parameter]
        assert documented[: len(required)] == required, row["macro"]
        assert set(documented) <= {"", *actual}, row["macro"]


@pytest.mark.parametrize(("name", "parameter_text"), read_table_calls("python.md", "Method"))
def test_manual_has_the_real_signature_of_each_method(name, parameter_text):
    """The manual lists parameters in order. `name=value` shows a default, or a use of a keyword."""
    signature = inspect.signature(getattr(paras_db.Index, name))
    call = ast.parse(f"{name}({parameter_text})", mode="eval").body
    positional_names = [argument.id for argument in call.args if isinstance(argument, ast.Name)]
    assert positional_names == list(signature.parameters)[1 : 1 + len(positional_names)]

    keyword_names = set(signature.parameters)
    if keywords := signature.parameters.get("keywords"):
        (keyword_type,) = keywords.annotation.__args__
        keyword_names |= keyword_type.__annotations__.keys()
    assert {keyword.arg for keyword in call.keywords if keyword.arg} <= keyword_names
