"""The items of an index as arrays by item id, and the item filters as masks over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import UsageError
from paras_db.query.item_search import (
    make_unknown_item_error,
    resolve_item_terms,
    resolve_unique_items,
)
from paras_db.query.recommender import UNKNOWN_ITEM, ItemVocabulary
from paras_db.runtime.arrays import Bools, Int32s, Int64s, compute_offsets, to_arrow, to_numpy
from paras_db.sql.loader import load_statement
from paras_db.storage.session import Session


class RecommendableItems:
    """The items that an index can recommend. An id that no item has is in no basket.

    Attributes:
        names, labels: Arrow arrays by item id.
        counts: The number of baskets that contain each item.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        table = session.fetch_table(load_statement("recommendable_items"))
        self.names: pa.Array = table["name"].combine_chunks()
        self.labels: pa.Array = table["label"].combine_chunks()
        self.counts: Int64s = to_numpy(table["basket_count"])

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def id_by_name(self) -> dict[str, int]:
        return {name: item_id for item_id, name in enumerate(self.names.to_pylist()) if name}

    @cached_property
    def vocabulary(self) -> ItemVocabulary:
        words = self._session.fetch_table(load_statement("basket_item_words"))
        id_by_term, names_by_shared_label = {}, {}
        for word, names in zip(words["word"].to_pylist(), words["names"].to_pylist(), strict=True):
            if len(names) == 1:
                id_by_term[word] = self.id_by_name[names[0]]
            else:
                names_by_shared_label[word] = names
        return ItemVocabulary(
            self.names.to_pylist(), self.labels.to_pylist(), id_by_term, names_by_shared_label
        )

    def find_item_ids(self, terms: Sequence[object]) -> Int32s:
        """Return the id of each name or label, as `ItemVocabulary.find_item_id` does."""
        try:
            return np.array([self.vocabulary.find_item_id(term) for term in terms], np.int32)
        except UsageError as error:
            # The index's own error also has the basket counts of the items.
            resolve_unique_items(self._session, [error.fields["term"]])
            raise

    def resolve_basket_terms(self, terms: Sequence[str]) -> Int32s:
        """Like `find_item_ids`, but a term may also be a category that has one item."""
        item_ids = self.find_item_ids(terms)
        if self._session.info.categories and not item_ids.all():
            for index in np.flatnonzero(item_ids == UNKNOWN_ITEM).tolist():
                if terms[index] in self._category_words:
                    (name,) = resolve_unique_items(self._session, [terms[index]])
                    item_ids[index] = self.id_by_name[name]
        return item_ids

    def encode_baskets(self, item_lists: pa.Array) -> tuple[Int64s, Int32s]:
        """Return the offsets and the item ids of lists of names or labels, which may be null."""
        terms = item_lists.flatten()
        is_valid = terms.is_valid()
        basket_indexes = to_numpy(pc.list_parent_indices(item_lists).filter(is_valid))
        encoded = terms.filter(is_valid).cast(pa.large_string()).dictionary_encode()
        item_ids = self.find_item_ids(encoded.dictionary.to_pylist())[to_numpy(encoded.indices)]
        return compute_offsets(np.bincount(basket_indexes, minlength=len(item_lists))), item_ids

    def list_ids_by_name(self) -> Int32s:
        """Return the ids of all items, in the order of their names."""
        item_ids = np.flatnonzero(self.counts).astype(np.int32)
        order: Int64s = to_numpy(pc.sort_indices(self.names.take(to_arrow(item_ids))))
        return item_ids[order]

    def list_ids_by_count(self) -> Int32s:
        """Return the ids of all items, the most frequent first."""
        item_ids = np.argsort(-self.counts, kind="stable").astype(np.int32)
        return item_ids[: np.count_nonzero(self.counts)]

    def match_terms(self, terms: Sequence[str], patterns: bool) -> Bools:
        """Return a row for each filter term, which marks its items. Each term must have one."""
        matches = np.zeros((len(terms), len(self)), np.bool_)
        names_by_term = resolve_item_terms(self._session, terms, patterns)
        for row, term in enumerate(terms):
            if not names_by_term[term]:
                raise make_unknown_item_error(self._session, term)
            matches[row, [self.id_by_name[name] for name in names_by_term[term]]] = True
        return matches

    @cached_property
    def _category_words(self) -> set[str]:
        rows = self._session.fetch_rows(
            "SELECT DISTINCT word FROM _paras_store.list_item_words() WHERE rank = 3"
        )
        return {row["word"] for row in rows}


@dataclass(frozen=True)
class ItemMasks:
    """The item filters, for rules with one item on each side. Each mask is by item id.

    Attributes:
        antecedents, consequents: The items that are allowed on that side.
        either_side: One of the two items must be among these.
    """

    antecedents: Bools
    consequents: Bools
    either_side: Bools

    @classmethod
    def from_filters(cls, items: RecommendableItems, filters: Mapping[str, Any]) -> Self:
        """Resolve the terms of the item filters among `filters`."""

        def match_filter(name: str) -> Bools:
            return items.match_terms(filters.get(name, []), filters.get("patterns", False))

        def match_any(name: str) -> Bools:
            matches: Any = match_filter(name).any(axis=0)
            return matches if name in filters else np.ones(len(items), np.bool_)

        def match_side(side: str) -> Bools:
            is_excluded = match_filter(f"{side}_none").any(axis=0)
            is_excluded |= match_filter("item_none").any(axis=0)
            return match_filter(side).all(axis=0) & match_any(f"{side}_any") & ~is_excluded

        return cls(match_side("antecedent"), match_side("consequent"), match_any("item_any"))

    def match_pairs(self, antecedents: Int32s, consequents: Int32s) -> Bools:
        """Return which of these rules pass the filters."""
        has_required_item = self.either_side[antecedents] | self.either_side[consequents]
        return self.antecedents[antecedents] & self.consequents[consequents] & has_required_item
