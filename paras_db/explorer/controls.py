"""Which controls of the page an index supports, and the reason for each that it does not."""

from collections.abc import Mapping, Sequence
from typing import Any

from paras_db.errors import UsageError
from paras_db.query.coverage import QueryRequirements
from paras_db.query.item_search import (
    build_search_filters,
    make_unknown_item_error,
    resolve_item_terms,
)
from paras_db.query.options import RuleFilters
from paras_db.storage.session import Session

_NON_REDUNDANT_REASON = "This index holds only the non-redundant rules."
_TARGET_REASON = "This index holds only productive rules, none of them redundant."


def list_disabled_controls(session: Session) -> dict[str, str]:
    """Return the reason for each control that `session` cannot answer, by its URL parameter."""
    info = session.info
    reasons: dict[str, str] = {}
    refused_filters = info.coverage.list_refused_filters("rules")
    for name in ("antecedent", "productive"):
        if name in refused_filters:
            reasons[name] = _NON_REDUNDANT_REASON
    if not info.coverage.supports("measure_counts"):
        reasons["y"] = _NON_REDUNDANT_REASON
    if session.level is not None:
        reasons["cross_category"] = "At this level, the items are categories."
    elif not info.categories:
        reasons["cross_category"] = "This index has no categories."
    return reasons


def list_implied_filters(session: Session) -> dict[str, str]:
    """Return the reason for each checkbox whose filter all rules of `session` already pass."""
    if session.info.targets:
        return dict.fromkeys(("non_redundant", "productive"), _TARGET_REASON)
    return {"non_redundant": _NON_REDUNDANT_REASON} if session.info.non_redundant else {}


def require_control(session: Session, name: str) -> None:
    """Raise UsageError if the control of the URL parameter `name` is disabled."""
    if reason := list_disabled_controls(session).get(name):
        raise UsageError(
            "{reason} The parameter {name} does not apply to it.",
            hint="Remove it from the address.",
            code="disabled_control",
            reason=reason,
            name=name,
        )


def parse_searches(session: Session, terms_by_side: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Return the item filters for the searches in `terms_by_side`.

    Raises UsageError if a search matches no item, or if the scope of `session` has no such rules.
    """
    keywords = build_search_filters(session, terms_by_side)
    for side, terms in terms_by_side.items():
        if terms:
            require_control(session, side)
        if terms and "patterns" in keywords:
            _require_matching_items(session, dict(zip(keywords[side], terms, strict=True)))
    requirements = QueryRequirements("rules", RuleFilters.from_keywords(keywords))
    if requirements.describe_uncovered_part(session, session.info.scope):
        raise UsageError(
            "This index holds only {scope}, so no rule has that item on that side.",
            hint="Remove the search, and try the other side.",
            code="search_outside_scope",
            scope=session.info.describe_scope(),
        )
    return keywords


def _require_matching_items(session: Session, term_by_pattern: Mapping[str, str]) -> None:
    for pattern, names in resolve_item_terms(session, list(term_by_pattern), patterns=True).items():
        if not names:
            raise make_unknown_item_error(session, term_by_pattern[pattern])
