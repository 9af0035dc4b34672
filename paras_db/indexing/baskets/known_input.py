"""Recognize input without ids that an index has already, in whole or as its first part."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from paras_db.errors import DataError
from paras_db.indexing.baskets.store import BasketRows, StoredBaskets, unpack_basket_rows
from paras_db.indexing.manifest import IngestManifest, list_input_files, salt_file_hash
from paras_db.readers import ReadOptions
from paras_db.readers.layouts.order_merging import to_microseconds
from paras_db.readers.values.strings import fill_nulls
from paras_db.runtime.arrays import UInt64s
from paras_db.runtime.hashing import hash_integers, hash_segments, hash_strings

_MIN_PREFIX_BASKETS = 20
"""New input may begin with the same few baskets as earlier input by chance."""
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class FileSelection:
    """Which files of an append to read.

    Attributes:
        source: The input without the files that the index has. A file that has grown is first.
        known_basket_count: The number of baskets at the start of `source` that the index has.
        skipped_names: The names of the files that were left out.
        is_known: Whether the index has all files. `source` is then the whole input.
        file_sizes: The size of each file of the input, by its hash.
    """

    source: Any
    known_basket_count: int = 0
    skipped_names: list[str] = field(default_factory=list)
    is_known: bool = False
    file_sizes: dict[str, int] = field(default_factory=dict)


def select_new_files(
    source: Any,
    options: ReadOptions,
    manifest: IngestManifest,
    count_baskets: Callable[[Path], int],
) -> FileSelection:
    """Compare the files of `source` with those in `manifest`. `count_baskets` reads a file.

    Raises DataError if a file has grown, and its new baskets cannot be told from the others.
    """
    known_hashes = {*manifest.content_hashes, *manifest.file_sizes}
    known_sizes = sorted(set(manifest.file_sizes.values()) - {0})
    new_files, skipped_names, grown_files, file_sizes = [], [], [], {}
    for path in list_input_files(source):
        if not os.path.isfile(path):
            new_files.append(path)
            continue
        *prefixes, (size, digest) = _hash_file_prefixes(path, known_sizes, options)
        file_sizes[digest] = size
        if digest in known_hashes:
            skipped_names.append(os.path.basename(path))
        elif sizes := [size for size, digest in prefixes if digest in known_hashes]:
            grown_files.append((path, sizes[-1]))
        else:
            new_files.append(path)
    if not (new_files or grown_files):
        return FileSelection(source, is_known=bool(skipped_names))
    known_count = 0
    if grown_files:
        path, known_size = grown_files[-1]
        if len(grown_files) > 1 or options.is_set("sql") or not _is_line_end(path, known_size):
            raise DataError(
                "{name} begins with a file that the index has, and has no ids to tell its new "
                "baskets by, so nothing was added.",
                hint="Append only its new lines, or append one grown text file at a time.",
                code="grown_file",
                name=os.path.basename(path),
            )
        known_count = _count_prefix_baskets(path, known_size, count_baskets)
        new_files.insert(0, path)
    new_source = new_files if skipped_names or grown_files else source
    return FileSelection(new_source, known_count, skipped_names, False, file_sizes)


def count_known_baskets(baskets: StoredBaskets, manifest: IngestManifest) -> int:
    """Return how many of the first `baskets` are an input that `manifest` has recorded."""
    if compute_fingerprint(baskets.rows) in manifest.content_hashes:
        return baskets.rows.count
    prefix_hashes = _hash_basket_prefixes(baskets)
    known_counts = [
        count
        for digest, count in manifest.sequence_lengths.items()
        if min(_MIN_PREFIX_BASKETS, baskets.rows.count) <= count <= baskets.rows.count
        and digest == f"{prefix_hashes[count - 1]:x}"
    ]
    return max(known_counts, default=0)


def record_input(
    manifest: IngestManifest, baskets: StoredBaskets, file_sizes: dict[str, int]
) -> IngestManifest:
    """Add to `manifest` the hashes of an input, which gave `baskets`."""
    hashes = {*manifest.content_hashes, *file_sizes, compute_fingerprint(baskets.rows)}
    sequence_lengths = {f"{_hash_basket_prefixes(baskets)[-1]:x}": baskets.rows.count}
    return replace(
        manifest,
        content_hashes=sorted(hashes),
        file_sizes=manifest.file_sizes | file_sizes,
        sequence_lengths=manifest.sequence_lengths | sequence_lengths,
    )


def remove_stale_fingerprints(
    manifest: IngestManifest, old_names: pa.Array, new_names: pa.Array
) -> IngestManifest:
    """Remove the results of `compute_fingerprint` from `manifest` if an item number has changed."""
    if new_names[: len(old_names)].cast(old_names.type).equals(old_names):
        return manifest
    return replace(manifest, content_hashes=sorted(manifest.file_sizes))


def compute_fingerprint(rows: BasketRows) -> str:
    """Return a hash of the item numbers, dates and segments of a sequence of baskets.

    It does not depend on batch boundaries, or on the order of the items within a basket.
    Manifests store it, so it must not change.
    """
    item_digest, attribute_digest = hashlib.sha256(), hashlib.sha256()
    for batch in rows:
        offsets, item_numbers, _ = unpack_basket_rows(batch)
        item_hashes = hash_integers(item_numbers.astype(np.uint64) + np.uint64(1))
        cumulative_hashes = np.append(np.uint64(0), np.cumsum(item_hashes))
        item_digest.update(np.diff(cumulative_hashes[offsets]).tobytes())
        if any(batch[name].null_count < len(batch) for name in ("date", "segments")):
            for row in zip(batch["date"].to_pylist(), batch["segments"].to_pylist(), strict=True):
                attribute_digest.update(repr(row).encode())
    return hashlib.sha256(item_digest.digest() + attribute_digest.digest()).hexdigest()


def _hash_basket_prefixes(baskets: StoredBaskets) -> UInt64s:
    """Return a hash of the first 1, 2, 3 and so on of `baskets`, by item name and attributes."""
    name_hashes = hash_strings(baskets.item_names)
    basket_hashes = []
    for batch in baskets.iter_baskets(with_attributes=True):
        hashes = hash_segments(name_hashes[batch.items], batch.offsets)
        columns = [] if batch.attributes is None else batch.attributes.columns
        for column in columns:
            if pa.types.is_timestamp(column.type):
                hashes = hash_integers(hashes) + to_microseconds(column).astype(np.uint64)
            else:
                hashes = hash_integers(hashes) + hash_strings(fill_nulls(column.combine_chunks()))
        basket_hashes.append(hashes)
    positions = np.arange(1, baskets.rows.count + 1, dtype=np.uint64)
    return np.cumsum(hash_integers(np.concatenate(basket_hashes) + hash_integers(positions)))


def _hash_file_prefixes(
    path: Path, sizes: list[int], options: ReadOptions
) -> Iterator[tuple[int, str]]:
    """Yield each of the ascending `sizes` below that of the file, then its own, with a hash."""
    digest, file_size = hashlib.sha256(), os.path.getsize(path)
    with open(path, "rb") as file:
        for size in [*(size for size in sizes if size < file_size), file_size]:
            while block := file.read(min(_BLOCK_BYTES, size - file.tell())):
                digest.update(block)
            yield size, salt_file_hash(digest.copy(), options)


def _is_line_end(path: Path, offset: int) -> bool:
    """Return whether a line break is just before or at `offset` in the file."""
    with open(path, "rb") as file:
        file.seek(offset - 1)
        return not {*file.read(2)}.isdisjoint(b"\r\n")


def _count_prefix_baskets(path: Path, size: int, count_baskets: Callable[[Path], int]) -> int:
    """Return the number of baskets in the first `size` bytes of the file."""
    with tempfile.TemporaryDirectory() as directory:
        prefix_path = Path(directory, os.path.basename(path))
        with open(path, "rb") as file, prefix_path.open("wb") as prefix:
            while block := file.read(min(_BLOCK_BYTES, size - file.tell())):
                prefix.write(block)
        return count_baskets(prefix_path)
