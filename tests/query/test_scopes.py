"""A scope gives the result of a full index with the equivalent filters, or refuses the query."""

import json
import os
import random
import shlex
import subprocess
import sys
from contextlib import ExitStack
from fractions import Fraction
from typing import NamedTuple

import duckdb
import pytest
from assertions import assert_raises_code
from oracle import (
    ORDER_COLUMNS,
    build_order_lines,
    collect_row_keys,
    generate_random_baskets,
    generate_random_orders,
)
from test_plain_duckdb import OTHER_DUCKDBS, RUN_STATEMENTS, build_json_query

import paras_db
from paras_db.errors import BelowFloorError, DerivedWarning, UsageError
from paras_db.messages import Option
from paras_db.model.filters import ITEM_FILTERS, RULE_FILTERS
from paras_db.model.scope import SCOPE_COVERAGE

ID_COLUMNS = ("rule_id", "region_id")
TARGETS = ["a", "c"]
SCOPE_OPTIONS = {"non_redundant": {"non_redundant": True}, "target": {"target": TARGETS}}
TARGET_FILTERS = {
    "productive": True,
    "max_consequent": 1,
    "consequent_any": TARGETS,
    "antecedent_none": TARGETS,
}
EQUIVALENT_FILTERS = {"non_redundant": {"non_redundant": True}, "target": TARGET_FILTERS}
"""The filters with which a full index gives the rules of each scope."""
NON_REDUNDANT_SCOPE_QUERIES = [
    {"via": "neighbors"},
    {},
    {"min_lift": 1.1},
    {"min_leverage": 0.02, "item": "b"},
    {"min_conviction": 1.2, "max_antecedent": 2},
    {"min_jaccard": 0.4, "min_consequent": 2},
    {"min_cosine": 0.6, "consequent": "a"},
    {"min_kulczynski": 0.7, "antecedent_none": "b"},
    {"min_certainty": 0.2, "max_confidence": 0.9},
    {"min_zhangs_metric": 0.2, "max_antecedent_support": 0.5},
]


class Indexes(NamedTuple):
    """One index of the same baskets for each scope."""

    full: paras_db.Index
    non_redundant: paras_db.Index
    target: paras_db.Index
    seed: int = 0


def mark_slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def generate_correlated_baskets(seed):
    """Return random baskets with a duplicate of "b", an item for "a" with "d", and constants."""
    baskets = []
    for basket in generate_random_baskets(seed, item_count=5, max_baskets=60):
        extra_items = ["all", "too"][: seed % 3]
        if "b" in basket:
            extra_items.append("twin")
        if "a" in basket and "d" in basket:
            extra_items.append("ad")
        baskets.append(basket + extra_items)
    return baskets


def to_rows(table, excluded_columns=ID_COLUMNS):
    return [
        {name: value for name, value in row.items() if name not in excluded_columns}
        for row in table.to_pylist()
    ]


def to_sorted_rows(table, excluded_columns=ID_COLUMNS):
    return sorted(to_rows(table, excluded_columns), key=repr)


def sample_settings(index, seed):
    """Return the floors, and two settings on the bounds of random regions if there are any."""
    generator, regions = random.Random(seed), index.sql("FROM regions").to_pylist()
    settings = [(index.info.min_support, index.info.min_confidence)]
    for _ in range(2 if regions else 0):
        support = generator.choice(regions)["upper_support"]
        settings.append((support, generator.choice(regions)["upper_confidence"]))
    return settings


@pytest.fixture(scope="module", params=[1, *mark_slow(0, 2, 3, 4)])
def indexes(request):
    seed = request.param
    baskets = generate_correlated_baskets(seed)
    floors = {"min_support": Fraction(seed % 2, 10), "min_confidence": Fraction(seed % 3, 4)}
    with ExitStack() as stack:
        opened = [
            stack.enter_context(paras_db.ingest(baskets, ":memory:", **floors, **options))
            for options in ({}, *SCOPE_OPTIONS.values())
        ]
        yield Indexes(*opened, seed)


