"""Counts of distinct strings, accumulated over batches."""

from threading import Lock

import numpy as np
import pyarrow as pa

from paras_db.readers.values import strings
from paras_db.runtime.arrays import Int64s


class ValueCounts:
    """A counter of strings, to which several threads may add."""

    def __init__(self) -> None:
        self._batches = [(strings.to_strings([]), np.zeros(0, np.int64))]
        """Pairs of strings and counts. The first pair is the result of the last merge."""
        self._lock = Lock()

    def add(self, texts: pa.Array, counts: Int64s) -> None:
        """Add `counts[i]` occurrences of each of the non-empty `texts[i]`."""
        with self._lock:
            self._batches.append((texts, counts))
            lengths = [len(batch_texts) for batch_texts, _ in self._batches]
            # Merging when the size has tripled keeps time linear and memory bounded.
            if sum(lengths) > 3 * lengths[0]:
                self.compute_totals()

    def compute_totals(self) -> tuple[pa.Array, Int64s]:
        """Merge all batches, and return the distinct strings and their counts."""
        texts, counts = zip(*self._batches, strict=True)
        codes, distinct_texts = strings.encode_strings(pa.concat_arrays(texts), trim=False)
        total_counts = np.bincount(codes, np.concatenate(counts)).astype(np.int64)
        self._batches = [(distinct_texts, total_counts)]
        return distinct_texts, total_counts
