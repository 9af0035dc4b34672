"""The option `fill_down`: an empty cell of a column takes the last value above it."""

from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa

from paras_db.readers.frames import SourceBatch
from paras_db.readers.values import strings
from paras_db.runtime.arrays import to_arrow


def fill_down_batches(
    batches: Iterable[SourceBatch], positions: Collection[int]
) -> Iterator[SourceBatch]:
    """Yield the `batches` of one frame, with the arrays at `positions` filled down."""
    last_values: dict[int, pa.Array] = {}
    for arrays, locate_row in batches:
        filled_arrays = list(arrays)
        for position in positions:
            values = strings.decode_dictionary(arrays[position])
            if len(values):
                filled_arrays[position] = _fill_array(values, last_values.get(position, values[:1]))
                last_values[position] = filled_arrays[position][-1:]
        yield filled_arrays, locate_row


def _fill_array(values: pa.Array, previous_value: pa.Array) -> pa.Array:
    """Fill `values` down. Leading empty cells take the one element of `previous_value`."""
    chunks = [previous_value, values]
    if previous_value.type != values.type:  # Batches of Python values are typed separately.
        chunks = [strings.to_normalized_strings(chunk).cast(pa.string()) for chunk in chunks]
    extended = pa.concat_arrays(chunks)
    codes, _ = strings.encode_strings(extended)
    return extended.take(to_arrow(strings.find_last_filled_rows(codes)[1:]))
