"""paras-db compare: how the rules of two slices differ."""

from collections import Counter
from itertools import chain
from typing import Unpack

import click

from paras_db.cli.options.common import limit_option, pass_builder_and_output
from paras_db.cli.options.filters import rule_filters
from paras_db.cli.output import Output, ResultView
from paras_db.messages import Option
from paras_db.model.keywords import RuleFilterKeywords
from paras_db.output.table_columns import format_rule
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.lazy_query import wrap_table
from paras_db.runtime.formatting import format_count, format_percent
from paras_db.runtime.resources import validate_integer
from paras_db.storage.session import Row

_REAL_CHANGES = ("stronger", "weaker")
_OTHER_CHANGE_DESCRIPTIONS = {
    "not_sold": "with an item that A or B never sold, as after a launch",
    "base_rate": "whose confidence differs, but item popularity or basket size may explain it",
    "same": "with no clear difference (adjusted p above 0.05)",
}
_NO_RULES_MESSAGE = "No rule of either slice passes. Lower the thresholds, or loosen the filters."
_NO_FINDINGS_MESSAGE = (
    "Neither slice has a finding that passes. To compare other rules, give a support and a "
    "confidence."
)


@click.command("compare")
@click.argument("minsupp", required=False)
@click.argument("minconf", required=False)
@pass_builder_and_output
@click.option("--versus", metavar="PREDICATE", help="The second slice.  [default: all the rest]")
@rule_filters
@limit_option
def compare_slices(
    builder: QueryBuilder,
    output: Output,
    minsupp: str | None,
    minconf: str | None,
    versus: str | None,
    limit: int | None,
    **filters: Unpack[RuleFilterKeywords],
) -> None:
    """Compare the rules of the baskets in --where (A) with those of the others (B).

    Every rule that holds in either is counted in both. Without MINSUPP and MINCONF, the findings
    of either are compared. Rules that are stronger or weaker in A come first.

    \b
    paras-db compare --where "date >= '2024-11-01'"
    paras-db compare 2% 50% --where "channel = 'web'" --versus "channel = 'store'"
    """
    rules = builder.compare(minsupp, minconf, versus, **filters).fetch_table()
    if len(rules):
        noun = builder.selection.group_by or builder.info.basket_noun
        baskets_a = format_count(rules["baskets_a"][0].as_py(), noun)
        baskets_b = format_count(rules["baskets_b"][0].as_py(), noun)
        print_stderr(
            f"A: {baskets_a} where {builder.selection.where}",
            f"B: {baskets_b}, {versus or 'all the rest'}",
        )
    noun = "finding" if minsupp is None else "rule"
    change_counts = Counter(rules["change"].to_pylist())
    top_rules = rules if limit is None else rules[: validate_integer(limit, Option("limit"), 0)]
    view = ResultView(
        wrap_table(builder.session, top_rules),
        format_row=_format_comparison_row,
        limit=limit,
        format_footer=lambda _: _summarize_real_changes(change_counts, noun),
    )
    if output.format == "table":
        output.write_lines(chain(output.format_table(view), _describe_other_changes(change_counts)))
    else:
        output.write_rows(view)
    if not len(rules):
        print_stderr(_NO_FINDINGS_MESSAGE if minsupp is None else _NO_RULES_MESSAGE)


def _summarize_real_changes(change_counts: Counter[str], noun: str) -> str:
    """Return the number of rules, and how many of them are stronger and weaker."""
    total = format_count(change_counts.total(), noun)
    if not change_counts:
        return total
    parts = [
        f"{change_counts[change]:,} {change} in A"
        for change in _REAL_CHANGES
        if change_counts[change]
    ]
    return f"{total}: {', '.join(parts) or 'none is clearly stronger or weaker in A'}"


def _describe_other_changes(change_counts: Counter[str]) -> list[str]:
    """Return a line for each value of the column `change` that occurs and is no real change."""
    return [
        f"  {change}: {change_counts[change]:,} {description}."
        for change, description in _OTHER_CHANGE_DESCRIPTIONS.items()
        if change_counts[change]
    ]


def _format_comparison_row(row: Row) -> Row:
    cells = {"change": row["change"], "rule": format_rule(row)}
    for slice_name in "ab":
        support_count = row[f"support_count_{slice_name}"]
        antecedent_count = row[f"antecedent_count_{slice_name}"]
        confidence = f"({support_count:,}/{antecedent_count:,})"
        if antecedent_count:
            confidence = f"{format_percent(support_count / antecedent_count)} {confidence}"
        cells[f"confidence {slice_name.upper()}"] = confidence
    for slice_name in "ab":
        lift = row[f"lift_{slice_name}"]
        cells[f"lift {slice_name.upper()}"] = "-" if lift is None else lift
    return cells | {"adjusted p": row["adjusted_p_value"]}
