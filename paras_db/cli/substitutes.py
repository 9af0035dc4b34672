"""paras-db substitutes: items that are seldom bought together."""

import click

from paras_db.cli.options.common import limit_option, pass_builder_and_output
from paras_db.cli.output import Output, ResultView
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.storage.session import Row


@click.command("substitutes")
@pass_builder_and_output
@click.option("--within", metavar="CATEGORY", help="Look only at pairs in the same category.")
@click.option("--min-support", metavar="S", default="0", help="Look only at items this common.")
@click.option(
    "--alpha", metavar="ALPHA", default="0.05", show_default=True, help="The test's level."
)
@limit_option
def list_substitutes(
    builder: QueryBuilder,
    output: Output,
    within: str | None,
    min_support: str,
    alpha: str,
    limit: int | None,
) -> None:
    """List pairs that are bought together less often than expected, lowest p-value first.

    The expected count allows for basket size, and for the index's dates and segments. With
    customers, each item needs 3 effective ones.

    \b
    paras-db substitutes --within aisle
    """
    query = builder.substitutes(within, min_support=min_support, alpha=alpha).apply_limit(limit)
    row_count = output.write_rows(ResultView(query, "pair", _format_pair_row, limit))
    if not row_count and limit != 0:
        print_stderr(
            "No tested pair is significantly rarer than expected. With --within or --min-support, "
            "fewer pairs are tested, and each needs less evidence."
        )


def _format_pair_row(row: Row) -> Row:
    cells = {
        "item": row.get("label_a", row["item_a"]),
        "instead of": row.get("label_b", row["item_b"]),
    }
    if row["category"]:
        cells["category"] = row["category"]
    cells |= {
        "together": row["support_count"],
        "by chance": row["expected_count"],
        "lift": row["lift"],
        "p_value": row["p_value"],
    }
    if "customer_count_a" in row:
        cells["customers of each"] = f"{row['customer_count_a']:,} and {row['customer_count_b']:,}"
    return cells
