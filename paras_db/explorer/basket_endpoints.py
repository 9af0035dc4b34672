"""Endpoints for a rule in the kept baskets: its counts by period and segment, and examples."""

from datetime import datetime, time

from paras_db.explorer.periods import choose_axis_period, parse_period
from paras_db.explorer.request_parameters import RequestParameters
from paras_db.explorer.serialization import JsonObject, serialize_share
from paras_db.output.tables import format_cell
from paras_db.query.explain import ResolvedRule
from paras_db.query.labels import get_display_labels
from paras_db.query.segments import fetch_basket_summary
from paras_db.storage.session import Row, Session

_MAX_SEGMENT_VALUES = 6
_MAX_EXAMPLE_BASKETS = 4
_MAX_OTHER_ITEMS = 4


def get_breakdown(parameters: RequestParameters) -> JsonObject:
    """Return a rule's trend, and its counts by segment."""
    builder, session = parameters.builder, parameters.builder.session
    antecedent, consequent = parameters.parse_rule_sides()
    rule = builder.resolve_rule(antecedent=antecedent, consequent=consequent)
    return {
        **_fetch_trend(session, rule),
        "segments": [_fetch_segment_breakdown(rule, name) for name in session.info.segments],
    }


def get_example_baskets(parameters: RequestParameters) -> list[JsonObject]:
    """Return the latest baskets with a rule, each with its first items that are not in the rule."""
    builder = parameters.builder
    antecedent, consequent = parameters.parse_rule_sides()
    query = builder.explain(
        antecedent=antecedent, consequent=consequent, baskets=_MAX_EXAMPLE_BASKETS
    )
    baskets = query.fetch_rows()
    for basket in baskets:
        basket["items"] = [name for name in basket["items"] if name not in antecedent + consequent]
    names = [name for basket in baskets for name in basket["items"][:_MAX_OTHER_ITEMS]]
    labels = dict(zip(names, get_display_labels(builder.session, names), strict=True))
    return [_serialize_basket(basket, labels) for basket in baskets]


def _fetch_trend(session: Session, rule: ResolvedRule) -> JsonObject:
    """Return the `period`, and in `trend` a row with `start` and `end` for each with baskets."""
    summary = fetch_basket_summary(session)
    if summary["first_date"] is None:
        return {"period": None, "trend": []}
    period = choose_axis_period(summary["first_date"].date(), summary["last_date"].date())
    trend = []
    for row in rule.query_breakdown(f"date:{period}").fetch_rows():
        if row["slice"]:
            start, end = parse_period(row["slice"], period)
            trend.append(_serialize_breakdown_row(row) | {"start": str(start), "end": str(end)})
    return {"period": period, "trend": trend}


def _fetch_segment_breakdown(rule: ResolvedRule, segment: str) -> JsonObject:
    """Count `rule` in the values of `segment` where its antecedent is most frequent."""
    rows = [row for row in rule.query_breakdown(segment).fetch_rows() if row["antecedent_count"]]
    rows.sort(key=lambda row: -row["antecedent_count"])
    values = [_serialize_breakdown_row(row) for row in rows[:_MAX_SEGMENT_VALUES]]
    return {"name": segment, "values": values, "omitted_count": len(rows) - len(values)}


def _serialize_breakdown_row(row: Row) -> JsonObject:
    return {
        "slice": row["slice"],
        "confidence": row["confidence"],
        "support_count": row["support_count"],
        "lift": format_cell("lift", row["lift"]),
        **serialize_share(row["support_count"], row["antecedent_count"]),
    }


def _serialize_basket(basket: Row, labels: dict[str, str]) -> JsonObject:
    listed_items = basket["items"][:_MAX_OTHER_ITEMS]
    return {
        "attributes": [
            _format_attribute(column, value)
            for column, value in basket.items()
            if column != "items" and value is not None
        ],
        "item_names": listed_items,
        "labels": [labels[name] for name in listed_items],
        "omitted_count": len(basket["items"]) - len(listed_items),
    }


def _format_attribute(column: str, value: object) -> str:
    """Return a value of the view `baskets` after its column's name. An id or a date has none."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}" if value.time() == time.min else f"{value:%Y-%m-%d %H:%M}"
    if column == "basket_id":
        return str(value)
    return f"{column} {format_cell('amount' if column == 'amount' else 'id', value)}"
