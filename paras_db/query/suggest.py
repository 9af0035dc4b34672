"""Suggest settings that give a requested number of rules."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from paras_db.model.filters import INHERITED_FILTERS
from paras_db.query.coverage import parse_covered_setting
from paras_db.query.lazy_query import LazyQuery, MacroCall, wrap_table
from paras_db.query.options import RuleFilters, RuleOptions
from paras_db.query.rule_query import RuleQuery
from paras_db.runtime.sql_quoting import SqlValue
from paras_db.storage.session import Row, Session

_MAX_SEARCH_ROUNDS = 4
_CONVERGED_RELATIVE_ERROR = 0.02
_MAX_ERROR_DIVISOR = 10
"""A setting is suggested if its count is within a tenth of the requested one, or is the nearest."""


@dataclass(frozen=True)
class RuleCounter:
    """The rules that `suggest` and `rule_counts` count at many settings.

    Attributes:
        session: The index.
        filters: The filters that each counted rule passes.
        measure: The measure on the second axis. The first is support.
        min_confidence: A lower bound on confidence at every setting, if any.
    """

    session: Session
    filters: RuleFilters
    measure: str
    min_confidence: float | None

    def to_macro_options(self) -> dict[str, SqlValue]:
        """Return the named arguments that both macros share."""
        options = self.filters.to_macro_options(self.session.info)
        if self.min_confidence is not None:
            options["c"] = self.min_confidence
        if self.measure != "confidence":
            options["measure"] = self.measure
        return options


def suggest_settings(counter: RuleCounter, rule_count: int, max_settings: int) -> LazyQuery:
    """Return up to `max_settings` settings at which `counter` counts about `rule_count` rules."""
    filters = counter.filters
    may_exclude_dominators = (
        counter.measure != "confidence" or filters.values.keys() - INHERITED_FILTERS
    )
    if filters.non_redundant and may_exclude_dominators:
        return _search_non_redundant_settings(counter, rule_count, max_settings)
    return _query_suggestions(counter, rule_count, max_settings)


def build_suggested_query(session: Session, row: Row, keywords: Mapping[str, Any]) -> RuleQuery:
    """Return the query for the rules of a `row` of `suggest`, which was given these `keywords`."""
    merged = {**keywords, **row}
    confidence = merged.get("min_confidence") or session.info.min_confidence
    setting = parse_covered_setting(session, merged["min_support"], confidence)
    return RuleQuery.create(setting, RuleOptions.from_keywords(merged), session.info)


def _query_suggestions(counter: RuleCounter, rule_count: int, max_settings: int) -> LazyQuery:
    options = counter.to_macro_options() | {"settings": max_settings}
    return LazyQuery(counter.session, MacroCall("suggest", [rule_count], options))


def _search_non_redundant_settings(
    counter: RuleCounter, rule_count: int, max_settings: int
) -> LazyQuery:
    """Search for settings where the stored dominating locations cannot tell what is redundant.

    Each round takes the suggestions for some number of rules, redundant ones included, counts the
    non-redundant rules at each, and scales that number. Each count is exact, but a setting with a
    nearer one may exist.
    """
    import pyarrow as pa

    session = counter.session
    keywords = counter.filters.to_keywords() | {"min_confidence": counter.min_confidence}
    all_rules_counter = replace(counter, filters=replace(counter.filters, non_redundant=False))

    def count_non_redundant(row: Row) -> int:
        return build_suggested_query(session, row, keywords).bind_session(session).count_rows()

    def compute_error(row: Row) -> int:
        return abs(int(row["rules"]) - rule_count)

    candidates: dict[tuple[float, ...], Row] = {}
    all_rules_count = rule_count
    for _ in range(_MAX_SEARCH_ROUNDS):
        table = _query_suggestions(all_rules_counter, all_rules_count, max_settings).fetch_table()
        rows = [row | {"rules": count_non_redundant(row)} for row in table.to_pylist()]
        candidates |= {tuple(row.values()): row for row in rows}
        ratio = median(row["rules"] for row in rows) / rule_count if rows else 1
        if abs(ratio - 1) < _CONVERGED_RELATIVE_ERROR:
            break
        all_rules_count = max(1, round(all_rules_count / ratio))

    nearest = sorted(candidates.values(), key=compute_error)[:max_settings]
    min_error = compute_error(nearest[0]) if nearest else 0
    max_error = max(rule_count / _MAX_ERROR_DIVISOR, min_error)
    suggestions = [row for row in nearest if compute_error(row) <= max_error]
    suggestions.sort(key=lambda row: -row["min_support"])
    return wrap_table(session, pa.Table.from_pylist(suggestions, table.schema))
