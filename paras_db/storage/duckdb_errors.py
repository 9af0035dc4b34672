"""Translate DuckDB's exceptions into the errors of paras-db."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from paras_db.errors import IndexFileError, LimitError, ParasError, UsageError


@contextmanager
def translate_duckdb_errors(path: Path) -> Iterator[None]:
    """Raise ParasError or KeyboardInterrupt if a statement on the index at `path` fails."""
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        raise _make_query_error(str(error), path) from None
    except (OSError, RuntimeError) as error:
        # Arrow raises these types when DuckDB fails while it produces a batch.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        if re.match(r"[\w ]+ Error: ", str(error)):
            raise _make_query_error(str(error), path) from None
        raise


def trim_duckdb_message(message: str) -> str:
    """Return DuckDB's `message` on one line, without its SQL excerpt or stack trace."""
    return " ".join(re.split(r"\n+(?:LINE \d|Stack Trace)", message)[0].split())


def is_corruption_message(message: str) -> bool:
    """Return whether DuckDB's `message` reports an unreadable or corrupt database file."""
    return bool(re.match(r"(IO|Serialization|FATAL) Error|Corrupt database file", message))


def make_damaged_file_error(path: Path) -> IndexFileError:
    return IndexFileError(
        "{path} is damaged or truncated.",
        hint="Copy it again, or delete it and ingest again.",
        code="damaged_index",
        path=path,
    )


def _make_query_error(full_message: str, path: Path) -> ParasError:
    """Return the error for DuckDB's `full_message` about a statement on the index at `path`."""
    message = trim_duckdb_message(full_message)
    if message.startswith("Permission Error"):
        return UsageError(
            "Queries on an index cannot use other files or extensions.",
            hint="To save a result, use {option.output}.",
            code="external_access_denied",
        )
    if message.startswith("Out of Memory Error"):
        return LimitError(
            "The query ran out of memory.",
            hint="Raise the thresholds, or {option.memory_limit}.",
            code="query_out_of_memory",
        )
    if message.startswith("Connection Error"):
        return UsageError(
            "{path} is closed.",
            hint="Open it again with paras_db.open.",
            code="index_closed",
            path=path,
        )
    if message.startswith("IO Error: Could not write"):
        return LimitError(
            "The disk for temporary files is full.",
            hint="Free some space, or set TMPDIR.",
            code="temporary_disk_full",
        )
    if is_corruption_message(message):
        return make_damaged_file_error(path)
    reason = message.removeprefix("Invalid Input Error: ")
    return UsageError("{reason}", code="query_failed", reason=reason)