@pytest.mark.parametrize(
    "source", ["(SELECT * EXCLUDE (own_rules) FROM regions)", "neighbor_edges"]
)
def test_non_redundant_scope_stores_the_regions_and_edges_of_the_full_index(indexes, source):
    expected = to_sorted_rows(indexes.full.sql(f"FROM {source}"), ())
    assert to_sorted_rows(indexes.non_redundant.sql(f"FROM {source}"), ()) == expected


@pytest.mark.parametrize("query", ["region", "neighbors"])
def test_non_redundant_scope_gives_the_region_bounds_of_the_full_index(indexes, query):
    full, scoped, _, seed = indexes
    count_columns = ("own_rules", "total_rules")
    for setting in sample_settings(full, seed):
        expected = to_sorted_rows(getattr(full, query)(*setting), count_columns)
        assert to_sorted_rows(getattr(scoped, query)(*setting), count_columns) == expected


def test_non_redundant_scope_counts_the_non_redundant_rules(indexes):
    full, scoped, _, seed = indexes
    for setting in sample_settings(full, seed):
        (region,) = scoped.region(*setting).to_pylist()
        expected = full.count(*setting, non_redundant=True)
        assert scoped.count(*setting) == region["total_rules"] == expected


def test_non_redundant_scope_gives_the_owned_rules_and_their_dominators(indexes):
    full, scoped, _, seed = indexes
    for setting in sample_settings(full, seed):
        owned_rules = full.region_rules(*setting, non_redundant=True)
        assert to_sorted_rows(scoped.region_rules(*setting)) == to_sorted_rows(owned_rules)
        all_dominators = to_sorted_rows(full.dominators(*setting))
        expected = [
            row
            for row in all_dominators
            if collect_row_keys([row]) <= collect_row_keys(owned_rules)
        ]
        assert to_sorted_rows(scoped.dominators(*setting)) == expected


@pytest.mark.slow
def test_non_redundant_scope_gives_the_non_redundant_rules_that_pass_filters(indexes):
    full, scoped, _, seed = indexes
    for number, setting in enumerate(sample_settings(full, seed)):
        for keywords in NON_REDUNDANT_SCOPE_QUERIES[number % 2 :: 2]:
            expected = full.rules(*setting, non_redundant=True, **keywords)
            actual = scoped.rules(*setting, **keywords)
            assert to_sorted_rows(actual, ["rule_id"]) == to_sorted_rows(expected, ["rule_id"])


@pytest.mark.parametrize("filters", [{}, *mark_slow({"min_lift": 1.1})])
def test_non_redundant_scope_gives_the_diff_of_non_redundant_rules(indexes, filters):
    full, scoped, _, seed = indexes
    first, *_, last = sample_settings(full, seed)
    expected = full.diff(*first, *last, non_redundant=True, **filters)
    assert to_sorted_rows(scoped.diff(*first, *last, **filters)) == to_sorted_rows(expected)


def test_non_redundant_scope_suggests_settings_for_non_redundant_rules(indexes):
    assert indexes.non_redundant.suggest(10) == indexes.full.suggest(10, non_redundant=True)


def test_non_redundant_scope_gives_the_rule_counts_of_non_redundant_rules(indexes):
    axes = [0.1, 0.3], [0.5, 0.8]
    expected = indexes.full.rule_counts(*axes, non_redundant=True)
    assert indexes.non_redundant.rule_counts(*axes) == expected


@pytest.mark.parametrize("keywords", [{"closed": True}, {"maximal": True}])
def test_non_redundant_scope_lists_closed_and_maximal_itemsets(indexes, keywords):
    actual = indexes.non_redundant.itemsets(0.2, **keywords)
    expected = indexes.full.itemsets(0.2, **keywords)
    assert to_sorted_rows(actual, ["itemset_id"]) == to_sorted_rows(expected, ["itemset_id"])


