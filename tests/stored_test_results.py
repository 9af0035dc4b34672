"""Generate baskets with sound rules, and read the test results that an index stores for them."""

import random
from datetime import date, timedelta
from typing import NamedTuple

import pyarrow as pa

ORDER_OPTIONS = {"id": "receipt", "item": "item", "date": "day", "segment": "store"}
"""The read options for `generate_order_lines`."""

_SIGNIFICANT_DIGITS = 9


class StoredTestResults(NamedTuple):
    is_stratified: bool
    stratifications: list
    sound_rules: list

    @property
    def stratification_names(self):
        return [row["name"] for row in self.stratifications]


def read_test_results(index):
    """Return the stored results of `index`, with floating-point values rounded."""
    sound_rules = index.sql("FROM _paras_store.sound_rules ORDER BY candidate_id").to_pylist()
    return StoredTestResults(
        index.info.is_stratified,
        index.sql("FROM _paras_store.stratifications ORDER BY position").to_pylist(),
        [{name: _round_floats(value) for name, value in row.items()} for row in sound_rules],
    )


def generate_baskets_with_rules(basket_count=1500, seed=0):
    """Return baskets of very different sizes, with rare items, repeats and two planted rules."""
    rng = random.Random(seed)
    names = [f"i{index}" for index in range(300)]
    weights = [1 / (index + 2) for index in range(len(names))]
    baskets = []
    for _ in range(basket_count):
        basket = rng.choices(names, weights, k=rng.choice([1, 1, 2, 3, 5, 9, 14, 22]))
        basket += [item for item in ("gin", "lime") if rng.random() < 0.3]
        if {"gin", "lime"} <= set(basket) and rng.random() < 0.8:
            basket.append("tonic")
        if rng.random() < 0.1:
            basket += ["tea", "jam"]
        baskets.append(basket)
    return baskets


def generate_order_lines(basket_count=1500, seed=0):
    """Return those baskets as order lines, with a seasonal pair and a pair that one store sells."""
    rng = random.Random(seed)
    lines = []
    for number, basket in enumerate(generate_baskets_with_rules(basket_count, seed)):
        day = date(2024, 1, 1) + timedelta(days=number * 180 // basket_count)
        store = rng.choice(["Harbour", "Hillside", "Airport"])
        if day.month == 1:
            basket += [item for item in ("scarf", "gloves") if rng.random() < 0.6]
        if store == "Airport":
            basket += [item for item in ("pillow", "adapter") if rng.random() < 0.6]
        order = {"receipt": f"R{number:05}", "day": day, "store": store}
        lines += [order | {"item": item, "kind": item[:2]} for item in basket]
    return pa.Table.from_pylist(lines)


def _round_floats(value):
    if isinstance(value, list):
        return list(map(_round_floats, value))
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") if isinstance(value, float) else value
