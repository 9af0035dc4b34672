"""Remove the subtotal and footer rows of order lines."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.readers.context import MessageLog, format_value
from paras_db.readers.frames import RowLocator, SourceBatch
from paras_db.readers.inference.subtotals import SummaryIdDetector
from paras_db.readers.values import numbers, strings
from paras_db.runtime.arrays import Bools, Floats, Int64s, to_arrow

_MIN_ROWS_ABOVE_FOOTER = 3


class SummaryRowFilter:
    """Filters batches in which the id, the item and the numbers are at the given positions.

    Args:
        id_detector: Recognizes an id that is a label, such as "1001 Total".
        subtotal_labels: The items of subtotal rows, with `#` for each number.
        has_filled_ids: Whether `fill_down` gives a footer the id of the last order.
    """

    def __init__(
        self,
        *,
        id_position: int,
        item_position: int,
        numeric_positions: Sequence[int],
        id_detector: SummaryIdDetector,
        subtotal_labels: Collection[str],
        has_filled_ids: bool,
        notes: MessageLog,
    ) -> None:
        self._id_position, self._item_position = id_position, item_position
        self._numeric_positions = numeric_positions
        self._id_detector = id_detector
        self._label_pattern = "|".join(
            r"\s*\Q" + label.replace("#", r"\E(?:[0-9]+|#)\Q") + r"\E\s*"
            for label in subtotal_labels
        )
        self._has_filled_ids = has_filled_ids
        self._notes = notes
        self._previous_arrays: list[pa.Array] = []

    def filter_batches(self, batches: Iterable[SourceBatch]) -> Iterator[SourceBatch]:
        """Yield the `batches` of one frame without summary rows, and count those in the notes."""
        for arrays, locate_row in batches:
            if not len(arrays[0]) or pa.types.is_nested(arrays[self._item_position].type):
                yield arrays, locate_row
                continue
            is_summary = self._find_subtotals(arrays)
            is_summary[-1] |= self._is_footer(arrays, is_summary)
            if is_summary.any():
                self._add_note(arrays, is_summary)
                rows = np.flatnonzero(~is_summary)
                arrays = [strings.decode_dictionary(array).take(to_arrow(rows)) for array in arrays]
                locate_row = partial(_locate_selected_row, locate_row, rows)
            self._previous_arrays = arrays
            yield arrays, locate_row

    def _find_subtotals(self, arrays: list[pa.Array]) -> Bools:
        """Return which rows have a subtotal's label as their item, or no item and a label as id."""
        items = strings.decode_dictionary(arrays[self._item_position])
        is_summary = np.zeros(len(items), np.bool_)
        is_empty = items.is_null()
        if pa.types.is_string(items.type) or pa.types.is_large_string(items.type):
            if (
                not (items.null_count or self._label_pattern)
                and pc.min(pc.binary_length(items)).as_py()
            ):
                return is_summary
            items = strings.fill_nulls(items) if items.null_count else items
            is_empty = pc.invert(pc.binary_length(items).cast(pa.bool_()))
            if self._label_pattern:
                is_summary |= strings.match_pattern(items, self._label_pattern)
        ids = arrays[self._id_position]
        if is_empty.true_count and not pa.types.is_primitive(ids.type):
            rows = np.flatnonzero(strings.to_numpy_mask(is_empty))
            row_ids, previous_ids = (
                _get_texts(ids, indices) for indices in (rows, np.maximum(rows - 1, 0))
            )
            is_summary[rows] = list(map(self._id_detector.is_label, row_ids, previous_ids))
        return is_summary

    def _is_footer(self, arrays: list[pa.Array], is_summary: Bools) -> bool:
        """Return whether the last row has no id of its own, and sums the rows above it."""
        ids, items = arrays[self._id_position], arrays[self._item_position]
        last_id = "" if pa.types.is_primitive(ids.type) else str(ids[-1]).strip()
        if not (self._has_filled_ids or (ids[-1].is_valid and self._id_detector.is_label(last_id))):
            return False
        last_item = str(items[-1]).strip()
        if any(
            re.fullmatch(numbers.TOTAL_PATTERN, text, re.IGNORECASE)
            for text in (last_id, last_item)
        ):
            return True
        for position in self._numeric_positions:
            *values, total = _parse_amounts(arrays[position])[np.append(~is_summary[:-1], True)]
            if self._previous_arrays:
                values += list(_parse_amounts(self._previous_arrays[position]))
            # Only the latest batches are at hand, so the total of a longer file is greater.
            excess = total - sum(values)
            is_sum = excess > -0.011 if self._previous_arrays else abs(excess) < 0.011
            if is_sum and total > 0 and len(values) >= _MIN_ROWS_ABOVE_FOOTER:
                return True
        return False

    def _add_note(self, arrays: list[pa.Array], is_summary: Bools) -> None:
        self._notes.add_count("Skipped {count} of totals.", int(is_summary.sum()), "line")
        first_row = np.flatnonzero(is_summary)[:1]
        [id_text], [item] = (
            _get_texts(arrays[p], first_row) for p in (self._id_position, self._item_position)
        )
        example = format_value(item or id_text)
        self._notes.add_message(f"The first line of totals is {example}.", "first_total")


def _get_texts(values: pa.Array, rows: Int64s) -> list[str]:
    selected = strings.decode_dictionary(values).take(to_arrow(rows))
    texts: list[str] = strings.to_normalized_strings(selected).to_pylist()
    return texts


def _parse_amounts(values: pa.Array) -> Floats:
    """Return the numbers of `values`, and 0 for other cells, which the layout reports."""
    try:
        return np.nan_to_num(numbers.parse_column(values, is_money=True)[0])
    except DataError:
        return np.zeros(len(values))


def _locate_selected_row(locate_row: RowLocator, rows: Int64s, row: int) -> str:
    return locate_row(int(rows[row]))
