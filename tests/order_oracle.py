"""A naive model of the orders that an index keeps, and a generator of changes to them."""

from collections import Counter, defaultdict, namedtuple
from datetime import datetime, timedelta

import pyarrow as pa

Line = namedtuple("Line", "id item quantity price day shop customer name aisle")
LINE_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("id", "item"), pa.string()),
        **dict.fromkeys(("quantity", "price"), pa.float64()),
        "day": pa.timestamp("us"),
        **dict.fromkeys(("shop", "customer", "name", "aisle"), pa.string()),
    }
)
LINE_COLUMNS = {
    "id": "id",
    "item": "item",
    "quantity": "quantity",
    "price": "price",
    "date": "day",
    "segment": "shop",
    "customer": "customer",
    "label": "name",
    "category": "aisle",
}
"""The `ingest` keywords for the result of `build_line_table`."""
FIRST_DAY = datetime(2024, 1, 1)


def build_line_table(lines):
    return pa.Table.from_pylist([line._asdict() for line in lines], LINE_SCHEMA)


class OrderGenerator:
    """Generates orders in which some values of each column occur only once."""

    def __init__(self, rng):
        self.rng = rng
        self._serial = 0

    def generate_order(self, order_id=None):
        """Return the lines of a purchase, an exchange or a credit note."""
        rng = self.rng
        header = {
            "id": order_id or self._make_unique("order"),
            "day": self._generate_day(),
            "shop": self._choose_value("shop", ["north", "south", None]),
            "customer": self._choose_value("customer", ["ann", "bob", None]),
        }
        signs = [-1] if order_id is None and rng.random() < 0.25 else [1, 1, 1, 1, -1]
        lines = [self._generate_line(header, signs[0])]
        return lines + [
            self._generate_line(header, rng.choice(signs)) for _ in range(rng.randrange(4))
        ]

    def generate_returns(self, order):
        """Return lines that give back some of the purchases of `order` on a later day."""
        day = self._generate_day() + timedelta(days=60)
        return [
            line._replace(quantity=-self.rng.randint(1, 2), day=day)
            for line in self.rng.choices(order, k=self.rng.randint(1, 2))
        ]

    def _generate_line(self, header, sign):
        return Line(
            item=self._choose_value("item", list("abcd")),
            quantity=sign * self.rng.choice([1, 1, 2, 3, 0.25, 0.0625]),
            price=self.rng.randint(1, 20) * 4,
            name=self._choose_value("label", ["big", "small", None]),
            aisle=self._choose_value("aisle", ["left", "right", None]),
            **header,
        )

    def _generate_day(self):
        self._serial += 1
        return FIRST_DAY + timedelta(days=self.rng.randrange(90), seconds=self._serial)

    def _choose_value(self, prefix, common_values):
        is_unique = self.rng.random() < 0.15
        return self._make_unique(prefix) if is_unique else self.rng.choice(common_values)

    def _make_unique(self, prefix):
        self._serial += 1
        return f"{prefix}~{self._serial:04}~"


def list_unique_values(lines):
    """Return the values of `lines` that `OrderGenerator` makes only once."""
    return {value for line in lines for value in line if isinstance(value, str) and "~" in value}


def get_header(order):
    """Return the line of `order` that gives its date, segment and customer."""
    return min(order, key=lambda line: (line.quantity < 0, line.day))


def compute_baskets(orders):
    """Return the net amount of each item of each basket by order id, and the unmatched returns."""
    baskets, credits = {}, []
    for order_id, order in orders.items():
        quantities, amounts = Counter(), Counter()
        for line in order:
            quantities[line.item] += line.quantity
            amounts[line.item] += line.quantity * line.price
        if basket := {item: amounts[item] for item in quantities if quantities[item] > 0}:
            baskets[order_id] = basket
        for item in quantities:
            if item not in basket and amounts[item] < 0:
                day = max(line.day for line in order if line.item == item and line.quantity < 0)
                credits.append((day, item, -amounts[item], get_header(order).customer))

    unmatched_total = 0
    headers = sorted((get_header(orders[order_id]) for order_id in baskets), key=lambda h: h.day)
    for day, item, credit, customer in sorted(credits, key=lambda credit: credit[0]):
        for header in reversed(headers):
            basket = baskets[header.id]
            if customer and header.customer == customer and header.day <= day and item in basket:
                matched = min(credit, max(basket[item], 0))
                basket[item] -= matched
                credit -= matched
        unmatched_total += credit
    return baskets, unmatched_total


def compute_most_frequent(orders, field):
    """Return each item's most frequent value of `field` on purchase lines, the least on a tie."""
    counts = defaultdict(Counter)
    for order in orders.values():
        for line in order:
            if line.quantity > 0 and getattr(line, field):
                counts[line.item][getattr(line, field)] += 1
    return {
        item: min(values, key=lambda value: (-values[value], value))
        for item, values in counts.items()
    }
