"""Input with named columns from any source: selecting, sampling and scanning its columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa

from paras_db.errors import DataError, UsageError
from paras_db.messages import Message
from paras_db.model.item_names import normalize_item_name
from paras_db.readers import limits
from paras_db.readers.context import ReadContext, format_names, format_value, trim_error_message
from paras_db.readers.options import BASKET_ATTRIBUTE_OPTIONS
from paras_db.readers.values import strings
from paras_db.readers.values.lists import convert_python_column, to_item_text
from paras_db.runtime.arrays import Int64s, to_arrow

Element = TypeVar("Element")
ColumnSelector: TypeAlias = Callable[["Frame"], list[int]]
RowLocator: TypeAlias = Callable[[int], str]
"""Maps the index of a row in a batch to its location in the input: "Line 7 of shop.csv"."""
SourceBatch: TypeAlias = tuple[list[pa.Array], RowLocator]
"""What a source yields: an array for each scanned column, and the locator of their rows."""

LIST_LITERAL_PREFIX = r"""\s*(?:\[|\{|frozenset\(|\(['"])"""
CONVERSION_ERRORS = (DataError, pa.ArrowException, ArithmeticError, TypeError, ValueError)
_LIST_LITERAL = re.compile(rf"(?s){LIST_LITERAL_PREFIX}(.*[\]}})]\s*|.*,.*|\))$")
_ROW_LABEL_COLUMN_NAMES = ("", "Unnamed: 0", "__index_level_0__")
_MAX_LISTED_COLUMNS = 200
_MIN_BATCH_ROWS, _MAX_BATCH_ROWS = 1 << 10, 1 << 16
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 20, 50_000


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows of the selected columns."""

    names: list[str]
    columns: list[pa.Array]
    locate_row: RowLocator

    def __len__(self) -> int:
        return len(self.columns[0])

    def select_columns(self, columns: slice) -> "RowBatch":
        return RowBatch(self.names[columns], self.columns[columns], self.locate_row)

    def select_rows(self, row_indices: Int64s) -> "RowBatch":
        columns = [
            strings.decode_dictionary(column).take(to_arrow(row_indices)) for column in self.columns
        ]
        return RowBatch(self.names, columns, lambda row: self.locate_row(int(row_indices[row])))

    def make_cell_error(self, column: int, row: int, problem: Message, code: str) -> DataError:
        """Return the error for one cell. `problem` is a clause such as "which is not a number"."""
        return DataError(
            "{location} has {value} in column {column}, {problem}.",
            code=code,
            location=self.locate_row(int(row)),
            value=format_value(to_item_text(self.columns[column][int(row)].as_py())),
            column=format_value(self.names[column]),
            problem=problem,
        )


@dataclass(frozen=True)
class Frame:
    """One file, query result or data frame. It can be scanned once.

    Attributes:
        name: The name of the source, for messages.
        header: The names of the columns as the source has them.
        get_sample_rows: Returns the first rows as text.
        scan_columns: Yields batches of the columns at the given indices.
        metadata: The key-value metadata of a Parquet file or Arrow table.
        layout: The layout, if the file format determines it.
        header_line: The number of the header's last line, if the source is made of lines.
        read_large_sample: Returns more rows than `get_sample_rows`, if the source has them at hand.
        has_costly_sample: Whether `get_sample_rows` may run a server's query again.
    """

    name: str
    header: list[str]
    get_sample_rows: Callable[[], list[list[str]]]
    scan_columns: Callable[[list[int]], Iterator[SourceBatch]]
    metadata: Mapping[bytes, bytes] = field(default_factory=dict)
    layout: str | None = None
    header_line: int | None = None
    read_large_sample: Callable[[], list[list[str]]] | None = None
    has_costly_sample: bool = False

    def get_large_sample_rows(self) -> list[list[str]]:
        """Return as many of the first rows as are available without consuming the frame."""
        return (self.read_large_sample or self.get_sample_rows)()

    def get_label(self, column: int) -> str:
        """Return the column's normalized name, or "column N" if it has none."""
        return _normalize_spelling(self.header[column]) or f"column {column + 1}"

    def get_column_reference(self, column: int) -> str:
        """Return the value of an option that selects `column`: its unique name, or its position."""
        label = self.get_label(column)
        has_unique_name = self.find_columns(label) == [column] and label != f"column {column + 1}"
        return label if has_unique_name else str(column + 1)

    def find_columns(self, name: str) -> list[int]:
        """Return the columns named `name`, else those equal but for case, else by position."""
        if exact_matches := self._columns_by_label.get(name.strip()):
            return exact_matches
        normalized_name = normalize_column_name(name)
        inexact_matches = [
            column
            for column, label in enumerate(self._labels)
            if normalize_column_name(label) == normalized_name
        ]
        if inexact_matches:
            return inexact_matches
        width = len(self.header)
        return [column for column in range(width) if name in (str(column + 1), str(column - width))]

    def resolve_column(self, name: str) -> int:
        """Return the index of the column that `name` selects. Raise unless there is exactly one."""
        matches = self.find_columns(name)
        if len(matches) > 1:
            raise DataError(
                "{source_name} has several columns named {column}; "
                "give each a name of its own, or choose columns by position.",
                code="duplicate_column",
                source_name=self.name,
                column=format_value(name),
            )
        if not matches:
            raise UsageError(
                "{source_name} has no column {column}; its columns are {columns}.",
                code="unknown_column",
                source_name=self.name,
                column=format_value(name),
                columns=self.format_column_names(),
            )
        return matches[0]

    def format_column_names(self) -> str:
        return format_names(self._labels, _MAX_LISTED_COLUMNS)

    def detect_row_labels(self, context: ReadContext) -> bool:
        """Return whether the first column is an unnamed index, and add a note if it is."""
        has_row_labels = len(self.header) > 1 and self.header[0].strip() in _ROW_LABEL_COLUMN_NAMES
        if has_row_labels:
            context.notes.add_message(
                "Left out the first column, which has no name, as row labels."
            )
        return has_row_labels

    def select_item_columns(self, context: ReadContext) -> list[int]:
        """Return the columns in `keep`, or else all but `drop`, attributes and row labels."""
        if kept_names := context.options.get_values("keep"):
            return sorted(set(map(self.resolve_column, kept_names)))
        dropped_columns: set[int] = set()
        for name in context.options.get_values("drop", *BASKET_ATTRIBUTE_OPTIONS):
            # A duplicate name drops all of its columns, and an unknown name raises.
            dropped_columns.update(self.find_columns(name) or [self.resolve_column(name)])
        if self.detect_row_labels(context):
            dropped_columns.add(0)
        columns = [column for column in range(len(self.header)) if column not in dropped_columns]
        if not columns:
            raise UsageError(
                "No column of {source_name} is left; drop fewer of them.",
                code="no_columns_left",
                source_name=self.name,
            )
        return columns

    @cached_property
    def _labels(self) -> list[str]:
        return list(map(self.get_label, range(len(self.header))))

    @cached_property
    def _columns_by_label(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, label in enumerate(self._labels):
            columns[label].append(column)
        return columns


def normalize_column_name(name: str) -> str:
    """Return the key by which column names are compared, which ignores case and spacing."""
    return _normalize_spelling(name).casefold()


def _normalize_spelling(name: str) -> str:
    return " ".join(normalize_item_name(name).split())


def is_position(column_reference: str) -> bool:
    """Return whether an option's value selects a column by position, as 1 and -1 do."""
    return re.fullmatch(r"-?\d+", column_reference) is not None


def is_list_literal(cell: str) -> bool:
    """Return whether `cell` looks like a JSON array, or a Python list, tuple or set."""
    return _LIST_LITERAL.match(cell) is not None


def find_list_columns(sample_rows: list[list[str]], columns: Iterable[int]) -> list[int]:
    """Return those of `columns` that have sampled values, all of which are list literals."""
    return [
        column
        for column in columns
        if any(row[column] for row in sample_rows)
        and all(is_list_literal(row[column]) for row in sample_rows if row[column])
    ]


def scan_frames(
    frames: Iterable[Frame], select_columns: ColumnSelector, by_name: bool = False
) -> Iterator[RowBatch]:
    """Yield the non-empty batches of the selected columns of each frame.

    With `by_name`, each frame must have the columns of the first, and yields them in that order.
    """
    first_frame_name, names = "", list[str]()
    for frame in frames:
        columns = select_columns(frame)
        labels = list(map(frame.get_label, columns))
        if by_name and len(set(labels)) < len(set(columns)):
            for label in labels:
                frame.resolve_column(label)  # Raises for the duplicate name.
        if not (by_name and names):
            first_frame_name, names = frame.name, labels
        elif labels != names:
            columns = _align_columns(frame, labels, names, first_frame_name)
        for arrays, locate_row in frame.scan_columns(columns):
            if len(arrays[0]):
                yield RowBatch(names, arrays, locate_row)


def _align_columns(
    frame: Frame, labels: list[str], expected_labels: list[str], first_frame_name: str
) -> list[int]:
    """Return the columns of `frame` in the order of `expected_labels`, which must be `labels`."""
    keys = sorted(map(normalize_column_name, labels))
    if keys != sorted(map(normalize_column_name, expected_labels)):
        raise DataError(
            "{source_name} has the columns {columns}, unlike {first_source_name}; "
            "choose columns that all files have with {option.keep}.",
            code="mismatched_columns",
            source_name=frame.name,
            columns=format_names(labels),
            first_source_name=first_frame_name,
        )
    return list(map(frame.resolve_column, expected_labels))


def peek_first(elements: Iterable[Element]) -> tuple[list[Element], Iterator[Element]]:
    """Return a list of the first element, if any, and an iterator that still yields them all."""
    remaining = iter(elements)
    for first in remaining:
        return [first], chain([first], remaining)
    return [], remaining


def choose_batch_size(column_count: int) -> int:
    """Return the rows per batch for this number of columns.

    The maximum allows for cells that hold lists, and the minimum amortizes the cost per column.
    """
    return max(_MIN_BATCH_ROWS, min(_MAX_BATCH_ROWS, limits.BATCH_CELLS // max(1, column_count)))


def make_arrow_frame(name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Frame:
    """Return a frame over Arrow record batches. The first non-empty one is read immediately."""
    first_batches, batches = peek_first(batch for batch in batches if batch.num_rows)

    def scan_columns(columns: list[int]) -> Iterator[SourceBatch]:
        batch_size = choose_batch_size(len(columns))
        slices = (
            batch.select(columns).slice(start, batch_size).columns
            for batch in batches
            for start in range(0, batch.num_rows, batch_size)
        )
        return attach_row_locators(slices, name)

    def sample_rows() -> list[list[str]]:
        return sample_columns(first_batches[0].columns if first_batches else [])

    return Frame(name, schema.names, sample_rows, scan_columns, schema.metadata or {})


def attach_row_locators(batches: Iterable[list[pa.Array]], name: str) -> Iterator[SourceBatch]:
    """Pair each list of arrays with a locator that counts the rows of the source `name` from 1."""
    first_row_number = 1
    for arrays in batches:
        yield arrays, partial(_format_row_location, name, first_row_number)
        first_row_number += len(arrays[0])


def _format_row_location(source_name: str, first_row_number: int, row: int) -> str:
    return f"Row {first_row_number + row:,} of {source_name}"


def sample_columns(columns: list[pa.Array], row_count: int | None = None) -> list[list[str]]:
    """Return the first rows as text. This never fails, as the columns may turn out unused."""
    row_count = row_count or _get_sample_size(len(columns))
    texts = [_format_sample_column(column[:row_count]) for column in columns]
    return [list(map(str.strip, row)) for row in zip(*texts, strict=True)]


def sample_python_columns(
    columns: Sequence[Any], convert: Callable[[Any], pa.Array] = convert_python_column
) -> list[list[str]]:
    """Like `sample_columns`, for sliceable columns that `convert` turns into Arrow arrays."""
    row_count = _get_sample_size(len(columns))
    arrays = []
    for values in columns:
        try:
            arrays.append(convert(values[:row_count]))
        except CONVERSION_ERRORS:
            arrays.append(strings.to_strings(list(map(ascii, values[:row_count]))))
    return sample_columns(arrays)


def _get_sample_size(column_count: int) -> int:
    return max(_MIN_SAMPLE_ROWS, min(limits.SAMPLE_ROWS, _MAX_SAMPLE_CELLS // max(1, column_count)))


def _format_sample_column(column: pa.Array) -> list[str]:
    try:
        # Converting a timestamp to Python may import pandas, or fail on the name of its zone.
        if pa.types.is_timestamp(column.type) or pa.types.is_integer(column.type):
            column = strings.to_normalized_strings(column)
        if pa.types.is_string(column.type):
            return [text or "" for text in column.to_pylist()]
        return list(map(to_item_text, column.to_pylist()))
    except CONVERSION_ERRORS:
        return [f"<{column.type}>"] * len(column)


def convert_column(
    values: Any,
    column_name: str,
    frame_name: str,
    convert: Callable[[Any], pa.Array] = convert_python_column,
) -> pa.Array:
    """Return `convert(values)`, or raise an error that names the column."""
    try:
        return convert(values)
    except DataError as error:
        cause = error.cause.removesuffix(".")
    except CONVERSION_ERRORS as error:
        cause = trim_error_message(error).partition(";")[0]
    raise make_unreadable_column_error(column_name, frame_name, cause)


def make_unreadable_column_error(column_name: str, frame_name: str, cause: str) -> DataError:
    """Return the error for a column whose values cannot be converted because of `cause`."""
    return DataError(
        "Cannot read the column {column} of {source_name} ({reason}); "
        "correct or convert it, or leave it out.",
        code="unreadable_column",
        column=format_value(column_name),
        source_name=frame_name,
        reason=cause,
    )
