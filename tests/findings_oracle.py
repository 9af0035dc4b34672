"""A brute-force selection of findings, on top of the naive stratified tests."""

from collections import Counter, namedtuple
from fractions import Fraction
from itertools import combinations

from stratified_oracle import compute_sound_bound, run_rule_tests


class PassingRule(
    namedtuple("PassingRule", "antecedent consequent count confidence expected_count p_value")
):
    @property
    def key(self):
        return self.antecedent, self.consequent

    @property
    def items(self):
        return self.antecedent | self.consequent

    @property
    def excess(self):
        return self.count - self.expected_count


def list_passing_rules(baskets, min_support, attributes=(), alpha=0.05, max_length=None):
    """Return the productive rules with one consequent item that pass every test at `alpha`."""
    baskets = [set(basket) for basket in baskets]
    counts = Counter(
        frozenset(items)
        for basket in baskets
        for size in range((max_length or len(basket)) + 1)
        for items in combinations(basket, size)
    )
    itemsets = [items for items, count in counts.items() if count >= min_support * len(baskets)]
    item_count = sum(len(items) == 1 for items in itemsets)

    def get_confidence(antecedent, consequent):
        return Fraction(counts[antecedent | consequent], counts[antecedent])

    rules = []
    for items in itemsets:
        for item in items if len(items) > 1 else ():
            antecedent, consequent = items - {item}, frozenset([item])
            confidence = get_confidence(antecedent, consequent)
            if any(
                get_confidence(frozenset(subset), consequent) >= confidence
                for size in range(len(antecedent))
                for subset in combinations(antecedent, size)
            ):
                continue
            results = run_rule_tests(baskets, antecedent, consequent, attributes)
            expected_count, p_value = map(max, zip(*results, strict=True))
            if p_value <= compute_sound_bound(len(items), item_count, alpha):
                figures = counts[items], confidence, expected_count, p_value
                rules.append(PassingRule(antecedent, consequent, *figures))
    return rules


def select_disjoint_rules(rules, get_score, repeatable_items=frozenset()):
    """Greedily select rules by descending score that share no items but `repeatable_items`."""
    selected_rules, used_items = [], set()
    for rule in sorted(rules, key=lambda rule: (-round(get_score(rule), 6), -rule.confidence)):
        if used_items.isdisjoint(rule.items - repeatable_items):
            selected_rules.append(rule)
            used_items |= rule.items
    return selected_rules
