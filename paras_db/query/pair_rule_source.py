"""The pair rules of kept baskets that pass a query's filters: the stored ones, or a recount."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from paras_db.mining.pair_counts import BasketMatrix
from paras_db.mining.pair_rules import PairRuleCounter, PairRules
from paras_db.model.recommendation_constants import (
    COMBINED_RULES_PER_ITEM,
    SCORE_SCALE,
    STORED_RULES_PER_ITEM,
)
from paras_db.model.thresholds import compute_min_count
from paras_db.query.candidate_rules import Antecedents, CandidateRules
from paras_db.query.recommendable_items import ItemMasks
from paras_db.runtime.arrays import Bools, Floats, Int32s, Int64s, to_numpy
from paras_db.runtime.resources import count_usable_cores
from paras_db.storage.pair_rules import PAIR_RULES_TABLE, compute_min_pair_count
from paras_db.storage.session import Session


class TruncatedRules(NamedTuple):
    """The first pair rules of each item, and `RuleArrays.missing_scores` for the others."""

    rules: CandidateRules
    missing_scores: Floats


class PairRuleSource:
    """Loads or counts the pair rules for one set of options.

    Args:
        session: An index that keeps its baskets.
        antecedents: Its items, as antecedents.
        masks: The item filters.
        macro_options: The thresholds `s`, `c` and `min_lift`, if they are set.
        measure: The ranking.
        get_matrix: Returns the baskets, by item id.
    """

    def __init__(
        self,
        session: Session,
        antecedents: Antecedents,
        masks: ItemMasks,
        macro_options: Mapping[str, Any],
        measure: str,
        get_matrix: Callable[[], BasketMatrix],
    ) -> None:
        self._session = session
        self._antecedents = antecedents
        self._masks = masks
        self._measure = measure
        self._get_matrix = get_matrix
        self._min_count = compute_min_count(macro_options.get("s") or 0, session.info.baskets)
        self._min_confidence: float = macro_options.get("c") or 0
        self._min_lift: float | None = macro_options.get("min_lift")
        self._requires_positive_lift = self._min_lift is None or self._min_lift > 1

    @property
    def can_use_stored_rules(self) -> bool:
        """Whether the stored rules are the first of this ranking, before its filters."""
        return self._measure == "score" and self._requires_positive_lift

    def fetch_stored_rules(self) -> TruncatedRules:
        """Return the rows of `pair_rules` that pass the filters."""
        self._session.install_macros("FROM _paras_store.list_stored_pair_rules()")
        table = self._session.fetch_table(f"FROM {PAIR_RULES_TABLE}")  # In the order of insertion.
        stored = PairRules(
            to_numpy(table["antecedent_item_id"]),
            to_numpy(table["consequent_item_id"]),
            to_numpy(table["support_count"]),
            to_numpy(table["scaled_score"]),
            to_numpy(table["pair_rank"]) <= COMBINED_RULES_PER_ITEM,
        )
        rules, missing_scores = self._convert_rules(stored, STORED_RULES_PER_ITEM)
        missing_scores[~self._masks.antecedents] = -np.inf
        is_passing = self._match_rules(rules.antecedents, rules.consequents, rules.counts)
        return TruncatedRules(rules.select_rows(is_passing), missing_scores)

    def count_rules(self, rules_per_item: int) -> TruncatedRules:
        """Count the first `rules_per_item` rules of each item that pass the filters."""
        item_ids = np.flatnonzero(self._masks.antecedents).astype(np.int32)
        rules = self._create_counter().count_rules(rules_per_item, item_ids, self._match_rules)
        return self._convert_rules(rules, rules_per_item)

    def count_basket_rules(self, item_ids: Int32s, limit: int) -> TruncatedRules:
        """Count every rule that can affect the first `limit` results for one basket."""
        is_outside_basket = np.ones(len(self._antecedents.items), np.bool_)
        is_outside_basket[item_ids] = False

        def match_rules(antecedents: Int32s, consequents: Int32s, counts: Int64s) -> Bools:
            is_passing = self._match_rules(antecedents, consequents, counts)
            return is_passing & is_outside_basket[consequents]

        rules_per_item = max(limit, COMBINED_RULES_PER_ITEM)
        rules = self._create_counter().count_rules(rules_per_item, np.unique(item_ids), match_rules)
        return self._convert_rules(rules, rules_per_item)

    def _create_counter(self) -> PairRuleCounter:
        info = self._session.info
        return PairRuleCounter(
            self._get_matrix(),
            compute_min_pair_count(info.min_support, info.baskets),
            count_usable_cores(),
            self._measure,
            self._requires_positive_lift,
        )

    def _match_rules(self, antecedents: Int32s, consequents: Int32s, counts: Int64s) -> Bools:
        """Return which of these rules pass the thresholds and the item filters."""
        is_passing = self._masks.match_pairs(antecedents, consequents) & (counts >= self._min_count)
        for measure, minimum in ("confidence", self._min_confidence), ("lift", self._min_lift):
            if minimum:
                values = self._antecedents.compute_measure(
                    measure, antecedents, consequents, counts
                )
                is_passing &= values >= minimum
        return is_passing

    def _convert_rules(self, pairs: PairRules, rules_per_item: int) -> TruncatedRules:
        """Return `pairs` with their scores. An item with `rules_per_item` of them may have more."""
        columns = pairs.antecedents, pairs.consequents, pairs.counts
        if self._measure == "score":
            scores = pairs.scores / SCORE_SCALE
        else:
            scores = self._antecedents.compute_measure(self._measure, *columns)
        rule_counts = np.bincount(pairs.antecedents, minlength=len(self._antecedents.items))
        is_truncated = rule_counts == rules_per_item
        missing_scores = np.full(len(rule_counts), -np.inf)
        missing_scores[is_truncated] = scores[np.cumsum(rule_counts)[is_truncated] - 1]
        return TruncatedRules(CandidateRules(*columns, scores, pairs.is_combined), missing_scores)
