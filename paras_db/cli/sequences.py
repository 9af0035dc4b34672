"""paras-db sequences: what customers first buy soon after first buying something else."""

from typing import Any

import click

from paras_db.cli.options.common import limit_option, pass_builder_and_output
from paras_db.cli.options.filters import make_item_filter_options
from paras_db.cli.output import Output, ResultView
from paras_db.model.customer_constants import DEFAULT_SEQUENCE_DAYS
from paras_db.model.filters import ITEM_FILTERS
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.lazy_query import wrap_table
from paras_db.runtime.formatting import format_count, format_percent
from paras_db.storage.session import Row


@click.command("sequences")
@pass_builder_and_output
@click.option(
    "--within-days",
    type=int,
    metavar="N",
    default=DEFAULT_SEQUENCE_DAYS,
    show_default=True,
    help="The most days from the first item to the second.",
)
@click.option(
    "--min-customers", type=int, metavar="N", help="Look only at pairs this common.  [default: 3]"
)
@click.option("--alpha", metavar="ALPHA", help="The test's level.  [default: 0.05]")
@click.option("--all-pairs", is_flag=True, help="Also list the pairs that fail the test.")
@make_item_filter_options(ITEM_FILTERS, "sequence")
@limit_option
def list_sequences(builder: QueryBuilder, output: Output, /, **keywords: Any) -> None:
    """List what customers first buy soon after something else, largest excess first.

    The expected count allows for how many new items each customer takes up, for what sold at the
    time, and for who already has the second item. The index needs --customer and --date.

    \b
    paras-db sequences --antecedent printer --within-days 90
    """
    query = builder.find_sequences(**keywords)
    # Fetched here, or a table on stdout would run it twice: for its rows, and for their number.
    table = query.fetch_table()
    days = format_count(keywords["within_days"], "day")
    title = f"Customers who bought one item, and then another for the first time within {days}:"
    view = ResultView(
        wrap_table(query.session, table),
        "pair" if keywords["all_pairs"] else "sequence",
        _format_sequence_row,
        keywords["limit"],
        title=title if table.num_rows else None,
    )
    if not output.write_rows(view) and keywords["limit"] != 0:
        print_stderr(_describe_empty_result(keywords["all_pairs"]))


def _describe_empty_result(all_pairs: bool) -> str:
    if all_pairs:
        return "Too few customers bought any two items in turn. Try a larger --within-days."
    return (
        "No item follows another significantly more often than expected. Try a larger "
        "--within-days, or see the untested counts with --all-pairs."
    )


def _format_sequence_row(row: Row) -> Row:
    (first_item,) = row.get("antecedent_labels") or row["antecedent"]
    (second_item,) = row.get("consequent_labels") or row["consequent"]
    return {
        "first": first_item,
        "then": second_item,
        "customers": f"{row['customer_count']:,} of {row['antecedent_count']:,} "
        f"({format_percent(row['confidence'])})",
        "expected": row["expected_count"],
        "in reverse": row["reverse_count"],
        "median days": round(row["median_days"]),
        "p_value": row["p_value"],
    }
