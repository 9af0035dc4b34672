"""Create or replace a table atomically, so that a failure leaves the old one."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from paras_db.errors import DataError, UsageError
from paras_db.output.database.columns import (
    define_table,
    find_reusable_columns,
    iter_portable_batches,
)
from paras_db.output.database.inserts import insert_batch
from paras_db.query.lazy_query import LazyQuery
from paras_db.runtime.database_urls import (
    FILE_DIALECTS,
    MYSQL_DIALECTS,
    connect_engine,
    create_unpooled_engine,
    describe_driver_error,
    parse_database_url,
)
from paras_db.runtime.transient_errors import is_transient_error, make_unavailable_error

_TRANSACTIONAL_DDL_DIALECTS = ("postgresql", "mssql", *FILE_DIALECTS)


def write_table(
    query: LazyQuery,
    url: str,
    table_name: str,
    force: bool = False,
    on_progress: Callable[[int], None] = lambda row_count: None,
) -> int:
    """Write all rows of `query` to a table in one transaction, and return their number.

    Args:
        query: The query to run.
        url: The SQLAlchemy URL of the database.
        table_name: The exact name of the table, in the connection's default schema.
        force: Whether an existing table may be replaced.
        on_progress: Called after each batch with the number of rows written so far.
    """
    parsed_url = parse_database_url(url)
    _check_database_file(parsed_url, query.session.path)
    engine = create_unpooled_engine(parsed_url)
    row_count = 0
    with _translate_write_errors(engine, table_name), connect_engine(engine) as connection:
        # The slow part of a query precedes its first batch, and runs before any lock is taken.
        batches = iter_portable_batches(query, engine.dialect.name)
        first_batch = next(batches)
        table = define_table(table_name, first_batch.schema, engine.dialect)
        with _prepare_table(connection, table, force) as empty_table:
            for batch in chain([first_batch], batches):
                insert_batch(connection, empty_table, batch)
                row_count += len(batch)
                on_progress(row_count)
        connection.commit()
    return row_count


def _check_database_file(url: sa.URL, index_path: Path) -> None:
    """Raise UsageError if `url` names a database in memory, or the index that is being read."""
    if url.get_backend_name() not in FILE_DIALECTS:
        return
    if not url.database or url.database.startswith(":memory:"):
        raise UsageError(
            "A database in memory would end with this command.",
            hint="Name a file, as in sqlite:///shop.db.",
            code="output_database_in_memory",
        )
    if os.path.exists(url.database) and index_path.exists() and index_path.samefile(url.database):
        raise UsageError(
            "{option.output} names the index that is being read.",
            hint="Name another database.",
            code="output_is_index",
        )


def _prepare_table(
    connection: sa.Connection, table: sa.Table, force: bool
) -> AbstractContextManager[sa.Table]:
    """Return a context with an empty table to fill, which is `table` after the next commit.

    An existing table is emptied and not dropped if possible, so that it keeps its grants, its
    indexes and the views that depend on it.
    """
    dialect_name = connection.dialect.name
    if dialect_name == "sqlite":  # Its driver begins no transaction before DDL.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    inspector = sa.inspect(connection)
    if not inspector.has_table(table.name):
        if dialect_name in MYSQL_DIALECTS:
            return _create_mysql_table(connection, table, replace=False)
        return _create_table(connection, table)

    _check_replaceable(inspector, table.name, force)
    if dialect_name == "postgresql":
        # Two concurrent writers would otherwise both keep their rows. Readers are not blocked.
        _execute_on_tables(connection, "LOCK TABLE {} IN EXCLUSIVE MODE", table.name)
    existing_columns = inspector.get_columns(table.name)
    existing_names = {column["name"] for column in existing_columns}
    reusable_names = find_reusable_columns(table, existing_columns)
    has_same_columns = reusable_names == existing_names | {column.name for column in table.columns}
    if dialect_name in MYSQL_DIALECTS:
        storage_engine = inspector.get_table_options(table.name).get(f"{dialect_name}_engine")
        if not has_same_columns or storage_engine != "InnoDB":  # MyISAM cannot roll back.
            return _create_mysql_table(connection, table, replace=True)
    if has_same_columns or dialect_name == "postgresql":
        return _clear_table(connection, table, existing_names - reusable_names, reusable_names)
    if dialect_name not in _TRANSACTIONAL_DDL_DIALECTS:
        raise DataError(
            "The table {table!r} has other columns, and this database cannot replace it in a "
            "transaction.",
            hint="Drop it first, or name another with {option.table}.",
            code="table_has_other_columns",
            table=table.name,
        )
    table.drop(connection)
    return _create_table(connection, table)


def _check_replaceable(inspector: sa.Inspector, table_name: str, force: bool) -> None:
    if table_name in inspector.get_view_names():
        raise DataError(
            "{table!r} is a view.",
            hint="Name a table with {option.table}.",
            code="table_is_view",
            table=table_name,
        )
    if not force:
        raise DataError(
            "The table {table!r} exists.",
            hint="Add {option.force:True} to replace it, or name another with {option.table}.",
            code="table_exists",
            table=table_name,
        )


@contextmanager
def _create_table(connection: sa.Connection, table: sa.Table) -> Iterator[sa.Table]:
    """Create `table`, and drop it if the block fails and a rollback would not."""
    table.create(connection)
    try:
        yield table
    except BaseException:
        if connection.dialect.name not in _TRANSACTIONAL_DDL_DIALECTS:
            with suppress(sa.exc.SQLAlchemyError):
                connection.rollback()
                table.drop(connection)
        raise


@contextmanager
def _clear_table(
    connection: sa.Connection, table: sa.Table, obsolete_names: set[str], reusable_names: set[str]
) -> Iterator[sa.Table]:
    """Delete the rows and the columns `obsolete_names`, and add the columns that are missing."""
    connection.execute(table.delete())
    quote = connection.dialect.identifier_preparer.quote
    changes = [f"DROP COLUMN {quote(name)}" for name in sorted(obsolete_names)]
    changes += [
        f"ADD COLUMN {CreateColumn(column).compile(connection)}"
        for column in table.columns
        if column.name not in reusable_names
    ]
    if changes:
        connection.exec_driver_sql(f"ALTER TABLE {quote(table.name)} {', '.join(changes)}")
    yield table


@contextmanager
def _create_mysql_table(
    connection: sa.Connection, table: sa.Table, replace: bool
) -> Iterator[sa.Table]:
    """Yield a table with a temporary name, and rename it when the block ends.

    MySQL commits each DDL statement, but one RENAME of several tables is atomic. Its grants and
    views refer to a table by name, so they apply to the new one.
    """
    staged_name = f"paras_db_{secrets.token_hex(8)}"
    old_name = f"{staged_name}_old"
    staged_table = table.to_metadata(sa.MetaData(), name=staged_name)
    swap_statement = "RENAME TABLE {0} TO {1}, {2} TO {0}"
    with _create_table(connection, staged_table):
        yield staged_table
        connection.commit()
        if not replace:
            _execute_on_tables(connection, "RENAME TABLE {} TO {}", staged_name, table.name)
            return
        _execute_on_tables(connection, swap_statement, table.name, old_name, staged_name)
        try:
            _execute_on_tables(connection, "DROP TABLE {}", old_name)
        except sa.exc.IntegrityError:  # A foreign key refers to the old table.
            _execute_on_tables(connection, swap_statement, table.name, staged_name, old_name)
            raise


def _execute_on_tables(connection: sa.Connection, template: str, *table_names: str) -> None:
    """Execute `template` with its `str.format` fields replaced by the quoted `table_names`."""
    quote = connection.dialect.identifier_preparer.quote
    connection.exec_driver_sql(template.format(*map(quote, table_names)))


@contextmanager
def _translate_write_errors(engine: sa.Engine, table_name: str) -> Iterator[None]:
    try:
        yield
    except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        reason = describe_driver_error(error, engine.url)
        if is_transient_error(error):
            raise make_unavailable_error(reason) from None
        raise DataError(
            "Cannot write the table {table!r} ({reason}). Nothing was changed.",
            hint="Check the URL in {option.output}, the user's privileges, and the table's "
            "constraints and views.",
            code="table_write_failed",
            table=table_name,
            reason=reason,
        ) from None
