"""A later input is read with the conventions of the earlier ones."""

import json
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from loading import unpack_baskets

from paras_db.errors import DataError
from paras_db.model.dataset import Conventions
from paras_db.readers import ReadOptions, find_renamed_items, limits, read_dataset
from paras_db.readers.ambiguity import AmbiguousInputError

AGES = pa.table({"age": range(20, 60)})


def read_all(source, conventions=None, widen_bins=False, **options):
    """Return the batches, and the conventions after a round trip through JSON."""
    dataset = read_dataset(
        source, ReadOptions(**options), conventions=conventions, widen_bins=widen_bins
    )
    batches = list(dataset.batches)
    return batches, Conventions(**json.loads(json.dumps(asdict(dataset.conventions))))


def read_items(source, conventions=None, **options):
    """Return the items of all baskets in one list, and the conventions."""
    if isinstance(source, pa.Table):
        options.setdefault("layout", "table")
    batches, conventions = read_all(source, conventions, **options)
    return [item for basket in unpack_baskets(batches) for item in basket], conventions


def read_last_prices(*inputs, **last_options):
    """Read each list of prices with the conventions of those before it."""
    conventions = None
    for number, prices in enumerate(inputs, 1):
        lines = pa.table({"id": range(len(prices)), "item": ["a"] * len(prices), "price": prices})
        options = last_options if number == len(inputs) else {}
        batches, conventions = read_all(
            lines, conventions, id="id", item="item", price="price", **options
        )
    return [amount for batch in batches for amount in batch.amounts]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ([["1.299,50"], ["1.299"]], [1299]),
        ([["1.299,50"], ["1,299"]], [1.299]),
        ([["2.50"], ["1,299"]], [1299]),
        ([["2,50"], ["7"], ["1.299"]], [1299]),
        ([["7"], ["2,50"], ["1.299"]], [1299]),
        ([["2,50"], [2.5], ["1.299"]], [1299]),
    ],
)
def test_stored_decimal_mark_resolves_ambiguous_prices(inputs, expected):
    assert read_last_prices(*inputs) == expected


def test_evidence_in_later_input_overrides_stored_decimal_mark():
    assert read_last_prices(["1.299,50"], ["2.50", "1.299"]) == [2.5, 1.299]


def test_decimal_option_overrides_stored_decimal_mark():
    assert read_last_prices(["1.299,50"], ["1.299"], decimal="point") == [1.299]


@pytest.mark.parametrize(
    "inputs",
    [
        [["2,50"], ["2.50"], ["1.299"]],
        [["1.299"], ["2,50"], ["1.299"]],
        [["1.299"], ["1,299"]],
    ],
)
def test_ambiguous_price_raises_without_consistent_evidence(inputs):
    with assert_raises_code(DataError, "ambiguous_decimal_mark"):
        read_last_prices(*inputs)


def test_stored_decimal_mark_contradicted_in_later_batch_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
    path = tmp_path / "orders.csv"
    path.write_text("id;item;p\n" + "1;a;1.000\n" * 200 + "2;a;7\n" * 200 + "2;b;2.5\n")
    with assert_raises_code(DataError, "ambiguous_decimal_mark", example="'1.000'"):
        read_all(path, Conventions(decimal_mark="comma"), id="id", item="item", price="p")


def test_scoring_maps_values_to_existing_items():
    _, stored = read_items(AGES)
    items, updated = read_items(pa.table({"age": [3, 29.5, 95]}), stored)
    assert items == ["age=20..29", "age=20..29", "age=50..59"]
    assert find_renamed_items(stored, updated) == {}


def test_widening_renames_outer_and_inner_bins():
    _, stored = read_items(AGES)
    later = pa.table({"age": [-3, 39.5, 45, 90, 99]})
    items, updated = read_items(later, stored, widen_bins=True)
    assert items == ["age=-3..29", "age=30..39.5", "age=40..49", "age=50..99", "age=50..99"]
    assert find_renamed_items(stored, updated) == {
        "age=20..29": "age=-3..29",
        "age=30..39": "age=30..39.5",
        "age=50..59": "age=50..99",
    }


@pytest.mark.parametrize("seed", range(5))
def test_widened_names_contain_their_values_in_every_batch(seed, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 1)
    random = np.random.default_rng(seed)
    scale = 10.0 ** random.integers(-8, 20)
    first, later = random.normal(0, scale, 50), random.normal(0, 5 * scale, 3000)
    first_items, stored = read_items(pa.table({"x": first}))
    later_items, updated = read_items(pa.table({"x": later}), stored, widen_bins=True)
    renamed_items = find_renamed_items(stored, updated)
    items = [renamed_items.get(item, item) for item in first_items] + later_items
    assert len(set(items)) == 4
    for item, value in zip(items, [*first, *later], strict=True):
        minimum, maximum = map(float, item.removeprefix("x=").split(".."))
        assert minimum <= value <= maximum


def test_bins_at_explicit_edges_keep_their_names():
    _, stored = read_items(AGES, bins="age=30,")
    items, _ = read_items(pa.table({"age": [-1, 99]}), stored, widen_bins=True, bins="age=30,")
    assert items == ["age=under 30", "age=30 and over"]


def test_excluded_bin_stays_excluded_after_widening():
    _, stored = read_items(AGES, exclude="age=50..59")
    later = pa.table({"age": [25, 99]})
    assert read_items(later, stored, widen_bins=True, exclude="age=50..59")[0] == ["age=20..29"]


