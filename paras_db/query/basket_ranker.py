"""Recommend in memory for an open index, and recount pairs where loaded rules do not suffice."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from paras_db.mining.pair_counts import BasketMatrix
from paras_db.model.recommendation_constants import STORED_RULES_PER_ITEM
from paras_db.query.candidate_rules import (
    CandidateRules,
    fetch_stored_candidates,
    list_best_sellers,
)
from paras_db.query.pair_rule_source import PairRuleSource, TruncatedRules
from paras_db.query.ranking_kernel import COUNT_KEY, rank_items
from paras_db.query.recommendable_items import ItemMasks, RecommendableItems
from paras_db.query.recommendation_tables import RankedItems, TableFormatter
from paras_db.query.recommender import RankingModel, Recommender
from paras_db.runtime.arrays import Int32s, Int64s
from paras_db.storage.duckdb_errors import translate_duckdb_errors
from paras_db.storage.pair_rules import read_matrix_by_item_id
from paras_db.storage.session import Session

_MAX_CACHED_RANKERS = 4
_MAX_ANTECEDENT_SIZE = 2**31 - 1


class BasketRanker:
    """Ranks the items to add to baskets, for one index and one set of options. It is thread-safe.

    Args:
        shared: What the rankers of the index have in common.
        macro_options: The named arguments of the SQL macros, apart from `top`.
        max_basket_size: 1 if no basket has several items, so that no longer rule is loaded.
    """

    def __init__(
        self, shared: "_IndexData", macro_options: Mapping[str, Any], max_basket_size: int
    ) -> None:
        session, self.items = shared.session, shared.items
        measure = choose_measure(session, macro_options)
        uses_pairs = _uses_kept_pairs(session) and (
            measure == "score" or macro_options.get("s") is None
        )
        max_size = 1 if measure == "score" else max_basket_size
        self._antecedents, self._stored_rules = fetch_stored_candidates(
            session, self.items, macro_options, measure, range(1 + uses_pairs, 1 + max_size)
        )
        self.formatter = TableFormatter(session, self._antecedents, max_size)
        masks = ItemMasks.from_filters(self.items, macro_options)
        is_filler = masks.consequents & bool(macro_options.get("fill_best_sellers"))
        if session.info.predicts_from_ranges:
            is_filler &= np.isin(self.items.names.to_pylist(), session.info.targets)
        self._best_sellers = list_best_sellers(self.items, is_filler)
        self._pair_source = PairRuleSource(
            session, self._antecedents, masks, macro_options, measure, lambda: shared.matrix
        )
        self._lock = threading.Lock()
        self._recounted_rules_per_item = 0
        if not uses_pairs:
            self._model = self._build_model(None)
        elif self._pair_source.can_use_stored_rules:
            self._model = self._build_model(self._pair_source.fetch_stored_rules())
        else:
            self._recount_all(limit=1)

    def rank_baskets(self, offsets: Int64s, item_ids: Int32s, limit: int | None) -> RankedItems:
        """Return the best `limit` items for each basket, in the order of the baskets."""
        max_count = len(self.items) if limit is None else limit
        ranked, inexact_baskets = _apply_model(self._model, offsets, item_ids, max_count)
        if not len(inexact_baskets):
            return ranked

        baskets = [item_ids[offsets[index] : offsets[index + 1]] for index in inexact_baskets]
        line_counts = self.items.counts
        recount_cost = sum(line_counts[basket].sum() + len(line_counts) for basket in baskets)
        if len(baskets) > 1 and recount_cost > line_counts.sum() and self._recount_all(max_count):
            return self.rank_baskets(offsets, item_ids, limit)
        parts = [ranked]
        for index, basket in zip(inexact_baskets, baskets, strict=True):
            model = self._build_model(self._pair_source.count_basket_rules(basket, max_count))
            part, _ = _apply_model(model, np.array([0, len(basket)]), basket, max_count)
            parts.append(replace(part, baskets=part.baskets + index))
        return RankedItems.merge(parts)

    def build_recommender(self, limit: int | None) -> Recommender:
        """Return a recommender with enough rules for `limit`, on a basket of up to that size."""
        if np.isfinite(self._model.arrays.missing_scores).any():
            self._recount_all(len(self.items) if limit is None else limit)
        name_lists = self._antecedents.list_texts(self.items.names).to_pylist()
        recommender = Recommender(self.items.vocabulary, self._model, list(map(tuple, name_lists)))
        recommender.recommend_items([])  # Loads the kernel, which the first request would wait for.
        return recommender

    def _recount_all(self, limit: int) -> bool:
        """Replace the model by one with more pair rules. Return False if it has them already."""
        rules_per_item = 2 * max(limit, STORED_RULES_PER_ITEM)
        with self._lock:
            if rules_per_item <= self._recounted_rules_per_item:
                return False
            self._model = self._build_model(self._pair_source.count_rules(rules_per_item))
            self._recounted_rules_per_item = rules_per_item
        return True

    def _build_model(self, pairs: TruncatedRules | None) -> RankingModel:
        parts = [self._best_sellers, self._stored_rules]
        missing_scores = np.full(len(self.items), -np.inf)
        if pairs is not None:
            parts.insert(1, pairs.rules)
            missing_scores = pairs.missing_scores
        return self._antecedents.build_model(CandidateRules.concatenate(parts), missing_scores)


class _IndexData:
    """The items and the baskets of an index, each loaded on first use."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @cached_property
    def items(self) -> RecommendableItems:
        return RecommendableItems(self.session)

    @cached_property
    def matrix(self) -> BasketMatrix:
        self.session.install_macros("FROM _paras_store.baskets, _paras_store.catalog")
        with translate_duckdb_errors(self.session.path), self.session.open_connection() as cursor:
            return read_matrix_by_item_id(cursor)


