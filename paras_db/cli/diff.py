"""paras-db diff: what changes between two settings."""

from typing import Unpack

import click

from paras_db.cli.options.common import pass_builder_and_output
from paras_db.cli.options.filters import rule_filters, rule_order
from paras_db.cli.output import Output, ResultView
from paras_db.model.keywords import DiffKeywords
from paras_db.output.hints import format_command
from paras_db.output.table_columns import make_rule_formatter
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.summaries import count_changes
from paras_db.runtime.formatting import format_count


@click.command("diff")
@click.argument("settings", metavar="S1 C1 S2 C2", nargs=4)
@pass_builder_and_output
@click.option("--change", type=click.Choice(["gained", "lost"]), help="List only these.")
@rule_filters
@rule_order
def list_rule_changes(
    builder: QueryBuilder,
    output: Output,
    settings: tuple[str, str, str, str],
    **options: Unpack[DiffKeywords],
) -> None:
    """List the rules gained and lost by moving from one setting to another.

    With --non-redundant, a looser setting can also lose rules, to new ones that imply them.

    \b
    paras-db diff 2% 50% 1% 60%
    """
    session, query = builder.resolve_diff(*settings, **options)

    def format_footer(_row_count: int) -> str:
        counts = count_changes(session, query)
        return f"{format_count(counts['gained'], 'rule')} gained, {counts['lost']:,} lost"

    view = ResultView(
        query.bind_session(session),
        format_row=make_rule_formatter(query),
        limit=query.limit,
        format_footer=format_footer,
    )
    row_count = output.write_rows(view)
    if not row_count and query.limit != 0 and not query.change:
        command = format_command(session, "query", "q2", *settings[:2])
        print_stderr(f"Both settings give the same rules. To see which way to move: {command}")
