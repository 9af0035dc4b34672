"""paras-db findings: the rules that size, period and segments do not explain, as sentences."""

import shutil
import textwrap
from collections.abc import Iterator
from functools import partial
from typing import Unpack

import click

from paras_db.cli.options.common import limit_option, pass_builder_and_output
from paras_db.cli.options.filters import finding_options
from paras_db.cli.output import Output, ResultView
from paras_db.messages import Message, Option
from paras_db.model.filters import SIDES
from paras_db.model.finding_orders import FindingOrder
from paras_db.model.keywords import RuleFilterKeywords
from paras_db.output.findings import (
    RELATED_ITEM_COUNT,
    build_unstratified_note,
    describe_no_findings,
    format_evidence,
    format_headline,
    format_related_items,
)
from paras_db.output.hints import format_command
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.labels import qualify_labels
from paras_db.query.lazy_query import LazyQuery, wrap_table
from paras_db.query.summaries import choose_initial_setting
from paras_db.runtime.formatting import format_count
from paras_db.runtime.resources import validate_integer
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Row, Session

_MAX_STDOUT_FINDINGS = 20
_UNLIMITED_WIDTH = 10**6
_MAIN_WORKBOOK_COLUMNS = (
    "support_count",
    "expected_count",
    "excess",
    "adjusted_lift",
    "confidence",
    "excess_revenue",
    "expected_for",
)


@click.command("findings")
@pass_builder_and_output
@finding_options
@limit_option
def list_findings(
    builder: QueryBuilder,
    output: Output,
    min_support: str | None,
    min_confidence: str | None,
    sort: FindingOrder,
    cross_category: str | None,
    limit: int | None,
    **filters: Unpack[RuleFilterKeywords],
) -> None:
    """Say what goes with what, the largest effects first. It needs no threshold.

    Each finding is in clearly more baskets than a simpler rule, basket size, the period or a
    segment explains. No item comes twice.

    \b
    paras-db findings
    paras-db findings --min-antecedent 2
    paras-db findings --sort confidence
    paras-db findings --cross-category aisle --sort revenue
    paras-db findings --item pasta -o pasta.xlsx
    """
    query_findings = partial(
        builder.findings,
        min_support,
        min_confidence,
        sort=sort,
        cross_category=cross_category,
        **filters,
    )
    if output.format == "table":
        query = query_findings(related=RELATED_ITEM_COUNT)
        finding_count = _write_sentences(builder, output, query, limit)
    else:
        query = query_findings(limit=limit)
        if output.format == "xlsx":
            query = _prepare_workbook(query)
        finding_count = output.write_rows(ResultView(query))
    if not finding_count and limit != 0:
        _print_no_findings_hint(builder, query.session, min_support, min_confidence)
    if note := build_unstratified_note(query.session):
        print_stderr(note)


def _prepare_workbook(query: LazyQuery) -> LazyQuery:
    """Return the rows of `query` with display labels, and with the main columns first."""
    import pyarrow as pa

    table = query.fetch_table()
    rows = list(qualify_labels(query.session, table.to_pylist()))
    sides = [f"{side}_labels" for side in SIDES] if query.session.info.has_labels else SIDES
    names = dict.fromkeys([*sides, *_MAIN_WORKBOOK_COLUMNS, *SIDES, *table.column_names])
    ordered_names = [name for name in names if name in table.column_names]
    return wrap_table(query.session, pa.Table.from_pylist(rows, table.schema).select(ordered_names))


def _write_sentences(
    builder: QueryBuilder, output: Output, query: LazyQuery, limit: int | None
) -> int:
    """Write the top findings of `query` as a numbered list, and return the number of all."""
    findings = list(qualify_labels(query.session, query.fetch_rows()))
    if limit is not None:
        top_findings = findings[: validate_integer(limit, Option("limit"), 0)]
    else:
        top_findings = findings if output.path else findings[:_MAX_STDOUT_FINDINGS]
    width = shutil.get_terminal_size().columns if output.is_terminal else _UNLIMITED_WIDTH
    output.write_lines(_format_findings(top_findings, len(findings), query.session.info, width))
    for finding in top_findings:
        # An index with a scope and without baskets can explain only the rules that it stores.
        if finding["rule_id"] or builder.info.keeps_baskets:
            rule_sides = {side: finding[side] for side in SIDES}
            command = format_command(query.session, "explain", **rule_sides)
            print_stderr(f"To look into one: {command}")
            break
    return len(findings)


def _format_findings(
    findings: list[Row], total_count: int, info: IndexInfo, width: int
) -> Iterator[str]:
    """Yield a headline and the evidence for each finding, wrapped at `width`, and a footer."""
    indent = " " * len(f"{len(findings)}. ")
    wrap_text = partial(
        textwrap.wrap, width=width, subsequent_indent=indent, replace_whitespace=False
    )
    for number, finding in enumerate(findings, 1):
        headline = f"{format_headline(finding, info)}{format_related_items(finding, info)}."
        yield from wrap_text(headline, initial_indent=f"{number}. ".rjust(len(indent)))
        yield from wrap_text(format_evidence(finding, info), initial_indent=indent)
    footer = format_count(total_count, "finding")
    if len(findings) < total_count:
        footer += f"; these are the top {len(findings):,}"
    yield f"{footer}."


def _print_no_findings_hint(
    builder: QueryBuilder, session: Session, min_support: str | None, min_confidence: str | None
) -> None:
    """Print why `session`, the index that was queried, has no findings, and what to try."""
    setting = QueryBuilder(session).parse_setting(
        min_support or session.info.min_support, min_confidence or session.info.min_confidence
    )
    print_stderr(
        Message(
            "{reason} More baskets, lower thresholds or fewer filters may show more.",
            reason=describe_no_findings(session.info, setting),
        )
    )
    if session.info.rules and session.info.scope == builder.info.scope:
        command = format_command(session, "query", "q1", *choose_initial_setting(session))
        print_stderr(f"For the rules without that test: {command}")
