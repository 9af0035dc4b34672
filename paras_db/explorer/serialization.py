"""JSON forms of rules and settings. The server formats numbers, so they match the command line."""

import math
from typing import Any, TypeAlias

from paras_db.model.filters import SIDES
from paras_db.model.measures import MEASURES
from paras_db.model.ranges import drop_upper_bounds
from paras_db.model.thresholds import (
    AXES,
    Setting,
    format_rounded,
    format_threshold,
    format_threshold_exact,
)
from paras_db.output.findings import format_standalone_evidence, is_prediction
from paras_db.output.table_columns import get_display_sides
from paras_db.output.tables import format_cell
from paras_db.query.labels import qualify_labels
from paras_db.runtime.formatting import format_decimal, format_percent
from paras_db.storage.session import Row, Session

JsonObject: TypeAlias = dict[str, Any]

_MIN_INTEGER_COUNT = 10
"""A smaller expected count is shown with a decimal."""


def serialize_sides(session: Session, row: Row) -> JsonObject:
    """Return the display labels of a rule's sides, and in `item_names` an item for each label.

    `address` has the URL parameters that name the rule.
    """
    (rule,) = qualify_labels(session, [row])
    antecedent_labels, consequent_labels = get_display_sides(rule)
    return {
        "antecedent": antecedent_labels,
        "consequent": consequent_labels,
        "item_names": {side: drop_upper_bounds(rule[side]) for side in SIDES},
        "address": {"if": rule["antecedent"], "then": rule["consequent"]},
    }


def serialize_rule(session: Session, row: Row) -> JsonObject:
    """Return a rule's sides, its id and its measures."""
    measure_names = [name for name in ("support_count", *MEASURES) if name in row]
    return serialize_sides(session, row) | {
        "rule_id": row.get("rule_id"),
        "change": row.get("change"),
        "measures": {name: format_cell(name, row[name]) for name in measure_names},
    }


def serialize_finding(session: Session, finding: Row) -> JsonObject:
    """Return a finding's sides, its evidence in words, and the counts for its picture."""
    (finding,) = qualify_labels(session, [finding])  # The evidence names the antecedent.
    return serialize_sides(session, finding) | {
        "evidence": format_standalone_evidence(finding, session.info),
        "is_prediction": is_prediction(finding, session.info),
        "observed": serialize_count(finding["support_count"]),
        "expected": serialize_count(finding["expected_count"]),
        "customer_count": finding.get("customer_count"),
        # A finding of a non-redundant index need not be among its rules.
        "has_details": finding["rule_id"] is not None or session.info.keeps_baskets,
    }


def serialize_count(count: float) -> JsonObject:
    """Return an observed or expected count as a `value` and as `text`."""
    is_integer = isinstance(count, int) or count >= _MIN_INTEGER_COUNT
    return {"value": count, "text": format_decimal(count, 0 if is_integer else 1, 0)}


def serialize_share(count: int, total: int) -> JsonObject:
    """Return "`count` of `total`" in `baskets`, and its percentage in `share`."""
    return {
        "baskets": f"{count:,} of {total:,}",
        "share": format_percent(count / total) if total else "",
    }


def serialize_threshold(
    measure: str, value: float, basket_count: int, current: float
) -> JsonObject:
    """Return a threshold as `exact` for a URL, and as rounded `text` that is not `current`."""
    exact = format_threshold_exact(value, basket_count) if measure in AXES else repr(value)
    # A step past the last rule is the next float, which would need all of its digits.
    distinct_from = None if math.isclose(value, current, rel_tol=1e-9) else current
    return {"exact": exact, "text": format_rounded(value, distinct_from)}


def serialize_setting(session: Session, setting: Setting) -> JsonObject:
    """Return `setting` as numbers, as `exact` strings for a URL, and as rounded `text`."""
    basket_count = session.info.baskets
    values = dict(zip(AXES, setting, strict=True))
    return {
        **values,
        "exact": {axis: format_threshold_exact(values[axis], basket_count) for axis in AXES},
        "text": {axis: format_threshold(values[axis], basket_count) for axis in AXES},
    }
