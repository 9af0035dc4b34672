"""The tests and the verdict of `explain`, and its breakdowns. All data is generated."""

import json
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from assertions import assert_raises_code
from null_data import NULL_COLUMNS, NULL_GENERATORS, plant_itemset
from stratified_oracle import compute_sound_bound, run_rule_tests

import paras_db

pytestmark = pytest.mark.filterwarnings("ignore::paras_db.errors.DerivedWarning")

LIMITS = {"min_support": 0.015, "max_length": 3}
PLANTED_RULE = {"antecedent": "a", "consequent": "b"}
MONDAY = datetime(2024, 1, 1)


@pytest.fixture(scope="module")
def lines():
    """Random items in baskets of skewed sizes, and the associated pair a, b."""
    null_lines = NULL_GENERATORS["skewed"](0, basket_count=2000, item_count=30)
    return plant_itemset(null_lines, ["a", "b"], 0, joint_share=0.2, background_share=0.03)


@pytest.fixture(scope="module")
def index(lines, tmp_path_factory):
    path = tmp_path_factory.mktemp("explain") / "explain.duckdb"
    with paras_db.ingest(lines, path, **NULL_COLUMNS, **LIMITS) as index:
        yield index


def explain_rule(index, rule_id=None, **keywords):
    (row,) = index.explain(rule_id, **keywords).to_pylist()
    return row


def assert_tests_match_oracle(row, lines):
    grouped = lines.group_by(["id", "date", "store"]).aggregate([("item", "list")]).to_pydict()
    attributes = [[date.month for date in grouped["date"]], grouped["store"]]
    baskets = list(map(set, grouped["item_list"]))
    expected = run_rule_tests(baskets, row["antecedent"], row["consequent"], attributes)
    tests = row["stratifications"]
    assert [test["stratification"] for test in tests] == [None, "size", "period", "store"]
    for test, (expected_count, p_value) in zip(tests, expected, strict=True):
        assert test["expected_count"] == pytest.approx(expected_count)
        assert test["p_value"] == pytest.approx(p_value, rel=1e-6, abs=1e-300)
    assert row["expected_count"] == pytest.approx(max(count for count, _ in expected))
    assert row["adjusted_lift"] == pytest.approx(row["support_count"] / row["expected_count"])


def test_finding_has_the_figures_of_findings(index, lines):
    (finding,) = index.findings().to_pylist()
    row = explain_rule(index, finding["rule_id"])
    assert row.items() >= finding.items()
    assert (row["passes_tests"], row["explained_by"]) == (True, None)
    assert f"where {row['expected_count']:.0f} are expected for baskets of" in row["verdict"]
    assert_tests_match_oracle(row, lines)


def test_size_explains_a_sound_pair_of_random_items(index):
    row = explain_rule(index, antecedent="item01", consequent="item02")
    assert (row["passes_tests"], row["explained_by"]) == (False, "size")
    assert "basket size can explain" in row["verdict"]
    assert index.sql(f"FROM explain_rule({row['rule_id']})").to_pylist() == [row]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "expected"), [("seasonal", "period"), ("store", "store")])
def test_explained_by_is_the_first_stratification_that_fails(kind, expected):
    null_lines = NULL_GENERATORS[kind](0, basket_count=6000)
    with paras_db.ingest(null_lines, ":memory:", **NULL_COLUMNS, max_length=2) as index:
        statement = "SELECT rule_id FROM _paras_store.sound_rules ORDER BY p_values[2] LIMIT 1"
        row = explain_rule(index, index.sql(statement)["rule_id"][0].as_py())
    assert row["explained_by"] == expected


def test_unsound_rule_is_tested_on_kept_baskets(index, lines):
    row = explain_rule(index, antecedent=["a", "item01"], consequent="b")
    assert row["rule_id"] is not None
    assert row["explained_by"] == "shorter_rule"
    assert "the shorter rule with only a," in row["verdict"]
    assert_tests_match_oracle(row, lines)


def test_unsound_rule_has_the_same_verdict_in_plain_sql(index):
    row = explain_rule(index, antecedent=["a", "item01"], consequent="b")
    (sql_row,) = index.sql(f"FROM explain_rule({row['rule_id']})").to_pylist()
    assert sql_row["verdict"] == row["verdict"]
    assert (sql_row["expected_count"], sql_row["stratifications"]) == (None, [])


def test_chance_explains_an_independent_pair(index):
    row = explain_rule(index, antecedent="a", consequent="item01")
    assert (row["passes_tests"], row["explained_by"]) == (False, "chance")


def test_longer_consequent_is_not_a_candidate(index):
    row = explain_rule(index, antecedent="a", consequent=["b", "item01"])
    assert (row["passes_tests"], row["explained_by"], row["expected_count"]) == (False, None, None)
    assert "not a candidate" in row["verdict"]


@pytest.mark.slow
def test_rule_past_the_length_cap_is_tested_with_all_items(index, lines):
    sides = {"antecedent": ["item01", "item02", "item03"], "consequent": "item04"}
    row = explain_rule(index, **sides)
    assert row["rule_id"] is None
    assert_tests_match_oracle(row, lines)
    bound = pytest.approx(compute_sound_bound(4, index.info.items), rel=1e-9, abs=0)
    assert row["sound_bound"] == bound
    assert index.shorter_rules(**sides)["sound_bound"][0].as_py() == bound


