"""paras-db ingest: mine input into an index."""

import time
from typing import Unpack

import click

from paras_db.cli.options.common import (
    db_option,
    force_option,
    reject_in_memory_index,
    resource_options,
    selection_options,
)
from paras_db.cli.options.input import add_attribute_options, add_input_options, require_input
from paras_db.indexing.keywords import IngestKeywords
from paras_db.output.summary import format_ingest_json, print_append_summary, print_ingest_summary
from paras_db.storage.connection import resolve_index_path


@click.command("ingest")
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@db_option
@click.option(
    "--min-support",
    metavar="S",
    help="The lowest support to query later, such as 0.001, 0.1% or 12/N.  "
    "[default: the lowest that fits --max-rules]",
)
@click.option("--min-confidence", metavar="C", help="The lowest confidence.  [default: 0]")
@click.option("--max-length", type=int, metavar="K", help="The most items in a rule.")
@click.option(
    "--max-rules",
    type=int,
    metavar="N",
    help="[default: 1,000,000, or 100,000,000 with --min-support]",
)
@click.option(
    "--non-redundant",
    is_flag=True,
    help="Store only the non-redundant rules, to reach a lower support on dense data.",
)
@click.option(
    "--target",
    multiple=True,
    metavar="ITEM_OR_COLUMN",
    help="Store only the productive rules that predict this item, or any value of this column of "
    "a table. Repeatable.",
)
@click.option(
    "--all-rules",
    is_flag=True,
    help="Do not inherit the scope and the length cap of an index that is the input or is "
    "appended to.",
)
@click.option(
    "--spark",
    metavar="MASTER_URL",
    help="Count on Spark, such as local[*] or spark://HOST:7077. Needs the spark extra.",
)
@click.option(
    "--keep-baskets",
    is_flag=True,
    help="Store the baskets too, to slice, compare and append later. --date, --price, --amount, "
    "--segment, --customer and --category imply it.",
)
@click.option(
    "--append",
    is_flag=True,
    help="Add to the baskets that the index keeps. A missing index is created.",
)
@selection_options
@force_option
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["table", "json"]),
    help="With json, the summary is one object on stdout.  [default: table]",
)
@add_input_options
@add_attribute_options
@resource_options
def ingest_baskets(
    inputs: tuple[str, ...],
    db: str | None,
    format_name: str | None,
    **options: Unpack[IngestKeywords],
) -> None:
    """Mine baskets once into a .duckdb file.

    INPUT is one or more files, - for standard input, a database with --sql, or an index that
    keeps its baskets. That index's floors, length cap and scope are then the defaults.

    \b
    paras-db ingest examples/shop.csv
    paras-db ingest examples/orders.csv --id order --item product --quantity quantity --force
    """
    start_time = time.perf_counter()
    is_deletion = options.get("append") and options.get("where") is not None
    if not is_deletion:
        require_input(inputs, options.get("sql"))
    reject_in_memory_index(db)
    from paras_db.cli.progress import show_stage_progress
    from paras_db.index import get_session
    from paras_db.ingestion import ingest

    index_existed = resolve_index_path(db).exists()
    with show_stage_progress() as progress:
        keywords: IngestKeywords = {**options, "progress": progress}
        index = ingest(list(inputs) or None, db, **keywords)
    with index:
        session, seconds = get_session(index), time.perf_counter() - start_time
        if format_name == "json":
            click.echo(format_ingest_json(session))
        elif options.get("append") and index_existed:
            print_append_summary(session, seconds)
        else:
            print_ingest_summary(session, seconds)
