"""Read delimited text in blocks, as baskets of any length or as columns."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from paras_db.errors import DataError
from paras_db.model.dataset import BasketBatch
from paras_db.readers import limits
from paras_db.readers.context import ReadContext, trim_error_message
from paras_db.readers.sources.blocks import Block, iter_record_blocks, skip_lines
from paras_db.readers.sources.records import (
    Record,
    iter_records,
    parse_block_columns,
    sample_records,
)
from paras_db.readers.sources.separators import (
    detect_separator,
    has_separator_evidence,
    reject_other_separators,
)
from paras_db.readers.sources.tokenizer import split_baskets
from paras_db.runtime.formatting import format_count

_EXCEL_SEPARATOR_LINE = rb'"?sep=([\t;|,])"?\n'


class DelimitedText:
    """A delimited file whose first block has been sampled. Its blocks can be read once.

    Attributes:
        name: The name of the file, for messages.
        separator: The separator of the sample. A space stands for any run of spaces and tabs.
        is_separator_guessed: Whether `separator` was detected from the sample, not declared.
        head: The first non-empty records.
    """

    def __init__(
        self, name: str, first_block: Block, later_blocks: Iterator[Block], context: ReadContext
    ) -> None:
        self.name = name
        self._context = context
        self._line_blocks: Iterator[Block] = chain([first_block], later_blocks)
        separator = context.options.separator
        if match := re.match(_EXCEL_SEPARATOR_LINE, first_block.text):
            separator = separator or match[1].decode()
            self._line_blocks = skip_lines(self._line_blocks, first_block.first_line)
            first_block = Block(first_block.text[match.end() :], first_block.first_line + 1)
        self._first_block = first_block
        self.is_separator_guessed = separator is None
        self.separator = separator or detect_separator(first_block, name, context)
        self.head = self._split_quoted_header(sample_records(first_block, self.separator))

    def _split_quoted_header(self, records: list[Record]) -> list[Record]:
        """Split a header that a spreadsheet has saved as one quoted cell above ordinary rows."""
        if len(records) < 2 or len(records[0].cells) != 1 or self.separator == " ":
            return records
        [header_text] = records[0].cells
        has_columns = f'{self.separator}"' in header_text or self._context.options.is_set("id")
        if not has_columns or "\n" in header_text or header_text.count('"') % 2:
            return records
        block = Block(bytearray(f"{header_text}\n".encode()), records[0].line)
        split_records = sample_records(block, self.separator)
        if [record.width for record in split_records] != [records[1].width]:
            return records
        return [*split_records, *records[1:]]

    def copy_prefix(self, context: ReadContext) -> "DelimitedText":
        """Return a reader of the first lines with the options of `context`, consuming nothing."""
        text = self._first_block.text
        lines = text[: text.find(b"\n", limits.LARGE_SAMPLE_BYTES) + 1 or None].splitlines(True)
        if len(lines) > limits.LARGE_SAMPLE_ROWS or len(text) > limits.LARGE_SAMPLE_BYTES:
            # End at a line after which no quoted cell is open.
            quote_counts = np.cumsum(
                [line.count(b'"') for line in lines[: limits.LARGE_SAMPLE_ROWS]]
            )
            del lines[1 + max(np.flatnonzero(quote_counts % 2 == 0), default=0) :]
        first_line = self._first_block.first_line
        skipped_count = max(0, (context.options.skip or 0) + 1 - first_line)
        block = Block(bytearray().join(lines[skipped_count:]), first_line + skipped_count)
        copy = DelimitedText(self.name, block, iter(()), context)
        if not (self.is_separator_guessed or context.options.separator):
            copy.set_separator(self.separator)
        return copy

    def set_separator(self, separator: str) -> None:
        """Replace the detected separator and sample again. Call it before reading any block."""
        self.is_separator_guessed = False
        self.separator = separator
        self.head = sample_records(self._first_block, separator)

    def iter_blocks(self, last_skipped_line: int) -> Iterator[Block]:
        """Yield blocks of the complete records that start after `last_skipped_line`."""
        blocks = skip_lines(self._line_blocks, last_skipped_line)
        separator, sampled_block = self.separator, self._first_block
        if self.is_separator_guessed and not has_separator_evidence(sampled_block):
            # Lines of one word, as are common at the start of a pipe, defer the detection.
            for sampled_block in blocks:
                if has_separator_evidence(sampled_block):
                    separator = detect_separator(sampled_block, self.name, self._context)
                    blocks = chain([sampled_block], blocks)
                    break
                yield Block(sampled_block.text, sampled_block.first_line, " ")
        if self.is_separator_guessed and separator == " ":
            blocks = reject_other_separators(blocks, sampled_block, self.name)
        yield from iter_record_blocks(blocks, separator, self.name)

    def iter_line_numbers(self, block: Block, width: int) -> Iterator[int]:
        """Yield the line number of each row of `parse_columns`, or of `split` if `width` is 0."""
        # Both parsers skip a blank line, except the tokenizer if the separator is not a space.
        keeps_blank_lines = width == 0 and block.separator != " "
        for record in iter_records(block, block.separator):
            is_row = record.cells or record.width > 1 or keeps_blank_lines
            if is_row and width in (0, record.width):
                yield record.line

    def parse_baskets(self, block: Block, keep_empty: bool) -> BasketBatch:
        """Return each record of `block` as a basket. `keep_empty` keeps empty cells as items."""
        return split_baskets(block.text, block.separator, keep_empty)

    def parse_columns(self, block: Block, width: int, columns: list[int]) -> list[pa.Array]:
        """Return the `columns` of `block`, each of whose records must have `width` cells."""
        try:
            return parse_block_columns(block, width, columns)
        except pa.ArrowInvalid as error:
            raise self._make_parse_error(block, width, error) from None

    def _make_parse_error(self, block: Block, width: int, error: pa.ArrowInvalid) -> DataError:
        """Locate the first record of another `width`, as Arrow's error has no line number."""
        for record in iter_records(block, block.separator):
            if record.cells and record.width != width:
                return DataError(
                    "Line {line_number:,} of {source_name} has {cells} where {expected_count} "
                    "are expected.",
                    hint="Correct or remove it, and put quotes around any cell that holds the "
                    "separator.",
                    code="ragged_row",
                    line_number=record.line,
                    source_name=self.name,
                    cells=format_count(record.width, "cell"),
                    cell_count=record.width,
                    expected_count=width,
                )
        return DataError(
            "{source_name} is malformed from line {line_number:,} ({reason}).",
            hint="Correct it.",
            code="malformed_text",
            source_name=self.name,
            line_number=block.first_line,
            reason=trim_error_message(error),
        )
