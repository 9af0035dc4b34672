"""Load the candidate rules of recommendations, and arrange them for the ranking kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.model.filters import RECOMMENDATION_FILTERS
from paras_db.model.recommendation_constants import MULTI_ITEM_Z, PAIR_Z
from paras_db.query.ranking_kernel import EMPTY_ANTECEDENT, RuleArrays
from paras_db.query.recommendable_items import RecommendableItems
from paras_db.query.recommender import RankingModel
from paras_db.runtime.arrays import (
    Bools,
    Floats,
    Int32s,
    Int64s,
    combine_chunks,
    compute_offsets,
    concatenate_fields,
    to_arrow,
    to_numpy,
)
from paras_db.runtime.sql_quoting import quote_literal
from paras_db.storage.session import Session

_BEST_SELLER_SCORE = -1.0
"""Ranks a best seller after every rule. Results show it as 0."""


@dataclass(frozen=True)
class CandidateRules:
    """Rules with one item as their consequent. `Antecedents` numbers their antecedents."""

    antecedents: Int32s
    consequents: Int32s
    counts: Int64s
    scores: Floats
    is_combined: Bools

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*concatenate_fields(parts))

    def select_rows(self, rows: Int64s | Bools) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


class Antecedents:
    """The empty antecedent, each item under its id, and then the stored `itemsets`.

    Attributes:
        ids: The `antecedent_id` that each has in SQL.
        counts: The number of baskets that contain each.
        member_offsets, members: The item ids of each.
    """

    def __init__(self, items: RecommendableItems, basket_count: int, itemsets: pa.Table) -> None:
        self.items = items
        self.basket_count = basket_count
        item_ids = np.arange(len(items), dtype=np.int32)
        itemset_items = combine_chunks(itemsets["item_ids"])
        self.ids: Int64s = np.append(-item_ids, to_numpy(itemsets["itemset_id"])).astype(np.int64)
        self.counts: Int64s = np.append(items.counts, to_numpy(itemsets["support_count"]))
        self.counts[EMPTY_ANTECEDENT] = basket_count
        sizes = np.append(item_ids > 0, to_numpy(pc.list_value_length(itemset_items)))
        self.member_offsets = compute_offsets(sizes)
        self.members: Int32s = np.append(item_ids[1:], to_numpy(itemset_items.flatten()))

    def find_numbers(self, antecedent_ids: Int64s) -> Int32s:
        """Return the number of each antecedent with one of these SQL ids."""
        item_count = len(self.items)
        itemset_numbers = item_count + np.searchsorted(self.ids[item_count:], antecedent_ids)
        return np.where(antecedent_ids > 0, itemset_numbers, -antecedent_ids).astype(np.int32)

    def list_texts(self, text_by_item: pa.Array) -> pa.Array:
        """Return each antecedent as a list of the names or labels in `text_by_item`."""
        offsets = to_arrow(self.member_offsets.astype(np.int32))
        return pa.ListArray.from_arrays(offsets, text_by_item.take(to_arrow(self.members)))

    def compute_lifts(self, antecedents: Int32s, consequents: Int32s, counts: Int64s) -> Floats:
        """Return the lift of these rules, with the operations of the SQL macro."""
        products = self.counts[antecedents].astype(np.float64) * self.items.counts[consequents]
        return counts * float(self.basket_count) / products

    def compute_measure(
        self, measure: str, antecedents: Int32s, consequents: Int32s, counts: Int64s
    ) -> Floats:
        """Return the confidence, lift or confidence_low of these rules."""
        if measure == "lift":
            return self.compute_lifts(antecedents, consequents, counts)
        x, a = counts, self.counts[antecedents]
        if measure == "confidence":
            return x / a
        z = np.where(antecedents < len(self.items), PAIR_Z, MULTI_ITEM_Z)
        margins = z * np.sqrt(x * ((a - x) / a) + z * z / 4)
        lower_bounds: Floats = (x + z * z / 2 - margins) / (a + z * z)
        return lower_bounds

    def build_keys(self, rules: CandidateRules) -> Floats:
        """Return `RuleArrays.keys`, which order rules as the SQL's `rule_rank` does."""
        keys = np.empty((len(rules.counts), 5))
        keys[:, 0] = rules.scores
        keys[:, 1] = self.compute_lifts(rules.antecedents, rules.consequents, rules.counts)
        keys[:, 2] = rules.counts
        keys[:, 3] = -self.ids[rules.antecedents]
        keys[:, 4] = -rules.consequents
        return keys

    def sort_rules(self, rules: CandidateRules) -> CandidateRules:
        """Return `rules` by antecedent, and then the best first."""
        return rules.select_rows(np.lexsort([*-self.build_keys(rules).T[::-1], rules.antecedents]))

    def build_model(self, rules: CandidateRules, missing_scores: Floats) -> RankingModel:
        """Return the model of `rules`, which are in the order of `sort_rules`."""
        arrays = RuleArrays(
            compute_offsets(np.bincount(rules.antecedents, minlength=len(self.ids))),
            self.build_keys(rules),
            rules.consequents,
            rules.is_combined,
            missing_scores,
            *self._anchors,
            self.member_offsets,
            self.members,
        )
        return RankingModel(arrays, rules.antecedents, self.counts)

    @cached_property
    def _anchors(self) -> tuple[Int64s, Int32s]:
        """The `anchor_offsets` and `anchored_antecedents` of `RuleArrays`."""
        item_count = len(self.items)
        items_by_count = np.argsort(self.items.counts)
        member_ranks = np.argsort(items_by_count)[self.members]
        starts = self.member_offsets[item_count:-1]
        anchors = items_by_count[np.minimum.reduceat(member_ranks, starts)]
        return (
            compute_offsets(np.bincount(anchors, minlength=item_count)),
            (item_count + np.argsort(anchors)).astype(np.int32),
        )


