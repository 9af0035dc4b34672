"""Parse blocks of delimited text with Arrow's CSV reader, as columns or as individual records."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from paras_db.readers import limits
from paras_db.readers.sources.blocks import Block

_QUOTED_OR_EXTRA_SPACES = rb'("[^"]*")|[ \t]*(\n)[ \t]+|[ \t]{2,}|\t'


@dataclass(frozen=True)
class Record:
    """One sampled row of text or of a sheet.

    Attributes:
        line: The number of its first line.
        last_line: The number of its last line, which differs if a quoted cell has a newline.
        cells: Its trimmed cells, up to the last non-empty one.
        width: The number of cells, including trailing empty ones.
    """

    line: int
    last_line: int
    cells: list[str]
    width: int

    @classmethod
    def from_row(cls, line: int, last_line: int, row: Sequence[str]) -> Self:
        """Build a record from untrimmed cells."""
        cells = list(map(str.strip, row))
        while cells and not cells[-1]:
            cells.pop()
        return cls(line, last_line, cells, len(row))


def parse_block_columns(block: Block, width: int, columns: list[int]) -> list[pa.Array]:
    """Return the `columns` of `block`. Raise `pa.ArrowInvalid` if a row has not `width` cells."""
    text = _normalize_spaces(block.text) if block.separator == " " else block.text
    return _parse_csv(text, block.separator, width, columns)


def iter_records(block: Block, separator: str) -> Iterator[Record]:
    """Yield records of any width. This is slow, and meant for samples and error messages.

    Arrow needs a fixed width, so each cell is put on a CR-terminated line of its own, with a cell
    of one zero byte between records. Decoded text has neither character, so the replacement can be
    undone inside quoted cells.
    """
    text = _normalize_spaces(block.text)[1:] if separator == " " else block.text
    cell_lines = text.replace(b"\n", b"\r\0\r").replace(separator.encode(), b"\r")
    # Arrow recognizes a quote only at the start of a cell.
    cell_lines = re.sub(rb'\r +"', b'\r"', b"\r" + cell_lines)[1:]
    [cells] = _parse_csv(cell_lines or b"\r", separator, 1, [0], skip_empty_lines=False)
    cells = pc.replace_substring(pc.replace_substring(cells, "\r\0\r", "\n"), "\r", separator)
    line_number = block.first_line
    for is_terminator, group in groupby(cells.to_pylist(), "\0".__eq__):
        if not is_terminator:
            row = list(group)
            last_line = line_number + "".join(row).count("\n")
            yield Record.from_row(line_number, last_line, row)
            line_number = last_line + 1


def sample_records(block: Block, separator: str) -> list[Record]:
    """Return the first non-empty records of `block`, at most `limits.SAMPLE_ROWS`."""
    records = iter_records(Block(block.get_sample_text(), block.first_line), separator)
    return list(islice((record for record in records if record.cells), limits.SAMPLE_ROWS))


def _parse_csv(
    text: bytes | bytearray,
    separator: str,
    width: int,
    columns: list[int],
    skip_empty_lines: bool = True,
) -> list[pa.Array]:
    """Parse `columns` as strings. A row of another `width` is skipped if its cells are blank."""
    blank_characters = f' \t"{separator}'
    column_names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(column_names=column_names, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=skip_empty_lines,
            invalid_row_handler=lambda row: "error" if row.text.strip(blank_characters) else "skip",
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(column_names, pa.string()),
            include_columns=list(map(str, columns)),
            check_utf8=False,
        ),
    )
    return [column.combine_chunks() for column in table.columns]


def _normalize_spaces(text: bytearray) -> bytes:
    """Trim each line, and replace unquoted runs of spaces and tabs with one space.

    The result starts with an extra newline, by which the pattern trims the first line.
    """
    trimmed = re.sub(rb"[ \t]+\n", b"\n", b"\n" + text)
    return re.sub(_QUOTED_OR_EXTRA_SPACES, lambda match: match[1] or match[2] or b" ", trimmed)
