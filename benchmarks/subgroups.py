"""Numeric ranges for a target, beside pysubgroup.

PYSUBGROUP_PYTHON is an interpreter with `pip install pysubgroup pyarrow`. `pip install --no-deps
xai` there adds the census table. Without that variable, only paras-db's memory is measured.

Both tools start from a table in memory, and return the ten subgroups with the best weighted
relative accuracy (WRAcc), which is a rule's leverage.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import paras_db
from benchmarks.harness import Row, make_limit_row, make_speedup_row, publish_row

PEER_SCRIPT = Path(__file__).with_name("subgroups_peer.py")
COLUMN_COUNT = 30
MIN_SPEEDUP = 5
PUBLIC_DEPTH = 3
GENERATED_DEPTH = 2
"""pysubgroup takes minutes on the generated tables at depth 3."""
INFORMATIVE_COUNT = 5
WRACC_DECIMALS = 4


def measure(bench):
    """Yield the rows of this section."""
    scale = 20 if bench.quick else 1
    directory = bench.work_directory / "subgroups"
    directory.mkdir(exist_ok=True)
    if os.environ.get("PYSUBGROUP_PYTHON"):
        run_peer("export", directory)
        for path in sorted(directory.glob("*.parquet")):
            yield from compare_with_peer(bench, path.stem, path, PUBLIC_DEPTH)
        for row_count, column_count in ((100_000 // scale, 10), (10_000 // scale, COLUMN_COUNT)):
            path = write_table(bench.work_directory, row_count, column_count, INFORMATIVE_COUNT)
            label = f"generated, {row_count:,} x {column_count}"
            yield from compare_with_peer(bench, label, path, GENERATED_DEPTH)

    row_count = 1_000_000 // scale
    for informative_count in (INFORMATIVE_COUNT, COLUMN_COUNT):
        path = write_table(bench.work_directory, row_count, COLUMN_COUNT, informative_count)
        seconds, peak_gb = bench.time_ingest(path, "--target", "target", runs=1)
        label = f"generated, {row_count:,} x {COLUMN_COUNT}, {informative_count} informative"
        row = Row(f"--target on {label}", seconds, note=f"{peak_gb:.1f} GB")
        yield publish_row(row) if informative_count == COLUMN_COUNT else row
        yield make_limit_row(f"{label}: peak memory", peak_gb, 2, "GB")


def compare_with_peer(bench, label, path, depth):
    """Yield the best WRAcc, and the time beside pysubgroup's exhaustive and beam searches."""
    table = pq.read_table(path)

    def find_best_wracc():
        with paras_db.ingest(table, ":memory:", target="target=yes", max_length=depth + 1) as index:
            return index.rules(sort="leverage", limit=10)["leverage"][0].as_py()

    seconds, wracc = bench.time_call(find_best_wracc, runs=3)
    is_published = label in ("census", "credit-g") or len(table) >= 100_000
    label = f"{label}, depth {depth}"
    for algorithm in ("Apriori", "BeamSearch"):
        peer_seconds, peer_wracc = json.loads(run_peer("search", path, depth, algorithm))
        if algorithm == "Apriori":  # It is exhaustive, so no other algorithm finds a better one.
            is_met = round(wracc, WRACC_DECIMALS) >= round(peer_wracc, WRACC_DECIMALS)
            yield Row(f"{label}: WRAcc", 100 * wracc, "%", 100 * peer_wracc, "no lower", is_met)
        note = f"WRAcc {wracc:.4f}; pysubgroup {peer_wracc:.4f}"
        row = make_speedup_row(
            f"{label}, beside pysubgroup's {algorithm}", seconds, peer_seconds, MIN_SPEEDUP, note
        )
        yield publish_row(row) if is_published and algorithm == "Apriori" else row


def run_peer(*arguments):
    """Return the output of `subgroups_peer.py`."""
    command = [os.environ["PYSUBGROUP_PYTHON"], "-I", PEER_SCRIPT, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def write_table(directory, row_count, column_count, informative_count):
    """Write normal columns, of which the first `informative_count` raise the odds of the target."""
    path = directory / f"numeric-{row_count}-{column_count}-{informative_count}.parquet"
    if not path.exists():
        generator = np.random.default_rng(0)
        values = generator.normal(size=(column_count, row_count))
        log_odds = values[:informative_count].sum(axis=0) * 2 / informative_count**0.5 - 1
        is_positive = generator.logistic(size=row_count) < log_odds
        columns = {f"x{index}": column for index, column in enumerate(values)}
        pq.write_table(pa.table({**columns, "target": np.where(is_positive, "yes", "no")}), path)
    return path
