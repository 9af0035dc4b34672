"""Connect to an untrusted index file, in a sandbox without access to other files."""

import os
import re
from pathlib import Path

import duckdb

from paras_db.errors import IndexFileError, UsageError
from paras_db.runtime.database import connect_duckdb
from paras_db.runtime.resources import count_usable_cores
from paras_db.runtime.sql_quoting import quote_literal
from paras_db.runtime.transient_errors import DUCKDB_LOCK_PATTERN
from paras_db.shell import format_shell_command
from paras_db.storage.database_files import is_duckdb_file
from paras_db.storage.duckdb_errors import is_corruption_message, make_damaged_file_error

CATALOG = "paras_index"
"""The name under which a connection attaches the index."""
IN_MEMORY = Path(":memory:")
LOCK_SANDBOX_SQL = "SET enable_external_access = false; SET lock_configuration = true"
DEFAULT_QUERY_MEMORY_BYTES = 1_500_000_000
"""The default memory limit, above which sorts and joins spill to disk."""

_DISABLED_OPTIMIZERS = ("common_subplan", "projection_placement", "projection_pullup")
"""These passes take a tenth of a small query's time, and do not improve the stored macros."""
_MIN_BYTES_PER_THREAD = 100_000_000
"""The memory that one thread needs for its part of a sort."""
_HEADER_BYTES = 3 * 4096


def resolve_index_path(path: str | os.PathLike[str] | None) -> Path:
    """Return `path`, or else $PARAS_DB, or else paras.duckdb, with `~` expanded."""
    return Path(os.path.expanduser(path or os.environ.get("PARAS_DB") or "paras.duckdb"))


