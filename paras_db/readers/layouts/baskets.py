"""The baskets layout: each line, list or row contains the items of one basket."""

from collections.abc import Iterable, Iterator

from paras_db.model.dataset import BasketBatch
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.frames import Frame, RowBatch, find_list_columns
from paras_db.readers.inference.first_lines import has_list_column
from paras_db.readers.layouts.basket_attributes import attach_basket_attributes, convert_rows
from paras_db.readers.layouts.basket_lines import read_basket_lines
from paras_db.readers.layouts.list_cells import split_cells, split_items
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.sources.files import InputPart
from paras_db.readers.values import strings
from paras_db.readers.values.lists import convert_encoded_columns


def read_baskets(parts: Iterable[InputPart], context: ReadContext) -> Iterator[BasketBatch]:
    """Yield a basket for each line or row of `parts`."""

    def iter_batches() -> Iterator[tuple[BasketBatch, RowBatch]]:
        for part in parts:
            if isinstance(part, Frame) or context.options.is_set("item") or has_list_column(part):
                yield from _read_basket_frame(to_frame(part, context), context)
            else:
                yield from read_basket_lines(part, context)

    return attach_basket_attributes(iter_batches(), context)


def _read_basket_frame(
    frame: Frame, context: ReadContext
) -> Iterator[tuple[BasketBatch, RowBatch]]:
    """Yield the baskets of `frame`, with their attribute columns."""
    columns = _select_item_columns(frame, context)

    def convert_batch(rows: RowBatch) -> BasketBatch:
        if len(columns) == 1:
            return split_cells(rows, 0, context)
        encoded_columns = [strings.encode_strings(column, context.notes) for column in rows.columns]
        return split_items(convert_encoded_columns(encoded_columns), context)

    return convert_rows([frame], lambda _: columns, convert_batch, context)


def _select_item_columns(frame: Frame, context: ReadContext) -> list[int]:
    """Return the column of the option `item`, or the only column of lists, or all that are kept."""
    if context.options.item is not None:
        return [frame.resolve_column(str(context.options.item))]
    columns = frame.select_item_columns(context)
    list_columns = find_list_columns(frame.get_sample_rows(), columns)
    if len(list_columns) == 1 and len(columns) > 1:
        label = format_value(frame.get_label(list_columns[0]))
        context.notes.add_message(f"Read baskets from the column {label} only.")
        return list_columns
    return columns
