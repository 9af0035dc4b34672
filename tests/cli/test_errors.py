"""Exit codes and error output of the command line."""

import shlex

import pytest

from paras_db.cli.ambiguity import format_ambiguity_details
from paras_db.readers import ReadOptions
from paras_db.readers.ambiguity import AmbiguousInputError, LayoutCandidate


def get_suggested_command(arguments, option_changes, **read_options):
    """Return the command that replaces `arguments` for a candidate with `option_changes`."""
    error = AmbiguousInputError(
        "Ambiguous",
        code="ambiguous_input",
        options=ReadOptions(**read_options),
        sample_rows=[],
        candidates=[LayoutCandidate("so", option_changes)],
    )
    return format_ambiguity_details(error, arguments)[-1].strip()


@pytest.mark.parametrize(
    ("line", "exit_code", "expected_text"),
    [
        ("query q1 12 0.5", 2, "12%"),
        ("query q1 0.1 high", 2, "'high'"),
        ("query q1 -0.1 0.5", 2, "negative"),
        ("query q1 0.1", 2, "MINCONF"),
        ("query q6 0.1 0.5", 2, "q6"),
        ("query q4 0.1 0.5 --non-redundant", 2, "--non-redundant"),
        ("query q2 0.1 0.5 --limit 1", 2, "--limit"),
        ("query q1 0.1 0.5 --depth 1", 2, "--depth"),
        ("query q4 0.1 0.5 --depth far", 2, "--depth"),
        ("query q1 0.1 0.5 --sort size", 2, "--sort"),
        ("query q1 0.1 0.5 --limit -1", 2, "--limit"),
        ("query q1 0.1 0.5 --min-lift big", 2, "--min-lift"),
        ("query q1 0.1 0.5 --antecedent x", 2, '"X"'),
        ("recommend nothing", 2, "nothing"),
        ("recommend X --every-item", 2, "--every-item"),
        ("recommend X --layout table", 2, "--for"),
        ("diff 0.1 0.1 0.2 0.2 --db other.duckdb", 2, "--db"),
        ("ingest a.csv --id x --item A --item B", 2, "--item"),
        ("query q1 0.1 0.5 --limit=1 --limit 2", 2, "--limit"),
        ("plot -o a.png --log-support --linear-support", 2, "--log-support"),
        ("query q1 0.1 0.5 -o rules.html", 2, "--format"),
        ("query q1 0.1 0.5 -o rules", 2, "--format"),
        ("explain 13", 2, "12 rules"),
        ("sql 'FROM nowhere'", 2, "nowhere"),
        ("sql 'DROP VIEW rules'", 2, "read-only"),
        ("sql 'FROM q1(2, 0.5)'", 2, "floor"),
        ("ingest missing.csv", 1, "--force"),
    ],
)
def test_invalid_command_prints_one_line_that_names_the_cause(
    cli, paper, line, exit_code, expected_text
):
    result = cli(*shlex.split(line), "--db", paper.path)
    assert (result.code, result.out, result.err.count("\n")) == (exit_code, "", 1)
    assert expected_text in result.err


@pytest.mark.parametrize(
    ("line", "filename"),
    [
        ("info", "paras.duckdb"),
        ("query q1 0.1 0.1", "paras.duckdb"),
        ("ingest missing.csv", "missing.csv"),
    ],
)
def test_missing_file_is_named(cli, line, filename):
    result = cli(*line.split())
    assert (result.code, result.out) == (1, "")
    assert filename in result.err


def test_ambiguous_input_prints_a_command_that_runs(cli, tmp_path):
    lines = [f"{order},{item}\n" for order in range(30) for item in ("tea", "jam")]
    (tmp_path / "orders.csv").write_text("order,product\n" + "".join(lines))
    result = cli("ingest", "orders.csv", "--min-support", "0.5")
    assert result.code == 1
    commands = [line for line in result.err.splitlines() if line.startswith("  paras-db ")]
    arguments = shlex.split(commands[0])[1:]
    assert arguments[:4] == ["ingest", "orders.csv", "--min-support", "0.5"]
    assert cli(*arguments).code == 0


@pytest.mark.parametrize("old_arguments", [["--separator", "tab"], ["--separator=tab"]])
def test_suggested_command_replaces_the_old_value_of_an_option(old_arguments):
    arguments = ["ingest", *old_arguments, "a.csv"]
    command = get_suggested_command(arguments, {"separator": ","}, separator="tab")
    assert command == "paras-db ingest a.csv --separator comma"


def test_suggested_command_puts_options_before_the_double_dash():
    arguments = ["ingest", "--no-header", "--", "postgresql://ann:secret@example.invalid/shop"]
    command = get_suggested_command(arguments, {"header": True}, header=False)
    assert command == "paras-db ingest --header -- URL"


@pytest.mark.parametrize(
    "argument",
    [
        "postgresql://ann:hunter2@example.invalid/shop",
        "postgresql://db.invalid/shop?sslpassword=hunter2",
        "mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Dhunter2",
        "snowflake://ann@db.invalid/shop?token=hunter2",
        "--sql=FROM postgres_scan('host=db.invalid password=hunter2', 'public', 'lines')",
        "--sql=FROM 'https://ann:hunter2@db.invalid/lines.csv'",
    ],
)
def test_suggested_command_has_no_password(argument):
    assert "hunter2" not in get_suggested_command(["ingest", argument], {"layout": "table"})
