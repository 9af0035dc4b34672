"""Resolve the terms of `target` to items, and drop the rows of a table whose target is empty."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError, UsageError
from paras_db.indexing.baskets.store import StoredBaskets, unpack_basket_rows
from paras_db.model.basket_filters import drop_baskets
from paras_db.model.basket_store import BasketStore
from paras_db.model.dataset import BasketBatch
from paras_db.model.ranges import RANGE_ITEM_PATTERN, get_item_column
from paras_db.readers.values.strings import to_numpy_mask, to_strings
from paras_db.runtime.arrays import Bools, Int32s, Int64s, compute_offsets, to_arrow, to_numpy
from paras_db.runtime.formatting import format_count, format_item_list

_MAX_SPARSE_FILL_RATE = 0.9


@dataclass(frozen=True)
class Targets:
    """The target items of a scope, and for a table, the columns that they belong to."""

    items: list[str]
    value_masks: dict[str, Bools]
    """By target column: whether each item number is one of its values."""

    def has_empty_cells(self, store: BasketStore) -> bool:
        """Return whether a row of `store` has no value in a target column."""
        row_count = store.stats.basket_count
        return any(store.item_counts[mask].sum() < row_count for mask in self.value_masks.values())

    def filter_batches(self, store: BasketStore) -> Iterator[BasketBatch]:
        """Yield the rows of `store` that have a value in every target column."""
        names = store.dictionary.get_names()
        for offsets, items, item_numbers, _ in store.batches:
            batch = BasketBatch(offsets, items, names.take(to_arrow(item_numbers)))
            yield drop_baskets(batch, self._find_empty_rows(offsets, item_numbers[items]))

    def filter_stored_baskets(self, baskets: StoredBaskets) -> StoredBaskets:
        """Return the rows of `baskets` that have a value in every target column."""
        if not self.value_masks:
            return baskets
        filtered = baskets.rows.create_empty_copy()
        for rows in baskets.rows:
            offsets, item_numbers, _ = unpack_basket_rows(rows)
            filtered.add_rows(rows.filter(to_arrow(~self._find_empty_rows(offsets, item_numbers))))
        notes = self.describe_dropped_rows(baskets.rows.count, filtered.count)
        return replace(baskets, rows=filtered, notes=baskets.notes + notes)

    def describe_dropped_rows(self, row_count: int, remaining_count: int) -> list[str]:
        """Return a note if rows were dropped. Raises DataError if none remains."""
        columns = " or ".join(map(repr, self.value_masks))
        if not remaining_count:
            raise DataError(
                "Every row has an empty {columns}.",
                hint="Give one {option.target} at a time.",
                code="all_targets_empty",
                columns=columns,
            )
        if remaining_count == row_count:
            return []
        dropped_rows = format_count(row_count - remaining_count, "row")
        return [f"Left out {dropped_rows} with an empty {columns}, as unknown."]

    def _find_empty_rows(self, offsets: Int64s, item_numbers: Int32s) -> Bools:
        """Return whether each row lacks a value in any target column."""
        is_empty = np.zeros(len(offsets) - 1, np.bool_)
        for mask in self.value_masks.values():
            value_counts = np.diff(compute_offsets(mask[item_numbers])[offsets])
            is_empty |= value_counts == 0
        return is_empty


def resolve_targets(
    terms: list[str], names: pa.Array, layout: str, labels: Mapping[str, str] | None
) -> Targets:
    """Resolve each term as one of `names`, or else as a table's column, or else as a label.

    In a table, a term that matches nothing exactly may differ in letter case. `labels` maps item
    names to labels. Raises UsageError for a term that matches nothing.
    """
    name_list = names.to_pylist()
    all_names = set(name_list)
    labels = labels or {}
    items: set[str] = set()
    value_masks = {}
    for requested_term in terms:
        term = requested_term
        if layout == "table":
            term = _correct_letter_case(term, name_list)
        column = term
        if term in all_names:
            matches = [term]
            column = get_item_column(term)
        elif layout == "table":
            matches = names.filter(to_arrow(_match_column_values(names, column))).to_pylist()
        else:
            matches = [name for name, label in labels.items() if label == term]
        if not matches:
            raise _make_unknown_target_error(term, all_names | set(labels.values()), layout)
        items.update(matches)
        if layout == "table":
            value_masks[column] = _match_column_values(names, column)
    return Targets(sorted(items), value_masks)


def find_sparse_columns(store: BasketStore, bins: Mapping[str, Any] | None) -> list[str]:
    """Return the columns of a table that have a value in at most 90% of its rows.

    `bins` is `Conventions.bins`. The columns that were searched for cut points are left out,
    because the count of their items is not that of their values.
    """
    names = store.dictionary.get_names()
    is_categorical = np.ones(len(names), np.bool_)
    for column, entry in (bins or {}).items():
        if "cuts" in entry:
            is_categorical &= ~_match_column_values(names, column)
    names = names.filter(to_arrow(is_categorical))
    columns = pc.replace_substring_regex(names, "(?s)=.*", "").dictionary_encode()
    value_counts = np.bincount(to_numpy(columns.indices), store.item_counts[is_categorical])
    is_sparse = value_counts <= _MAX_SPARSE_FILL_RATE * store.stats.basket_count
    return sorted(columns.dictionary.filter(to_arrow(is_sparse)).to_pylist())


def _correct_letter_case(term: str, names: list[str]) -> str:
    """Return the one item or column of a table that equals `term` but for case, or else `term`."""
    key = term.casefold()
    spellings = {name[: len(term)] for name in names if f"{name}=".casefold().startswith(f"{key}=")}
    return spellings.pop() if len(spellings) == 1 else term


def _match_column_values(names: pa.Array, column: str) -> Bools:
    """Return whether each of the item `names` is a value or a range item of `column`."""
    range_columns = pc.struct_field(pc.extract_regex(names, RANGE_ITEM_PATTERN), "column")
    is_range_item = pc.is_in(range_columns, to_strings([column]).cast(range_columns.type))
    return to_numpy_mask(pc.or_(pc.starts_with(names, f"{column}="), is_range_item))


def _make_unknown_target_error(term: str, valid_terms: set[str], layout: str) -> UsageError:
    import difflib

    expected = "an item"
    if layout == "table":
        expected = "an item or a column"
        valid_terms = valid_terms | {name.partition("=")[0] for name in valid_terms}
    close_matches = difflib.get_close_matches(term, valid_terms, 3, 0.5)
    return UsageError(
        "{option.target} {term!r} is not {expected} of these baskets.",
        hint="Did you mean {suggestions}?" if close_matches else "Name one, such as {example!r}.",
        code="unknown_target",
        term=term,
        expected=expected,
        suggestions=format_item_list(close_matches),
        example=min(valid_terms, default=""),
    )
