"""Range items from the ingest to findings, appends and scoring. All tables are generated."""

import html
import math
import shlex

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import paras_db
from paras_db.readers import ReadOptions, limits, read_dataset

ROW_COUNT = 3000
INTERVAL = ["dose<52", "dose>=48"]


def generate_table(seed=0, row_count=ROW_COUNT):
    """`ill=yes` is likely from an age of 60, and for a dose from 48 to under 52.

    `noise` is unrelated. `band=old` has exactly the rows of `age>=60`.
    """
    generator = np.random.default_rng(seed)
    age = generator.integers(20, 70, row_count)
    dose = generator.integers(0, 100, row_count)
    probability = np.where(age >= 60, 0.7, 0.1)
    probability[(dose >= 48) & (dose < 52)] = 0.95
    return pa.table(
        {
            "age": age,
            "dose": dose,
            "noise": generator.normal(size=row_count),
            "band": np.where(age >= 60, "old", "young"),
            "site": generator.choice(["north", "south"], row_count),
            "ill": np.where(generator.random(row_count) < probability, "yes", "no"),
        }
    )


def read_rows(source, targets=("ill",), conventions=None, **options):
    """Return the item names of each row, and the dataset."""
    dataset = read_dataset(
        source, ReadOptions(layout="table", **options), targets=targets, conventions=conventions
    )
    rows = []
    for batch in dataset.batches:
        names = np.array(batch.names.to_pylist(), object)
        rows += map(set, np.split(names[batch.items], batch.offsets[1:-1]))
    return rows, dataset


def read_cuts(source, targets=("ill",), **options):
    _, dataset = read_rows(source, targets, **options)
    return {name: bins["cuts"] for name, bins in dataset.conventions.bins.items() if "cuts" in bins}


def list_antecedents(result):
    return result["antecedent"].to_pylist()


def compute_pair_bound(item_count):
    return 0.05 / (2 * 2 * math.comb(item_count, 2))


@pytest.fixture(scope="module")
def table():
    return generate_table()


