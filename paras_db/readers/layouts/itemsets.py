"""The itemsets layout: itemsets that were counted elsewhere, with their counts or supports."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from paras_db.errors import DataError, UsageError
from paras_db.messages import Message
from paras_db.model.basket_filters import drop_unused_names
from paras_db.model.dataset import BasketBatch, ItemsetDataset
from paras_db.readers import limits
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.frames import Frame, RowBatch, normalize_column_name, peek_first, scan_frames
from paras_db.readers.inference.column_names import COUNT_COLUMN_NAMES, ITEMSET_COLUMN_NAMES
from paras_db.readers.layouts.list_cells import split_cells
from paras_db.readers.values import numbers, strings
from paras_db.runtime.arrays import Bools, Int64s, compute_offsets

Number = TypeVar("Number", int, float)

_ITEMS_COLUMN, _COUNT_COLUMN = 0, 1
# Large enough for supports rounded to nine digits, and too small for a wrong number of baskets.
_COUNT_TOLERANCE = 1e-3


def read_itemsets(
    frames: Iterable[Frame], source_names: list[str], context: ReadContext
) -> ItemsetDataset:
    """Read all itemsets. An export's metadata gives the number of baskets and the thresholds."""
    [first_frame], frames = peek_first(frames)
    _select_columns(first_frame)  # Missing columns are reported before a missing basket count.
    exported_count = _parse_metadata(first_frame, "baskets", int)
    min_support = _parse_metadata(first_frame, "min_support", float)
    min_confidence = _parse_metadata(first_frame, "min_confidence", float)
    max_length = _parse_metadata(first_frame, "max_length", int)
    is_export = exported_count is not None
    basket_count = _resolve_basket_count(exported_count, first_frame.name, context)
    item_chunks = [(np.empty(0, np.int32), strings.to_strings([]))]
    size_chunks, count_chunks = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for rows in scan_frames(frames, _select_columns):
        batch = split_cells(rows, _ITEMS_COLUMN, context, split_at_spaces=True, trim=not is_export)
        counts, sizes = _parse_counts(rows, basket_count), np.diff(batch.offsets)
        is_invalid = (sizes == 0) & (counts != basket_count)
        if is_invalid.any():
            raise DataError(
                "{location} has no items; correct or remove it.",
                code="empty_itemset",
                location=rows.locate_row(int(is_invalid.argmax())),
            )
        keep_mask = (sizes > 0) & (counts > 0)
        context.notes.add_count(
            "Skipped {count} that is empty or never occurs.", int((~keep_mask).sum()), "itemset"
        )
        item_chunks.append((batch.items[np.repeat(keep_mask, sizes)], batch.names))
        size_chunks.append(sizes[keep_mask])
        count_chunks.append(counts[keep_mask])
    codes, names = strings.merge_dictionaries(item_chunks)
    offsets = compute_offsets(np.concatenate(size_chunks))
    itemsets = drop_unused_names(BasketBatch(offsets, np.concatenate(codes), names))
    if not len(itemsets) and not is_export:
        raise DataError(
            "{source_name} holds no itemsets; check that it is the right input.",
            code="no_itemsets",
            source_name=first_frame.name,
        )
    return ItemsetDataset(
        layout="itemsets",
        sources=source_names,
        notes=context.notes.messages,
        itemsets=itemsets,
        counts=np.concatenate(count_chunks),
        basket_count=basket_count,
        min_support=min_support,
        min_confidence=min_confidence,
        max_length=max_length,
    )


def _select_columns(frame: Frame) -> list[int]:
    """Return the column of items and the column of counts or supports."""
    columns = []
    for accepted_names in ITEMSET_COLUMN_NAMES, COUNT_COLUMN_NAMES:
        name = next(filter(frame.find_columns, accepted_names), None)
        if name is None:
            raise DataError(
                "Itemsets need a column named {accepted_names}, but {source_name} has {columns}; "
                "rename one, in the file or with {option.sql}.",
                code="missing_itemset_column",
                accepted_names=" or ".join(accepted_names),
                source_name=frame.name,
                columns=frame.format_column_names(),
            )
        columns.append(frame.resolve_column(name))
    return columns


def _parse_metadata(frame: Frame, key: str, number_type: type[Number]) -> Number | None:
    """Return an export's metadata value: an integer from 1 up, or a float from 0 to 1."""
    text = frame.metadata.get(f"paras_db.{key}".encode(), b"").decode(errors="replace")
    if not text:
        return None
    with suppress(ValueError):
        value = number_type(text)
        is_in_range = value >= 1 if number_type is int else 0 <= value <= 1
        if is_in_range:
            return value
    raise DataError(
        "{source_name} has {value} as paras_db.{key} in its metadata; export it again.",
        code="invalid_export_metadata",
        source_name=frame.name,
        value=format_value(text),
        key=key,
    )


def _resolve_basket_count(
    exported_count: int | None, source_name: str, context: ReadContext
) -> int:
    """Return the number of baskets, from the export or the option `baskets`, which must agree."""
    option_count = context.options.baskets
    if exported_count and option_count and exported_count != option_count:
        raise UsageError(
            "{source_name} was counted over {basket_count:,} baskets; leave out {option.baskets}.",
            code="conflicting_basket_count",
            source_name=source_name,
            basket_count=exported_count,
        )
    basket_count = exported_count or option_count
    if basket_count is None:
        raise UsageError(
            "{source_name} does not say how many baskets its itemsets were counted over; "
            "give {option.baskets:N}.",
            code="missing_basket_count",
            source_name=source_name,
        )
    if basket_count > limits.MAX_COUNT:
        raise UsageError(
            "The number of baskets must be at most {limit:,}.",
            code="basket_count_too_large",
            limit=limits.MAX_COUNT,
        )
    return int(basket_count)


def _parse_counts(rows: RowBatch, basket_count: int) -> Int64s:
    """Return the count of each itemset, converting supports. Raise for an impossible value."""

    def check_counts(is_valid: Bools, code: str, problem: Message) -> None:
        if not is_valid.all():
            raise rows.make_cell_error(_COUNT_COLUMN, int(is_valid.argmin()), problem, code)

    values, _ = numbers.parse_column(rows.columns[_COUNT_COLUMN])
    check_counts(
        np.isfinite(values), "invalid_number", Message("which is not a number; correct it")
    )
    if normalize_column_name(rows.names[_COUNT_COLUMN]) == "support":
        check_counts(
            (values >= 0) & (values <= 1),
            "invalid_support",
            Message("which is not a share from 0 to 1; if the column holds counts, name it count"),
        )
        values = values * basket_count
        check_counts(
            np.abs(values - np.rint(values)) <= _COUNT_TOLERANCE + values * np.finfo(float).eps,
            "fractional_count",
            Message(
                "which is not a whole count out of {basket_count:,}; "
                "check {option.baskets}, or give unrounded supports or a count column",
                basket_count=basket_count,
            ),
        )
    else:
        check_counts(
            (values >= 0) & (values == np.rint(values)),
            "invalid_count",
            Message("which is not a count; correct it"),
        )
        check_counts(
            values <= basket_count,
            "count_exceeds_baskets",
            Message(
                "which is more than the {basket_count:,} baskets; check {option.baskets}",
                basket_count=basket_count,
            ),
        )
    return np.rint(values).astype(np.int64)
