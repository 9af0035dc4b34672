"""Write a query's rows to stdout, a file or a database table."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Self

from paras_db.errors import UsageError
from paras_db.output.terminal import escape_control_characters, print_stderr
from paras_db.output.writers import write_rows
from paras_db.query.labels import qualify_labels
from paras_db.query.lazy_query import LazyQuery
from paras_db.runtime.database_urls import is_url
from paras_db.runtime.formatting import format_count
from paras_db.runtime.redaction import MASK, can_contain_credentials
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Row

FORMATS = ("table", "csv", "json", "parquet", "xlsx")
_BINARY_FORMATS = ("parquet", "xlsx")
_FORMAT_BY_SUFFIX = {f".{name}": name for name in FORMATS if name != "table"} | {".txt": "table"}
_ROWS_PER_PAGE = 1000
"""Column widths are computed for this many rows at a time."""


@dataclass
class ResultView:
    """A query, and how to show its result as a table.

    Attributes:
        query: The rows. Formats other than the table write them unchanged.
        noun: What a row is called in the footer.
        format_row: Returns the cells of a row, by column heading.
        limit: The `--limit` that `query` has applied. With one, a table shows every row.
        format_footer: Returns the footer for a row count, in place of the count with `noun`.
        max_stdout_rows: The number of rows that a table on stdout shows without a `limit`.
        title: A line above the table.
        row_count: The number of rows of `query`, which `Output.format_table` sets.
    """

    query: LazyQuery
    noun: str = "row"
    format_row: Callable[[Row], Row] = dict
    limit: int | None = None
    format_footer: Callable[[int], str] | None = None
    max_stdout_rows: int = 20
    title: str | None = None
    row_count: int = 0


@dataclass(frozen=True)
class DatabaseTable:
    """The values of `--output URL`, `--table` and `--force`."""

    url: str = field(repr=False)
    name: str
    force: bool


@dataclass(frozen=True)
class Output:
    """The destination of a command's result.

    Attributes:
        format: One of `FORMATS`, or "database" if `database_table` is set.
        path: The file, or None for stdout or a database.
        database_table: The table that receives the rows.
    """

    format: str
    path: Path | None
    database_table: DatabaseTable | None = None

    @classmethod
    def from_options(
        cls, output: str | None, format_name: str | None, table_name: str | None, force: bool
    ) -> Self:
        """Return the destination for `--output`, `--format`, `--table` and `--force`."""
        if not is_url(output) and table_name is None:
            return cls._from_path(
                None if output is None or output == "-" else Path(output), format_name
            )
        if not (output and is_url(output) and table_name):
            raise UsageError(
                "A database as output needs both {option.output:URL} and {option.table:NAME}.",
                hint="For example: --output sqlite:///shop.db --table rules",
                code="incomplete_database_output",
            )
        if format_name is not None:
            raise UsageError(
                "{option.format} does not apply to a database; leave it out.",
                code="inapplicable_option",
            )
        return cls("database", None, DatabaseTable(output, table_name, force))

    @classmethod
    def _from_path(cls, path: Path | None, format_name: str | None) -> Self:
        """Return a file, whose suffix implies the format, or stdout if `path` is None."""
        if format_name is None:
            format_name = _FORMAT_BY_SUFFIX.get(path.suffix.lower()) if path else "table"
        if format_name is None:
            raise UsageError(
                "Cannot infer a format from {path}.",
                hint="Use one of the suffixes {suffixes}, or set {option.format}.",
                code="unknown_output_format",
                path=MASK if can_contain_credentials(str(path)) else path,
                suffixes=", ".join(_FORMAT_BY_SUFFIX),
            )
        if format_name in _BINARY_FORMATS and path is None and sys.stdout.isatty():
            raise UsageError(
                "The {format_name} format is binary.",
                hint="Name a file for it with -o.",
                code="binary_output_to_terminal",
                format_name=format_name,
            )
        return cls(format_name, path)

    @property
    def is_terminal(self) -> bool:
        """Whether the result goes to a terminal."""
        return self.path is None and self.database_table is None and sys.stdout.isatty()

    def write_rows(self, view: ResultView) -> int:
        """Write the rows of `view`, and return their number."""
        if self.database_table:
            return _write_database_table(view.query, self.database_table)
        if self.format == "table":
            self.write_lines(self.format_table(view))
            return view.row_count
        with self._open_file() as file, _show_row_progress(view.query, file) as report_progress:
            return write_rows(view.query, self.format, file, file.isatty(), report_progress)

    def write_lines(self, lines: Iterable[str]) -> None:
        """Write `lines` as text, with control characters escaped."""
        encoding = "utf-8" if self.path else sys.stdout.encoding
        with self._open_file() as file:
            file.writelines(
                f"{escape_control_characters(line)}\n".encode(encoding, "backslashreplace")
                for line in lines
            )
            file.flush()

    def format_table(self, view: ResultView) -> Iterator[str]:
        """Yield the title, the table and the footer of `view`, and set its `row_count`."""
        from paras_db.output.tables import format_table

        if view.title:
            yield view.title
        query = view.query
        max_rows = view.max_stdout_rows if self.path is None and view.limit is None else None
        rows = query.iter_rows(max_rows if query.can_repeat else None)
        visible_rows, visible_count = islice(rows, max_rows), 0
        while page := list(islice(visible_rows, _ROWS_PER_PAGE)):
            cells = [view.format_row(row) for row in qualify_labels(query.session, page)]
            if view.format_row is not dict:
                cells = [_rename_basket_heading(row, query.session.info) for row in cells]
            yield from format_table(cells, self.is_terminal)
            visible_count += len(page)
        if visible_count == max_rows and query.can_repeat:
            view.row_count = query.count_rows()
        else:
            view.row_count = visible_count + sum(1 for _ in rows)
        yield _format_footer(view, visible_count)

    @contextmanager
    def _open_file(self) -> Iterator[BinaryIO]:
        """Yield stdout, or a file that replaces `path` atomically if the block succeeds."""
        if self.path is None:
            yield sys.stdout.buffer
        else:
            from paras_db.storage.atomic_write import open_output_file

            with open_output_file(self.path) as file:
                yield file


def _rename_basket_heading(cells: Row, info: IndexInfo) -> Row:
    """Return `cells` with the heading "baskets" as "customers", if that is what `info` counts."""
    return {f"{info.basket_noun}s" if name == "baskets" else name: cells[name] for name in cells}


def _write_database_table(query: LazyQuery, table: DatabaseTable) -> int:
    from paras_db.output.database.writer import write_table

    with _show_row_progress(query) as report_progress:
        row_count = write_table(query, table.url, table.name, table.force, report_progress)
    print_stderr(f"Wrote {format_count(row_count, 'row')} to the table {table.name!r}.")
    return row_count


def _format_footer(view: ResultView, visible_count: int) -> str:
    """Return the line below a table that shows `visible_count` of the rows of `view`."""
    if view.format_footer:
        footer = view.format_footer(view.row_count)
    else:
        footer = format_count(view.row_count, view.noun)
    if view.row_count > visible_count:
        footer += f"; {view.row_count - visible_count:,} more not shown. --format csv gives all"
    return f"{footer}."


@contextmanager
def _show_row_progress(
    query: LazyQuery, file: BinaryIO | None = None
) -> Iterator[Callable[[int], None]]:
    """Yield a callback for the number of rows written, which draws a progress bar on stderr.

    There is no bar if `file` is a terminal, or a pipe to a program that may print to one.
    """
    if not sys.stderr.isatty() or (file and (not file.seekable() or file.isatty())):
        yield lambda written_count: None
        return
    from paras_db.output.progress import show_progress_bars

    with show_progress_bars() as progress:
        progress("Finding rows", None)
        row_count = query.count_rows_if_cheap()
        yield lambda written_count: progress(
            "Writing rows", written_count / row_count if row_count else None
        )
