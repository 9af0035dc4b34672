"""Conversion of Arrow lists and Python baskets to `BasketBatch`, and of Python values to Arrow."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import reduce
from itertools import chain, count, islice
from operator import iadd
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.model.basket_filters import drop_items
from paras_db.model.dataset import BasketBatch
from paras_db.readers import limits
from paras_db.readers.context import MessageLog, ReadContext, format_value
from paras_db.readers.values import strings, typed_numbers
from paras_db.runtime.arrays import Int32s, Int64s, compute_offsets, to_arrow, to_numpy

_BUILTIN_COLLECTIONS = frozenset({list, tuple, set, frozenset})
_COLLECTION_TYPES = (*_BUILTIN_COLLECTIONS, np.ndarray)
_FIRST_BATCH_BASKETS = 256
_PACK_CHUNK_BASKETS = 1024
"""Few enough baskets that their items stay in the CPU cache over several passes."""


def convert_arrow_lists(
    lists: pa.Array | pa.ChunkedArray, notes: MessageLog | None = None, trim: bool = True
) -> BasketBatch:
    """Convert an array of lists of scalars. A null list is an empty basket, a null is no item."""
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.combine_chunks()
    if not strings.is_list(lists.type):
        raise DataError(
            "Baskets must be lists of items, not values of type {data_type}.",
            code="baskets_not_lists",
            data_type=str(lists.type),
        )
    lengths = pc.list_value_length(lists).cast(pa.int64())
    if lengths.null_count:
        lengths = pc.coalesce(lengths, to_arrow(np.zeros(1, np.int64))[0])
    codes, names = strings.encode_strings(lists.flatten(), notes, trim)
    return build_basket_batch(compute_offsets(to_numpy(lengths)), codes, names)


def to_arrow_lists(baskets: BasketBatch) -> pa.Array:
    """Return each basket as an Arrow list of item names."""
    item_names = baskets.names.take(to_arrow(baskets.items))
    return pa.LargeListArray.from_arrays(to_arrow(baskets.offsets), item_names)


def build_basket_batch(offsets: Int64s, codes: Int32s, names: pa.Array) -> BasketBatch:
    """Return the baskets `codes[offsets[i]:offsets[i + 1]]`, without missing codes."""
    return drop_items(BasketBatch(offsets, codes, names), codes == strings.MISSING)


def convert_encoded_columns(columns: list[strings.EncodedColumn]) -> BasketBatch:
    """Return one basket for each row of the dictionary-encoded `columns`."""
    column_codes, names = strings.merge_dictionaries(columns)
    codes = np.stack(column_codes, axis=1).ravel()
    offsets = np.arange(0, len(codes) + 1, len(columns), dtype=np.int64)
    return build_basket_batch(offsets, codes, names)


def iter_python_batches(baskets: Iterable[Any], context: ReadContext) -> Iterator[BasketBatch]:
    """Yield batches of about `limits.BATCH_CELLS` items, iterating over `baskets` once.

    A live iterator is never read ahead, so each of its baskets is a batch.
    """
    is_live = context.live and isinstance(baskets, Iterator)
    batch_size = 1 if is_live else _FIRST_BATCH_BASKETS
    iterator = iter(baskets)
    while chunk := list(islice(iterator, batch_size)):
        batch = convert_python_baskets(chunk, context.notes)
        yield batch
        if not is_live:
            batch_size = 1 + limits.BATCH_CELLS * len(chunk) // (len(batch.items) + len(chunk))


def convert_python_baskets(baskets: list[Any], notes: MessageLog | None = None) -> BasketBatch:
    """Convert a list of collections of items. None and NaN are no items."""
    if not set(map(type, baskets)) <= _BUILTIN_COLLECTIONS:
        baskets = list(map(_convert_basket_to_list, baskets))
    offsets = compute_offsets(np.fromiter(map(len, baskets), np.int64, len(baskets)))
    codes, raw_names = _encode_items(baskets, int(offsets[-1]))
    normalized_codes, names = strings.encode_strings(raw_names, notes)
    return build_basket_batch(offsets, normalized_codes[codes], names)


def _encode_items(baskets: list[Any], item_count: int) -> strings.EncodedColumn:
    """Dictionary-encode the `item_count` items of `baskets`, without normalizing their names."""
    if type(next(chain.from_iterable(baskets), None)) is int:
        # Packing integers takes half the time of a dict lookup. It fails on any other type,
        # except that True is packed as 1.
        with suppress(struct.error):
            packed = b"".join(
                _pack_integers(baskets[start : start + _PACK_CHUNK_BASKETS])
                for start in range(0, len(baskets), _PACK_CHUNK_BASKETS)
            )
            return strings.encode_strings(to_arrow(np.frombuffer(packed, np.int64)))
    # Looking up a new item assigns it the next code.
    code_by_item: defaultdict[Any, int] = defaultdict(count().__next__)
    items = chain.from_iterable(baskets)
    try:
        codes = np.fromiter(map(code_by_item.__getitem__, items), np.int32, item_count)
    except TypeError:
        raise DataError(
            "Items must be texts or numbers, but a basket holds a collection.", code="nested_item"
        ) from None
    return codes, strings.to_strings(list(map(to_item_text, code_by_item)))


def _pack_integers(baskets: list[Any]) -> bytes:
    """Return the items of `baskets` as native 64-bit integers, or raise `struct.error`."""
    items: list[int] = reduce(iadd, baskets, [])
    return struct.Struct(f"{len(items)}q").pack(*items)


def _convert_basket_to_list(basket: Any) -> list[Any]:
    if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
        raise DataError(
            "A basket must be a list of items, not the {type_name} {value}.",
            hint="Pass a list of lists, or a data frame for rows with named columns.",
            code="basket_not_a_list",
            type_name=type(basket).__name__,
            value=format_value(basket),
        )
    return basket.tolist() if isinstance(basket, np.ndarray) else list(basket)


def convert_python_column(values: Any) -> pa.Array:
    """Convert a sequence of Python scalars or collections to Arrow. Mixed types become strings."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        column = pa.array(values, from_pandas=True)
        if isinstance(values, tuple) and getattr(column.type, "tz", None):
            # A tuple is a column of database rows. Arrow gives it the offset of its first value.
            column = column.cast(pa.timestamp(column.type.unit, "UTC"))
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if not any(isinstance(value, _COLLECTION_TYPES) for value in values):
        return strings.to_strings(list(map(_format_mixed_cell, values)))
    baskets = [value if to_item_text(value) else () for value in values]
    return to_arrow_lists(convert_python_baskets(baskets))


def _format_mixed_cell(value: Any) -> str:
    """Format a cell of a column of mixed types, with a tag if it is a fractional number."""
    text = to_item_text(value)
    is_typed_number = isinstance(value, float | np.floating | Decimal)
    return typed_numbers.add_tag(text) if is_typed_number else text


def to_item_text(item: Any) -> str:
    """Format a Python value as `strings.encode` formats it in Arrow. A missing value is empty."""
    if isinstance(item, str):
        return item.removesuffix(typed_numbers.TAG)
    if isinstance(item, bool | np.bool_):
        return str(item).lower()
    # NaN and pandas' NaT, which is a datetime, are not equal to themselves.
    if isinstance(item, float | np.floating | Decimal):
        # `or 0` turns -0.0 into 0.
        return "" if item != item else strings.format_number(item or 0)
    if isinstance(item, datetime) and item == item:
        _, texts = strings.encode_strings(pa.array([item]))
        return str(texts[0])
    if isinstance(item, bytes):
        return item.decode(errors="surrogateescape")
    is_missing = item is None or type(item).__name__ in ("NAType", "NaTType")
    return "" if is_missing else str(item)
