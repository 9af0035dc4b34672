"""Query the data of each section of the report."""

from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from paras_db.model.customer_constants import DEFAULT_SEQUENCE_DAYS
from paras_db.model.filters import ITEM_FILTERS
from paras_db.model.finding_orders import FindingOrder
from paras_db.output.captions import describe_rule_selection
from paras_db.output.charts.network import build_network_spec
from paras_db.output.charts.picture import Picture
from paras_db.output.charts.plotting import ITEM_CHARTS
from paras_db.output.findings import (
    RELATED_ITEM_COUNT,
    describe_unstratified_index,
)
from paras_db.output.report.text import sanitize_value
from paras_db.output.table_columns import get_display_sides
from paras_db.query.builder import QueryBuilder
from paras_db.query.item_pairs import RuleSelection, find_strongest_links
from paras_db.query.labels import qualify_labels
from paras_db.query.recent_changes import find_recent_changes
from paras_db.query.segments import (
    MIN_REPORTED_BASKETS,
    fetch_basket_summary,
    fetch_largest_segment_values,
    fetch_rule_trends,
    fetch_segment_differences,
)
from paras_db.query.summaries import count_items
from paras_db.runtime.formatting import format_item_list
from paras_db.storage.session import Row, Session

_MAX_TITLE_SOURCES = 3
_MAX_LISTED_FINDINGS = 12
_MAX_COMPARED_FINDINGS = 100
_MAX_SEGMENT_DIFFERENCES = 10
_MAX_SEQUENCES = 10
_PHONE_NETWORK_SIZE = (340, 760)
# These two limits bound the file's size for item names of any length.
_MAX_TABLE_RULES = 2000
_MAX_TABLE_BYTES = 1_500_000


@dataclass(frozen=True)
class ReportChart:
    """A chart as SVG, which needs no script and which Vega escapes.

    A narrow screen shows `phone_svg`, or if that is None, scrolls `svg`.
    """

    title: str
    caption: str
    svg: Markup
    phone_svg: Markup | None


def build_context(
    selection: RuleSelection, sort: FindingOrder, cross_category: str | None
) -> dict[str, Any]:
    """Return the variables of report.html."""
    session, query = selection.session, selection.query
    findings_query = QueryBuilder(session).findings(
        *query.setting,
        sort=sort,
        cross_category=cross_category,
        related=RELATED_ITEM_COUNT,
        **query.to_options(),
    )
    findings = list(qualify_labels(session, findings_query.fetch_rows()))
    listed_findings = findings[:_MAX_LISTED_FINDINGS]
    compared_findings = findings[:_MAX_COMPARED_FINDINGS]
    has_trends = session.info.has_dates and listed_findings
    period, trends = fetch_rule_trends(session, listed_findings) if has_trends else (None, [])
    basket_summary = fetch_basket_summary(session)
    return {
        "title": _format_title(session),
        "info": session.info,
        "noun": session.info.basket_noun,
        "selection_captions": describe_rule_selection(selection),
        "setting": query.setting,
        "item_count": count_items(session),
        "basket_summary": basket_summary,
        "finding_count": len(findings),
        "findings": listed_findings,
        "unstratified_note": describe_unstratified_index(session.info),
        "sort": sort,
        "cross_category": cross_category,
        "compared_findings": compared_findings,
        "period": period,
        "trends": trends,
        "recent_changes": find_recent_changes(selection, basket_summary),
        "charts": _render_item_charts(selection),
        "segments": _fetch_segments(session, compared_findings),
        "min_reported_baskets": MIN_REPORTED_BASKETS,
        **_fetch_sequences(selection),
        **_fetch_rule_table(selection),
    }


def _format_title(session: Session) -> str:
    """List the first input names, or return the index's file name if it has none."""
    sources = session.info.sources
    title = format_item_list(sources[:_MAX_TITLE_SOURCES] or [session.path.name])
    if len(sources) > _MAX_TITLE_SOURCES:
        title += f" and {len(sources) - _MAX_TITLE_SOURCES:,} more"
    return title


