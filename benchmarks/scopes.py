"""The non-redundant and target scopes: their miner, and whole `paras-db ingest` processes."""

from contextlib import closing

import fim
import numpy as np
import pyarrow as pa
import pyarrow.csv

import paras_db
from benchmarks.harness import Row, make_limit_row, make_slowdown_row, make_speedup_row, publish_row
from paras_db.mining.budget import Budget
from paras_db.mining.local import LocalMiner
from paras_db.mining.scoped import mine_generators_with_closures
from paras_db.model.basket_store import BasketStore
from paras_db.model.thresholds import compute_min_count
from paras_db.readers import ReadOptions, read_dataset
from paras_db.rules.closed import find_closed_itemsets
from paras_db.rules.lattice import build_lattice
from paras_db.runtime.resources import Resources

SUPPORTS = {"mushroom": 0.01, "connect": 0.5, "T10I4D100K": 0.0001}
COLUMN_COUNT = 30


def measure(bench):
    """Yield the rows of this section."""
    for name, support in SUPPORTS.items():
        yield publish_row(compare_with_pyfim(bench, name, support))
    yield from measure_ingests(bench)


def mine_closed_itemsets(baskets, min_count):
    """Return the lattice of the frequent generators, and their closed itemsets."""
    resources = Resources.from_options(None, None)
    with closing(BasketStore(resources.memory_bytes)) as store:
        store.add_batches(
            read_dataset(baskets, ReadOptions(), threads=resources.threads).batches,
            resources.threads,
        )
        generators = mine_generators_with_closures(
            LocalMiner(store, None, resources.threads), min_count, Budget()
        )
    lattice = build_lattice(generators)
    return lattice, find_closed_itemsets(generators, lattice)[0]


def compare_with_pyfim(bench, name, support):
    """Return a row against pyfim's faster algorithm for each target, from the same lists."""
    baskets = bench.read_baskets(name)
    min_count = compute_min_count(support, len(baskets))
    seconds, (lattice, closed) = bench.time_call(
        lambda: mine_closed_itemsets(baskets, min_count), 7
    )
    counts = {"c": closed.counts[:-1], "g": lattice.nodes.counts[closed.is_generator]}
    peer_seconds = 0
    for target, actual in counts.items():
        runs = [
            bench.time_call(
                lambda miner=miner, target=target: miner(baskets, target, -min_count, report="a"),
                3,
                warm_up=False,
            )
            for miner in (fim.eclat, fim.fpgrowth)
        ]
        peer_seconds += min(seconds for seconds, _ in runs)
        # pyfim omits an item that is in every basket.
        expected = sorted(count for _, count in runs[0][1] if count < len(baskets))
        assert expected == sorted(actual[actual < len(baskets)].tolist())
    note = f"pyfim's two runs; {len(counts['c']):,} closed, {len(counts['g']):,} generators"
    return make_speedup_row(f"{name} at {support}", seconds, peer_seconds, 2, note)


def measure_ingests(bench):
    """Yield rows for whole ingest processes with a scope."""
    index_path = bench.work_directory / "ingested.duckdb"

    def time_ingest(source, *options, runs=5):
        seconds, peak_gb = bench.time_ingest(source, *options, runs=runs)
        with paras_db.open(index_path) as index:
            return seconds, peak_gb, f"{index.info.rules:,} rules"

    tiny = bench.get_path("tiny")
    time_ingest(tiny, "--min-support", 0.01, "--non-redundant", runs=1)  # To compile.
    baseline_seconds, _, _ = time_ingest(tiny, "--min-support", 0.01)
    for name, max_slowdown, *options in [
        ("mushrooms.csv", 2, "--target", "type=p", "--min-support", "9/N"),
        ("mushroom.dat", 4, "--non-redundant", "--min-support", "1%", "--min-confidence", "0.5"),
    ]:
        seconds, _, rule_count_text = time_ingest(bench.data_directory / name, *options)
        label = " ".join([name, *options])
        yield make_slowdown_row(
            label,
            seconds,
            baseline_seconds,
            max_slowdown,
            f"ourselves, on 200 baskets; {rule_count_text}",
        )

    options = "--non-redundant", "--min-support", "0.5", "--min-confidence", "0.99"
    seconds, peak_gb, rule_count_text = time_ingest(
        bench.data_directory / "connect.dat.xz", *options, runs=1
    )
    yield make_limit_row(
        " ".join(["connect", *options]), peak_gb, 2, "GB", f"{seconds:.1f} s; {rule_count_text}"
    )

    row_count = 50_000 if bench.quick else 1_000_000
    options = "--target", "outcome=yes", "--min-support", "0.1%"
    seconds, peak_gb, rule_count_text = time_ingest(
        generate_table(bench, row_count), *options, runs=1
    )
    label = f"{row_count:,} rows of {COLUMN_COUNT} columns (generated) {' '.join(options)}"
    yield Row(label, seconds, note=f"{peak_gb:.2f} GB; {rule_count_text}")


def generate_table(bench, row_count):
    """Write a CSV file of columns that follow latent classes and an outcome; return its path."""
    path = bench.work_directory / f"table-{row_count}.csv"
    if not path.exists():
        rng = np.random.default_rng(17)
        classes, log_odds, columns = rng.integers(20, size=row_count), np.full(row_count, -2.8), {}
        for column in range(COLUMN_COUNT - 1):
            value_count = rng.integers(2, 13)
            values = rng.integers(value_count, size=20)[classes]
            values = np.where(
                rng.random(row_count) < 0.5, rng.integers(value_count, size=row_count), values
            )
            log_odds += rng.normal(0, 0.5, value_count)[values] * (column < 8)
            columns[f"column_{column}"] = pa.array(list("abcdefghijkl")).take(values)
        columns["outcome"] = np.where(rng.logistic(size=row_count) < log_odds, "yes", "no")
        pyarrow.csv.write_csv(pa.table(columns), path)
    return path
