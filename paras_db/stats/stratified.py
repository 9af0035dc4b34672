"""The Cochran-Mantel-Haenszel test of a rule against a parent, within strata of baskets.

The rule is P + {j} => {b}, and its parent is P => {b}. Let a stratum have n baskets that contain
P, among which j and b have the shares p and q, and let v = p (1 - p) q (1 - q). Then

    expected count = sum over the strata of n (p q - v / max(d - |P|, 1))
    variance       = sum over the strata of v n^2 / max(n - 1, 1)

The term in d is Hajek's approximation for samples of a fixed size: once a small basket has one
item, it has less capacity for another. It applies only where the strata are size classes. d is the
stratum's mean basket size, less the mean number of items that two of its baskets share.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from paras_db.runtime.arrays import Floats, Int64s, compute_offsets
from paras_db.runtime.jit import compile_helper, compile_kernel
from paras_db.runtime.parallel import map_in_order
from paras_db.stats.stratum_counts import CodedBaskets, CountingTree, StratumCounts, count_stratum

_MAX_TASKS = 16
"""Independent of the number of threads, so that sums are rounded the same on every machine."""
_MIN_TASK_BASKETS = 8192


class ParentTests(NamedTuple):
    """Tests of rules against parents, as nodes of a `CountingTree`, sorted by antecedent node.

    Attributes:
        first_tests: Node `n` is the antecedent of the tests `first_tests[n]:first_tests[n + 1]`.
        parent_nodes: The node of P, for each test.
        parent_rule_nodes: The node of P + {b}.
        parent_sizes: The number of items in P.
    """

    first_tests: Int64s
    parent_nodes: Int64s
    parent_rule_nodes: Int64s
    parent_sizes: Int64s


def compute_moments(
    baskets: CodedBaskets,
    item_count: int,
    stratum_ids: Int64s,
    by_size: bool,
    tree: CountingTree,
    tests: ParentTests,
    threads: int,
) -> Floats:
    """Return the expected count and the variance of each test, with shape (test count, 2)."""

    def add_moments(counts: StratumCounts, free_item_count: float, moments: Floats) -> None:
        present_nodes = counts.present_nodes[: counts.lengths[0]]
        add_stratum_moments(counts.node_counts, present_nodes, free_item_count, tests, moments)

    test_count = len(tests.parent_nodes)
    return sum_over_strata(
        add_moments, test_count, baskets, item_count, stratum_ids, by_size, tree, threads
    )


def sum_over_strata(
    add_moments: Callable[[StratumCounts, float, Floats], None],
    test_count: int,
    baskets: CodedBaskets,
    item_count: int,
    stratum_ids: Int64s,
    by_size: bool,
    tree: CountingTree,
    threads: int,
) -> Floats:
    """Count the items and the nodes of `tree` in each stratum, and return the summed moments.

    `add_moments` receives a stratum's counts, its d, which is infinite unless `by_size`, and the
    array of shape (`test_count`, 2) to add to.
    """
    member_offsets = compute_offsets(np.bincount(stratum_ids))
    members = group_baskets(stratum_ids, member_offsets)

    def sum_task_moments(strata: tuple[int, int]) -> Floats:
        moments = np.zeros((test_count, 2))
        counts = StratumCounts.allocate_for(tree, item_count)
        for start, end in pairwise(member_offsets[strata[0] : strata[1] + 1].tolist()):
            count_stratum(baskets, members[start:end], tree, counts)
            free_item_count = math.inf
            if by_size:
                item_counts = counts.item_counts[counts.present_items[: counts.lengths[1]]]
                shared_pair_count = (item_counts * (item_counts - 1.0)).sum()
                free_item_count = compute_free_item_count(
                    end - start, int(item_counts.sum()), float(shared_pair_count)
                )
            add_moments(counts, free_item_count, moments)
        return moments

    task_count = min(_MAX_TASKS, len(members) // _MIN_TASK_BASKETS + 1)
    task_bounds = np.searchsorted(member_offsets, np.linspace(0, len(members), task_count + 1))
    tasks = pairwise(sorted(set(task_bounds.tolist())))
    return sum(map_in_order(sum_task_moments, tasks, threads), np.zeros((1, 2)))


def compute_free_item_count(basket_count: int, entry_count: int, shared_pair_count: float) -> float:
    """Return d for a stratum.

    Args:
        basket_count: The number of baskets in the stratum.
        entry_count: The sum of their sizes.
        shared_pair_count: The sum over all items of c (c - 1), where c is the item's count there.
    """
    basket_pair_count = max(basket_count * (basket_count - 1.0), 1.0)
    return entry_count / basket_count - shared_pair_count / basket_pair_count


@compile_kernel
def add_stratum_moments(
    node_counts: Int64s,
    present_nodes: Int64s,
    free_item_count: float,
    tests: ParentTests,
    moments: Floats,
) -> None:
    """Add one stratum's terms to `moments`. An infinite `free_item_count` drops Hajek's term."""
    first_tests, parent_nodes, parent_rule_nodes, parent_sizes = tests
    for node in present_nodes:
        for test in range(first_tests[node], first_tests[node + 1]):
            n = float(node_counts[parent_nodes[test]])
            p, q = node_counts[node] / n, node_counts[parent_rule_nodes[test]] / n
            v = p * (1 - p) * q * (1 - q)
            moments[test, 0] += n * (p * q - v / max(free_item_count - parent_sizes[test], 1.0))
            moments[test, 1] += v * n * n / max(n - 1, 1.0)


@compile_kernel
def compute_stratified_p_values(observed_counts: Int64s, moments: Floats) -> Floats:
    """Return the upper-tail p-value of each observed count, given its row of `moments`."""
    p_values = np.ones(len(observed_counts))
    for test in range(len(observed_counts)):
        observed, expected, variance = observed_counts[test], moments[test, 0], moments[test, 1]
        if observed > 0 and expected > 0:
            z = compute_deviance_statistic(observed, expected, variance)
            p_values[test] = math.erfc(z / math.sqrt(2)) / 2
    return p_values


@compile_helper
def compute_deviance_statistic(observed: int, expected: float, variance: float) -> float:
    """Return the signed root of the Poisson deviance, scaled by `variance`, for `expected` > 0.

    Unlike (observed - expected) / sqrt(variance), it stays close to normal far into the tail.
    """
    deviance = 2 * (observed * math.log(max(observed, 1) / expected) - observed + expected)
    z = math.sqrt(max(deviance, 0.0) * expected / max(variance, expected / 4))
    return math.copysign(z, observed - expected)


@compile_kernel
def group_baskets(group_ids: Int64s, member_offsets: Int64s) -> Int64s:
    """Return the basket indexes ordered by `group_ids`, with a counting sort."""
    members, next_slots = np.empty(len(group_ids), np.int64), member_offsets.copy()
    for basket in range(len(group_ids)):
        members[next_slots[group_ids[basket]]] = basket
        next_slots[group_ids[basket]] += 1
    return members
