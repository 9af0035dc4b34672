"""Endpoints for one rule, which a request names by its items: its tests, and its redundancy."""

from paras_db.explorer.request_parameters import RequestParameters
from paras_db.explorer.serialization import (
    JsonObject,
    serialize_count,
    serialize_rule,
    serialize_setting,
)
from paras_db.model.thresholds import AXES
from paras_db.output.charts.grid import get_threshold
from paras_db.output.charts.parameter_space import clamp_coordinate
from paras_db.output.tables import format_cell
from paras_db.query.summaries import fetch_top_dominators
from paras_db.storage.session import Row, Session

_MAX_DOMINATORS = 5
_CONTINGENCY_CELLS = ("both_sides", "antecedent_only", "consequent_only", "neither_side")


def get_rule(parameters: RequestParameters) -> JsonObject:
    """Return one rule's counts, the count that each test expects, and the verdict."""
    builder, session = parameters.builder, parameters.builder.session
    antecedent, consequent = parameters.parse_rule_sides()
    (rule,) = builder.explain(antecedent=antecedent, consequent=consequent).fetch_rows()
    return serialize_rule(session, rule) | {
        "sentence": rule["sentence"],
        "verdict": rule["verdict"],
        "passes_tests": rule["passes_tests"],
        "observed": serialize_count(rule["support_count"]),
        "customer_count": rule.get("customer_count"),
        "tests": [_serialize_test(rule, test) for test in rule["stratifications"]],
        "contingency_table": {name: format_cell(name, rule[name]) for name in _CONTINGENCY_CELLS},
        "productive": format_cell("productive", rule["productive"]),
    }


def get_redundancy(parameters: RequestParameters) -> JsonObject:
    """Return one rule's point on the map, and its redundancy at the setting and filters."""
    builder, session = parameters.setting_builder, parameters.setting_builder.session
    query, y_measure = parameters.parse_rule_query(), parameters.parse_y_measure()
    antecedent, consequent = parameters.parse_rule_sides()
    resolved = builder.resolve_rule(antecedent=antecedent, consequent=consequent)
    rule, dominators = resolved.fetch_description(), []
    if resolved.is_stored:
        dominators = fetch_top_dominators(builder, resolved.rule_id, query, _MAX_DOMINATORS)
    count_row = dominators[0] if dominators else {}
    return {
        "point": {"support": rule["support"], "y": clamp_coordinate(rule[y_measure])},
        "is_stored": resolved.is_stored,
        "meets_thresholds": all(
            rule[measure] >= get_threshold(query, measure) for measure in (*AXES, y_measure)
        ),
        "locations": _serialize_dominating_locations(session, rule),
        "dominators": [serialize_rule(session, dominator) for dominator in dominators],
        "dominator_counts": {
            "total": count_row.get("dominator_count", 0),
            "at_setting": count_row.get("at_setting_count", 0),
            "matching": count_row.get("matching_count", 0),
        },
    }


def _serialize_test(rule: Row, test: Row) -> JsonObject:
    """Return what `test` allows for, the count that it expects, and whether it explains `rule`."""
    name = test["stratification"]
    is_by_size = any(other["stratification"] == "size" for other in rule["stratifications"])
    if name is None:
        label = "chance alone" if len(rule["antecedent"]) == 1 else "a shorter rule"
    elif name == "size":
        label = "basket size"
    else:
        label = "season" if name == "period" else name
        label = f"size and {label}" if is_by_size else label
    causes = ("chance", "shorter_rule") if name is None else (name,)
    return {
        "label": label,
        "expected": serialize_count(test["expected_count"]),
        "explains_rule": rule["explained_by"] in causes,
    }


def _serialize_dominating_locations(session: Session, rule: Row) -> list[JsonObject]:
    locations = []
    for kind in ("simple", "strict"):
        setting = rule[f"{kind}_support"], rule[f"{kind}_confidence"]
        if setting[0] is not None:
            locations.append(serialize_setting(session, setting) | {"kind": kind})
    return locations
