"""A naive implementation of the stratified tests, straight from their formulas."""

import math
from collections import Counter, defaultdict

from scipy.stats import hypergeom, norm


def get_size_class(size):
    if size <= 8:
        return size
    return 8 + next(step for step in range(1, 100) if size * 4**step <= 8 * 5**step)


def group_by_stratum(baskets, values, by_size):
    """Return the baskets of each stratum. `values` is None for the strata of size alone."""
    classes = [get_size_class(len(basket)) if by_size else 0 for basket in baskets]
    cells = list(zip(classes, values or [None] * len(baskets), strict=True))
    cell_sizes = Counter(cells)
    strata = defaultdict(list)
    for basket, cell in zip(baskets, cells, strict=True):
        strata[cell if cell_sizes[cell] >= 10 else cell[:1]].append(basket)
    return list(strata.values())


def compute_moments(strata, parent, item, consequent, by_size):
    """Return the expected count and the variance of parent + item => consequent."""
    expected = variance = 0.0
    for stratum in strata:
        baskets = [basket for basket in stratum if parent <= basket]
        if not baskets:
            continue
        n = len(baskets)
        p = sum(item in basket for basket in baskets) / n
        q = sum(consequent <= basket for basket in baskets) / n
        v = p * (1 - p) * q * (1 - q)
        counts = Counter(name for basket in stratum for name in basket).values()
        pair_count = max(len(stratum) * (len(stratum) - 1), 1)
        d = sum(counts) / len(stratum) - sum(c * (c - 1) for c in counts) / pair_count
        expected += n * (p * q - (v / max(d - len(parent), 1) if by_size else 0))
        variance += v * n * n / max(n - 1, 1)
    return expected, variance


def compute_z(observed, expected, variance):
    if expected <= 0:
        return 0.0
    log_term = observed * math.log(observed / expected) if observed else 0
    deviance = max(2 * (log_term - observed + expected), 0)
    magnitude = math.sqrt(deviance * expected / max(variance, expected / 4))
    return math.copysign(magnitude, observed - expected)


def run_rule_tests(baskets, antecedent, consequent, attributes=(), is_table=False):
    """Return (expected count, p-value) without strata, then by size, then by each attribute.

    `baskets` are sets, and each of `attributes` has a value for each basket.
    """
    antecedent, consequent = set(antecedent), set(consequent)
    by_size = not is_table and len(set(map(len, baskets))) > 1
    all_values = [None, *attributes] if by_size else attributes
    stratifications = [group_by_stratum(baskets, values, by_size) for values in all_values]

    def count_baskets(items):
        return sum(items <= basket for basket in baskets)

    x, a = count_baskets(antecedent | consequent), count_baskets(antecedent)
    rows = []
    for item in antecedent:
        parent = antecedent - {item}
        b, n = count_baskets(parent | consequent), count_baskets(parent)
        row = [(a * b / max(n, 1), hypergeom.sf(x - 1, n, b, a) if x else 1)]
        for strata in stratifications:
            expected, variance = compute_moments(strata, parent, item, consequent, by_size)
            row.append((expected, norm.sf(compute_z(x, expected, variance)) if x else 1))
        rows.append(row)
    return [tuple(map(max, zip(*column, strict=True))) for column in zip(*rows, strict=True)]


def compute_sound_bound(rule_size, item_count, alpha=0.05):
    return alpha / (2 ** (rule_size - 1) * rule_size * math.comb(item_count, rule_size))
