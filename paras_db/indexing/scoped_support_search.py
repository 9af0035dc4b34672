"""Keep the index of a scope within its limits, which apply to the stored rules and itemsets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from paras_db.errors import LimitError
from paras_db.indexing.support_search import SearchResult, SupportSearch
from paras_db.messages import Message
from paras_db.mining.budget import Budget, find_lowest_count_within
from paras_db.mining.local import LocalMiner
from paras_db.mining.scoped import (
    encode_items_for_targets,
    mine_generators_with_closures,
    mine_target_antecedents,
    uses_item_bitsets,
)
from paras_db.model.scope import Scope
from paras_db.rules.materialized import ScopeLimitError
from paras_db.rules.non_redundant import (
    MAX_MEAN_ITEMSET_SIZE,
    GeneratorClosurePairs,
    build_non_redundant_rules,
    find_generator_closure_pairs,
)
from paras_db.rules.rule_set import RuleSet
from paras_db.rules.target_rules import (
    TargetAntecedents,
    build_target_rules,
    select_target_antecedents,
)
from paras_db.runtime.arrays import Int64s

_BUDGET_GROWTH = 4
_MIN_ITEMSET_BUDGET = 1000


@dataclass(frozen=True)
class _SearchAttempt:
    """The result of mining with one itemset budget, before the rules are built."""

    min_count: int
    """The lowest minimum count that the attempt reached."""
    is_rule_limit: bool
    """Whether `max_rules`, and not the itemset budget, raised `min_count`."""
    build_rule_set: Callable[[], RuleSet]
    """Builds the rules at `min_count`. It may raise ScopeLimitError."""


@dataclass(frozen=True)
class ScopedSupportSearch(SupportSearch):
    """Mines the rules of `scope` within `limits`."""

    miner: LocalMiner
    scope: Scope

    def mine_at_count(self, min_count: int) -> SearchResult:
        """Return the rules at `min_count`, or raise a LimitError with a feasible `min_support`."""
        attempt = self._mine_scope(min_count, self.limits.max_itemsets, is_requested=True)
        if attempt.min_count > min_count:
            raise self._make_scope_limit_error(attempt.min_count, attempt.is_rule_limit)
        try:
            return SearchResult(min_count, attempt.build_rule_set())
        except ScopeLimitError as error:
            raise self._make_scope_limit_error(
                error.feasible_min_count, error.is_rule_limit
            ) from None

    def mine_at_lowest_count(self) -> SearchResult:
        """Return the rules at the lowest minimum count that is within the limits.

        The itemset budget grows with each attempt, until the rules reach `max_rules`.
        """
        max_itemsets = self.limits.max_itemsets
        min_counts = self.miner.list_candidate_min_counts(self.lowest_automatic_count)
        itemset_budget = self.limits.max_rules // _BUDGET_GROWTH + _MIN_ITEMSET_BUDGET
        if self.scope.targets and uses_item_bitsets(self.miner, min_counts[-1]):
            # Bitsets of all items are small, and the length cap bounds the itemsets.
            min_counts, itemset_budget = min_counts[-1:], _BUDGET_GROWTH * itemset_budget
        itemset_budget = min(itemset_budget, max_itemsets)
        while True:
            attempt = self._mine_scope(min_counts[0], itemset_budget)
            is_complete = attempt.min_count == min_counts[0]
            if is_complete and len(min_counts) > 1:
                del min_counts[0]
            elif is_complete or attempt.is_rule_limit or itemset_budget == max_itemsets:
                break
            else:
                itemset_budget = min(_BUDGET_GROWTH * itemset_budget, max_itemsets)
        while attempt.min_count <= self.miner.basket_count:
            try:
                return SearchResult(attempt.min_count, attempt.build_rule_set())
            except ScopeLimitError as error:
                attempt = self._mine_scope(error.feasible_min_count, itemset_budget)
        raise self._make_scope_limit_error(attempt.min_count, attempt.is_rule_limit)

    def suggest_ways_to_lower_floor(self, min_count: int) -> list[str]:
        """Return no notes: the bounds for `max_length` hold only for a full index."""
        return []

    def _mine_scope(
        self, min_count: int, itemset_budget: int, is_requested: bool = False
    ) -> _SearchAttempt:
        """Mine from `min_count` up. With `is_requested`, a higher count may raise LimitError."""
        if self.scope.targets:
            return self._mine_target_rules(min_count, itemset_budget)
        return self._mine_non_redundant_rules(min_count, itemset_budget, is_requested)

    def _mine_non_redundant_rules(
        self, min_count: int, itemset_budget: int, is_requested: bool
    ) -> _SearchAttempt:
        budget = Budget(itemset_budget, MAX_MEAN_ITEMSET_SIZE * itemset_budget)
        generators = mine_generators_with_closures(self.miner, min_count, budget)
        if is_requested and generators.min_count > min_count:
            # Counting the rules of these generators would take far longer than mining them.
            raise self._make_scope_limit_error(generators.min_count, is_rule_limit=False)
        find_pairs = partial(
            find_generator_closure_pairs,
            min_confidence=self.limits.min_confidence,
            max_rules=self.limits.max_rules,
            threads=self.threads,
            report_progress=partial(self.progress, "Finding rules"),
        )
        pairs: GeneratorClosurePairs | None = None
        try:
            pairs = find_pairs(generators)
        except ScopeLimitError as error:
            generators = generators.filter_by_count(error.feasible_min_count)

        def build_rule_set() -> RuleSet:
            return build_non_redundant_rules(
                pairs or find_pairs(generators), self.limits.max_itemsets, self.threads
            )

        return _SearchAttempt(generators.min_count, pairs is None, build_rule_set)

    def _mine_target_rules(self, min_count: int, itemset_budget: int) -> _SearchAttempt:
        """Mine each target, from the most frequent, and raise `min_count` as limits are reached."""
        miner, limits = self.miner, self.limits
        items = encode_items_for_targets(miner, min_count)
        names, item_counts = items.names, items.counts
        targets = set(self.scope.targets)
        target_ranks = np.flatnonzero([name in targets for name in names.to_pylist()])
        antecedents_by_target: list[TargetAntecedents] = []
        is_rule_limit = False
        max_truncated_count = 0
        for rank in target_ranks[::-1].tolist():
            if item_counts[rank] < min_count:
                break
            candidates = mine_target_antecedents(
                miner, items, rank, target_ranks, min_count, Budget(itemset_budget)
            )
            if candidates.min_count > min_count:
                min_count, is_rule_limit = candidates.min_count, False
            if miner.max_length:
                truncated_counts = candidates.counts[candidates.sizes == miner.max_length - 1]
                max_truncated_count = max(max_truncated_count, int(truncated_counts.max(initial=0)))
            antecedents_by_target.append(
                select_target_antecedents(
                    candidates, rank, item_counts[rank], limits.min_confidence
                )
            )

            rule_counts = [part.positive_counts[part.is_rule] for part in antecedents_by_target]
            feasible_count = _find_feasible_count(rule_counts, limits.max_rules)
            if feasible_count > min_count:
                min_count, is_rule_limit = feasible_count, True
            # Each antecedent is stored twice: with the target and without it.
            itemset_counts = [part.max_rule_counts for part in antecedents_by_target]
            feasible_count = _find_feasible_count(itemset_counts, limits.max_itemsets // 2)
            if feasible_count > min_count:
                min_count, is_rule_limit = feasible_count, False

        def build_rule_set() -> RuleSet:
            rule_set = build_target_rules(
                miner.basket_count, names, item_counts, antecedents_by_target, min_count
            )
            if max_truncated_count < min_count:
                return rule_set
            return replace(rule_set, max_truncated_count=max_truncated_count)

        return _SearchAttempt(min_count, is_rule_limit, build_rule_set)

    def _make_scope_limit_error(self, feasible_count: int, is_rule_limit: bool) -> LimitError:
        support = self._format_support(feasible_count)
        if support is None:
            return self._make_limit_error(None, not is_rule_limit)
        suggestion = Message("Raise {option.min_support} to {support} or more", support=support)
        return self._make_limit_error(suggestion, not is_rule_limit, min_support=support)


def _find_feasible_count(count_arrays: list[Int64s], limit: int) -> int:
    """Return the lowest minimum count that at most `limit` values of `count_arrays` reach."""
    counts, frequencies = np.unique(np.concatenate(count_arrays), return_counts=True)
    return find_lowest_count_within(counts, frequencies, limit)
