"""The orders layout: a row for each item of an order, in any sequence."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from paras_db.errors import UsageError
from paras_db.messages import Message, Option
from paras_db.model.basket_filters import drop_baskets, drop_items, drop_unused_names
from paras_db.model.dataset import BasketBatch
from paras_db.model.netting import net_orders
from paras_db.model.orders import DECIMAL_DIGITS, NO_ITEM, OrderBatch, OrderLines
from paras_db.readers.ambiguity import LayoutCandidate, make_ambiguity_error
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.frames import (
    Frame,
    RowBatch,
    RowLocator,
    is_list_literal,
    peek_first,
    sample_columns,
    scan_frames,
)
from paras_db.readers.inference.separators import find_item_separator
from paras_db.readers.layouts.basket_attributes import (
    attach_basket_attributes,
    count_attribute_columns,
    select_attribute_columns,
)
from paras_db.readers.layouts.filters import find_large_orders, remove_excluded_items
from paras_db.readers.layouts.grouping import INTERNAL_KEY_SEPARATOR, group_order_fragments
from paras_db.readers.layouts.item_attributes import ItemAttributes
from paras_db.readers.layouts.line_variants import encode_variant_keys
from paras_db.readers.layouts.list_cells import split_cells
from paras_db.readers.values import numbers, strings
from paras_db.readers.values.decimal_marks import DecimalMarkDetector
from paras_db.runtime.arrays import (
    Bools,
    Floats,
    Int32s,
    Int64s,
    compute_offsets,
    to_arrow,
    to_numpy,
)

_NUMERIC_OPTIONS = ("quantity", "price", "amount")
_MERGED_BATCH_COUNT = 8


def read_orders(
    frames: Iterable[Frame], context: ReadContext, item_attributes: ItemAttributes | None = None
) -> Iterator[BasketBatch]:
    """Yield the net basket of each order, and count its lines' values in `item_attributes`."""
    batches = read_order_lines(frames, context, item_attributes)
    return (convert_to_baskets(orders, context, item_attributes) for orders in batches)


def read_order_lines(
    frames: Iterable[Frame], context: ReadContext, item_attributes: ItemAttributes | None = None
) -> Iterator[OrderBatch]:
    """Yield each order with all its lines, whatever `max_basket_size` is."""
    source_names: list[str] = []

    def record_name(frame: Frame) -> Frame:
        source_names.append(frame.name)
        return frame

    fragments = read_order_fragments(map(record_name, frames), context, item_attributes)
    line_fields = item_attributes.line_fields if item_attributes else []
    return group_order_fragments(fragments, context, source_names, line_fields)


def read_order_fragments(
    frames: Iterable[Frame], context: ReadContext, item_attributes: ItemAttributes | None = None
) -> Iterator[OrderBatch]:
    """Yield fragments of orders, whose `names` are variant keys.

    A fragment is the purchases, or the returns, in one batch that have the same frame, id, date,
    segments and customer. The first batch is read and checked before this returns.
    """
    converter = _LineConverter(context, item_attributes)
    batches: Iterator[tuple[RowBatch, int]] = (
        (rows, source_index)
        for source_index, frame in enumerate(frames)
        for rows in scan_frames([frame], converter.select_columns)
    )
    first_batches, batches = peek_first(batches)
    for rows, _ in first_batches:
        converter.detect_list_cells(rows)

    def iter_fragments() -> Iterator[OrderBatch]:
        fragments = context.map_tasks(
            lambda merged: converter.convert_batch(*merged), _merge_small_batches(batches)
        )
        yield from attach_basket_attributes(fragments, context, INTERNAL_KEY_SEPARATOR)
        converter.mark_detector.check_assumptions(context)
        context.inferred["decimal_mark"] = converter.mark_detector.get_mark_to_store()

    return iter_fragments()


