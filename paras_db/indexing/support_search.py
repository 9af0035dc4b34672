"""Keep a full index within its limits: check a requested support floor, or find the lowest one."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from paras_db.errors import LimitError
from paras_db.indexing.options import MAX_STORABLE_RULES
from paras_db.messages import Message, Option, join_messages
from paras_db.mining.budget import (
    Budget,
    OverBudgetError,
    count_possible_rules,
    find_lowest_count_within,
)
from paras_db.mining.precomputed import PrecomputedMiner
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.model.thresholds import format_threshold_exact
from paras_db.rules.enumeration import LatticeRuleSet
from paras_db.rules.lattice import build_lattice
from paras_db.rules.regions import find_regions
from paras_db.rules.rule_set import RuleSet
from paras_db.runtime.progress import ProgressCallback

MIN_AUTOMATIC_COUNT = 3
"""An itemset of fewer baskets is mostly chance, and can identify a basket."""

_SMALL_INPUT_BASKETS = 100
_MIN_ITEMSET_LIMIT = 10_000_000
_RULES_PER_ITEMSET = 10
_LOW_SUPPORT = 0.01
_MAX_BUDGET_GROWTH = 32
_MAX_STALLED_ATTEMPTS = 2
_SCOPE_HINT = Message(
    "Far fewer rules are stored by an ingest with {option.target:ITEM}, or with "
    "{option.non_redundant:True}."
)


def get_min_automatic_count(basket_count: int) -> int:
    """Return the lowest support count that an automatic floor may have."""
    return MIN_AUTOMATIC_COUNT if basket_count >= _SMALL_INPUT_BASKETS else 1


class Miner(Protocol):
    """Counts the frequent itemsets of at most `max_length` items in `basket_count` baskets."""

    @property
    def basket_count(self) -> int: ...

    @property
    def max_length(self) -> int | None: ...

    def count_frequent_items(self, min_count: int) -> int:
        """Return the number of items with count >= `min_count`."""

    def list_candidate_min_counts(self, lowest_min_count: int) -> list[int]:
        """Return descending minimum counts to try, so that a search need not load every item."""

    def mine_itemsets(
        self, min_count: int, budget: Budget, max_length: int | None = None
    ) -> ItemsetCounts:
        """Return the itemsets at the lowest minimum count >= `min_count` that is within `budget`.

        `max_length`, if set, overrides the miner's own.
        """


@dataclass(frozen=True, kw_only=True)
class SearchLimits:
    """The bounds of a support search."""

    min_confidence: float
    max_rules: int
    inherited_count: int = 1
    """A lower bound on the automatic floor, from the index that the baskets came from."""
    suggest_scopes: bool = False
    """Whether errors and notes suggest a scope as a way to store fewer rules."""

    @property
    def max_itemsets(self) -> int:
        """The maximum number of itemsets, which grows with a large `max_rules`."""
        return max(_MIN_ITEMSET_LIMIT, self.max_rules // _RULES_PER_ITEMSET)


@dataclass(frozen=True)
class SearchResult:
    """The rules with a support count >= `min_count`."""

    min_count: int
    rule_set: RuleSet


@dataclass(frozen=True)
class SupportSearch:
    """Mines all rules within `limits`."""

    miner: Miner
    limits: SearchLimits
    threads: int
    progress: ProgressCallback

    @property
    def lowest_automatic_count(self) -> int:
        """The lowest minimum count that `mine_at_lowest_count` may choose."""
        return max(get_min_automatic_count(self.miner.basket_count), self.limits.inherited_count)

    def mine_at_count(self, min_count: int) -> SearchResult:
        """Return the rules at `min_count`, or raise a LimitError that suggests feasible options."""
        limits = self.limits
        budget = Budget(limits.max_itemsets, limits.max_rules)
        itemsets = self.miner.mine_itemsets(min_count, budget)
        feasible_count = itemsets.min_count
        if feasible_count > min_count:
            del itemsets  # Lowers peak memory.
            if limits.min_confidence == 0:
                is_itemset_limit = self._try_mine_itemsets(feasible_count - 1) is None
                raise self._diagnose_limit(min_count, feasible_count, is_itemset_limit)
            # The budget counts rules of any confidence. Few enough may reach `min_confidence`.
            all_itemsets = self._try_mine_itemsets(min_count)
            if all_itemsets is None:
                raise self._diagnose_limit(min_count, feasible_count, is_itemset_limit=True)
            itemsets = all_itemsets
        result = self._derive_rules(itemsets)
        if result.rule_set.regions.rule_count <= limits.max_rules:
            return result
        feasible_count = self._find_feasible_count(result.rule_set)
        del result  # Lowers peak memory.
        search = replace(self, miner=PrecomputedMiner(itemsets, self.miner.max_length))
        raise search._diagnose_limit(min_count, feasible_count, is_itemset_limit=False)

    def mine_at_lowest_count(self) -> SearchResult:
        """Return the rules at the lowest minimum count that is within the limits."""
        for min_count in self.miner.list_candidate_min_counts(self.lowest_automatic_count):
            result = self._mine_at_or_above(min_count)
            if result.min_count > min_count:
                break
        if result.min_count > self.miner.basket_count:
            is_itemset_limit = self._try_mine_itemsets(self.miner.basket_count) is None
            raise self._diagnose_limit(
                self.lowest_automatic_count, result.min_count, is_itemset_limit
            )
        return result

    def suggest_ways_to_lower_floor(self, min_count: int) -> list[str]:
        """If `min_count` is a high floor, return notes on the options that allow a low one."""
        low_count = math.ceil(_LOW_SUPPORT * self.miner.basket_count)
        if min_count <= max(2 * low_count, MIN_AUTOMATIC_COUNT):
            return []
        notes: list[str] = []
        max_length = self._find_safe_max_length(low_count)
        if max_length > 1 and max_length != self.miner.max_length:
            notes.append(
                Message(
                    "With {max_length}, the floor can be {support} or lower.",
                    max_length=Option("max_length", max_length),
                    support=_LOW_SUPPORT,
                )
            )
        if self.limits.suggest_scopes:
            notes.append(_SCOPE_HINT)
        return notes

    def _make_limit_error(
        self, suggestion: Message | None, is_itemset_limit: bool, **suggested_values: Any
    ) -> LimitError:
        """Build the error for an exceeded limit. `suggested_values` become its fields."""
        limits = self.limits
        remedies = [suggestion] if suggestion else []
        if limits.max_rules < MAX_STORABLE_RULES and is_itemset_limit:
            remedies.append(
                Message(
                    "{option.max_rules} above {rule_count:,} raises the limit",
                    rule_count=_RULES_PER_ITEMSET * limits.max_itemsets,
                )
            )
        elif limits.max_rules < MAX_STORABLE_RULES:
            remedies.append(Message("{option.max_rules} raises the limit"))
        hint = Message(
            "{remedies}.", remedies=join_messages(remedies, "; ") or "Leave out some items"
        )
        if limits.suggest_scopes:
            hint = join_messages([hint, _SCOPE_HINT])
        return LimitError(
            "This would give more than {limit:,} {unit}, so nothing was written.",
            hint=hint,
            code="too_many_itemsets" if is_itemset_limit else "too_many_rules",
            limit=limits.max_itemsets if is_itemset_limit else limits.max_rules,
            unit="itemsets" if is_itemset_limit else "rules",
            **suggested_values,
        )

    def _format_support(self, min_count: int) -> str | None:
        """Return `min_count` as a value of `min_support`, or None if it exceeds all baskets."""
        basket_count = self.miner.basket_count
        if min_count > basket_count:
            return None
        return format_threshold_exact(min_count / basket_count, basket_count)

    def _diagnose_limit(
        self, min_count: int, feasible_count: int, is_itemset_limit: bool
    ) -> LimitError:
        """Build the error for `min_count`, with a `min_support` and a `max_length` that fit."""
        suggested_values: dict[str, str | int] = {}
        if support := self._format_support(feasible_count):
            suggested_values["min_support"] = support
        max_length = self._find_longest_feasible_length(min_count)
        # A `max_length` of 1 leaves no rules, so it is suggested only if nothing else fits.
        if max_length > 1 or (max_length == 1 and not support):
            suggested_values["max_length"] = max_length
        suggestion = None
        if suggested_values:
            options = [Option(name, value) for name, value in suggested_values.items()]
            suggestion = Message(
                "It fits with {options}", options=join_messages(options, " or with ")
            )
        return self._make_limit_error(suggestion, is_itemset_limit, **suggested_values)

    def _mine_at_or_above(self, min_count: int) -> SearchResult:
        """Return the rules at the lowest minimum count >= `min_count` that is within the limits.

        A miner's budget counts rules of any confidence. It therefore grows with each attempt,
        until the rules that reach `min_confidence` exceed `max_rules`.
        """
        limits = self.limits
        rule_budget = float(limits.max_rules)
        previous_min_count = 0
        stalled_attempts = 0
        while True:
            itemsets = self.miner.mine_itemsets(min_count, Budget(limits.max_itemsets, rule_budget))
            result = self._derive_rules(itemsets)
            rule_count = result.rule_set.regions.rule_count
            if rule_count > limits.max_rules:
                feasible_count = self._find_feasible_count(result.rule_set)
                return self._derive_rules(itemsets.filter_by_count(feasible_count))
            is_complete = itemsets.min_count == min_count
            if is_complete or limits.min_confidence == 0 or rule_budget == math.inf:
                return result
            if itemsets.min_count == previous_min_count:
                stalled_attempts += 1
                rule_budget *= _MAX_BUDGET_GROWTH
            else:
                stalled_attempts = 0
                rule_budget *= min(_MAX_BUDGET_GROWTH, 2 * limits.max_rules / max(rule_count, 1))
            previous_min_count = itemsets.min_count
            if stalled_attempts > _MAX_STALLED_ATTEMPTS or len(itemsets) > limits.max_itemsets / 4:
                rule_budget = math.inf

    def _derive_rules(self, itemsets: ItemsetCounts) -> SearchResult:
        """Return the rules of `itemsets`. They may be incomplete if they exceed `max_rules`."""
        self.progress("Finding regions", None)
        min_confidence = self.limits.min_confidence
        lattice = build_lattice(itemsets)
        regions = find_regions(lattice, min_confidence, self.limits.max_rules, self.threads)
        return SearchResult(itemsets.min_count, LatticeRuleSet(lattice, regions, min_confidence))

    def _find_feasible_count(self, rule_set: RuleSet) -> int:
        """Return the lowest minimum count that leaves at most `max_rules` of `rule_set`."""
        regions = rule_set.regions
        support_counts = rule_set.level_counts[regions.support_levels]
        rule_counts = np.diff(regions.rule_offsets)
        return find_lowest_count_within(
            support_counts[::-1], rule_counts[::-1], self.limits.max_rules
        )

    def _find_safe_max_length(self, min_count: int) -> int:
        """Return a `max_length` that fits even if all combinations of the items are frequent."""
        budget = Budget(self.limits.max_itemsets, self.limits.max_rules)
        return budget.find_safe_max_length(self.miner.count_frequent_items(min_count))

    def _find_longest_feasible_length(self, min_count: int) -> int:
        """Return the greatest `max_length` that fits at `min_count`, or 0 if none does.

        The itemset count grows so fast with the length that the shorter attempts cost little.
        """
        length = self._find_safe_max_length(min_count)
        infeasible_length = self.miner.max_length or math.inf
        while length + 1 < infeasible_length and self._is_length_feasible(min_count, length + 1):
            length += 1
        return length

    def _is_length_feasible(self, min_count: int, max_length: int) -> bool:
        max_rules = self.limits.max_rules
        rule_budget = math.inf if self.limits.min_confidence else max_rules
        itemsets = self._try_mine_itemsets(min_count, max_length, rule_budget)
        if itemsets is None:
            return False
        if count_possible_rules(itemsets) <= max_rules:
            return True
        return self._derive_rules(itemsets).rule_set.regions.rule_count <= max_rules

    def _try_mine_itemsets(
        self, min_count: int, max_length: int | None = None, rule_budget: float = math.inf
    ) -> ItemsetCounts | None:
        """Return all itemsets at `min_count`, or None past `max_itemsets` or `rule_budget`."""
        budget = Budget(self.limits.max_itemsets, rule_budget, raise_if_exceeded=True)
        try:
            return self.miner.mine_itemsets(min_count, budget, max_length)
        except OverBudgetError:
            return None
