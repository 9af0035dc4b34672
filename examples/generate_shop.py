"""Write shop.csv and orders.csv, which have the same generated purchases in two layouts.

customers.csv has those orders with generated customers, a planted sequence and a planted habit.
"""

import csv
import random
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path

BASKET_COUNT = 2000

# (probability that a basket draws from the group, {item: probability within the group})
ITEM_GROUPS = [
    (0.50, {"bread": 0.85, "milk": 0.8, "butter": 0.55, "eggs": 0.5, "jam": 0.2}),
    (0.25, {"coffee": 0.9, "milk": 0.6, "sugar": 0.35, "coffee filters": 0.25}),
    (0.18, {"pasta": 0.9, "tomato sauce": 0.8, "parmesan": 0.55, "basil": 0.3, "red wine": 0.3}),
    (0.09, {"tortillas": 0.9, "salsa": 0.75, "avocados": 0.65, "limes": 0.5, "beer": 0.35}),
    (0.07, {"flour": 0.9, "sugar": 0.75, "eggs": 0.7, "butter": 0.6, "baking powder": 0.45}),
    (0.06, {"charcoal": 0.7, "sausages": 0.9, "mustard": 0.5, "beer": 0.65}),
    (0.05, {"diapers": 0.9, "baby wipes": 0.75}),
    (1.00, {"bananas": 0.22, "apples": 0.15, "chocolate": 0.1, "soap": 0.06, "batteries": 0.02}),
]
PRICES = {
    "bakery": {"bread": 2.4, "flour": 1.1, "sugar": 1.3, "baking powder": 0.9, "tortillas": 2.2},
    "dairy": {"milk": 1.2, "butter": 2.8, "eggs": 3.1, "parmesan": 4.9},
    "drinks": {"coffee": 6.5, "red wine": 8.9, "beer": 5.4},
    "fresh": {"basil": 1.6, "avocados": 2.7, "limes": 1, "bananas": 1.4, "apples": 2.3},
    "pantry": {"jam": 2.6, "pasta": 1.5, "tomato sauce": 2.1, "salsa": 2.5, "chocolate": 1.9},
    "grill": {"charcoal": 7.5, "sausages": 4.2, "mustard": 1.7},
    "home": {"coffee filters": 1.8, "diapers": 11.9, "baby wipes": 2.9, "soap": 2, "batteries": 4},
}
PRODUCTS = {item: (aisle, price) for aisle in PRICES for item, price in PRICES[aisle].items()}

CUSTOMER_COUNT = 400
ANONYMOUS_PROBABILITY = 0.1
# The sequence: a buyer of the first item often takes up the second in one of the next orders.
SEQUENCE = ("coffee grinder", "coffee beans")
# The habit: one household buys both items every third day, and nobody else buys either.
HABIT = ("cat food", "oat milk")
HABIT_CUSTOMER = "C001"
PLANTED_PRODUCTS = {
    "coffee grinder": ("home", 24.9),
    "coffee beans": ("drinks", 8.4),
    "cat food": ("home", 3.6),
    "oat milk": ("drinks", 1.9),
}


def generate_baskets(rng):
    """Return BASKET_COUNT non-empty baskets drawn from ITEM_GROUPS."""
    baskets = []
    while len(baskets) < BASKET_COUNT:
        groups = [items for probability, items in ITEM_GROUPS if rng.random() < probability]
        basket = {
            item
            for items in groups
            for item, probability in items.items()
            if rng.random() < probability
        }
        if basket:
            baskets.append(sorted(basket))
    return baskets


def choose_channel(basket, rng):
    """Return "web" or "store". Baskets with both pasta and parmesan are more often "web"."""
    if "pasta" not in basket:
        web_probability = 0.3
    elif "parmesan" in basket:
        web_probability = 0.45
    else:
        web_probability = 0.12
    return "web" if rng.random() < web_probability else "store"


def generate_order_lines(baskets, rng):
    """Yield the rows of orders.csv, header first. About 2% of orders have a return line."""
    yield "order", "date", "product", "quantity", "price", "aisle", "channel"
    channel_rng = random.Random(9)
    for number, basket in enumerate(baskets):
        day = date(2026, 1, 1) + timedelta(days=number // 20)
        channel = choose_channel(basket, channel_rng)
        lines = [("A", item, rng.choice([1, 1, 1, 2, 3])) for item in basket]
        if rng.random() < 0.02:
            lines.append(("R", rng.choice(basket), -1))
        for id_prefix, item, quantity in lines:
            aisle, price = PRODUCTS[item]
            yield f"{id_prefix}{number + 1:04}", day, item, quantity, f"{price:.2f}", aisle, channel


def choose_sequence_items(day, owned_items, rng):
    """Return the items of SEQUENCE that a customer adds to an order on `day`.

    `owned_items` maps those that the customer has bought before to the first day.
    """
    first_item, second_item = SEQUENCE
    items = []
    if first_item not in owned_items and rng.random() < 0.05:
        items.append(first_item)
    days_since_first_item = (day - owned_items.get(first_item, day)).days
    is_prompted = 0 < days_since_first_item <= 30
    if rng.random() < (0.5 if is_prompted or second_item in owned_items else 0.015):
        items.append(second_item)
    return items


def generate_customer_lines(order_lines, rng):
    """Yield the rows of customers.csv, header first, from those of orders.csv."""
    header, *lines = order_lines
    yield *header, "customer"
    customers = [f"C{number:03}" for number in range(2, CUSTOMER_COUNT + 1)]
    activities = [rng.lognormvariate(0, 0.7) for _ in customers]
    owned_items = {customer: {} for customer in customers}
    # An order and its return line have the same number.
    for number, group in groupby(lines, key=lambda line: int(line[0][1:])):
        group = list(group)
        order_id, day, *_, channel = group[0]
        if number % 60 == 1:
            customer, planted_items = HABIT_CUSTOMER, HABIT
        elif rng.random() < ANONYMOUS_PROBABILITY:
            customer, planted_items = "", []
        else:
            (customer,) = rng.choices(customers, activities)
            planted_items = choose_sequence_items(day, owned_items[customer], rng)
            for item in planted_items:
                owned_items[customer].setdefault(item, day)
        for item in planted_items:
            aisle, price = PLANTED_PRODUCTS[item]
            yield order_id, day, item, 1, f"{price:.2f}", aisle, channel, customer
        for line in group:
            yield *line, customer


def main(output_directory):
    """Write shop.csv, orders.csv and customers.csv into `output_directory`."""
    rng = random.Random(7)
    baskets = generate_baskets(rng)
    order_lines = list(generate_order_lines(baskets, rng))
    rows_by_name = {
        "shop.csv": baskets,
        "orders.csv": order_lines,
        "customers.csv": generate_customer_lines(order_lines, random.Random(11)),
    }
    for name, rows in rows_by_name.items():
        with (output_directory / name).open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main(Path(__file__).parent)
