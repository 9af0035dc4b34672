"""Read a sheet of a workbook as lines of cells, so that the rules for text apply to it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, groupby
from typing import TYPE_CHECKING

import pyarrow as pa

from paras_db.errors import DataError, UsageError
from paras_db.model.dataset import BasketBatch
from paras_db.readers import limits
from paras_db.readers.context import ReadContext, format_names, format_value, trim_error_message
from paras_db.readers.frames import normalize_column_name
from paras_db.readers.sources.records import Record
from paras_db.readers.values import strings, typed_numbers
from paras_db.readers.values.lists import convert_encoded_columns
from paras_db.runtime.arrays import to_numpy

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet


class Sheet:
    """The cells of a sheet, with the interface of `DelimitedText`.

    A sheet is in memory, so it has one block, which is represented by the index of its first row.
    """

    separator = ""

    def __init__(self, name: str, columns: list[pa.Array], skipped_row_count: int) -> None:
        self.name = name
        self._columns = columns
        sample_range = slice(skipped_row_count, skipped_row_count + limits.SAMPLE_ROWS)
        rows = zip(*(column[sample_range].to_pylist() for column in columns), strict=True)
        records = (
            Record.from_row(line_number, line_number, row)
            for line_number, row in enumerate(rows, skipped_row_count + 1)
        )
        self.head = [record for record in records if record.cells]

    def copy_prefix(self, context: ReadContext) -> "Sheet":
        """Return a reader of the first rows with the options of `context`."""
        skipped_row_count = context.options.skip or 0
        end = skipped_row_count + limits.LARGE_SAMPLE_ROWS
        return Sheet(self.name, [column[:end] for column in self._columns], skipped_row_count)

    def iter_blocks(self, last_skipped_line: int) -> Iterator[int]:
        return iter([last_skipped_line])

    def iter_line_numbers(self, block: int, width: int) -> Iterator[int]:
        return count(block + 1)

    def parse_columns(self, block: int, width: int, columns: list[int]) -> list[pa.Array]:
        return [self._columns[column][block:] for column in columns]

    def parse_baskets(self, block: int, keep_empty: bool) -> BasketBatch:
        encoded = (column[block:].dictionary_encode() for column in self._columns)
        return convert_encoded_columns(
            [(to_numpy(column.indices), column.dictionary) for column in encoded]
        )


def open_sheet(content: bytes, source_name: str, context: ReadContext) -> Sheet | None:
    """Open the requested sheet of the workbook `content`, or its only one. None if it is empty."""
    import fastexcel

    try:
        workbook = fastexcel.read_excel(content)
        sheet = _select_sheet(workbook, context.options.sheet, source_name)
        if sheet is None:
            return None
        columns = _read_columns(sheet)
        if typed_numbers.are_tags_needed(context.options):
            columns = _tag_typed_numbers(columns, workbook, sheet.name)
    except fastexcel.FastExcelError as error:
        raise DataError(
            "{source_name} is not a workbook that can be read ({reason}).",
            hint="Save it again as .xlsx, or unpack it if it is an archive.",
            code="unreadable_workbook",
            source_name=source_name,
            reason=trim_error_message(error),
        ) from None
    if not columns:
        return None
    return Sheet(source_name, _drop_side_columns(columns, context), context.options.skip or 0)


def _select_sheet(
    workbook: "ExcelReader", requested_name: str | None, source_name: str
) -> "ExcelSheet | None":
    """Load the sheet `requested_name`, or else the only visible one with rows."""
    names = workbook.sheet_names
    if requested_name is not None:
        normalized_name = normalize_column_name(str(requested_name))
        names = [name for name in names if normalize_column_name(name) == normalized_name]
    if not names:
        raise UsageError(
            "{source_name} has no sheet {sheet_name}; it has {sheet_names}.",
            code="unknown_sheet",
            source_name=source_name,
            sheet_name=format_value(requested_name),
            sheet_names=format_names(workbook.sheet_names),
        )
    candidates = []
    for name in names:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet.height and (requested_name or sheet.visible == "visible"):
            candidates.append(sheet)
    if len(candidates) > 1:
        raise DataError(
            "{source_name} has the sheets {sheet_names}.",
            hint="Choose one with {option.sheet}.",
            code="multiple_sheets",
            source_name=source_name,
            sheet_names=format_names(sheet.name for sheet in candidates),
        )
    return candidates[0] if candidates else None


def _read_columns(sheet: "ExcelSheet") -> list[pa.Array]:
    """Return the cells as strings. A formula error is `#N/A` or `#ERROR!`, not an empty cell."""
    batch, cell_errors = sheet.to_arrow_with_errors()
    columns = batch.columns
    error_texts: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for error in cell_errors.errors if cell_errors else []:
        row, column = error.offset_position
        error_texts[column][row] = "#N/A" if "(NA)" in error.detail else "#ERROR!"
    for column, text_by_row in error_texts.items():
        cells = enumerate(columns[column].to_pylist())
        columns[column] = strings.to_strings(
            [text_by_row.get(row, cell or "") for row, cell in cells]
        )
    return [
        strings.trim_timestamps(strings.fill_nulls(array.cast(pa.string()))) for array in columns
    ]


def _tag_typed_numbers(
    columns: list[pa.Array], workbook: "ExcelReader", sheet_name: str
) -> list[pa.Array]:
    """Tag the numeric cells. fastexcel gives no cell types, but as a boolean only text is null."""
    if not any(typed_numbers.find_fractional(column).true_count for column in columns):
        return columns
    sheet = workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="boolean")
    return [
        typed_numbers.add_tags(column, booleans.is_valid())
        for column, booleans in zip(columns, sheet.to_arrow().columns, strict=True)
    ]


def _drop_side_columns(columns: list[pa.Array], context: ReadContext) -> list[pa.Array]:
    """Drop comments beside the table.

    Empty columns divide the sheet into groups. A group is dropped if all of its columns have
    fewer than half as many non-empty cells as the fullest column of the sheet.
    """
    cell_counts = [int(strings.match_pattern(column, ".+").sum()) for column in columns]
    table_columns: list[pa.Array] = []
    for _, group in groupby(zip(cell_counts, columns, strict=True), lambda pair: pair[0] > 0):
        group_counts, group_columns = zip(*group, strict=True)
        if 2 * max(group_counts) >= max(cell_counts):
            table_columns += group_columns
        else:
            context.notes.add_count("Left out {count} beside the table.", sum(group_counts), "cell")
    return table_columns