def test_non_redundant_scope_counts_the_closed_itemsets(indexes):
    full, scoped, *_ = indexes
    expected = len(full.itemsets(full.info.min_support, closed=True))
    assert scoped.info.itemsets == len(scoped.sql("FROM itemsets")) == expected


@pytest.mark.slow
def test_non_redundant_scope_filters_exactly_with_more_than_128_items():
    """The 128-bit signatures of itemsets are then no longer unique."""
    baskets = [
        [f"{item}{suffix}" for item in basket]
        for suffix in range(30)
        for basket in generate_correlated_baskets(4)
    ]
    with (
        paras_db.ingest(baskets, ":memory:", min_support="4/N") as full,
        paras_db.ingest(baskets, ":memory:", min_support="4/N", non_redundant=True) as scoped,
    ):
        assert scoped.info.items > 128
        expected = to_sorted_rows(full.rules("4/N", 0.3, non_redundant=True, min_leverage=0.006))
        assert to_sorted_rows(scoped.rules("4/N", 0.3, min_leverage=0.006)) == expected != []


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        *mark_slow(
            {"antecedent": "b", "max_lift": 2},
            {"sound": 1},
            {"significant": 1},
            {"non_redundant": True},
            {"via": "neighbors"},
        ),
    ],
)
def test_target_scope_gives_the_productive_rules_for_its_targets(indexes, keywords):
    full, _, scoped, seed = indexes
    for setting in sample_settings(scoped, seed):
        expected = full.rules(*setting, **TARGET_FILTERS, **keywords)
        assert to_sorted_rows(scoped.rules(*setting, **keywords)) == to_sorted_rows(expected)


def test_target_scope_has_the_regions_of_its_own_rules(indexes):
    full, _, scoped, seed = indexes
    for setting in sample_settings(scoped, seed):
        confidences = full.rules(*setting, **TARGET_FILTERS)["confidence"].to_pylist()
        (region,) = scoped.region(*setting).to_pylist()
        assert region["total_rules"] == len(confidences)
        assert region["upper_confidence"] == min(confidences, default=1)


def test_target_scope_gives_the_diff_of_its_own_rules(indexes):
    full, _, scoped, seed = indexes
    settings = sample_settings(scoped, seed)
    expected = full.diff(*settings[0], *settings[-1], **TARGET_FILTERS)
    assert to_sorted_rows(scoped.diff(*settings[0], *settings[-1])) == to_sorted_rows(expected)


def test_target_scope_explains_a_rule_with_shorter_rules_and_no_dominators(indexes):
    full, _, scoped, _ = indexes
    for rule in scoped.rules(scoped.info.min_support, scoped.info.min_confidence).to_pylist()[-2:]:
        rule_sides = {side: rule[side] for side in ("antecedent", "consequent")}
        assert scoped.shorter_rules(rule["rule_id"]) == full.shorter_rules(**rule_sides)
        assert len(scoped.dominating_rules(**rule_sides)) == 0


@pytest.fixture(scope="module", params=mark_slow(0, 1, 4))
def order_indexes(request):
    """Indexes of generated orders with amounts, in which "p" with "q" predicts "c"."""
    seed = request.param
    rng = random.Random(seed)

    def plant_rule(amounts):
        added_items = rng.sample("pqrs", 2)
        has_consequent = rng.random() < (0.95 if {*added_items} == {"p", "q"} else 0.1)
        added_items.append("c" if has_consequent else rng.choice("tuvwxyz"))
        other_amounts = {item: amount for item, amount in amounts.items() if item != "c"}
        return other_amounts | {item: rng.randint(1, 999) / 100 for item in added_items}

    orders = [
        order._replace(id=f"{order.id}-{copy_number}", amounts=plant_rule(order.amounts))
        for copy_number in range(30)
        for order in generate_random_orders(seed)
    ]
    floors = {"min_support": 0.02, "min_confidence": 0.4}
    with (
        paras_db.ingest(build_order_lines(orders), ":memory:", **floors, **ORDER_COLUMNS) as full,
        full.slice(non_redundant=True, **floors) as non_redundant,
        full.slice(target=["AA", "c"], **floors) as target,  # "AA" is the label of "a".
    ):
        yield Indexes(full, non_redundant, target, seed)


