"""Results written to files are complete, bounded in memory, and never contain formulas."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import zipfile
from contextlib import suppress

import fastexcel
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from claims import generate_orders, ingest_orders
from storage_tools import assert_error_line, build_command

import paras_db
from paras_db.index import get_query_builder, get_session
from paras_db.output import xlsx
from paras_db.output.writers import write_rows
from paras_db.query import lazy_query, recommend

NAMES = ["=1+1", "007", "1-2", "<r><t>x</t></r>", "a;=1+1;b", "a\n@b", "nuts, salted", "http://a.b"]


@pytest.fixture(scope="module")
def names_index(tmp_path_factory):
    """An index of `NAMES`, which a spreadsheet could evaluate or convert."""
    path = tmp_path_factory.mktemp("names") / "names.duckdb"
    with paras_db.ingest([["x", name] for name in NAMES], path, min_support=0) as index:
        yield index


@pytest.fixture
def run_on_names(cli, names_index):
    return lambda *arguments: cli(*arguments, "--db", names_index.path)


def read_sheet(path):
    return fastexcel.read_excel(path).load_sheet(0).to_arrow().to_pylist()


def test_workbook_contains_every_rule(cli, shop):
    assert cli("query", "q1", 0.03, 0.3, "--db", shop.path, "-o", "rules.XLSX").code == 0
    expected, actual = shop.rules(0.03, 0.3, sort="lift").to_pylist(), read_sheet("rules.XLSX")
    assert len(actual) > 20
    for row, rule in zip(actual, expected, strict=True):
        assert row["antecedent"] == ", ".join(rule["antecedent"])
        assert row["lift"] == pytest.approx(rule["lift"], rel=1e-15)
        assert (row["rule_id"], row["productive"]) == (rule["rule_id"], rule["productive"])


@pytest.mark.slow
def test_findings_workbook_leads_with_distinct_labels_and_the_main_counts(cli, tmp_path):
    ingest_orders(generate_orders(seed=0), tmp_path / "paras.duckdb").close()
    assert cli("findings", "--antecedent", "a", "-o", "findings.xlsx").code == 0
    first_row = read_sheet("findings.xlsx")[0]
    assert list(first_row)[:5] == [
        "antecedent_labels",
        "consequent_labels",
        "support_count",
        "expected_count",
        "excess",
    ]
    assert (first_row["antecedent_labels"], first_row["antecedent"]) == ("Mug [a]", "a")


def test_workbook_stores_names_as_text(run_on_names):
    assert run_on_names("query", "q1", 0, 1, "--format", "xlsx", "-o", "rules.xlsx").code == 0
    names = {row["antecedent"] for row in read_sheet("rules.xlsx")}
    assert names == {f'"{name}"' if "," in name else name for name in NAMES}
    sheet_xml = zipfile.ZipFile("rules.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet_xml
    assert b"hyperlink" not in sheet_xml


@pytest.mark.parametrize(
    ("build_query", "maximum"),
    [
        (lambda builder: builder.rules(0, 0), 5),
        (lambda builder: builder.sql("FROM range(6)"), 5),
        (lambda builder: builder.sql("SELECT repeat('a', 40000)"), 32_767),
    ],
)
def test_exceeding_excel_limit_raises_error(names_index, monkeypatch, build_query, maximum):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 5)
    with assert_raises_code(paras_db.LimitError, "excel_limit", maximum=maximum):
        write_rows(build_query(get_query_builder(names_index)), "xlsx", io.BytesIO())


def test_exceeding_excel_limit_leaves_no_file(run_on_names, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 5)
    assert_error_line(run_on_names("sql", "FROM range(6)", "-o", "out.xlsx").err)
    assert os.listdir() == []


def test_workbook_at_row_limit_is_written(run_on_names, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 5)
    assert run_on_names("sql", "FROM range(5)", "-o", "out.xlsx").code == 0
    assert len(read_sheet("out.xlsx")) == 5


@pytest.mark.slow
@pytest.mark.parametrize("format_arguments", [[], ["--format", "table"]])
def test_table_in_file_is_not_truncated(cli, shop, tmp_path, format_arguments):
    cli("query", "q1", 0.02, 0.1, "--db", shop.path, *format_arguments, "-o", "out.txt")
    text = (tmp_path / "out.txt").read_text()
    assert text.count("=>") == shop.count(0.02, 0.1) > 1000
    assert "not shown" not in text


@pytest.mark.parametrize("arguments", [["query", "q1", 0, 0], ["recommend", "x", "--min-lift", 0]])
def test_csv_has_no_formula_with_any_list_separator(run_on_names, arguments):
    output = run_on_names(*arguments, "--format", "csv").out
    assert "1+1" in output
    assert not re.search(r'[;\n]\s*"?[=@]', output)


def test_csv_item_lists_round_trip_as_json(run_on_names):
    rules = csv.DictReader(io.StringIO(run_on_names("query", "q1", 0, 1, "--format", "csv").out))
    assert {json.loads(rule["antecedent"])[0] for rule in rules} == set(NAMES)


def test_csv_does_not_escape_signed_numbers(run_on_names, tmp_path):
    (tmp_path / "new.csv").write_text("id,item\n-7,x\n+4412,x\n-7+1,x\n")
    arguments = ["--for", "new.csv", "--id", "id", "--item", "item", "--limit", 1, "--min-lift", 0]
    rows = csv.DictReader(io.StringIO(run_on_names("recommend", *arguments, "--format", "csv").out))
    assert sorted(row["basket_id"] for row in rows) == ["'-7+1", "+4412", "-7"]


@pytest.mark.parametrize(
    "run_query",
    [
        lambda index: index.rules(0.02, 0.2, sort="leverage"),
        lambda index: index.rules(1, 1),
        lambda index: index.diff(0.05, 0.5, 0.02, 0.6, sort="lift"),
        lambda index: index.sql("FROM rules ORDER BY rule_id"),
    ],
)
def test_batches_are_bounded_and_concatenate_to_table(shop, monkeypatch, run_query):
    monkeypatch.setattr(lazy_query, "_BATCH_BYTES", 100 * get_session(shop).max_row_bytes)
    reader = run_query(shop.as_batches)
    batches = list(reader)
    assert all(len(batch) <= 100 for batch in batches)
    assert pa.Table.from_batches(batches, reader.schema) == run_query(shop)


@pytest.mark.slow
def test_recommendations_do_not_depend_on_batch_size(shop, examples, monkeypatch):
    options = {"id": "order", "item": "product", "limit": 2}
    expected = shop.recommend_many(examples / "orders.csv", **options)
    monkeypatch.setattr(recommend, "_MAX_TABLE_ROWS", 300)
    assert shop.as_batches.recommend_many(examples / "orders.csv", **options).read_all() == expected


@pytest.mark.slow
def test_table_footer_counts_recommendations_of_all_batches(cli, shop, examples, monkeypatch):
    monkeypatch.setattr(recommend, "_MAX_TABLE_ROWS", 300)
    output = cli("recommend", "--for", examples / "shop.csv", "--limit", 1, "--db", shop.path).out
    total = len(shop.recommend_many(examples / "shop.csv", limit=1))
    assert f"{total:,} recommendations; {total - 20:,} more not shown" in output


@pytest.mark.slow
def test_terminal_shows_progress_while_file_is_written(shop, tmp_path):
    controller, terminal = pty.openpty()
    argv = build_command("query", "q1", 0.01, 0, "--db", shop.path, "-o", tmp_path / "out.csv")
    output = b""
    with subprocess.Popen(argv, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with open(controller, "rb", buffering=0) as reader, suppress(OSError):
            while chunk := reader.read(4096):
                output += chunk
    assert b"Writing rows" in output
    assert (tmp_path / "out.csv").read_text().count("\n") == shop.info.rules + 1
