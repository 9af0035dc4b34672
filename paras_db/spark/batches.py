"""Build and read the Arrow batches that pass between stages.

Most rows hold one large binary value, so that the JVM has few rows to handle.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

import pyarrow as pa

Element = TypeVar("Element")

_MIN_CHUNK_BYTES = 4 << 20


def make_batch(schema: pa.Schema, **columns: Sized) -> pa.RecordBatch:
    """Return a batch of `schema` with `columns` of equal length. Its other columns are null."""
    row_count = max(map(len, columns.values()))
    arrays = [columns.get(field.name, pa.nulls(row_count, field.type)) for field in schema]
    return pa.record_batch(arrays, schema=schema)


def iter_values(batches: Iterable[pa.RecordBatch | pa.Table], column: str) -> Iterator[bytes]:
    """Yield the non-null values of the binary `column`."""
    for batch in batches:
        yield from batch[column].drop_null().to_pylist()


def iter_chunks(
    elements: Iterable[Element], count_bytes: Callable[[Element], int]
) -> Iterator[list[Element]]:
    """Group consecutive `elements` into lists of a few megabytes.

    Processing a batch has a fixed cost that grows with the number of distinct items.
    """
    chunk: list[Element] = []
    byte_count = 0
    for element in elements:
        chunk.append(element)
        byte_count += count_bytes(element)
        if byte_count >= _MIN_CHUNK_BYTES:
            yield chunk
            chunk, byte_count = [], 0
    if chunk:
        yield chunk
