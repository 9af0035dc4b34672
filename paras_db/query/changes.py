"""Tell a change in a rule's association from a change in the base rate of its consequent.

The confidence of a rule differs between two slices if the consequent is more frequent in one, or
if its baskets are larger. Neither changes the odds ratio of antecedent and consequent, once that is
divided by the odds ratio that the strata of the slice predict.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from paras_db.indexing.baskets.store import StoredBaskets
from paras_db.model.filters import SIDES
from paras_db.model.thresholds import DEFAULT_ALPHA
from paras_db.runtime.arrays import Floats, Int64s, compute_offsets, to_numpy
from paras_db.runtime.resources import count_usable_cores
from paras_db.stats.counting_plan import CountingPlan
from paras_db.stats.soundness import ItemsetTable
from paras_db.stats.strata import SIZE, Stratification
from paras_db.stats.stratified_baskets import StratifiedBaskets

_CELL_CORRECTION = 0.5
"""Added to each cell of a 2x2 table, so that a count of 0 has finite log odds (Haldane)."""
_MIN_ASSOCIATION_SHARE = 0.5
"""The part of the change in the log odds of the confidence that the odds ratio must account for."""


@dataclass(frozen=True)
class SliceCounts:
    """The 2x2 table of antecedent and consequent in one slice, for each of some rules.

    Attributes:
        expected_counts: The support count if the two sides were independent within strata. It is
            the largest over the stratifications.
    """

    support_counts: Int64s
    antecedent_counts: Int64s
    consequent_counts: Int64s
    basket_count: int
    expected_counts: Floats

    @classmethod
    def from_baskets(cls, rules: pa.Table, baskets: StoredBaskets, *, is_table: bool) -> Self:
        """Count `rules`, whose sides are lists of item names, in `baskets`."""
        if not len(rules):
            no_counts = np.zeros(0, np.int64)
            return cls(no_counts, no_counts, no_counts, baskets.rows.count, np.zeros(0))
        threads = count_usable_cores()
        plan, itemset_ids = _plan_counting(rules)
        stratified = StratifiedBaskets.from_batches(
            baskets.iter_baskets(with_attributes=True), plan, is_table=is_table, threads=threads
        )
        counts = stratified.count_nodes()[plan.node_by_id[itemset_ids]]
        # Where a slice has one basket size, the other may have another, so size still matters.
        strata = stratified.strata or {
            Stratification(SIZE, "size", False): np.zeros(baskets.rows.count, np.int64)
        }
        strata = {replace(key, by_size=not is_table): ids for key, ids in strata.items()}
        moments = plan.restore_order(replace(stratified, strata=strata).compute_moments(threads))
        expected_counts = np.max([values[:, 0] for values in moments.values()], axis=0)
        return cls(counts[0], counts[1], counts[2], baskets.rows.count, expected_counts)

    def compute_confidence_log_odds(self) -> Floats:
        """Return the log odds of the consequent among the baskets with the antecedent."""
        return _compute_log_odds(self.support_counts, self.antecedent_counts)

    def compute_log_odds_ratios(self, support_counts: Int64s | Floats) -> Floats:
        """Return the log odds ratio of each table, with its margins and these `support_counts`."""
        without_antecedent = _compute_log_odds(
            self.consequent_counts - support_counts, self.basket_count - self.antecedent_counts
        )
        return _compute_log_odds(support_counts, self.antecedent_counts) - without_antecedent

    def compute_variances(self) -> Floats:
        """Return the variance of each log odds ratio.

        This is Woolf's formula, with the baskets without the antecedent taken to have the rule's
        confidence. Their own counts would give a consequent that is only ever sold with the
        antecedent so large a variance that its rule could never change.
        """
        successes = self.support_counts + _CELL_CORRECTION
        failures = self.antecedent_counts - self.support_counts + _CELL_CORRECTION
        other_count = self.basket_count - self.antecedent_counts + _CELL_CORRECTION
        variances: Floats = (1 / successes + 1 / failures) * self.basket_count / other_count
        return variances


def mark_association_changes(
    rules: pa.Table,
    slices: tuple[StoredBaskets, StoredBaskets],
    levels: Floats,
    *,
    is_table: bool,
) -> NDArray[np.bool_]:
    """Return whether the association of each rule accounts for its difference in confidence.

    The log odds ratio must move the same way as the log odds of the confidence, by at least half
    as much, and significantly at `levels`. What remains of that move after the adjustment for
    strata must also be half, and significant with Bonferroni's correction over `rules`.

    Args:
        rules: Rules whose confidence differs significantly, with item names as their sides.
        slices: The baskets of the two slices.
        levels: The corrected significance level of each rule.
        is_table: Whether the baskets are the rows of a table, whose sizes mean nothing.
    """
    a, b = (SliceCounts.from_baskets(rules, baskets, is_table=is_table) for baskets in slices)
    confidence_changes = a.compute_confidence_log_odds() - b.compute_confidence_log_odds()
    observed_a, observed_b = (s.compute_log_odds_ratios(s.support_counts) for s in (a, b))
    expected_a, expected_b = (s.compute_log_odds_ratios(s.expected_counts) for s in (a, b))
    directions = np.sign(confidence_changes)
    observed_changes = directions * (observed_a - observed_b)
    adjusted_changes = observed_changes - directions * (expected_a - expected_b)
    standard_errors = np.sqrt(a.compute_variances() + b.compute_variances())
    min_changes = _MIN_ASSOCIATION_SHARE * np.abs(confidence_changes)
    bonferroni_level = np.array([DEFAULT_ALPHA / max(len(rules), 1)])
    return (
        (np.minimum(observed_changes, adjusted_changes) >= min_changes)
        & (observed_changes >= _compute_critical_values(levels) * standard_errors)
        & (adjusted_changes >= _compute_critical_values(bonferroni_level) * standard_errors)
    )


def _plan_counting(rules: pa.Table) -> tuple[CountingPlan, Int64s]:
    """Plan a test of each rule's antecedent against its consequent, each taken as a whole.

    Also returns the itemset ids, with shape (3, rule count): both sides, antecedent, consequent.
    """
    antecedents, consequents = (rules[side].combine_chunks() for side in SIDES)
    names = pa.concat_arrays([antecedents.flatten(), consequents.flatten()]).dictionary_encode()
    side_items = to_numpy(names.indices)
    side_sizes = np.array([to_numpy(side.value_lengths()) for side in (antecedents, consequents)])
    rule_indexes = np.tile(np.arange(len(rules)), 2).repeat(side_sizes.ravel())
    itemsets = ItemsetTable(
        compute_offsets(np.concatenate([[0], side_sizes.sum(axis=0), *side_sizes])),
        np.append(side_items[np.argsort(rule_indexes, kind="stable")], side_items),
        np.zeros(3 * len(rules) + 1, np.int64),
    )
    itemset_ids = np.arange(1, len(itemsets.counts)).reshape(3, -1)
    rule_ids, antecedent_ids, consequent_ids = itemset_ids
    plan = CountingPlan.from_itemset_ids(
        itemsets,
        names.dictionary,
        antecedent_ids,
        np.zeros_like(antecedent_ids),
        consequent_ids,
        rule_ids,
    )
    return plan, itemset_ids


def _compute_log_odds(successes: Int64s | Floats, trials: Int64s) -> Floats:
    """Return the corrected log odds. An expected count of `successes` may be out of range."""
    bounded = np.clip(successes, 0, trials)
    log_odds: Floats = np.log((bounded + _CELL_CORRECTION) / (trials - bounded + _CELL_CORRECTION))
    return log_odds


def _compute_critical_values(levels: Floats) -> Floats:
    """Return the value that a standard normal variable exceeds with each probability."""
    distinct_levels, indexes = np.unique(levels.clip(min=np.finfo(float).tiny), return_inverse=True)
    return np.array([-NormalDist().inv_cdf(level) for level in distinct_levels])[indexes]
