"""An index file is reproducible, and discloses nothing about where its input came from."""

import sqlite3
from contextlib import closing

import pytest
from storage_tools import read_public_tables

import paras_db

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source_name", ["sqlite query", "sales.csv", "QUERY"])
def test_file_contains_no_paths_queries_or_order_ids(tmp_path, source_name):
    directory = tmp_path / "private-directory"
    directory.mkdir()
    lines = [f"order-{number // 2:05},{'abc'[number % 3]}" for number in range(60)]
    (directory / "sales.csv").write_text("\n".join(["order,item", *lines]))
    with closing(sqlite3.connect(directory / "shop.db")) as database, database:
        database.execute('CREATE TABLE sales ("order", item)')
        database.executemany("INSERT INTO sales VALUES (?, ?)", [line.split(",") for line in lines])
    source_options = {
        "sqlite query": {
            "source": f"sqlite:///file:{directory}/shop.db?uri=true&password=hunter2",
            "sql": "SELECT * FROM sales",
        },
        "sales.csv": {"source": directory / "sales.csv"},
        "QUERY": {"sql": f"FROM '{directory}/sales.csv' WHERE item <> 'hunter2'"},
    }[source_name]
    path = directory / "index.duckdb"
    with paras_db.ingest(db=path, id="order", item="item", **source_options) as index:
        table_names = index.sql("SELECT schema_name || '.' || table_name FROM duckdb_tables()")[0]
        stored_text = repr([index.sql(f"FROM {name}").to_pylist() for name in table_names])
    assert source_name in stored_text
    for private_text in ("private-directory", "order-000", "hunter2"):
        assert private_text not in stored_text
        assert private_text.encode() not in path.read_bytes()


@pytest.mark.parametrize("threads", [1, 5])
def test_rows_and_ids_do_not_depend_on_thread_count(shop, examples, tmp_path, threads):
    path = tmp_path / "index.duckdb"
    with paras_db.ingest(examples / "shop.csv", path, min_support=0.01, threads=threads) as index:
        assert read_public_tables(index) == read_public_tables(shop)