class _RankerCache:
    """The rankers that were built last for one index, the newest first."""

    shared: _IndexData | None = None
    entries: tuple[tuple[object, BasketRanker], ...] = ()


def get_ranker(
    session: Session, macro_options: Mapping[str, Any], *, single_items: bool = False
) -> BasketRanker:
    """Return the cached ranker for `macro_options`. With `single_items`, a basket is one item."""
    cache = session.get_cache(_RankerCache)
    options = {name: value for name, value in macro_options.items() if name != "top"}
    key = (options, single_items and choose_measure(session, options) != "score")
    for entry_key, ranker in cache.entries:
        if entry_key == key:
            return ranker
    max_basket_size = 1 if single_items else _MAX_ANTECEDENT_SIZE
    if cache.shared is None:
        cache.shared = _IndexData(session)
    ranker = BasketRanker(cache.shared, options, max_basket_size)
    cache.entries = ((key, ranker), *cache.entries[: _MAX_CACHED_RANKERS - 1])
    return ranker


def choose_measure(session: Session, macro_options: Mapping[str, Any]) -> str:
    """Return what `sort` ranks by in this index, as `uses_pair_scores` in the SQL decides it."""
    sort: str | None = macro_options.get("sort")
    if sort is None:
        needs_longer_rules = (
            session.info.layout == "table" or len(macro_options.get("antecedent", ())) > 1
        )
        sort = "confidence_low" if needs_longer_rules else "score"
    return "confidence_low" if sort == "score" and not _uses_kept_pairs(session) else sort


def _uses_kept_pairs(session: Session) -> bool:
    """An index of targets and range items offers only its targets, from its stored rules."""
    return session.info.keeps_baskets and not session.info.predicts_from_ranges


def _apply_model(
    model: RankingModel, offsets: Int64s, item_ids: Int32s, limit: int
) -> tuple[RankedItems, Int64s]:
    """Return the exact results, and the indexes of the baskets that need more rules."""
    result_counts, rules, scores = rank_items(offsets, item_ids, limit, *model.arrays)
    ranked = RankedItems(
        baskets=np.arange(len(result_counts)).repeat(np.maximum(result_counts, 0)),
        antecedents=model.rule_antecedents[rules],
        consequents=model.arrays.consequents[rules],
        counts=model.arrays.keys[rules, COUNT_KEY].astype(np.int64),
        scores=scores,
    )
    return ranked, np.flatnonzero(result_counts < 0)
