"""Generated files to batches of baskets, with no mining."""

from functools import partial

import duckdb

from benchmarks.harness import Row, make_slowdown_row
from paras_db.readers import ReadOptions, read_dataset
from paras_db.runtime.resources import Resources

RESOURCES = Resources.from_options(None, None)
LINES_IN_50_MB = 620_000
ORDER_COLUMNS = {"id": "invoice", "item": "description", "quantity": "quantity"}
DETAILS = {"date": "sold", "price": "price", "segment": "country", "label": "code"}
ORDERS_SQL = """
    SELECT 500000 + i // 20 AS invoice, 10000 + hash(i) % 4000 AS code,
        'GENERATED PRODUCT, NO. ' || hash(i) % 4000 AS description,
        (hash(i, 1) % 50)::INTEGER - 1 AS quantity,
        TIMESTAMP '2020-01-01' + to_minutes(i // 20) AS sold, hash(i, 2) % 2000 / 100 AS price,
        hash(i // 20) % 5000 AS customer, 'Atlantis' AS country
    FROM range({row_count}) AS numbers(i)"""
SHUFFLED_SQL = f"{ORDERS_SQL} ORDER BY hash(i, 3)"
TABLE_SQL = "SELECT {}, {} FROM range({{row_count}}) AS numbers(i)".format(
    ", ".join(f"'level ' || hash(i, {column}) % 6 AS kind{column}" for column in range(8)),
    ", ".join(f"hash(i, -{column}) % 10000 / 10 AS size{column}" for column in range(1, 3)),
)
ONEHOT_SQL = "SELECT {} FROM range({{row_count}}) AS numbers(i)".format(
    ", ".join(f"(hash(i, {column}) % 20 = 0)::INTEGER AS item{column}" for column in range(100))
)
LISTS_SQL = """
    SELECT ['product ' || hash(i, j) % 4000 FOR j IN range(1 + i % 19)] AS items
    FROM range({row_count}) AS numbers(i)"""
OTHER_FILES = [
    ("Shuffled orders", "shuffled.csv", SHUFFLED_SQL, LINES_IN_50_MB, ORDER_COLUMNS),
    ("Table", "table.csv", TABLE_SQL, 500_000, {"layout": "table"}),
    ("One-hot", "onehot.csv", ONEHOT_SQL, 250_000, {"layout": "onehot"}),
    ("Orders in Parquet", "orders.parquet", ORDERS_SQL, 10 * LINES_IN_50_MB, ORDER_COLUMNS),
    ("Lists in Parquet", "lists.parquet", LISTS_SQL, 1_000_000, {}),
    ("Orders in JSON Lines", "orders.jsonl", ORDERS_SQL, LINES_IN_50_MB // 2, ORDER_COLUMNS),
    ("Lists in JSON Lines", "lists.jsonl", LISTS_SQL, 300_000, {}),
]


def count_baskets(path, options):
    """Read `path` to its end, and return the number of baskets."""
    limits = {"threads": RESOURCES.threads, "memory_limit": RESOURCES.memory_bytes}
    return sum(map(len, read_dataset(path, ReadOptions(**options), **limits).batches))


def load_with_duckdb(path):
    """Load `path` into an Arrow table with DuckDB, and return the number of rows."""
    reader = {".csv": "read_csv", ".parquet": "read_parquet", ".jsonl": "read_json"}[path.suffix]
    with duckdb.connect(config={"threads": RESOURCES.threads}) as connection:
        return len(getattr(connection, reader)(str(path)).to_arrow_table())


def generate_file(bench, name, query, row_count):
    """Write the result of `query` to a file unless it exists, and return its path."""
    path = bench.work_directory / f"{row_count}-{name}"
    if not path.exists():
        partial_path = path.with_stem("draft")
        duckdb.execute(f"COPY ({query.format(row_count=row_count)}) TO ?", [str(partial_path)])
        partial_path.rename(path)
    return path


def time_reading(bench, title, path, options, runs):
    """Return the row label, the seconds to read `path`, and DuckDB's seconds to load it."""
    seconds, _ = bench.time_call(partial(count_baskets, path, options), runs)
    peer_seconds, _ = bench.time_call(partial(load_with_duckdb, path), runs)
    return f"{title} (generated, {path.stat().st_size / 1e6:,.0f} MB)", seconds, peer_seconds


def measure(bench):
    """Yield the rows of this section."""
    for scale in (1,) if bench.quick else (1, 10):
        path = generate_file(bench, "orders.csv", ORDERS_SQL, scale * LINES_IN_50_MB)
        timings = time_reading(bench, "Order export", path, ORDER_COLUMNS, 5 if scale == 1 else 3)
        yield make_slowdown_row(*timings, 3, "DuckDB's read_csv")
    seconds, _ = bench.time_call(partial(count_baskets, path, ORDER_COLUMNS | DETAILS), 3)
    yield Row("The same, with a date, a price, a segment and a label", seconds)
    path = bench.get_path("T10I4D5000K")
    seconds, basket_count = bench.time_call(partial(count_baskets, path, {}), 3)
    label = f"T10I4D5000K (generated, {path.stat().st_size / 1e6:,.0f} MB)"
    yield Row(label, seconds, note=f"{basket_count:,} baskets")
    for title, name, query, row_count, options in OTHER_FILES:
        path = generate_file(bench, name, query, row_count // 20 if bench.quick else row_count)
        label, seconds, peer_seconds = time_reading(bench, title, path, options, 3)
        yield Row(label, seconds, peer=peer_seconds, note="DuckDB loading the file")