@pytest.mark.parametrize("scope", SCOPE_OPTIONS)
def test_scope_has_the_revenue_of_the_full_index(order_indexes, scope):
    expected = order_indexes.full.rules(0.02, 0.4, **EQUIVALENT_FILTERS[scope])
    actual = getattr(order_indexes, scope).rules(0.02, 0.4)
    assert to_sorted_rows(actual) == to_sorted_rows(expected)


@pytest.mark.parametrize(
    "keywords",
    [{}, {"min_antecedent": 2, "sort": "revenue"}, {"min_support": 0.1}, {"significant": 0.05}],
)
def test_scopes_have_the_findings_of_the_full_index(order_indexes, keywords):
    full, non_redundant, target, _ = order_indexes
    expected = to_rows(full.findings(**keywords), ["rule_id"])
    assert to_rows(non_redundant.findings(**keywords), ["rule_id"]) == expected != []
    expected = to_rows(full.findings(**keywords, consequent_any=TARGETS, antecedent_none=TARGETS))
    assert to_rows(target.findings(**keywords)) == expected


def test_finding_has_a_rule_id_only_if_its_rule_is_stored(order_indexes):
    index = order_indexes.non_redundant
    rule_ids = {
        collect_row_keys([row]).pop(): row["rule_id"] for row in index.sql("FROM rules").to_pylist()
    }
    for finding in index.findings().to_pylist():
        assert finding["rule_id"] == rule_ids.get(collect_row_keys([finding]).pop())


@pytest.fixture(scope="module", params=SCOPE_OPTIONS)
def scoped_index(request):
    """The name of a scope, and an index with that scope and without baskets."""
    baskets, options = generate_correlated_baskets(4), SCOPE_OPTIONS[request.param]
    with paras_db.ingest(baskets, ":memory:", min_support=0.1, **options) as index:
        yield request.param, index


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RULE_FILTERS if "revenue" not in name])
def test_python_and_sql_refuse_the_filters_that_the_coverage_table_refuses(scoped_index, name):
    scope, index = scoped_index
    value = 1
    if name in ITEM_FILTERS:
        value = "a" if name.startswith("consequent") else "b"
    statement = index.as_sql.rules(0.2, 0.5, **{name: value})
    if name in SCOPE_COVERAGE[scope].list_refused_filters("rules"):
        with assert_raises_code(BelowFloorError, "outside_scope", subject=Option(name)):
            index.rules(0.2, 0.5, **{name: value})
        with pytest.raises(UsageError, match="scope"):
            index.sql(statement)
    else:
        assert index.count(0.2, 0.5, **{name: value}) == len(index.sql(statement))


def test_below_floor_error_suggests_an_ingest_with_the_same_scope(scoped_index):
    scope, index = scoped_index
    with assert_raises_code(BelowFloorError, "below_floor") as exception_info:
        index.rules(0.05, 0.3)
    expected = {"non_redundant": "--non-redundant", "target": "--target a --target c"}[scope]
    assert expected in " ".join(exception_info.value.fields["command"])


def test_error_for_another_consequent_suggests_that_target(indexes):
    with assert_raises_code(BelowFloorError, "outside_scope") as exception_info:
        indexes.target.rules(1, 1, consequent="b")
    assert "--target b --min-support" in " ".join(exception_info.value.fields["command"])


