"""A brute-force PARAS in exact fractions, and the generated data that tests compare it on.

A location is the (support, confidence) of a rule, and a setting is a pair of thresholds. The key of
a rule is its (antecedent, consequent), as frozensets.
"""

import random
from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from math import comb

import pyarrow as pa

Order = namedtuple("Order", "id day shop amounts")

AISLES = {"a": "x", "b": "x", "c": "y", "d": "y", "e": "z"}
"""The category of each generated item. Item f has none."""

ORDER_COLUMNS = {
    "id": "id",
    "item": "item",
    "date": "day",
    "segment": "shop",
    "amount": "amount",
    "label": "name",
    "category": "aisle",
}
"""The `ingest` keywords for a table of generated order lines."""

FIGURE_6 = [
    ((0, 1 / 2), (0.4, 2 / 3), [], ["Y>X"]),
    ((0.2, 0), (0.4, 1 / 2), [(0.4, 2 / 3)], ["X>Y"]),
    ((0.1, 1 / 3), (0.2, 1 / 2), [(0.4, 1 / 2)], ["Z>X", "Z>Y"]),
    ((0.1, 1 / 4), (0.2, 1 / 3), [(0.2, 1 / 2)], ["Y>Z"]),
    ((0.1, 0), (0.2, 1 / 4), [(0.2, 1 / 3)], ["X>Z"]),
    ((0, 1 / 3), (0.1, 1 / 2), [(0.2, 1 / 2)], ["XZ>Y", "YZ>X"]),
    ((0, 1 / 4), (0.1, 1 / 3), [(0.1, 1 / 2), (0.2, 1 / 3)], []),
    ((0, 1 / 6), (0.1, 1 / 4), [(0.1, 1 / 3), (0.2, 1 / 4)], ["XY>Z", "Z>XY"]),
    ((0, 1 / 8), (0.1, 1 / 6), [(0.1, 1 / 4)], ["Y>XZ"]),
    ((0, 0), (0.1, 1 / 8), [(0.1, 1 / 6)], ["X>YZ"]),
]
"""The paper's regions: lower corner, upper corner, adjacent regions' upper corners, own rules."""


def iter_subsets(items, min_size=1, max_size=None):
    """Iterate over the subsets of `items` with a size from `min_size` to `max_size`."""
    sizes = range(min_size, (len(items) if max_size is None else max_size) + 1)
    return (frozenset(subset) for size in sizes for subset in combinations(items, size))


def count_itemsets(baskets, max_length=None):
    """Return the support count of every itemset with at most `max_length` items."""
    return Counter(
        itemset for basket in baskets for itemset in iter_subsets(set(basket), 1, max_length)
    )


def get_row_key(row):
    """Return the rule key of one result row."""
    return frozenset(row["antecedent"]), frozenset(row["consequent"])


def collect_row_keys(rows):
    """Return the rule keys of a table or a list of rows, asserting that none is duplicated."""
    rows = rows if isinstance(rows, list) else rows.to_pylist()
    row_keys = set(map(get_row_key, rows))
    assert len(row_keys) == len(rows)
    return row_keys


def read_rule_ids(index):
    """Return the rule_id of every stored rule, by rule key."""
    return {get_row_key(row): row["rule_id"] for row in index.sql("FROM rules").to_pylist()}


def collect_rule_keys(rules):
    """Return the rule keys of oracle rules."""
    return {rule.key for rule in rules}


def convert_fractions_to_floats(row):
    """Return a copy of `row` with each Fraction converted to a float."""
    return {
        name: float(value) if isinstance(value, Fraction) else value for name, value in row.items()
    }


def is_at_or_above(location, setting):
    """Return whether `location` meets both thresholds of `setting`."""
    return location[0] >= setting[0] and location[1] >= setting[1]


@dataclass(frozen=True)
class Rule:
    """An association rule with its exact support and confidence."""

    antecedent: frozenset
    consequent: frozenset
    support: Fraction
    confidence: Fraction

    @property
    def key(self):
        return self.antecedent, self.consequent

    @cached_property
    def items(self):
        return self.antecedent | self.consequent

    @property
    def location(self):
        return self.support, self.confidence

    def dominates(self, other):
        """Return whether this rule makes `other` redundant, simply or strictly."""
        return self.antecedent <= other.antecedent and self.items >= other.items and self != other