def test_unbinned_column_stays_unbinned():
    _, stored = read_items(pa.table({"age": [1, 2]}))
    assert read_items(AGES, stored, widen_bins=True)[0] == [f"age={age}" for age in range(20, 60)]


def test_format_2_bins_keep_their_decimal_comma_and_widen():
    bins = {"kg": {"edges": [10.0], "labels": ["0.5..9.5", "10..19.5"], "decimal_comma": True}}
    later = pa.table({"kg": ["1.299", "?"]})
    items, _ = read_items(later, Conventions(bins=bins), widen_bins=True)
    assert items == ["kg=10..1299", "kg=?"]


def test_later_table_can_be_first_to_show_decimal_comma():
    _, stored = read_items(AGES)
    items, stored = read_items(pa.table({"age": ["31,5"]}), stored)
    assert items == ["age=30..39"]
    assert read_items(pa.table({"age": ["41,250"]}), stored)[0] == ["age=40..49"]


def test_both_decimal_marks_in_later_binned_column_raise():
    _, stored = read_items(AGES)
    with assert_raises_code(
        DataError, "mixed_decimal_marks", column="'age'", mark="comma", value="'2.5'"
    ):
        read_items(pa.table({"age": ["31,5", "32,5", "2.5"]}), stored)


def test_binned_column_takes_decimal_mark_of_other_columns():
    table = pa.table({"kg": ["2,5", "3,5"], "fuel": ["1,799", "1,899"]})
    items, _ = read_items(table, bins=["kg=2", "fuel=2"])
    assert items == ["fuel=1.799", "kg=2.5", "fuel=1.899", "kg=3.5"]


def test_binned_column_with_only_ambiguous_commas_raises():
    with assert_raises_code(DataError, "ambiguous_decimal_mark", example="'1,799'"):
        read_items(pa.table({"fuel": ["1,799", "1,899"]}), bins="fuel=2")


def test_later_table_takes_stored_spelling_of_column_names():
    _, stored = read_items(AGES)
    assert read_items(pa.table({"AGE": [25]}), stored)[0] == ["age=20..29"]


def test_later_onehot_input_takes_stored_spelling_of_column_names():
    _, stored = read_items(pa.table({"Milk": [1], "Tea": [0]}), layout="onehot")
    later = pa.table({"MILK": [1], "jam": [1]})
    assert read_items(later, stored, layout="onehot")[0] == ["Milk", "jam"]


def test_later_lines_of_one_item_are_not_split_at_spaces(tmp_path):
    (first := tmp_path / "first.csv").write_text("whole milk,rye bread\ntea\n")
    (later := tmp_path / "later.csv").write_text("whole milk\nrye bread\n")
    _, stored = read_items(first)
    assert read_items(later, stored)[0] == ["whole milk", "rye bread"]


SEMICOLON_TEXT = "tea;jam\ntea\njam;oats\n"
COMMA_NAMES_TEXT = "milk, whole;tea\nbread, rye;jam\nmilk, whole\n"
COMMA_NAMES_ITEMS = ["milk, whole", "tea", "bread, rye", "jam", "milk, whole"]


@pytest.mark.parametrize("options", [{}, {"layout": "baskets"}])
def test_later_items_with_commas_are_split_at_stored_separator(saved, options):
    _, stored = read_items(saved(SEMICOLON_TEXT), **options)
    assert read_items(saved(COMMA_NAMES_TEXT), stored, **options) == (COMMA_NAMES_ITEMS, stored)


def test_items_with_commas_are_split_at_separator_of_first_file(saved):
    items, _ = read_items([saved(SEMICOLON_TEXT, "1"), saved(COMMA_NAMES_TEXT, "2")])
    assert items[5:] == COMMA_NAMES_ITEMS


@pytest.mark.parametrize(
    ("stored_separator", "text", "guessed_separator"),
    [
        (";", "milk, whole\nbread, rye\n", ","),
        (";", "tea,jam\ntea,oats,jam\n" * 10 + "tea,salt; fine\n", ","),
        (",", "tea;jam\ntea;oats\njam;milk, whole\n", ";"),
    ],
)
def test_later_file_that_fits_either_separator_raises(
    saved, stored_separator, text, guessed_separator
):
    with assert_raises_code(AmbiguousInputError, "ambiguous_later_separator") as exception_info:
        read_items(saved(text), Conventions(separator=stored_separator))
    assert [candidate.option_changes for candidate in exception_info.value.candidates] == [
        {"separator": guessed_separator},
        {"separator": stored_separator},
    ]


def test_separator_option_applies_to_later_file_without_replacing_stored_one(saved):
    stored = Conventions(separator=";")
    assert read_items(saved("tea,jam\n"), stored, separator=",") == (["jam", "tea"], stored)


def test_later_file_with_only_tabs_is_split_at_tabs(saved):
    assert read_items(saved("tea\tjam\n"), Conventions(separator=","))[0] == ["jam", "tea"]


@pytest.mark.slow
def test_append_splits_at_separator_of_index(cli, saved):
    assert cli("ingest", saved(SEMICOLON_TEXT, "1.csv"), "--keep-baskets").code == 0
    assert cli("ingest", saved(COMMA_NAMES_TEXT, "2.csv"), "--append").code == 0
    result = cli("sql", "SELECT DISTINCT unnest(items) AS item FROM baskets", "--format", "json")
    assert {row["item"] for row in json.loads(result.out)} == {"oats", *COMMA_NAMES_ITEMS}
