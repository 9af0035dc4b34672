"""The commands on an index that keeps its baskets. The orders are generated."""

import json
import shlex

import pytest
from oracle import ORDER_COLUMNS, build_order_lines, generate_random_orders

import paras_db


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("orders") / "orders.duckdb"
    paras_db.ingest(
        build_order_lines(generate_random_orders(5, 200)), path, min_support=0.2, **ORDER_COLUMNS
    ).close()
    return path


@pytest.mark.parametrize(
    ("line", "names", "labels"),
    [
        ("query q1 0.1 0.5", "antecedent", "antecedent_labels"),
        ("diff 0.3 0.5 0.1 0.5", "consequent", "consequent_labels"),
        ("itemsets 0.1", "items", "labels"),
        ("recommend AA", "item", "label"),
        ("explain 1", "antecedent", "antecedent_labels"),
        ("compare 0.1 0.5", "antecedent", "antecedent_labels"),
    ],
)
def test_table_shows_labels_and_json_has_names_and_labels(cli, db, line, names, labels):
    arguments = [*shlex.split(line), "--db", db, "--where", "shop = 'N'"]
    assert any(letter * 2 in cli(*arguments).out for letter in "ABCDEF")
    row, *_ = json.loads(cli(*arguments, "--format", "json").out)
    assert "".join(row[labels]) == "".join(name.upper() * 2 for name in row[names])


def test_explain_shows_a_breakdown_and_matching_baskets(cli, db):
    out = cli("explain", 1, "--by", "month", "--baskets", 2, "--db", db).out
    assert "\n2024-02 " in out and "also holds" in out and "\n2 of the " in out


@pytest.mark.parametrize(
    "line",
    [
        "query q2 0.1 0.5",
        "query q4 0.1 0.5",
        "suggest --rules 3",
        "info",
        "sql 'FROM info'",
        "substitutes",
        "export out",
    ],
)
@pytest.mark.slow
def test_query_commands_accept_level(cli, db, line):
    outcome = cli(*shlex.split(line), "--db", db, "--level", "aisle")
    assert outcome.code == 0 and outcome.err.count("Left out 1 item with no aisle") == 1


def test_rule_id_of_a_slice_is_explained_with_the_same_where(cli, db):
    slice_arguments = ["--db", db, "--where", "shop = 'S'", "--format", "json"]
    (rule,) = json.loads(cli("query", "q1", 0.1, 0.6, "--limit", 1, *slice_arguments).out)
    (explained,) = json.loads(cli("explain", rule["rule_id"], *slice_arguments).out)
    assert explained.items() >= rule.items()


def test_suggested_command_keeps_where(cli, db):
    err = cli("query", "q1", 0.99, 0.99, "--db", db, "--where", "shop = 'S'").err
    arguments = shlex.split(err.partition(": paras-db ")[2])
    assert "shop = 'S'" in arguments and "=>" in cli(*arguments).out


def test_query_below_the_floor_prints_one_note(cli, db):
    outcome = cli("query", "q1", 0.01, 0.5, "--db", db)
    assert "=>" in outcome.out and outcome.err.count("mined from its baskets") == 1
