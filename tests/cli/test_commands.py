"""The output of the commands, on indexes without stored baskets."""

import csv
import io
import json
import random
import re
import shlex

import pyarrow.parquet as pq
import pytest

import paras_db
from paras_db.cli.group import COMMANDS

ROW_COMMANDS = [
    "query q1 0.1 0.5",
    "query q2 0.2 0.4",
    "query q3 0.2 0.5",
    "query q4 0.2 0.4 --depth all",
    "query q5 0.2 0.5",
    "suggest --rules 4",
    "diff 0.1 0.1 0.1 0.2 --non-redundant",
    "explain 5",
    "itemsets 0.2 --maximal",
    "recommend X --min-lift 0",
    "sql 'FROM regions'",
]


@pytest.fixture
def run_on_paper(cli, paper):
    """Runs a command line on the index of the paper's example."""
    return lambda line: cli(*shlex.split(line), "--db", paper.path)


def parse_strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def parse_suggested_commands(text):
    return [shlex.split(line) for line in re.findall(r": paras-db (.*)", text)]


def test_ingest_prints_a_summary_and_commands_that_run(cli, examples):
    code, out, err = cli("ingest", examples / "shop.csv", "--min-support", "1%")
    assert (code, out) == (0, "")
    assert "Read 2,000 baskets in the baskets layout." in err
    assert "A sample basket: {" in err
    findings_command, rules_command = parse_suggested_commands(err)
    assert cli(*findings_command).out.startswith(" 1. tomato sauce goes with pasta")
    assert "} => {" in cli(*rules_command).out


def test_q4_table_marks_flags_with_yes(cli, shop):
    assert "yes" in cli("query", "q4", 0.2, 0.4, "--db", shop.path).out


def test_ingest_overwrites_an_index_only_with_force(cli, examples):
    ingest = ["ingest", examples / "shop.csv", "--min-support"]
    cli(*ingest, 0.2)
    assert "--force" in cli(*ingest, 0.1).err
    assert parse_strict_json(cli("info", "--format", "json").out)["min_support"] == 0.2
    assert cli(*ingest, 0.1, "--force").code == 0
    assert parse_strict_json(cli("info", "--format", "json").out)["min_support"] == 0.1