def connect_unlocked(
    spill_directory: str, memory_bytes: int = DEFAULT_QUERY_MEMORY_BYTES
) -> duckdb.DuckDBPyConnection:
    """Return a connection to a new in-memory database that can still attach files.

    Execute `LOCK_SANDBOX_SQL` on it before any SQL from a file or a user.
    """
    connection = connect_duckdb(
        {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill_directory,
            "memory_limit": f"{memory_bytes}B",
            "threads": min(count_usable_cores(), memory_bytes // _MIN_BYTES_PER_THREAD),
        }
    )
    # An unknown name is an error, so only the passes that this DuckDB version has are disabled.
    return connection.execute(
        f"""SET VARIABLE optimizer_names = (
            SELECT string_agg(name) FROM duckdb_optimizers() WHERE name IN {_DISABLED_OPTIMIZERS}
        );
        SET disabled_optimizers = coalesce(getvariable('optimizer_names'), '')"""
    )


def connect_sandboxed(
    path: Path,
    spill_directory: str,
    memory_bytes: int = DEFAULT_QUERY_MEMORY_BYTES,
    *,
    writable: bool = False,
) -> duckdb.DuckDBPyConnection:
    """Return a connection whose queries can access only `path` and `spill_directory`.

    It attaches the file to a new in-memory database, because `duckdb.connect(path)` would reuse an
    open instance of a file that has since been replaced.
    """
    initial_status = _stat_readable_file(path)
    statements = [
        build_attach_sql(path, CATALOG, "READ_WRITE" if writable else "READ_ONLY"),
        LOCK_SANDBOX_SQL,
        f"USE {CATALOG}",
    ]
    if not writable:
        # DuckDB lets SQL write to the file once it is detached. A transaction that has read it
        # keeps it attached, so this connection leaves one open, and queries use cursors.
        statements.append("BEGIN")
    statements.append(
        "SELECT used_blocks, block_size FROM system.main.pragma_database_size() "
        f"WHERE database_name = '{CATALOG}'"
    )
    connection = connect_unlocked(spill_directory, memory_bytes)
    try:
        ((block_count, block_bytes),) = connection.execute("; ".join(statements)).fetchall()
    except duckdb.Error as error:
        connection.close()
        raise _make_attach_error(path, str(error)) from None
    # DuckDB detects truncation only when a query reads a missing block. If the file was replaced
    # since `initial_status`, the two sizes belong to different files.
    is_too_short = initial_status.st_size < _HEADER_BYTES + block_count * block_bytes
    if is_too_short and os.path.samestat(initial_status, _stat_readable_file(path)):
        connection.close()
        raise make_damaged_file_error(path)
    return connection


def connect_in_memory(spill_directory: str, memory_bytes: int) -> duckdb.DuckDBPyConnection:
    """Return a sandboxed connection with an empty in-memory database attached as `CATALOG`."""
    return connect_unlocked(spill_directory, memory_bytes).execute(
        f"ATTACH ':memory:' AS {CATALOG}; {LOCK_SANDBOX_SQL}; USE {CATALOG}"
    )


def build_attach_sql(path: Path, database_name: str, options: str) -> str:
    """Return the statement that attaches `path` with DuckDB's `options`, such as READ_ONLY."""
    file_name = quote_literal(str(path.absolute()))
    return f"ATTACH {file_name} AS {database_name} (TYPE duckdb, {options})"


def read_format_version(connection: duckdb.DuckDBPyConnection, path: Path) -> int:
    """Return the format of the index on `connection`. Raise IndexFileError if it is not one."""
    try:
        ((version,),) = connection.execute("SELECT version_num FROM _paras_store.format").fetchall()
        return int(version)
    except (duckdb.Error, TypeError, ValueError) as error:
        if is_corruption_message(str(error)):
            raise make_damaged_file_error(path) from None
        raise _make_not_an_index_error(path) from None


def is_index(path: Path) -> bool:
    """Return whether `path` is a readable index file of any format. Raise if it is locked."""
    try:
        if not is_duckdb_file(path):
            return False
        with connect_sandboxed(path, spill_directory="") as connection:
            return read_format_version(connection, path) > 0
    except OSError:
        return False
    except IndexFileError as error:
        if error.is_retryable:
            raise
        return False


def _stat_readable_file(path: Path) -> os.stat_result:
    """Return the status of `path`, or raise if it is not a readable regular file.

    The file is not opened, because closing it would release this process's POSIX locks on it.
    """
    if path == IN_MEMORY:
        raise UsageError(
            "An index in memory cannot be opened again.",
            hint="Give {option.db} a file name.",
            code="index_in_memory",
        )
    try:
        status = path.stat()
        str(path.absolute()).encode()  # DuckDB accepts only UTF-8 paths.
        is_regular_file = path.is_file()
    except FileNotFoundError:
        raise IndexFileError(
            "There is no index at {path}.",
            hint="Make one with `paras-db ingest FILE`, or name another with {option.db}.",
            code="index_not_found",
            path=path,
        ) from None
    except OSError as error:
        raise IndexFileError(
            "Cannot read {path}: {reason}.",
            hint="Check {option.db}.",
            code="index_unreadable",
            path=path,
            reason=error.strerror,
        ) from None
    except UnicodeEncodeError:
        raise IndexFileError(
            "The path {path!a} is not UTF-8.",
            hint="Rename it.",
            code="path_not_utf8",
            path=str(path),
        ) from None
    if not is_regular_file:
        raise _make_not_an_index_error(path)
    if not os.access(path, os.R_OK):
        raise IndexFileError(
            "You do not have permission to read {path}.",
            hint="Ask its owner for read access.",
            code="index_permission_denied",
            path=path,
        )
    return status


def _make_attach_error(path: Path, message: str) -> IndexFileError:
    """Return the error for DuckDB's `message` about a failure to attach `path`."""
    if re.search(f"{DUCKDB_LOCK_PATTERN}|already (open|attached)", message):
        return IndexFileError(
            "{path} is open for writing in another program, such as a DuckDB shell.",
            hint="Close it there, or reopen it with `duckdb -readonly`.",
            code="index_locked",
            path=path,
        )
    if not is_duckdb_file(path):
        return _make_not_an_index_error(path)
    if "newer version" in message or "version number" in message:
        return IndexFileError(
            "{path} needs a newer DuckDB.",
            hint="Run `{command}`.",
            code="duckdb_too_old",
            path=path,
            command=format_shell_command(["pip", "install", "--upgrade", "duckdb"]),
        )
    return make_damaged_file_error(path)


def _make_not_an_index_error(path: Path) -> IndexFileError:
    return IndexFileError(
        "{path} is not a paras-db index.",
        hint="Give {option.db} a file made by `paras-db ingest`, or a new name.",
        code="not_an_index",
        path=path,
    )
