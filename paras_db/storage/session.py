"""An open index: a sandboxed connection, and the methods that run statements on it."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import duckdb

from paras_db.errors import UsageError
from paras_db.messages import Option
from paras_db.model.ingest_counts import IngestCounts
from paras_db.runtime.database import open_batch_stream
from paras_db.runtime.resources import parse_size
from paras_db.runtime.signals import run_interruptibly
from paras_db.runtime.temp_directories import create_spill_directory
from paras_db.sql.loader import load_statement
from paras_db.storage.connection import (
    CATALOG,
    DEFAULT_QUERY_MEMORY_BYTES,
    connect_in_memory,
    connect_sandboxed,
    read_format_version,
    resolve_index_path,
)
from paras_db.storage.duckdb_errors import translate_duckdb_errors
from paras_db.storage.format import check_format
from paras_db.storage.info import IndexInfo

if TYPE_CHECKING:
    import pyarrow as pa

    from paras_db.storage.macro_installer import MacroInstaller
    from paras_db.storage.name_decoder import NameDecoder

Row = dict[str, Any]
Parameters = Mapping[str, object]
"""The values of a statement's `$name` parameters. DuckDB rejects missing and unused names."""

_Cache = TypeVar("_Cache")

_BATCH_ROWS = 16_384
"""Small enough that the allocator reuses buffers instead of requesting new pages."""
_NUMERIC_COLUMN_BYTES = 200
"""An upper bound on the size of all numeric columns of a rule."""
_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


class Session:
    """Runs statements on one index, and translates their errors. It is thread-safe.

    Args:
        path: The index file. For an index in memory, the path that messages name.
        memory_bytes: DuckDB's memory limit.
        populate: Writes an index into an empty in-memory database, which is used in place of the
            file. It returns the installer of the macros that it has not created yet.
        notes: For a newly built index, how its input was read and what was chosen automatically.
        where: For a temporary index, the predicate that selected its baskets from `path`.
        level: For a temporary index, the category that replaced its items.
    """

    def __init__(
        self,
        path: Path,
        memory_bytes: int = DEFAULT_QUERY_MEMORY_BYTES,
        populate: Callable[[duckdb.DuckDBPyConnection], "MacroInstaller"] | None = None,
        *,
        notes: Iterable[str] = (),
        where: str | None = None,
        level: str | None = None,
    ) -> None:
        self.path = path
        self.memory_bytes = memory_bytes
        self.in_memory = populate is not None
        self.notes = list(notes)
        self.ingest_counts: IngestCounts | None = None
        """What the ingest that opened this session did with its input."""
        self.where = where
        self.level = level
        self._caches: dict[type, object] = {}
        self._macro_installer: MacroInstaller | None = None
        self._thread_state = threading.local()
        with ExitStack() as resources:
            spill_directory = create_spill_directory()
            resources.callback(spill_directory.cleanup)
            self.spill_directory = spill_directory.name
            if populate:
                self._connection = connect_in_memory(self.spill_directory, memory_bytes)
            else:
                self._connection = connect_sandboxed(path, self.spill_directory, memory_bytes)
            resources.callback(self._caches.clear)
            resources.callback(_close_connection, self._connection, os.getpid())
            if populate:
                with translate_duckdb_errors(path):
                    self._macro_installer = populate(self._connection)
            check_format(read_format_version(self._connection, path), path)
            self.info = IndexInfo.from_rows(self.fetch_rows("FROM info"), path)
            self._resources = resources.pop_all()
        _sessions.add(self)

    def close(self) -> None:
        """Close the connection, drop the caches and remove the spill directory."""
        self._resources.close()

    def get_cache(self, cache_type: type[_Cache]) -> _Cache:
        """Return this session's instance of `cache_type`, which is created on first use.

        The module that defines `cache_type` owns its contents. `close` drops the instance.
        """
        if cache_type not in self._caches:
            self._caches.setdefault(cache_type, cache_type())
        return cast(_Cache, self._caches[cache_type])

    def install_macros(self, statement: str | None = None) -> None:
        """In an in-memory index, create the missing macros that `statement` needs, or all."""
        if self._macro_installer:
            with translate_duckdb_errors(self.path):
                self._macro_installer.install_required(self._get_thread_cursor(), statement)

    def open_connection(self) -> duckdb.DuckDBPyConnection:
        """Return a new connection to the same database, in the same sandbox."""
        return self._connection.cursor().execute(f"USE {CATALOG}")

    def fetch_rows(self, statement: str, parameters: Parameters | None = None, /) -> list[Row]:
        """Return the small result of `statement` as dictionaries, without importing Arrow."""
        self.install_macros(statement)
        with translate_duckdb_errors(self.path):
            result = self._get_thread_cursor().execute(statement, dict(parameters or {}))
            column_names = [column[0] for column in result.description]
            return [dict(zip(column_names, row, strict=True)) for row in result.fetchall()]

    def fetch_table(
        self, statement: str, parameters: Parameters | None = None, /, **tables: Any
    ) -> "pa.Table":
        """Return the result of `statement`, which can read `tables` by name. Ctrl-C stops it."""
        with self._connect_for(statement) as connection:
            return run_interruptibly(
                connection,
                lambda: _create_relation(
                    connection, statement, parameters, tables
                ).to_arrow_table(),
            )

    def call_macro(self, macro_call: str) -> "pa.Table":
        """Return the result of a table macro, such as `q1(0.1, 0.5)`.

        DuckDB plans CALL once and SELECT twice, and planning dominates a small query.
        """
        self.install_macros(macro_call)
        with translate_duckdb_errors(self.path):
            return self._get_thread_cursor().sql(f"CALL {macro_call}").to_arrow_table(_BATCH_ROWS)

    @contextmanager
    def open_relation(
        self, statement: str, parameters: Parameters | None = None, /, **tables: Any
    ) -> Iterator[duckdb.DuckDBPyRelation]:
        """Yield `statement` as a DuckDB relation, which can read `tables` by name."""
        with self._connect_for(statement) as connection:
            yield _create_relation(connection, statement, parameters, tables)

    def stream_tables(
        self,
        statement: str,
        tables: Mapping[str, Any],
        batch_rows: int,
        convert: Callable[[duckdb.DuckDBPyRelation], duckdb.DuckDBPyRelation] | None = None,
    ) -> Iterator["pa.Table"]:
        """Yield the result of `statement` over `tables`, after `convert`, in one or more tables.

        Each has at most `batch_rows` rows. Ctrl-C stops the query.
        """
        import pyarrow as pa

        with self._connect_for(statement) as connection:
            relation = _create_relation(connection, statement, None, tables)
            if convert:
                relation = convert(relation)
            schema, batches = open_batch_stream(connection, relation, batch_rows)
            with closing(batches):
                yield pa.Table.from_batches(list(islice(batches, 1)), schema)
                for batch in batches:
                    yield pa.Table.from_batches([batch])

    def decode_names(self, rules: "pa.Table") -> "pa.Table":
        """Return `rules` with the itemset ids in both sides replaced by lists of item names."""
        return self._name_decoder.decode_names(rules, self.max_row_bytes)

    @cached_property
    def max_row_bytes(self) -> int:
        """An upper bound on the size of one rule with its item names and labels."""
        if self.info.is_scoped:
            (row,) = self.fetch_rows("SELECT max(size) AS max_size FROM _paras_store.itemsets")
            max_itemset_size = row["max_size"] or 0
        else:  # A full index stores all 2^k - 1 subsets of an itemset of k items.
            max_itemset_size = self.info.itemsets.bit_length()
        (row,) = self.fetch_rows(load_statement("max_name_bytes"), {"item_count": max_itemset_size})
        return _NUMERIC_COLUMN_BYTES + int(row["total_bytes"])

    @cached_property
    def _name_decoder(self) -> "NameDecoder":
        from paras_db.storage.name_decoder import NameDecoder

        return NameDecoder(self._fetch_lookup_table, self.info, self.path)

    def _fetch_lookup_table(self, statement: str, parameters: Parameters) -> "pa.Table":
        """Like `fetch_table`, without its new connection and thread, for a scan of stored rows."""
        self.install_macros(statement)
        with translate_duckdb_errors(self.path):
            relation = _create_relation(self._get_thread_cursor(), statement, parameters, {})
            return relation.to_arrow_table(_BATCH_ROWS)

    @contextmanager
    def _connect_for(self, statement: str) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a new connection on which `statement` can run, and translate its errors."""
        self.install_macros(statement)
        with translate_duckdb_errors(self.path), self.open_connection() as connection:
            yield connection

    def _get_thread_cursor(self) -> duckdb.DuckDBPyConnection:
        """Return the current thread's connection, which is opened on first use."""
        if not hasattr(self._thread_state, "cursor"):
            self._thread_state.cursor = self.open_connection()
        cursor: duckdb.DuckDBPyConnection = self._thread_state.cursor
        return cursor