def list_best_sellers(items: RecommendableItems, is_allowed: Bools) -> CandidateRules:
    """Return a rule with no antecedent for each allowed item, the most frequent first."""
    item_ids = items.list_ids_by_count()
    item_ids = item_ids[is_allowed[item_ids]]
    return CandidateRules(
        np.full(len(item_ids), EMPTY_ANTECEDENT, np.int32),
        item_ids,
        items.counts[item_ids],
        np.full(len(item_ids), _BEST_SELLER_SCORE),
        np.zeros(len(item_ids), np.bool_),
    )


def fetch_stored_candidates(
    session: Session,
    items: RecommendableItems,
    macro_options: Mapping[str, Any],
    measure: str,
    antecedent_sizes: range,
) -> tuple[Antecedents, CandidateRules]:
    """Return the stored rules that pass the filters of `macro_options`, ranked by `measure`."""
    s, c, min_lift = (quote_literal(macro_options.get(name)) for name in ("s", "c", "min_lift"))
    patterns = quote_literal(macro_options.get("patterns", False))
    filters = ", ".join(quote_literal(macro_options.get(name)) for name in RECOMMENDATION_FILTERS)
    max_size = antecedent_sizes[-1] if antecedent_sizes else 0
    table = session.fetch_table(
        f"""WITH
        all_items AS (FROM _paras_store.list_recommendable_items()),
        all_candidates AS (
            FROM _paras_store.list_stored_candidates(
                _paras_store.get_build_id(), 'all_items', {max_size},
                {s}, {c}, {min_lift}, {filters}
            )
            WHERE antecedent_id > 0 OR {1 in antecedent_sizes}
        )
        SELECT antecedent_id, item_id, x FROM _paras_store.filter_candidates(
            'all_candidates', {s}, {c}, {min_lift}, {patterns}, {filters}
        )"""
    )
    itemsets = session.fetch_table(
        """SELECT itemset_id, item_ids, support_count FROM _paras_store.itemsets
           WHERE itemset_id IN (SELECT antecedent_id FROM candidates) ORDER BY itemset_id""",
        candidates=table.to_reader().__arrow_c_stream__(),
    )
    antecedents = Antecedents(items, session.info.baskets, itemsets)
    numbers = antecedents.find_numbers(to_numpy(table["antecedent_id"]))
    consequents, counts = to_numpy(table["item_id"]), to_numpy(table["x"])
    scores = antecedents.compute_measure(measure, numbers, consequents, counts)
    rules = CandidateRules(numbers, consequents, counts, scores, np.zeros(len(counts), np.bool_))
    return antecedents, antecedents.sort_rules(rules)
