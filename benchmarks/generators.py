"""Seeded generators of synthetic data.

Baskets are written as text: a basket a line, numbers for items. Order lines are written as Parquet.
"""

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

CHUNK_SIZE = 50_000
MEAN_LINES_PER_ORDER = 9
FIRST_ORDER_TIME = np.datetime64("2023-01-01T00:00:00")
ORDER_DAY_COUNT = 730
REGIONS = ["north", "south", "east", "west", "central", "online"]


def write_quest(
    path, basket_count, item_count=1000, mean_size=10, pattern_size=4, pattern_count=2000, seed=1
):
    """Write baskets from the IBM Quest model (Agrawal and Srikant, 1994). The default is T10I4."""
    rng = np.random.default_rng(seed)
    popularity = _normalize_weights(rng.exponential(size=item_count))
    pattern_table = np.full((pattern_count, 4 * pattern_size + 8), -1, np.int32)
    previous = np.empty(0, np.int32)
    for row in pattern_table:
        size = min(1 + rng.poisson(pattern_size - 1), len(row))
        shared_items = rng.permutation(previous)[: round(min(1, rng.exponential(0.5)) * size)]
        new_items = rng.choice(item_count, size, replace=False, p=popularity)
        previous = np.array(list(dict.fromkeys([*shared_items, *new_items]))[:size], np.int32)
        row[: len(previous)] = previous
    weights = np.cumsum(_normalize_weights(rng.exponential(size=pattern_count)))
    corruption = rng.normal(0.5, 0.1**0.5, pattern_count).clip(0, 0.95)
    _write_baskets(
        path,
        basket_count,
        lambda count: _generate_quest_chunk(
            rng, count, item_count, mean_size, pattern_table, weights, corruption
        ),
    )


def write_webdocs(path, basket_count=1_700_000, seed=2):
    """Write documents of log-normal length (mean 177 distinct words) from a Zipf vocabulary."""
    rng = np.random.default_rng(seed)
    last_basket = np.full(5_400_000, -1, np.int64)

    def generate_chunk(count):
        sizes = rng.lognormal(np.log(177) - 0.5, 1.0, count).clip(1, 71_472).round()
        last_basket[:] = -1
        return _generate_zipf_chunk(rng, sizes.astype(np.int64), last_basket, 30.0, 0.12)

    _write_baskets(path, basket_count, generate_chunk)


def write_clicks(path, basket_count, page_count=40_000, seed=3):
    """Write visits that start at a popular page and follow links, with Pareto lengths."""
    rng = np.random.default_rng(seed)
    popularity = _normalize_weights(1 / np.arange(1, page_count + 1))
    links = rng.choice(page_count, (page_count, 6), p=popularity)

    def generate_chunk(count):
        sizes = np.minimum(rng.pareto(1.8, count) * 6 + 1, 2000).astype(np.int64)
        offsets = np.append(0, np.cumsum(sizes))
        visited = rng.choice(page_count, offsets[-1], p=popularity)
        for step in range(1, 12):
            positions = offsets[:-1][sizes > step] + step
            visited[positions] = links[visited[positions - 1], rng.integers(6, size=len(positions))]
        return offsets, visited

    _write_baskets(path, basket_count, generate_chunk)


def write_dense(path, basket_count, column_count=60, seed=4, missing_share=0):
    """Write table rows from six latent classes, without `missing_share` of their values."""
    rng = np.random.default_rng(seed)
    class_values = rng.choice(3, (6, column_count), p=[0.7, 0.2, 0.1])

    def generate_chunk(count):
        values = class_values[rng.integers(6, size=count)]
        noisy = rng.random(values.shape) < 0.15
        values = np.where(noisy, rng.integers(5, size=values.shape), values)
        is_present = np.ones(values.shape, bool)
        if missing_share:
            is_present = rng.random(values.shape) >= missing_share
        offsets = np.append(0, np.cumsum(is_present.sum(axis=1)))
        return offsets, (values + 5 * np.arange(column_count))[is_present]

    _write_baskets(path, basket_count, generate_chunk)


def write_dense_with_missing_values(path, basket_count):
    """Write dense rows whose sizes vary, so that an ingest stratifies them by size."""
    write_dense(path, basket_count, missing_share=0.1)


