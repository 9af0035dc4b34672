"""Check the claims in printed text against brute-force counts of generated orders."""

import random
import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
from oracle import ORDER_COLUMNS, Order, generate_planted_baskets
from stratified_oracle import run_rule_tests

import paras_db

LABELS = {
    "a": "Mug",
    "rare": "Mug",
    "b": "Lamp",
    "c": "Lamp",
    "d": "Salt and pepper",
    "e": "Tea, green",
    "f": "Cup + saucer",
    "g": "Jam",
    "h": "Rye",
    "bag": "Bag",
    "local": "Map",
    "alone": "Voucher",
}
AISLES = {name: f"aisle-{name}" for name in LABELS} | {"g": "aisle-h", "rare": "aisle-a"}
NUMBER = r"-?\d[\d,]*(?:\.\d+)?"
PERCENT = rf"(?:over |under )?{NUMBER}%"
SIDES = ("antecedent", "consequent")
HEADLINE = re.compile(
    r"(?P<antecedent>.+) (?:goes|go) with (?P<consequent>.+?)"
    r"(?:, and also with (?P<related>.+?))?\.?"
)
PREDICTION = re.compile(
    rf"(?P<confidence>All|{PERCENT}) of the (?P<total>{NUMBER}) baskets with (?P<antecedent>.+) "
    rf"have (?P<consequent>.+), against (?P<base_rate>{PERCENT}) of all baskets"
    r"(?:\. They also have (?P<related>.+) more often)?\.?"
)
EVIDENCE = re.compile(
    rf"(?:In|That is) (?P<count>{NUMBER}) (?:baskets|of the (?P<total>{NUMBER}) baskets? "
    rf"with (?P<antecedent>.+) \((?P<confidence>{PERCENT})\)), "
    rf"where (?P<expected>{NUMBER}) are expected (?P<expectation>[^.]+)\."
    rf"(?: Revenue (?P<revenue>{NUMBER}), "
    rf"of which (?P<excess_revenue>{NUMBER}) is from the excess\.)?"
    r" (?P<customers>.+ these orders.*)"
)
CUSTOMERS = re.compile(
    rf"(?P<count>{NUMBER}) customers placed these orders"
    rf"(?:, and one of them accounts for (?P<share>{PERCENT}) of the revenue)?\."
)
STRATA_PHRASES = [
    "for baskets of that size",
    "for baskets of that size in those months",
    "for baskets of that size with the same shop",
]
EXPLANATION = re.compile(
    rf"Of the ({NUMBER}) baskets? with (.+), ({NUMBER}) \(({PERCENT})\) also (?:has|have) (.+)\. "
    rf"That is ({NUMBER}) times the ({PERCENT}) of all baskets that do\."
)


def get_customer(order_id):
    """Return the customer of a generated order. One in seven is anonymous."""
    number = int(order_id.removeprefix("o"))
    return f"c{number % 60}" if number % 7 else None


def generate_orders(seed):
    """Return 600 orders with planted rules and the cases that make a careless sentence false.

    `bag` is missing from two orders, `rare` is infrequent and shares the label of `a`, `local` is
    sold in the north only, and `alone` is frequent but has no positive association. One order
    has most of the revenue of `d`.
    """
    rng, orders = random.Random(seed), []
    for number, basket in enumerate(generate_planted_baskets(seed, size=600)):
        shop = rng.choice(["north", "north", "south", "south", None])
        items = set(basket) | {"bag"}
        if "a" in items and rng.random() < 0.8:
            items |= {"b", "d"} if shop == "north" else {"d"}
        if shop == "north" and "g" in items:
            items.add("local")
        if number < 2:
            items = {"rare", "alone"} if number else {"alone"}
        elif number < 30:
            items = {"alone", "bag"}
        day = date(2024, 1, 1) + timedelta(rng.randrange(360))
        amounts = {item: rng.randint(100, 999) / 100 for item in sorted(items)}
        orders.append(Order(f"o{number}", day, shop, amounts))
    next(order for order in orders if {"a", "d"} <= order.amounts.keys()).amounts["d"] = 5000.0
    return orders


