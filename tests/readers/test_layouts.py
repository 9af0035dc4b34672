"""The baskets that each layout makes of its input, and the options that select from them."""

import json
import pickle
import random
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from assertions import assert_raises_code
from loading import ORDER_COLUMNS, load, load_with_notes, unpack_baskets
from pyarrow import parquet

from paras_db.errors import DataError, UsageError
from paras_db.messages import format_as_flag, render_message
from paras_db.readers import ReadOptions, limits, read_dataset
from paras_db.readers.context import MessageLog

SIZES_TEXT = (
    "size;kg;empty;code\n"
    + "".join(f"{'SM'[row % 2]};{row},5;;0{row}\n" for row in range(12))
    + "Total;72;;\n"
)
PETS = pd.DataFrame({"age": [5, 18, 30, 70], "kg": [1, 2, 3, 4], "pet": ["cat", None, "", "dog"]})
TYPED_COLUMNS = {
    "id": [12345678901234.0, 5.0],
    "day": [datetime(2020, 1, 2), datetime(2020, 1, 2, 8, 30)],
}
TYPED_BASKETS = [["day=2020-01-02", "id=12345678901234"], ["day=2020-01-02 08:30:00", "id=5"]]
HIDDEN_BASKETS = [
    line.split()
    for line in ("fig oat rye", "fig oat", "kale", "oat rye", "fig kale oat rye", "fig rye")
]


def test_python_values_are_compared_as_text():
    assert load([[1, "1", 1.0, None], [2.5, float("nan")], []]) == [["1"], ["2.5"], []]


@pytest.mark.parametrize(
    "cells",
    [
        ['["a]b", "c,d"]', r'["\u00e9", null, 7]', "[]"],
        ["['a]b', 'c,d']", "['é', nan, 7]", ""],
        ["frozenset({'a]b', 'c,d'})", "{é,7}", "frozenset()"],
    ],
)
def test_list_literals_are_parsed(cells):
    assert load(pa.table({"items": cells})) == [["a]b", "c,d"], ["7", "é"], []]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"drop": [1, 2], "item_separator": "|"}, [["a", "b", "c"], [], ["d"]]),
        ({"keep": 3}, [["a|b"], [], ["d"]]),
        ({"keep": -2}, [["a|b"], [], ["x"]]),
    ],
)
def test_cells_of_ragged_lines_are_selected_by_position(saved, options, expected):
    assert load(saved("1,,a|b,c\n\n2\n3,x,d\n"), layout="baskets", **options) == expected


def test_table_column_is_dropped_by_negative_position(saved):
    assert load(saved("a,b\nx,y\n"), layout="table", drop=-1) == [["a=x"]]


@pytest.mark.parametrize("header", ["", "sale,thing\n"])
def test_order_columns_are_selected_by_position(saved, header):
    assert load(saved(header + "1,a\n1,b\n2,a\n"), id=1, item=2) == [["a", "b"], ["a"]]


def test_positions_with_uncertain_header_raise(saved):
    with assert_raises_code(DataError, "ambiguous_header"):
        load(saved("ann,a\nbo,b\nbo,c\n"), id=1, item=2)


def test_returns_and_incomplete_order_lines_are_skipped_and_counted(saved):
    lines = "1;a;\uff11,5\n2;a;\u22121\n3;;1\n1;b;2E+00\n;c;1\n1;d;0\n4;e;\nTotal;;4\n"
    baskets, notes = load_with_notes(saved("id;item;n\n" + lines), quantity="n", **ORDER_COLUMNS)
    assert baskets == [["a", "b"], [], ["e"]]
    for note in "1 line with no id", "1 line with no item", "2 lines with a quantity", "totals":
        assert note in notes


@pytest.mark.parametrize("threads", [1, 3])
def test_shuffled_orders_are_yielded_in_order_of_first_appearance(saved, monkeypatch, threads):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(limits, "BATCH_CELLS", 1000)
    generator = random.Random(1)
    text, expected = "buyer,day,item\n", {}
    for _ in range(9000):
        buyer, day = generator.randrange(300), generator.randrange(9)
        item = generator.choice(["a", "b", "c", ""])
        text += f"{buyer},{day},{item}\n"
        expected.setdefault(f"{buyer} | {day}", set()).update(item)
    options = ReadOptions(id=["buyer", "day"], item="item")
    dataset = read_dataset(saved(text), options, threads=threads, memory_limit=512 << 20)
    batches = list(dataset.batches)
    ids = [order_id for batch in batches for order_id in batch.ids.to_pylist()]
    assert len(batches) > 3
    assert list(zip(ids, map(set, unpack_baskets(batches)), strict=True)) == list(expected.items())


