"""The index file format: its version and its tables."""

from pathlib import Path

import duckdb

from paras_db.errors import IndexFileError
from paras_db.messages import Message
from paras_db.shell import format_shell_command

FORMAT_VERSION = 3
STORAGE_VERSION = "v1.2.0"
"""The version of DuckDB's storage format, which DuckDB 1.2 and later can read."""

PUBLIC_TABLES = ("itemsets", "rules", "regions", "neighbor_edges", "dominating_locations")

_SCHEMA_PATH = Path(__file__).parent.parent / "schema.sql"


def check_format(version: int, path: Path, *, allow_older: bool = False) -> None:
    """Raise IndexFileError unless `version` is the current format, or older with `allow_older`."""
    if version > FORMAT_VERSION:
        code, hint = "format_too_new", Message("Install a newer paras-db.")
    elif version < FORMAT_VERSION and not allow_older:
        command = format_shell_command(["paras-db", "upgrade", "--db", str(path)])
        code, hint = "format_too_old", Message("Run `{command}`.", command=command)
    else:
        return
    raise IndexFileError(
        "{path} has format {version}, and this paras-db reads format {supported_version}.",
        hint=hint,
        code=code,
        path=path,
        version=version,
        supported_version=FORMAT_VERSION,
    )


def create_tables(connection: duckdb.DuckDBPyConnection) -> None:
    """Create the empty tables of `schema.sql`, and record the format version."""
    connection.execute(_SCHEMA_PATH.read_text("utf-8"))
    connection.execute(f"INSERT INTO _paras_store.format VALUES ('{FORMAT_VERSION}')")