def ingest_orders(orders, path, **options):
    lines = pa.Table.from_pylist(
        [
            {"id": order.id, "item": item, "day": order.day, "shop": order.shop, "amount": amount}
            | {"name": LABELS[item], "aisle": AISLES[item], "buyer": get_customer(order.id)}
            for order in orders
            for item, amount in order.amounts.items()
        ]
    )
    limits = {"min_support": 0.02, "max_length": None if options.get("non_redundant") else 3}
    return paras_db.ingest(lines, path, customer="buyer", **limits | ORDER_COLUMNS | options)


def parse_integer(text):
    return int(text.replace(",", ""))


def assert_rounded(text, expected):
    """Assert that `text` is `expected`, rounded to the number of decimals that it shows."""
    value = Decimal(text.replace(",", ""))
    tolerance = Fraction(10) ** value.as_tuple().exponent / 2 + Fraction(1, 10**9)
    assert abs(Fraction(value) - Fraction(expected)) <= tolerance, (text, float(expected))


def assert_share(text, expected):
    """Assert that a decimal or a percentage is `expected`, and is none or all only if exact."""
    qualifier, _, number = text.removesuffix("%").rpartition(" ")
    scale = 100 if text.endswith("%") else 1
    value = Fraction(number) / scale
    if qualifier == "over":
        assert value < expected < 1, text
    elif qualifier == "under":
        assert 0 < expected < value, text
    else:
        assert_rounded(number, expected * scale)
        assert value not in (0, 1) or value == expected, (text, float(expected))


def split_labels(text, separator):
    """Split `text` at each `separator` outside double quotes, and remove the quotes."""
    parts = re.split(rf'{re.escape(separator)}(?=(?:[^"]*"[^"]*")*[^"]*$)', text)
    return [part.strip('"') for part in parts]


def parse_rule(text):
    """Return the labels of both sides of `{a, b} => {c}`."""
    return [split_labels(side[1:-1], ", ") for side in text.split(" => ")]


