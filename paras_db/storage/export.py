"""Export the public relations of an index as Parquet files."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from paras_db.errors import IndexFileError
from paras_db.messages import Option
from paras_db.runtime.parallel import map_in_order
from paras_db.runtime.progress import ProgressCallback
from paras_db.storage.atomic_write import (
    check_not_database,
    create_staging_directory,
    publish_files,
)
from paras_db.storage.format import PUBLIC_TABLES
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Session, require_baskets

_MAX_BATCH_ROWS = 122_880
"""The size of DuckDB's row groups."""
_MAX_BATCH_BYTES = 128_000_000
_BASKET_BATCH_ROWS = _MAX_BATCH_ROWS // 8
_BASKET_COUNT_KEY = "paras_db.baskets"
_ID_COLUMN_BY_RELATION = {
    "itemsets": "itemset_id",
    "rules": "rule_id",
    "regions": "region_id",
    "neighbor_edges": "region_id",
    "dominating_locations": "rule_id",
}
_STATEMENT_BY_BASKET_RELATION = {
    "baskets": 'SELECT * EXCLUDE (" stored") FROM _paras_store.list_public_baskets() '
    'ORDER BY " stored".basket_no',
    "items": "FROM items ORDER BY item_id",
}
"""The relations that only an index with kept baskets has."""


def export_index(
    session: Session, directory: Path, force: bool, baskets: bool, progress: ProgressCallback
) -> list[Path]:
    """Write one Parquet file for each public relation in `directory`, and return their paths.

    Either all files are written or none. With `force`, they replace all files of an earlier
    export. With `baskets`, the kept baskets and their items are included.
    """
    relations = list(PUBLIC_TABLES)
    if session.info.targets:  # An index with a target scope cannot list its itemsets.
        relations.remove("itemsets")
    if baskets:
        require_baskets(session, Option("baskets"))
        relations += _STATEMENT_BY_BASKET_RELATION
    directory = Path(os.path.expanduser(directory))
    targets = [directory / f"{relation}.parquet" for relation in relations]
    with _stage_export(directory, targets, force) as staging_directory:
        for relation, target in zip(relations, targets, strict=True):
            with (staging_directory / target.name).open("wb") as file:
                if relation in _STATEMENT_BY_BASKET_RELATION:
                    batches = _read_basket_relation(session, relation)
                else:
                    report_progress = partial(progress, f"Writing {target.name}")
                    batches = _read_relation(session, relation, report_progress)
                write_parquet(batches, file, _build_parquet_metadata(session.info))
    return targets


def write_parquet(
    tables: Iterator[pa.Table], file: BinaryIO, metadata: Mapping[str, str] | None = None
) -> None:
    """Write each of `tables` to `file` as a row group. There must be at least one."""
    first_table = next(tables)
    schema = first_table.schema
    with pq.ParquetWriter(
        file,
        schema.with_metadata(metadata or {}),
        compression="zstd",
        use_dictionary=[
            f"{field.name}.list.element" if pa.types.is_list(field.type) else field.name
            for field in schema
            # For numbers, zstd without a dictionary is both faster and smaller.
            if not pa.types.is_primitive(field.type)
        ],
        write_statistics=[field.name for field in schema if not pa.types.is_nested(field.type)],
    ) as writer:
        for table in chain([first_table], tables):
            writer.write(table)


def _build_parquet_metadata(info: IndexInfo) -> dict[str, str]:
    """Return the metadata that the itemsets layout needs to rebuild the same index."""
    return {
        _BASKET_COUNT_KEY: str(info.baskets),
        "paras_db.min_support": repr(info.min_support),
        "paras_db.min_confidence": repr(info.min_confidence),
        "paras_db.max_length": str(info.max_length or ""),
        "paras_db.cap_reached": str(info.cap_reached).lower(),
    }


