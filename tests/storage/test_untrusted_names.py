"""The item names of an untrusted index cannot control a terminal or run in a spreadsheet."""

import csv
import io
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
from storage_tools import build_command, copy_index_file

import paras_db

UNSAFE_NAMES = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(A1)",
    "\uff1d1",
    "\x1b]0;x\x07",
    "\x9b2J",
    "[red]a[/]",
    "\u202eb",
]
CONTROL_CHARACTERS = set("\x1b\x07\x9b\u202e")
NAME_QUERY = """SELECT items[1] AS "=name", items[1]::INTINT, items FROM itemsets WHERE size = 1"""


@pytest.fixture(scope="module")
def unsafe_index(tmp_path_factory):
    path = tmp_path_factory.mktemp("unsafe") / "unsafe.duckdb"
    with paras_db.ingest([["x", name] for name in UNSAFE_NAMES], path, min_support=0.01) as index:
        yield index


@pytest.fixture
def fetch_csv_rows(cli, unsafe_index, tmp_path):
    """Runs a command on an index that also redefines the functions that CSV escaping could use."""
    redefinitions = """CREATE MACRO regexp_replace(a, b, c) AS a; CREATE MACRO to_json(a) AS '=1';
        CREATE TYPE "INTINT" AS VARCHAR"""
    copy_index_file(unsafe_index, tmp_path, redefinitions)
    return lambda *arguments: list(csv.reader(io.StringIO(cli(*arguments, "--format", "csv").out)))


@pytest.mark.parametrize(
    "arguments",
    [("sql", NAME_QUERY), ("query", "q1", 0.01, 0), ("recommend", "x", "--min-lift", 0)],
)
def test_no_csv_cell_starts_a_formula(fetch_csv_rows, arguments):
    rows = fetch_csv_rows(*arguments)
    first_characters = {cell[0] for row in rows for cell in row if cell not in ("", "+1")}
    assert len(rows) > 5
    assert not first_characters & set("=+@\uff1d")


def test_csv_escaping_preserves_numbers_and_lists(fetch_csv_rows):
    _, *rows = fetch_csv_rows("sql", NAME_QUERY)
    assert {json.loads(row[2])[0] for row in rows} == {"x", *UNSAFE_NAMES}
    assert ["-1", "-1", '["-1"]'] in rows
    assert ["'=1+1", "'=1+1", '["=1+1"]'] in rows


@pytest.mark.parametrize(
    "command_line",
    [
        "query q1 0.01 0 --limit 50",
        "query q5 1/9 1/9",
        "query q1 0.01 0 --antecedent 2J",
        "itemsets 0.01",
        "recommend x --min-lift 0",
        "explain 1",
        "diff 0.01 1 0.01 0",
        "sql FROM/**/itemsets",
        "sql SELECT/**/error(string_agg(name))FROM/**/_paras_store.items",
    ],
)
def test_tables_and_messages_contain_no_control_characters(cli, unsafe_index, command_line):
    outcome = cli(*command_line.split(), "--db", unsafe_index.path)
    text = outcome.out + outcome.err
    assert text
    assert not set(text) & CONTROL_CHARACTERS


@pytest.mark.slow
@pytest.mark.parametrize("format_name", ["table", "csv", "json"])
def test_terminal_receives_no_control_characters(unsafe_index, format_name):
    read_descriptor, terminal_descriptor = pty.openpty()
    query = "SELECT name FROM _paras_store.items"
    argv = build_command("sql", query, "--db", unsafe_index.path, "--format", format_name)
    output = b""
    with subprocess.Popen(argv, stdout=terminal_descriptor) as process:
        os.close(terminal_descriptor)
        with open(read_descriptor, "rb", buffering=0) as reader, suppress(OSError):
            while chunk := reader.read(4096):
                output += chunk
    assert process.returncode == 0
    assert "[red]a[/]" in output.decode()
    assert not set(output.decode()) & CONTROL_CHARACTERS