UNCOVERED_QUERIES = {
    "--non-redundant": {
        "query q1 0.2 0.5 --productive": "find_rules(0.2, 0.5, productive := true)",
        "query q3 0.2 0.5 --antecedent a": "find_rules(0.2, 0.5, antecedent := 'a')",
        "diff 0.2 0.5 0.3 0.5 --max-consequent 1": "diff(0.2, 0.5, 0.3, 0.5, max_consequent := 1)",
        "query q1 0.2 0.5 --sound 0.05": "find_rules(0.2, 0.5, sound := 0.05)",
        "query q1 0.2 0.5 --significant 1": "find_rules(0.2, 0.5, significant := 1)",
        "suggest --rules 5 --by lift": "suggest(5, measure := 'lift')",
        "itemsets 0.2": "frequent_itemsets(0.2)",
        "recommend b": "recommend(['b'])",
        "explain --antecedent b --antecedent twin --consequent a": "shorter_rules(1)",
    },
    "--target a": {
        "query q1 0.2 0.5 --consequent b": "find_rules(0.2, 0.5, consequent := 'b')",
        "query q1 0.2 0.5 --antecedent-any a": "find_rules(1, 1, antecedent_any := ['a', 'b'])",
        "query q1 0.2 0.5 --min-consequent 2": "find_rules(0.2, 0.5, min_consequent := 2)",
        "findings --consequent b": "findings(consequent_any := ['a', 'b'])",
        "itemsets 0.2 --closed": "itemsets",
        "recommend --every-item": "bought_together()",
    },
}
"""For each scope, commands that it does not cover, each with a macro call that it refuses too."""


@pytest.fixture
def run_ingest(cli, saved):
    """A function that ingests generated baskets with more arguments of the command."""
    lines = map(" ".join, generate_correlated_baskets(4))
    path = saved("\n".join(lines), "baskets.txt")

    def run_command(*arguments):
        outcome = cli("ingest", path, "--layout", "baskets", "--min-support", "0.1", *arguments)
        assert outcome.code == 0, outcome.err

    return run_command


@pytest.mark.slow
@pytest.mark.parametrize("scope", UNCOVERED_QUERIES)
def test_plain_sql_refuses_a_query_outside_the_scope(run_ingest, scope):
    run_ingest(*scope.split())
    option_name = scope.split()[0].removeprefix("--").replace("-", "_")
    with duckdb.connect("paras.duckdb", read_only=True) as connection:
        for call in UNCOVERED_QUERIES[scope].values():
            with pytest.raises(duckdb.Error, match=f"again without the {option_name} option"):
                connection.sql(f"FROM {call}").fetchall()


@pytest.mark.slow
@pytest.mark.parametrize("scope", UNCOVERED_QUERIES)
def test_command_outside_the_scope_suggests_a_valid_ingest(cli, run_ingest, scope):
    run_ingest(*scope.split())
    suggested_commands = set()
    for command in UNCOVERED_QUERIES[scope]:
        outcome = cli(*command.split())
        assert outcome.code == 1
        assert "scope" in outcome.err
        suggested_commands.add(outcome.err.strip().partition(": paras-db ")[2])
    for command in suggested_commands:
        assert cli(*shlex.split(command), "--force").code == 0


@pytest.mark.slow
@pytest.mark.parametrize("scope", UNCOVERED_QUERIES)
def test_command_outside_the_scope_is_mined_from_kept_baskets(cli, run_ingest, scope):
    run_ingest(*scope.split(), "--keep-baskets", "--db", "scoped.duckdb")
    run_ingest("--keep-baskets", "--db", "full.duckdb")
    # Without a support, the last command and `suggest` depend on the automatic floor.
    for command in list(UNCOVERED_QUERIES[scope])[:-1]:
        actual = cli(*command.split(), "--format", "csv", "--db", "scoped.duckdb")
        expected = cli(*command.split(), "--format", "csv", "--db", "full.duckdb")
        assert actual.code == 0
        assert "outside this index's scope" in actual.err
        if not command.startswith("suggest"):
            assert len(actual.out.splitlines()) == len(expected.out.splitlines())


