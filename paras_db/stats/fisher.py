"""Fisher's exact test for two proportions, two-sided and one-sided."""

import math

import numpy as np

from paras_db.runtime.arrays import Floats, Int64s
from paras_db.runtime.jit import compile_helper, compile_kernel

_TIE_TOLERANCE = 1 + 1e-7
"""Makes a table that is exactly as likely as the observed one count as extreme despite rounding."""

_NEGLIGIBLE_RATIO = 1e-20
"""Summation stops at tables whose probability is below this fraction of the observed table's."""


@compile_kernel
def compute_two_sided_p_values(
    successes: Int64s, trials: Int64s, other_successes: Int64s, other_trials: Int64s
) -> Floats:
    """Return the two-sided p-value of Fisher's exact test for each pair of proportions.

    Row i compares `successes[i] / trials[i]` with `other_successes[i] / other_trials[i]`. The
    p-value is the total probability of the 2x2 tables that have the same margins as the observed
    table and are no more likely.
    """
    p_values = np.empty(len(successes))
    for row in range(len(successes)):
        # With sample sizes a and b and k successes in total, the first sample's successes x are
        # hypergeometric, and P(x + 1) / P(x) = (a - x) / (x + 1) * (k - x) / (b - k + x + 1).
        a = trials[row]
        b = other_trials[row]
        k = successes[row] + other_successes[row]
        min_x = max(0, k - b)
        max_x = min(a, k)
        mode = min(max((k + 1) * (a + 1) // (a + b + 2), min_x), max_x)

        # A weight is a probability divided by the mode's, which avoids factorials and overflow.
        observed_weight = 1.0
        for x in range(min(mode, successes[row]), max(mode, successes[row])):
            ratio = (a - x) / (x + 1) * ((k - x) / (b - k + x + 1))
            observed_weight *= ratio if x >= mode else 1 / ratio
            if observed_weight == 0:
                break
        max_extreme_weight = observed_weight * _TIE_TOLERANCE

        # Sum the weights from the mode outward, in both directions.
        total_weight = 1.0
        extreme_weight = 1.0 if max_extreme_weight >= 1 else 0.0
        for step in (1, -1):
            x = mode
            weight = 1.0
            while min_x <= x + step <= max_x and weight > observed_weight * _NEGLIGIBLE_RATIO:
                lower_x = min(x, x + step)
                ratio = (a - lower_x) / (lower_x + 1) * ((k - lower_x) / (b - k + lower_x + 1))
                weight *= math.pow(ratio, step)
                total_weight += weight
                if weight <= max_extreme_weight:
                    extreme_weight += weight
                x += step
        p_values[row] = min(1.0, extreme_weight / total_weight)
    return p_values


@compile_kernel
def compute_upper_tail_p_values(x: Int64s, a: Int64s, b: Int64s, n: Int64s) -> Floats:
    """Return the one-sided p-value of each table, whichever side of its mean x is on."""
    p_values = np.ones(len(x))
    for row in range(len(x)):
        if x[row] <= max(a[row] + b[row] - n[row], 0):
            continue
        if x[row] >= a[row] * (b[row] / n[row]):
            p_values[row] = compute_upper_tail(x[row], a[row], b[row], n[row])
        else:  # Fewer than x of a with that side means more than a - x without it.
            complement = compute_upper_tail(a[row] - x[row] + 1, a[row], n[row] - b[row], n[row])
            p_values[row] = 1 - complement
    return p_values


@compile_helper
def compute_upper_tail(x: int, a: int, b: int, n: int) -> float:
    """Return the one-sided p-value of x baskets with both sides, where x is at least a b / n.

    Of n baskets, a contain one side and b the other. Log-factorials of large counts would cancel
    most of each other's digits, so the first term is built from small parts, as in Loader's method.
    """
    log_term = -_compute_stirling_remainder(n)
    for row_total, column_total, cell in (
        (a, b, x),
        (b, n - a, b - x),
        (n - b, a, a - x),
        (n - a, n - b, n - a - b + x),
    ):
        log_term += _compute_stirling_remainder(row_total) - _compute_stirling_remainder(cell)
        log_term -= _compute_deviance(cell, row_total * (column_total / n))
    term, total = 1.0, 1.0
    for k in range(x, min(a, b)):
        term *= (a - k) / (k + 1) * ((b - k) / (n - a - b + k + 1))
        total += term
        if term < 1e-17 * total:
            break
    return min(1.0, math.exp(log_term) * total)


@compile_helper
def can_reach_level(x: int, a: int, b: int, n: int, log_correction: float) -> bool:
    """Return False if `compute_upper_tail` is surely above exp(-log_correction).

    The p-value is at least exp(-chi^2) / (a + 1), which is much faster to compute.
    """
    excess = x - a * (b / n)
    chi_squared = excess * excess * (n / a) * (n / b) * (n / (n - a)) / (n - b)
    return chi_squared + math.log(a + 1.0) >= log_correction


@compile_helper
def _compute_stirling_remainder(count: int) -> float:
    """Return ln(count!) - (count ln count - count)."""
    n = float(count)
    if n < 500:
        return math.lgamma(n + 1) - n * math.log(max(n, 1.0)) + n
    return math.log(2 * math.pi * n) / 2 + 1 / (12 * n) - 1 / (360 * n * n * n)


@compile_helper
def _compute_deviance(observed: int, expected: float) -> float:
    """Return observed ln(observed / expected) - (observed - expected)."""
    if observed == 0:
        return expected
    difference = observed - expected
    return observed * math.log1p(difference / expected) - difference