def test_force_does_not_overwrite_another_kind_of_file(cli, examples, tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    assert cli("ingest", examples / "shop.csv", "--force", "--db", "notes.txt").code == 1
    assert (tmp_path / "notes.txt").read_text() == "text"


def test_environment_variable_selects_the_index(cli, paper, monkeypatch):
    monkeypatch.setenv("PARAS_DB", str(paper.path))
    info = parse_strict_json(cli("info", "--format", "json").out)
    assert [info[name] for name in ("baskets", "items", "itemsets", "rules")] == [100, 3, 7, 12]


def test_q1_table_lists_rules_by_lift(run_on_paper):
    assert run_on_paper("query q1 0.2 0.5").out.splitlines() == [
        "id  rule        baskets  support  confidence  lift",
        "--------------------------------------------------",
        " 1  {Y} => {X}       40    0.400       0.667  0.83",
        " 2  {X} => {Y}       40    0.400       0.500  0.83",
        " 3  {Z} => {Y}       20    0.200       0.500  0.83",
        " 4  {Z} => {X}       20    0.200       0.500  0.62",
        "4 rules.",
    ]


def test_only_the_table_is_truncated_and_its_footer_counts_the_rest(cli, shop):
    query = ["query", "q1", 0.02, 0.3, "--db", shop.path]
    total = len(shop.rules(0.02, 0.3))
    assert f"{total:,} rules; {total - 20:,} more not shown" in cli(*query).out
    assert cli(*query, "--limit", 30).out.count("=>") == 30
    rows = parse_strict_json(cli(*query, "--format", "json").out)
    assert len(rows) == total
    assert rows == sorted(rows, key=lambda row: (-row["lift"], -row["support"], row["rule_id"]))


@pytest.mark.parametrize("line", ROW_COMMANDS)
def test_all_formats_have_the_same_rows(run_on_paper, tmp_path, line):
    rows = parse_strict_json(run_on_paper(f"{line} --format json").out)
    assert rows
    assert run_on_paper(f"{line} -o rows.parquet").out == ""
    assert pq.read_table(tmp_path / "rows.parquet").to_pylist() == rows
    for row, cells in zip(
        rows, csv.DictReader(io.StringIO(run_on_paper(f"{line} --format csv").out)), strict=True
    ):
        assert list(cells) == list(row)
        for name, value in row.items():
            assert (
                cells[name] if isinstance(value, str) else json.loads(cells[name] or "null")
            ) == value
    assert run_on_paper(line).out.strip()


def test_infinite_conviction_is_valid_json(cli, tmp_path):
    (tmp_path / "b.dat").write_text("1 2\n1 2\n3\n")
    cli("ingest", "b.dat")
    rows = parse_strict_json(cli("query", "q1", 0.5, 1, "--format", "json").out)
    assert [row["conviction"] for row in rows] == [None, None]
    nested = cli("sql", "SELECT list(conviction) AS c FROM rules", "--format", "json")
    assert parse_strict_json(nested.out) == [{"c": [None, None]}]


def test_q2_table_shows_bounds_and_next_thresholds(run_on_paper):
    assert run_on_paper("query q2 0.15 0.3").out.splitlines() == [
        "5 rules. The answer is the same for",
        "  support    above 0.1 up to 0.2",
        "  confidence above 0.25 up to 0.333 (1/3)",
        "This is region 4, which owns 1 of them.",
        "For more rules, lower support to 0.1 or lower confidence to 0.25.",
        "For fewer rules, raise support above 0.2 or raise confidence above 0.333 (1/3).",
        "The number of rules, by",
        "  support    halves at 0.4: 2",
        "  confidence halves at 0.667 (2/3): 1",
    ]


@pytest.mark.slow
def test_close_bounds_are_printed_with_enough_digits_to_differ(cli, tmp_path):
    baskets = [["a", "b"]] * 1001 + [["c", "d"]] * 1000 + [["e"]] * 498_000
    paras_db.ingest(baskets, tmp_path / "paras.duckdb", min_support=0.001).close()
    assert "lower support to 0.001999996" in cli("query", "q2", "0.002", "0.5").out
    assert "0.002 to 0.002002" in cli("query", "q4", "0.002", "0.5").out


@pytest.mark.parametrize("kind", ["q3", "q5"])
def test_empty_region_shows_its_lenders_rules_only_in_a_table(run_on_paper, paper, kind):
    lenders = paper.neighbors(0.1, 0.3, rules=True).to_pylist()
    expected_ids = {str(row["rule_id"]) for row in lenders if row["rule_id"]}
    table = run_on_paper(f"query {kind} 0.1 0.3").out
    assert "first to go" in table
    assert expected_ids == set(re.findall(r"(\d+) +\{[^}]*\} =>", table))
    assert parse_strict_json(run_on_paper(f"query {kind} 0.1 0.3 --format json").out) == []


@pytest.mark.parametrize(
    ("line", "expected_reason"),
    [
        ("query q1 0.9 0.9", "No rule has both"),
        ("query q2 0.9 0.9", "No rule has both"),
        ("query q1 0.4 0.5 --consequent Z --non-redundant", "None of the 2 rules"),
        ("query q3 0.1 0.3", "owns no rules"),
        ("query q4 0.1 0.3", "owns no rules"),
        ("query q5 0.1 0.3", "owns no rules"),
        ("itemsets 0.9", "No item is that common"),
    ],
)
def test_empty_result_suggests_commands_with_rows(run_on_paper, cli, line, expected_reason):
    code, _, err = run_on_paper(line)
    assert (code, expected_reason in err) == (0, True)
    commands = parse_suggested_commands(err)
    assert len(commands) == 1 + ("q3" in line)
    for command in commands:
        result = cli(*command, "--format", "json")
        assert parse_strict_json(result.out)
        assert not parse_suggested_commands(result.err)


def test_matching_redundant_rules_are_counted(run_on_paper):
    outcome = run_on_paper("query q1 0.1 0.1 --non-redundant --consequent Z")
    assert "2 of 12 rules" in outcome.out and "hid 3 matching rules" in outcome.err


def test_explain_names_the_empty_antecedent_if_it_is_as_confident(run_on_paper):
    assert "not productive: any basket does as well" in run_on_paper("explain 1").out


def test_explain_names_the_shorter_rule_that_is_as_confident(cli, shop):
    query = "FROM rules WHERE NOT productive AND len(antecedent) = 2 AND lift > 5"
    rule_id = shop.sql(query)["rule_id"][0].as_py()
    out = cli("explain", rule_id, "--db", shop.path).out
    assert re.search(r"not productive: \{[^,]+\} => .* does as well, at confidence 0\.", out)


def test_item_name_with_a_comma_is_quoted(cli):
    paras_db.ingest([["nuts, salted", "beer"]]).close()
    assert '{"nuts, salted"} => {beer}' in cli("query", "q1", 1, 1).out
    assert '{beer, "nuts, salted"}' in cli("itemsets", 1).out


@pytest.mark.parametrize("is_input_in_working_directory", [False, True])
@pytest.mark.slow
def test_below_floor_error_suggests_an_ingest_that_covers_the_query(
    cli, tmp_path, is_input_in_working_directory
):
    rng = random.Random(1)
    rows = [[f"c{column}={int(rng.random() < 0.1)}" for column in range(22)] for _ in range(300)]
    (tmp_path / "elsewhere").mkdir()
    source = tmp_path / ("dense.csv" if is_input_in_working_directory else "elsewhere/dense.csv")
    source.write_text("".join(",".join(row) + "\n" for row in rows))
    assert cli("ingest", source, "--layout", "baskets", "--max-rules", 20_000).code == 0
    err = cli("query", "q1", "1%", "90%").err
    (command,) = parse_suggested_commands(err)
    assert ("INPUT" in command) != is_input_in_working_directory
    assert cli(*[source if argument == "INPUT" else argument for argument in command]).code == 0
    assert "=>" in cli("query", "q1", "1%", "90%").out


def test_item_name_with_sql_syntax_is_treated_as_text(cli, tmp_path):
    name = "O'Brien\"s); DROP VIEW rules; -- $x {0}"
    with (tmp_path / "b.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[name, "tea"], [name, "tea", "jam"], ["tea"]])
    cli("ingest", "b.csv", "--layout", "baskets")
    assert f"{{{name}}} => {{tea}}" in cli("query", "q1", 0.5, 1, "--antecedent", name).out
    assert parse_strict_json(cli("recommend", name, "--format", "json").out)[0]["item"] == "jam"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_and_is_documented(cli, examples, name):
    assert f"  paras-db {name}" in cli(name, "--help").out
    assert f"paras-db {name}" in (examples.parent / "docs" / "cli.md").read_text()


@pytest.mark.parametrize("name", ["recommend", "evaluate", "stream"])
def test_help_points_to_ingest_for_the_reading_options(cli, name):
    text = " ".join(cli(name, "--help").out.split())
    assert "paras-db ingest --help" in text
    assert "--encoding" not in text
    assert "--encoding" in cli("ingest", "--help").out
