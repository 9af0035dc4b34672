"""Read the columns that describe a whole basket: its id, date, segments and customer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import pyarrow as pa

from paras_db.errors import UsageError
from paras_db.model.dataset import BasketBatch
from paras_db.model.orders import CUSTOMER_ATTRIBUTE, OrderBatch
from paras_db.readers.context import ReadContext
from paras_db.readers.frames import ColumnSelector, Frame, RowBatch, scan_frames
from paras_db.readers.layouts.dates import DateParser, TimestampGetter
from paras_db.readers.options import BASKET_ATTRIBUTE_OPTIONS, ReadOptions
from paras_db.readers.values import strings

KEY_SEPARATOR = " | "
"""The text between the parts of a compound id."""


@dataclass(frozen=True)
class TableBatch:
    """Rows of a table before they become baskets. `ids` and `attributes` are as in BasketBatch."""

    columns: dict[str, strings.EncodedColumn]
    ids: pa.Array | None = None
    attributes: pa.Table | None = None
    raw_columns: dict[str, pa.Array] = field(default_factory=dict)
    """The columns that are not yet encoded."""


AnyBatch = TypeVar("AnyBatch", BasketBatch, OrderBatch, TableBatch)


@dataclass(frozen=True)
class _PendingBatch(Generic[AnyBatch]):
    """A batch whose dates may depend on later input."""

    batch: AnyBatch
    id_columns: list[pa.Array]
    segment_columns: list[pa.Array]
    get_timestamps: TimestampGetter | None


def count_attribute_columns(options: ReadOptions) -> int:
    return len(options.get_values(*BASKET_ATTRIBUTE_OPTIONS))


def select_attribute_columns(frame: Frame, context: ReadContext) -> list[int]:
    """Return the columns of the id, the date, the segments and the customer, in that order."""
    return list(map(frame.resolve_column, context.options.get_values(*BASKET_ATTRIBUTE_OPTIONS)))


def convert_rows(
    frames: Iterable[Frame],
    select_item_columns: ColumnSelector,
    convert: Callable[[RowBatch], AnyBatch],
    context: ReadContext,
    by_name: bool = False,
) -> Iterator[tuple[AnyBatch, RowBatch]]:
    """Yield `convert` of each batch of item columns, with its unconverted attribute columns."""
    attribute_count = count_attribute_columns(context.options)

    def select_columns(frame: Frame) -> list[int]:
        return select_item_columns(frame) + select_attribute_columns(frame, context)

    def convert_batch(rows: RowBatch) -> tuple[AnyBatch, RowBatch]:
        item_count = len(rows.names) - attribute_count
        item_rows = rows.select_columns(slice(item_count))
        return convert(item_rows), rows.select_columns(slice(item_count, None))

    return context.map_tasks(convert_batch, scan_frames(frames, select_columns, by_name))


def attach_basket_attributes(
    batches: Iterable[tuple[AnyBatch, RowBatch]],
    context: ReadContext,
    key_separator: str = KEY_SEPARATOR,
) -> Iterator[AnyBatch]:
    """Set the `ids` and `attributes` of each batch from its attribute columns.

    Batches are buffered while their dates depend on an undetermined order of day and month.
    """
    has_date = context.options.is_set("date")
    id_count = len(context.options.get_values("id"))
    first_segment = id_count + len(context.options.get_values("date"))
    date_parser = DateParser(context)
    attribute_names: list[str] = []
    queue: deque[_PendingBatch[AnyBatch]] = deque()

    def pop_ready_batches() -> Iterator[AnyBatch]:
        while queue:
            pending = queue[0]
            columns: list[pa.Array] = pending.segment_columns
            if pending.get_timestamps:
                timestamps = pending.get_timestamps()
                if timestamps is None:
                    return
                columns = [timestamps, *columns]
            queue.popleft()
            ids = strings.join_strings(pending.id_columns, key_separator) if id_count else None
            attributes = pa.Table.from_arrays(columns, attribute_names) if columns else None
            yield replace(pending.batch, ids=ids, attributes=attributes)

    for batch, rows in batches:
        if not attribute_names:
            attribute_names = _get_attribute_names(rows.names[first_segment:], context.options)
        id_columns = [strings.to_normalized_strings(column) for column in rows.columns[:id_count]]
        segments = [
            strings.to_normalized_strings(column, missing_as_null=True)
            for column in rows.columns[first_segment:]
        ]
        date_rows = rows.select_columns(slice(id_count, first_segment))
        get_timestamps = date_parser.parse_columns(date_rows) if has_date else None
        queue.append(_PendingBatch(batch, id_columns, segments, get_timestamps))
        yield from pop_ready_batches()
    date_parser.finish_input()
    yield from pop_ready_batches()
    if queue:
        raise date_parser.build_ambiguity_error()


def extract_customers(batch: BasketBatch) -> BasketBatch:
    """Move the attribute `CUSTOMER_ATTRIBUTE`, if `batch` has it, to the field `customers`."""
    if batch.attributes is None or CUSTOMER_ATTRIBUTE not in batch.attributes.column_names:
        return batch
    attributes = batch.attributes.drop_columns(CUSTOMER_ATTRIBUTE)
    return replace(
        batch,
        attributes=attributes if attributes.num_columns else None,
        customers=batch.attributes[CUSTOMER_ATTRIBUTE].combine_chunks(),
    )


def _get_attribute_names(text_column_names: list[str], options: ReadOptions) -> list[str]:
    """Return the column names of `BasketBatch.attributes`. Raise if two are equal but for case."""
    names = ["date", *text_column_names] if options.is_set("date") else list(text_column_names)
    if options.is_set("customer"):
        names[-1] = CUSTOMER_ATTRIBUTE
    if len(set(map(str.casefold, names))) < len(names):
        raise UsageError(
            "Each {option.segment} needs a name of its own, and not 'date' with {option.date}.",
            code="duplicate_segment",
        )
    return names
