"""The mining stage: the rules at a requested support floor, or at the lowest one that fits."""

from dataclasses import dataclass, replace

from paras_db.errors import LimitError
from paras_db.indexing.options import MiningSettings, PreviousFloor
from paras_db.indexing.support_search import (
    MIN_AUTOMATIC_COUNT,
    Miner,
    SearchLimits,
    SupportSearch,
    get_min_automatic_count,
)
from paras_db.messages import Message
from paras_db.mining.budget import Budget, OverBudgetError
from paras_db.mining.local import LocalMiner
from paras_db.model.thresholds import (
    Threshold,
    compute_min_count,
    format_threshold_exact,
    parse_threshold,
)
from paras_db.rules.rule_set import RuleSet
from paras_db.runtime.progress import ProgressCallback

_DEFAULT_MAX_RULES_AT_REQUESTED_FLOOR = 100_000_000
_DEFAULT_MAX_RULES_AT_AUTOMATIC_FLOOR = 1_000_000
_DEFAULT_MAX_RULES_AT_PREVIOUS_FLOOR = 4 * _DEFAULT_MAX_RULES_AT_AUTOMATIC_FLOOR


@dataclass(frozen=True)
class MinedRules:
    """A rule set, the floors at which it is complete, and notes on how they were chosen."""

    rule_set: RuleSet
    min_support: float
    min_confidence: float
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class RuleMiner:
    """Mines the scope of `settings` within its limits.

    Attributes:
        miner: Counts the itemsets.
        local_miner: `miner`, if it has the baskets on this machine. A scope requires that.
        has_baskets: False if the input is itemset counts, for which no scope can be suggested.
    """

    miner: Miner
    local_miner: LocalMiner | None
    settings: MiningSettings
    has_baskets: bool
    threads: int
    progress: ProgressCallback

    def mine_at_requested_floors(self) -> MinedRules:
        """Mine at the floors of `settings`."""
        settings = self.settings
        min_confidence = settings.min_confidence or 0.0
        if settings.min_support is None and settings.previous_floor is not None:
            return self._mine_at_previous_floor(settings.previous_floor, min_confidence)
        return self.mine_at_floors(settings.min_support, min_confidence)

    def mine_at_floors(self, min_support: Threshold | None, min_confidence: float) -> MinedRules:
        """Mine at `min_support`, or if that is None, at the lowest support within the limits.

        Raises:
            LimitError: The rules or itemsets at these floors exceed the limits.
        """
        basket_count = self.miner.basket_count
        if min_support is None:
            search = self._create_search(min_confidence, _DEFAULT_MAX_RULES_AT_AUTOMATIC_FLOOR)
            result = search.mine_at_lowest_count()
            notes = _describe_automatic_floor(search, result.min_count)
            support = result.min_count / basket_count
            return MinedRules(result.rule_set, support, min_confidence, notes)

        search = self._create_search(min_confidence, _DEFAULT_MAX_RULES_AT_REQUESTED_FLOOR)
        support = parse_threshold(min_support, "support", basket_count)
        inherited_count = search.limits.inherited_count
        notes = []
        if compute_min_count(support, basket_count) < inherited_count:
            support = inherited_count / basket_count
            notes.append(_describe_inherited_count(inherited_count))
        result = search.mine_at_count(compute_min_count(support, basket_count))
        return MinedRules(result.rule_set, support, min_confidence, notes)

    def has_at_most_rules(self, min_support: float, max_rules: int) -> bool:
        """Return whether at most `max_rules` itemsets and rules of any confidence are frequent."""
        budget = Budget(max_rules, max_rules, raise_if_exceeded=True)
        try:
            self.miner.mine_itemsets(
                compute_min_count(min_support, self.miner.basket_count), budget
            )
        except OverBudgetError:
            return False
        return True

    def _mine_at_previous_floor(self, previous: PreviousFloor, min_confidence: float) -> MinedRules:
        """Keep an automatic floor from rising, so that the queries that it allowed still run.

        It falls only from the lower bound for automatic floors, which is a number of baskets.
        """
        previous_support = previous.min_support
        min_count = compute_min_count(previous_support, self.miner.basket_count)
        if min_count < (self.settings.inherited_count or 1):
            return self.mine_at_floors(None, min_confidence)
        automatic = None
        if compute_min_count(previous_support, previous.basket_count) <= MIN_AUTOMATIC_COUNT:
            automatic = self.mine_at_floors(None, min_confidence)
            if automatic.min_support <= previous_support:
                return automatic
        search = self._create_search(min_confidence, _DEFAULT_MAX_RULES_AT_PREVIOUS_FLOOR)
        try:
            rule_set = search.mine_at_count(min_count).rule_set
        except LimitError:
            automatic = automatic or self.mine_at_floors(None, min_confidence)
            note = Message(
                "Raised the support floor from {previous_support:.3g}, which now gives more than "
                "{max_rules:,} rules.",
                previous_support=previous_support,
                max_rules=search.limits.max_rules,
            )
            return replace(automatic, notes=[note, *automatic.notes])
        return MinedRules(rule_set, previous_support, min_confidence, [])

    def _create_search(self, min_confidence: float, default_max_rules: int) -> SupportSearch:
        scope = self.settings.scope
        limits = SearchLimits(
            min_confidence=min_confidence,
            max_rules=self.settings.max_rules or default_max_rules,
            inherited_count=self.settings.inherited_count or 1,
            suggest_scopes=self.has_baskets and not scope.is_scoped,
        )
        if not scope.is_scoped:
            return SupportSearch(self.miner, limits, self.threads, self.progress)

        from paras_db.indexing.scoped_support_search import ScopedSupportSearch

        assert self.local_miner is not None
        return ScopedSupportSearch(self.local_miner, limits, self.threads, self.progress, scope)


def _describe_inherited_count(min_count: int) -> Message:
    return Message(
        "Raised the support floor to {min_count:,} baskets, as a lower one can expose single "
        "baskets. {option.min_support} goes lower.",
        min_count=min_count,
    )


def _describe_automatic_floor(search: SupportSearch, min_count: int) -> list[str]:
    """Return notes that say which bound stopped `search` at `min_count`."""
    basket_count = search.miner.basket_count
    support = format_threshold_exact(min_count / basket_count, basket_count)
    if min_count == 1:
        return [f"Chose the support floor {support}: everything that occurs is in the index."]
    if min_count == search.limits.inherited_count > get_min_automatic_count(basket_count):
        return [_describe_inherited_count(min_count)]
    if min_count == search.lowest_automatic_count:
        return [
            Message(
                "Chose the support floor {support}, as rarer patterns are mostly chance. "
                "{option.min_support} goes lower.",
                support=support,
            )
        ]
    return [
        Message(
            "Chose the support floor {support}, the lowest that stays within {max_rules:,} rules. "
            "To go lower, raise {option.max_rules} or {option.min_confidence}, or give "
            "{option.min_support}.",
            support=support,
            max_rules=search.limits.max_rules,
        ),
        *search.suggest_ways_to_lower_floor(min_count),
    ]
