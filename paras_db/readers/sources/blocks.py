"""Split a stream of text into blocks of complete lines or records, with their line numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paras_db.errors import DataError, LimitError
from paras_db.messages import Message
from paras_db.readers import limits
from paras_db.readers.sources.decoding import InvalidEncodingError, TooManyZeroBytesError
from paras_db.readers.sources.tokenizer import scan_quotes

_MIN_SAMPLE_LINES = 20
_ENCODING_HINT = Message("Name its encoding with {option.encoding}, or save it as UTF-8 text.")
_LONG_LINE_HINT = "Put each basket on a line of its own."


@dataclass(frozen=True)
class Block:
    """Consecutive lines of an input.

    Attributes:
        text: UTF-8 text that ends with a newline.
        first_line: The number of its first line, counted from 1.
        separator: The cell separator, once the block is known to hold complete records.
    """

    text: bytearray
    first_line: int
    separator: str = ""

    def get_sample_text(self) -> bytearray:
        """Return complete lines: about `limits.SAMPLE_BYTES`, or more if the lines are long."""
        first_lines = re.match(rb"(?:.*\n){0,%d}" % _MIN_SAMPLE_LINES, self.text)
        min_size = max(limits.SAMPLE_BYTES, first_lines.end() - 1 if first_lines else 0)
        last_newline = self.text.find(b"\n", min_size)
        return self.text[: last_newline + 1] if last_newline >= 0 else self.text[:]

    def get_line_number(self, offset: int) -> int:
        """Return the number of the line that contains the byte at `offset`."""
        return self.first_line + self.text.count(b"\n", 0, offset)


def iter_line_blocks(chunks: Iterator[bytes], source_name: str) -> Iterator[Block]:
    """Yield a block for each of the UTF-8 `chunks` in which a line ends."""
    buffer = bytearray()
    line_number = 1
    try:
        for chunk in chunks:
            lines_end = chunk.rfind(b"\n") + 1
            first_line_size = len(buffer) + (chunk.find(b"\n") if lines_end else len(chunk))
            _check_line_size(first_line_size, line_number, source_name)
            if lines_end:
                _check_item_count(buffer, line_number, source_name)
                buffer += memoryview(chunk)[:lines_end]
                block = Block(buffer, line_number)
                line_number += int(np.count_nonzero(np.frombuffer(buffer, np.uint8) == ord("\n")))
                buffer = bytearray()
                yield block
            buffer += chunk[lines_end:]
    except InvalidEncodingError as error:
        raise DataError(
            "Line {line_number:,} of {source_name} is not valid {encoding}.",
            hint=_ENCODING_HINT,
            code="undecodable_text",
            line_number=line_number,
            source_name=source_name,
            encoding=error.encoding,
        ) from None
    except TooManyZeroBytesError:
        raise DataError(
            "Line {line_number:,} of {source_name} is followed by too many zero bytes to be text.",
            hint=_ENCODING_HINT,
            code="too_many_zero_bytes",
            line_number=line_number,
            source_name=source_name,
        ) from None
    if buffer:
        yield Block(buffer + b"\n", line_number)


def _check_line_size(byte_count: int, line_number: int, source_name: str) -> None:
    if byte_count > limits.MAX_LINE_BYTES:
        raise LimitError(
            "Line {line_number:,} of {source_name} is longer than the limit of {max_mib} MiB.",
            hint=_LONG_LINE_HINT,
            code="line_too_long",
            line_number=line_number,
            source_name=source_name,
            max_mib=limits.MAX_LINE_BYTES >> 20,
        )


def _check_item_count(partial_line: bytearray, line_number: int, source_name: str) -> None:
    """Reject a line of millions of items now, since sampling it first would be slow."""
    max_items = limits.MAX_BASKET_ITEMS
    if len(partial_line) <= max_items:
        return
    separator_count = max(map(partial_line.count, b",;|\t"))
    if not separator_count:
        separator_count = len(partial_line.split(None, max_items)) - 1
    if separator_count >= max_items:
        raise LimitError(
            "Line {line_number:,} of {source_name} has more than the limit of {max_items:,} items.",
            hint=_LONG_LINE_HINT,
            code="too_many_line_items",
            line_number=line_number,
            source_name=source_name,
            max_items=max_items,
        )


def skip_lines(blocks: Iterator[Block], last_skipped_line: int) -> Iterator[Block]:
    """Yield `blocks` without the lines whose number is at most `last_skipped_line`."""
    for block in blocks:
        if block.first_line > last_skipped_line:
            yield block
            continue
        *skipped, remainder = block.text.split(b"\n", last_skipped_line - block.first_line + 1)
        if remainder:
            yield Block(remainder, block.first_line + len(skipped))


def iter_record_blocks(
    blocks: Iterator[Block], separator: str, source_name: str
) -> Iterator[Block]:
    """Split `blocks` again so that none ends inside a quoted cell, and reject broken quoting."""
    incomplete = None
    for block in blocks:
        if incomplete:
            block = Block(incomplete.text + block.text, incomplete.first_line)
            incomplete = None
        if b'"' in block.text:
            text = np.frombuffer(block.text, np.uint8)
            records_end, invalid_quote_offset = scan_quotes(text, ord(separator))
            if invalid_quote_offset >= 0:
                raise _make_quote_error(block.get_line_number(invalid_quote_offset), source_name)
            if records_end < len(block.text):
                incomplete = Block(block.text[records_end:], block.get_line_number(records_end))
                block = Block(block.text[:records_end], block.first_line)
        if block.text:
            yield Block(block.text, block.first_line, separator)
        if incomplete and len(incomplete.text) > limits.MAX_LINE_BYTES:
            break
    if incomplete:
        raise _make_quote_error(incomplete.first_line, source_name)


def _make_quote_error(line_number: int, source_name: str) -> DataError:
    return DataError(
        "Line {line_number:,} of {source_name} opens a quote that does not close at the end of "
        "its cell.",
        hint='Close it, and write a quote inside a quoted cell as "".',
        code="unclosed_quote",
        line_number=line_number,
        source_name=source_name,
    )