@pytest.mark.slow
def test_recommendations_keep_order_ids_as_text(cli, saved):
    assert cli("ingest", saved("a,b\na,b\nc\n"), "--min-support", 0).code == 0
    path = saved("id,item\n#1001,a\n007,b\n")
    result = cli("recommend", "--for", path, "--id", "id", "--item", "item", "--format", "json")
    items = {row["basket_id"]: row["item"] for row in json.loads(result.out)}
    assert items == {"#1001": "b", "007": "a"}


def test_order_lines_may_contain_lists(saved):
    lines = {"id": [1, 2, 1], "item": [["a", "b"], [], ["c"]]}
    path = saved(pd.DataFrame(lines).to_json(orient="records", lines=True))
    for source in path, pa.table(lines):
        assert load(source, **ORDER_COLUMNS) == [["a", "b", "c"], []]


def test_order_lines_may_have_categorical_columns():
    columns = {"id": [1, 1, 2], "item": ["a", "b", None]}
    pandas_frame = pd.DataFrame(columns).astype("category")
    polars_frame = pl.DataFrame(columns, schema_overrides={"item": pl.Categorical})
    for frame in pandas_frame, polars_frame:
        assert load(frame, **ORDER_COLUMNS) == [["a", "b"], []]


def test_numeric_table_column_is_binned(saved):
    baskets, notes = load_with_notes(saved(SIZES_TEXT), bins=2, drop="CODE")
    assert baskets == [
        [item, f"size={size}"] for item in ("kg=0.5..5.5", "kg=6.5..11.5") for size in "SMSMSM"
    ]
    assert "bins: 'kg'." in notes


def test_zero_bins_keep_text_of_numbers(saved):
    assert load(saved(SIZES_TEXT), bins=0, keep="kg")[0] == ["kg=0,5"]


def test_numbers_with_leading_zeros_are_not_binned(saved):
    assert load(saved(SIZES_TEXT), bins=2, keep="code")[7] == ["code=07"]


def test_single_column_csv_table_is_not_split_at_spaces(saved):
    path = saved("eye color\nlight blue\n", "t.csv")
    assert load(path, layout="table") == [["eye color=light blue"]]


@pytest.mark.parametrize("bins", [{"AGE": [18, 65], "kg": 2}, ["age=18,65", "kg=2"]])
def test_bins_are_set_by_column(bins):
    assert load(PETS, bins=bins) == [
        ["age=under 18", "kg=1..2", "pet=cat"],
        ["age=18 to under 65", "kg=1..2"],
        ["age=18 to under 65", "kg=3..4"],
        ["age=65 and over", "kg=3..4", "pet=dog"],
    ]


@pytest.mark.parametrize(
    ("bins", "code"),
    [
        ("pet=2", "bins_for_text_column"),
        ("age=x", "invalid_bins"),
        ("height=2", "unknown_column"),
        (1, "invalid_bins"),
    ],
)
def test_invalid_bins_raise(bins, code):
    with assert_raises_code(UsageError, code):
        load(PETS, bins=bins)


def test_share_of_empty_table_cells_is_noted():
    assert "'pet' 50%" in load_with_notes(PETS, layout="table")[1]


def test_typed_frame_values_are_formatted_as_in_csv():
    assert load(pd.DataFrame(TYPED_COLUMNS), layout="table") == TYPED_BASKETS


@pytest.fixture
def two_sheet_workbook(tmp_path):
    path = tmp_path / "typed.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "Generated")
        sheet = workbook.add_worksheet("Data")
        for column, (name, values) in enumerate(TYPED_COLUMNS.items()):
            sheet.write_column(2, column, [name, *values])
    return path


def test_typed_workbook_values_are_formatted_as_in_csv(two_sheet_workbook):
    assert load(two_sheet_workbook, sheet="data", layout="table") == TYPED_BASKETS


def test_workbook_with_two_visible_sheets_requires_sheet(two_sheet_workbook):
    with assert_raises_code(DataError, "multiple_sheets"):
        load(two_sheet_workbook, layout="table")


