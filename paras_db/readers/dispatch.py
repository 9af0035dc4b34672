"""The entry point: open the source, determine its layout, and call that layout's reader."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from paras_db.errors import DataError, LimitError, UsageError
from paras_db.messages import join_messages
from paras_db.model.dataset import BasketBatch, BasketDataset, Conventions, ItemsetDataset
from paras_db.model.orders import OrderBatch
from paras_db.readers import limits
from paras_db.readers.context import ReadContext
from paras_db.readers.frames import Frame
from paras_db.readers.inference.layout import check_later_part, infer_layout
from paras_db.readers.inference.separators import apply_known_separator
from paras_db.readers.layouts.basket_attributes import extract_customers
from paras_db.readers.layouts.baskets import read_baskets
from paras_db.readers.layouts.filters import apply_basket_filters
from paras_db.readers.layouts.grouping import REPEATED_ORDERS_TOPIC
from paras_db.readers.layouts.item_attributes import ItemAttributes
from paras_db.readers.layouts.itemsets import read_itemsets
from paras_db.readers.layouts.onehot import read_onehot
from paras_db.readers.layouts.order_frames import prepare_order_frames
from paras_db.readers.layouts.orders import read_order_lines, read_orders
from paras_db.readers.layouts.table import read_table
from paras_db.readers.options import COLUMN_OPTIONS, ITEM_ATTRIBUTE_OPTIONS, ReadOptions
from paras_db.readers.previews import CandidatePreviewer
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.sources.dispatch import Source, open_source
from paras_db.readers.sources.files import InputPart
from paras_db.readers.values.lists import iter_python_batches


def read_dataset(
    source: Any,
    options: ReadOptions,
    *,
    threads: int = 1,
    memory_limit: int | None = None,
    live: bool = False,
    conventions: Conventions | None = None,
    widen_bins: bool = False,
    keep_lines: bool = False,
    targets: Sequence[str] = (),
    is_ingest: bool = False,
    check_keys: bool = True,
) -> BasketDataset | ItemsetDataset:
    """Open `source` and determine its layout. Baskets are read, and may raise, during iteration.

    Args:
        source: Paths, a database, a data frame or an iterable of baskets.
        options: How to read `source`.
        threads: The number of threads that parse it.
        memory_limit: The bytes available to the whole job, which bound the grouping of orders.
        live: Yield each batch as soon as its lines have arrived.
        conventions: The conventions of the earlier inputs.
        widen_bins: Extend the names of the stored bins to cover new values, instead of mapping
            those to the existing names. `find_renamed_items` then returns the changes.
        keep_lines: In the orders layout, provide `orders`, which may be empty, and no `batches`.
            The caller then applies `max_basket_size`, and counts labels and categories.
        targets: The terms of the option `target`. One that names a column implies a table.
        is_ingest: Whether errors may suggest the options that only an ingest accepts.
        check_keys: Raise if ids of order lines span several days or stores.
    """
    context = ReadContext(
        options,
        threads,
        memory_limit,
        live,
        conventions=conventions or Conventions(),
        targets=targets,
        is_ingest=is_ingest,
        is_append=is_ingest and conventions is not None,
        checks_keys=check_keys,
    )
    opened_source = open_source(source, context)
    previewer = CandidatePreviewer(context, _read_source)
    opened_source = replace(opened_source, parts=previewer.track_parts(opened_source.parts))
    with previewer.add_previews():
        dataset = _read_source(opened_source, context, widen_bins, keep_lines)
    if isinstance(dataset, BasketDataset):
        dataset.batches = previewer.iter_with_previews(dataset.batches)
        if dataset.orders is not None:
            dataset.orders = previewer.iter_with_previews(dataset.orders)
    return dataset


def _read_source(
    opened_source: Source, context: ReadContext, widen_bins: bool = False, keep_lines: bool = False
) -> BasketDataset | ItemsetDataset:
    """Determine the layout of `opened_source`, and return the dataset of that layout's reader."""
    options = context.options
    layout, parts = _resolve_layout(opened_source, context)
    item_attributes = None
    if options.get_values(*ITEM_ATTRIBUTE_OPTIONS):
        item_attributes = ItemAttributes(context, layout)
    frames: Iterator[Frame] = (to_frame(part, context) for part in parts)
    if layout == "orders":
        frames = prepare_order_frames(frames, context, opened_source.reopen_first_part)
    is_unbounded = context.live and opened_source.is_pipe
    orders: Iterator[OrderBatch] | None = None
    batches: Iterator[BasketBatch]
    match layout:
        case "itemsets":
            return read_itemsets(frames, opened_source.names, context)
        case "orders" if is_unbounded:
            raise UsageError(
                "Orders are complete only at the end of the input; name a file.",
                code="orders_from_live_pipe",
            )
        case "orders" if keep_lines:
            orders, batches = read_order_lines(frames, context, item_attributes), iter(())
        case "orders":
            batches = read_orders(frames, context, item_attributes)
        case "table":
            batches = read_table(frames, context, is_unbounded, widen_bins)
        case "onehot":
            batches = read_onehot(frames, context)
        case _ if opened_source.baskets is not None:
            batches = iter_python_batches(opened_source.baskets, context)
        case _:
            batches = read_baskets(parts, context)

    def iter_batches_and_update_dataset() -> Iterator[BasketBatch]:
        filtered_batches = (
            apply_basket_filters(extract_customers(batch), context) for batch in batches
        )
        for batch in _validate_batches(filtered_batches, opened_source, context):
            dataset.conventions = context.get_updated_conventions()
            yield batch
        complete_dataset()

    def iter_orders_and_update_dataset(orders: Iterator[OrderBatch]) -> Iterator[OrderBatch]:
        yield from orders
        complete_dataset()

    def complete_dataset() -> None:
        dataset.repeated_order_count = context.notes.get_count(REPEATED_ORDERS_TOPIC)
        dataset.conventions = context.get_updated_conventions()
        dataset.date_format = context.inferred.get("date_format")
        if item_attributes:
            dataset.item_attributes = item_attributes.build_table(options.get_values("exclude"))

    dataset = BasketDataset(
        layout=layout,
        sources=opened_source.names,
        notes=context.notes.messages,
        batches=iter_batches_and_update_dataset(),
        orders=None if orders is None else iter_orders_and_update_dataset(orders),
        conventions=context.conventions,
    )
    return dataset


