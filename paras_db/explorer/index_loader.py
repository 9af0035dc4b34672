"""Open the explorer's index, and reopen it when an ingest replaces the file."""

import threading
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from paras_db.errors import LimitError
from paras_db.explorer.page_messages import make_setting_limit_error
from paras_db.model.thresholds import Setting
from paras_db.query.builder import QueryBuilder
from paras_db.query.options import BasketSelection
from paras_db.storage.session import Session


class IndexVersion(NamedTuple):
    """An open index, with an `etag` that changes when its file is replaced."""

    etag: str
    session: Session


class _LimitErrorCache(dict[Setting, LimitError]):
    """The settings with too many rules to mine, so that each panel does not try again."""


def create_builder(session: Session, selection: BasketSelection | None = None) -> QueryBuilder:
    """Return a builder that discards its notes, which are worded for the command line."""
    return QueryBuilder(session, selection, on_note=lambda note: None)


class IndexLoader:
    """Provides the current version of an index file, and slices of it, to request threads.

    Attributes:
        selection: The `where` and `level` that the explorer was started with.
    """

    def __init__(self, builder: QueryBuilder) -> None:
        self.selection = builder.selection
        # The path is absolute, so that a copied command works in any directory.
        self._path = builder.path.absolute()
        self._memory_bytes = builder.session.memory_bytes
        self._reopen_lock = threading.Lock()
        self._mining_lock = threading.Lock()
        self._version = self._open_version()

    def get_current_version(self) -> IndexVersion:
        """Return the index, reopened if its file was replaced. A deleted file stays open."""
        with self._reopen_lock, suppress(FileNotFoundError):
            if self._compute_etag() != self._version.etag:
                previous, self._version = self._version, self._open_version()
                previous.session.close()
        return self._version

    def merge_selection(self, requested: BasketSelection) -> BasketSelection:
        """Return the selection of the baskets that match both `requested` and `self.selection`."""
        where = self.selection.where if requested.where is None else requested.where
        if self.selection.where is not None and requested.where is not None:
            from paras_db.indexing.baskets.selection import join_predicates

            where = join_predicates([self.selection.where, requested.where])
        return replace(self.selection.merge_keywords(requested.to_keywords()), where=where)

    def resolve_slice(self, session: Session, requested: BasketSelection) -> QueryBuilder:
        """Return a builder for an index of the baskets of `merge_selection(requested)`."""
        selection = self.merge_selection(requested)
        if not selection:
            return create_builder(session)
        # The page sends concurrent requests. The first mines the slice; the others reuse it.
        with self._mining_lock:
            return create_builder(create_builder(session, selection).resolve_full_index())

    def resolve_setting(self, builder: QueryBuilder, setting: Setting) -> QueryBuilder:
        """Return `builder`, or for a `setting` below its floors one mined from its baskets."""
        info, (support, confidence) = builder.info, setting
        is_within_floors = support >= info.min_support and confidence >= info.min_confidence
        if is_within_floors or not info.keeps_baskets:
            return builder
        with self._mining_lock:
            errors = builder.session.get_cache(_LimitErrorCache)
            if setting in errors:
                raise errors[setting]
            try:
                session, _ = builder.resolve_region(support, confidence)
            except LimitError:
                errors[setting] = make_setting_limit_error(info)
                raise errors[setting] from None
        return create_builder(session)

    def close(self) -> None:
        self._version.session.close()

    def _open_version(self) -> IndexVersion:
        return IndexVersion(self._compute_etag(), Session(self._path, self._memory_bytes))

    def _compute_etag(self) -> str:
        status = self._path.stat()
        return f"{status.st_ino:x}-{status.st_mtime_ns:x}"
