"""`substitutes` on generated order lines, and what it and the customer test add to an ingest."""

import random
from contextlib import closing

import numpy as np
import scipy.sparse

from benchmarks import generators
from benchmarks.harness import Row, make_limit_row, make_slowdown_row, publish_row
from paras_db.indexing.substitutes import build_substitute_tables
from paras_db.indexing.temporary_index import select_baskets
from paras_db.runtime.resources import count_usable_cores
from paras_db.stats.customers import count_customers_of_named_itemsets
from paras_db.storage.basket_matrix import fetch_basket_matrix
from paras_db.storage.session import open_session

ORDER_COUNT = 3_000_000
MAX_SLOWDOWN = 1.5
"""The target for a whole command, against SciPy's product of the basket matrix with itself."""
MAX_GIGABYTES = 2
COLUMN_OPTIONS = (
    *("--id", "order_id", "--item", "item", "--amount", "amount", "--date", "date"),
    *("--segment", "region", "--customer", "customer", "--category", "category"),
)
SOUND_ITEMSETS_QUERY = """
    SELECT antecedent || consequent AS items FROM rules
    WHERE rule_id IN (SELECT rule_id FROM _paras_store.sound_rules)"""


def measure(bench):
    """Yield the rows of this section."""
    order_count = ORDER_COUNT // 20 if bench.quick else ORDER_COUNT
    lines_path = bench.work_directory / f"substitute-lines-{order_count}.parquet"
    catalog_path = lines_path.with_suffix(".catalog.parquet")
    generators.write_order_lines(lines_path, catalog_path, order_count)
    index_path = bench.work_directory / "substitutes.duckdb"
    ingest_seconds, _ = bench.time_ingest(
        lines_path, *COLUMN_OPTIONS, "--catalog", catalog_path, db=index_path.name, runs=1
    )
    with closing(open_session(index_path)) as session:
        product_seconds = time_sparse_product(bench, session)
        stage_seconds = time_ingest_stages(bench, session)

    size = f"{order_count:,} orders (generated)"
    for options in [(), ("--within", "category")]:
        label = " ".join(["substitutes", *options])
        seconds, gigabytes = bench.time_process("substitutes", *options, "--db", index_path)
        note = f"{gigabytes:.1f} GB. The peer is SciPy's product alone; the ingest tested the pairs"
        row = make_slowdown_row(f"{label}, {size}", seconds, product_seconds, MAX_SLOWDOWN, note)
        yield row if options else publish_row(row)
        yield make_limit_row(f"{label}, peak memory", gigabytes, MAX_GIGABYTES, "GB")
    where = ("--where", "year(date) = 2024")
    seconds, gigabytes = bench.time_process("substitutes", *where, "--db", index_path, runs=1)
    label = "substitutes of half of those orders, which are counted again"
    yield publish_row(Row(label, seconds, note=f"{gigabytes:.1f} GB"))
    yield make_limit_row("The same, peak memory", gigabytes, MAX_GIGABYTES, "GB")
    for label, seconds in stage_seconds.items():
        yield Row(label, seconds, note=f"{seconds / ingest_seconds:.0%} of that ingest")
    yield Row("substitutes, 3 baskets of 10,000 items (generated)", time_large_baskets(bench))


def time_sparse_product(bench, session):
    """Return the seconds in which SciPy multiplies the basket matrix by itself."""
    baskets = fetch_basket_matrix(session)
    values = np.ones(len(baskets.items), np.int32)
    matrix = scipy.sparse.csr_matrix((values, baskets.items, baskets.offsets))
    return bench.time_call(lambda: matrix.T @ matrix, runs=3, warm_up=False)[0]


def time_ingest_stages(bench, session):
    """Return the seconds of the ingest's pair tests and of its customer counts, by label."""
    baskets, threads = select_baskets(session, None, None), count_usable_cores()
    itemsets = [row["items"] for row in session.fetch_rows(SOUND_ITEMSETS_QUERY)]

    def run_pair_tests():
        return list(build_substitute_tables(baskets, "orders", threads)["substitute_pairs"])

    def count_customers():
        return count_customers_of_named_itemsets(itemsets, baskets.iter_baskets, threads)

    return {
        "Testing every pair, in the ingest": bench.time_call(run_pair_tests, runs=1)[0],
        f"Counting the customers of {len(itemsets):,} sound rules, in the ingest": (
            bench.time_call(count_customers, runs=1)[0]
        ),
    }


def time_large_baskets(bench):
    """Return the seconds of the command on three baskets of 10,000 of 15,000 items."""
    rng, path = random.Random(0), bench.work_directory / "large-baskets.dat"
    baskets = (rng.sample(range(15_000), 10_000) for _ in range(3))
    path.write_text("".join(" ".join(map(str, basket)) + "\n" for basket in baskets))
    index_path = path.with_suffix(".duckdb")
    options = ("--layout", "baskets", "--keep-baskets", "--max-length", 1)
    bench.time_ingest(path, *options, db=index_path.name, runs=1)
    return bench.time_process("substitutes", "--db", index_path)[0]