def open_session(
    path: str | os.PathLike[str] | None, memory_limit: int | str | None = None
) -> Session:
    """Open the index at `path`, or the default index. `memory_limit` may have a unit: "2GB"."""
    memory_bytes = DEFAULT_QUERY_MEMORY_BYTES if memory_limit is None else parse_size(memory_limit)
    return Session(resolve_index_path(path), memory_bytes)


def require_baskets(session: Session, feature: str | Option) -> None:
    """Raise UsageError, with `feature` as its subject, unless the index keeps its baskets."""
    if not session.info.keeps_baskets:
        raise UsageError(
            "{feature} needs the baskets, which {path} does not keep.",
            hint="Ingest them again with {option.keep_baskets:True}, or with {option.date}, "
            "{option.segment} or {option.category}, which imply it.",
            code="baskets_not_kept",
            feature=feature,
            path=session.path,
        )


def close_sessions_on(path: Path) -> None:
    """Close every session of this process that has the file `path` open."""
    for session in list(_sessions):
        if not session.in_memory and session.path.exists() and session.path.samefile(path):
            session.close()


def _create_relation(
    connection: duckdb.DuckDBPyConnection,
    statement: str,
    parameters: Parameters | None,
    tables: Mapping[str, Any],
) -> duckdb.DuckDBPyRelation:
    """Register `tables` on `connection`, and return `statement` as a relation."""
    for name, table in tables.items():
        connection.register(name, table)
    relation = connection.sql(statement, params=dict(parameters) if parameters else None)
    if relation is None:
        raise UsageError(
            "That statement returns no rows.", hint="Try `FROM help`.", code="not_a_query"
        )
    return relation


def _close_connection(connection: duckdb.DuckDBPyConnection, owner_pid: int) -> None:
    """Close `connection`, unless this process is a fork of the one that opened it."""
    if owner_pid == os.getpid():
        with suppress(duckdb.Error):  # Closing raises the error of an interrupted query again.
            connection.close()


def _leak_inherited_connections() -> None:
    """Keep the parent's connections from being finalized in a forked child.

    The child has none of DuckDB's threads, so it would crash when a destructor joins them.
    """
    import ctypes

    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session._connection))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_inherited_connections)