def write_many_items(path, basket_count, seed=5):
    """Write Quest baskets with so many distinct items that every item is rare."""
    rng = np.random.default_rng(seed)
    pattern_count = max(basket_count // 10, 1)
    pattern_table = rng.integers(4 * pattern_count, size=(pattern_count, 4), dtype=np.int32)
    weights, corruption = (
        np.cumsum(_normalize_weights(np.ones(pattern_count))),
        np.full(pattern_count, 0.4),
    )
    _write_baskets(
        path,
        basket_count,
        lambda count: _generate_quest_chunk(
            rng, count, 4 * pattern_count, 8, pattern_table, weights, corruption
        ),
    )


def write_resampled(path, basket_count, originals, seed=6):
    """Write baskets drawn from `originals`, with 5% of the items replaced at random."""
    rng = np.random.default_rng(seed)
    items, sizes = np.concatenate(originals), np.array([len(basket) for basket in originals])
    starts = np.cumsum(sizes) - sizes

    def generate_chunk(count):
        basket_indexes = rng.integers(len(sizes), size=count)
        offsets = np.append(0, np.cumsum(sizes[basket_indexes]))
        basket_items = items[
            np.repeat(starts[basket_indexes] - offsets[:-1], sizes[basket_indexes])
            + np.arange(offsets[-1])
        ]
        replaced = rng.random(len(basket_items)) < 0.05
        basket_items[replaced] = rng.choice(np.unique(items), replaced.sum())
        return offsets, basket_items

    _write_baskets(path, basket_count, generate_chunk)


def write_order_lines(path, catalog_path, order_count=3_000_000, item_count=20_000, seed=7):
    """Write a shop's order lines, a mean of 9 for each order, and its catalogue.

    The lines have the columns order_id, item, label, quantity, price, amount, date, region and
    customer, and are sorted by order_id and date. The dates span 2023 and 2024. There is one
    customer for every 10 orders, with log-normal activity, and 10% of the orders have none. An item
    can occur on several lines of an order. The catalogue has item, label, category and department.
    """
    rng = np.random.default_rng(seed)
    catalog = _generate_catalog(rng, item_count)
    pq.write_table(catalog, catalog_path)

    popularity = np.cumsum(_normalize_weights(1 / (np.arange(item_count) + 30)))
    # Companions have a similar popularity, so that both directions of a rule are confident.
    companions = (
        np.arange(item_count)[:, None] + rng.integers(1, 40, (item_count, 2))
    ) % item_count
    prices = rng.lognormal(1.2, 0.8, item_count).round(2) + 0.05
    customer_count = max(order_count // 10, 1)
    activity = np.cumsum(_normalize_weights(rng.lognormal(0, 1.2, customer_count)))
    favorites = _draw_indexes(rng, popularity, (customer_count, 5))
    customer_regions = rng.integers(len(REGIONS), size=customer_count)

    def generate_chunk(order_ids):
        customers = _draw_indexes(rng, activity, len(order_ids))
        is_anonymous = rng.random(len(order_ids)) < 0.1
        seconds = order_ids * (ORDER_DAY_COUNT * 86_400) // order_count
        sizes = 1 + rng.negative_binomial(2, 2 / (MEAN_LINES_PER_ORDER + 1), len(order_ids))
        line_orders = np.repeat(np.arange(len(order_ids)), sizes)
        line_customers = customers[line_orders]
        items = _draw_order_items(
            rng, line_orders, line_customers, popularity, favorites, companions
        )
        quantities = rng.geometric(0.6, len(items)).astype(np.int32)
        return pa.table(
            {
                "order_id": order_ids[line_orders] + 1,
                "item": catalog["item"].take(items),
                "label": catalog["label"].take(items),
                "quantity": quantities,
                "price": prices[items].round(2),
                "amount": (quantities * prices[items]).round(2),
                "date": FIRST_ORDER_TIME + seconds[line_orders],
                "region": pa.array(REGIONS).take(customer_regions[line_customers]),
                "customer": pa.array(line_customers + 1, mask=is_anonymous[line_orders]),
            }
        )

    chunks = (
        generate_chunk(np.arange(start, min(start + CHUNK_SIZE, order_count)))
        for start in range(0, order_count, CHUNK_SIZE)
    )
    first_chunk = next(chunks)
    with pq.ParquetWriter(path, first_chunk.schema) as writer:
        writer.write_table(first_chunk)
        for chunk in chunks:
            writer.write_table(chunk)


def _generate_catalog(rng, item_count):
    """Return a table of items in 400 categories, which form 20 departments."""
    categories = rng.integers(400, size=item_count)
    return pa.table(
        {
            "item": [f"SKU{item:05}" for item in range(item_count)],
            "label": [f"Generated product {item}" for item in range(item_count)],
            "category": [f"category {category}" for category in categories],
            "department": [f"department {category // 20}" for category in categories],
        }
    )


def _draw_order_items(rng, line_orders, line_customers, popularity, favorites, companions):
    """Return each line's item: drawn by popularity, a customer's favorite, or a companion.

    The lines are taken in groups of three. The second and the third can be companions of the first.
    """
    items = _draw_indexes(rng, popularity, len(line_orders))
    lines = np.flatnonzero(rng.random(len(items)) < 0.08)
    items[lines] = favorites[
        line_customers[lines], rng.integers(favorites.shape[1], size=len(lines))
    ]
    for offset in (1, 2):
        lines = np.arange(offset, len(items), 3)
        is_same_order = line_orders[lines] == line_orders[lines - offset]
        lines = lines[is_same_order & (rng.random(len(lines)) < 0.3)]
        items[lines] = companions[items[lines - offset], offset - 1]
    return items


def _draw_indexes(rng, cumulative_weights, shape):
    indexes = np.searchsorted(cumulative_weights, rng.random(shape))
    return np.minimum(indexes, len(cumulative_weights) - 1)


def _normalize_weights(weights):
    return weights / weights.sum()


def _write_baskets(path, basket_count, generate_chunk):
    """Write `basket_count` lines. `generate_chunk(count)` returns (offsets, items)."""
    with open(path, "wb") as file:
        for start in range(0, basket_count, CHUNK_SIZE):
            offsets, items = generate_chunk(min(CHUNK_SIZE, basket_count - start))
            lists = pa.ListArray.from_arrays(offsets, pa.array(items).cast(pa.string()))
            file.write("\n".join([*pc.binary_join(lists, " ").to_pylist(), ""]).encode())


@numba.njit(cache=True)
def _generate_quest_chunk(
    rng, basket_count, item_count, mean_size, pattern_table, weights, corruption
):
    """Return (offsets, items) for baskets that are filled with corrupted patterns."""
    offsets, basket_items = np.zeros(basket_count + 1, np.int64), []
    last_basket = np.full(item_count, -1)
    for basket in range(basket_count):
        end = len(basket_items) + 1 + rng.poisson(mean_size - 1)
        while len(basket_items) < end:
            pattern = min(np.searchsorted(weights, rng.random()), len(pattern_table) - 1)
            pattern_items = [item for item in pattern_table[pattern] if item >= 0]
            while pattern_items and rng.random() < corruption[pattern]:
                pattern_items.pop(rng.integers(0, len(pattern_items)))
            overflows = (
                len(basket_items) + len(pattern_items) > end and len(basket_items) > offsets[basket]
            )
            if overflows and rng.random() < 0.5:
                break
            for item in pattern_items:
                if last_basket[item] != basket:
                    last_basket[item] = basket
                    basket_items.append(item)
        offsets[basket + 1] = len(basket_items)
    return offsets, np.array(basket_items)


@numba.njit(cache=True)
def _generate_zipf_chunk(rng, sizes, last_basket, shift, tail):
    """Return (offsets, words) without repeats. Word r has weight (r + shift) ** -(1 + tail)."""
    offsets = np.append(0, np.cumsum(sizes))
    arguments = np.empty(offsets[-1], np.int32)
    for basket in range(len(sizes)):
        position = offsets[basket]
        while position < offsets[basket + 1]:
            word = shift * ((1 - rng.random()) ** (-1 / tail) - 1)
            if word < len(last_basket) and last_basket[int(word)] != basket:
                last_basket[int(word)] = basket
                arguments[position] = word
                position += 1
    return offsets, arguments
