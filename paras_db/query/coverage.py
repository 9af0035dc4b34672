"""Decide whether an index covers a query: its floors, and its row of `SCOPE_COVERAGE`."""

from dataclasses import dataclass, field

from paras_db.errors import BelowFloorError
from paras_db.messages import Message, Option
from paras_db.model.filters import SIDES
from paras_db.model.ranges import split_intervals
from paras_db.model.scope import QueryKind, Scope
from paras_db.model.thresholds import (
    AXES,
    Setting,
    Threshold,
    format_threshold,
    format_threshold_exact,
    parse_threshold,
)
from paras_db.query.item_search import make_unknown_item_error, resolve_item_terms
from paras_db.query.options import RuleFilters
from paras_db.query.reingest import build_reingest_hint
from paras_db.storage.session import Session

CONSEQUENT_FILTERS = ("consequent", "consequent_any")
"""The filters that name items which the consequent should contain."""


def parse_covered_setting(session: Session, support: Threshold, confidence: Threshold) -> Setting:
    """Return both thresholds as numbers. Raise BelowFloorError if either is below its floor."""
    info = session.info
    setting = (
        parse_threshold(support, "support", info.baskets),
        parse_threshold(confidence, "confidence"),
    )
    floors = info.min_support, info.min_confidence
    for axis, threshold, floor in zip(AXES, setting, floors, strict=True):
        if threshold < floor:
            new_support, new_confidence = map(min, setting, floors)
            raise BelowFloorError(
                "The {axis} {threshold_text} is below this index's floor of {floor_text}.",
                hint=build_reingest_hint(session, new_support, new_confidence, info.scope),
                code="below_floor",
                axis=axis,
                threshold=threshold,
                floor=floor,
                threshold_text=format_threshold_exact(threshold, info.baskets),
                floor_text=format_threshold(floor, info.baskets, threshold),
            )
    return setting


def parse_covered_thresholds(
    session: Session, support: Threshold | None, confidence: Threshold | None
) -> tuple[float | None, float | None]:
    """Parse the thresholds as `parse_covered_setting` does. One that is None stays None."""
    setting = parse_covered_setting(
        session, 1 if support is None else support, 1 if confidence is None else confidence
    )
    return None if support is None else setting[0], None if confidence is None else setting[1]


def make_scope_error(
    session: Session,
    subject: str | Option,
    support: float | None,
    confidence: float = 1.0,
    new_scope: Scope | None = None,
) -> BelowFloorError:
    """Return the error for a query outside the index's scope.

    Args:
        session: The index.
        subject: The part of the query that the scope does not cover.
        support: The support floor of the suggested ingest, or None for an automatic one.
        confidence: The lowest confidence that the query needs.
        new_scope: The scope of the suggested ingest. The default is all rules.
    """
    info = session.info
    new_confidence = min(confidence, info.min_confidence)
    return BelowFloorError(
        "{subject} is outside this index's scope, {scope_description}.",
        hint=build_reingest_hint(session, support, new_confidence, new_scope or Scope()),
        code="outside_scope",
        subject=subject,
        scope=info.scope,
        scope_description=info.describe_scope(),
    )


@dataclass(frozen=True)
class QueryRequirements:
    """What a query needs from the scope of an index.

    Attributes:
        kind: The key of the query in `SCOPE_COVERAGE`.
        filters: The rule filters of the query.
        description: The subject of the error message for a scope that refuses this `kind`.
        uses_regions: Whether the result depends on the regions, which differ between scopes.
    """

    kind: QueryKind = "rules"
    filters: RuleFilters = field(default_factory=RuleFilters)
    description: str | Option = "This query"
    uses_regions: bool = False

    def describe_uncovered_part(self, session: Session, scope: Scope) -> str | Option | None:
        """Return the first part of the query that `scope` does not cover, if there is one."""
        coverage, filters = scope.coverage, self.filters.values
        if not coverage.supports(self.kind):
            if self.kind == "itemsets" and coverage.supports("closed_itemsets"):
                return Message(
                    "{description} without {option.closed} or {option.maximal}",
                    description=self.description,
                )
            return self.description
        if coverage.requires_target_consequent and (
            misplaced_term := self._describe_misplaced_term(session, scope.targets)
        ):
            return misplaced_term
        max_size = coverage.max_consequent_size
        if max_size is not None and filters.get("min_consequent", 1) > max_size:
            return Option("min_consequent")
        supported_filters = coverage.supported_filters[self.kind]
        for name in filters:
            if name not in supported_filters:
                return Option(name)
        return None

    def find_equivalent_target_scope(self, session: Session) -> Scope | None:
        """Return the scope of one target that gives the same result as a full index, if any."""
        filters = self.filters.values
        lists_productive_rules = (
            self.kind == "rules"
            and not self.uses_regions
            and ("productive" in filters or "sound" in filters)
            and filters.get("max_consequent") == 1
        )
        if not lists_productive_rules and self.kind != "findings":
            return None
        if len(filters.get("consequent", ())) != 1:
            return None
        (items,) = self._resolve_terms(session, "consequent").values()
        scope = Scope(targets=items)
        if len(items) != 1 or self.describe_uncovered_part(session, scope):
            return None
        return scope

    def suggest_covering_scope(self, session: Session) -> Scope:
        """Return the scope to ingest for this query: other targets if they suffice, or all."""
        if not session.info.targets:
            return Scope()
        targets: set[str] = set()
        for name in CONSEQUENT_FILTERS:
            targets.update(*self._resolve_terms(session, name).values())
        scope = Scope(targets=sorted(targets))
        return Scope() if self.describe_uncovered_part(session, scope) else scope

    def _describe_misplaced_term(self, session: Session, targets: list[str]) -> str | None:
        """Describe the first required term that matches only items which its side never has."""
        misplaced_terms = [
            f'"{term}" in the {side}'
            for side in SIDES
            for name in (side, f"{side}_any")
            for term, items in self._resolve_terms(session, name).items()
            if all((item in targets) != (side == "consequent") for item in items)
        ]
        return misplaced_terms[0] if misplaced_terms else None

    def _resolve_terms(self, session: Session, filter_name: str) -> dict[str, list[str]]:
        """Return the items that each term of a filter matches. Raise if a term matches none."""
        filters = self.filters.values
        if filter_name not in filters:
            return {}
        terms = split_intervals(filters[filter_name], session.info.range_columns)
        items_by_term = resolve_item_terms(session, terms, "patterns" in filters)
        for term, items in items_by_term.items():
            if not items:
                raise make_unknown_item_error(session, term)
        return items_by_term
