"""Tests of the non-redundant and target scopes, against brute force. All baskets are generated."""

import random
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import pytest
from basket_stores import open_basket_store
from oracle import iter_subsets

from paras_db.indexing.scoped_support_search import ScopedSupportSearch
from paras_db.indexing.support_search import SearchLimits
from paras_db.mining.budget import Budget
from paras_db.mining.local import LocalMiner
from paras_db.mining.scoped import mine_generators_with_closures
from paras_db.model.scope import Scope
from paras_db.runtime.progress import ignore_progress

SEEDS = range(12)


@dataclass(frozen=True)
class MinedScope:
    """A scope's rule set with its ids decoded. A rule is an (antecedent, consequent) pair."""

    rules: list
    is_productive_by_rule: dict
    single_rules: list
    count_by_itemset: dict


@dataclass(frozen=True)
class Scenario:
    """The thresholds of one run, its result, and the true count of every itemset."""

    min_count: int
    min_confidence: Fraction
    max_length: int | None
    scope: Scope
    true_counts: Counter
    actual: MinedScope


def generate_correlated_baskets(seed):
    """Return baskets in which some items imply others. The larger sizes span many bitset words."""
    rng = random.Random(seed)
    probabilities = {name: rng.uniform(0.05, 0.9) for name in "abcdefg"}
    baskets = []
    for _ in range(rng.choice([12, 70, 300, 5000])):
        items = {name for name, probability in probabilities.items() if rng.random() < probability}
        if {"a", "b"} <= items:
            items.add("both")
        if {"c", "d"} & items:
            items.add("either")
        basket = sorted(items)
        if seed % 2:
            basket.append("always")
        baskets.append(basket)
    # Sorting clusters each item's baskets, which leaves long runs of zero words in its bitset.
    return sorted(baskets) if seed % 3 else baskets


def decode_rules(columns, itemset_by_id):
    """Return the rules in `columns`, and assert that they are consistent and distinct."""
    rules = []
    for itemset_id, antecedent_id, consequent_id in zip(
        columns["itemset"], columns["antecedent_id"], columns["consequent_id"], strict=True
    ):
        antecedent = itemset_by_id[antecedent_id]
        consequent = itemset_by_id[consequent_id]
        assert itemset_by_id[itemset_id] == antecedent | consequent
        rules.append((antecedent, consequent))
    assert len(set(rules)) == len(rules)
    return rules


def mine_scope(baskets, scope, min_count, min_confidence=0, max_length=None):
    with open_basket_store(baskets) as store:
        miner = LocalMiner(store, max_length, 2)
        limits = SearchLimits(min_confidence=float(min_confidence), max_rules=10**8)
        search = ScopedSupportSearch(miner, limits, 2, ignore_progress, scope)
        rule_set = search.mine_at_count(min_count).rule_set

    names = rule_set.names.to_pylist()
    itemset_by_id = {}
    for itemset_id, (start, end) in enumerate(pairwise(rule_set.offsets), start=1):
        item_ids = rule_set.item_ids[start:end].tolist()
        itemset_by_id[itemset_id] = frozenset(names[item_id - 1] for item_id in item_ids)
    rules = decode_rules(rule_set.rules, itemset_by_id)
    single_rules = []
    if rule_set.single_rules is not None:
        single_rules = decode_rules(rule_set.single_rules, itemset_by_id)
    return MinedScope(
        rules=rules,
        is_productive_by_rule=dict(zip(rules, rule_set.rules["productive"], strict=True)),
        single_rules=single_rules,
        count_by_itemset=dict(zip(itemset_by_id.values(), rule_set.counts[1:], strict=True)),
    )


def count_by_brute_force(baskets):
    """Return the count of every itemset that occurs, including the empty one."""
    counts = Counter()
    for basket, multiplicity in Counter(map(frozenset, baskets)).items():
        for itemset in iter_subsets(basket, 0):
            counts[itemset] += multiplicity
    return counts


def run_scenario(seed, scope, max_length=None):
    baskets = generate_correlated_baskets(seed)
    min_count = 1 + seed % 4
    min_confidence = Fraction(seed % 3, 3)
    return Scenario(
        min_count=min_count,
        min_confidence=min_confidence,
        max_length=max_length,
        scope=scope,
        true_counts=count_by_brute_force(baskets),
        actual=mine_scope(baskets, scope, min_count, min_confidence, max_length),
    )


@pytest.fixture(scope="module", params=SEEDS)
def non_redundant_scenario(request):
    return run_scenario(request.param, Scope(non_redundant=True))


@pytest.fixture(scope="module", params=SEEDS)
def target_scenario(request):
    seed = request.param
    targets = [["both"], ["a", "either"], ["c"], ["always", "e"]][seed % 4]
    max_length = [None, 4, None, 3, 1, None, 70][seed % 7]  # A cap selects the bitset kernel.
    return run_scenario(seed, Scope(targets=targets), max_length)


def compute_confidence(counts, antecedent, consequent):
    return Fraction(counts[antecedent | consequent], counts[antecedent])


