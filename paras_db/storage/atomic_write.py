"""Write files in a staging directory and rename them, so that a failure changes no target."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import duckdb
import filelock

from paras_db.errors import IndexFileError, UsageError
from paras_db.runtime.signals import register_cleanup
from paras_db.storage.connection import IN_MEMORY, connect_sandboxed, read_format_version
from paras_db.storage.database_files import WAL_SUFFIXES, is_duckdb_file, list_wal_files
from paras_db.storage.duckdb_errors import trim_duckdb_message
from paras_db.storage.session import close_sessions_on
from paras_db.storage.user_object_transfer import prepare_replacement

_FILE_DESCRIPTOR_DIRECTORIES = ("/dev", "/dev/fd", "/proc/self/fd")


@contextmanager
def create_staging_directory(target: Path, display_path: Path | None = None) -> Iterator[Path]:
    """Lock `target` against other writers, and yield an empty directory beside it.

    The directory's name is fixed, so the next writer removes what a killed process left.
    Errors name `display_path`, which defaults to `target`.
    """
    staging_directory = target.with_name(f".{target.name}.building")
    lock_path = target.with_name(f".{target.name}.lock")
    display_path = display_path or target

    def remove_staging_files() -> None:
        shutil.rmtree(staging_directory, ignore_errors=True)
        with suppress(OSError):
            lock_path.unlink()

    try:
        if not target.parent.is_dir():
            raise IndexFileError(
                "There is no directory {directory}.",
                hint="Create it first.",
                code="directory_not_found",
                directory=target.parent,
            )
        with filelock.FileLock(lock_path, blocking=False), register_cleanup(remove_staging_files):
            shutil.rmtree(staging_directory, ignore_errors=True)
            staging_directory.mkdir(mode=0o700)
            yield staging_directory
    except filelock.Timeout:
        raise IndexFileError(
            "Another paras-db process is writing {path.name}.",
            hint="Wait for it to finish.",
            code="concurrent_writer",
            path=display_path,
        ) from None
    except OSError as error:
        if error.strerror is None:  # Arrow raises OSError without an errno when a query fails.
            raise
        raise _make_write_error(display_path, error.strerror) from None


@contextmanager
def stage_index_file(
    path: Path, force: bool, notes: list[str] | None = None, *, from_copy: bool = False
) -> Iterator[Path]:
    """Yield a path at which to write an index, which is renamed to `path` when the block ends.

    Args:
        path: The target. If it is a symbolic link, the file that it points to is replaced.
        force: Whether an existing index may be replaced.
        notes: Receives notes on the user objects preserved and the stored baskets discarded.
        from_copy: The block writes a copy of the old file, so user objects need no transfer.
    """
    if path == IN_MEMORY:
        raise UsageError(
            "An index in memory ends with the command.",
            hint="Give {option.db} a file name.",
            code="index_in_memory",
        )
    target = _resolve_target(path)
    with create_staging_directory(target) as staging_directory:
        _check_replaceable(path, force, staging_directory)
        staged_path = staging_directory / "index.duckdb"
        try:
            yield staged_path
            # Another program may have created or changed `path` while the block ran.
            replaces_index = _check_replaceable(path, force, staging_directory)
            if replaces_index and not from_copy:
                replacement_notes = prepare_replacement(target, staged_path)
                if notes is not None:
                    notes += replacement_notes
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            _, _, reason = trim_duckdb_message(str(error)).rpartition(": ")
            raise _make_write_error(target, reason) from None
        # DuckDB would replay the old file's write-ahead log into the new file.
        publish_files([(staged_path, target)], remove=list_wal_files(target))


@contextmanager
def open_output_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that atomically replaces `path` when the block ends, unless it is a database.

    A device, a pipe or an open file descriptor is appended to directly.
    """
    # /dev/stdout may resolve to a regular file, which the shell may have opened for appending.
    is_descriptor = str(path.parent) in _FILE_DESCRIPTOR_DIRECTORIES
    if path.exists() and not path.is_dir() and (is_descriptor or not path.is_file()):
        with path.open("ab") as stream:
            yield stream
        return
    target = _resolve_target(path)
    with create_staging_directory(target) as staging_directory:
        check_not_database(target)
        staged_path = staging_directory / "result"
        with staged_path.open("wb") as file:
            yield file
        publish_files([(staged_path, target)])


