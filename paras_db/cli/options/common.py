"""Options for the index, the resources and the output, which most commands share."""

import functools
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, TypeVar

import click

from paras_db.cli.output import FORMATS, Output
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.options import BasketSelection
from paras_db.storage.session import open_session

Command = TypeVar("Command", bound=Callable[..., Any])


def combine_options(options: Sequence[Callable[[Any], Any]]) -> Callable[[Command], Command]:
    """Return one decorator that adds all `options`, which --help lists in that order."""

    def add_options(command: Command) -> Command:
        for add_option in reversed(options):
            command = add_option(command)
        return command

    return add_options


db_option = click.option(
    "--db", metavar="FILE", help="The index file.  [default: $PARAS_DB, then paras.duckdb]"
)
non_redundant_option = click.option(
    "--non-redundant",
    is_flag=True,
    help="Leave out rules that another rule at the setting implies.",
)
limit_option = click.option("--limit", type=int, metavar="N", help="Keep the first N rows.")
force_option = click.option("--force", is_flag=True, help="Replace an existing index.")
resource_options = combine_options(
    [
        click.option("--threads", type=int, metavar="N", help="[default: all cores]"),
        click.option(
            "--memory-limit",
            metavar="SIZE",
            help="Memory for buffers, which spill to disk past it.  [default: 2GiB]",
        ),
    ]
)


selection_options = combine_options(
    [
        click.option(
            "--where",
            metavar="PREDICATE",
            help="Use only the baskets that pass this SQL, as in \"Country = 'France'\".",
        ),
        click.option("--level", metavar="CATEGORY", help="Use each item's category in its place."),
        click.option(
            "--group-by",
            type=click.Choice(["customer"]),
            help="Merge each customer's baskets into one. Needs an ingest with --customer.",
        ),
    ]
)


def reject_in_memory_index(db: str | None) -> None:
    """Raise UsageError if a command that writes an index is given `--db :memory:`."""
    if db == ":memory:":
        raise click.UsageError("An index in memory would end with this command. Name a file.")


def make_output_file_option(help_text: str) -> Callable[[Command], Command]:
    """Return a required `-o FILE` option, whose parameter is `output_path`."""
    return click.option(
        "-o",
        "--output",
        "output_path",
        metavar="FILE",
        type=click.Path(path_type=Path),
        required=True,
        help=help_text,
    )


def pass_query_builder(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that select an index and its baskets.

    `command` receives a `QueryBuilder` as its first argument in place of those options.
    """

    @db_option
    @selection_options
    @click.option(
        "--memory-limit", metavar="SIZE", help="Sorts spill to disk past this.  [default: 1.5GB]"
    )
    @functools.wraps(command)
    def call_with_builder(
        db: str | None,
        where: str | None,
        level: str | None,
        group_by: Literal["customer"] | None,
        memory_limit: str | None,
        **command_parameters: object,
    ) -> None:
        selection = BasketSelection(where, level, group_by)
        with closing(open_session(db, memory_limit)) as session:
            command(QueryBuilder(session, selection, print_stderr), **command_parameters)

    return call_with_builder


def pass_builder_and_output(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `pass_query_builder`, `--format`, `--output`, `--table` and `--force`.

    `command` receives a `QueryBuilder` and an `Output` as its first arguments in their place.
    """

    @pass_query_builder
    @click.option(
        "--format",
        "format_name",
        type=click.Choice(FORMATS),
        help="Only a table on stdout cuts rows short.  [default: table, or what -o ends in]",
    )
    @click.option(
        "-o",
        "--output",
        metavar="FILE|URL",
        help="Write to a file, or to the database at a SQLAlchemy URL.",
    )
    @click.option("--table", "table_name", metavar="NAME", help="The table for --output URL.")
    @click.option("--force", is_flag=True, help="Replace that table if it exists.")
    @functools.wraps(command)
    def call_with_output(
        builder: QueryBuilder,
        output: str | None,
        format_name: str | None,
        table_name: str | None,
        force: bool,
        **command_parameters: object,
    ) -> None:
        destination = Output.from_options(output, format_name, table_name, force)
        command(builder, destination, **command_parameters)

    return call_with_output
