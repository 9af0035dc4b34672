"""Read baskets from the lines of a text file or sheet, which may differ in length."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from paras_db.messages import Message, Option
from paras_db.model.basket_filters import drop_baskets, drop_unused_names
from paras_db.model.dataset import BasketBatch
from paras_db.readers.context import ReadContext, format_names
from paras_db.readers.frames import Frame, RowBatch, is_position
from paras_db.readers.inference import first_lines
from paras_db.readers.inference.heuristics import count_leading_keys
from paras_db.readers.inference.line_checks import check_first_line_is_not_count
from paras_db.readers.layouts.list_cells import split_items
from paras_db.readers.options import BASKET_ATTRIBUTE_OPTIONS
from paras_db.readers.sources import headers
from paras_db.readers.sources.delimited import locate_row
from paras_db.readers.sources.headers import Lines
from paras_db.readers.values import strings
from paras_db.readers.values.lists import build_basket_batch
from paras_db.runtime.arrays import Bools, Int32s, Int64s, compute_offsets


def read_basket_lines(lines: Lines, context: ReadContext) -> Iterator[tuple[BasketBatch, RowBatch]]:
    """Yield the baskets of `lines`, with their attribute columns."""
    # A space is also the default where no separator occurs, so it is not recorded.
    if lines.separator.strip(" ") and not context.conventions.separator:
        context.inferred.setdefault("separator", lines.separator)
    converter = _BlockConverter(lines, context)
    converter.add_notes()
    basket_count = 0
    blocks = lines.iter_blocks(converter.last_skipped_line)
    for baskets, attribute_rows in context.map_tasks(converter.convert_block, blocks):
        basket_count += len(baskets)
        yield baskets, attribute_rows
    is_start_known = converter.header or context.options.get_values("layout", "skip", "header")
    if not (is_start_known or context.live):
        check_first_line_is_not_count(lines, basket_count - 1, context)


class _BlockConverter:
    """Converts blocks of one file to baskets.

    A column index counts from 0, or back from -1 at the last non-empty cell of each line.
    """

    def __init__(self, lines: Lines, context: ReadContext) -> None:
        options = context.options
        self._lines = lines
        self._context = context
        self.header, self._key_count = first_lines.find_basket_header(lines, context)
        default_header = headers.generate_header(lines.head)
        self.last_skipped_line = (self.header or default_header).last_line
        self._header_names = self.header.cells if self.header else []
        column_names = self._header_names + default_header.cells[len(self._header_names) :]
        # This frame only resolves column names; it has no rows.
        self._frame = Frame(lines.name, column_names, list, lambda _: iter(()))
        attribute_names = options.get_values(*BASKET_ATTRIBUTE_OPTIONS)
        self._attribute_columns = list(map(self._resolve_column, attribute_names))
        # The columns to keep, or else those to drop: cells past the header's end are items too.
        self._is_keeping_listed = options.is_set("keep")
        self._listed_columns = set(map(self._resolve_column, options.get_values("keep", "drop")))
        if not self._is_keeping_listed:
            self._listed_columns.update(self._attribute_columns, range(self._key_count))
            if self._frame.detect_row_labels(context):
                self._listed_columns.add(0)

    def _resolve_column(self, name: str) -> int:
        if is_position(name) and int(name) < 0:
            return int(name)
        return self._frame.resolve_column(name)

    def add_notes(self) -> None:
        """Add notes on the header and the columns that are skipped, or that perhaps should be."""
        notes = self._context.notes
        if self.header:
            line_number = self.header.last_line
            notes.add_message(
                f"Skipped line {line_number} of {self._lines.name}, which is a header."
            )
        if self._key_count and not self._is_keeping_listed:
            key_names = format_names(map(self._frame.get_label, range(self._key_count)))
            notes.add_message(f"Left out as ids or sizes: {key_names}.")
        if not self._listed_columns:
            self._add_notes_on_possible_non_items()

    def _add_notes_on_possible_non_items(self) -> None:
        """Note possible titles and keys for which inference did not raise, or did not run."""
        options, notes, records = self._context.options, self._context.notes, self._lines.head
        title_count = 0
        if not self.header and not options.get_values("skip", "header") and len(records) > 1:
            if options.layout:
                title_count = first_lines.count_title_rows(records)
            if not title_count and first_lines.is_only_first_record_unique(records):
                title_count = 1
        if title_count:
            message = Message(
                "Read line {line_number} of {source_name} as a basket; if it is a header, "
                "give {skip}.",
                line_number=records[0].line,
                source_name=self._lines.name,
                skip=Option("skip", records[title_count].line - 1),
            )
            notes.add_message(message)
        if options.layout and not self._key_count:
            rows = headers.get_body_rows(self._lines, self.header)[title_count:]
            if count_leading_keys(rows):
                message = Message(
                    "Read the first cells as items; if they are ids or sizes, give {option.drop:1}."
                )
                notes.add_message(message)

    def convert_block(self, block: Any) -> tuple[BasketBatch, RowBatch]:
        """Return the baskets of `block` and their attribute columns. This is thread-safe."""
        notes = self._context.notes
        cells = self._lines.parse_baskets(block, bool(self._listed_columns))
        codes, texts = strings.normalize_dictionary(cells.items, cells.names, notes)
        baskets = build_basket_batch(cells.offsets, codes, texts)
        keep_mask = np.diff(baskets.offsets) > 0  # A line of only empty cells is blank.
        if len(self._header_names) > 1:
            is_header = _match_baskets(baskets, set(self._header_names) - {""})
            notes.add_count("Skipped {count} of the header.", int(is_header.sum()), "repeat")
            keep_mask &= ~is_header
        cell_indices = {
            column: _find_cell_indices(column, cells.offsets, codes)
            for column in self._listed_columns.union(self._attribute_columns)
        }
        if self._listed_columns:
            is_listed = np.zeros(len(codes) + 1, np.bool_)  # The extra element absorbs index -1.
            for column in self._listed_columns:
                is_listed[cell_indices[column]] = True
            items = np.where(is_listed[:-1] == self._is_keeping_listed, codes, strings.MISSING)
            baskets = drop_unused_names(build_basket_batch(cells.offsets, items, texts))
        labels, attribute_arrays = [], []
        for column in self._attribute_columns:
            labels.append(self._frame.get_label(column) if column >= 0 else f"column {column}")
            attribute_codes = strings.map_codes(cell_indices[column][keep_mask], codes)
            attribute_arrays.append(strings.decode_strings((attribute_codes, texts)))
        locator = partial(locate_row, self._lines, block, 0, keep_mask)
        baskets = split_items(drop_baskets(baskets, ~keep_mask), self._context)
        return baskets, RowBatch(labels, attribute_arrays, locator)


def _find_cell_indices(column: int, offsets: Int64s, codes: Int32s) -> Int64s:
    """Return the index into `codes` of each line's cell in `column`, or -1 if it has none."""
    if column >= 0:
        return np.where(column < np.diff(offsets), offsets[:-1] + column, -1)
    non_empty_indices = np.append(np.flatnonzero(codes != strings.MISSING), -1)
    bounds = np.searchsorted(non_empty_indices[:-1], offsets)
    return non_empty_indices[np.where(-column <= np.diff(bounds), bounds[1:] + column, -1)]


def _match_baskets(baskets: BasketBatch, names: set[str]) -> Bools:
    """Return which baskets contain only `names`, and at least as many items as there are names."""
    is_listed = strings.to_numpy_mask(pc.is_in(baskets.names, strings.to_strings(list(names))))
    match_counts = np.diff(compute_offsets(is_listed[baskets.items])[baskets.offsets])
    return np.asarray((match_counts == np.diff(baskets.offsets)) & (match_counts >= len(names)))
