"""Sequences and repurchases: their counts, filters, limits and front ends."""

import json
import os
import shlex
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from null_data import HISTORY_COLUMNS, generate_customer_histories
from sequence_oracle import compute_expected_counts, count_repurchases, count_sequences

import paras_db

PRINTER_FILE = Path(__file__).parents[1] / "readers" / "samples" / "sequence.csv"
PRINTER_OPTIONS = ["--id", "customer", "--id", "date", "--item", "product"]
UNTESTED = {"all_pairs": True, "min_customers": 1}
OTHER_PACKAGES = [
    path
    for path in os.environ.get("PARAS_DB_OTHER_DUCKDB", "").split(os.pathsep)
    if path and Path(path).is_dir()
]
PRINT_ROWS = """
import duckdb, json, sys
connection = duckdb.connect(sys.argv[1], read_only=True)
connection.execute("SET enable_progress_bar = false")
print(json.dumps(connection.sql(sys.argv[2]).fetchall()))
"""


@pytest.fixture(scope="module")
def lines():
    """Generated histories of 8 items. Every tenth basket is anonymous."""
    lines = generate_customer_histories(0, customer_count=400, item_count=8)
    is_anonymous = lines["id"].to_numpy() % 10 == 0
    customers = pc.if_else(is_anonymous, None, lines["customer"])
    items = lines["item"].to_pylist()
    return (
        lines.drop_columns("customer")
        .append_column("customer", customers)
        .append_column("label", [[item.upper() for item in items]])
        .append_column("aisle", [[f"aisle{int(item[-1]) // 2}" for item in items]])
    )


@pytest.fixture(scope="module")
def index(lines, tmp_path_factory):
    path = tmp_path_factory.mktemp("sequences") / "histories.duckdb"
    with paras_db.ingest(
        lines, path, min_support=0.2, label="label", category="aisle", **HISTORY_COLUMNS
    ) as index:
        yield index


@pytest.fixture(scope="module")
def all_rows(index):
    return get_rows_by_pair(index.find_sequences(**UNTESTED))


def get_rows_by_pair(sequences):
    return {(*row["antecedent"], *row["consequent"]): row for row in sequences.to_pylist()}


def get_sequence_counts(sequences):
    columns = ("customer_count", "antecedent_count", "reverse_count", "median_days")
    return {pair: tuple(map(row.get, columns)) for pair, row in get_rows_by_pair(sequences).items()}


def get_repurchase_counts(repurchases):
    columns = ("customer_count", "repurchase_rate", "median_days")
    return {row["item"]: tuple(map(row.get, columns)) for row in repurchases.to_pylist()}


def ingest_purchases(purchases, **options):
    """Return an index in memory of (customer, day, items) tuples, each of which is a basket."""
    rows = [
        {
            "id": number,
            "customer": customer,
            "date": date(2025, 1, 1) + timedelta(day),
            "item": item,
        }
        for number, (customer, day, items) in enumerate(purchases)
        for item in items
    ]
    lines = pa.Table.from_pylist(rows)
    return paras_db.ingest(lines, ":memory:", min_support=0.9, **HISTORY_COLUMNS, **options)


@pytest.mark.parametrize("within_days", [1, 30, 2**31 - 1])
def test_sequence_counts_equal_the_naive_ones(index, lines, within_days):
    sequences = index.find_sequences(within_days=within_days, **UNTESTED)
    assert get_sequence_counts(sequences) == count_sequences(lines, within_days) != {}


def test_expected_counts_equal_the_naive_ones(lines, all_rows):
    actual = {pair: row["expected_count"] for pair, row in all_rows.items()}
    assert actual == pytest.approx(compute_expected_counts(lines, 30, actual))


def test_confidence_and_excess_follow_from_the_counts(all_rows):
    for row in all_rows.values():
        assert row["confidence"] == row["customer_count"] / row["antecedent_count"]
        assert row["excess"] == row["customer_count"] - row["expected_count"]


def test_limit_keeps_the_largest_excess(index, all_rows):
    expected = sorted(all_rows, key=lambda pair: -all_rows[pair]["excess"])[:5]
    assert list(get_rows_by_pair(index.find_sequences(limit=5, **UNTESTED))) == expected


