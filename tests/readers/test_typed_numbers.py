"""A typed number is never parsed as text, whatever the decimal mark of the text beside it."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from loading import load, load_with_notes

from paras_db.readers import ReadOptions, limits, read_dataset

ORDER_COLUMNS = {"id": "id", "item": "item"}
FORMATS = [
    "xlsx",
    "jsonl",
    "sqlite",
    "pandas",
    "xlsx with sql",
    "jsonl with sql",
    "pandas with sql",
]


@pytest.fixture(params=FORMATS)
def create_source(request, tmp_path):
    """Return a function from columns of mixed types to a source and the options that it needs."""
    file_format, _, with_sql = request.param.partition(" ")
    path = tmp_path / f"input.{file_format}"

    def write_source(**columns):
        rows = list(zip(*columns.values(), strict=True))
        options = {"sql": "SELECT * FROM input"} if with_sql or file_format == "sqlite" else {}
        if file_format == "pandas":
            return pd.DataFrame(columns, dtype=object), options
        if file_format == "xlsx":
            with xlsxwriter.Workbook(path) as workbook:
                sheet = workbook.add_worksheet()
                for index, row in enumerate([list(columns), *rows], 1):
                    sheet.write_row(index, 1, row)
        elif file_format == "jsonl":
            records = (dict(zip(columns, row, strict=True)) for row in rows)
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
        else:
            with closing(sqlite3.connect(path)) as connection, connection:
                connection.execute(f"CREATE TABLE input ({', '.join(columns)})")
                parameters = ", ".join("?" * len(columns))
                connection.executemany(f"INSERT INTO input VALUES ({parameters})", rows)
        return path, options

    return write_source


def build_order_columns(**columns):
    line_count = len(next(iter(columns.values())))
    return {"id": list(range(1, line_count + 1)), "item": ["a"] * line_count, **columns}


def read_amounts(source, **options):
    dataset = read_dataset(source, ReadOptions(**ORDER_COLUMNS, **options))
    return [amount for batch in dataset.batches for amount in batch.amounts]


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_typed_prices_beside_text_with_decimal_comma(create_source, decimal):
    source, options = create_source(**build_order_columns(p=[1.234, "2,50", 2.5, "1.299", 7]))
    amounts = read_amounts(source, price="p", decimal=decimal, **options)
    assert amounts == [1.234, 2.5, 2.5, 1299, 7]


def test_typed_number_and_text_with_same_digits_differ(create_source):
    source, options = create_source(**build_order_columns(p=[1.234, "1.234"]))
    assert read_amounts(source, amount="p", decimal="comma", **options) == [1.234, 1234]


def test_typed_quantity_beside_price_with_decimal_comma(create_source):
    source, options = create_source(**build_order_columns(n=[1.125, 2], p=["2,0", "1.125"]))
    assert read_amounts(source, quantity="n", price="p", **options) == [2.25, 2250]


def test_typed_numbers_in_binned_column(create_source):
    source, options = create_source(kg=[1.234, "2,50", 3.5, "4,5"], pet=list("abab"))
    baskets = load(source, bins="kg=2", **options)
    assert [basket[0] for basket in baskets] == ["kg=1.234..2.5"] * 2 + ["kg=3.5..4.5"] * 2


def test_typed_numbers_in_onehot_columns(create_source):
    source, options = create_source(milk=[0.5, "0,0", "2,5"], tea=["1,5", 1.5, 0])
    assert load(source, layout="onehot", **options) == [["milk", "tea"], ["tea"], ["milk"]]


def test_typed_itemset_supports(create_source):
    source, options = create_source(items=["a", "b", "c"], support=[0.125, "0,5", "0,25"])
    dataset = read_dataset(source, ReadOptions(baskets=8, **options))
    assert dataset.counts.tolist() == [1, 4, 2]


def test_typed_number_and_text_are_one_item(create_source):
    source, options = create_source(size=[1.5, "1.5", "large"], pet=list("aaa"))
    baskets, notes = load_with_notes(source, layout="table", **options)
    assert [basket[1] for basket in baskets] == ["size=1.5", "size=1.5", "size=large"]
    assert "Trimmed" not in notes


@pytest.mark.parametrize(
    "prices",
    [
        pa.array([Decimal("1.234"), Decimal("2.500")]),
        pa.array([Decimal("1.234"), Decimal("2.500")], pa.decimal32(6, 3)),
        pa.array([1.234, 2.5]),
        pa.array([1.234, 2.5]).dictionary_encode(),
    ],
    ids=lambda prices: str(prices.type),
)
def test_decimal_option_does_not_apply_to_numeric_columns(prices, tmp_path):
    table = pa.table(build_order_columns(p=prices))
    pq.write_table(table, path := tmp_path / "orders.parquet")
    for source in table, path:
        assert read_amounts(source, price="p", decimal="comma") == [1.234, 2.5]
        assert load(source, keep="p", bins="p=2", decimal="comma") == [["p=1.234"], ["p=2.5"]]


def test_python_decimals_beside_text():
    frame = pd.DataFrame(build_order_columns(p=[Decimal("1.234"), "2,50"]))
    assert read_amounts(frame, price="p") == [1.234, 2.5]


def test_query_compares_and_renames_typed_numbers():
    frame = pd.DataFrame(build_order_columns(p=[1.234, "2,50", 9.5]))
    query = "SELECT id, item, p AS price FROM input WHERE p <> '9.5'"
    assert read_amounts(frame, price="price", sql=query) == [1.234, 2.5]


def test_query_input_whose_later_batch_has_no_text(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 1)
    frame = pd.DataFrame(build_order_columns(p=["2,50"] * 1024 + [1.234]))
    assert set(read_amounts(frame, price="p", sql="FROM input")) == {2.5, 1.234}
