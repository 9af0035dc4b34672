"""Seeded generators of order lines in which no item depends on another.

Each returns a table with the columns `id`, `item`, `date` and `store`, to read with `NULL_COLUMNS`.
Dates cover the year 2024. Items co-occur only through basket size, month or store.
`generate_customer_histories` has `customer` in place of `store`, to read with `HISTORY_COLUMNS`.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NULL_COLUMNS = {"id": "id", "item": "item", "date": "date", "segment": "store"}
"""The `ingest` keywords for the generated order lines."""
HISTORY_COLUMNS = {"id": "id", "item": "item", "date": "date", "customer": "customer"}
"""The `ingest` keywords for the generated customer histories."""

BASKET_COUNT = 3000
ITEM_COUNT = 30


def generate_independent_items(seed, basket_count=BASKET_COUNT, item_count=100, store_count=4):
    """Put each item in each basket with its own probability, between 2% and 20%."""
    rng = np.random.default_rng(seed)
    is_present = rng.random((basket_count, item_count)) < rng.uniform(0.02, 0.2, item_count)
    return _build_lines(is_present, *_draw_attributes(rng, basket_count, store_count))


def generate_skewed_baskets(seed, basket_count=BASKET_COUNT, item_count=100, store_count=4):
    """Draw log-normal basket sizes, and items whose popularity follows Zipf's law."""
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.lognormal(1.3, 0.9, basket_count)).clip(max=item_count // 2)
    is_present = _sample_items(rng, sizes, 1 / np.arange(2, item_count + 2))
    return _build_lines(is_present, *_draw_attributes(rng, basket_count, store_count))


def generate_small_baskets(seed, basket_count=BASKET_COUNT, item_count=8, store_count=4):
    """Draw baskets of 1 to 3 items, in which all pairs look negatively associated."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, basket_count)
    is_present = _sample_items(rng, sizes, rng.uniform(1, 3, item_count))
    return _build_lines(is_present, *_draw_attributes(rng, basket_count, store_count))


def generate_bimodal_baskets(seed, basket_count=BASKET_COUNT, item_count=60, store_count=4):
    """Draw baskets of 2 or 20 items, in which all pairs look positively associated."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([2, 20], basket_count, p=[0.7, 0.3])
    is_present = _sample_items(rng, sizes, np.ones(item_count))
    return _build_lines(is_present, *_draw_attributes(rng, basket_count, store_count))


def generate_seasonal_items(seed, basket_count=BASKET_COUNT, item_count=ITEM_COUNT, store_count=4):
    """Make item i sell 10 times as often in quarter i % 4, and permute items within months."""
    rng = np.random.default_rng(seed)
    dates, stores = _draw_attributes(rng, basket_count, store_count)
    months = dates.astype("datetime64[M]").astype(np.int64) % 12
    is_present = _sample_group_items(rng, months // 3, 4, item_count)
    return permute_items(_build_lines(is_present, dates, stores), rng, within="month")


def generate_store_items(seed, basket_count=BASKET_COUNT, item_count=ITEM_COUNT, store_count=4):
    """Make each item sell 10 times as often in one store, and permute items within stores."""
    rng = np.random.default_rng(seed)
    dates, stores = _draw_attributes(rng, basket_count, store_count)
    is_present = _sample_group_items(rng, stores, store_count, item_count)
    return permute_items(_build_lines(is_present, dates, stores), rng, within="store")


NULL_GENERATORS = {
    "independent": generate_independent_items,
    "skewed": generate_skewed_baskets,
    "small": generate_small_baskets,
    "bimodal": generate_bimodal_baskets,
    "seasonal": generate_seasonal_items,
    "store": generate_store_items,
}


def generate_customer_histories(
    seed,
    customer_count=600,
    item_count=40,
    *,
    heavy_buyers=True,
    launches=True,
    seasons=True,
    repeats=True,
):
    """Draw baskets whose items depend on the day, but not on the customer's other items.

    Args:
        seed, customer_count, item_count: The random seed and the size of the data.
        heavy_buyers: Customers differ log-normally in their number of baskets and in basket size.
        launches: Every fourth item is launched on some day, and sells most in its first weeks.
        seasons: Each item sells 10 times as often in one quarter.
        repeats: Whether a customer can buy an item again.
    """
    rng = np.random.default_rng(seed)
    spread = 0.8 if heavy_buyers else 0
    basket_counts = 1 + rng.poisson(4 * rng.lognormal(0, spread, customer_count))
    customers = np.repeat(np.arange(customer_count), basket_counts)
    sizes = 1 + rng.poisson(1.5 * rng.lognormal(0, spread, customer_count)[customers])
    days = rng.integers(366, size=len(customers))
    days = days[np.lexsort((days, customers))]

    items, calendar = np.arange(item_count), np.arange(366)[:, None]
    daily_weights = np.tile(1 / (items + 3), (366, 1))
    if seasons:
        daily_weights *= np.where(calendar // 92 == rng.integers(4, size=item_count), 10, 1)
    if launches:
        ages = calendar - rng.integers(30, 330, size=item_count)
        launch_factors = np.where(ages < 0, 0, 1 + 20 * np.exp(-np.abs(ages) / 10))
        daily_weights *= np.where(items % 4 == 0, launch_factors, 1)

    is_present = np.zeros((len(customers), item_count), bool)
    is_excluded = np.zeros((customer_count, item_count), bool)
    basket_numbers = np.arange(len(customers)) - np.searchsorted(customers, customers)
    for basket_number in range(basket_counts.max()):
        rows = np.flatnonzero(basket_numbers == basket_number)
        weights = daily_weights[days[rows]] * ~is_excluded[customers[rows]]
        is_present[rows] = _sample_items(rng, sizes[rows], weights + 1e-100) & (weights > 0)
        if not repeats:
            is_excluded[customers[rows]] |= is_present[rows]
    lines = _build_lines(is_present, np.datetime64("2024-01-01") + days, customers)
    names = _format_names("customer", customers[lines["id"].to_numpy()])
    return lines.drop_columns("store").append_column("customer", names)


def plant_sequence(lines, antecedent, consequent, seed, probability=0.5, background_share=0.03):
    """Add two new items to customer histories, each to `background_share` of the baskets.

    With `probability`, a basket up to 30 days after its customer's first `antecedent` also gets
    `consequent`.
    """
    rng = np.random.default_rng([seed, 2])
    _, first_rows = np.unique(lines["id"].to_numpy(), return_index=True)
    baskets = lines.take(first_rows)
    days = baskets["date"].to_numpy().astype("datetime64[D]").astype(np.int64)
    _, customers = np.unique(baskets["customer"].to_numpy(), return_inverse=True)
    has_antecedent = rng.random(len(baskets)) < background_share
    first_days = np.full(customers.max() + 1, np.inf)
    np.minimum.at(first_days, customers[has_antecedent], days[has_antecedent])
    delays = days - first_days[customers]
    shares = np.where((delays > 0) & (delays <= 30), probability, background_share)
    has_consequent = rng.random(len(baskets)) < shares
    added_lines = [
        _replace_item(baskets.filter(has_antecedent), antecedent),
        _replace_item(baskets.filter(has_consequent), consequent),
    ]
    return pa.concat_tables([lines, *added_lines]).sort_by("id")


def permute_items(lines, seed, within=None):
    """Permute the column `item` over all lines, within each "month", or within a column's values.

    A basket keeps its number of lines, and may then list an item twice.
    """
    if within is None:
        groups = np.zeros(len(lines))
    elif within == "month":
        groups = lines["date"].to_numpy().astype("datetime64[M]")
    else:
        groups = lines[within].to_numpy()
    _, group_codes = np.unique(groups, return_inverse=True)
    sort_keys = np.random.default_rng(seed).random(len(lines))
    source_rows = np.empty(len(lines), np.int64)
    source_rows[np.argsort(group_codes, kind="stable")] = np.lexsort((sort_keys, group_codes))
    item_index = lines.column_names.index("item")
    return lines.set_column(item_index, "item", lines["item"].take(source_rows))


def plant_itemset(lines, items, seed, joint_share=0.08, background_share=0.1, where=None):
    """Add the new `items` together to `joint_share` of the baskets.

    Each is also added to `background_share` of the other baskets, independently. `where` is an
    Arrow expression, such as `pc.field("store") == "store00"`, that limits the joint baskets.
    """
    # The second entry separates this stream from that of a generator with the same seed.
    rng = np.random.default_rng([seed, 1])
    _, first_rows = np.unique(lines["id"].to_numpy(), return_index=True)
    baskets = lines.take(first_rows)
    is_joint = rng.random(len(baskets)) < joint_share
    if where is not None:
        is_joint &= pc.is_in(baskets["id"], baskets.filter(where)["id"]).to_numpy()
    tables = [lines]
    for item in items:
        added = baskets.filter(is_joint | (rng.random(len(baskets)) < background_share))
        tables.append(_replace_item(added, item))
    return pa.concat_tables(tables).sort_by("id")


def _replace_item(lines, item):
    return lines.set_column(lines.column_names.index("item"), "item", pa.repeat(item, len(lines)))


def _draw_attributes(rng, basket_count, store_count):
    """Return a uniformly random date and store number for each basket."""
    dates = np.datetime64("2024-01-01") + rng.integers(366, size=basket_count)
    return dates, rng.integers(store_count, size=basket_count)


def _sample_items(rng, sizes, weights):
    """Return a Boolean (basket, item) matrix: `sizes` weighted draws without replacement."""
    sort_keys = rng.exponential(size=(len(sizes), weights.shape[-1])) / weights
    return sort_keys.argsort(axis=1).argsort(axis=1) < sizes[:, None]


def _sample_group_items(rng, groups, group_count, item_count):
    """Return baskets of 1 to 6 items that favour item i where i % group_count is their group."""
    weights = np.where(np.arange(item_count) % group_count == groups[:, None], 10.0, 1.0)
    return _sample_items(rng, rng.integers(1, 7, len(groups)), weights)


def _build_lines(is_present, dates, stores):
    ids, items = np.nonzero(is_present)
    return pa.table(
        {
            "id": ids,
            "item": _format_names("item", items),
            "date": dates[ids],
            "store": _format_names("store", stores[ids]),
        }
    )


def _format_names(prefix, numbers):
    return pa.array([f"{prefix}{number:02}" for number in range(numbers.max() + 1)]).take(numbers)
