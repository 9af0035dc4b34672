"""Baskets in the form of an index's tables, while they are written to one or read from one.

An item number is a 0-based row index into the catalog. The column `item_nos` stores it plus 1.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyRelation

from paras_db.errors import UsageError
from paras_db.model.dataset import BasketBatch
from paras_db.model.index_features import IndexFeatures
from paras_db.model.netting import find_first_lines, sum_by_first_line
from paras_db.readers.values.strings import to_string_scalar
from paras_db.runtime.arrays import (
    Floats,
    Int32s,
    Int64s,
    combine_chunks,
    compute_offsets,
    to_arrow,
    to_numpy,
)
from paras_db.runtime.formatting import format_count
from paras_db.runtime.spill import SpillBuffer

ORDER_LINE_TYPE = pa.struct(
    {
        "item_no": pa.int32(),
        "variant_no": pa.int32(),
        "quantity": pa.float64(),
        "amount": pa.float64(),
        "return_date": pa.timestamp("us"),
    }
)
ROW_SCHEMA = pa.schema(
    {
        "basket_no": pa.int64(),
        "id": pa.string(),
        "date": pa.timestamp("us"),
        "segments": pa.list_(pa.string()),
        "item_nos": pa.list_(pa.int32()),
        "amounts": pa.list_(pa.float64()),
        "customer": pa.string(),
        "quantities": pa.list_(pa.int32()),
        "quantity_divisor": pa.int16(),
        "variant_nos": pa.list_(pa.int32()),
        "order_lines": pa.list_(ORDER_LINE_TYPE),
    }
)
"""The columns of `_paras_store.baskets` and `_paras_store.credit_notes`."""
VARIANT_SCHEMA = pa.schema(
    {"item": pa.string(), "variant_no": pa.int32(), "field_values": pa.list_(pa.string())}
)
CATALOG_VALUE_SCHEMA = pa.schema({"item": pa.string(), "field": pa.string(), "value": pa.string()})
_LINE_COLUMNS = ("quantities", "quantity_divisor", "variant_nos", "order_lines")
BASKET_COLUMNS = tuple(name for name in ROW_SCHEMA.names if name not in _LINE_COLUMNS)
"""The columns of a net basket, which is all that mining and queries need."""
_NO_ITEM = -1
_BATCH_ROWS = 65_536


def create_empty_table(schema: pa.Schema) -> pa.Table:
    """Return a table without rows. `Schema.empty_table` would import pandas."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def iter_relation_rows(relation: DuckDBPyRelation) -> Iterator[pa.Table]:
    """Yield the rows of `relation` in batches, none of which is empty."""
    reader: Any = relation.to_arrow_reader(_BATCH_ROWS)
    return (pa.Table.from_batches([batch]) for batch in reader if len(batch))