def _fetch_sequences(selection: RuleSelection) -> dict[str, Any]:
    """Return the top `sequences`, which are None without customers and dates."""
    session = selection.session
    sequences = None
    if session.info.has_customers and session.info.has_dates:
        item_filters = {
            name: value
            for name, value in selection.query.filters.items()
            if name in (*ITEM_FILTERS, "patterns")
        }
        query = QueryBuilder(session).find_sequences(
            within_days=DEFAULT_SEQUENCE_DAYS, limit=_MAX_SEQUENCES, **item_filters
        )
        sequences = list(qualify_labels(session, query.fetch_rows()))
    return {"sequences": sequences, "sequence_days": DEFAULT_SEQUENCE_DAYS}


def _fetch_segments(session: Session, findings: list[Row]) -> list[dict[str, Any]]:
    """Return each segment's largest values, and the `findings` that differ between them."""
    segments = []
    for name in session.info.segments:
        values = fetch_largest_segment_values(session, name)
        has_nothing_to_compare = not values or values[0]["baskets"] >= session.info.baskets
        if has_nothing_to_compare:
            continue
        differences = fetch_segment_differences(session, name, findings) if findings else []
        segments.append(
            {
                "name": name,
                "largest_values": values,
                "differences": differences[:_MAX_SEGMENT_DIFFERENCES],
            }
        )
    return segments


def _render_item_charts(selection: RuleSelection) -> list[ReportChart]:
    """Return the network and the matrix, which need linked items and an index of all rules."""
    if selection.session.info.is_scoped or not (links := find_strongest_links(selection)):
        return []
    phone_network = Picture(build_network_spec(selection, links, _PHONE_NETWORK_SIZE))
    return [
        ReportChart(
            chart.title,
            chart.caption,
            Markup(Picture(chart.build_spec(selection, links)).svg()),
            Markup(phone_network.svg()) if kind == "network" else None,
        )
        for kind, chart in ITEM_CHARTS.items()
    ]


def _fetch_rule_table(selection: RuleSelection) -> dict[str, Any]:
    """Return the productive `rules` with one consequent, or any rules if there are none."""
    productive_rules = []
    if not selection.session.info.non_redundant:
        productive_rules = selection.fetch_strongest_rules(
            _MAX_TABLE_RULES, productive=True, max_consequent=1
        )
    rules = productive_rules or selection.fetch_strongest_rules(_MAX_TABLE_RULES)
    return {
        "rules": _build_table_rows(_drop_mirrored_rules(rules)),
        "rules_are_productive": bool(productive_rules),
    }


def _drop_mirrored_rules(rules: list[Row]) -> list[Row]:
    """Keep only the more confident of A => B and B => A, whose other measures are equal."""
    rule_by_sides: dict[frozenset[tuple[str, ...]], Row] = {}
    for rule in rules:
        sides = frozenset([tuple(rule["antecedent"]), tuple(rule["consequent"])])
        if rule["confidence"] > rule_by_sides.setdefault(sides, rule)["confidence"]:
            rule_by_sides[sides] = rule
    return list(rule_by_sides.values())


def _build_table_rows(rules: list[Row]) -> list[Row]:
    """Add `side_texts` to the rules with enough baskets, up to `_MAX_TABLE_BYTES` of that text."""
    rows = []
    remaining_bytes = _MAX_TABLE_BYTES
    for rule in rules:
        if rule["support_count"] < MIN_REPORTED_BASKETS:
            continue
        side_texts = [sanitize_value(format_item_list(side)) for side in get_display_sides(rule)]
        remaining_bytes -= len(Markup.escape("".join(side_texts)).encode())
        if remaining_bytes < 0:
            break
        rows.append(rule | {"side_texts": side_texts})
    return rows
