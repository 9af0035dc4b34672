"""Upgrade an index file to the current format."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from importlib.resources import files
from pathlib import Path

import duckdb
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.exc import SQLAlchemyError

from paras_db.errors import IndexFileError
from paras_db.indexing.baskets.store import StoredBaskets
from paras_db.indexing.input_options import MANIFEST_KEY
from paras_db.indexing.legacy_arguments import parse_input_arguments, recover_manifest
from paras_db.indexing.source import LoadContext
from paras_db.indexing.substitutes import insert_substitute_tables
from paras_db.model.index_features import IndexFeatures
from paras_db.runtime.progress import ignore_progress
from paras_db.runtime.resources import Resources, count_usable_cores
from paras_db.runtime.signals import propagate_interrupts
from paras_db.stats.rule_tests import make_moment_function
from paras_db.storage.atomic_write import stage_index_file
from paras_db.storage.connection import (
    CATALOG,
    LOCK_SANDBOX_SQL,
    build_attach_sql,
    connect_sandboxed,
    connect_unlocked,
    read_format_version,
    resolve_index_path,
)
from paras_db.storage.database_files import copy_database, list_wal_files
from paras_db.storage.duckdb_errors import translate_duckdb_errors, trim_duckdb_message
from paras_db.storage.engine import create_sandboxed_engine
from paras_db.storage.equivalent_rules import store_equivalent_rules
from paras_db.storage.format import FORMAT_VERSION, STORAGE_VERSION, check_format
from paras_db.storage.macro_installer import replace_views_and_macros
from paras_db.storage.pair_rules import store_pair_rules
from paras_db.storage.sound_rules import store_sound_rules
from paras_db.storage.user_objects import describe_name_conflicts, read_catalog

MIGRATIONS_DIRECTORY = Path(str(files("paras_db.migrations")))


@propagate_interrupts
def upgrade(path: str | os.PathLike[str] | None = None) -> int:
    """Migrate an index, recreate its views and macros, and return the format that it had.

    The work is done on a copy, which then replaces the file. Tables, views and macros that you
    added are kept. If the new format needs one of their names, it raises `IndexFileError`.
    """
    path = resolve_index_path(path)
    with connect_sandboxed(path, spill_directory="") as connection:
        old_version = read_format_version(connection, path)
    check_format(old_version, path, allow_older=True)
    with (
        translate_duckdb_errors(path),
        stage_index_file(path, force=True, from_copy=True) as staged_path,
    ):
        original_path = path.resolve()
        initial_signatures = _read_file_signatures(original_path)
        copy_path = staged_path.with_name("migrated.duckdb")
        copy_database(original_path, copy_path)
        with _translate_upgrade_errors(path):
            _upgrade_copy(copy_path, path)
            if old_version == FORMAT_VERSION:
                copy_path.rename(staged_path)
            else:
                # The free blocks of the copy still contain whatever the migrations deleted.
                _rewrite_database(copy_path, staged_path)
        if _read_file_signatures(original_path) != initial_signatures:
            raise IndexFileError(
                "Another program changed {path} during the upgrade.",
                hint="Run the upgrade again.",
                code="changed_during_upgrade",
                path=path,
            )
    return old_version


def apply_migrations(connection: duckdb.DuckDBPyConnection) -> None:
    """Apply the pending Alembic revisions to the database that is attached as `CATALOG`."""
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    engine = create_sandboxed_engine(lambda: connection.cursor().execute(f"USE {CATALOG}"))
    with engine.begin() as engine_connection:
        config.attributes["connection"] = engine_connection
        command.upgrade(config, "head")


def _upgrade_copy(copy_path: Path, path: Path) -> None:
    """Migrate `copy_path`, a copy of the index at `path`, and recreate its views and macros."""
    spill_directory = str(copy_path.with_name("spill"))
    with connect_sandboxed(copy_path, spill_directory, writable=True) as connection:
        catalog = read_catalog(connection, CATALOG)
        if conflicts := describe_name_conflicts(catalog.user_objects, catalog.keeps_baskets):
            raise IndexFileError(
                "Cannot upgrade {path}, which is unchanged: the new format needs the name of your "
                "{conflicts}.",
                hint="Rename or drop that in DuckDB, and upgrade again.",
                code="user_object_conflict",
                path=path,
                conflicts=conflicts,
            )
        apply_migrations(connection)
        _complete_manifest(connection)
        _run_missing_tests(connection, copy_path.parent)
        store_pair_rules(connection, count_usable_cores())
        replace_views_and_macros(connection)
        # Closing would checkpoint too, but would hide a failure such as a full disk.
        connection.execute("CHECKPOINT")


def _complete_manifest(connection: duckdb.DuckDBPyConnection) -> None:
    """Add to the manifest what formats 1 and 2 stored only as command-line arguments.

    Without baskets, those formats have no manifest at all.
    """
    ((manifest_json, layout, sources, arguments),) = connection.execute(
        "SELECT manifest, layout, sources, input_options FROM _paras_store.metadata"
    ).fetchall()
    if manifest_json is None:
        manifest = recover_manifest(layout, sources, parse_input_arguments(arguments)).to_json()
    else:
        manifest = json.loads(manifest_json)
        if MANIFEST_KEY in manifest:
            return
        manifest[MANIFEST_KEY] = parse_input_arguments(arguments).to_json()
    connection.execute("UPDATE _paras_store.metadata SET manifest = ?", [json.dumps(manifest)])


def _run_missing_tests(connection: duckdb.DuckDBPyConnection, spill_directory: Path) -> None:
    """Store the statistical tests if the old format had none, stratified if there are baskets."""
    metadata_table = connection.sql("FROM _paras_store.metadata")
    metadata = dict(zip(metadata_table.columns, metadata_table.fetchall()[0], strict=True))
    if metadata["is_stratified"] is not None:
        return
    features = IndexFeatures(
        **{field.name: metadata[field.name] for field in fields(IndexFeatures)}
    )
    compute_moments, iterate_baskets = None, None
    if features.keeps_baskets:
        resources = Resources.from_options(threads=None, memory_limit=None)
        rows = LoadContext(resources, spill_directory, ignore_progress).create_rows()
        rows.add_relation(connection.sql("FROM _paras_store.baskets"))
        catalog = connection.sql("FROM _paras_store.catalog").to_arrow_table()
        baskets = StoredBaskets(features=features, rows=rows, catalog=catalog)
        insert_substitute_tables(connection, baskets, metadata["layout"], resources.threads)
        iterate_baskets = baskets.iter_baskets
        compute_moments = make_moment_function(
            partial(baskets.iter_baskets, with_attributes=True),
            is_table=metadata["layout"] == "table",
            threads=resources.threads,
        )
    store_sound_rules(connection, compute_moments)
    store_equivalent_rules(connection, iterate_baskets)
    connection.execute("UPDATE _paras_store.metadata SET is_stratified = keeps_baskets")


def _rewrite_database(source: Path, target: Path) -> None:
    """Copy the objects and rows of `source` into the new file `target`, without deleted data."""
    with connect_unlocked(str(target.with_name("spill"))) as connection:
        connection.execute(build_attach_sql(source, "old", "READ_ONLY"))
        ((block_size,),) = connection.execute(
            "SELECT block_size FROM pragma_database_size() WHERE database_name = 'old'"
        ).fetchall()
        options = f"STORAGE_VERSION '{STORAGE_VERSION}', BLOCK_SIZE {block_size}"
        connection.execute(build_attach_sql(target, "new", options))
        connection.execute(f"{LOCK_SANDBOX_SQL}; USE new")
        connection.execute("COPY FROM DATABASE old TO new; CHECKPOINT new")


@contextmanager
def _translate_upgrade_errors(path: Path) -> Iterator[None]:
    """Raise IndexFileError for a database or migration error while upgrading `path`."""
    try:
        yield
    except (duckdb.Error, SQLAlchemyError, CommandError, TypeError, ValueError) as error:
        driver_error = getattr(error, "orig", error)  # SQLAlchemy wraps DuckDB's exception.
        raise IndexFileError(
            "Cannot upgrade {path}, which is unchanged: {reason}.",
            hint="Correct that, or ingest again.",
            code="upgrade_failed",
            path=path,
            reason=trim_duckdb_message(str(driver_error)).rstrip("."),
        ) from None


def _read_file_signatures(database: Path) -> dict[Path, tuple[int, int]]:
    """Return the size and modification time of `database` and of each of its write-ahead logs."""
    statuses = {path: path.stat() for path in [database, *list_wal_files(database)]}
    return {path: (status.st_size, status.st_mtime_ns) for path, status in statuses.items()}
