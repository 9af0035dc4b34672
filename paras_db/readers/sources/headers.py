"""Detect which of the sampled records is the header, if any is."""

import re
from collections import Counter
from typing import TypeAlias

from paras_db.errors import DataError
from paras_db.messages import Message, Option
from paras_db.readers.ambiguity import LayoutCandidate, make_ambiguity_error
from paras_db.readers.context import ReadContext
from paras_db.readers.frames import is_list_literal, is_position, normalize_column_name
from paras_db.readers.options import COLUMN_OPTIONS
from paras_db.readers.sources.excel import Sheet
from paras_db.readers.sources.records import Record
from paras_db.readers.sources.text import DelimitedText
from paras_db.readers.values import numbers
from paras_db.runtime.formatting import format_count

Lines: TypeAlias = DelimitedText | Sheet
"""An input of rows of cells, which may differ in width and may lack a header."""
SampleRows: TypeAlias = list[list[str]]
"""Sampled rows, each a list of trimmed cells."""
MAX_TITLE_ROWS = 50
_MAX_COMPARED_ROWS = 200
_MIN_ROWS_BELOW_SECOND_HEADER = 5
MISSING_VALUE = re.compile(r"(?i)|\?|n/?a|nan|null|none|unknown|missing")


def has_digits(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def get_requested_column_names(context: ReadContext) -> set[str]:
    """Return the normalized names of the columns that options select by name, not by position."""
    columns = context.options.get_values(*COLUMN_OPTIONS)
    return {normalize_column_name(column) for column in columns if not is_position(column)}


def find_header(lines: Lines, context: ReadContext) -> tuple[Record, SampleRows]:
    """Return the first sampled record that is not a title, and the rows below it.

    That is the first record with all columns that the options name. Failing that, it is the first
    that has the most frequent width and is at least half filled.
    """
    records = lines.head
    if not records:
        raise DataError(
            "{source_name} has no header.",
            hint="Add a line that names its columns.",
            code="missing_header",
            source_name=lines.name,
        )
    requested_names = get_requested_column_names(context)
    candidates = records[: 1 if context.options.is_set("skip") else MAX_TITLE_ROWS]
    width_counts = Counter(len(record.cells) for record in records)
    table_width = max(width_counts, key=lambda width: (width > 1, width_counts[width], width))
    records_with_names = [
        record for record in candidates if record.width > 1 and _has_names(record, requested_names)
    ]
    filled_records = [
        record
        for record in candidates
        if len(record.cells) >= table_width and 2 * sum(map(bool, record.cells)) >= table_width
    ]
    header = (records_with_names or filled_records or records)[0]
    return header, get_body_rows(lines, header)


def get_body_rows(lines: Lines, header: Record | None) -> SampleRows:
    """Return the sampled rows below `header` that do not repeat it, or all if it is None."""
    if header is None:
        return [record.cells for record in lines.head]
    return [
        record.cells
        for record in lines.head
        if record.line > header.line and record.cells != header.cells
    ]


def resolve_header(lines: Lines, context: ReadContext) -> tuple[Record, SampleRows]:
    """Like `find_header`, but raise if it is ambiguous, and generate a header if there is none."""
    options = context.options
    header, body = find_header(lines, context)
    requested_names = get_requested_column_names(context)
    unmatched_columns = set(options.get_values("id", "item", "date", "segment")) - set(header.cells)
    uses_positions = bool(unmatched_columns) and not requested_names
    title_count = 0 if options.header is False else lines.head.index(header)
    if title_count:
        context.notes.add_message(
            f"Skipped {format_count(title_count, 'title row')} above the columns."
        )
    has_list_cell = any(map(is_list_literal, header.cells))
    lacks_header = has_list_cell or (uses_positions and is_data_row(header, body))
    if options.header is False or (options.header is None and lacks_header):
        records = lines.head[title_count:]
        return generate_header(records), [record.cells for record in records]
    if options.header or (options.is_set("skip") and not uses_positions):
        return header, body
    _reject_ambiguous_header(lines.name, header, body, uses_positions, context)
    if len(body) > _MIN_ROWS_BELOW_SECOND_HEADER and _is_second_header(body[0], body[1:]):
        line_number = lines.head[title_count + 1].line
        raise DataError(
            "Line {line_number:,} of {source_name} looks like units or a second header.",
            hint="Remove it, or give {skip} if it is the header, {option.header:True} "
            "if it is data.",
            code="second_header",
            line_number=line_number,
            source_name=lines.name,
            skip=Option("skip", line_number - 1),
        )
    return header, body


def _reject_ambiguous_header(
    source_name: str, header: Record, body: SampleRows, uses_positions: bool, context: ReadContext
) -> None:
    """Raise if `header` may be data. `uses_positions` means that no option names a column."""
    location = {"line_number": header.line, "source_name": source_name}
    as_data = LayoutCandidate("it is data", {"header": False, "skip": header.line - 1 or None})
    as_header = LayoutCandidate("it names the columns", {"header": True})
    if not _has_names(header, get_requested_column_names(context)) and is_data_row(header, body):
        cause = Message(
            "Line {line_number:,} of {source_name} looks like data, not a header", **location
        )
        candidates = [as_data, as_header]
    elif uses_positions and not has_text_above_numbers(header.cells, body):
        cause = Message("Line {line_number:,} of {source_name} may be a header or data", **location)
        candidates = [as_header, as_data]
    else:
        return
    sample_rows = [header.cells, *body]
    raise make_ambiguity_error(cause, sample_rows, candidates, context, code="ambiguous_header")


def generate_header(records: list[Record]) -> Record:
    """Return the header "column 1", "column 2", ... for the line that precedes `records`."""
    line_number = records[0].line - 1 if records else 0
    width = max((len(record.cells) for record in records), default=0)
    names = [f"column {position}" for position in range(1, width + 1)]
    return Record.from_row(line_number, line_number, names)


def is_data_row(header: Record, body: SampleRows) -> bool:
    """Return whether at least half of the cells of `header` recur in their columns in `body`.

    All digits count as equal, unless `body` consists of flags.
    """
    header_cells = [(column, cell) for column, cell in enumerate(header.cells) if cell]
    pandas_default_names = list(map(str, range(len(header_cells))))
    if len(header_cells) > 2 and [cell for _, cell in header_cells] == pandas_default_names:
        return False
    body_cells = {pair for row in body[:_MAX_COMPARED_ROWS] for pair in enumerate(row)}
    if not all(numbers.is_flag(cell) for _, cell in body_cells):
        header_cells = [(column, _mask_digits(cell)) for column, cell in header_cells]
        body_cells = {(column, _mask_digits(cell)) for column, cell in body_cells}
    recurring_count = sum(pair in body_cells for pair in header_cells)
    return len(header_cells) > 1 and 2 * recurring_count >= len(header_cells)


def has_text_above_numbers(row: list[str], body: SampleRows) -> bool:
    """Return whether some cell of `row` has no digit while all non-empty cells below it do."""
    for column, cell in enumerate(row):
        if cell and not has_digits(cell):
            cells_below = {body_row[column] for body_row in body if column < len(body_row)} - {""}
            if cells_below and all(map(has_digits, cells_below)):
                return True
    return False


def _has_names(record: Record, names: set[str]) -> bool:
    """Return whether there are `names`, and all are normalized cells of `record`."""
    return bool(names) and names <= set(map(normalize_column_name, record.cells))


def _mask_digits(cell: str) -> str:
    return re.sub(r"\d", "9", cell)


def _is_second_header(row: list[str], rows_below: SampleRows) -> bool:
    """Return whether `row` has no digits, no value of `rows_below`, and text above numbers."""
    names = ["" if MISSING_VALUE.fullmatch(cell) else cell for cell in row]
    if any(map(has_digits, names)):
        return False
    for row_below in rows_below:
        if any(cell and cell == name for cell, name in zip(row_below, names, strict=False)):
            return False
    return has_text_above_numbers(names, rows_below)
