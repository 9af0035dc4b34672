"""paras-db repurchases: the items that customers buy again."""

from typing import Any

import click

from paras_db.cli.options.common import limit_option, pass_builder_and_output
from paras_db.cli.options.filters import patterns_option
from paras_db.cli.output import Output, ResultView
from paras_db.model.customer_constants import DEFAULT_REPURCHASE_DAYS
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.lazy_query import wrap_table
from paras_db.runtime.formatting import format_count, format_percent
from paras_db.storage.session import Row


@click.command("repurchases")
@pass_builder_and_output
@click.option(
    "--within-days",
    type=int,
    metavar="N",
    default=DEFAULT_REPURCHASE_DAYS,
    show_default=True,
    help="The most days from a customer's first purchase of an item to the next.",
)
@click.option(
    "--item", "--item-any", metavar="ITEM", multiple=True, help="List only these. Repeatable."
)
@click.option("--item-none", metavar="ITEM", multiple=True, help="Leave these out. Repeatable.")
@patterns_option
@limit_option
def list_repurchases(builder: QueryBuilder, output: Output, /, **keywords: Any) -> None:
    """List how many of each item's customers buy it again, and how soon.

    The share is among customers whose first purchase is at least --within-days before the last
    basket. The items with the most repeat customers come first. The index needs --customer and
    --date.

    \b
    paras-db repurchases --within-days 30
    """
    query = builder.find_repurchases(**keywords)
    table = query.fetch_table()
    days = format_count(keywords["within_days"], "day")
    view = ResultView(
        wrap_table(query.session, table),
        "item",
        _format_repurchase_row,
        keywords["limit"],
        title=f"Customers who bought an item again within {days}, of those observed that long:",
    )
    if output.write_rows(view) and not any(table["observed_count"].to_pylist()):
        print_stderr(
            f"No first purchase of these items is {days} before the last basket, so there is no "
            "rate. Try a smaller --within-days."
        )


def _format_repurchase_row(row: Row) -> Row:
    rate, median_days = row["repurchase_rate"], row["median_days"]
    counts = f"{row['repurchase_count']:,} of {row['observed_count']:,}"
    return {
        "item": row.get("label", row["item"]),
        "customers": row["customer_count"],
        "bought again": None if rate is None else f"{counts} ({format_percent(rate)})",
        "median days": None if median_days is None else round(median_days),
    }
