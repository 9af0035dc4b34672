"""Determine the kind of a source (paths, a database, a data frame or baskets) and open it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from paras_db.errors import UsageError
from paras_db.readers.context import MessageLog, ReadContext
from paras_db.readers.frames import Frame, peek_first
from paras_db.readers.sources import databases, files
from paras_db.readers.sources.column_types import check_column_types
from paras_db.readers.sources.dataframes import open_dataframe
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.sources.file_formats import DATABASE_FORMATS
from paras_db.readers.sources.files import InputPart
from paras_db.readers.sources.sqlalchemy_queries import query_database
from paras_db.runtime.database_urls import is_engine, is_url

if TYPE_CHECKING:
    from sqlalchemy import Engine


@dataclass(frozen=True)
class Source:
    """An opened input, which has either `parts` or `baskets`.

    Attributes:
        names: The names to show for it, without directories or credentials.
        parts: Its files, query result or data frame, each opened when it is reached.
        baskets: A Python iterable of collections of items.
        is_pipe: Whether some part is not a regular file, and so may never end.
        reopen_first_part: Opens the first file again, if it is a regular one without a query.
    """

    names: list[str]
    parts: Iterable[InputPart] = ()
    baskets: Iterable[Any] | None = None
    is_pipe: bool = False
    reopen_first_part: Callable[[], InputPart | None] | None = None


def open_source(source: Any, context: ReadContext) -> Source:
    """Open any source that `ingest` accepts, and apply the `sql` option to it."""
    opened = _open_unchecked(source, context)
    parts = (
        check_column_types(part, context.options) if isinstance(part, Frame) else part
        for part in opened.parts
    )
    return replace(opened, parts=parts)


def _open_unchecked(source: Any, context: ReadContext) -> Source:
    options = context.options
    if isinstance(source, str | os.PathLike):
        return _open_paths([source], context)
    if is_engine(source):
        return _open_engine(source, context)
    is_sequence = isinstance(source, list | tuple)
    if source is None or (is_sequence and not source and options.sql):
        return _open_standalone_query(context)
    if frame := open_dataframe(source, context):
        options.reject_options(files.TEXT_OPTIONS, f"a {frame.name}")
        return Source([frame.name], _apply_query([frame], context))
    _check_basket_iterable(source, context)
    first_elements, elements = peek_first(source)
    if first_elements and isinstance(first_elements[0], os.PathLike):
        return _open_paths(list(elements), context)
    if is_sequence and source and all(isinstance(element, str | Path) for element in source):
        return _open_paths(list(source), context)
    options.reject_options((*files.TEXT_OPTIONS, "sql"), "a list of baskets")
    if isinstance(source, Iterator):
        return Source(["iterator"], baskets=elements)
    return Source(["list"], baskets=source)


def _open_standalone_query(context: ReadContext) -> Source:
    """Run the `sql` option in an empty DuckDB database, where it reads its own input."""
    if context.options.sql is None:
        raise UsageError(
            "There is no input.",
            hint="Name a file, or give a query in {option.sql}.",
            code="no_input",
        )
    context.options.reject_options(files.TEXT_OPTIONS, "a query")
    return Source(["query"], [databases.query_duckdb(context)])


def _check_basket_iterable(source: Any, context: ReadContext) -> None:
    """Raise unless iterating over `source` can give baskets or paths."""
    is_sparse_matrix = hasattr(source, "tocsr")
    is_numeric_matrix = (
        isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "biuf"
    )
    if is_sparse_matrix or (is_numeric_matrix and context.options.layout != "baskets"):
        raise UsageError(
            "A matrix has no item names.",
            hint="Pass a data frame or a list of baskets.",
            code="matrix_input",
        )
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise UsageError(
            "Cannot read a value of type {type_name}.",
            hint="Pass a path, a list of baskets or a data frame.",
            code="unsupported_source_type",
            type_name=type(source).__name__,
        )


def _open_paths(patterns: list[Any], context: ReadContext) -> Source:
    """Open paths, which may have wildcards, or one database URL."""
    if any(map(is_url, patterns)):
        return _open_url(patterns, context)
    matched_paths = [path for pattern in patterns for path in files.expand_wildcards(pattern)]
    if matched_paths.count(files.STDIN) > 1:
        raise UsageError(
            "Standard input can be read only once.", hint="Give - once.", code="repeated_stdin"
        )
    paths = [file for path in matched_paths for file in files.list_input_files(path)]
    names = list(map(files.get_display_name, matched_paths))
    file_format = files.detect_file_format(paths[0])
    if context.options.sql is not None and len(paths) == 1 and file_format in DATABASE_FORMATS:
        context.options.reject_options(files.TEXT_OPTIONS, "a database")
        return Source(names, [databases.query_file(paths[0], file_format, context)])
    parts = _apply_query(_open_files(paths, context), context)
    is_pipe = not all(map(files.is_regular_file, paths))
    if is_pipe or context.options.is_set("sql"):
        return Source(names, parts, is_pipe=is_pipe)
    reopen_file = partial(files.open_file, paths[0], replace(context, notes=MessageLog()))
    return Source(names, parts, reopen_first_part=reopen_file)


def _open_url(arguments: list[Any], context: ReadContext) -> Source:
    """Run the `sql` option in the database whose URL must be the only one of `arguments`."""
    if context.options.sql is None or len(arguments) > 1:
        raise UsageError(
            "A URL must name a database, and come alone with a query in {option.sql}.",
            hint="Download a file before reading it.",
            code="url_without_query",
        )
    context.options.reject_options(files.TEXT_OPTIONS, "a database")
    [url] = arguments
    names = [databases.describe_url(url)]
    return Source(names, [replace(databases.query_url(url, context), has_costly_sample=True)])


def _open_engine(engine: "Engine", context: ReadContext) -> Source:
    """Run the `sql` option on a connection from the caller's `engine`."""
    if context.options.sql is None:
        raise UsageError(
            "An Engine needs a query.",
            hint="Give one in {option.sql}.",
            code="engine_without_query",
        )
    context.options.reject_options(files.TEXT_OPTIONS, "a database")
    name = databases.describe_url(engine.url.drivername)
    return Source([name], [query_database(engine, context)])


def _open_files(paths: list[Path], context: ReadContext) -> Iterator[InputPart]:
    """Open one file at a time, and skip the empty ones."""
    for path in paths:
        if part := files.open_file(path, context):
            yield part
        else:
            context.notes.add_count("Skipped {count}.", 1, "empty file", topic="empty_files")


def _apply_query(parts: Iterable[InputPart], context: ReadContext) -> Iterator[InputPart]:
    """Yield the result of the `sql` option over `parts`, or `parts` if it is not set."""
    if context.options.sql is None:
        yield from parts
    else:
        yield databases.query_duckdb(context, inputs=(to_frame(part, context) for part in parts))
