"""Time writing rules to a database table against a CSV file, and grouping baskets by customer."""

import paras_db
from benchmarks import generators
from benchmarks.harness import Row, make_slowdown_row

ORDER_COUNT = 300_000
LINE_OPTIONS = {"id": "order_id", "item": "item", "amount": "amount", "customer": "customer"}
MAX_TABLE_SLOWDOWN = 3


def measure(bench):
    """Yield the rows. Quick mode uses a twentieth of the generated orders."""
    directory = bench.work_directory
    lines_path, index_path = directory / "scheduling.parquet", directory / "scheduling.duckdb"
    order_count = ORDER_COUNT // 20 if bench.quick else ORDER_COUNT
    generators.write_order_lines(lines_path, directory / "scheduling.catalog", order_count)
    with paras_db.ingest(lines_path, index_path, force=True, **LINE_OPTIONS) as index:
        rule_count = index.info.rules
        listing = ["query", "q1", str(index.info.min_support), "0", "--db", index_path]

    csv_seconds, _ = bench.time_process(*listing, "-o", directory / "rules.csv")
    for name in ("SQLite", "DuckDB"):
        url = f"{name.lower()}:///{directory / f'output.{name.lower()}'}"
        seconds, peak_gb = bench.time_process(*listing, "-o", url, "--table", "rules", "--force")
        label = f"{rule_count:,} rules to a {name} table, against a CSV file"
        yield make_slowdown_row(
            label, seconds, csv_seconds, MAX_TABLE_SLOWDOWN, f"{peak_gb:.1f} GB"
        )

    seconds, peak_gb = bench.time_process("findings", "--db", index_path, "--group-by", "customer")
    label = f"`findings --group-by customer` on {order_count:,} generated orders"
    yield Row(label, seconds, note=f"{peak_gb:.1f} GB")
