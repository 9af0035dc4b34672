"""Choose the source that the arguments of `ingest` describe, and run the pipeline on it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from paras_db.errors import UsageError
from paras_db.indexing.append_source import AppendSource
from paras_db.indexing.destination import reserve_destination
from paras_db.indexing.index_source import IndexSource
from paras_db.indexing.input_source import PlainInputSource, StoredInputSource
from paras_db.indexing.keywords import IngestKeywords
from paras_db.indexing.manifest import list_input_paths
from paras_db.indexing.options import IngestOptions, parse_ingest_options
from paras_db.indexing.pipeline import run_pipeline
from paras_db.indexing.source import BasketSource, IndexUnchanged
from paras_db.indexing.spark_source import SparkSource
from paras_db.messages import Option
from paras_db.model.index_features import check_group_by
from paras_db.model.ingest_counts import IngestCounts
from paras_db.readers import ReadOptions
from paras_db.readers.options import OPTIONS_THAT_KEEP_BASKETS
from paras_db.runtime.progress import ignore_progress
from paras_db.storage.connection import IN_MEMORY, is_index, resolve_index_path
from paras_db.storage.session import Session


def ingest_source(
    source: Any, db: str | os.PathLike[str] | None, /, **keywords: Unpack[IngestKeywords]
) -> Session:
    """Mine `source` into the index `db`, and open it.

    The arguments are those of `paras_db.ingest`, except that an open index is a `Session`.
    """
    options = parse_ingest_options(**keywords)
    progress = keywords.get("progress") or ignore_progress
    build, path = options.build, resolve_index_path(db)
    check_group_by(options.group_by)
    if options.append and (build.force or options.level or options.group_by or path == IN_MEMORY):
        raise UsageError(
            "{option.append} adds to the existing file in {option.db}.",
            hint="Leave out {option.force}, {option.level} and {option.group_by}.",
            code="invalid_append_options",
        )
    if options.spark is not None or _is_spark_dataframe(source):
        _reject_local_options(options)
    counts: list[IngestCounts] = []
    try:
        with reserve_destination(path, overwrite=build.force or options.append) as destination:
            progress("Reading", None)
            has_input = source is not None or "sql" in options.read_keywords
            if options.append and has_input and not path.exists():
                options = replace(options, append=False, build=replace(build, keep_baskets=True))
            run_pipeline(
                _create_source(source, path, options),
                build.settings,
                destination,
                build.resources,
                progress,
                report_counts=counts.append,
            )
        session = destination.open_session()
        (session.ingest_counts,) = counts
    except IndexUnchanged as unchanged:
        session = Session(path, notes=unchanged.notes)
        session.ingest_counts = unchanged.counts
    return session


def _create_source(source: Any, path: Path, options: IngestOptions) -> BasketSource:
    """Return the basket source for the argument `source`, whose index is written to `path`."""
    if options.spark is not None or _is_spark_dataframe(source):
        return SparkSource(source, options.spark, ReadOptions(**options.read_keywords))
    if options.append:
        return AppendSource(source, path, options)
    if (index := _find_input_index(source, options)) is not None:
        if options.read_keywords:
            raise _make_inapplicable_error(next(iter(options.read_keywords)), "an index as input")
        return IndexSource(index, path, options)

    read_options = ReadOptions(**options.read_keywords)
    has_attributes = bool(read_options.get_values(*OPTIONS_THAT_KEEP_BASKETS))
    keep_baskets = options.build.keep_baskets or has_attributes
    if options.group_by is not None and not read_options.is_set("customer"):
        raise UsageError(
            "{option.group_by} needs the customer of each basket.",
            hint="Add {option.customer:COLUMN}.",
            code="customers_not_kept",
        )
    if keep_baskets or options.where is not None or options.level is not None:
        return StoredInputSource(
            source, read_options, options.where, options.level, keep_baskets, options.group_by
        )
    return PlainInputSource(source, read_options)


def _is_spark_dataframe(source: Any) -> bool:
    return type(source).__module__.startswith("pyspark.sql.")


def _find_input_index(source: Any, options: IngestOptions) -> Session | Path | None:
    """Return the index that `source` is, if any. With `sql`, it is an ordinary database."""
    if isinstance(source, Session):
        return source
    paths = list_input_paths(source)
    if len(paths) != 1 or "sql" in options.read_keywords:
        return None
    path = Path(os.path.expanduser(paths[0]))
    return path if is_index(path) else None


def _reject_local_options(options: IngestOptions) -> None:
    """Raise UsageError for the first option that needs the baskets on this machine."""
    is_set_by_name = {
        "keep_baskets": options.build.keep_baskets,
        "append": options.append,
        "where": options.where is not None,
        "level": options.level is not None,
        "group_by": options.group_by is not None,
    }
    set_names = (name for name, is_set in is_set_by_name.items() if is_set)
    if name := next(set_names, options.build.settings.scope_option_name):
        raise _make_inapplicable_error(name, "Spark")


def _make_inapplicable_error(option_name: str, subject: str) -> UsageError:
    return UsageError(
        "{inapplicable} does not apply to {subject}; leave it out.",
        code="inapplicable_option",
        inapplicable=Option(option_name),
        subject=subject,
    )
