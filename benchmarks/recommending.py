"""Recommendations: latency beside rusket, hit rates beside EASE, and pair queries beside SciPy."""

import random
from functools import partial
from itertools import chain, cycle, islice

import duckdb
import numpy as np
import pandas as pd
import rusket
from scipy import sparse

import paras_db
from benchmarks import generators
from benchmarks.harness import Row, make_limit_row, make_slowdown_row, make_speedup_row, publish_row

CART_SIZE, CART_COUNT = 5, 200
SUGGESTION_COUNT, TRIAL_COUNT = 5, 20_000
"""A basket is reused with other hidden items, since one draw of 3,000 has an error of 0.007."""
EASE_LAMBDA, EASE_MAX_ITEMS = 100, 5000
"""EASE (Steck, 2019) inverts a dense matrix of all items, so a larger catalog has no EASE."""
MIN_HIT_RATES = {("Online Retail", "cart"): 0.205, ("Online Retail", "page"): 0.55}
RETAIL_ORDERS_SQL = """
    SELECT list(DISTINCT StockCode ORDER BY StockCode), min(InvoiceDate) < '2011-11-01'
    FROM lines WHERE Quantity > 0 GROUP BY InvoiceNo ORDER BY InvoiceNo"""


def measure(bench):
    """Yield the rows of this section."""
    lines = pd.read_csv(bench.data_directory / "online_retail.csv.xz", dtype={"InvoiceNo": str})
    orders = duckdb.connect().register("lines", lines).sql(RETAIL_ORDERS_SQL).fetchall()
    yield from measure_latency(bench, [items for items, _ in orders])
    yield from measure_hit_rates(
        "Online Retail",
        [items for items, is_training in orders if is_training],
        [items for items, is_training in orders if not is_training],
    )
    for name, file_name, separator in (
        ("Groceries", "groceries.csv", ","),
        ("retail", "retail.dat", None),
    ):
        text = (bench.data_directory / file_name).read_text()
        baskets = [[item.strip() for item in line.split(separator)] for line in text.splitlines()]
        training_count = len(baskets) * 4 // 5
        yield from measure_hit_rates(name, baskets[:training_count], baskets[training_count:])
    yield from measure_scale(bench, 150_000 if bench.quick else 3_000_000)


def measure_latency(bench, baskets):
    """Yield the mean time for a cart. rusket searches its rules at 1% support."""
    generator = random.Random(0)
    large_baskets = [basket for basket in baskets if len(basket) >= CART_SIZE]
    carts = [generator.sample(b, CART_SIZE) for b in generator.sample(large_baskets, CART_COUNT)]

    def time_per_cart(recommend):
        return bench.time_call(lambda: list(map(recommend, carts)), 5)[0] / len(carts)

    peer = rusket.FPGrowth.from_transactions(baskets, min_support=0.01, use_colnames=True)
    peer_seconds = time_per_cart(partial(peer.recommend_for_cart, n=10))
    with paras_db.ingest(baskets, ":memory:", keep_baskets=True, min_support=0.01) as index:
        seconds = time_per_cart(index.recommend)
        yield make_speedup_row("`index.recommend`, warm", seconds, peer_seconds, 2, "rusket")
        seconds = time_per_cart(index.build_recommender().recommend_items)
    label = f"`Recommender.recommend_items`, a cart of {CART_SIZE}"
    yield publish_row(make_speedup_row(label, seconds, peer_seconds, 20, "rusket; Online Retail"))


def measure_hit_rates(name, training_baskets, test_baskets):
    """Yield the cart and page hit rates, as in `evaluate`, on the same trials for each method."""
    generator = random.Random(0)
    testable_baskets = cycle(basket for basket in test_baskets if len(basket) > 1)
    baskets = [generator.sample(b, len(b)) for b in islice(testable_baskets, TRIAL_COUNT)]
    trials_by_task = {
        "cart": [(items[1:], {items[0]}) for items in baskets],
        "page": [(items[:1], set(items[1:])) for items in baskets],
    }
    recommend_with_ease = fit_ease(training_baskets)
    with paras_db.ingest(training_baskets, ":memory:", keep_baskets=True) as index:
        for task, trials in trials_by_task.items():
            rate, wilson_rate = (
                compute_hit_rate(recommend_baskets(index, trials, sort), trials)
                for sort in ("score", "confidence_low")
            )
            note = f"confidence_low {wilson_rate:.3f}"
            if recommend_with_ease:
                results = [recommend_with_ease(items) for items, _ in trials]
                note = f"EASE {compute_hit_rate(results, trials):.3f}; {note}"
            row = Row(f"{name}, {task} hit rate", round(rate, 3), "", note=note)
            if minimum := MIN_HIT_RATES.get((name, task)):
                row = Row(
                    row.label, row.value, "", None, f"at least {minimum}", rate >= minimum, note
                )
                row = publish_row(row)
            yield row


