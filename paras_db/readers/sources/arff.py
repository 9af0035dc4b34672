"""Read Weka's ARFF format, dense or sparse, as a frame of string columns."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import pyarrow as pa

from paras_db.errors import DataError
from paras_db.readers.frames import Frame, choose_batch_size, make_arrow_frame
from paras_db.readers.sources.blocks import Block
from paras_db.readers.values import numbers, strings

_SIGNATURE = rb"(?i)(?:\s*%.*\n)*+\s*@relation\b"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}})?")
_VALUE_OR_COMMENT = re.compile(rf"(?:{_QUOTED}|[^,\t{{}}%])+|%.*")
_ROW_WEIGHT = re.compile(r",\s*\{[\d.]+\}$")
_SPARSE_ENTRY = re.compile(r"(\d+)\s+(.+)")


def is_arff(first_block: Block) -> bool:
    """Return whether the text starts with `@relation`, after any comments."""
    return re.match(_SIGNATURE, first_block.text) is not None


def open_arff(source_name: str, blocks: Iterator[Block]) -> Frame:
    """Return the `@data` section as a frame, whose layout is one-hot if all values are flags."""
    lines = _iter_content_lines(blocks)
    attributes = _read_attributes(lines)
    defaults = list(map(_get_sparse_default, attributes.values()))

    def parse_line(line_number: int, line: str) -> list[str]:
        row = _parse_row(line, defaults)
        if row is None:
            raise DataError(
                "Line {line_number:,} of {source_name} does not fit the attributes.",
                hint="Correct it.",
                code="arff_row_mismatch",
                line_number=line_number,
                source_name=source_name,
            )
        return row

    def iter_batches() -> Iterator[pa.RecordBatch]:
        batch_size = choose_batch_size(len(attributes))
        while rows := [parse_line(*numbered_line) for numbered_line in islice(lines, batch_size)]:
            columns = list(map(strings.to_strings, zip(*rows, strict=True)))
            yield pa.RecordBatch.from_arrays(columns, list(attributes))

    schema = pa.schema(dict.fromkeys(attributes, pa.string()))
    frame = make_arrow_frame(source_name, schema, iter_batches())
    distinct_values = set(chain(*attributes.values(), *frame.get_sample_rows()))
    is_onehot = all(map(numbers.is_flag, distinct_values))
    return replace(frame, layout="onehot" if is_onehot else "table")


def _iter_content_lines(blocks: Iterator[Block]) -> Iterator[tuple[int, str]]:
    """Yield the number and the trimmed text of each line that is not blank or a comment."""
    for block in blocks:
        for line_number, line in enumerate(block.text.decode().split("\n"), block.first_line):
            if _has_content(line):
                yield line_number, line.strip()


def _read_attributes(lines: Iterator[tuple[int, str]]) -> dict[str, list[str]]:
    """Consume `lines` through `@data`, and return each attribute's nominal values, if any."""
    attributes = {}
    for _, line in lines:
        if match := _ATTRIBUTE.match(line):
            attributes[_unquote_value(match[1])] = list(
                map(_unquote_value, _split_values(match[2] or ""))
            )
        elif line.lower().startswith("@data"):
            break
    return attributes


def _get_sparse_default(nominal_values: list[str]) -> str:
    """Return the value of an attribute that a sparse row omits."""
    if not nominal_values:
        return "0"
    # An attribute with a single value marks presence, so there an omission is a missing value.
    return nominal_values[0] if len(nominal_values) > 1 else ""


def _parse_row(line: str, defaults: list[str]) -> list[str] | None:
    """Return one cell for each attribute, or None if `line` does not fit the attributes."""
    values = _split_values(_ROW_WEIGHT.sub("", line))
    if not line.startswith("{"):
        return list(map(_unquote_value, values)) if len(values) == len(defaults) else None
    entries = map(_SPARSE_ENTRY.fullmatch, values)
    value_by_index = {int(entry[1]): _unquote_value(entry[2]) for entry in entries if entry}
    if len(value_by_index) < len(values) or max(value_by_index, default=0) >= len(defaults):
        return None
    return [value_by_index.get(index, default) for index, default in enumerate(defaults)]


def _split_values(text: str) -> list[str]:
    return [value.strip() for value in _VALUE_OR_COMMENT.findall(text) if _has_content(value)]


def _has_content(text: str) -> bool:
    """Return whether `text` is neither blank nor a comment."""
    return text.strip()[:1] not in ("", "%")


def _unquote_value(value: str) -> str:
    """Remove quotes and escapes. An unquoted question mark is a missing value."""
    if value[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", value[1:-1])
    return "" if value == "?" else value