def test_min_customers_is_inclusive(index, all_rows):
    minimum = sorted(row["customer_count"] for row in all_rows.values())[-10]
    actual = get_rows_by_pair(index.find_sequences(all_pairs=True, min_customers=minimum))
    assert actual.keys() == {p for p, row in all_rows.items() if row["customer_count"] >= minimum}


@pytest.mark.parametrize(
    ("filters", "passes"),
    [
        ({"antecedent": "ITEM01"}, lambda a, b: a == 1),
        ({"consequent": "aisle1", "antecedent_none": "item00"}, lambda a, b: b // 2 == 1 and a),
        ({"item": ["item01", "item02"]}, lambda a, b: {a, b} == {1, 2}),
        (
            {"item_any": "*3", "item_none": "*[12]", "patterns": True},
            lambda a, b: 3 in (a, b) and {a, b}.isdisjoint({1, 2}),
        ),
    ],
)
def test_item_filters_select_rows_without_changing_them(index, all_rows, filters, passes):
    actual = get_rows_by_pair(index.find_sequences(**UNTESTED, **filters))
    expected = {(a, b): row for (a, b), row in all_rows.items() if passes(int(a[-1]), int(b[-1]))}
    assert actual.keys() == expected.keys() != set()
    for pair, row in expected.items():
        assert actual[pair]["p_value"] == pytest.approx(row["p_value"])


@pytest.mark.parametrize("keyword", ["antecedent", "consequent_none", "item"])
def test_unknown_item_is_an_error(index, keyword):
    with pytest.raises(paras_db.UsageError, match='No item matches "item0"'):
        index.find_sequences(**{keyword: "item0"})


def test_item_filters_ignore_the_targets_of_the_index():
    purchases = [(customer, day, [item]) for customer in "xyz" for day, item in enumerate("ab")]
    with ingest_purchases(purchases, target="a") as index:
        sequences = index.find_sequences(antecedent="a", consequent="b", all_pairs=True)
    assert get_sequence_counts(sequences) == {("a", "b"): (3, 3, 0, 1)}


def test_where_counts_first_purchases_among_the_selected_baskets(index, lines):
    sequences = index.find_sequences(where="date >= '2024-06-01'", **UNTESTED)
    selected_lines = lines.filter(pc.field("date") >= date(2024, 6, 1))
    assert get_sequence_counts(sequences) == count_sequences(selected_lines, 30)


def test_level_counts_first_purchases_of_categories(index, lines):
    aisle_lines = lines.drop_columns("item").append_column("item", lines["aisle"])
    sequences = index.find_sequences(level="aisle", **UNTESTED)
    assert get_sequence_counts(sequences) == count_sequences(aisle_lines, 30)
    repurchases = index.find_repurchases(level="aisle")
    assert get_repurchase_counts(repurchases) == count_repurchases(aisle_lines, 90)


def test_group_by_is_refused(index):
    with pytest.raises(paras_db.UsageError, match="group_by does not apply"):
        index.find_sequences(group_by="customer")


def test_baskets_without_any_window_have_no_sequences():
    with ingest_purchases([("x", 0, "ab"), ("y", 1, "a"), (None, 2, "c")]) as index:
        assert index.find_sequences(**UNTESTED).num_rows == 0


@pytest.mark.slow
def test_counts_are_complete_over_several_batches():
    """Three customers make 1,500 * 1,500 pairs each, and have 10 * 10 of them in common."""
    purchases = []
    for customer in "xyz":
        for day in (0, 1):
            own_items = [f"{customer}{day}-{number}" for number in range(1490)]
            purchases.append((customer, day, own_items + [f"{day}-{n}" for n in range(10)]))
    with ingest_purchases(purchases) as index:
        sequences = index.find_sequences(all_pairs=True)
    assert sequences["customer_count"].to_pylist() == [3] * 100


@pytest.fixture(scope="module")
def walk_in_index():
    purchases = [(customer, day, [item]) for customer in "xyz" for day, item in enumerate("ab")]
    purchases += [("walk'in", day, [f"{day}-{n}" for n in range(200)]) for day in range(40)]
    with ingest_purchases(purchases) as index:
        yield index


def test_customer_with_too_many_pairs_is_refused_with_working_remedies(walk_in_index):
    with pytest.raises(paras_db.UsageError, match="makes 29,400,000 pairs") as error:
        walk_in_index.find_sequences()
    predicate = str(error.value).split('"')[1]
    argument = str(error.value).split("in SQL with ")[1].removesuffix(".")
    for sequences in (
        walk_in_index.find_sequences(where=predicate, all_pairs=True),
        walk_in_index.sql(f"FROM find_sequences(all_pairs := true, {argument})"),
    ):
        assert get_sequence_counts(sequences) == {("a", "b"): (3, 3, 0, 1)}


@pytest.mark.parametrize("within_days", [1, 90, 400])
def test_repurchase_counts_equal_the_naive_ones(index, lines, within_days):
    repurchases = index.find_repurchases(within_days=within_days)
    assert get_repurchase_counts(repurchases) == count_repurchases(lines, within_days)


def test_repurchases_list_each_named_item(index):
    repurchases = index.find_repurchases(item=["item00", "aisle1"], item_none="ITEM03")
    assert sorted(repurchases["item"].to_pylist()) == ["item00", "item02"]


@pytest.mark.parametrize("macro", ["find_sequences", "find_repurchases"])
@pytest.mark.parametrize("within_days", ["0", "1.5", "NULL"])
def test_invalid_within_days_is_an_error_in_sql(index, macro, within_days):
    with pytest.raises(paras_db.UsageError, match="within_days must be an integer of at least 1"):
        index.sql(f"FROM {macro}(within_days := {within_days})")


def test_printer_is_followed_by_ink_and_never_the_reverse(cli):
    cli("ingest", PRINTER_FILE, *PRINTER_OPTIONS, "--customer", "customer", "--date", "date")
    outcome = cli("sequences", "--within-days", 59, "--all-pairs", "--format", "json")
    (row,) = json.loads(outcome.out)
    assert (row["antecedent"], row["consequent"]) == (["printer"], ["ink"])
    assert (row["customer_count"], row["reverse_count"], row["median_days"]) == (8, 0, 59)
    assert cli("sequences", "--within-days", 58, "--all-pairs").out == "0 pairs.\n"


@pytest.mark.parametrize(
    ("command", "stored_options", "missing_columns"),
    [
        ("sequences", [], ["customer", "date"]),
        ("repurchases", ["--customer", "customer", "--group-by", "customer"], ["date"]),
    ],
)
def test_error_without_customers_or_dates_gives_a_working_ingest_command(
    cli, saved, command, stored_options, missing_columns
):
    path = saved(PRINTER_FILE.read_bytes(), "lines.csv")
    cli("ingest", path, *PRINTER_OPTIONS, *stored_options)
    outcome = cli(command)
    assert outcome.code == 2
    command_line = outcome.err.split("paras-db ")[1]
    for column in missing_columns:
        command_line = command_line.replace(f"--{column} COLUMN", f"--{column} {column}")
    assert cli(*shlex.split(command_line)).code == 0
    assert cli(command).code == 0


def test_macro_names_the_ingest_options_if_the_baskets_have_no_customers(kept):
    index, _ = kept
    with pytest.raises(paras_db.UsageError, match="options customer and date"):
        index.sql("FROM find_sequences()")


@pytest.mark.slow
@pytest.mark.parametrize("package_directory", OTHER_PACKAGES)
@pytest.mark.parametrize(
    "statement",
    [
        """SELECT * REPLACE (round(expected_count, 6) AS expected_count, round(excess, 6) AS excess,
           round(p_value, 6) AS p_value)
           FROM find_sequences(within_days := 45, all_pairs := true, item_none := 'aisle0')""",
        "FROM find_repurchases(within_days := 20, item_none := 'item01')",
    ],
    ids=["sequences", "repurchases"],
)
def test_other_duckdbs_return_the_same_rows(index, package_directory, statement):
    process = subprocess.run(
        [sys.executable, "-c", PRINT_ROWS, index.path, statement],
        env=os.environ | {"PYTHONPATH": package_directory},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    expected = [list(row.values()) for row in index.sql(statement).to_pylist()]
    assert json.loads(process.stdout) == expected != []