@dataclass
class Population:
    """The orders that a text is about. A label means every item that has it, as for a reader."""

    orders: list

    def select_orders(self, predicate):
        return Population([order for order in self.orders if predicate(order)])

    def group_by_aisle(self):
        def sum_amounts(amounts):
            aisles = {AISLES[item] for item in amounts}
            return {a: sum(v for item, v in amounts.items() if AISLES[item] == a) for a in aisles}

        return Population([o._replace(amounts=sum_amounts(o.amounts)) for o in self.orders])

    def resolve_label(self, label):
        if qualified := re.fullmatch(r"(.+) \[(\w+)\]", label):
            assert LABELS[qualified[2]] == qualified[1]
            return {qualified[2]}
        names = {name for name, text in LABELS.items() if text == label}
        assert names or label in AISLES.values(), label
        return names or {label}

    def filter_orders(self, labels):
        groups = [self.resolve_label(label) for label in labels]
        return [o for o in self.orders if all(group & o.amounts.keys() for group in groups)]

    def count_orders(self, *labels):
        return len(self.filter_orders(labels))

    def sum_revenue(self, *labels):
        names = set().union(*map(self.resolve_label, labels))
        return sum(o.amounts.get(name, 0) for o in self.filter_orders(labels) for name in names)

    def get_confidence(self, antecedent, consequent):
        return Fraction(self.count_orders(*antecedent, *consequent), self.count_orders(*antecedent))

    def get_lift(self, antecedent, consequent):
        return self.get_confidence(antecedent, consequent) / self.get_confidence([], consequent)

    def get_parent_confidence(self, antecedent, consequent):
        parents = ([other for other in antecedent if other != label] for label in antecedent)
        return max(self.get_confidence(parent, consequent) for parent in parents)

    def run_tests(self, antecedent, consequent):
        """Return (expected count, p-value) without strata, and by size, month and shop."""
        sides = []
        for labels in antecedent, consequent:
            item_sets = [self.resolve_label(label) for label in labels]
            assert all(len(items) == 1 for items in item_sets), labels
            sides.append(set().union(*item_sets))
        attributes = [[o.day.month for o in self.orders], [o.shop for o in self.orders]]
        return run_rule_tests([set(o.amounts) for o in self.orders], *sides, attributes)

    def check_counts(self, text, antecedent, consequent):
        """Check "X of Y", the orders with the rule among those with its antecedent."""
        expected = [self.count_orders(*antecedent, *consequent), self.count_orders(*antecedent)]
        assert list(map(parse_integer, text.split(" of "))) == expected

    def check_headline(self, text):
        """Check that each item after "goes with" is more likely with the antecedent than without.

        Return the antecedent and the first consequent.
        """
        if match := PREDICTION.fullmatch(text):
            self.check_prediction(match)
        else:
            match = HEADLINE.fullmatch(text)
        antecedent, consequent = (split_labels(match[side], " + ") for side in SIDES)
        related = split_labels(match["related"], ", ") if match["related"] else []
        for label in consequent + related:
            confidence = self.get_confidence(antecedent, [label])
            assert confidence > self.get_parent_confidence(antecedent, [label]), (text, label)
        return antecedent, consequent

    def check_prediction(self, match):
        """Check the count and both shares of a match of `PREDICTION`."""
        antecedent, consequent = (split_labels(match[side], " + ") for side in SIDES)
        assert parse_integer(match["total"]) == self.count_orders(*antecedent)
        confidence = match["confidence"].replace("All", "100%")
        assert_share(confidence, self.get_confidence(antecedent, consequent))
        assert_share(match["base_rate"], self.get_confidence([], consequent))

    def check_evidence(self, text, antecedent, consequent):
        """Check the evidence of a finding. The explorer puts a target's prediction before it."""
        if prediction := PREDICTION.match(text):
            assert self.check_headline(prediction[0]) == (antecedent, consequent)
            text = text[prediction.end() :].lstrip()
        match = EVIDENCE.fullmatch(text)
        assert match, text
        count = parse_integer(match["count"])
        assert count == self.count_orders(*antecedent, *consequent)
        if match["total"]:
            assert split_labels(match["antecedent"], " + ") == antecedent
            assert parse_integer(match["total"]) == self.count_orders(*antecedent)
            assert_share(match["confidence"], self.get_confidence(antecedent, consequent))
        expected_counts = [expected for expected, _ in self.run_tests(antecedent, consequent)]
        if len(antecedent) == 1:
            phrases = ["for independent items", *STRATA_PHRASES]
        else:
            parent_phrase = "if one of those items made no difference"
            phrases = [parent_phrase, *(f"{parent_phrase}, {text}" for text in STRATA_PHRASES)]
        assert_rounded(match["expected"], expected_counts[phrases.index(match["expectation"])])
        assert_rounded(match["expected"], max(expected_counts))
        excess = count - max(expected_counts)
        if match["revenue"]:
            revenue = self.sum_revenue(*antecedent, *consequent)
            assert_rounded(match["revenue"], revenue)
            assert_rounded(match["excess_revenue"], revenue * excess / count)
        self.check_customers(match["customers"], *antecedent, *consequent)

    def check_customers(self, text, *labels):
        """Check the number of customers, and that a share is given just if it is over half."""
        revenues = Counter()
        for order in self.filter_orders(labels):
            revenues[get_customer(order.id) or order.id] += Population([order]).sum_revenue(*labels)
        match = CUSTOMERS.fullmatch(text)
        assert match, text
        assert parse_integer(match["count"]) == len(revenues)
        top_share = max(revenues.values()) / revenues.total()
        assert bool(match["share"]) == (top_share > 0.5)
        if match["share"]:
            assert_share(match["share"], top_share)

    def check_explanation(self, text):
        """Check the sentence of `explain`, and return the labels of both sides."""
        match = EXPLANATION.fullmatch(text)
        assert match, text
        antecedent, consequent = split_labels(match[2], " and "), split_labels(match[5], " and ")
        self.check_counts(f"{match[3]} of {match[1]}", antecedent, consequent)
        assert_share(match[4], self.get_confidence(antecedent, consequent))
        assert_rounded(match[6], self.get_lift(antecedent, consequent))
        assert float(match[6]) > 0
        assert_share(match[7], self.get_confidence([], consequent))
        return antecedent, consequent

    def check_no_recommendations(self, text, label):
        """Check the explorer's message for an item that has no recommendation."""
        total = self.count_orders(label)
        if text == "It is in none of these baskets.":
            assert total == 0
            return
        assert parse_integer(re.match(rf"It is in ({NUMBER}) basket", text)[1]) == total
        if "too few to tell" in text:
            assert total < 3
            return
        min_count = parse_integer(re.search(rf"No item that is in ({NUMBER}) or more", text)[1])
        for other in {
            f"{LABELS[name]} [{name}]" for name in LABELS.keys() - self.resolve_label(label)
        }:
            if self.count_orders(label, other) >= min_count:
                assert self.get_lift([label], [other]) <= 1
