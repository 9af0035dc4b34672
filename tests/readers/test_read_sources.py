"""One generated dataset gives the same rules through every layout and source."""

import gzip
import io
import json
import random
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from itertools import combinations, pairwise
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import paras_db
from paras_db.readers import ReadOptions, read_dataset
from paras_db.readers.ambiguity import AmbiguousInputError


def count_subsets(baskets):
    """Count the itemsets of `baskets`, which are sorted lists of at most three items."""
    return Counter(
        itemset
        for basket in baskets
        for size in (1, 2, 3)
        for itemset in combinations(basket, size)
    )


RNG = random.Random(3)
ROWS = [{name: RNG.choice("xxy") for name in "abc" if RNG.random() < 0.9} for _ in range(40)]
BASKETS = [[f"{name}={value}" for name, value in row.items()] for row in ROWS]
ITEMS = sorted({item for basket in BASKETS for item in basket})
COUNTS = count_subsets(BASKETS)

TABLE = pd.DataFrame(ROWS)
LISTS = pd.DataFrame({"items": BASKETS})
ONEHOT = pd.DataFrame({item: [item in basket for basket in BASKETS] for item in ITEMS})
ITEMSETS = pd.DataFrame({"items": map(" ".join, COUNTS), "count": COUNTS.values()})
ORDERS = pd.DataFrame(
    [
        (index, index // 7, index % 7, item, 1)
        for index, basket in enumerate(BASKETS)
        for item in basket
    ]
    + [(0, 0, 0, "returned", -1), (99, 99, 0, "cancelled", 0)],
    columns=["id", "customer", "day", "item", "n"],
).sample(frac=1, random_state=1)
ORDER_OPTIONS = {"id": "id", "item": "item", "quantity": "n"}
LAYOUT_CASES = {
    "orders": (ORDERS, ORDER_OPTIONS),
    "compound": (ORDERS, {**ORDER_OPTIONS, "id": ["customer", "day"]}),
    "table": (TABLE, {"layout": "table"}),
    "onehot": (ONEHOT, {}),
    "quantities": (ONEHOT * 3, {"layout": "onehot"}),
    "lists": (LISTS, {}),
    "itemsets": (ITEMSETS, {"baskets": len(BASKETS)}),
}


def write_file(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def format_lines(format_basket):
    return "".join(format_basket(basket) + "\n" for basket in BASKETS)


def write_csv(frame, name="data.csv"):
    return write_file(name, frame.to_csv(index=False))


def write_parquet(frame, name="data.parquet"):
    return write_file(name, frame.to_parquet(index=False))


def write_workbook(frame):
    frame.to_excel("data.xlsx", index=False, engine="xlsxwriter")
    return "data.xlsx"


def write_parquet_directory(frame):
    Path("parts").mkdir()
    write_file("parts/_SUCCESS", "")
    write_parquet(frame[:15], "parts/0.parquet")
    write_parquet(frame[15:], "parts/1.parquet")
    return "parts"


def write_stdin(frame):
    sys.stdin = io.TextIOWrapper(io.BytesIO(gzip.compress(frame.to_csv(index=False).encode())))
    return "-"


def write_duckdb(frame):
    with duckdb.connect("shop.duckdb") as connection:
        connection.from_df(frame).create("input")
    return "shop.duckdb"


def write_sqlite(frame):
    with closing(sqlite3.connect("shop.db")) as connection:
        frame.to_sql("input", connection, index=False)
    return "shop.db"


SOURCES = {
    "csv": write_csv,
    "tsv": lambda frame: write_file("data.tsv", frame.to_csv(index=False, sep="\t")),
    "stdin": write_stdin,
    "two files": lambda frame: [write_csv(frame[:25], "1.csv"), write_csv(frame[25:], "2.csv")],
    "parquet": write_parquet,
    "directory": write_parquet_directory,
    "jsonl": lambda frame: write_file("data.jsonl", frame.to_json(orient="records", lines=True)),
    "xlsx": write_workbook,
    "pandas": lambda frame: frame,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "relation": lambda frame: duckdb.connect().from_df(frame),
}
QUERIES = {
    "over a file": lambda frame: (write_csv(frame), "FROM input"),
    "alone": lambda frame: (None, f"FROM '{write_parquet(frame)}'"),
    "duckdb": lambda frame: (write_duckdb(frame), "FROM input"),
    "sqlite": lambda frame: (write_sqlite(frame), "SELECT * FROM input"),
    "url": lambda frame: (f"sqlite:///{write_sqlite(frame)}", "SELECT * FROM input"),
}
BASKET_SOURCES = {
    "fimi": lambda: write_file("data.dat", format_lines(" ".join)),
    "gzip": lambda: write_file("data.csv.gz", gzip.compress(format_lines(",".join).encode())),
    "json arrays": lambda: write_file("data.jsonl", format_lines(json.dumps)),
    "list": lambda: BASKETS,
    "iterator": lambda: map(set, BASKETS),
    "series": lambda: LISTS["items"],
    "array": lambda: pa.array(BASKETS),
}
EXPECTED_RULES = sorted(
    (
        list(antecedent),
        [item for item in itemset if item not in antecedent],
        count,
        count / len(BASKETS),
    )
    for itemset, count in COUNTS.items()
    for size in range(1, len(itemset))
    for antecedent in combinations(itemset, size)
)


@pytest.fixture(autouse=True)
def isolate_process_state(tmp_path, monkeypatch):
    """Write files to a temporary directory, and restore `sys.stdin` afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", sys.stdin)


def ingest_rules(source, **options):
    with paras_db.ingest(source, "index.duckdb", min_support=0, **options) as index:
        rules = index.sql("SELECT antecedent, consequent, support_count, support FROM rules")
    return sorted(tuple(rule.values()) for rule in rules.to_pylist())


def read_itemset_counts(source, **options):
    """Return the basket count and the itemset counts, which is much faster than an ingest."""
    dataset = read_dataset(source, ReadOptions(**options))
    if dataset.layout == "itemsets":
        itemsets = map(tuple, decode_baskets([dataset.itemsets]))
        return dataset.basket_count, dict(zip(itemsets, dataset.counts, strict=True))
    baskets = decode_baskets(dataset.batches)
    return len(baskets), count_subsets(baskets)


def decode_baskets(batches):
    return [
        sorted(set(batch.names.take(batch.items[start:end]).to_pylist()))
        for batch in batches
        for start, end in pairwise(batch.offsets)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUT_CASES)
def test_layout_gives_expected_rules(layout):
    frame, options = LAYOUT_CASES[layout]
    assert ingest_rules(write_csv(frame), **options) == EXPECTED_RULES


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_source_gives_expected_rules(source):
    assert ingest_rules(SOURCES[source](ORDERS), **ORDER_OPTIONS) == EXPECTED_RULES


@pytest.mark.slow
@pytest.mark.parametrize("query", QUERIES)
def test_query_gives_expected_rules(query):
    source, sql = QUERIES[query](ORDERS)
    filtered_sql = f"{sql} WHERE CAST(n AS INTEGER) > 0"
    assert ingest_rules(source, sql=filtered_sql, id="id", item="item") == EXPECTED_RULES


@pytest.mark.slow
@pytest.mark.parametrize("source", BASKET_SOURCES)
def test_basket_source_gives_expected_rules(source):
    assert ingest_rules(BASKET_SOURCES[source]()) == EXPECTED_RULES


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("layout", LAYOUT_CASES)
def test_layout_in_source_gives_expected_counts(layout, source):
    frame, options = LAYOUT_CASES[layout]
    assert read_itemset_counts(SOURCES[source](frame), **options) == (len(BASKETS), COUNTS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout", "basket_count", "item_count"),
    [
        ("T10I4D100K.dat", "baskets", 100_000, 870),
        ("chess.dat", "baskets", 3_196, 75),
        ("mushroom.dat", "baskets", 8_124, 119),
        ("retail.dat", "baskets", 88_162, 16_470),
        ("groceries.csv", "baskets", 9_835, 169),
        ("mushrooms.csv", "table", 8_124, 119),
        ("titanic.csv", "table", 2_201, 10),
    ],
)
def test_public_files_need_no_option(real_data, name, layout, basket_count, item_count):
    dataset = read_dataset(real_data / name, ReadOptions())
    batches = list(dataset.batches)
    names = {item for batch in batches for item in batch.names.to_pylist()}
    assert (dataset.layout, sum(map(len, batches)), len(names)) == (
        layout,
        basket_count,
        item_count,
    )


@pytest.mark.slow
def test_public_order_export_suggests_its_columns(real_data):
    with pytest.raises(AmbiguousInputError) as exception_info:
        read_dataset(real_data / "online_retail_head.csv", ReadOptions())
    changes = exception_info.value.candidates[0].option_changes
    assert (changes["id"], changes["item"]) == (["InvoiceNo"], "Description")
    assert changes["quantity"] == "Quantity"


@pytest.mark.slow
def test_public_order_export_has_one_basket_per_invoice(real_data):
    options = ReadOptions(id="invoiceno", item="stockcode")
    dataset = read_dataset(real_data / "online_retail_head.csv", options)
    assert sum(map(len, dataset.batches)) == 1_406
