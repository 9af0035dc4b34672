"""paras-db suggest: settings for a target number of rules."""

from typing import Unpack

import click

from paras_db.cli.options.common import pass_builder_and_output
from paras_db.cli.options.filters import make_axis_options
from paras_db.cli.output import Output, ResultView
from paras_db.model.keywords import CountKeywords, MeasureName
from paras_db.model.thresholds import format_rounded, format_threshold
from paras_db.output.hints import format_query_command
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.lazy_query import wrap_table
from paras_db.query.suggest import build_suggested_query
from paras_db.storage.session import Row, Session


@click.command("suggest")
@click.option("--rules", type=int, metavar="N", required=True, help="How many rules you want.")
@pass_builder_and_output
@make_axis_options("--by")
@click.option("--settings", type=int, metavar="K", default=8, help="At most K rows.  [default: 8]")
def suggest_settings(
    builder: QueryBuilder,
    output: Output,
    rules: int,
    by: MeasureName,
    settings: int,
    **filters: Unpack[CountKeywords],
) -> None:
    """Find settings that give about N rules, from common patterns to confident ones.

    \b
    paras-db suggest --rules 50 --non-redundant
    paras-db suggest --rules 50 --consequent beer --productive --by lift
    """
    query = builder.suggest(rules, by=by, settings=settings, **filters)
    session, suggestions = query.session, query.fetch_table()
    threshold_column = f"min_{by}"

    def format_row(row: Row) -> Row:
        return row | {
            "min_support": format_threshold(row["min_support"], session.info.baskets),
            threshold_column: _format_measure_threshold(session, by, row, filters),
        }

    view = ResultView(wrap_table(session, suggestions), "setting", format_row, len(suggestions))
    if not output.write_rows(view):
        remedy = "Loosen the filters, or ingest" if session.info.rules else "Ingest"
        print_stderr(f"No setting gives any rules. {remedy} again with lower floors.")
    elif output.format == "table":
        middle_row = suggestions.to_pylist()[len(suggestions) // 2]
        if by != "confidence":
            middle_row[threshold_column] = _format_measure_threshold(
                session, by, middle_row, filters
            )
        rule_query = build_suggested_query(session, middle_row, filters)
        print_stderr(f"Next: {format_query_command(session, rule_query)}")


def _format_measure_threshold(
    session: Session, measure: str, row: Row, filters: CountKeywords
) -> str:
    """Return the bound on `measure` in `row`, with enough digits to select the same rules."""
    column = f"min_{measure}"
    if measure == "confidence":
        return format_threshold(row[column], session.info.baskets)
    digit_count = 4
    while True:
        text = format_rounded(row[column], digits=digit_count, round_down=True)
        if float(text) == row[column]:
            return text
        rounded_query = build_suggested_query(session, row | {column: text}, filters)
        if rounded_query.bind_session(session).count_rows() == row["rules"]:
            return text
        digit_count += 1