@pytest.mark.slow
def test_verdict_in_a_slice_agrees_with_findings(index, lines):
    where = "store = 'store00'"
    (finding,) = index.findings(where=where).to_pylist()
    sides = {side: finding[side] for side in ("antecedent", "consequent")}
    row, stored_row = (
        explain_rule(index, where=where, **sides),
        explain_rule(index, finding["rule_id"], where=where),
    )
    assert row["passes_tests"]
    assert (row["verdict"], row["sound_bound"]) == (
        stored_row["verdict"],
        stored_row["sound_bound"],
    )
    assert row["expected_count"] == pytest.approx(finding["expected_count"])
    assert_tests_match_oracle(row, lines.filter(pc.field("store") == "store00"))


@pytest.mark.slow
@pytest.mark.parametrize("limits", [{"min_support": 0.3}, {"min_support": 0.1, "target": "item01"}])
def test_verdict_says_that_a_passing_rule_is_outside_the_index(lines, limits):
    with paras_db.ingest(lines, ":memory:", **NULL_COLUMNS, max_length=2, **limits) as index:
        row = explain_rule(index, **PLANTED_RULE)
    assert row["passes_tests"]
    assert "but is outside" in row["verdict"]


@pytest.mark.slow
@pytest.mark.parametrize("keep_baskets", [False, True])
def test_non_redundant_scope_explains_an_unsound_rule(keep_baskets):
    baskets = [["a", "b", "c"], ["a", "b"], ["a", "c"], ["b", "c"], ["d"], ["d"]] * 2
    options = {"non_redundant": True, "min_support": 0, "keep_baskets": keep_baskets}
    with paras_db.ingest(baskets, ":memory:", **options) as index:
        rule_id = index.sql("FROM rules WHERE len(antecedent) = 2")["rule_id"][0].as_py()
        row = explain_rule(index, rule_id)
    assert row["passes_tests"] is False
    assert bool(row["stratifications"]) == keep_baskets


@pytest.mark.slow
def test_verdict_says_that_size_was_not_allowed_for_in_itemset_counts():
    counts = pa.table({"itemsets": [["a"], ["b"], ["a", "b"]], "support": [0.2, 0.2, 0.15]})
    with paras_db.ingest(counts, ":memory:", layout="itemsets", baskets=1000) as index:
        verdict = explain_rule(index, **PLANTED_RULE)["verdict"]
    assert "150 baskets, where 40 are expected by chance" in verdict
    assert "Basket size was not allowed for" in verdict


@pytest.mark.slow
def test_excess_revenue_is_the_excess_share_of_revenue(kept):
    row = explain_rule(kept[0], 1)
    excess_share = 1 - row["expected_count"] / row["support_count"]
    assert row["excess_revenue"] == pytest.approx(row["revenue"] * excess_share)


def test_command_prints_the_verdict_and_each_stratification(cli, index):
    arguments = ["--antecedent", "item01", "--consequent", "item02", "--db", index.path]
    output_lines = cli("explain", *arguments).out.splitlines()
    assert output_lines[2].startswith("It is no finding")
    cells = [line.split() for line in output_lines if line]
    passes = {row[0]: row[-1] for row in cells if row[0] in ("nothing", "size", "period", "store")}
    assert passes == {"nothing": "yes", "size": "no", "period": "no", "store": "no"}


def ingest_dates(dates, path=":memory:"):
    rows = [
        {"id": number, "item": item, "date": date}
        for number, date in enumerate(dates)
        for item in "ab"
    ]
    return paras_db.ingest(pa.Table.from_pylist(rows), path, id="id", item="item", date="date")


def count_by(index, by):
    rows = index.explain(**PLANTED_RULE, by=by).to_pylist()
    return [(row["slice"], row["baskets"]) for row in rows]


def test_weekdays_start_on_monday():
    with ingest_dates([MONDAY + timedelta(days=days) for days in (6, 13, 4, 7, 1)]) as index:
        expected = [("Monday", 1), ("Tuesday", 1), ("Friday", 1), ("Sunday", 2)]
        assert count_by(index, "weekday") == expected


def test_hours_are_in_order_and_a_day_without_times_has_none():
    with ingest_dates([MONDAY + timedelta(hours=hours) for hours in (10, 9, 0, 34, 48)]) as index:
        assert count_by(index, "hour") == [("00", 1), ("09", 1), ("10", 2), (None, 1)]


def test_dates_without_times_are_refused_for_hours():
    with ingest_dates([MONDAY]) as index, pytest.raises(paras_db.UsageError, match="without times"):
        count_by(index, "hour")


def test_limit_keeps_the_first_rows_of_a_breakdown(cli, index):
    arguments = ["explain", 1, "--by", "month", "--limit", 2, "--db", index.path]
    rows = json.loads(cli(*arguments, "--format", "json").out)
    assert [row["slice"] for row in rows] == ["2024-01", "2024-02"]
    assert cli(*arguments).out.count("2024-") == 2


def test_limit_requires_a_breakdown(index):
    with assert_raises_code(paras_db.UsageError, "limit_without_breakdown"):
        index.explain(1, limit=2)
