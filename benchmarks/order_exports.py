"""How often the first suggested reading of a generated export is right, and the cost of checks."""

import runpy
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import Row, make_slowdown_row
from benchmarks.reading import (
    LINES_IN_50_MB,
    ORDER_COLUMNS,
    ORDERS_SQL,
    SHUFFLED_SQL,
    count_baskets,
    generate_file,
)

GENERATOR_PATH = Path(__file__).parent.parent / "tests" / "readers" / "export_generator.py"
FIRST_SEED = 1000
"""The tests use lower seeds."""
FILES = [("orders.csv", ORDERS_SQL), ("shuffled.csv", SHUFFLED_SQL), ("orders.parquet", ORDERS_SQL)]


def measure(bench):
    """Yield the rows of this section."""
    is_first_candidate_right = runpy.run_path(str(GENERATOR_PATH))["is_first_candidate_right"]
    seeds = range(FIRST_SEED, FIRST_SEED + (10 if bench.quick else 200))
    path = bench.work_directory / "export.csv"
    percentage = 100 * sum(is_first_candidate_right(seed, path) for seed in seeds) / len(seeds)
    label = f"First command right, of {len(seeds)} generated exports"
    yield Row(label, percentage, "%", target="at least 95%", is_met=percentage >= 95)
    for name, query in FILES:
        row_count = LINES_IN_50_MB // 20 if bench.quick else 4 * LINES_IN_50_MB
        read_file = partial(
            count_baskets, generate_file(bench, name, query, row_count), ORDER_COLUMNS
        )
        seconds, _ = bench.time_call(read_file, 5)
        with patch("paras_db.readers.dispatch.prepare_order_frames", lambda frames, *_: frames):
            unchecked_seconds, _ = bench.time_call(read_file, 5)
        label = f"Reading {row_count:,} generated lines of {name}"
        yield make_slowdown_row(label, seconds, unchecked_seconds, 1.05, "without the checks")