class BasketRows:
    """Batches of rows of `_paras_store.baskets`, which spill to disk beyond `memory_bytes`.

    Iteration yields only `BASKET_COLUMNS`. The other columns have a buffer of their own, because
    few passes read them. Either all batches have them, or none.
    """

    def __init__(self, memory_bytes: int, spill_directory: Path | None) -> None:
        self.count = 0
        """The number of baskets."""
        self._memory_bytes = memory_bytes
        self._spill_directory = spill_directory
        self._buffer = SpillBuffer(memory_bytes, spill_directory)
        self._line_buffer: SpillBuffer | None = None

    def __del__(self) -> None:
        self._buffer.close()
        if self._line_buffer:
            self._line_buffer.close()

    def __iter__(self) -> Iterator[pa.Table]:
        return (pa.Table.from_arrays(list(arrays), BASKET_COLUMNS) for arrays in self._buffer)

    def iter_with_lines(self) -> Iterator[pa.Table]:
        """Yield the batches with all columns. Lines that were never added are null."""
        line_batches = iter(self._line_buffer or ())
        for arrays in self._buffer:
            line_arrays = next(line_batches, None) or [
                pa.nulls(len(arrays[0]), ROW_SCHEMA.field(name).type) for name in _LINE_COLUMNS
            ]
            yield pa.Table.from_arrays([*arrays, *line_arrays], ROW_SCHEMA.names)

    def add_rows(self, rows: pa.Table) -> None:
        """Append `rows` as one batch."""
        if not len(rows):
            return
        self.count += len(rows)
        self._buffer.add_batch([combine_chunks(rows[name]) for name in BASKET_COLUMNS])
        if _LINE_COLUMNS[0] in rows.column_names:
            if self._line_buffer is None:
                self._line_buffer = SpillBuffer(self._memory_bytes // 4, self._spill_directory)
            self._line_buffer.add_batch([combine_chunks(rows[name]) for name in _LINE_COLUMNS])

    def add_relation(self, relation: DuckDBPyRelation) -> None:
        """Append the rows of `relation`, in batches."""
        for rows in iter_relation_rows(relation):
            self.add_rows(rows)

    def create_empty_copy(self) -> "BasketRows":
        """Return an empty buffer with the same memory limit and spill directory."""
        return BasketRows(self._memory_bytes, self._spill_directory)

    def drop_first_rows(self, dropped_count: int) -> "BasketRows":
        """Return the rows after the first `dropped_count`, with `basket_no` lower by as much."""
        if not dropped_count:
            return self
        result, first_row = self.create_empty_copy(), 0
        for rows in self.iter_with_lines():
            numbers = to_arrow(to_numpy(rows["basket_no"]) - dropped_count)
            rows = rows.set_column(0, "basket_no", numbers)
            result.add_rows(rows[max(dropped_count - first_row, 0) :])
            first_row += len(rows)
        return result

    def renumber_items(self, new_numbers: Int32s) -> "BasketRows":
        """Return the baskets without lines, with item k as `new_numbers[k]`, or dropped for -1."""
        result = self.create_empty_copy()
        for rows in self:
            offsets, item_numbers, amounts = unpack_basket_rows(rows)
            items, totals = build_item_lists(offsets, new_numbers[item_numbers], amounts)
            rows = rows.drop_columns(["item_nos", "amounts"])
            result.add_rows(rows.append_column("item_nos", items).append_column("amounts", totals))
        return result

    def count_items(self, item_count: int) -> Int64s:
        """Return the number of baskets that contain each of the `item_count` items."""
        counts = np.zeros(item_count, np.int64)
        for rows in self:
            _, item_numbers = unpack_item_lists(rows)
            counts += np.bincount(item_numbers, minlength=item_count)
        return counts


@dataclass(frozen=True, kw_only=True)
class StoredBaskets:
    """Baskets with their ids, dates, segments and amounts, and the catalog of their items."""

    features: IndexFeatures
    rows: BasketRows
    catalog: pa.Table
    """The `name`, `label` and `categories` of each item number."""
    credit_notes: pa.Table = field(default_factory=partial(create_empty_table, ROW_SCHEMA))
    """The orders of which no purchase remains, in the order of their `basket_no`."""
    variants: pa.Table = field(default_factory=partial(create_empty_table, VARIANT_SCHEMA))
    """The labels and categories that the lines refer to."""
    catalog_values: pa.Table = field(
        default_factory=partial(create_empty_table, CATALOG_VALUE_SCHEMA)
    )
    """The labels and categories from a catalog input, sorted."""
    notes: list[str] = field(default_factory=list)
    repeated_item_count: int = 0
    """The number of times that a basket of the input listed an item again."""

    @classmethod
    def create_empty(cls, features: IndexFeatures, rows: BasketRows) -> Self:
        """Return baskets without items, to be collected in the empty `rows`."""
        return cls(
            features=features, rows=rows, catalog=build_name_only_catalog(pa.nulls(0, pa.string()))
        )

    @property
    def item_names(self) -> pa.Array:
        """The name of each item number."""
        return combine_chunks(self.catalog["name"])

    def iter_baskets(self, *, with_attributes: bool = False) -> Iterator[BasketBatch]:
        """Yield the items and amounts in batches, with the customers if there are any.

        With `with_attributes`, the batches also have the dates and segments.
        """
        names = self.item_names
        for rows in self.rows:
            offsets, item_numbers, amounts = unpack_basket_rows(rows)
            attributes = unpack_attributes(rows, self.features) if with_attributes else None
            customers = combine_chunks(rows["customer"]) if self.features.has_customers else None
            yield BasketBatch(offsets, item_numbers, names, None, attributes, amounts, customers)

    def get_tables(self) -> dict[str, Iterable[pa.Table]]:
        """Return the batches of rows to insert, by the name of their table."""
        stored_numbers = to_arrow(np.arange(1, len(self.catalog) + 1, dtype=np.int32))
        return {
            "catalog": [self.catalog.append_column("item_no", stored_numbers)],
            "baskets": self.rows.iter_with_lines(),
            "credit_notes": [self.credit_notes],
            "item_variants": [self.variants],
            "catalog_values": [self.catalog_values],
        }

    def replace_baskets(self, rows: BasketRows, catalog: pa.Table | None = None) -> Self:
        """Return baskets that were computed from these, and so have no lines and no credit notes.

        The labels and categories of `catalog`, by default the present one, become `catalog_values`.
        """
        catalog = self.catalog if catalog is None else catalog
        values = {"": catalog["label"]}
        if not catalog["categories"].null_count:
            for index, category in enumerate(self.features.categories):
                values[category] = _get_list_elements(catalog["categories"], index)
        value_tables = [
            pa.Table.from_arrays(
                [catalog["name"], pa.repeat(to_string_scalar(name), len(catalog)), column],
                schema=CATALOG_VALUE_SCHEMA,
            ).drop_null()
            for name, column in values.items()
        ]
        return replace(
            self,
            rows=rows,
            catalog=catalog,
            credit_notes=create_empty_table(ROW_SCHEMA),
            variants=create_empty_table(VARIANT_SCHEMA),
            catalog_values=pa.concat_tables(value_tables),
        )

    def map_to_category(self, level: str) -> Self:
        """Replace each item by its value of the category `level`, and drop items that have none.

        A basket that becomes empty still counts.
        """
        category_index = self._find_category_index(level)
        values = _get_list_elements(self.catalog["categories"], category_index).dictionary_encode()
        no_item = to_arrow(np.array([_NO_ITEM], np.int32))[0]  # `pa.scalar` would import pandas.
        new_numbers = to_numpy(pc.coalesce(values.indices, no_item))
        item_counts = self.rows.count_items(len(new_numbers))
        notes = list(self.notes)
        if dropped_count := int(np.count_nonzero(item_counts[new_numbers == _NO_ITEM])):
            category = self.features.categories[category_index]
            notes.append(f"Left out {format_count(dropped_count, 'item')} with no {category}.")
        features = replace(self.features, has_labels=False, categories=[])
        return replace(self, features=features, notes=notes).replace_baskets(
            self.rows.renumber_items(new_numbers), build_name_only_catalog(values.dictionary)
        )

    def rename_items(self, new_names: dict[str, str]) -> Self:
        """Replace the keys of `new_names` by their values. Item numbers do not change."""

        def rename_column(table: pa.Table, column: str) -> pa.Table:
            names = [new_names.get(name, name) for name in table[column].to_pylist()]
            values = pa.array(names, table[column].type)
            return table.set_column(table.column_names.index(column), column, values)

        return replace(
            self,
            catalog=rename_column(self.catalog, "name"),
            catalog_values=rename_column(self.catalog_values, "item"),
        )

    def restrict_to_items(self, names: list[str]) -> Self:
        """Remove all items but `names` from the baskets. Item numbers do not change."""
        new_numbers = [
            number if name in names else _NO_ITEM
            for number, name in enumerate(self.item_names.to_pylist())
        ]
        return replace(self, rows=self.rows.renumber_items(np.array(new_numbers, np.int32)))

    def drop_unused_catalog_values(self) -> Self:
        """Remove the values that a catalog input gave for items that `catalog` lacks."""
        is_used = pc.is_in(self.catalog_values["item"], self.item_names.cast(pa.string()))
        return replace(self, catalog_values=self.catalog_values.filter(is_used))

    def _find_category_index(self, level: str) -> int:
        """Return the index of the category `level`, in any letter case, or raise UsageError."""
        categories = self.features.categories
        for index, name in enumerate(categories):
            if name.lower() == str(level).lower():
                return index
        raise UsageError(
            "There is no category {level!r} for {option.level}.",
            hint="Choose one of {categories}."
            if categories
            else "Ingest with {option.category:COLUMN}.",
            code="unknown_category",
            level=level,
            categories=", ".join(categories),
        )


def unpack_attributes(rows: pa.Table, features: IndexFeatures) -> pa.Table | None:
    """Return the date and segments of `rows` in the form of `BasketBatch.attributes`."""
    names = list(features.segments)
    columns = [_get_list_elements(rows["segments"], index) for index in range(len(names))]
    if features.has_dates:
        names, columns = ["date", *names], [rows["date"], *columns]
    return pa.Table.from_arrays(columns, names) if names else None


def build_name_only_catalog(names: pa.Array) -> pa.Table:
    """Return a catalog of `names` whose labels and categories are null."""
    labels = pa.nulls(len(names), pa.string())
    categories = pa.nulls(len(names), pa.list_(pa.string()))
    return pa.Table.from_arrays([names, labels, categories], ["name", "label", "categories"])


def unpack_basket_rows(rows: pa.Table) -> tuple[Int64s, Int32s, Floats | None]:
    """Return the offsets, the 0-based item numbers and the amounts, if any, of `rows`."""
    amount_lists = combine_chunks(rows["amounts"])
    amounts = None if amount_lists.null_count else to_numpy(amount_lists.flatten())
    return *unpack_item_lists(rows), amounts


def unpack_item_lists(rows: pa.Table) -> tuple[Int64s, Int32s]:
    """Return the offsets and the 0-based item numbers of `rows`."""
    item_lists = combine_chunks(rows["item_nos"])
    offsets = compute_offsets(to_numpy(item_lists.value_lengths()))
    return offsets, np.subtract(np.from_dlpack(item_lists.flatten()), 1, dtype=np.int32)


def build_item_lists(
    offsets: Int64s, item_numbers: Int32s, amounts: Floats | None
) -> tuple[pa.Array, pa.Array]:
    """Return the columns `item_nos` and `amounts`, without repeated items and the number -1."""
    first_lines = find_first_lines(offsets, item_numbers)
    is_first = first_lines == np.arange(len(item_numbers))
    is_entry = is_first & (item_numbers != _NO_ITEM)
    list_offsets = to_arrow(compute_offsets(is_entry)[offsets])
    stored_numbers = to_arrow(item_numbers[is_entry] + np.int32(1))
    item_lists = pa.LargeListArray.from_arrays(list_offsets, stored_numbers)
    if amounts is None:
        return item_lists, pa.nulls(len(item_lists), pa.large_list(pa.float64()))
    totals = sum_by_first_line(amounts, first_lines, is_first)[is_entry]
    return item_lists, pa.LargeListArray.from_arrays(list_offsets, to_arrow(totals))


def _get_list_elements(lists: pa.ChunkedArray, index: int) -> pa.Array:
    """Return element `index` of each list. Unlike `pc.list_element`, this imports no pandas."""
    return combine_chunks(pc.list_flatten(pc.list_slice(lists, index, index + 1)))
