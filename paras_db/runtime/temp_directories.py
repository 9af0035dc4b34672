"""Private temporary directories, which are removed later if their process is killed."""

import os
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from paras_db.errors import IndexFileError
from paras_db.runtime.signals import PENDING_CLEANUPS

_SPILL_PREFIX = "paras-db-spill-"
_MIN_ORPHAN_AGE_SECONDS = 60
"""A newer directory may be unlocked only because its owner has not acquired the lock yet."""


class SpillDirectory:
    """A private directory for data that exceeds the memory limit.

    It is locked while in use, which distinguishes it from those that killed processes left.
    """

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix=_SPILL_PREFIX)
        directory = Path(self.name)
        self._finalizer = weakref.finalize(
            self, _remove_directory, directory, _lock_directory(directory), os.getpid()
        )
        PENDING_CLEANUPS.add(self._finalizer)
        _remove_orphans(directory.parent)

    def cleanup(self) -> None:
        """Remove the directory, as `tempfile.TemporaryDirectory.cleanup` does."""
        self._finalizer()
        PENDING_CLEANUPS.discard(self._finalizer)


def create_spill_directory() -> SpillDirectory:
    """Return a new `SpillDirectory` under $TMPDIR, or raise an IndexFileError."""
    try:
        return SpillDirectory()
    except OSError as error:
        raise IndexFileError(
            "Cannot create a temporary directory: {reason}.",
            hint="Set TMPDIR to a writable directory with free space.",
            code="temporary_directory_unavailable",
            reason=error.strerror,
        ) from None


def _remove_orphans(parent: Path) -> None:
    """Remove the spill directories in `parent` that no running process has locked."""
    for directory in parent.glob(f"{_SPILL_PREFIX}*"):
        with suppress(OSError):  # Includes the timeout for a lock that its owner holds.
            age_seconds = time.time() - directory.stat().st_mtime
            if not directory.is_symlink() and age_seconds > _MIN_ORPHAN_AGE_SECONDS:
                _remove_directory(directory, _lock_directory(directory), os.getpid())


def _lock_directory(directory: Path) -> BaseFileLock:
    lock = FileLock(directory / "lock", blocking=False, thread_local=False)
    lock.acquire()
    return lock


def _remove_directory(directory: Path, lock: BaseFileLock, owner_pid: int) -> None:
    if owner_pid == os.getpid():  # A forked child must not remove its parent's directory.
        lock.release()
        shutil.rmtree(directory, ignore_errors=True)