def check_not_database(target: Path) -> None:
    """Raise IndexFileError if `target` is a DuckDB file, which no output may replace."""
    if is_duckdb_file(target):
        raise IndexFileError(
            "{path} is a database, and stays as it is.",
            hint="Give the output another name.",
            code="target_is_database",
            path=target,
        )


def publish_files(moves: Sequence[tuple[Path, Path]], remove: Sequence[Path] = ()) -> None:
    """Remove the files in `remove`, then rename each staged path in `moves` to its target.

    A failure before the last rename rolls back all steps. The staged paths are flushed to disk
    first, so a power failure cannot leave a target with incomplete contents.
    """
    for staged_path, target in moves:
        for path in [*staged_path.glob("*"), staged_path]:
            _flush_to_disk(path)
        if target.exists():
            shutil.copymode(target, staged_path)
    first_staged_path, first_target = moves[0]
    # A file is removed by moving it into the staging directory, which can be rolled back.
    removals = [
        (path, first_staged_path.with_name(f"old-{index}")) for index, path in enumerate(remove)
    ]
    *earlier_moves, (last_staged_path, last_target) = [*removals, *moves]
    with ExitStack() as rollback:
        for source, destination in earlier_moves:
            rollback.callback(_roll_back_move, source, destination, last_staged_path)
            _replace_file(source, destination)
        _replace_file(last_staged_path, last_target)
    with suppress(OSError):  # Some file systems cannot sync a directory.
        _flush_to_disk(first_target.parent)


def _replace_file(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`.

    Windows cannot rename an open file, so there this process's sessions on it are closed first. A
    notebook cell that runs twice leaves such a session.
    """
    try:
        os.replace(source, destination)
    except PermissionError:
        if sys.platform != "win32":
            raise
        locked_path = destination if destination.exists() else source
        close_sessions_on(locked_path)
        try:
            os.replace(source, destination)
        except PermissionError:
            raise IndexFileError(
                "{path} is read-only, or open in another program such as Excel, a notebook or the "
                "explorer. Nothing was changed.",
                hint="Close it there, or give another name.",
                code="target_in_use",
                path=locked_path,
            ) from None


def _roll_back_move(source: Path, destination: Path, last_staged_path: Path) -> None:
    """Rename `destination` back to `source`, unless the last move is done or this one is not."""
    # KeyboardInterrupt can occur between any two steps, so progress is read from the file system.
    if last_staged_path.exists() and not os.path.lexists(source):
        os.replace(destination, source)


def _flush_to_disk(path: Path) -> None:
    """Call fsync on a file or directory. Windows cannot sync a directory."""
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _resolve_target(path: Path) -> Path:
    """Return `path` with symbolic links resolved. Raise IndexFileError if it cannot be a file."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IndexFileError(
            "{path} is a directory.",
            hint="Give the name of a file.",
            code="target_is_directory",
            path=path,
        )
    for suffix in WAL_SUFFIXES:
        if target.name.endswith(suffix) and is_duckdb_file(Path(str(target).removesuffix(suffix))):
            raise IndexFileError(
                "{path} is reserved for the write-ahead log of a database.",
                hint="Give another name.",
                code="target_is_wal",
                path=path,
            )
    return target


def _check_replaceable(path: Path, force: bool, staging_directory: Path) -> bool:
    """Return whether `path` is an existing index. Raise IndexFileError if it may not be replaced.

    With `force`, an index or an empty file may be replaced.
    """
    if not path.exists():
        return False
    is_empty_file = path.is_file() and path.stat().st_size == 0
    if not is_empty_file:
        with connect_sandboxed(path, str(staging_directory / "spill")) as connection:
            read_format_version(connection, path)
    if not force:
        raise IndexFileError(
            "{path} exists.",
            hint="To add to the baskets that it keeps, ingest with {option.append:True}. Add "
            "{option.force:True} to replace it, or name another file with {option.db}.",
            code="index_exists",
            path=path,
        )
    return not is_empty_file


def _make_write_error(target: Path, reason: str) -> IndexFileError:
    return IndexFileError(
        "Cannot write {path}: {reason}. Nothing was changed.",
        hint="Choose a writable directory with enough free space.",
        code="write_failed",
        path=target,
        reason=reason,
    )