def convert_to_baskets(
    orders: OrderBatch, context: ReadContext, item_attributes: ItemAttributes | None = None
) -> BasketBatch:
    """Return the baskets that remain of `orders` after netting and `max_basket_size`."""
    options = context.options
    if options.max_basket_size is not None:
        is_too_large = find_large_orders(orders, options.max_basket_size, context.notes)
        orders = orders.take_orders(np.flatnonzero(~is_too_large))
    if item_attributes:
        item_attributes.add_lines(orders)
    lines = orders.lines
    amounts = lines.amounts if options.get_values("price", "amount") else None
    baskets = BasketBatch(
        orders.offsets, lines.items, orders.names, orders.ids, orders.attributes, amounts
    )
    if not lines.is_return.any():
        return drop_unused_names(drop_items(baskets, lines.items == NO_ITEM))
    net = net_orders(orders)
    if amounts is not None:
        baskets = replace(baskets, amounts=np.where(net.is_entry, net.line_totals, 0))
    baskets = drop_items(baskets, ~(net.is_entry | net.is_repeat))
    return drop_unused_names(drop_baskets(baskets, ~net.is_basket))


class _LineConverter:
    """Converts batches of order lines to fragments.

    A batch has the columns of the id, date, segments and customer, then the item, then the numeric
    options that are set, then the item attributes.
    """

    def __init__(self, context: ReadContext, item_attributes: ItemAttributes | None) -> None:
        options = context.options
        self.mark_detector = DecimalMarkDetector(options.decimal, context.conventions.decimal_mark)
        self._context = context
        self._item_attribute_names = item_attributes.line_column_names if item_attributes else []
        self._id_count = len(options.get_values("id"))
        self._item_column = count_attribute_columns(options)
        numeric_options = filter(options.is_set, _NUMERIC_OPTIONS)
        self._column_by_option = {
            name: column for column, name in enumerate(numeric_options, self._item_column + 1)
        }
        self._has_list_cells = False

    def select_columns(self, frame: Frame) -> list[int]:
        """Return the columns of `frame` in the order that the other methods expect."""
        options = self._context.options
        line_names = options.get_values("item", *_NUMERIC_OPTIONS)
        exclusive_columns = list(map(frame.resolve_column, options.get_values("id") + line_names))
        if len(set(exclusive_columns)) < len(exclusive_columns):
            raise UsageError(
                "{option.id}, {option.item}, {option.quantity} and the price or amount must be "
                "different columns.",
                code="column_used_twice",
            )
        attribute_columns = select_attribute_columns(frame, self._context)
        return attribute_columns + list(
            map(frame.resolve_column, line_names + self._item_attribute_names)
        )

    def detect_list_cells(self, rows: RowBatch) -> None:
        """Determine from the first batch whether a cell of the item column has several items."""
        options, item_array = self._context.options, rows.columns[self._item_column]
        sample_rows = sample_columns([*rows.columns[: self._id_count], item_array])
        item_cells = [row[-1] for row in sample_rows if row[-1]]
        self._has_list_cells = (
            strings.is_list(item_array.type)
            or (bool(item_cells) and all(map(is_list_literal, item_cells)))
            or options.is_set("item_separator")
        )
        if self._has_list_cells:
            options.reject_options(("price", "amount"), "cells of several items")
            if self._item_attribute_names:
                raise UsageError(
                    "Cells of several items need a {option.catalog} for labels and categories.",
                    code="catalog_required",
                )
            return
        are_ids_unique = len({tuple(row[:-1]) for row in sample_rows}) == len(sample_rows)
        if are_ids_unique and not options.layout and (separator := find_item_separator(item_cells)):
            candidates = [
                LayoutCandidate("a cell holds several items", {"item_separator": separator}),
                LayoutCandidate("a cell is one item", {"layout": "orders"}),
            ]
            cause = Message(
                "Each id has one line, and {column} seems to hold lists",
                column=format_value(rows.names[self._item_column]),
            )
            raise make_ambiguity_error(
                cause, sample_rows, candidates, self._context, code="ambiguous_item_separator"
            )

    def convert_batch(self, rows: RowBatch, source_indexes: Int32s) -> tuple[OrderBatch, RowBatch]:
        """Return the fragments of `rows`, and the attribute columns of each. It is thread-safe."""
        notes = self._context.notes
        attribute_rows = rows.select_columns(slice(self._item_column))
        attributes = [strings.encode_strings(column) for column in attribute_rows.columns]
        id_codes = [codes for codes, _ in attributes[: self._id_count]]
        keep_mask = np.all([codes != strings.MISSING for codes in id_codes], axis=0)
        notes.add_count("Skipped {count} with no id.", int((~keep_mask).sum()), "line")
        if self._has_list_cells:
            lists = split_cells(rows, self._item_column, self._context)
            items, names, has_no_item = lists.items, lists.names, np.diff(lists.offsets) == 0
        else:
            items, names = strings.encode_strings(rows.columns[self._item_column], notes)
            has_no_item = items == strings.MISSING
        if has_no_item.any():
            is_total = keep_mask & has_no_item & _match_total_labels(attributes[0])
            notes.add_count("Skipped {count} of totals.", int(is_total.sum()), "line")
            keep_mask &= ~is_total
        keep_mask, quantities, amounts = self._read_numeric_columns(rows, keep_mask)
        is_return = np.zeros(len(rows), np.bool_) if quantities is None else quantities < 0
        notes.add_count(
            "Skipped {count} with no item, whose orders still count as baskets.",
            int((has_no_item & keep_mask & ~is_return).sum()),
            "line",
        )

        # A cell of several items gives a line for each, and an empty one a line without an item.
        line_rows = np.arange(len(rows))
        if self._has_list_cells:
            items = np.insert(items, lists.offsets[:-1][has_no_item], NO_ITEM)
            line_rows = np.repeat(line_rows, np.maximum(np.diff(lists.offsets), 1))
        is_kept, is_line_return = keep_mask[line_rows], is_return[line_rows]
        items = remove_excluded_items(items, names, is_kept & ~is_line_return, self._context)
        is_kept &= ~is_line_return | (items != NO_ITEM)
        value_columns = rows.columns[len(rows.columns) - len(self._item_attribute_names) :]
        variants, variant_keys = encode_variant_keys((items, names), value_columns)

        keys: list[NDArray[Any]] = [codes for codes, _ in attributes]
        keys += [key for key in (source_indexes, is_return) if (key != key[0]).any()]
        kept_rows = line_rows[is_kept]
        grouped, offsets = _group_lines([key[kept_rows] for key in keys], np.flatnonzero(is_kept))
        variants, grouped_rows = variants[grouped], line_rows[grouped]
        has_item = variants != NO_ITEM
        lines = OrderLines.from_items(
            variants,
            quantities=None
            if quantities is None
            else np.where(has_item, quantities[grouped_rows], 1),
            amounts=None if amounts is None else np.where(has_item, amounts[grouped_rows], 0),
        )
        first_rows = grouped_rows[offsets[:-1]]
        fragments = OrderBatch(
            offsets, lines, variant_keys, source_indexes=source_indexes[first_rows]
        )
        return fragments, attribute_rows.select_rows(first_rows)

    def _read_numeric_columns(
        self, rows: RowBatch, keep_mask: Bools
    ) -> tuple[Bools, Floats | None, Floats | None]:
        """Return `keep_mask` without quantities of 0, and the quantities and amounts, if any."""
        notes = self._context.notes
        # The price or amount is parsed first, as it is the better evidence of the decimal mark.
        parsed = {}
        for name, column in reversed(self._column_by_option.items()):
            needs_magnitude = name != "quantity" or "price" in self._column_by_option
            detector = self.mark_detector if needs_magnitude else None
            parsed[name] = numbers.parse_column(
                rows.columns[column], detector=detector, is_money=name != "quantity"
            )
        values: dict[str, Floats] = {}
        for name, column in self._column_by_option.items():
            values[name], is_invalid = parsed[name]
            is_invalid = is_invalid & keep_mask
            if is_invalid.any():
                problem = Message(
                    "which is not a number; correct it, or leave out {name}", name=Option(name)
                )
                row = int(is_invalid.argmax())
                raise rows.make_cell_error(column, row, problem, "invalid_number")
            missing_count = int((keep_mask & np.isnan(values[name])).sum())
            if name == "quantity":
                notes.add_count(
                    "Took {count} with a quantity of 0 or less as returns.",
                    int((keep_mask & (values[name] <= 0)).sum()),
                    "line",
                )
                keep_mask = keep_mask & (values[name] != 0)
                notes.add_count("Took {count} with no quantity as bought.", missing_count, "line")
            else:
                notes.add_count(
                    "Took {count} with no {name} as free.", missing_count, "line", name=name
                )
        quantities = np.nan_to_num(values["quantity"], nan=1) if "quantity" in values else None
        amounts = values.get("price", values.get("amount"))
        if amounts is not None and quantities is not None:
            if "price" in values:
                amounts = amounts * quantities
            # Some exports give the amount of a return without its sign.
            amounts = np.where(quantities < 0, -np.abs(amounts), amounts)
        if amounts is not None:
            amounts = np.nan_to_num(amounts).round(DECIMAL_DIGITS)
        return keep_mask, quantities, amounts


