"""paras-db stream: rules while the data is still arriving."""

import time
from pathlib import Path
from typing import Unpack

import click

from paras_db.cli.options.common import force_option, reject_in_memory_index, resource_options
from paras_db.cli.options.filters import make_item_filter_options
from paras_db.cli.options.input import add_input_options, require_input
from paras_db.cli.options.reading_command import ReadingCommand
from paras_db.cli.streaming.options import StreamCommandKeywords
from paras_db.model.filters import ITEM_FILTERS
from paras_db.streaming.limits import MAX_ITEMSETS, MAX_WORK, SPOOL_MB


@click.command("stream", cls=ReadingCommand)
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("--min-support", metavar="S", help="To begin with.  [default: 0.01]")
@click.option("--min-confidence", metavar="C", help="To begin with.  [default: 0.5]")
@click.option("--max-length", type=int, metavar="K", help="The most items in a rule.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["table", "json"]),
    default="table",
    help="A table, which is live on a terminal, or one JSON snapshot a line.",
)
@click.option(
    "--sort",
    type=click.Choice(["lift", "confidence", "support"]),
    default="lift",
    help="Certain rules come first, then the highest lower bound of this.  [default: lift]",
)
@click.option(
    "--limit", type=click.IntRange(0), metavar="N", default=20, help="Rules to show.  [default: 20]"
)
@click.option(
    "--every",
    type=click.IntRange(1, 10**18),
    metavar="N",
    help="Take a snapshot every N baskets.  [default: as time passes]",
)
@click.option(
    "--rate", type=click.IntRange(1, 10**18), metavar="N", help="Take at most N baskets a second."
)
@make_item_filter_options([name for name in ITEM_FILTERS if name != "item"], "rule")
@click.option(
    "--with-item",
    metavar="ITEM",
    multiple=True,
    help="The rule has all of these. It is q1's --item, which here names a column. Repeatable.",
)
@click.option(
    "--state",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Resume from this file, and save to it. It holds the baskets, unless --spool-mb is 0.",
)
@click.option("--db", metavar="FILE", help="At the end of the input, write an exact index here.")
@force_option
@click.option("--keep-baskets", is_flag=True, help="Store the baskets in the index too.")
@click.option("--max-rules", type=int, metavar="N", help="For the index.  [default: 100,000,000]")
@click.option(
    "--max-itemsets",
    type=int,
    metavar="N",
    help=f"Lower the length cap past this many itemsets.  [default: {MAX_ITEMSETS:,}]",
)
@click.option(
    "--max-work",
    type=int,
    metavar="N",
    help=f"Lower it past this much work for one basket.  [default: {MAX_WORK:,}]",
)
@click.option(
    "--spool-mb",
    type=int,
    metavar="N",
    help="Keep up to N megabytes of baskets in a temporary file, to recover from a lowered cap and "
    f"for exact final counts.  [default: {SPOOL_MB:,}, or all with --db]",
)
@add_input_options
@resource_options
def stream_baskets(inputs: tuple[str, ...], **options: Unpack[StreamCommandKeywords]) -> None:
    """Show rules while baskets arrive, with intervals that shrink.

    INPUT is one or more files, or - for standard input, which may be endless. On a terminal,
    s and S lower and raise support, c and C confidence, and q stops.

    \b
    paras-db stream examples/shop.csv --rate 200
    paras-db stream examples/shop.csv --format json --every 500 --limit 3
    paras-db stream examples/shop.csv --consequent milk --state shop.stream
    paras-db stream examples/shop.csv --min-support 2% --db shop.duckdb --force
    """
    start_time = time.perf_counter()
    require_input(inputs, options["sql"])
    reject_in_memory_index(options["db"])
    has_index_options = (
        options["force"] or options["keep_baskets"] or options["max_rules"] is not None
    )
    if has_index_options and options["db"] is None:
        raise click.UsageError(
            "--force, --keep-baskets and --max-rules apply to an index. Name one with --db."
        )
    from paras_db.cli.streaming.runner import run_stream, run_stream_to_index

    if options["db"] is None:
        run_stream(list(inputs), options)
    else:
        run_stream_to_index(list(inputs), options, start_time)
