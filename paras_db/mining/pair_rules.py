"""Select each item's best rules to one other item, from the pair counts of all baskets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from paras_db.mining.pair_counts import BasketMatrix, PairCounts, map_pair_counts
from paras_db.model.recommendation_constants import (
    COMBINED_RULES_PER_ITEM,
    PRIOR_BASKETS,
    SCORE_SCALE,
)
from paras_db.runtime.arrays import Bools, Floats, Int32s, Int64s, concatenate_fields
from paras_db.runtime.jit import compile_kernel
from paras_db.runtime.top_rows import sort_top_rows

RuleMask = Callable[[Int32s, Int32s, Int64s], Bools]
"""Returns which rules pass a filter, given their antecedents, consequents and counts."""
_SORT_BY_SCORE, _SORT_BY_COUNT, _SORT_BY_LIFT = range(3)
_SORT_MODES = {
    "score": _SORT_BY_SCORE,
    "confidence": _SORT_BY_COUNT,  # For one antecedent, both rise with the count.
    "confidence_low": _SORT_BY_COUNT,
    "lift": _SORT_BY_LIFT,
}


@dataclass(frozen=True)
class PairRules:
    """Rules from one item to another, by antecedent and then the best first."""

    antecedents: Int32s
    consequents: Int32s
    counts: Int64s
    scores: Int32s
    """The size-weighted confidence, in units of 1 / `SCORE_SCALE`."""
    is_combined: Bools
    """Whether the rule's rank before filters is at most `COMBINED_RULES_PER_ITEM`."""

    @classmethod
    def concatenate(cls, blocks: Iterable[Self]) -> Self:
        """Return the rules of one or more `blocks`."""
        return cls(*concatenate_fields(list(blocks)))


@dataclass(frozen=True)
class PairRuleCounter:
    """Counts the pair rules of `matrix`.

    Attributes:
        matrix: The baskets.
        min_count: The minimum number of baskets that contain both items.
        threads: The number of worker threads.
        sort: The ranking. Ties go to the higher lift, the higher count and the lower item number.
        requires_positive_lift: Whether to drop the rules with a lift of 1 or less before ranking.
    """

    matrix: BasketMatrix
    min_count: int
    threads: int
    sort: str = "score"
    requires_positive_lift: bool = True

    def count_rules(
        self, rules_per_item: int, antecedents: Int32s | None = None, mask: RuleMask | None = None
    ) -> PairRules:
        """Return the best `rules_per_item` that pass `mask`, for `antecedents` or for all items."""
        if antecedents is None:
            antecedents = np.arange(len(self.matrix.item_counts), dtype=np.int32)
        antecedents = antecedents[self.matrix.item_counts[antecedents] >= self.min_count]
        prior_weight = PRIOR_BASKETS * self.matrix.mean_weight

        def select_rules(pairs: PairCounts) -> PairRules:
            if mask is None:
                is_eligible = np.ones(len(pairs.counts), np.bool_)
            else:
                pair_antecedents = pairs.antecedents.repeat(np.diff(pairs.offsets))
                is_eligible = mask(pair_antecedents, pairs.consequents, pairs.counts)
            indexes, rule_counts, scores, is_combined = _select_top_pairs(
                pairs.offsets,
                pairs.consequents,
                pairs.counts,
                pairs.weights,
                is_eligible,
                pairs.antecedents,
                pairs.antecedent_weights.astype(np.float64) + prior_weight,
                self.matrix.item_counts,
                self.matrix.basket_count,
                self.requires_positive_lift,
                _SORT_MODES[self.sort],
                rules_per_item,
            )
            return PairRules(
                pairs.antecedents.repeat(rule_counts),
                pairs.consequents[indexes],
                pairs.counts[indexes],
                scores.copy(),  # A slice would keep the whole buffer of the block alive.
                is_combined.copy(),
            )

        return PairRules.concatenate(
            map_pair_counts(select_rules, self.matrix, antecedents, self.min_count, self.threads)
        )


@compile_kernel
def _select_top_pairs(
    offsets: Int64s,
    consequents: Int32s,
    counts: Int64s,
    weights: Int64s,
    is_eligible: Bools,
    antecedents: Int32s,
    denominators: Floats,
    item_counts: Int64s,
    basket_count: int,
    requires_positive_lift: bool,
    sort_mode: int,
    limit: int,
) -> tuple[Int64s, Int64s, Int32s, Bools]:
    """Select the best `limit` eligible pairs of each antecedent of a `PairCounts`.

    Returns their indexes, their number for each antecedent, and two fields of `PairRules`.
    """
    indexes = np.empty(len(counts), np.int64)
    rule_counts = np.zeros(len(antecedents), np.int64)
    scores = np.empty(len(counts), np.int32)
    is_combined = np.empty(len(counts), np.bool_)
    keys = np.empty((len(item_counts), 5), np.float64)  # Four sort keys, and then the score.
    all_rows = np.empty(len(item_counts), np.int64)
    eligible_rows = np.empty(len(item_counts), np.int64)
    is_row_combined = np.empty(len(item_counts), np.bool_)
    total_count = 0
    for index in range(len(antecedents)):
        start, a = offsets[index], item_counts[antecedents[index]]
        row_count = eligible_count = start - start
        for row in range(offsets[index + 1] - start):
            x, b = counts[start + row], item_counts[consequents[start + row]]
            if requires_positive_lift and x * basket_count <= a * b:
                continue
            score = np.floor(weights[start + row] / denominators[index] * SCORE_SCALE + 0.5)
            lift = float(x) * basket_count / (float(a) * b)
            if sort_mode == _SORT_BY_SCORE:
                keys[row, 0] = score
            else:
                keys[row, 0] = x if sort_mode == _SORT_BY_COUNT else lift
            keys[row, 1] = lift
            keys[row, 2] = x
            keys[row, 3] = -consequents[start + row]
            keys[row, 4] = score
            is_row_combined[row] = False
            all_rows[row_count] = row
            row_count += 1
            if is_eligible[start + row]:
                eligible_rows[eligible_count] = row
                eligible_count += 1

        rule_counts[index] = sort_top_rows(keys, eligible_rows, eligible_count, limit)
        combined_count = min(row_count, COMBINED_RULES_PER_ITEM) * (sort_mode == _SORT_BY_SCORE)
        combined_rows = eligible_rows
        if combined_count and (eligible_count < row_count or limit < combined_count):
            sort_top_rows(keys, all_rows, row_count, combined_count)
            combined_rows = all_rows
        for rank in range(combined_count):
            is_row_combined[combined_rows[rank]] = True
        for rank in range(rule_counts[index]):
            row = eligible_rows[rank]
            indexes[total_count] = start + row
            scores[total_count] = keys[row, 4]
            is_combined[total_count] = is_row_combined[row]
            total_count += 1
    return indexes[:total_count], rule_counts, scores[:total_count], is_combined[:total_count]
