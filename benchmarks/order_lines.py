"""Keeping order lines, and appending a day to them. The lines are generated."""

import shutil
from functools import partial

import duckdb

from benchmarks import generators
from benchmarks.harness import Row, make_limit_row, make_slowdown_row, publish_row

ORDER_COUNT = 3_000_000
PLAIN_OPTIONS = (
    *("--id", "order_id", "--item", "item", "--quantity", "quantity"),
    *("--min-support", 0.0005),
)
MAX_BYTES_PER_LINE = 16
"""About 1.5 times the size of the net baskets alone, which is what index format 2 stores."""


def measure(bench):
    """Yield the rows of this section."""
    history_path, day_path, catalog_path, line_count = _write_inputs(bench)
    kept_options = (
        *("--amount", "amount", "--date", "date", "--segment", "region", "--label", "label"),
        *("--catalog", catalog_path, "--category", "category"),
    )
    plain_seconds, _ = bench.time_ingest(history_path, *PLAIN_OPTIONS, runs=1)
    kept_seconds, kept_gb = bench.time_ingest(history_path, *PLAIN_OPTIONS, *kept_options, runs=1)
    index_path = bench.work_directory / "ingested.duckdb"
    file_size = index_path.stat().st_size
    label = f"Keep {line_count / 1e6:.0f} million lines with dates, amounts, a segment and labels"
    yield make_slowdown_row(label, kept_seconds, plain_seconds, 3.5, "against a plain ingest")
    yield publish_row(
        Row(label, kept_seconds, note=f"{kept_gb:.1f} GB; a {file_size / 1e6:,.0f} MB file")
    )
    yield make_limit_row("Its memory", kept_gb, 2, "GB")
    yield make_limit_row("Its file", file_size / line_count, MAX_BYTES_PER_LINE, "bytes a line")

    copy_path = bench.work_directory / "appended.duckdb"
    append_seconds, append_gb = bench.time_process(
        *("ingest", day_path, "--append", "--db", copy_path),
        runs=1,
        setup=partial(shutil.copyfile, index_path, copy_path),
    )
    yield make_slowdown_row(
        "Append a day", append_seconds, kept_seconds, 0.5, "against that ingest"
    )
    yield publish_row(Row("Append a day", append_seconds, note=f"{append_gb:.1f} GB"))
    yield make_limit_row("Its memory", append_gb, 2, "GB")

    level_seconds, level_gb = bench.time_process(
        "query", "q1", 0.01, 0.5, "--level", "category", "--db", index_path, runs=1
    )
    label = "Q1 with `--level`"
    yield make_slowdown_row(label, level_seconds, plain_seconds, 1, "against a plain ingest")
    yield publish_row(Row(label, level_seconds, note=f"{level_gb:.1f} GB"))


def _write_inputs(bench):
    """Return the paths of all days but the last, of that day and of the catalogue, and a count.

    The count is that of the lines in the first file.
    """
    order_count = ORDER_COUNT // 20 if bench.quick else ORDER_COUNT
    all_path, history_path, day_path, catalog_path = (
        bench.work_directory / f"order-lines-{order_count}-{part}.parquet"
        for part in ("all", "history", "day", "catalog")
    )
    with duckdb.connect() as connection:
        if not day_path.exists():
            generators.write_order_lines(all_path, catalog_path, order_count)
            lines = connection.read_parquet(str(all_path))
            ((last_day,),) = lines.aggregate("max(date)::DATE").fetchall()
            lines.filter(f"date < '{last_day}'").to_parquet(str(history_path))
            lines.filter(f"date >= '{last_day}'").to_parquet(str(day_path))
            all_path.unlink()
        line_count = len(connection.read_parquet(str(history_path)))
    return history_path, day_path, catalog_path, line_count
