"""Copy the tables, views and macros that a user added to an index into its replacement."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from paras_db.errors import IndexFileError
from paras_db.messages import Message
from paras_db.runtime.formatting import format_count
from paras_db.runtime.sql_quoting import quote_identifier
from paras_db.sql.definitions import PRIVATE_SCHEMA
from paras_db.storage.connection import LOCK_SANDBOX_SQL, build_attach_sql, connect_unlocked
from paras_db.storage.database_files import copy_database
from paras_db.storage.duckdb_errors import trim_duckdb_message
from paras_db.storage.user_objects import (
    DatabaseObject,
    describe_name_conflicts,
    read_catalog,
    read_keeps_baskets,
)


def prepare_replacement(old_path: Path, new_path: Path) -> list[str]:
    """Copy the user's objects from the index at `old_path` into the closed one at `new_path`.

    Return notes that say what is preserved and what is lost when the new file replaces the old.
    """
    notes: list[str] = []
    with _connect_to_both(old_path, new_path, "READ_ONLY") as connection:
        old_catalog = read_catalog(connection, "old")
        new_keeps_baskets = read_keeps_baskets(connection, "new")
        if old_catalog.keeps_baskets and not new_keeps_baskets:
            notes.append(_describe_discarded_baskets(connection, old_path))
    if conflicts := describe_name_conflicts(old_catalog.user_objects, new_keeps_baskets):
        raise IndexFileError(
            "Cannot replace {path.name}, which is unchanged: the new index needs the name of your "
            "{conflicts}.",
            hint="Rename or drop that in DuckDB, or give {option.db} another name.",
            code="user_object_conflict",
            path=old_path,
            conflicts=conflicts,
        )
    if old_catalog.user_objects:
        _copy_user_objects(old_path, new_path, old_catalog.builtin_objects)
        names = ", ".join(user_object.name for user_object in old_catalog.user_objects)
        notes.append(f"Kept what you had added to the file: {names}.")
    return notes


def _describe_discarded_baskets(connection: duckdb.DuckDBPyConnection, old_path: Path) -> Message:
    statement = f"SELECT count(*) FROM old.{PRIVATE_SCHEMA}.baskets"
    ((basket_count,),) = connection.execute(statement).fetchall()
    return Message(
        "Replaced {path.name}, which kept {baskets}. The new index keeps none; ingest with "
        "{option.keep_baskets:True} to slice or append to it.",
        path=old_path,
        baskets=format_count(basket_count, "basket"),
    )


def _copy_user_objects(
    old_path: Path, new_path: Path, builtin_objects: list[DatabaseObject]
) -> None:
    """Copy everything but `builtin_objects` from `old_path` to `new_path`.

    Only COPY FROM DATABASE handles every kind of object, and it takes no filter. It therefore runs
    on a copy of the old file from which the built-in objects are dropped.
    """
    copy_path = new_path.with_name("old.duckdb")
    copy_database(old_path, copy_path)
    with _connect_to_both(copy_path, new_path, "READ_WRITE") as connection:
        try:
            for kind, schema, name in builtin_objects:
                connection.execute(f"DROP {kind} old.{schema}.{quote_identifier(name)}")
            connection.execute(f"DROP SCHEMA old.{PRIVATE_SCHEMA}; USE new")
            connection.execute("COPY FROM DATABASE old TO new; CHECKPOINT new")
        except (
            duckdb.CatalogException,
            duckdb.BinderException,
            duckdb.PermissionException,
        ) as error:
            raise IndexFileError(
                "Cannot keep what you added to {path.name}, which is unchanged: {reason}.",
                hint="Rename or drop that, or give {option.db} another name.",
                code="user_object_copy_failed",
                path=old_path,
                reason=trim_duckdb_message(str(error)).rstrip(".!"),
            ) from None


@contextmanager
def _connect_to_both(
    old_path: Path, new_path: Path, access_mode: str
) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a sandboxed connection with the two files attached as `old` and `new`."""
    with connect_unlocked(str(new_path.with_name("spill"))) as connection:
        connection.execute(build_attach_sql(old_path, "old", access_mode))
        connection.execute(build_attach_sql(new_path, "new", access_mode))
        connection.execute(LOCK_SANDBOX_SQL)
        yield connection
