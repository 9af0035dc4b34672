"""Read JSON Lines as a frame of string columns.

If the lines are objects, their keys are the columns. If they are arrays, each is one cell of the
column `items`.
"""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.messages import Option
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.duckdb_connection import evaluate_expression
from paras_db.readers.frames import Frame, SourceBatch, sample_columns
from paras_db.readers.sources.blocks import Block
from paras_db.readers.values import strings, typed_numbers
from paras_db.runtime.arrays import Int64s, to_arrow
from paras_db.runtime.sql_quoting import quote_literal

_ARRAY_OF_RECORDS = rb"\s*\[\s*[\[{]"
_QUOTED_FRACTION = r'"-?[0-9]+[.][0-9]'


def is_json_lines(source_name: str, first_block: Block) -> bool:
    """Return whether the file name or the first line shows JSON."""
    if source_name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json")):
        return True
    if re.match(_ARRAY_OF_RECORDS, first_block.text):
        return True
    first_line = re.match(rb"\s*([\[{].*)", first_block.text)
    if first_line is None:
        return False
    try:
        json.loads(first_line[1])
    except (ValueError, RecursionError):
        return False
    return True


def open_json_lines(
    source_name: str, first_block: Block, later_blocks: Iterator[Block], context: ReadContext
) -> Frame:
    """Return a frame whose columns are determined by `first_block`."""
    if re.match(_ARRAY_OF_RECORDS, first_block.text):
        raise DataError(
            "Line {line_number:,} of {source_name} opens a list of all records.",
            hint="Put each on a line of its own, or in place of the file give a query such as "
            "{example}.",
            code="json_document",
            line_number=first_block.first_line,
            source_name=source_name,
            example=Option("sql", "FROM 'data.json'"),
        )
    parser = _JsonLinesParser(source_name, first_block, context)

    def scan_columns(columns: list[int]) -> Iterator[SourceBatch]:
        blocks = chain([first_block], later_blocks)
        return context.map_tasks(partial(parser.parse_columns, columns), blocks)

    def read_sample() -> list[list[str]]:
        if not parser.header:
            return []
        arrays, _ = parser.parse_columns(list(range(len(parser.header))), first_block)
        return sample_columns(arrays)

    return Frame(source_name, parser.header, read_sample, scan_columns)


class _JsonLinesParser:
    """Extracts columns from blocks of JSON Lines with DuckDB."""

    def __init__(self, source_name: str, first_block: Block, context: ReadContext) -> None:
        self._source_name = source_name
        self._options = context.options
        self._has_objects = first_block.text.lstrip().startswith(b"{")
        self.header = ["items"]
        if self._has_objects:
            self.header = self._list_keys(*_split_records(first_block))

    def parse_columns(self, columns: list[int], block: Block) -> SourceBatch:
        """Return the values of `columns` in each non-blank line of `block`."""
        if b"\\u0000" in block.text:  # As in other text, a zero byte is padding.
            text = re.sub(rb"(\\\\)|\\u0000", rb"\1", block.text)
            block = Block(bytearray(text), block.first_line)
        records, line_numbers = _split_records(block)
        paths = ["$"]
        if self._has_objects:
            paths = [_format_json_pointer(self.header[column]) for column in columns]
            if not self._options.get_values("item", "keep"):
                self._reject_new_keys(self._list_keys(records, line_numbers), block)
        if not paths:  # Every object is empty.
            return [strings.to_strings([])], str
        expression = f"json_extract_string(cell, {_format_path_list(paths)})"
        arrays = _split_interleaved(
            self._evaluate_lists(expression, records, line_numbers), len(paths)
        )
        if typed_numbers.are_tags_needed(self._options):
            arrays = _tag_typed_numbers(arrays, paths, records)
        return arrays, lambda row: f"Line {line_numbers[row]:,} of {self._source_name}"

    def _list_keys(self, records: pa.Array, line_numbers: Int64s) -> list[str]:
        """Return the distinct keys of `records`, in order of first appearance."""
        keys = self._evaluate_lists("json_keys(cell)", records, line_numbers)
        return list(keys.unique().to_pylist())

    def _reject_new_keys(self, keys: list[str], block: Block) -> None:
        """Raise if `block` has a key that is not a column, whose values would be lost."""
        header = set(self.header)
        if new_keys := [key for key in keys if key not in header]:
            raise DataError(
                "After line {line_number:,}, {source_name} has the key {key}, which the first "
                "lines lack.",
                hint="Name the columns to read with {option.keep} or {option.item}.",
                code="unexpected_json_key",
                line_number=block.first_line,
                source_name=self._source_name,
                key=format_value(new_keys[0]),
            )

    def _evaluate_lists(self, expression: str, records: pa.Array, line_numbers: Int64s) -> pa.Array:
        """Return the concatenated lists that the SQL `expression` gives for valid `records`."""
        json_type, bracket = ("object", "{") if self._has_objects else ("array", "[")
        lists = evaluate_expression(
            f"CASE WHEN cell LIKE '{bracket}%' THEN try({expression}) END", records
        )
        if lists.null_count:
            raise DataError(
                "Line {line_number:,} of {source_name} is not a complete JSON {json_type}; "
                "JSON Lines has one on each line.",
                hint="Correct it, or use {option.sql} and read_json.",
                code="invalid_json_line",
                line_number=int(line_numbers[strings.to_numpy_mask(lists.is_null()).argmax()]),
                source_name=self._source_name,
                json_type=json_type,
            )
        return lists.flatten()


def _split_records(block: Block) -> tuple[pa.Array, Int64s]:
    """Return the trimmed, non-blank lines of `block`, and their line numbers."""
    offsets = np.flatnonzero(np.frombuffer(b"\n" + block.text, np.uint8) == ord("\n"))
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(block.text)]
    lines = pc.utf8_trim_whitespace(pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers))
    indices = np.flatnonzero(
        strings.to_numpy_mask(pc.not_equal(lines, strings.to_string_scalar("")))
    )
    return lines.take(to_arrow(indices)), block.first_line + indices


def _format_json_pointer(key: str) -> str:
    """Return the RFC 6901 pointer to the top-level `key`."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _format_path_list(paths: list[str]) -> str:
    return f"[{', '.join(map(quote_literal, paths))}]"


def _split_interleaved(values: pa.Array, column_count: int) -> list[pa.Array]:
    """Split `values` in row-major order into columns."""
    return [
        values.take(to_arrow(np.arange(column, len(values), column_count)))
        for column in range(column_count)
    ]


def _tag_typed_numbers(
    columns: list[pa.Array], paths: list[str], records: pa.Array
) -> list[pa.Array]:
    """Tag the values that are JSON numbers, since `json_extract_string` gives no types."""
    indices = [
        index
        for index, column in enumerate(columns)
        if typed_numbers.find_fractional(column).true_count
    ]
    if not indices:
        return columns
    # If no JSON string starts like a fractional number, all are typed, and need no second parse.
    typed_masks: list[pa.Array | None] = [None] * len(indices)
    if pc.match_substring_regex(records, _QUOTED_FRACTION).true_count:
        path_list = _format_path_list([paths[index] for index in indices])
        types = evaluate_expression(f"json_type(cell, {path_list})", records).flatten()
        is_number = pc.equal(types, strings.to_string_scalar("DOUBLE"))
        typed_masks = _split_interleaved(is_number, len(indices))
    tagged_columns = list(columns)
    for index, is_typed in zip(indices, typed_masks, strict=True):
        tagged_columns[index] = typed_numbers.add_tags(columns[index], is_typed)
    return tagged_columns
