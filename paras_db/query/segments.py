"""Statistics of the kept baskets by period and by segment. Many rules are counted in one scan."""

from itertools import compress

from paras_db.model.filters import SIDES
from paras_db.model.thresholds import DEFAULT_ALPHA
from paras_db.runtime.sql_quoting import quote_identifier, quote_literal
from paras_db.sql.loader import compose_statement, load_statement
from paras_db.storage.session import Parameters, Row, Session

MIN_REPORTED_BASKETS = 3
"""A rule or a period with fewer baskets would disclose the contents of single baskets."""

_PERIODS = ("day", "week", "month", "quarter", "year")
_MAX_PERIOD_COUNT = 40
_MAX_SEGMENT_VALUES = 10
_MIN_SEGMENT_BASKETS = 30
"""A segment value with fewer baskets has little statistical power, and may identify a person."""


def fetch_basket_summary(session: Session) -> Row:
    """Return `first_date`, `last_date` and `revenue` of the kept baskets, each None if absent."""
    summary: Row = dict.fromkeys(("first_date", "last_date", "revenue"))
    aggregates = []
    if session.info.has_dates:
        aggregates += ["min(date) AS first_date", "max(date) AS last_date"]
    if session.info.has_amounts:
        aggregates.append("sum(amount) AS revenue")
    if session.info.keeps_baskets and aggregates:
        summary |= session.fetch_rows(f"SELECT {', '.join(aggregates)} FROM baskets")[0]
    return summary


def choose_trend_period(session: Session) -> str:
    """Return the shortest period that groups the baskets in at most `_MAX_PERIOD_COUNT` bars."""
    rows = session.fetch_rows(load_statement("count_periods"), {"periods": _PERIODS})
    period_counts = {row["period"]: row["period_count"] for row in rows}
    for period in _PERIODS:
        if period_counts.get(period, 0) <= _MAX_PERIOD_COUNT:
            return period
    return _PERIODS[-1]


def fetch_rule_trends(session: Session, rules: list[Row]) -> tuple[str, list[list[Row]]]:
    """Return the period length, and for each of `rules` one row for each period, in date order.

    A row has `start`, `baskets`, `support_count` and `support`. Periods with fewer than
    `MIN_REPORTED_BASKETS` baskets are omitted.
    """
    period = choose_trend_period(session)
    rows = session.fetch_rows(
        compose_statement("rule_trends", rule_matches=load_statement("rule_matches")),
        {
            "rule_items": _list_rule_items(rules),
            "rule_count": len(rules),
            "period": period,
            "min_baskets": MIN_REPORTED_BASKETS,
            "max_periods": _MAX_PERIOD_COUNT,
        },
    )
    trends: list[list[Row]] = [[] for _ in rules]
    for row in rows:
        trends[row["rule_index"]].append(row)
    return period, trends


def fetch_largest_segment_values(session: Session, segment: str) -> list[Row]:
    """Return the most frequent values of `segment`, each with its most over-represented item.

    A row has `value`, `baskets` and `revenue`. If `item` is not None, it is in `item_count` of
    those baskets, and in `total_item_count` of all `total_baskets`.
    """
    statement = compose_statement(
        "segment_typical_items", largest_values=load_statement("largest_segment_values")
    )
    parameters = _build_segment_parameters(session, segment)
    return session.fetch_rows(statement, {**parameters, "basket_count": session.info.baskets})


def fetch_segment_differences(session: Session, segment: str, rules: list[Row]) -> list[Row]:
    """Return a row for each of `rules` whose association depends significantly on `segment`.

    `rules[rule_index]` holds in `support_count` of `antecedent_count` baskets with that `value`,
    and in `total_support_count` of `total_antecedent_count` overall. Rows are sorted by `p_value`.
    A difference that `compare` would call `base_rate` is omitted.
    """
    statement = compose_statement(
        "segment_differences",
        rule_matches=load_statement("rule_matches"),
        largest_values=load_statement("largest_segment_values"),
    )
    parameters = _build_segment_parameters(session, segment)
    rows = session.fetch_rows(statement, {**parameters, "rule_items": _list_rule_items(rules)})
    changes: list[Row] = []
    for value in {row["value"] for row in rows}:
        where = f"{quote_identifier(segment)} = {quote_literal(value)}"
        value_rows = [row for row in rows if row["value"] == value]
        changes += _filter_association_changes(session, where, rules, value_rows)
    first_row_by_rule: dict[int, Row] = {}
    for row in rows:
        if row in changes:
            first_row_by_rule.setdefault(row["rule_index"], row)
    return list(first_row_by_rule.values())


def get_segment_position(session: Session, segment: str) -> int:
    """Return the position of `segment` in the stored list `segments`, from 1."""
    return session.info.segments.index(segment) + 1


def _filter_association_changes(
    session: Session, where: str, rules: list[Row], rows: list[Row]
) -> list[Row]:
    """Return the `rows` whose rule's association differs between `where` and the other baskets."""
    import numpy as np
    import pyarrow as pa

    from paras_db.indexing.temporary_index import select_baskets
    from paras_db.query.changes import mark_association_changes

    has_changed = mark_association_changes(
        pa.table({side: [rules[row["rule_index"]][side] for row in rows] for side in SIDES}),
        (select_baskets(session, where, None), select_baskets(session, where, None, invert=True)),
        np.array([row["level"] for row in rows]),
        is_table=session.info.layout == "table",
    )
    return list(compress(rows, has_changed))


def _list_rule_items(rules: list[Row]) -> list[Row]:
    """Return the value of the parameter `$rule_items` of rule_matches.sql."""
    return [
        {"rule_index": rule_index, "name": name, "is_antecedent": side == "antecedent"}
        for rule_index, rule in enumerate(rules)
        for side in SIDES
        for name in rule[side]
    ]


def _build_segment_parameters(session: Session, segment: str) -> Parameters:
    """Return the parameters that the statements about the largest segment values share."""
    return {
        "segment_position": get_segment_position(session, segment),
        "min_baskets": _MIN_SEGMENT_BASKETS,
        "max_values": _MAX_SEGMENT_VALUES,
        "alpha": DEFAULT_ALPHA,
    }
