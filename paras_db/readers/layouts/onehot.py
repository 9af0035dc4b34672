"""The onehot layout: a column for each item, which is true or positive if a basket contains it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from paras_db.messages import Message
from paras_db.model.basket_filters import drop_unused_names
from paras_db.model.dataset import BasketBatch
from paras_db.readers.ambiguity import LayoutCandidate, make_ambiguity_error
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.frames import Frame, RowBatch
from paras_db.readers.inference.column_names import is_key_name
from paras_db.readers.inference.heuristics import MIN_RELIABLE_ROWS
from paras_db.readers.layouts.basket_attributes import attach_basket_attributes, convert_rows
from paras_db.readers.layouts.column_names import match_column_names
from paras_db.readers.values import numbers, strings
from paras_db.runtime.arrays import compute_offsets

_MIN_ROWS_FOR_NAMED_ID = 3


def read_onehot(frames: Iterable[Frame], context: ReadContext) -> Iterator[BasketBatch]:
    """Yield a basket for each row of `frames`."""

    def select_columns(frame: Frame) -> list[int]:
        columns = frame.select_item_columns(context)
        if not context.options.is_set("keep"):
            _check_no_id_column(frame, columns, context)
        return columns

    def convert_batch(rows: RowBatch) -> BasketBatch:
        return _convert_to_baskets(replace(rows, names=match_column_names(rows.names, context)))

    batches = convert_rows(frames, select_columns, convert_batch, context, by_name=True)
    return attach_basket_attributes(batches, context)


def _check_no_id_column(frame: Frame, columns: list[int], context: ReadContext) -> None:
    """Raise for a column of unique integers, which would become an item of every basket."""
    sample_rows = frame.get_sample_rows()
    for column in columns:
        name = frame.get_column_reference(column)
        values = {row[column] for row in sample_rows}
        min_rows = _MIN_ROWS_FOR_NAMED_ID if is_key_name(name) else MIN_RELIABLE_ROWS
        if len(values) == len(sample_rows) >= min_rows and all(map(str.isdigit, values)):
            all_names = list(map(frame.get_column_reference, columns))
            dropped_names = [*context.options.get_values("drop"), name]
            candidates = [
                LayoutCandidate("it is an id", {"drop": dropped_names}),
                LayoutCandidate("it is an item", {"drop": None, "keep": all_names}),
            ]
            cause = Message(
                "The column {column} of {source_name} looks like an id",
                column=format_value(name),
                source_name=frame.name,
            )
            raise make_ambiguity_error(
                cause, [frame.header, *sample_rows], candidates, context, code="ambiguous_id_column"
            )


def _convert_to_baskets(rows: RowBatch) -> BasketBatch:
    """Return, for each row, the names of the columns that are true or positive."""
    # Columns of one type are converted together, since there may be thousands.
    indices_by_type = defaultdict(list)
    for index, column in enumerate(rows.columns):
        indices_by_type[column.type].append(index)
    is_present = np.empty((len(rows.columns), len(rows)), np.bool_)
    for indices in indices_by_type.values():
        cells = pa.concat_arrays([rows.columns[index] for index in indices])
        values, is_invalid = numbers.parse_column(cells, parse_booleans=True)
        if is_invalid.any():
            position, row = divmod(int(is_invalid.argmax()), len(rows))
            problem = Message(
                "which is not a number, true or false; correct it, or {option.drop} the column"
            )
            raise rows.make_cell_error(indices[position], row, problem, "invalid_flag")
        is_present[indices] = (values > 0).reshape(len(indices), len(rows))
    basket_indices, items = np.nonzero(is_present.T)
    offsets = compute_offsets(np.bincount(basket_indices, minlength=len(rows)))
    names = strings.to_strings(rows.names)
    return drop_unused_names(BasketBatch(offsets, items.astype(np.int32), names))
