"""Small aggregate queries for hints, charts and the explorer."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

from paras_db.model.filters import RULE_FILTERS
from paras_db.model.measures import MEASURES
from paras_db.model.thresholds import Setting
from paras_db.query.builder import QueryBuilder
from paras_db.query.rule_query import RuleQuery
from paras_db.runtime.sql_quoting import quote_identifier, quote_literal
from paras_db.sql.loader import compose_statement, load_statement
from paras_db.storage.session import Row, Session

_INITIAL_REGION_COUNT = 100
_INITIAL_CONFIDENCE = 0.5


def count_matching_rules(session: Session, query: RuleQuery) -> dict[str, int]:
    """Count the rules at the setting of `query` (`total`) and those that it returns (`matching`).

    For a non-redundant query with filters, `hidden` counts the redundant rules that pass them.
    """
    query = replace(query.remove_paging(), since=None, change=None)
    total = RuleQuery(query.setting, owned=query.owned).bind_session(session).count_rows()
    counts = {"total": total, "matching": total}
    if query.filters or query.non_redundant:
        counts["matching"] = query.bind_session(session).count_rows()
    if query.filters and query.non_redundant:
        filtered_count = replace(query, non_redundant=False).bind_session(session).count_rows()
        counts["hidden"] = filtered_count - counts["matching"]
    return counts


def count_changes(session: Session, query: RuleQuery) -> dict[str, int]:
    """Count the rules `changed`, `gained` and `lost` between `query.since` and `query.setting`."""
    changed_rules = _build_rule_sql(session, replace(query.remove_paging(), change=None))
    return session.fetch_rows(compose_statement("count_changes", changed_rules=changed_rules))[0]


def choose_initial_setting(session: Session) -> Setting:
    """Return a round setting with a page of rules or more, at 50% confidence if any reach it."""
    info = session.info
    statement = compose_statement("initial_support", points=load_statement("region_corners"))
    for confidence in (max(_INITIAL_CONFIDENCE, info.min_confidence), info.min_confidence):
        parameters = {"min_confidence": confidence, "region_count": _INITIAL_REGION_COUNT}
        support = session.fetch_rows(statement, parameters)[0]["support"]
        if support is not None:
            one_digit_support = Context(prec=1, rounding=ROUND_DOWN).plus(Decimal(repr(support)))
            return max(float(one_digit_support), info.min_support), confidence
    return info.min_support, info.min_confidence


def fetch_stored_regions(session: Session) -> list[Row]:
    """Return every row of the view `regions`, in id order."""
    return session.fetch_rows("FROM regions ORDER BY region_id")


def fetch_measure_ranges(session: Session, query: RuleQuery | None, measure: str) -> Row:
    """Return `min_support`, `max_support`, and the finite `min_value` and `max_value` of `measure`.

    They are over the rules of `query`, or over all rules if it is None. In that case `measure`
    must be "confidence", because only the regions are read.
    """
    source = load_statement("region_corners") if query is None else _build_rule_sql(session, query)
    points = f"SELECT support, {quote_identifier(measure)} AS value FROM ({source})"
    return session.fetch_rows(compose_statement("measure_ranges", points=points))[0]


def find_nearest_region(session: Session, setting: Setting) -> Setting | None:
    """Return the region corner nearest to `setting`, or None if the index has no rules."""
    corners = load_statement("region_corners")
    return _find_nearest_point(session, corners, setting, ignores_excess=False)


def find_nearest_match(session: Session, query: RuleQuery) -> Setting | None:
    """Return the nearest setting at or below `query.setting` at which a rule passes the filters."""
    rules = _build_stored_rules_sql(session, query.filters)
    nearest = _find_nearest_point(session, rules, query.setting, ignores_excess=True)
    if nearest is None:
        return None
    return min(nearest[0], query.setting[0]), min(nearest[1], query.setting[1])


def fetch_frontier(
    session: Session, filters: Mapping[str, Any], measure: str, min_confidence: float = 0.0
) -> list[tuple[float, float]]:
    """Return the highest pairs of thresholds on support and `measure` that a rule meets.

    The rule passes `filters` and `min_confidence`. The pairs are sorted by descending support.
    """
    source = load_statement("region_corners")
    if filters or measure != "confidence":
        source = _build_stored_rules_sql(session, filters)
    points = (
        f"SELECT support, {quote_identifier(measure)} AS value FROM ({source}) "
        "WHERE confidence >= $min_confidence"
    )
    rows = session.fetch_rows(
        compose_statement("frontier", points=points), {"min_confidence": min_confidence}
    )
    return [(row["support"], row["value"]) for row in rows]


def fetch_next_higher_values(
    session: Session, query: RuleQuery, bounds: Mapping[str, float]
) -> Row:
    """Return for each measure in `bounds` its least value above that bound, or None.

    The values are those of the rules that pass the setting and the filters of `query`.
    """
    aggregates = ", ".join(
        f"min({column}) FILTER ({column} > ${measure}) AS {column}"
        for measure, column in zip(bounds, map(quote_identifier, bounds), strict=True)
    )
    rules = _build_stored_rules_sql(session, query.filters, query.setting)
    return session.fetch_rows(f"SELECT {aggregates} FROM ({rules})", bounds)[0]


def fetch_top_dominators(
    builder: QueryBuilder, rule_id: int, query: RuleQuery, limit: int
) -> list[Row]:
    """Return up to `limit` rules that dominate `rule_id`, with those that match `query` first.

    A row has `is_at_setting`, and `is_matching` if it also passes the filters. It also has the
    counts over all dominators: `dominator_count`, `at_setting_count` and `matching_count`.
    """
    filtered_rules = "FROM dominators"
    if query.filters:
        filtered_rules = _build_rule_sql(builder.session, RuleQuery(query.setting, query.filters))
    statement = compose_statement(
        "top_dominators",
        dominators=builder.dominating_rules(rule_id).to_sql(),
        filtered_rules=filtered_rules,
    )
    min_support, min_confidence = query.setting
    return builder.session.fetch_rows(
        statement, {"min_support": min_support, "min_confidence": min_confidence, "limit": limit}
    )


def count_items(session: Session) -> int:
    """Return the number of items in the kept baskets, or else the number of frequent items."""
    if not session.info.keeps_baskets:
        return session.info.items
    return int(
        session.fetch_rows("SELECT count(*) AS item_count FROM _paras_store.item_counts")[0][
            "item_count"
        ]
    )


def _build_rule_sql(session: Session, query: RuleQuery) -> str:
    """Return the SQL of `query`, with itemset ids in place of item names."""
    return query.bind_session(session).to_sql(item_names=False)


def _build_stored_rules_sql(
    session: Session, filters: Mapping[str, Any], setting: Setting | None = None
) -> str:
    """Return the SQL of the stored rules that pass `filters` and `setting`, or the floors."""
    info = session.info
    support, confidence = setting or (info.min_support, info.min_confidence)
    if not info.non_redundant:
        return _build_rule_sql(session, RuleQuery((support, confidence), filters))
    # A query in this scope would leave out the stored rules that are redundant at its setting.
    values = {"productive": False, "patterns": False, **filters}
    arguments = ", ".join(quote_literal(values.get(name)) for name in RULE_FILTERS)
    values |= {"min_support": support, "min_confidence": confidence}
    lower_bounds = " AND ".join(
        f"{name} >= {quote_literal(repr(values[f'min_{name}']))}::DOUBLE"
        for name in MEASURES
        if f"min_{name}" in values
    )
    return (
        f"FROM _paras_store.select_rules_ignoring_axes(_paras_store.get_build_id(), 0, {arguments})"
        f" WHERE {lower_bounds}"
    )


def _find_nearest_point(
    session: Session, points_sql: str, setting: Setting, *, ignores_excess: bool
) -> Setting | None:
    """Return the row of `points_sql` that is nearest to `setting`; see nearest_point.sql."""
    support, confidence = setting
    rows = session.fetch_rows(
        compose_statement("nearest_point", points=points_sql),
        {
            "support": max(support, 1 / session.info.baskets),
            "confidence": confidence,
            "ignores_excess": ignores_excess,
        },
    )
    return (rows[0]["support"], rows[0]["confidence"]) if rows else None