def _resolve_layout(source: Source, context: ReadContext) -> tuple[str, Iterator[InputPart]]:
    """Return the layout of the first part, and all parts, each checked as it is reached."""
    options = context.options
    if source.baskets is not None:
        _check_basket_list_options(options)
        return "baskets", iter(())
    parts = (apply_known_separator(part, context) for part in source.parts)
    first_part = next(parts, None)
    if first_part is None:
        raise _make_empty_source_error(source, context)
    layout = options.explicit_layout
    if layout is None:
        layout, first_part = infer_layout(first_part, context)
    options.check_layout_options(layout)
    later_parts = (check_later_part(part, layout, context) for part in parts)
    return layout, chain([first_part], later_parts)


def _check_basket_list_options(options: ReadOptions) -> None:
    """Raise if an option does not apply to a Python iterable of baskets."""
    if options.explicit_layout not in (None, "baskets"):
        raise UsageError(
            "The {layout} layout needs a data frame, not a list.",
            code="layout_requires_frame",
            layout=options.explicit_layout,
        )
    options.check_layout_options("baskets")
    options.reject_options((*COLUMN_OPTIONS, "item_separator"), "a list of baskets")


def _validate_batches(
    batches: Iterable[BasketBatch], source: Source, context: ReadContext
) -> Iterator[BasketBatch]:
    """Yield the non-empty batches. Raise if a basket is too large, or if there is no basket."""
    basket_count = 0
    for batch in batches:
        if len(batch.items) > limits.MAX_BASKET_ITEMS:
            is_too_large = np.diff(batch.offsets) > limits.MAX_BASKET_ITEMS
            if is_too_large.any():
                raise LimitError(
                    "Basket {basket_number:,} has more than the limit of {limit:,} items; "
                    "check the layout, or split that basket.",
                    code="basket_too_large",
                    basket_number=basket_count + 1 + int(is_too_large.argmax()),
                    limit=limits.MAX_BASKET_ITEMS,
                )
        if len(batch):
            basket_count += len(batch)
            yield batch
    if not basket_count:
        raise _make_empty_source_error(source, context)


def make_empty_input_error(source_names: Sequence[str], notes: Sequence[str]) -> DataError:
    """Return the error for input without baskets. Its hint is the `notes` on what was skipped."""
    return DataError(
        "There are no baskets in {source_names}; check that it is the right input.",
        hint=join_messages(notes),
        code="no_baskets",
        source_names=", ".join(source_names),
    )


def _make_empty_source_error(source: Source, context: ReadContext) -> DataError:
    notes = context.notes.list_messages(excluded_topic="empty_files")
    return make_empty_input_error(source.names, notes)