def is_productive(counts, antecedent, consequent):
    confidence = compute_confidence(counts, antecedent, consequent)
    return all(
        compute_confidence(counts, subset, consequent) < confidence
        for subset in iter_subsets(antecedent, 0, len(antecedent) - 1)
    )


def is_generator(counts, itemset):
    return len(itemset) == 1 or all(counts[itemset - {item}] > counts[itemset] for item in itemset)


def list_frequent_itemsets(scenario):
    counts = scenario.true_counts
    return [itemset for itemset in counts if itemset and counts[itemset] >= scenario.min_count]


def find_closed_itemsets(scenario):
    counts = scenario.true_counts
    frequent_itemsets = list_frequent_itemsets(scenario)
    closed_itemsets = set(frequent_itemsets)
    for itemset in frequent_itemsets:
        for item in itemset:
            if counts[itemset - {item}] == counts[itemset]:
                closed_itemsets.discard(itemset - {item})
    return closed_itemsets


def find_productive_single_rules(scenario):
    """Return the productive rules with a one-item consequent that meet both thresholds."""
    counts = scenario.true_counts
    rules = set()
    for itemset in list_frequent_itemsets(scenario):
        for consequent in iter_subsets(itemset, 1, 1):
            antecedent = itemset - consequent
            if (
                antecedent
                and compute_confidence(counts, antecedent, consequent) >= scenario.min_confidence
                and is_productive(counts, antecedent, consequent)
            ):
                rules.add((antecedent, consequent))
    return rules


def test_non_redundant_rules_pair_generators_with_closed_itemsets(non_redundant_scenario):
    scenario = non_redundant_scenario
    counts = scenario.true_counts
    generators = [
        itemset for itemset in list_frequent_itemsets(scenario) if is_generator(counts, itemset)
    ]
    expected = {
        (generator, closed_itemset - generator)
        for closed_itemset in find_closed_itemsets(scenario)
        for generator in generators
        if generator < closed_itemset
        and compute_confidence(counts, generator, closed_itemset) >= scenario.min_confidence
    }
    assert set(scenario.actual.rules) == expected


def test_non_redundant_rules_have_correct_productive_flags(non_redundant_scenario):
    counts = non_redundant_scenario.true_counts
    actual = non_redundant_scenario.actual
    expected = {rule: is_productive(counts, *rule) for rule in actual.rules}
    assert actual.is_productive_by_rule == expected


def test_non_redundant_scope_lists_all_productive_single_rules(non_redundant_scenario):
    expected = find_productive_single_rules(non_redundant_scenario)
    assert set(non_redundant_scenario.actual.single_rules) == expected


def test_non_redundant_scope_stores_exact_counts(non_redundant_scenario):
    scenario = non_redundant_scenario
    assert scenario.actual.count_by_itemset.items() <= scenario.true_counts.items()


def test_non_redundant_scope_stores_parent_itemsets_of_single_rules(non_redundant_scenario):
    actual = non_redundant_scenario.actual
    parent_itemsets = {
        (antecedent - {item}) | consequent
        for antecedent, consequent in actual.single_rules
        for item in antecedent
    }
    assert parent_itemsets <= actual.count_by_itemset.keys()


def test_non_redundant_scope_supports_itemsets_longer_than_32_items():
    long_basket = [f"item {index}" for index in range(300)]
    baskets = [long_basket, long_basket, long_basket[:100], ["other"]]
    rules = mine_scope(baskets, Scope(non_redundant=True), 2).rules
    rule_sizes = Counter((len(antecedent), len(consequent)) for antecedent, consequent in rules)
    assert rule_sizes == {(1, 99): 100, (1, 299): 300}


def test_target_rules_are_productive_rules_that_predict_a_target(target_scenario):
    targets = set(target_scenario.scope.targets)
    max_length = target_scenario.max_length
    expected = {
        (antecedent, consequent)
        for antecedent, consequent in find_productive_single_rules(target_scenario)
        if consequent <= targets
        and antecedent.isdisjoint(targets)
        and (max_length is None or len(antecedent) < max_length)
    }
    assert set(target_scenario.actual.rules) == expected


def test_target_scope_stores_exact_counts(target_scenario):
    assert target_scenario.actual.count_by_itemset.items() <= target_scenario.true_counts.items()


def test_target_scope_stores_all_subsets_of_each_rule(target_scenario):
    actual = target_scenario.actual
    rule_subsets = {
        subset
        for antecedent, consequent in actual.rules
        for subset in iter_subsets(antecedent | consequent)
    }
    assert rule_subsets <= actual.count_by_itemset.keys()


@pytest.mark.parametrize("budget", [Budget(max_itemsets=40), Budget(max_rules=150)])
def test_generators_are_complete_at_min_count_raised_by_budget(budget):
    with open_basket_store(generate_correlated_baskets(5)) as store:
        miner = LocalMiner(store, None, 2)
        actual = mine_generators_with_closures(miner, 1, budget)
        expected = mine_generators_with_closures(miner, actual.min_count, Budget())
    assert actual.min_count > 1
    assert sorted(actual.counts) == sorted(expected.counts)
    assert len(actual.extras.values) == len(expected.extras.values)