def _match_total_labels(column: strings.EncodedColumn) -> Bools:
    """Return which cells of `column` are a word such as "Total"."""
    codes, texts = column
    return np.append(strings.match_pattern(texts, numbers.TOTAL_PATTERN), False)[codes]


def _group_lines(keys: list[NDArray[Any]], lines: Int64s) -> tuple[Int64s, Int64s]:
    """Return `lines` grouped by equal `keys` in order of first appearance, and the group offsets.

    Without this step, each line of shuffled input would be a row for DuckDB to sort.
    """
    is_run_start = np.ones(len(lines), np.bool_)
    is_run_start[1:] = np.any([codes[1:] != codes[:-1] for codes in keys], axis=0)
    run_starts = np.flatnonzero(is_run_start)
    run_groups = np.zeros(len(run_starts), np.int64)
    for codes in keys:
        pairs = to_arrow(run_groups << 32 | (codes[run_starts] + 1)).dictionary_encode()
        run_groups = to_numpy(pairs.indices).astype(np.int64)
    if run_groups.max(initial=-1) + 1 == len(run_starts):
        return lines, np.append(run_starts, len(lines))
    line_groups = np.repeat(run_groups, np.diff(run_starts, append=len(lines)))
    sorted_lines = np.sort(line_groups << 32 | lines) & 0xFFFFFFFF
    return sorted_lines, compute_offsets(np.bincount(line_groups))


def _merge_small_batches(
    batches: Iterable[tuple[RowBatch, int]],
) -> Iterator[tuple[RowBatch, Int32s]]:
    """Concatenate batches of equal types, since each has a cost per distinct value.

    Each batch is paired with its source's index, and each result with that of every row.
    """
    for _, same_types in groupby(batches, lambda pair: [column.type for column in pair[0].columns]):
        while pairs := list(islice(same_types, _MERGED_BATCH_COUNT)):
            group, source_indexes = zip(*pairs, strict=True)
            chunks = zip(
                *(map(strings.decode_dictionary, rows.columns) for rows in group), strict=True
            )
            sizes = np.array(list(map(len, group)))
            locators = [rows.locate_row for rows in group]
            locator = partial(_locate_merged_row, compute_offsets(sizes), locators)
            merged = RowBatch(group[0].names, list(map(pa.concat_arrays, chunks)), locator)
            yield merged, np.repeat(np.array(source_indexes, np.int32), sizes)


def _locate_merged_row(offsets: Int64s, locators: list[RowLocator], row: int) -> str:
    batch_index = bisect(offsets, row) - 1
    return locators[batch_index](row - int(offsets[batch_index]))
