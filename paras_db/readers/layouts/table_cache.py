"""Buffer the batches of a table for the steps that need all of its rows."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa

from paras_db.errors import DataError
from paras_db.readers import limits
from paras_db.readers.context import trim_error_message
from paras_db.readers.layouts.basket_attributes import TableBatch
from paras_db.runtime.spill import SpillBuffer


class TableCache:
    """Batches with the same columns, which spill to disk. It can be iterated repeatedly."""

    def __init__(self) -> None:
        with _translate_spill_errors():
            self._buffer = SpillBuffer(limits.TABLE_BUFFER_BYTES)
        self._template = TableBatch({})

    def close(self) -> None:
        self._buffer.close()

    def add_batch(self, batch: TableBatch) -> None:
        self._template = batch
        with _translate_spill_errors():
            self._buffer.add_batch(_flatten_batch(batch))

    def __iter__(self) -> Iterator[TableBatch]:
        with _translate_spill_errors():
            for arrays in self._buffer:
                yield _restore_batch(iter(arrays), self._template)


def cache_batches(batches: Iterable[TableBatch]) -> Iterator[TableBatch]:
    """Consume all of `batches`, and then yield them."""
    with closing(TableCache()) as cache:
        for batch in batches:
            cache.add_batch(batch)
        yield from cache


@contextmanager
def _translate_spill_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            "Cannot keep the table in a temporary file ({reason}); "
            "set TMPDIR to a directory with free space, or give {option.bins:0}.",
            code="table_spill_failed",
            reason=trim_error_message(error),
        ) from None


def _flatten_batch(batch: TableBatch) -> list[Any]:
    arrays = [*chain.from_iterable(batch.columns.values()), *batch.raw_columns.values()]
    if batch.ids is not None:
        arrays.append(batch.ids)
    if batch.attributes is not None:
        arrays += batch.attributes.to_batches()[0].columns
    return arrays


def _restore_batch(arrays: Iterator[Any], template: TableBatch) -> TableBatch:
    """Invert `_flatten_batch`, for a batch with the same columns as `template`."""
    columns = {name: (next(arrays), next(arrays)) for name in template.columns}
    raw_columns = {name: next(arrays) for name in template.raw_columns}
    ids = None if template.ids is None else next(arrays)
    attributes = None
    if template.attributes is not None:
        attributes = pa.Table.from_arrays(list(arrays), schema=template.attributes.schema)
    return TableBatch(columns, ids, attributes, raw_columns)
