"""An unused column cannot fail an ingest, and an error about a used column names it."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from loading import load
from pyarrow import parquet

from paras_db.errors import DataError

COLUMNS = {"id": [1, 2], "item": ["tea", "jam"]}
ORDER_OPTIONS = {"id": "id", "item": "item"}
NESTED_VALUES = [{"a": [1, "x"]}, [{"b": [2]}]]


def create_sqlite(directory):
    path = directory / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(
            "CREATE TABLE lines AS SELECT 1 AS id, 'tea' AS item, CAST(x'ff' AS TEXT) AS extra "
            "UNION ALL SELECT 2, 'jam', x'fe'"
        )
    return path, {"sql": "SELECT * FROM lines"}


def create_duckdb(directory):
    path = directory / "shop.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute(
            "CREATE TABLE lines AS SELECT unnest([1, 2]) AS id, unnest(['tea', 'jam']) AS item, "
            "{'at': 'infinity'::TIMESTAMP} AS extra"
        )
    return path, {"sql": "FROM lines"}


def create_parquet(directory):
    extra = pa.array([[2**62], [0]], pa.list_(pa.timestamp("us")))
    parquet.write_table(pa.table(COLUMNS | {"extra": extra}), directory / "shop.parquet")
    return directory / "shop.parquet", {}


def create_json_lines(directory):
    rows = zip(*COLUMNS.values(), NESTED_VALUES, strict=True)
    lines = (json.dumps(dict(zip([*COLUMNS, "extra"], row, strict=True))) for row in rows)
    (directory / "shop.jsonl").write_text("\n".join(lines))
    return directory / "shop.jsonl", {}


SOURCES = {
    "sqlite": create_sqlite,
    "duckdb": create_duckdb,
    "parquet": create_parquet,
    "json lines": create_json_lines,
    "arrow binary": lambda _: (pa.table(COLUMNS | {"extra": [b"\xff", b""]}), {}),
    "pandas nested": lambda _: (pd.DataFrame(COLUMNS | {"extra": NESTED_VALUES}), {}),
    "pandas decimal": lambda _: (pd.DataFrame(COLUMNS | {"extra": [Decimal("Inf")] * 2}), {}),
    "polars object": lambda _: (
        pl.DataFrame(COLUMNS | {"extra": pl.Series(NESTED_VALUES, dtype=pl.Object)}),
        {},
    ),
}


@pytest.fixture(params=SOURCES)
def source_and_options(request, tmp_path):
    return SOURCES[request.param](tmp_path)


def test_unused_column_is_not_read(source_and_options):
    source, options = source_and_options
    assert load(source, **ORDER_OPTIONS, **options) == [["tea"], ["jam"]]


def test_dropped_column_does_not_fail_sampling(source_and_options):
    source, options = source_and_options
    assert load(source, layout="baskets", drop="extra", **options) == [["1", "tea"], ["2", "jam"]]


def test_error_names_used_column(source_and_options):
    source, options = source_and_options
    with pytest.raises(DataError) as exception_info:
        load(source, price="extra", **ORDER_OPTIONS, **options)
    # Which code applies depends on whether the source can convert the values to strings.
    assert exception_info.value.fields["column"] == "'extra'"


@pytest.mark.parametrize("query", ["SELECT id, item FROM input", "FROM input WHERE id > 0"])
@pytest.mark.parametrize("extra", [NESTED_VALUES, [Decimal("1" * 50)] * 2])
def test_query_over_input_ignores_unused_column(query, extra):
    lines = pd.DataFrame(COLUMNS | {"extra": extra})
    assert load(lines, sql=query, **ORDER_OPTIONS) == [["tea"], ["jam"]]


@pytest.mark.parametrize("first_item", [1, None])
@pytest.mark.parametrize("later_item", [1.5, "007"])
def test_query_input_types_widen_for_later_files(tmp_path, first_item, later_item):
    for number, item in enumerate([first_item, later_item]):
        parquet.write_table(
            pa.table({"id": [number], "item": [item]}), tmp_path / f"{number}.parquet"
        )
    assert load(tmp_path, sql="FROM input", **ORDER_OPTIONS)[1] == [str(later_item)]


def test_polars_128_bit_integers_are_items():
    lines = pl.DataFrame({"id": [1], "item": pl.Series([2**70], dtype=pl.Int128)})
    assert load(lines, **ORDER_OPTIONS) == [[str(2**70)]]


@pytest.mark.parametrize("column_type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_infinite_date_error_names_column(column_type):
    query = f"SELECT 1 AS id, 'tea' AS item, 'infinity'::{column_type} AS sold"
    with assert_raises_code(DataError, "date_out_of_range", column="'sold'"):
        load(None, sql=query, date="sold", **ORDER_OPTIONS)
