"""paras-db itemsets: the frequent itemsets at a support."""

from typing import Unpack

import click

from paras_db.cli.options.common import limit_option, pass_builder_and_output
from paras_db.cli.options.filters import make_item_filter_options
from paras_db.cli.output import Output, ResultView
from paras_db.model.keywords import ItemsetKeywords
from paras_db.output.hints import format_command
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.storage.session import Row


@click.command("itemsets")
@click.argument("minsupp")
@pass_builder_and_output
@click.option("--closed", is_flag=True, help="Only those that no superset ties with.")
@click.option("--maximal", is_flag=True, help="Only those with no frequent superset.")
@make_item_filter_options(["item", "item_any", "item_none"], "itemset")
@click.option("--min-size", type=int, metavar="K", help="At least K items.")
@click.option("--max-size", type=int, metavar="K", help="At most K items.")
@limit_option
def list_itemsets(
    builder: QueryBuilder,
    output: Output,
    minsupp: str,
    limit: int | None,
    **filters: Unpack[ItemsetKeywords],
) -> None:
    """List the itemsets that reach a support, commonest first.

    \b
    paras-db itemsets 5% --maximal
    paras-db itemsets 2% --item pasta --min-size 3
    """
    query = builder.itemsets(minsupp, **filters).order_by("itemset_id").apply_limit(limit)
    row_count = output.write_rows(ResultView(query, "itemset", _format_itemset_row, limit))
    if not row_count and limit != 0:
        _print_no_itemsets_hint(QueryBuilder(builder.resolve_full_index()), filters)


def _print_no_itemsets_hint(builder: QueryBuilder, filters: ItemsetKeywords) -> None:
    """Print the command with the highest support at which an itemset passes `filters`."""
    filters = {**filters, "closed": builder.info.non_redundant, "maximal": False}
    query = builder.itemsets(builder.info.min_support, **filters).order_by("itemset_id")
    most_frequent = next(query.iter_rows(1), None)
    if most_frequent is None:
        print_stderr("No itemset in the index passes the filters. Loosen them, or lower the floor.")
        return
    command = format_command(builder.session, "itemsets", most_frequent["support"], **filters)
    subject = "such itemset" if any(filters.values()) else "item"
    print_stderr(f"No {subject} is that common. Try: {command}")


def _format_itemset_row(row: Row) -> Row:
    return {
        "items": row.get("labels", row["items"]),
        "baskets": row["support_count"],
        "support": row["support"],
    }
