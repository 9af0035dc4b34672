"""Where the pipeline writes an index: a staged file, or a database in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from paras_db.runtime.resources import Resources
from paras_db.storage.atomic_write import stage_index_file
from paras_db.storage.connection import IN_MEMORY
from paras_db.storage.session import Session
from paras_db.storage.writer import IndexData, fill_index, write_index


class Destination(Protocol):
    """Receives one index."""

    @property
    def spill_directory(self) -> Path | None:
        """The directory for the build's temporary files, or None for the system's."""

    def write_index(
        self,
        index_data: IndexData,
        notes: list[str],
        resources: Resources,
        report_progress: Callable[[float], None],
    ) -> None:
        """Write `index_data`. `notes` become the notes of the session."""

    def open_session(self) -> Session:
        """Open the index. Call this after the block of `reserve_destination` has ended."""


class FileDestination:
    """Writes to `staged_path`, which replaces `path` when the staging block ends."""

    def __init__(self, path: Path, staged_path: Path, notes: list[str]) -> None:
        """The staging block adds its own notes to `notes` when it ends."""
        self.spill_directory = staged_path.parent
        self._path = path
        self._staged_path = staged_path
        self._notes = notes

    def write_index(
        self,
        index_data: IndexData,
        notes: list[str],
        resources: Resources,
        report_progress: Callable[[float], None],
    ) -> None:
        self._notes.extend(notes)
        write_index(self._staged_path, index_data, resources, report_progress)

    def open_session(self) -> Session:
        return Session(self._path, notes=self._notes)


class MemoryDestination:
    """Writes to a new database in memory."""

    spill_directory = None

    def __init__(
        self, display_path: Path = IN_MEMORY, where: str | None = None, level: str | None = None
    ) -> None:
        """A temporary index has its parent's path, and the `where` and `level` of its query."""
        self._create_session = partial(Session, display_path, where=where, level=level)
        self._session: Session | None = None

    def write_index(
        self,
        index_data: IndexData,
        notes: list[str],
        resources: Resources,
        report_progress: Callable[[float], None],
    ) -> None:
        fill = partial(
            fill_index,
            index_data=index_data,
            threads=resources.threads,
            report_progress=report_progress,
        )
        self._session = self._create_session(resources.memory_bytes, fill, notes=notes)

    def open_session(self) -> Session:
        assert self._session is not None
        return self._session


@contextmanager
def reserve_destination(path: Path, overwrite: bool) -> Iterator[Destination]:
    """Lock `path` for the block, and publish the written index if the block ends normally.

    Raises IndexFileError on entry if `path` is locked, or exists and `overwrite` is false.
    """
    if path == IN_MEMORY:
        yield MemoryDestination()
        return
    notes: list[str] = []
    with stage_index_file(path, overwrite, notes) as staged_path:
        yield FileDestination(path, staged_path, notes)
