"""How far each input has been read, so that a restart counts no basket twice."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from paras_db.errors import DataError, UsageError
from paras_db.model.basket_filters import drop_baskets
from paras_db.model.dataset import BasketBatch
from paras_db.runtime.arrays import Bools, Int64s, UInt64s
from paras_db.runtime.hashing import hash_integers
from paras_db.runtime.spill import SpillBuffer
from paras_db.streaming.input_files import InputFile, InputRegistry

_LOOKAHEAD_MEMORY_BYTES = 16 << 20


@dataclass(frozen=True)
class Bookmark:
    """A read position in a list of inputs that were read as one."""

    inputs: list[str]
    """Keys from the `InputRegistry`."""
    count: int = 0
    """The number of baskets read."""
    checksum: int = 0
    """The checksum of those baskets."""
    first_checksum: int | None = None
    """The checksum of the first basket. Version 0.2.0 did not save it."""


class _BatchInProgress(NamedTuple):
    """The bookmark for any prefix of the batch that the stream is counting."""

    bookmark: Bookmark
    stream_count: int
    """The stream's basket count before this batch."""
    counts: Int64s
    """Entry i is the bookmark's `count` once the stream has counted i baskets of the batch."""
    checksums: UInt64s
    """Parallel to `counts`."""


class Bookmarks:
    """The read positions of one stream."""

    def __init__(self) -> None:
        self.skipped_count = 0
        """The number of baskets that `skip_read_baskets` found to be read already."""
        self._bookmarks: list[Bookmark] = []
        self._registry = InputRegistry()
        self._original_names: dict[str, str] = {}
        """The first name of each renamed item. Checksums use it, so that they stay valid."""
        self._in_progress: _BatchInProgress | None = None

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Restore the result of `to_json`. Version 0.2.0 saved only the key "bookmarks"."""
        restored = cls()
        restored._bookmarks = [Bookmark(**fields) for fields in saved["bookmarks"]]
        restored._registry = InputRegistry(**saved.get("input_registry", {}))
        restored._original_names = saved.get("original_names", {})
        return restored

    def to_json(self, stream_count: int) -> dict[str, Any]:
        """Return JSON values for the moment when the stream has counted `stream_count` baskets."""
        bookmarks = self._bookmarks
        if batch := self._in_progress:
            index = stream_count - batch.stream_count
            count, checksum = int(batch.counts[index]), int(batch.checksums[index])
            bookmarks = [*bookmarks, replace(batch.bookmark, count=count, checksum=checksum)]
        return {
            "bookmarks": [asdict(bookmark) for bookmark in bookmarks],
            "input_registry": asdict(self._registry),
            "original_names": self._original_names,
        }

    def rename_items(self, new_names: Mapping[str, str]) -> None:
        """Keep the checksums valid when later reads give the items `new_names`, by old name."""
        for old_name, new_name in new_names.items():
            self._original_names[new_name] = self._original_names.pop(old_name, old_name)

    def skip_read_baskets(
        self,
        inputs: Sequence[InputFile],
        batches: Iterator[BasketBatch],
        stream_count: int,
        find_duplicates: Callable[[BasketBatch], Bools],
        lock: AbstractContextManager[object],
    ) -> Iterator[BasketBatch]:
        """Yield `batches`, which come from `inputs`, without the baskets of earlier runs.

        The stream has `stream_count` baskets, and must count each batch before it takes the next.
        `find_duplicates` masks further baskets to skip. `lock` is held while the position changes.
        """
        first_batch = next(batches)  # Reports an unreadable input before it is fingerprinted.
        batches = chain([first_batch], batches)
        keys, fingerprints = self._registry.resolve_keys(inputs)
        bookmark = self._find_by_keys(inputs, keys)
        with closing(SpillBuffer(_LOOKAHEAD_MEMORY_BYTES)) as lookahead:
            if bookmark is None and first_batch.ids is None:
                bookmark = self._find_by_baskets(batches, lookahead)
                batches = chain((BasketBatch(*arrays) for arrays in lookahead), batches)
            bookmark = bookmark or Bookmark([])
            keys[: len(bookmark.inputs)] = bookmark.inputs[: len(keys)]
            other_bookmarks = [other for other in self._bookmarks if other is not bookmark]
            updated = Bookmark(keys, first_checksum=int(self._compute_checksums(first_batch)[1]))
            for batch, start, checksums in self._skip_prefix(batches, bookmark, inputs[0].name):
                is_duplicate = find_duplicates(batch)
                ends = np.append(0, 1 + np.flatnonzero(~is_duplicate))
                with lock:
                    if self._in_progress is None:
                        for registration in zip(inputs, keys, fingerprints, strict=True):
                            self._registry.register_input(*registration)
                    self._bookmarks = other_bookmarks
                    self._in_progress = _BatchInProgress(
                        updated, stream_count, start + ends, checksums[ends]
                    )
                yield drop_baskets(batch, is_duplicate)
                stream_count += len(ends) - 1

    def _find_by_keys(self, inputs: Sequence[InputFile], keys: list[str]) -> Bookmark | None:
        """Return the bookmark that has any of `keys`, whose inputs must be the first of `keys`."""
        known_keys = {key for bookmark in self._bookmarks for key in bookmark.inputs}
        matches = [b for b in self._bookmarks if not set(keys).isdisjoint(b.inputs)]
        for bookmark in matches:
            # An unknown key may be a moved file with no fingerprint; the checksum will decide.
            is_in_order = len(keys) >= len(bookmark.inputs) and all(
                key == expected or (key not in known_keys and expected not in keys)
                for key, expected in zip(keys, bookmark.inputs, strict=False)
            )
            if not is_in_order:
                index = next(index for index, key in enumerate(keys) if key in bookmark.inputs)
                raise UsageError(
                    "The stream has read {input_name} already.",
                    hint="Omit it, or list the files of that run again in the same order, before "
                    "any new ones.",
                    code="input_already_read",
                    input_name=inputs[index].name,
                )
        return matches[0] if matches else None

    def _find_by_baskets(
        self, batches: Iterator[BasketBatch], lookahead: SpillBuffer
    ) -> Bookmark | None:
        """Return the longest bookmark whose baskets `batches` start with, in any file format.

        The batches that are consumed to decide this are stored in `lookahead`.
        """
        candidates, match = sorted(self._bookmarks, key=lambda bookmark: bookmark.count), None
        for batch, start, checksums in self._attach_checksums(batches):
            lookahead.add_batch([batch.offsets, batch.items, batch.names])
            if start == 0:
                possible = (None, int(checksums[1]))
                candidates = [b for b in candidates if b.count and b.first_checksum in possible]
            while candidates and candidates[0].count <= start + len(batch):
                candidate = candidates.pop(0)
                if checksums[candidate.count - start] == candidate.checksum:
                    match = candidate
            if not candidates:
                break
        return match

    def _skip_prefix(
        self, batches: Iterator[BasketBatch], bookmark: Bookmark, input_name: str
    ) -> Iterator[tuple[BasketBatch, int, UInt64s]]:
        """As `_attach_checksums`, but verify and omit the baskets before `bookmark`."""
        is_verified = bookmark.count == 0
        for batch, start, checksums in self._attach_checksums(batches):
            skip_count = max(bookmark.count - start, 0)
            if not is_verified and skip_count <= len(batch):
                if checksums[skip_count] != bookmark.checksum:
                    break
                is_verified, self.skipped_count = True, bookmark.count
            if skip_count < len(batch):
                unread = drop_baskets(batch, np.arange(len(batch)) < skip_count)
                yield unread, start + skip_count, checksums[skip_count:]
        if not is_verified:
            raise DataError(
                "{input_name} no longer starts with the {basket_count:,} baskets that were read "
                "from it.",
                hint="Read it with the same options, or if it is all new, give it another name.",
                code="input_changed",
                input_name=input_name,
                basket_count=bookmark.count,
            )

    def _attach_checksums(
        self, batches: Iterator[BasketBatch]
    ) -> Iterator[tuple[BasketBatch, int, UInt64s]]:
        """Yield each batch with the number of baskets before it and its running checksums."""
        start, checksum = 0, 0
        for batch in batches:
            checksums = self._compute_checksums(batch, start, checksum)
            yield batch, start, checksums
            start, checksum = start + len(batch), int(checksums[-1])

    def _compute_checksums(self, batch: BasketBatch, start: int = 0, checksum: int = 0) -> UInt64s:
        """Return the running checksum before `batch` and after each of its baskets.

        The `start` baskets before it have `checksum`. Batch boundaries do not affect the result.
        """
        names = (self._original_names.get(name, name) for name in batch.names.to_pylist())
        name_hashes = np.array([zlib.crc32(name.encode()) for name in names], np.uint64)
        basket_indexes = np.arange(start, start + len(batch), dtype=np.uint64)
        entry_keys = basket_indexes.repeat(np.diff(batch.offsets)) << np.uint64(32)
        entry_hashes = hash_integers(name_hashes[batch.items] ^ entry_keys)
        checksums: UInt64s = np.cumsum(np.append(np.uint64(checksum), entry_hashes))[batch.offsets]
        return checksums
