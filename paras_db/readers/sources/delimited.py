"""Read lines of equal width under a header as a frame of string columns."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.readers.context import MessageLog, ReadContext
from paras_db.readers.frames import Frame, SourceBatch
from paras_db.readers.sources.headers import Lines, resolve_header
from paras_db.readers.values import numbers, strings
from paras_db.runtime.arrays import Bools, to_arrow


def to_frame(part: Lines | Frame, context: ReadContext) -> Frame:
    """Return `part` as a frame. Lines need their header resolved, which may raise."""
    if isinstance(part, Frame):
        return part
    return _TableReader(part, context).build_frame()


def locate_row(lines: Lines, block: Any, width: int, keep_mask: Bools, row: int) -> str:
    """Return "Line N of FILE" for index `row` among the rows of `block` that `keep_mask` selects.

    `width` is as in `DelimitedText.iter_line_numbers`.
    """
    row_in_block = np.flatnonzero(keep_mask)[row]
    line_number = next(islice(lines.iter_line_numbers(block, width), row_in_block, None), None)
    return f"Line {line_number:,} of {lines.name}" if line_number else f"A line of {lines.name}"


class _TableReader:
    """Parses blocks into columns, without repeated headers, empty rows and a row of totals."""

    def __init__(self, lines: Lines, context: ReadContext) -> None:
        self._lines = lines
        self._context = context
        self._header, self._sample_rows = resolve_header(lines, context)
        self._names = self._header.cells
        # Some exports end each row with a separator, but not the header, or the reverse.
        body = (record for record in lines.head if record.line > self._header.line)
        self._width = max(len(self._names), next(body, self._header).width)
        # If a cell names an item, "Total" may be an item, and the other columns are irrelevant.
        self._has_item_cells = bool(context.options.get_values("item", "baskets", "sql"))
        named_width = self._header.width if self._has_item_cells else len(self._names)
        self._extra_columns = list(range(named_width, self._width)) if lines.separator else []
        """The columns to the right of the header, which must be empty."""

    def build_frame(self) -> Frame:
        header_line = self._header.last_line if self._header in self._lines.head else None
        return Frame(
            self._lines.name,
            self._names,
            self._get_sample,
            self._scan_columns,
            header_line=header_line,
            read_large_sample=self._read_large_sample,
        )

    def _get_sample(self) -> list[list[str]]:
        """Return the sampled rows, padded or truncated to the width of the header."""
        padding = [""] * len(self._names)
        return [(row + padding)[: len(self._names)] for row in self._sample_rows]

    def _read_large_sample(self) -> list[list[str]]:
        """Return the rows of a longer prefix, or the ordinary sample if it is malformed."""
        lines = self._lines.copy_prefix(replace(self._context, notes=MessageLog()))
        columns = list(range(len(self._names)))
        try:
            block: Any = next(lines.iter_blocks(self._header.last_line))
            arrays = lines.parse_columns(block, self._width, columns)
        except (DataError, StopIteration):
            return self._get_sample()
        cells = (map(str.strip, array.to_pylist()) for array in arrays)
        rows = map(list, zip(*cells, strict=True))
        return [row for row in rows if any(row) and row != self._names]

    def _scan_columns(self, columns: list[int]) -> Iterator[SourceBatch]:
        blocks: Iterator[Any] = self._lines.iter_blocks(self._header.last_line)
        if self._context.live:
            # A live block cannot wait for the next one, so it is never known to be the last.
            tasks = ((block, False) for block in blocks)
        else:
            pairs = pairwise(chain(blocks, [None]))
            tasks = ((block, next_block is None) for block, next_block in pairs)
        return self._context.map_tasks(lambda task: self._parse_block(columns, *task), tasks)

    def _parse_block(self, columns: list[int], block: Any, is_last: bool) -> SourceBatch:
        """Return the `columns` of the data rows in `block`."""
        parsed_columns = list(range(len(self._names)))
        if self._has_item_cells and len(columns) > 1:
            parsed_columns = sorted(set(columns))
        arrays = self._lines.parse_columns(block, self._width, parsed_columns + self._extra_columns)
        describe_row = partial(locate_row, self._lines, block, self._width)
        if self._extra_columns:
            _check_extra_cells(arrays[len(parsed_columns) :], describe_row)
        array_by_column = dict(zip(parsed_columns, arrays, strict=False))
        keep_mask = self._find_data_rows(array_by_column, is_last)
        selected = [array_by_column[column] for column in columns]
        if not keep_mask.all():
            selected = [array.filter(to_arrow(keep_mask)) for array in selected]
        return selected, partial(describe_row, keep_mask)

    def _find_data_rows(self, array_by_column: dict[int, pa.Array], is_last_block: bool) -> Bools:
        """Return a mask of the rows to read, and count the others in the notes."""
        notes = self._context.notes
        arrays = list(array_by_column.values())
        is_header = np.zeros(len(arrays[0]), np.bool_)
        if len(self._names) > 1:
            header_cells = [self._names[column] for column in array_by_column]
            is_header = _find_equal_rows(arrays, header_cells)
        notes.add_count("Skipped {count} of the header.", int(is_header.sum()), "repeat")
        is_empty = _find_equal_rows(arrays, [""] * len(arrays))
        notes.add_count("Skipped {count} of empty cells.", int(is_empty.sum()), "row")
        keep_mask = ~(is_header | is_empty)
        if is_last_block and not self._has_item_cells and _has_totals_row(arrays, keep_mask):
            keep_mask[np.flatnonzero(keep_mask)[-1]] = False
            notes.add_count("Skipped {count} of totals.", 1, "line")
        return keep_mask


def _check_extra_cells(arrays: list[pa.Array], describe_row: Callable[[Bools, int], str]) -> None:
    """Raise unless every cell of `arrays`, the columns to the right of the header, is empty."""
    is_empty = _find_equal_rows(arrays, [""] * len(arrays))
    if not is_empty.all():
        raise DataError(
            "{location} has more cells than the header.",
            hint="Correct or remove it, and put quotes around any cell that holds the separator.",
            code="extra_cells",
            location=describe_row(np.ones_like(is_empty), int(is_empty.argmin())),
        )


def _has_totals_row(arrays: list[pa.Array], keep_mask: Bools) -> bool:
    """Return whether only the last selected row is labeled as a total, and the rest is numbers."""
    labels = pc.utf8_trim_whitespace(arrays[0].filter(to_arrow(keep_mask)))
    labeled_rows = np.flatnonzero(strings.match_pattern(labels, numbers.TOTAL_PATTERN)).tolist()
    if labeled_rows != [len(labels) - 1] or len(arrays) == 1:
        return False
    last_row = np.flatnonzero(keep_mask)[-1]
    other_cells = pa.concat_arrays([array[last_row : last_row + 1] for array in arrays[1:]])
    _, is_invalid = numbers.parse_column(other_cells)
    return not is_invalid.any()


def _find_equal_rows(arrays: list[pa.Array], values: list[str]) -> Bools:
    """Return a mask of the rows whose trimmed cells equal `values`."""
    is_equal = np.ones(len(arrays[0]), np.bool_)
    for array, value in zip(arrays, values, strict=True):
        if not is_equal.any():
            break
        trimmed = pc.utf8_trim_whitespace(array)
        is_equal &= strings.to_numpy_mask(pc.equal(trimmed, strings.to_string_scalar(value)))
    return is_equal
