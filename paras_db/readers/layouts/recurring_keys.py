"""Collect all lines of an input's first orders, to check ids that restart after the sample."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from paras_db.readers.frames import SourceBatch, sample_columns
from paras_db.readers.sources.headers import SampleRows
from paras_db.readers.values import strings

_PROBED_ROWS = 200
_MAX_COLLECTED_ROWS = 2000
_MIN_RECURRING_SHARE = 0.1


class KeyProbe:
    """Collects the rows whose key occurs in the first rows. The key is at `key_positions`."""

    def __init__(self, key_positions: Sequence[int]) -> None:
        self._key_positions = key_positions
        self._first_values: list[pa.Array] = []
        self._first_row_count = 0
        self._collected: list[list[pa.Array]] = []
        self._collected_count = 0

    @property
    def has_recurring_keys(self) -> bool:
        """Whether the first keys have more lines than an order cut off by the probe explains."""
        return self._collected_count > (1 + _MIN_RECURRING_SHARE) * self._first_row_count

    def add_batch(self, arrays: list[pa.Array]) -> None:
        """Collect the matching rows of the next batch, up to `_MAX_COLLECTED_ROWS` in all."""
        if self._collected_count >= _MAX_COLLECTED_ROWS or not len(arrays[0]):
            return
        keys = [strings.decode_dictionary(arrays[position]) for position in self._key_positions]
        if not self._first_values:
            self._first_values = [key[:_PROBED_ROWS].unique().drop_null() for key in keys]
            self._first_row_count = min(_PROBED_ROWS, len(keys[0]))
        is_match = None
        for key, first_values in zip(keys, self._first_values, strict=True):
            if (
                key.type != first_values.type
                or pa.types.is_nested(key.type)
                or isinstance(key.type, pa.BaseExtensionType)
            ):
                return
            is_first_value = pc.is_in(key, first_values)
            is_match = is_first_value if is_match is None else pc.and_(is_match, is_first_value)
            if not is_match.true_count:
                return
        rows = pc.indices_nonzero(is_match)[: _MAX_COLLECTED_ROWS - self._collected_count]
        self._collected.append([strings.decode_dictionary(array).take(rows) for array in arrays])
        self._collected_count += len(rows)

    def collect_rows(self, batches: Iterable[SourceBatch] = ()) -> SampleRows:
        """Add `batches`, and return the collected rows as text."""
        for arrays, _ in batches:
            self.add_batch(arrays)
        return [
            row
            for arrays in self._collected
            for row in sample_columns(arrays, row_count=len(arrays[0]))
        ]