@pytest.fixture(scope="module", params=mark_slow(*SCOPE_OPTIONS))
def scope_with_baskets(request):
    """A full index, a scoped one with baskets and a high floor, and the equivalent filters."""
    lines = build_order_lines(generate_random_orders(1))
    with (
        paras_db.ingest(lines, ":memory:", min_support=0, **ORDER_COLUMNS) as full,
        full.slice(min_support=0.4, **SCOPE_OPTIONS[request.param]) as scoped,
    ):
        yield full, scoped, EQUIVALENT_FILTERS[request.param]


def test_query_below_the_floors_stays_in_the_scope(scope_with_baskets):
    full, scoped, filters = scope_with_baskets
    with pytest.warns(DerivedWarning, match="below"):
        actual = scoped.rules(0, 0.3)
    assert to_sorted_rows(actual) == to_sorted_rows(full.rules(0, 0.3, **filters))


@pytest.mark.parametrize("query", ["rules", "compare"])
def test_query_on_a_slice_stays_in_the_scope(scope_with_baskets, query):
    full, scoped, filters = scope_with_baskets
    expected = getattr(full, query)(0.1, 0.3, where="shop = 'N'", **filters)
    actual = getattr(scoped, query)(0.1, 0.3, where="shop = 'N'")
    assert to_sorted_rows(actual) == to_sorted_rows(expected) != []


@pytest.mark.parametrize("support", [0, 1])
def test_plain_sql_refuses_a_pattern_outside_the_targets(support):
    baskets = [["tea", "jam"], ["tea", "jam"], ["oats"]]
    with paras_db.ingest(baskets, ":memory:", min_support=0, target="tea") as index:
        statement = f"FROM find_rules({support}, 0, consequent := 'j*', patterns := true)"
        with pytest.raises(UsageError, match="scope"):
            index.sql(statement)


@pytest.mark.slow
def test_query_for_one_consequent_is_mined_below_any_floor():
    """Forty items that always occur together have more rules than a full index can store."""
    items = [f"item {number}" for number in range(40)]
    baskets = [[*items, "sold"]] * 30 + [["b"], ["b", "c"]] * 200 + [["b", "sold"]] * 10
    # Without other baskets of that size, the size would explain every rule.
    baskets += [[f"rare {basket}-{number}" for number in range(41)] for basket in range(200)]
    with paras_db.ingest(baskets, ":memory:", keep_baskets=True) as index:
        with pytest.warns(DerivedWarning):
            rules = index.rules(0.01, 0.5, consequent="sold", productive=True, max_consequent=1)
            findings = index.findings(0.01, consequent="sold")
        expected = {(frozenset([item]), frozenset(["sold"])) for item in items}
        assert collect_row_keys(rules) == collect_row_keys(findings) == expected


@pytest.mark.slow
@pytest.mark.parametrize("scope", SCOPE_OPTIONS)
@pytest.mark.parametrize(
    "package_directory", [path for path in OTHER_DUCKDBS if os.path.isdir(path)]
)
def test_other_duckdb_version_gives_the_same_results(package_directory, scope, tmp_path):
    statements = [
        build_json_query("FROM find_rules(0.05, 0.3, min_lift := 1.1, item_any := ['b', 'd'])"),
        build_json_query("FROM q2(0.1, 0.5)"),
        build_json_query("SELECT rule_id, antecedent, consequent FROM findings()"),
    ]
    baskets = generate_correlated_baskets(4) * 30
    with paras_db.ingest(baskets, tmp_path / "scoped.duckdb", **SCOPE_OPTIONS[scope]) as index:
        expected = [json.loads(index.sql(statement)[0][0].as_py()) for statement in statements]
    output = subprocess.check_output(
        [sys.executable, "-c", RUN_STATEMENTS, index.path],
        input="\n".join(statements),
        env=os.environ | {"PYTHONPATH": package_directory},
        text=True,
        timeout=60,
    )
    assert all(expected)
    assert list(map(json.loads, output.splitlines())) == expected
