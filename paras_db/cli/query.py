"""paras-db query: Q1 to Q5."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Literal, Unpack

import click

from paras_db.cli.options.common import pass_builder_and_output
from paras_db.cli.options.filters import rule_filters, rule_order
from paras_db.cli.output import Output, ResultView
from paras_db.errors import UsageError
from paras_db.messages import Option
from paras_db.model.filters import RULE_FILTERS
from paras_db.model.keywords import MeasureName, RuleFilterKeywords
from paras_db.model.thresholds import Setting
from paras_db.output.hints import print_empty_result_hint
from paras_db.output.region import describe_region
from paras_db.output.table_columns import (
    make_location_formatter,
    make_region_formatter,
    make_rule_formatter,
)
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.rule_query import RULE_QUERY_OPTIONS, RuleQuery
from paras_db.query.summaries import count_matching_rules
from paras_db.runtime.formatting import format_count
from paras_db.storage.session import Row, Session

_OPTIONS_BY_KIND = {
    "q1": RULE_QUERY_OPTIONS,
    "q2": ("non_redundant", *RULE_FILTERS),
    "q3": RULE_QUERY_OPTIONS,
    "q4": ("depth", "rules"),
    "q5": ("limit",),
}
_LENDER_RULES_TITLE = (
    "The region owns no rules. Its direct lenders' are the first to go if you tighten it:"
)


@click.command("query")
@click.argument("kind", metavar="q1|q2|q3|q4|q5", type=click.Choice(list(_OPTIONS_BY_KIND), False))
@click.argument("minsupp")
@click.argument("minconf")
@pass_builder_and_output
@click.option(
    "--depth", metavar="N|all", default="1", help="How far q4 follows lenders.  [default: 1]"
)
@click.option("--rules", is_flag=True, help="List each of q4's regions with its own rules.")
@rule_filters
@rule_order
@click.option(
    "--via",
    type=click.Choice(["ranges", "neighbors"]),
    help="How q1 finds rules. Both give the same.  [default: ranges]",
)
def run_query(
    builder: QueryBuilder,
    output: Output,
    kind: str,
    minsupp: str,
    minconf: str,
    depth: str,
    rules: bool,
    sort: MeasureName,
    ascending: bool,
    limit: int | None,
    via: Literal["ranges", "neighbors"] | None,
    **filters: Unpack[RuleFilterKeywords],
) -> None:
    """List the rules at a setting, or look at its stable region.

    \b
    q1  Which rules hold at this support and confidence?
    q2  How far can I move them before the answer changes, halves or doubles?
    q3  Which rules only just pass, and would go first if I asked for more?
    q4  Which stricter settings come next, and what does each keep?
    q5  Up to which setting are the rules that only just pass implied by others?

    A threshold is 0.05, 5% or 1/20.

    \b
    paras-db query q1 1% 50% --non-redundant
    paras-db query q1 1% 30% --consequent coffee --productive --limit 5
    paras-db query q2 2% 40% --consequent beer --min-lift 3
    paras-db query q4 20% 40% --rules
    """
    _reject_inapplicable_options(
        kind, ["depth", "rules", "sort", "ascending", "limit", "via", *filters]
    )
    if kind in ("q1", "q3"):
        session, query = builder.resolve_rules(
            minsupp,
            minconf,
            owned=kind == "q3",
            sort=sort,
            ascending=ascending,
            limit=limit,
            via=via,
            **filters,
        )
        if not (kind == "q3" and _write_lender_rules_if_needed(output, session, query)):
            _write_rules(builder, output, kind, session, query)
        return
    session, query = builder.resolve_region(minsupp, minconf, **filters)
    if kind == "q2":
        _write_region(output, session, query)
        return
    region = _fetch_region(session, query.setting)
    if kind == "q4":
        _write_neighbors(output, session, query.setting, _parse_depth(depth), rules)
    else:
        include_lenders = _should_show_lenders(output, region)
        _write_dominating_locations(output, session, query.setting, limit, include_lenders)
    if not region["own_rules"]:
        print_empty_result_hint(session, kind, RuleQuery(query.setting), region)


def _reject_inapplicable_options(kind: str, option_names: Iterable[str]) -> None:
    """Raise UsageError if the user set one of `option_names` that the query `kind` ignores."""
    context = click.get_current_context()
    for name in option_names:
        is_set = context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT
        if is_set and name not in _OPTIONS_BY_KIND[kind]:
            raise UsageError(
                "{inapplicable_option} does not apply to {kind}.",
                hint="Omit it.",
                code="inapplicable_option",
                inapplicable_option=Option(name),
                kind=kind,
            )


def _parse_depth(text: str) -> int | None:
    """Return the value of `--depth`, which is None for "all"."""
    if text == "all":
        return None
    if not text.isdecimal():
        raise UsageError(
            "{option.depth} takes a non-negative integer or 'all', not {value!r}.",
            code="invalid_depth",
            value=text,
        )
    return int(text)


def _fetch_region(session: Session, setting: Setting) -> Row:
    """Return the row of Q2 for `setting`, without filters."""
    return QueryBuilder(session).region(*setting).fetch_rows()[0]


def _should_show_lenders(output: Output, region: Row) -> bool:
    """Return whether to substitute the lenders' rules: only for an empty table on stdout."""
    is_table_on_stdout = output.format == "table" and output.path is None
    return is_table_on_stdout and region["total_rules"] > 0 and not region["own_rules"]