@pytest.fixture
def hidden_sheet_workbook(tmp_path):
    """Order lines with a note and a formula error, and a hidden sheet of baskets with a note."""
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        sheet, hidden_sheet = workbook.add_worksheet(), workbook.add_worksheet("Old")
        for row, cells in enumerate([["id", "item", "n"], [1, "a", 1, "note"], [1, "b"]], 1):
            sheet.write_row(row, 1, cells)
        sheet.write_formula(3, 3, "=1/0", None, "#DIV/0!")
        for row, basket in enumerate(HIDDEN_BASKETS):
            hidden_sheet.write_row(row, 0, basket)
        hidden_sheet.write(1, 6, "note")
        hidden_sheet.hide()
    return path


def test_only_visible_sheet_is_read_by_default(hidden_sheet_workbook):
    assert load(hidden_sheet_workbook, **ORDER_COLUMNS) == [["a", "b"]]


def test_hidden_sheet_is_read_by_name(hidden_sheet_workbook):
    assert load(hidden_sheet_workbook, sheet="old") == HIDDEN_BASKETS


def test_formula_error_in_quantity_raises(hidden_sheet_workbook):
    with assert_raises_code(DataError, "invalid_number") as exception_info:
        load(hidden_sheet_workbook, quantity="n", **ORDER_COLUMNS)
    fields = exception_info.value.fields
    assert fields["location"].startswith("Line 4 ")
    assert "#ERROR" in fields["value"]


def test_onehot_accepts_words_and_numbers(saved):
    path = saved("a,b,c\nTRUE,false,1.0E+00\nno,x,-1\n0,,0.0\n")
    assert load(path, layout="onehot") == [["a", "c"], ["b"], []]


def test_columns_of_several_files_are_aligned_by_name(saved):
    paths = [saved("a,b\n1,0\n", "1"), saved("", "2"), saved("B;A\n1;0\n", "3")]
    assert load(paths) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("later_text", "code"),
    [("a,c\n1,0\n", "mismatched_columns"), ("tea,jam\ntea\n", "mismatched_layouts")],
)
def test_later_file_unlike_first_raises(saved, later_text, code):
    with assert_raises_code(DataError, code, source_name="2"):
        load([saved("a,b\n1,0\n", "1"), saved(later_text, "2")])


def test_itemsets_of_other_tools_are_read_with_counts(saved):
    frame = pd.DataFrame({"support": [0.5, 0.2], "itemsets": map(frozenset, ["a", "ab"])})
    sources = [
        frame,
        saved(frame.to_csv()),
        saved("items,freq,\na,5,\na b,2,\n", "spaces"),
        saved('items;count\n["a"];5\n["a","b"];2\n', "lists"),
    ]
    for source in sources:
        dataset = read_dataset(source, ReadOptions(baskets=10))
        assert unpack_baskets([dataset.itemsets]) == [["a"], ["a", "b"]]
        assert dataset.counts.tolist() == [5, 2]


@pytest.mark.parametrize("itemsets", [[[" e\u0301"]], []])
def test_exported_itemsets_are_read_unchanged(tmp_path, itemsets):
    columns = {"items": [[" e\u0301"]], "support_count": [3]}
    table = pa.table(columns, metadata={"paras_db.baskets": "9"})
    parquet.write_table(table[: len(itemsets)], tmp_path / "itemsets.parquet")
    assert load(tmp_path / "itemsets.parquet", layout="itemsets") == itemsets


def test_items_are_excluded_before_basket_size_is_limited():
    source = [["POST", "a", "a", "b"], ["postage"], ["a", "b", "c"], ["a.c", "a(b"]]
    baskets, notes = load_with_notes(source, exclude=["post*", "A(B", "z?"], max_basket_size=2)
    assert baskets == [["a", "b"], [], ["a.c"]]
    for note in "2 occurrences of items that match 'post*'", "No item matches 'z?'", "1 basket of":
        assert note in notes


def test_no_baskets_error_says_what_was_left_out():
    with assert_raises_code(DataError, "no_baskets") as exception_info:
        load([["a", "b"]], max_basket_size=1)
    assert "1 basket" in exception_info.value.hint


def test_merging_unpickled_message_log_sums_counts_and_keeps_options():
    log = MessageLog()
    log.add_message("Once.")
    log.add_count("Skipped {count}; see {option.skip}.", 1, "line")
    log.merge_log(pickle.loads(pickle.dumps(log)))
    messages = [render_message(message, format_as_flag) for message in log.messages]
    assert messages == ["Once.", "Skipped 2 lines; see --skip."]
