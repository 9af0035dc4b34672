"""Buffer batches of arrays for later passes, in memory or on disk as Arrow IPC."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from paras_db.runtime.arrays import to_arrow, to_numpy

Arrays = Sequence[Any]
"""NumPy and Arrow arrays of any lengths. Each is restored as the type that it had."""

_NUMPY_COLUMN = "numpy"


def pack_arrays(arrays: Arrays) -> bytes:
    """Serialize `arrays` as consecutive IPC streams, whose column name marks a NumPy array."""
    sink = pa.BufferOutputStream()
    for array in arrays:
        if isinstance(array, np.ndarray):
            batch = pa.RecordBatch.from_arrays([to_arrow(array)], [_NUMPY_COLUMN])
        else:
            batch = pa.RecordBatch.from_arrays([array], [""])
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def unpack_arrays(packed: bytes) -> Iterator[Any]:
    """Yield the arrays that `pack_arrays` serialized."""
    source = pa.BufferReader(packed)
    while source.tell() < len(packed):
        (batch,) = pa.ipc.open_stream(source)
        yield to_numpy(batch[0]) if batch.schema.names[0] == _NUMPY_COLUMN else batch[0]


class SpillBuffer:
    """Keeps batches in memory up to `memory_bytes`, and the rest in a file in `directory`."""

    def __init__(self, memory_bytes: int, directory: Path | None = None) -> None:
        self._bytes_remaining = memory_bytes
        self._batches_in_memory: list[Arrays] = []
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self._spilled_lengths: list[int] = []

    def close(self) -> None:
        self._batches_in_memory.clear()
        with suppress(OSError):  # A failure to flush to a full disk no longer matters.
            self._file.close()

    def add_batch(self, arrays: Arrays) -> None:
        self._bytes_remaining -= sum(array.nbytes for array in arrays)
        if self._bytes_remaining >= 0:
            self._batches_in_memory.append(arrays)
        else:
            self._file.seek(0, os.SEEK_END)
            self._spilled_lengths.append(self._file.write(pack_arrays(arrays)))
            self._file.flush()

    def __iter__(self) -> Iterator[Arrays]:
        """Yield the batches in the order of adding. Only one iteration may be active at a time."""
        yield from self._batches_in_memory
        self._file.seek(0)
        for length in self._spilled_lengths:
            yield list(unpack_arrays(self._file.read(length)))
