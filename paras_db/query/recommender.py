"""`paras_db.Recommender`, which recommends from rules in memory and needs no index."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paras_db.errors import LimitError, UsageError
from paras_db.model.item_names import normalize_item_name
from paras_db.model.keywords import ItemTerms
from paras_db.query.option_values import parse_integer_option
from paras_db.query.ranking_kernel import COUNT_KEY, LIFT_KEY, RuleArrays, rank_items
from paras_db.runtime.arrays import Int32s, Int64s

UNKNOWN_ITEM = 0
"""The id of a term that matches no item. No item has it."""


class Recommendation(NamedTuple):
    """A suggested item, and the rule `antecedent` => `item` that supports it.

    A best seller has the score 0 and an empty antecedent, so its confidence is its support.
    """

    item: str
    score: float
    label: str | None
    antecedent: tuple[str, ...]
    confidence: float
    lift: float
    support_count: int
    is_best_seller: bool


@dataclass(frozen=True)
class ItemVocabulary:
    """The recommendable items, by their ids in `_paras_store.list_recommendable_items`.

    Attributes:
        names: The name of each id, or "" if no item has it.
        labels: The label of each id, or None.
        id_by_term: The item of each name, and of each label that only one item has.
        names_by_shared_label: The items of every other label.
    """

    names: list[str]
    labels: list[str | None]
    id_by_term: Mapping[str, int]
    names_by_shared_label: Mapping[str, list[str]]

    def find_item_id(self, term: object) -> int:
        """Return the id of the item with this name or label, or `UNKNOWN_ITEM`.

        Raises UsageError for a label of several items.
        """
        if isinstance(term, str) and (item_id := self.id_by_term.get(term)):
            return item_id
        text = normalize_item_name(str(term))
        if names := self.names_by_shared_label.get(text):
            raise UsageError(
                '"{term}" matches {item_count:,} items: {name_list}. Give the name of one of them.',
                code="ambiguous_item",
                term=text,
                names=names,
                item_count=len(names),
                name_list=", ".join(names[:10]) + (", ..." if len(names) > 10 else ""),
            )
        return self.id_by_term.get(text, UNKNOWN_ITEM)


@dataclass(frozen=True)
class RankingModel:
    """Ranked rules, with what is needed to describe them.

    Attributes:
        arrays: The input of the kernel.
        rule_antecedents: The antecedent of each rule.
        antecedent_counts: The number of baskets that contain each antecedent.
    """

    arrays: RuleArrays
    rule_antecedents: Int32s
    antecedent_counts: Int64s


class Recommender:
    """Recommends items from rules in memory. `Index.build_recommender` returns one.

    It never changes, so threads may share it. It can be pickled, and it works after its index is
    closed or deleted. It contains item names, labels and the counts of rules, but no baskets.
    """

    def __init__(
        self,
        vocabulary: ItemVocabulary,
        model: RankingModel,
        antecedent_names: list[tuple[str, ...]],
    ) -> None:
        self._vocabulary = vocabulary
        self._model = model
        self._antecedent_names = antecedent_names

    def __repr__(self) -> str:
        return f"<paras_db.Recommender: {len(self._model.rule_antecedents):,} rules>"

    def recommend_items(self, items: ItemTerms, limit: int | None = 10) -> list[Recommendation]:
        """Return the items to add to a basket, the best first, as `Index.recommend` ranks them.

        Args:
            items: The names or labels of the basket's items. Unknown ones are ignored.
            limit: The maximum number of items, or None for all.

        Raises:
            LimitError: The result may depend on rules that the recommender was built without.
            UsageError: A label belongs to several items.
        """
        vocabulary, model, arrays = self._vocabulary, self._model, self._model.arrays
        if isinstance(items, str) or not isinstance(items, Iterable):
            items = [items]
        item_ids = np.array([vocabulary.find_item_id(item) for item in items], np.int32)
        names, labels = vocabulary.names, vocabulary.labels
        max_count = len(names) if limit is None else parse_integer_option(limit, "limit", 1)
        offsets = np.array([0, len(item_ids)], np.int64)
        result_counts, rules, scores = rank_items(offsets, item_ids, max_count, *arrays)
        if result_counts[0] < 0:
            raise _make_missing_rules_error(limit, len(item_ids))
        antecedents = model.rule_antecedents.take(rules)
        return [
            Recommendation(
                names[item],
                score,
                labels[item],
                self._antecedent_names[antecedent],
                keys[COUNT_KEY] / antecedent_count,
                keys[LIFT_KEY],
                int(keys[COUNT_KEY]),
                not antecedent,
            )
            for item, score, keys, antecedent, antecedent_count in zip(
                arrays.consequents.take(rules).tolist(),
                scores.tolist(),
                arrays.keys.take(rules, axis=0).tolist(),
                antecedents.tolist(),
                model.antecedent_counts.take(antecedents).tolist(),
                strict=True,
            )
        ]


def _make_missing_rules_error(limit: int | None, basket_size: int) -> LimitError:
    return LimitError(
        "This recommender has too few rules for limit={limit} and a basket size of {basket_size}.",
        hint="Build one with build_recommender(limit={required_limit}), or use Index.recommend.",
        code="recommender_lacks_rules",
        limit=limit,
        basket_size=basket_size,
        required_limit=None if limit is None else limit + basket_size,
    )