@pytest.fixture(scope="module")
def index(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("ranges") / "plain.duckdb"
    with paras_db.ingest(table, path, target="ill=yes") as index:
        yield index


@pytest.fixture(scope="module")
def kept_index(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("ranges") / "kept.duckdb"
    with paras_db.ingest(table, path, target="ill=yes", segment="site") as index:
        yield index


def test_planted_thresholds_are_the_only_cut_points(table):
    assert read_cuts(table) == {"age": [60], "dose": [48, 52], "noise": []}


def test_row_has_one_item_for_each_cut_point(table):
    rows, _ = read_rows(table, drop=["band", "site"])
    assert rows == [
        {
            "age>=60" if row["age"] >= 60 else "age<60",
            *(f"dose>={cut}" if row["dose"] >= cut else f"dose<{cut}" for cut in (48, 52)),
            f"ill={row['ill']}",
        }
        for row in table.to_pylist()
    ]


def test_text_in_small_batches_gives_the_items_of_typed_columns(table, tmp_path, monkeypatch):
    expected, _ = read_rows(table)
    pyarrow.csv.write_csv(table, tmp_path / "table.csv")
    monkeypatch.setattr(limits, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(limits, "TABLE_BUFFER_BYTES", 30_000)
    assert read_rows(tmp_path / "table.csv")[0] == expected


def test_decimal_commas_markers_and_empty_cells(saved):
    lines = [f"{number},5;{'yes' if number >= 30 else 'no'}" for number in range(60)]
    path = saved("\n".join(["size;ill", *lines, "NA;yes", ";no"]), "table.csv")
    rows, _ = read_rows(path, separator=";", header=True)
    assert rows[29:31] == [{"size<30", "ill=no"}, {"size>=30", "ill=yes"}]
    assert rows[60:] == [{"size=NA", "ill=yes"}, {"ill=no"}]


def test_rows_with_an_empty_target_do_not_make_a_cut_point():
    values = np.arange(400)
    targets = [None if value < 200 else ("yes", "no")[value % 2] for value in values]
    assert read_cuts(pa.table({"size": values, "ill": targets})) == {"size": []}


def test_only_the_named_value_of_a_column_is_predicted():
    values = np.arange(300)
    table = pa.table({"size": values, "kind": np.array(["a", "b", "c"])[values // 100]})
    assert read_cuts(table, ["kind=c"]) == {"size": [200]}
    assert read_cuts(table, ["KIND"]) == {"size": [100, 200]}


def test_numeric_target_keeps_its_quantile_bins():
    values = np.arange(400)
    rows, _ = read_rows(pa.table({"size": values, "price": values}), ["price"])
    assert rows[150] == {"size>=100", "size<200", "size<300", "price=100..199"}


def test_columns_that_predict_only_together_are_cut():
    left, right = np.random.default_rng(0).integers(0, 20, (2, 2000))
    ill = np.where((left >= 10) == (right >= 10), "yes", "no")
    table = pa.table({"left": left, "right": right, "ill": ill})
    assert read_cuts(table) == {"left": [10], "right": [10]}


def test_bins_option_gives_the_items_of_an_ingest_without_a_target(table):
    assert read_rows(table, bins=4)[0] == read_rows(table, targets=())[0]


def test_bins_of_one_column_leave_the_others_to_be_cut(table):
    assert read_cuts(table, bins={"age": 3}) == {"dose": [48, 52], "noise": []}


def test_exclude_pattern_for_the_values_of_a_column_leaves_no_range_item(table):
    rows, _ = read_rows(table, exclude="age=*")
    assert not any(item.startswith("age") for row in rows for item in row)


def test_target_may_differ_in_letter_case(table):
    with paras_db.ingest(table[:300], ":memory:", target="ILL=Yes") as index:
        assert index.info.targets == ["ill=yes"]


def test_findings_are_the_planted_ranges_without_the_column_that_repeats_one(index):
    assert list_antecedents(index.findings()) == [["age>=60"], INTERVAL]
    assert ["band=old"] in list_antecedents(index.findings(antecedent_none="age>=60"))


def test_plain_duckdb_gives_the_same_findings(index):
    with duckdb.connect(index.path, read_only=True) as connection:
        rows = connection.sql("SELECT antecedent FROM findings(sort := 'lift')").fetchall()
    assert rows == [(INTERVAL,), (["age>=60"],)]


@pytest.mark.parametrize("measure", ["confidence", "lift"])
def test_findings_sort_by_a_measure(measure, table):
    with paras_db.ingest(table, ":memory:", target="ill") as index:
        values = index.findings(sort=measure)[measure].to_pylist()
        assert values == sorted(values, reverse=True) != index.findings()[measure].to_pylist()


def test_bounds_of_one_direction_give_one_finding():
    generator = np.random.default_rng(0)
    size = generator.integers(0, 100, ROW_COUNT)
    ill = np.where(generator.integers(0, 100, ROW_COUNT) < size, "yes", "no")
    with paras_db.ingest(pa.table({"size": size, "ill": ill}), ":memory:", target="ill") as index:
        assert len(index.rules(sound=0.05)) > 6
        antecedents = list_antecedents(index.findings())
    assert sorted(item.rstrip("0123456789") for (item,) in antecedents) == ["size<", "size>="]


def test_interval_near_the_edge_is_not_hidden_by_one_of_its_bounds():
    generator = np.random.default_rng(0)
    size = generator.integers(0, 100, ROW_COUNT)
    probability = np.where((size >= 5) & (size < 10), 0.9, 0.05)
    ill = np.where(generator.random(ROW_COUNT) < probability, "yes", "no")
    table = pa.table({"size": size, "ill": ill})
    with paras_db.ingest(table, ":memory:", target="ill=yes") as index:
        assert list_antecedents(index.findings()) == [["size<10", "size>=5"]]


@pytest.mark.slow
def test_noise_columns_give_no_finding_in_19_of_20_tables():
    false_count = 0
    for seed in range(20):
        generator = np.random.default_rng(seed)
        columns = {f"noise{number}": generator.normal(size=1000) for number in range(10)}
        columns["ill"] = generator.choice(["yes", "no"], 1000, p=[0.3, 0.7])
        with paras_db.ingest(pa.table(columns), ":memory:", target="ill", layout="table") as index:
            has_rules = index.info.rules > 0
            false_count += has_rules and len(index.findings()) > 0
    assert false_count <= 1


def test_layered_bound_counts_both_items_of_every_candidate(index):
    # The 50 ages have 49 candidates, the 100 doses 99, and the noise 2 * sqrt(3000).
    assert index.info.rejected_cuts == 49 + 99 + 109 - 3
    expected = compute_pair_bound(2 * (49 + 99 + 109) + 6)
    rule = index.explain(antecedent="age>=60", consequent="ill=yes")
    assert rule["sound_bound"].to_pylist() == pytest.approx([expected])


@pytest.mark.parametrize("test_name", ["findings", "significant", "sound"])
def test_each_test_passes_a_rule_exactly_at_the_bound_with_candidates(test_name, index):
    (rule,) = index.explain(antecedent="dose>=48", consequent="ill=yes").to_pylist()
    p_value = index.rules(significant=1, antecedent="age>=60", max_antecedent=1)["p_value"]
    critical_alpha = 0.05 * p_value[0].as_py() / rule["sound_bound"]

    def count_rules(alpha):
        filters = {"antecedent": "age>=60", "max_antecedent": 1}
        if test_name == "findings":
            return len(index.findings(sound=alpha, **filters))
        return len(index.rules(**{test_name: alpha}, **filters))

    assert (count_rules(1.01 * critical_alpha), count_rules(0.99 * critical_alpha)) == (1, 0)


def test_slice_counts_the_candidates_of_its_index(kept_index):
    rule = kept_index.explain(antecedent="age>=60", consequent="ill=yes", where="site = 'north'")
    expected = compute_pair_bound(2 * (49 + 99 + 109) + 4)
    assert rule["sound_bound"].to_pylist() == pytest.approx([expected])


@pytest.mark.slow
def test_upgrade_keeps_the_findings_and_the_bound(table, tmp_path):
    path = tmp_path / "index.duckdb"
    statement = (
        "SELECT (FROM (SELECT sound_bound FROM explain_rule(1))), antecedent FROM findings()"
    )
    with paras_db.ingest(table, path, target="ill=yes") as index:
        expected = index.sql(statement)
    paras_db.upgrade(path)
    with paras_db.open(path) as index:
        assert index.sql(statement) == expected


def test_rows_are_not_stratified_by_their_number_of_range_items(table):
    ages = [None if age < 30 else age for age in table["age"].to_pylist()]
    table = table.set_column(0, "age", pa.array(ages))
    with paras_db.ingest(table, ":memory:", target="ill=yes", keep_baskets=True) as index:
        (rule,) = index.explain(antecedent="age>=60", consequent="ill=yes").to_pylist()
    assert [test["stratification"] for test in rule["stratifications"]] == [None]
    assert rule["expected_count"] == pytest.approx(
        rule["antecedent_count"] * rule["consequent_support"]
    )


def test_one_bound_does_not_predict_another_in_an_index_of_all_rules(kept_index):
    with paras_db.ingest(kept_index, ":memory:", all_rules=True) as index:
        assert len(index.rules(antecedent="dose>=52", consequent="dose>=48", sound=0.05))
        assert not len(index.findings(antecedent="dose>=52", consequent="dose>=48"))


def test_filters_accept_a_bound_and_an_interval(index):
    rules = index.rules(antecedent="48<=dose<52")
    assert len(rules)
    assert rules == index.rules(antecedent=INTERVAL)


def test_findings_read_as_predictions_with_intervals(cli, index, table):
    rows = [row for row in table.to_pylist() if 48 <= row["dose"] < 52]
    share = np.mean([row["ill"] == "yes" for row in rows])
    base_rate = np.mean([value == "yes" for value in table["ill"].to_pylist()])
    assert (
        f"2. {share:.1%} of the {len(rows)} rows with 48<=dose<52 have ill=yes, "
        f"against {base_rate:.0%} of all rows."
    ) in cli("findings", "--db", index.path).out.splitlines()


def test_suggested_explain_command_shows_the_interval(cli, index):
    hint = cli("findings", "--db", index.path, "--sort", "confidence").err
    output = cli(*shlex.split(hint.partition("paras-db ")[2])).out
    assert "{48<=dose<52} => {ill=yes}" in output
    assert " with 48<=dose<52, " in output


def test_append_uses_the_stored_cut_points(table, tmp_path):
    path = tmp_path / "index.duckdb"
    paras_db.ingest(table, path, target="ill=yes", keep_baskets=True).close()
    later = generate_table(1, 200).set_column(0, "age", pa.array([95.5] * 200))
    with paras_db.ingest(later, path, append=True) as index:
        (rule,) = index.rules(antecedent="age>=60", max_antecedent=1).to_pylist()
        assert index.info.range_columns == ["age", "dose"]
    assert rule["antecedent_count"] == 200 + sum(age >= 60 for age in table["age"].to_pylist())


def test_many_ranges_get_a_length_cap_and_keep_a_low_floor():
    generator = np.random.default_rng(0)
    ill = generator.random(1000) < 0.5
    columns = {f"x{number}": generator.normal(2.0 * ill) for number in range(60)}
    table = pa.table({**columns, "ill": np.where(ill, "yes", "no")})
    with paras_db.ingest(table, ":memory:", target="ill=yes") as index:
        assert (index.info.max_length, index.info.min_support) == (3, 3 / 1000)


def test_few_ranges_get_no_length_cap(index):
    assert index.info.max_length is None


def test_report_lists_the_predictions_of_the_stored_rules(index, tmp_path):
    page = html.unescape(index.report(tmp_path / "report.html").read_text())
    assert " rows with 48<=dose<52 have ill=yes, against " in page


@pytest.mark.parametrize("index_name", ["index", "kept_index"])
def test_rows_are_scored_with_the_stored_cut_points(index_name, request):
    rows = pa.table({"age": [59.9, 60.0, 20.0], "dose": [52, 0, 48], "noise": [0, 0, 0]})
    result = request.getfixturevalue(index_name).recommend_many(rows).to_pylist()
    scored_rules = {row["basket_id"]: (row["antecedent"], row["item"]) for row in result}
    assert scored_rules[2] == (["age>=60"], "ill=yes")
    assert scored_rules[3] == (INTERVAL, "ill=yes")
    assert max(row["confidence"] for row in result if row["basket_id"] == 1) < 0.3


@pytest.mark.parametrize("index_name", ["index", "kept_index"])
def test_sql_and_python_recommend_only_the_target(index_name, request):
    index = request.getfixturevalue(index_name)
    statement = "SELECT item FROM recommend(['age>=60'], fill_best_sellers := true)"
    assert index.sql(statement)["item"].to_pylist() == ["ill=yes"]
    assert index.recommend(["age>=60"], fill_best_sellers=True)["item"].to_pylist() == ["ill=yes"]


def test_evaluate_gives_the_accuracy_of_predicting_the_target_column():
    def generate_rows(sizes):
        return pa.table({"size": sizes, "ill": np.where(sizes >= 70, "yes", "no")})

    later_rows = generate_rows(np.arange(60.5, 100))
    later_rows = later_rows.set_column(1, "ill", pa.array(["no"] * 14 + ["yes"] * 26))
    with paras_db.ingest(generate_rows(np.arange(100)), ":memory:", target="ill") as index:
        (scores,) = index.evaluate(later_rows).to_pylist()
    assert (scores["cart_hit_rate"], scores["cart_best_sellers"]) == (36 / 40, 14 / 40)
    assert (scores["findings"], scores["findings_held"]) == (2, 2)


def test_evaluate_mines_the_other_kept_rows_for_the_target(kept_index):
    (scores,) = kept_index.evaluate(where="site = 'north'").to_pylist()
    assert (scores["findings"], scores["findings_held"]) == (2, 2)


def test_bounds_of_one_column_are_not_substitutes(kept_index):
    pairs = kept_index.substitutes().select(["item_a", "item_b"]).to_pylist()
    assert {"age<60", "band=old"} in [set(pair.values()) for pair in pairs]
    assert not any(pair["item_a"][:3] == pair["item_b"][:3] for pair in pairs)