def _read_relation(
    session: Session, relation: str, report_progress: Callable[[float], None]
) -> Iterator[pa.Table]:
    """Return the rows of `relation` in id order, as one or more tables.

    A background thread reads the next table while the caller writes the current one.
    """
    id_column = _ID_COLUMN_BY_RELATION[relation]
    stored_table = "rules" if id_column == "rule_id" else relation
    (totals,) = session.fetch_rows(
        f"SELECT count(*)::BIGINT AS row_count, max({id_column})::BIGINT AS max_id "
        f"FROM _paras_store.{stored_table}"
    )
    max_id = totals["max_id"] or 1
    batch_rows = min(_MAX_BATCH_ROWS, _MAX_BATCH_BYTES // session.max_row_bytes)
    # An id may have several rows, as in neighbor_edges.
    ids_per_batch = max(1, batch_rows * max_id // max(totals["row_count"], max_id))

    def fetch_batch(first_id: int) -> pa.Table:
        report_progress(first_id / max_id)
        condition = f"{id_column} BETWEEN {first_id} AND {first_id + ids_per_batch - 1}"
        if relation == "rules":
            # A scan preserves the stored id order, and the view's join for the names does not.
            statement = f"FROM _paras_store.add_measures('_paras_store.rules') WHERE {condition}"
            return session.decode_names(session.fetch_table(statement))
        sort_key = "ALL" if relation == "neighbor_edges" else id_column
        return session.fetch_table(f"FROM {relation} WHERE {condition} ORDER BY {sort_key}")

    return map_in_order(fetch_batch, range(1, max_id + 1, ids_per_batch), threads=1)


def _read_basket_relation(session: Session, relation: str) -> Iterator[pa.Table]:
    """Yield the rows of `baskets` or `items` in stored order."""
    with session.open_relation(_STATEMENT_BY_BASKET_RELATION[relation]) as result:
        reader: Any = result.to_arrow_reader(_BASKET_BATCH_ROWS)
        for batch in reader:
            yield pa.Table.from_batches([batch])


@contextmanager
def _stage_export(directory: Path, targets: list[Path], force: bool) -> Iterator[Path]:
    """Yield a directory in which to write `targets`, which move to `directory` after the block."""
    resolved_directory = Path(os.path.realpath(directory))
    if resolved_directory.is_dir():
        # Stage inside the directory, because its parent may be read-only or on another device.
        lock_target = resolved_directory / "paras-db-export"
        with create_staging_directory(lock_target, resolved_directory) as staging_directory:
            _find_replaced_files(directory, targets, force)  # Fail before the work is done.
            yield staging_directory
            # The old files are removed first, so that the directory never mixes two exports.
            moves = [(staging_directory / target.name, target) for target in targets]
            publish_files(moves, remove=_find_replaced_files(directory, targets, force))
    elif resolved_directory.exists():
        raise IndexFileError(
            "{path} is a file.",
            hint="Name a directory to export to.",
            code="export_target_is_file",
            path=directory,
        )
    else:
        with create_staging_directory(resolved_directory) as staging_directory:
            staged_export = staging_directory / "export"
            staged_export.mkdir()
            yield staged_export
            publish_files([(staged_export, resolved_directory)])


def _find_replaced_files(directory: Path, targets: list[Path], force: bool) -> list[Path]:
    """Return the `targets` that exist, and the other files of an earlier export in `directory`.

    Raise IndexFileError if one of them may not be replaced.
    """
    existing_paths = [target for target in targets if os.path.lexists(target)]
    for relation in (*PUBLIC_TABLES, *_STATEMENT_BY_BASKET_RELATION):
        path = directory / f"{relation}.parquet"
        if path not in targets and _is_exported_file(path):
            existing_paths.append(path)
    for path in existing_paths:
        _check_replaceable(path, force)
    return existing_paths


def _check_replaceable(path: Path, force: bool) -> None:
    """Raise IndexFileError unless an export may replace or remove the existing `path`."""
    if path.is_dir():
        raise IndexFileError(
            "{path} is a directory, and is unchanged.",
            hint="Export elsewhere.",
            code="target_is_directory",
            path=path,
        )
    check_not_database(path)
    # A user's input data commonly has these names.
    if path.stem in _STATEMENT_BY_BASKET_RELATION and not _is_exported_file(path):
        raise IndexFileError(
            "{path} was not written by an export, and is unchanged.",
            hint="Move it, or export elsewhere.",
            code="not_an_exported_file",
            path=path,
        )
    if not force:
        raise IndexFileError(
            "{path} exists.",
            hint="Add {option.force:True} to replace it, or export elsewhere.",
            code="export_exists",
            path=path,
        )


def _is_exported_file(path: Path) -> bool:
    """Return whether `path` is a Parquet file with the metadata that `export_index` writes."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            metadata = pq.read_metadata(file).metadata or {}
    except (OSError, pa.ArrowException):
        return False
    return _BASKET_COUNT_KEY.encode() in metadata