class Oracle:
    """Every itemset and rule of `baskets`, and the paper's queries Q1 to Q5 on them."""

    def __init__(self, baskets, min_support=0, min_confidence=0, max_length=None):
        self.basket_count = len(baskets)
        self.floors = Fraction(min_support), Fraction(min_confidence)
        self.counts = count_itemsets(baskets, max_length)
        self.itemsets = {
            itemset: count
            for itemset, count in self.counts.items()
            if Fraction(count, self.basket_count) >= min_support
        }
        self.rules = [rule for rule in self._iter_rules() if rule.confidence >= min_confidence]
        self.rule_locations = {rule.location for rule in self.rules}
        self.dominators = {
            rule.key: [other for other in self.rules if other.dominates(rule)]
            for rule in self.rules
        }

    def _iter_rules(self):
        for itemset, count in self.itemsets.items():
            support = Fraction(count, self.basket_count)
            for antecedent in iter_subsets(itemset, 1, len(itemset) - 1):
                confidence = Fraction(count, self.counts[antecedent])
                yield Rule(antecedent, itemset - antecedent, support, confidence)

    def get_counts(self, rule):
        """Return the support counts of the itemset, antecedent and consequent of `rule`."""
        return tuple(self.counts[itemset] for itemset in (rule.items, *rule.key))

    def generate_settings(self, seed, count):
        """Yield the two extreme settings, then `count` random ones on or near rule locations."""
        rng = random.Random(seed)
        yield self.floors
        yield Fraction(1), Fraction(1)
        locations = sorted(self.rule_locations) or [self.floors]
        for _ in range(count):
            on_rule = rng.choice(locations)
            mixed = rng.choice(locations)[0], rng.choice(locations)[1]
            offset = Fraction(rng.choice([-1, 1]), 997)
            shifted = mixed[0] + offset, mixed[1] - offset
            support, confidence = rng.choice([on_rule, mixed, shifted])
            yield min(max(support, self.floors[0]), 1), min(max(confidence, self.floors[1]), 1)

    def select_locations(self, support, confidence):
        """Return the rule locations that meet both thresholds."""
        setting = support, confidence
        return {location for location in self.rule_locations if is_at_or_above(location, setting)}

    @staticmethod
    def compute_corner(locations):
        """Return the highest setting that all `locations` meet, or (1, 1) if there are none."""
        return tuple(min((location[axis] for location in locations), default=1) for axis in (0, 1))

    def q1(self, support, confidence, non_redundant=False):
        """Return the rules at a setting, optionally without those dominated at that setting."""

        def meets_setting(rule):
            return is_at_or_above(rule.location, (support, confidence))

        rules = list(filter(meets_setting, self.rules))
        if non_redundant:
            return [
                rule for rule in rules if not any(map(meets_setting, self.dominators[rule.key]))
            ]
        return rules

    def q2(self, support, confidence):
        """Return the expected columns of `Index.region`."""
        upper_corner = self.compute_corner(self.select_locations(support, confidence))
        locations = self.rule_locations
        next_confidence = max(
            (c for s, c in locations if c < confidence and s >= support), default=None
        )
        next_support = max(
            (s for s, c in locations if s < support and c >= confidence), default=None
        )
        lower_support = max(
            (s for s, c in locations if s < support and c > (next_confidence or 0)), default=None
        )
        return {
            "lower_support": lower_support or self.floors[0],
            "upper_support": upper_corner[0],
            "lower_confidence": next_confidence or self.floors[1],
            "upper_confidence": upper_corner[1],
            "own_rules": len(self.q3(support, confidence)),
            "next_support": next_support,
            "next_confidence": next_confidence,
            "total_rules": len(self.q1(support, confidence)),
        }

    def q3(self, support, confidence):
        """Return the rules at the upper corner of the setting's region."""
        upper_corner = self.compute_corner(self.select_locations(support, confidence))
        return [rule for rule in self.rules if rule.location == upper_corner]

    def find_direct_lenders(self, upper_corner):
        """Return the minimal rule locations above `upper_corner`: its direct lending neighbors."""
        above = self.select_locations(*upper_corner) - {upper_corner}
        return {
            location
            for location in above
            if not any(is_at_or_above(location, other) for other in above - {location})
        }

    def _find_adjacent_corners(self, upper_corner):
        """Return the corners of the maximal results that remain when one threshold is raised."""
        locations = self.select_locations(*upper_corner)
        results = [
            {location for location in locations if location[axis] > upper_corner[axis]}
            for axis in (0, 1)
        ]
        return {
            self.compute_corner(result)
            for result in results
            if result and not any(result < other for other in results)
        }

    def q4(self, support, confidence, max_depth):
        """Return {upper corner: (depth, is adjacent)} for the neighbors within `max_depth`."""
        upper_corner = self.compute_corner(self.select_locations(support, confidence))
        adjacent = self._find_adjacent_corners(upper_corner)
        frontier = self.find_direct_lenders(upper_corner)
        depth = 1
        depths = dict.fromkeys(adjacent | frontier, depth)
        while frontier and (max_depth is None or depth < max_depth):
            depth += 1
            lenders = {
                lender for location in frontier for lender in self.find_direct_lenders(location)
            }
            frontier = lenders - depths.keys()
            depths |= dict.fromkeys(frontier, depth)
        return {location: (depth, location in adjacent) for location, depth in depths.items()}

    def find_dominating_locations(self, rule):
        """Return the highest locations of a simple dominator and of a same-antecedent one (Q5)."""
        dominators = self.dominators[rule.key]
        simple = [other.location for other in dominators if other.items == rule.items]
        strict = [other.location for other in dominators if other.antecedent == rule.antecedent]
        return max(simple, default=(None, None)), max(strict, default=(None, None))

    def is_productive(self, rule):
        """Return whether `rule` has a higher confidence than with any shorter antecedent."""
        return all(
            rule.confidence
            > Fraction(
                self.counts[shorter | rule.consequent], self.counts[shorter] or self.basket_count
            )
            for shorter in iter_subsets(rule.antecedent, 0, len(rule.antecedent) - 1)
        )

    def compute_p_value(self, rule):
        """Return the one-sided Fisher p-value of `rule` against independence."""
        return compute_upper_tail(*self.get_counts(rule), self.basket_count)

    def get_parent_tables(self, rule):
        """Return the Fisher table (x, a, b, n) of `rule` against each parent rule."""
        support_count, antecedent_count, _ = self.get_counts(rule)
        tables = []
        for item in rule.antecedent:
            parent = rule.antecedent - {item}
            parent_counts = (
                self.counts[parent | rule.consequent],
                self.counts[parent] or self.basket_count,
            )
            tables.append((support_count, antecedent_count, *parent_counts))
        return tables


