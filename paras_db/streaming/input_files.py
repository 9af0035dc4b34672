"""The identity of a stream's input files, which survives moving, copying and appending to them."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from paras_db.errors import UsageError
from paras_db.readers import ReadOptions
from paras_db.readers.sources import files

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class InputFile:
    """A file or database query that can be read again."""

    name: str
    """For messages. It is never saved."""
    location_hash: str
    """A hash of the real path or URL, the sheet and the query, which may all be confidential."""
    path: Path | None
    """None for a database query."""
    selection: str
    """The sheet and query that select the rows."""


@dataclass
class InputRegistry:
    """Assigns each input a permanent key. All fields are JSON values.

    A *fingerprint* is the size and the hash that a file had when it was read. A file that starts
    with those bytes is the same input, whatever its path.
    """

    key_by_location: dict[str, str] = field(default_factory=dict)
    """A location hash that is not listed is its own key."""
    fingerprints_by_key: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each key, the size in bytes by hash."""

    def resolve_keys(self, inputs: Sequence[InputFile]) -> tuple[list[str], list[dict[str, int]]]:
        """Return the key and the current fingerprint of each input. Content outranks location."""
        sizes = {size for known in self.fingerprints_by_key.values() for size in known.values()}
        location_keys = [self.key_by_location.get(i.location_hash, i.location_hash) for i in inputs]
        keys: list[str] = []
        fingerprints = []
        for input_file, location_key in zip(inputs, location_keys, strict=True):
            prefix_hashes, fingerprint = _hash_prefixes(input_file, sizes)
            fingerprints.append(fingerprint)
            keys.append(self._match_content(input_file, prefix_hashes, location_key, keys))
        for index, location_key in enumerate(location_keys):
            if not keys[index]:
                # After log rotation, the key of this location has moved on with the old content.
                is_taken = location_key in keys
                keys[index] = _hash_text(repr((keys, index))) if is_taken else location_key
        return keys, fingerprints

    def register_input(self, input_file: InputFile, key: str, fingerprint: dict[str, int]) -> None:
        """Associate the location and the fingerprint of `input_file` with `key`."""
        self.key_by_location[input_file.location_hash] = key
        self.fingerprints_by_key.setdefault(key, {}).update(fingerprint)

    def _match_content(
        self, input_file: InputFile, prefix_hashes: set[str], preferred: str, used_keys: list[str]
    ) -> str:
        """Return an unused key that has one of `prefix_hashes`, or "" if no key has one."""
        matches = [
            key
            for key, known in self.fingerprints_by_key.items()
            if not prefix_hashes.isdisjoint(known)
        ]
        unused = [key for key in matches if key not in used_keys]
        if matches and not unused:
            raise UsageError(
                "{input_name} is a copy of another input.",
                hint="Omit one of them.",
                code="duplicate_input",
                input_name=input_file.name,
            )
        return preferred if preferred in unused else next(iter(unused), "")


def list_input_files(inputs: Sequence[str], options: ReadOptions) -> list[InputFile]:
    """Return the files or the query that `inputs` name. The list is empty for a pipe."""
    selection = repr((options.sheet, options.sql))

    def describe_input(name: str, location: str, path: Path | None) -> InputFile:
        location_hash = _hash_text(repr((location, options.sheet, options.sql)))
        return InputFile(name, location_hash, path, selection)

    if options.sql and (not inputs or "://" in inputs[0]):
        return [describe_input("The query", " ".join(inputs), None)]
    matched_paths = [path for pattern in inputs for path in files.expand_wildcards(pattern)]
    paths = [part for path in matched_paths for part in files.list_input_files(path)]
    regular_paths = [path for path in paths if path != files.STDIN and path.is_file()]
    if regular_paths and regular_paths != paths:
        raise UsageError(
            "{option.state} takes files or a pipe, not both.",
            hint="Run it on each in turn.",
            code="files_and_pipe",
        )
    return [describe_input(str(path), os.path.realpath(path), path) for path in regular_paths]


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _hash_prefixes(input_file: InputFile, sizes: set[int]) -> tuple[set[str], dict[str, int]]:
    """Return the hashes of the file's prefixes of the given `sizes`, and its fingerprint.

    A file of one line has no fingerprint: it may be a header, with which unrelated files start.
    """
    if input_file.path is None:
        return set(), {}
    digest, prefix_hashes = hashlib.sha256(input_file.selection.encode()), set()
    with input_file.path.open("rb") as file:
        head = file.read(_CHUNK_BYTES)
        is_single_line = len(head) < _CHUNK_BYTES and len(head.strip().splitlines()) < 2
        file_size = file.seek(0, os.SEEK_END)
        file.seek(0)
        for size in sorted({file_size, *(size for size in sizes if size < file_size)}):
            while chunk := file.read(min(_CHUNK_BYTES, size - file.tell())):
                digest.update(chunk)
            prefix_hashes.add(digest.hexdigest())
    return prefix_hashes, {} if is_single_line else {digest.hexdigest(): file_size}
