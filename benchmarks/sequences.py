"""`sequences` and `repurchases`, against the ingest of the same data and rusket's PrefixSpan."""

import duckdb
import rusket

import paras_db
from benchmarks import generators
from benchmarks.harness import make_limit_row, make_slowdown_row, make_speedup_row, publish_row
from benchmarks.reporting import RETAIL_OPTIONS

MIN_CUSTOMERS = 3
"""The default of `sequences`, and so the minimum support of PrefixSpan."""
ORDER_COUNT = 3_000_000
PLANTED_COUNT = 20
LINE_OPTIONS = [
    *("--id", "order_id", "--item", "item", "--quantity", "quantity", "--amount", "amount"),
    *("--date", "date", "--segment", "region", "--customer", "customer"),
]
FIRST_PURCHASES = """
    SELECT customer, item, min(date::DATE) AS day
    FROM (SELECT customer, date, unnest(items) AS item FROM baskets WHERE customer IS NOT NULL)
    GROUP BY ALL ORDER BY customer, day, item
"""
# Every seventh customer buys the two items of a planted sequence, in their first two orders.
ADD_PLANTED_LINES = f"""
    FROM lines UNION ALL
    SELECT * EXCLUDE (position)
        REPLACE (format('planted {{}}-{{}}', customer % {PLANTED_COUNT}, position) AS item)
    FROM (
        SELECT *, row_number() OVER (PARTITION BY customer ORDER BY order_id) AS position
        FROM (SELECT DISTINCT ON (order_id) * FROM lines WHERE customer % 7 = 0)
    )
    WHERE position <= 2
"""


def measure(bench):
    """Yield the rows of this section."""
    bench.time_ingest("tiny", runs=1)  # So that no timed ingest compiles.
    yield from measure_online_retail(bench)
    yield from measure_generated_lines(bench)


def measure_online_retail(bench):
    """Yield the times of the commands, and of the Python call beside PrefixSpan."""
    source = bench.data_directory / "online_retail.csv.xz"
    index_path = bench.work_directory / "ingested.duckdb"
    ingest_seconds, _ = bench.time_ingest(source, *RETAIL_OPTIONS, "--customer", "CustomerID")
    for command in ("sequences", "repurchases"):
        seconds, _ = bench.time_process(command, "--db", index_path)
        label = f"`{command}` on Online Retail"
        yield make_slowdown_row(label, seconds, ingest_seconds, 1, "our own ingest")

    with paras_db.open(index_path) as index:
        seconds, _ = bench.time_call(index.find_sequences, runs=5)
        purchases = index.sql(FIRST_PURCHASES).to_pandas()
    item_codes, _ = purchases["item"].factorize()
    histories = purchases.assign(item=item_codes).groupby("customer")["item"].agg(list).tolist()
    miner = rusket.PrefixSpan(histories, min_support=MIN_CUSTOMERS, max_len=2)
    peer_seconds, _ = bench.time_call(miner.mine, runs=1, warm_up=False)
    note = "rusket's PrefixSpan for length 2, which has no window and no test"
    label = "`find_sequences()` on Online Retail"
    yield publish_row(make_speedup_row(label, seconds, peer_seconds, 2, note))


def measure_generated_lines(bench):
    """Yield the time and the peak memory of the commands on 27 million generated lines."""
    source = write_planted_lines(bench, ORDER_COUNT // 20 if bench.quick else ORDER_COUNT)
    index_path = bench.work_directory / "ingested.duckdb"
    ingest_seconds, _ = bench.time_ingest(source, *LINE_OPTIONS, runs=1)
    for command in ("sequences", "repurchases"):
        seconds, peak_gb = bench.time_process(command, "--db", index_path, runs=1)
        label = f"`{command}` on 27 million lines (generated)"
        note = f"our own ingest; peak memory {peak_gb:.1f} GB"
        row = make_slowdown_row(label, seconds, ingest_seconds, 1, note)
        yield publish_row(row) if command == "sequences" else row
        yield make_limit_row(f"{label}, peak memory", peak_gb, 2, "GB")


def write_planted_lines(bench, order_count):
    """Write generated order lines with planted sequences, which reach the test. Return the path."""
    path = bench.work_directory / f"planted-lines-{order_count}.parquet"
    if not path.exists():
        lines_path = path.with_suffix(".lines")
        generators.write_order_lines(lines_path, path.with_suffix(".catalog"), order_count)
        with duckdb.connect() as connection:
            connection.read_parquet(str(lines_path)).create_view("lines")
            connection.sql(ADD_PLANTED_LINES).write_parquet(str(path))
        lines_path.unlink()
    return path
