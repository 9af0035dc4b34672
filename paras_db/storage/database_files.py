"""Inspect and copy DuckDB files without connecting to them."""

import shutil
from pathlib import Path

WAL_SUFFIXES = (".wal", ".wal.checkpoint", ".wal.recovery")
"""What DuckDB appends to a database's file name to name its write-ahead logs."""

_MAGIC_OFFSET = 8
_MAGIC_BYTES = b"DUCK"


def is_duckdb_file(path: Path) -> bool:
    """Return whether `path` is a regular file with DuckDB's header."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(_MAGIC_OFFSET + len(_MAGIC_BYTES))
    return header[_MAGIC_OFFSET:] == _MAGIC_BYTES


def list_wal_files(database: Path) -> list[Path]:
    """Return the write-ahead logs of `database`, which contain its uncheckpointed changes."""
    candidates = (database.with_name(database.name + suffix) for suffix in WAL_SUFFIXES)
    return [path for path in candidates if path.is_file()]


def copy_database(source: Path, target: Path) -> None:
    """Copy the database file `source` and its write-ahead logs to `target`."""
    for path in [source, *list_wal_files(source)]:
        suffix = path.name.removeprefix(source.name)
        shutil.copyfile(path, f"{target}{suffix}")