def compute_upper_tail(x, a, b, n):
    """Return P(X >= x), where X counts successes in `a` draws from `n` with `b` successes."""
    outcome_count = sum(comb(b, k) * comb(n - b, a - k) for k in range(x, min(a, b) + 1))
    return Fraction(outcome_count, comb(n, a))


def is_sound(oracle, rule, support, alpha):
    """Return whether `rule` is productive and significant against each parent.

    `alpha` is divided among rule sizes, then among the possible rules of that size over the items
    that are frequent at `support`.
    """
    frequent_item_count = sum(
        len(itemset) == 1 and Fraction(count, oracle.basket_count) >= support
        for itemset, count in oracle.counts.items()
    )
    size = len(rule.items)
    split_count = size if len(rule.consequent) == 1 else 2**size - 2
    max_p_value = Fraction(alpha) / 2 ** (size - 1) / split_count / comb(frequent_item_count, size)
    return oracle.is_productive(rule) and all(
        compute_upper_tail(*table) <= max_p_value for table in oracle.get_parent_tables(rule)
    )


def generate_random_baskets(seed, item_count=6, max_baskets=40):
    """Generate baskets with duplicates, so that counts tie and regions share thresholds."""
    rng = random.Random(seed)
    probabilities = {name: rng.uniform(0.15, 0.85) for name in "abcdefghijkl"[:item_count]}
    baskets = []
    for _ in range(rng.randint(4, max_baskets)):
        basket = [name for name, probability in probabilities.items() if rng.random() < probability]
        baskets.append(rng.choice(baskets) if baskets and rng.random() < 0.2 else basket)
    return [*baskets, ["a"]]


def generate_drifting_baskets(seed, basket_count, item_count=7):
    """Yield generated baskets. Each has a 1% probability of redrawing the item probabilities."""
    rng = random.Random(seed)
    for position in range(basket_count):
        if position == 0 or rng.random() < 0.01:
            probabilities = [rng.random() ** 3 * 0.9 for _ in range(item_count)]
        yield [
            f"i{item}"
            for item, probability in enumerate(probabilities)
            if rng.random() < probability
        ]


def generate_planted_baskets(seed, size=400):
    """Generate `size` baskets of independent items, then apply six random rules to them."""
    rng, names = random.Random(seed), "abcdefgh"
    rules = [
        (set(rng.sample(names, rng.randint(1, 2))), rng.choice(names), rng.random())
        for _ in range(6)
    ]
    baskets = [{name for name in names if rng.random() < 0.3} for _ in range(size)]
    for basket in baskets:
        basket |= {
            consequent
            for antecedent, consequent, probability in rules
            if antecedent <= basket and rng.random() < probability
        }
    return baskets


def generate_random_orders(seed, max_baskets=60):
    """Generate orders, each with a day, a shop, and an amount for each of its items."""
    rng = random.Random(seed)
    baskets = [
        basket for basket in generate_random_baskets(seed, max_baskets=max_baskets) * 2 if basket
    ]
    return [
        Order(
            f"o{number}",
            date(2024, 1, 1) + timedelta(rng.randrange(90)),
            "NS"[number % 2] if number < 2 else rng.choice("NNS"),
            {item: rng.randint(1, 999) / 100 for item in basket},
        )
        for number, basket in enumerate(baskets)
    ]


def build_order_lines(orders):
    """Return a table with one row for each item of each order, to read with ORDER_COLUMNS."""
    return pa.Table.from_pylist(
        [
            {
                "id": order.id,
                "item": item,
                "day": order.day,
                "shop": order.shop,
                "amount": amount,
                "name": item.upper() * 2,
                "aisle": AISLES.get(item),
            }
            for order in orders
            for item, amount in order.amounts.items()
        ]
    )
