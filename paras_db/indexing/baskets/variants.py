"""The table `_paras_store.item_variants`: the labels and categories that order lines have.

A line refers to a variant by its number among those of its item, which is nearly always 0.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.indexing.baskets.store import VARIANT_SCHEMA
from paras_db.model.index_features import IndexFeatures
from paras_db.readers.values import strings
from paras_db.readers.values.lookup import find_string_indexes
from paras_db.runtime.arrays import (
    Int32s,
    Int64s,
    combine_chunks,
    compute_offsets,
    to_arrow,
    to_numpy,
)

LABEL_FIELD = ""
_SEPARATOR = "\0"


def list_fields(features: IndexFeatures) -> list[str]:
    """Return the fields that `field_values` is parallel to."""
    return [LABEL_FIELD, *features.categories]


def assign_variant_numbers(
    stored: pa.Table, names: pa.Array, variant_table: pa.Table, fields: list[str]
) -> tuple[Int32s, pa.Table]:
    """Return the number of each row of a reader's `variant_table`, and `stored` with the new ones.

    `names` are the item names that `variant_table` refers to.
    """
    items = to_numpy(variant_table.column(0))
    item_names = names.take(to_arrow(items)).cast(pa.string())
    columns = dict(zip(variant_table.column_names[1:], variant_table.columns[1:], strict=True))
    no_values = strings.fill_nulls(pa.nulls(len(items), pa.string()))
    values = [combine_chunks(columns[field]) if field in columns else no_values for field in fields]
    joined_values = strings.join_strings(values, _SEPARATOR)
    stored_values = pc.binary_join(stored["field_values"], strings.to_string_scalar(_SEPARATOR))
    stored_rows = find_string_indexes(
        strings.join_strings([joined_values, item_names], _SEPARATOR),
        strings.join_strings([stored_values, stored["item"]], _SEPARATOR),
    )
    numbers = strings.map_codes(stored_rows, to_numpy(stored["variant_no"]))

    new_rows = np.flatnonzero(stored_rows == strings.MISSING)
    new_rows = new_rows[np.argsort(items[new_rows], kind="stable")]
    new_items = items[new_rows]
    ranks = np.arange(len(new_items)) - np.searchsorted(new_items, new_items)
    numbers[new_rows] = _count_numbers_in_use(stored, names)[new_items] + ranks
    added_columns = [item_names, to_arrow(numbers), pc.split_pattern(joined_values, _SEPARATOR)]
    added = pa.Table.from_arrays(added_columns, schema=VARIANT_SCHEMA).take(to_arrow(new_rows))
    return numbers, pa.concat_tables([stored.cast(VARIANT_SCHEMA), added]).combine_chunks()


class VariantCounter:
    """Counts the lines that have each row of `variants`, whose items are among `names`."""

    def __init__(self, variants: pa.Table, names: pa.Array) -> None:
        self._items = find_string_indexes(variants["item"], names)
        self._variants = variants.filter(to_arrow(self._items != strings.MISSING))
        self._items = self._items[self._items != strings.MISSING]
        # Each item has a slot for every number up to its highest.
        self._first_slots = compute_offsets(np.maximum(_count_numbers_in_use(variants, names), 1))
        self._purchase_counts = np.zeros(self._first_slots[-1], np.int64)
        self._is_returned = np.zeros(self._first_slots[-1], np.bool_)

    def add_purchases(self, items: Int32s, variant_numbers: Int32s) -> None:
        slots = self._first_slots[items] + variant_numbers
        self._purchase_counts += np.bincount(slots, minlength=len(self._purchase_counts))

    def add_returns(self, items: Int32s, variant_numbers: Int32s) -> None:
        self._is_returned[self._first_slots[items] + variant_numbers] = True

    def get_used_variants(self) -> tuple[pa.Table, Int64s]:
        """Return the variants that some line has, and the number of purchase lines of each."""
        slots = self._first_slots[self._items] + to_numpy(self._variants["variant_no"])
        counts = self._purchase_counts[slots]
        is_used = (counts > 0) | self._is_returned[slots]
        return self._variants.filter(to_arrow(is_used)), counts[is_used]


def list_line_attributes(variants: pa.Table, line_counts: Int64s, fields: list[str]) -> pa.Table:
    """Return the values of `variants` in the form of `BasketDataset.item_attributes`."""
    values = combine_chunks(variants["field_values"]).flatten()
    variant_rows, field_indexes = np.divmod(np.arange(len(values)), len(fields))
    columns = {
        "item": variants["item"].take(to_arrow(variant_rows)),
        "field": strings.to_strings(fields).take(to_arrow(field_indexes)),
        "value": values,
        "lines": to_arrow(line_counts[variant_rows]),
    }
    has_value = (to_numpy(pc.binary_length(values)) > 0) & (line_counts[variant_rows] > 0)
    return pa.Table.from_arrays(list(columns.values()), list(columns)).filter(to_arrow(has_value))


def _count_numbers_in_use(variants: pa.Table, names: pa.Array) -> Int32s:
    """Return 1 more than the highest variant number of each of `names`, or 0 if it has none."""
    counts = np.zeros(len(names) + 1, np.int32)  # The last element is for other items.
    items = find_string_indexes(variants["item"], names)
    np.maximum.at(counts, items, to_numpy(variants["variant_no"]) + 1)
    return counts[:-1]