def _write_lender_rules_if_needed(output: Output, session: Session, query: RuleQuery) -> bool:
    """Write Q3 for the direct lenders if `_should_show_lenders`, and return whether it did."""
    region = _fetch_region(session, query.setting)
    if not _should_show_lenders(output, region):
        return False
    lender_query = replace(query, owned="lenders")
    view = ResultView(
        lender_query.bind_session(session),
        noun="rule",
        format_row=make_rule_formatter(lender_query),
        limit=query.limit,
        title=_LENDER_RULES_TITLE,
    )
    output.write_rows(view)
    print_empty_result_hint(session, "q3", query, region)
    return True


def _write_rules(
    builder: QueryBuilder, output: Output, kind: str, session: Session, query: RuleQuery
) -> None:
    """Write Q1 or Q3 and any hints. `session` is that of `builder`, or a temporary index."""
    get_counts = cache(lambda: count_matching_rules(session, query))

    def format_footer(row_count: int) -> str:
        counts = get_counts()
        footer = format_count(counts["total"], "rule")
        if query.filters or query.non_redundant:
            footer = f"{counts['matching']:,} of {footer}"
        if builder.selection:
            footer += f" in {format_count(session.info.baskets, session.info.basket_noun)}"
        if row_count < counts["matching"]:
            footer += f"; these are the top {row_count:,}"
        return footer

    view = ResultView(
        query.bind_session(session),
        format_row=make_rule_formatter(query),
        limit=query.limit,
        format_footer=format_footer,
    )
    row_count = output.write_rows(view)
    if query.non_redundant and query.filters and (hidden_count := get_counts()["hidden"]):
        hidden_rules = format_count(hidden_count, "matching rule")
        print_stderr(f"--non-redundant hid {hidden_rules}, implied by those it kept.")
    has_other_scope = session.info.scope != builder.info.scope
    # `explain` reproduces only the ids of a slice with the same scope and no confidence floor.
    has_temporary_ids = session is not builder.session and (
        not builder.selection or session.info.min_confidence or has_other_scope
    )
    if row_count and has_temporary_ids:
        print_stderr(
            "The ids are this answer's own, so explain a rule by --antecedent and --consequent."
        )
    if not row_count and query.limit != 0:
        region_builder = QueryBuilder(session) if has_other_scope else builder
        region_query = region_builder.region(*query.setting)
        print_empty_result_hint(region_query.session, kind, query, region_query.fetch_rows()[0])


def _write_region(output: Output, session: Session, query: RuleQuery) -> None:
    """Write Q2, and a hint if the region is empty."""
    builder = QueryBuilder(session)
    query = replace(query, non_redundant=query.non_redundant or session.info.non_redundant)
    region_query = builder.region(*query.setting, **query.to_options())
    (region,) = region_query.fetch_rows()
    if output.format == "table":
        steps = []
        if not session.info.non_redundant:  # Steps count redundant rules, which that scope lacks.
            filters = replace(query, non_redundant=False).to_options()
            steps = builder.region_steps(*query.setting, **filters).fetch_rows()
        output.write_lines(describe_region(query, region, steps, session.info.baskets))
    elif output.format == "json" and not query.filters:  # `write_rows` would import Arrow.
        output.write_lines([json.dumps([region], separators=(",", ":"))])
    else:
        output.write_rows(ResultView(region_query))
    if not query.filters and not region["own_rules"]:
        print_empty_result_hint(session, "q2", query, region)
    elif not region["total_rules"]:
        print_empty_result_hint(session, "q1", query, _fetch_region(session, query.setting))


def _write_neighbors(
    output: Output, session: Session, setting: Setting, depth: int | None, include_rules: bool
) -> None:
    """Write Q4."""
    view = ResultView(
        QueryBuilder(session).neighbors(*setting, depth, rules=include_rules),
        noun="row" if include_rules else "region",
        format_row=make_region_formatter(session.info.baskets),
    )
    output.write_rows(view)


def _write_dominating_locations(
    output: Output, session: Session, setting: Setting, limit: int | None, include_lenders: bool
) -> None:
    """Write Q5, for the rules of the direct lenders if `include_lenders`."""
    query = QueryBuilder(session).dominators(*setting, lenders=include_lenders)
    view = ResultView(
        query.order_by("rule_id").apply_limit(limit),
        noun="rule",
        format_row=make_location_formatter(session.info.baskets),
        limit=limit,
        title=_LENDER_RULES_TITLE if include_lenders else None,
    )
    output.write_rows(view)