def recommend_baskets(index, trials, sort):
    """Return the suggested items for the query items of each trial."""
    table = index.recommend_many([items for items, _ in trials], sort=sort, limit=SUGGESTION_COUNT)
    results = [[] for _ in trials]
    for number, item in zip(table["basket_id"].to_pylist(), table["item"].to_pylist(), strict=True):
        results[number - 1].append(item)
    return results


def compute_hit_rate(results, trials):
    """Return the share of `trials` whose result has a hidden item."""
    pairs = zip(results, trials, strict=True)
    return sum(not hidden.isdisjoint(items) for items, (_, hidden) in pairs) / len(trials)


def fit_ease(baskets):
    """Return a function from a cart to EASE's suggestions, or None if there are too many items."""
    columns, names = pd.factorize(pd.Series(list(chain.from_iterable(baskets))))
    if len(names) > EASE_MAX_ITEMS:
        return None
    rows = np.arange(len(baskets)).repeat(list(map(len, baskets)))
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)))
    gram = (matrix.T @ matrix).toarray()
    gram[np.diag_indices_from(gram)] += EASE_LAMBDA
    precision = np.linalg.inv(gram)
    weights = -precision / np.diag(precision)
    names = list(names)
    column_by_name = {name: column for column, name in enumerate(names)}

    def recommend_items(items):
        cart = [column_by_name[item] for item in items if item in column_by_name]
        scores = weights[cart].sum(axis=0)
        scores[cart] = -np.inf
        return [names[c] for c in np.argpartition(-scores, SUGGESTION_COUNT)[:SUGGESTION_COUNT]]

    return recommend_items


def measure_scale(bench, order_count):
    """Yield rows for commands on generated order lines. `substitutes` has its own section."""
    source = bench.work_directory / f"order-lines-{order_count}.parquet"
    if not source.exists():
        generators.write_order_lines(
            source, source.with_stem(f"{source.stem}-catalog"), order_count
        )
    path = bench.work_directory / "recommending.duckdb"
    columns = "--id", "order_id", "--item", "item", "--date", "date"
    ingest_seconds, _ = bench.time_ingest(source, *columns, db=path, runs=1)
    peer_seconds, line_count = time_scipy_product(bench, source)
    size = f"{line_count / 1e6:.1f} million lines"
    output = "--db", path, "-o", bench.work_directory / "answer.parquet"
    for command, max_slowdown, limit_seconds, limit_name in (
        (["recommend", "--every-item"], 1.5, peer_seconds, "SciPy's product alone"),
        (["evaluate", "--where", "date >= '2024-11-01'"], 1, ingest_seconds, "the ingest"),
    ):
        seconds, peak_gb = bench.time_process(*command, *output, runs=1)
        label = f"`{' '.join(command[:2])}`, {size}"
        note = f"{limit_name}; {peak_gb:.2f} GB"
        row = make_slowdown_row(label, seconds, limit_seconds, max_slowdown, note)
        yield publish_row(row) if command[0] == "recommend" else row
        yield make_limit_row("Its memory", peak_gb, 2, "GB")


def time_scipy_product(bench, source):
    """Return the seconds to multiply the basket matrix by its transpose, and the line count."""
    lines = pd.read_parquet(source, columns=["order_id", "item"])
    coordinates = [pd.factorize(lines[name])[0].astype(np.int32) for name in lines]
    matrix = sparse.csr_array((np.ones(len(lines), np.int32), coordinates))
    return bench.time_call(lambda: matrix.T @ matrix, 1, warm_up=False)[0], len(lines)
